"""`recwiz-tok vocab`: train, convert and edit vocabularies."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from recwiz_tok import vocab
from recwiz_tok.cli.reading_options import add_reading_arguments, read_catalog, read_options
from recwiz_tok.errors import InputError
from recwiz_tok.files.atomic import staged
from recwiz_tok.files.display import printable
from recwiz_tok.files.text import Lines
from recwiz_tok.vocab.spm_train import MODEL_TYPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tools = parser.add_subparsers(dest="tool", required=True, metavar="TOOL")

    def add_tool(name: str, function: Callable[[argparse.Namespace], list[str]], summary: str) -> Any:
        tool = tools.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        tool.set_defaults(function=function)
        return tool

    def add_list(tool: Any, flag: str, metavar: str, meaning: str) -> None:
        tool.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{meaning}; may be repeated")

    words = add_tool("words", _words, "build a word-level tokenizer")
    words.add_argument("files", nargs="*", metavar="FILE", help="dialogue files to count words in")
    words.add_argument("--table", type=Path, metavar="FILE", help="a JSON table of words and ids, in place of files")
    words.add_argument("--lowercase", action="store_const", const=True, help="lower-case all text")
    words.add_argument("--min-count", type=int, default=1, metavar="N", help="leave out rarer words")
    words.add_argument("--max-size", type=int, metavar="N", help="the most ids, special tokens included")
    add_list(words, "--extra-token", "TOKEN", "another special token")

    train = add_tool("train", _train, "train a SentencePiece model")
    train.add_argument("files", nargs="+", metavar="FILE", help="dialogue files to train on")
    train.add_argument("--vocab-size", type=int, required=True, metavar="N", help="the number of pieces")
    train.add_argument("--out", required=True, metavar="MODEL", help="the file or fsspec URL to write")
    train.add_argument("--model-type", choices=MODEL_TYPES, default="unigram")
    train.add_argument("--maxchars", type=int, default=10_000_000, metavar="N", help="how much text to use")
    train.add_argument("--character-coverage", type=float, default=1.0, metavar="SHARE", help="1 keeps every character")
    train.add_argument("--byte-fallback", action="store_true", help="spell unknown characters in bytes")
    train.add_argument("--timeout", type=float, default=3600, metavar="SECONDS", help="how long ranks wait for rank 0")
    add_list(train, "--user-symbol", "SYMBOL", "a symbol that is always one piece")
    add_list(train, "--control-symbol", "SYMBOL", "a special token that text never gives")

    convert = add_tool("convert", _convert, "make a transformers tokenizer from a SentencePiece model")
    convert.add_argument("model", metavar="MODEL", help="a file or an fsspec URL")
    convert.add_argument("--match-control-symbols", action="store_true", help="let </s> in text become its id")
    convert.add_argument("--fast", action="store_true", help="write a plain tokenizer.json, which is not always exact")

    commands = add_tool("commands", _commands, "add GLM's command tokens to a tokenizer")
    commands.add_argument("source", metavar="SOURCE", help="a SentencePiece model, a folder or a hub name")
    commands.add_argument("--block-symbols", action="store_true", help="add sop and eop")
    commands.add_argument("--task-mask", action="store_true", help="add sMASK and gMASK")
    commands.add_argument("--decoder-mask", action="store_true", help="add dBLOCK")
    commands.add_argument("--published-layout", action="store_true", help="the ids of the published GLM checkpoints")
    add_list(commands, "--extra-command", "NAME=TOKEN", "a command of your own")

    replace = add_tool("replace", _replace, "give a BPE tokenizer a special token without growing it")
    replace.add_argument("source", metavar="SOURCE", help="a folder or a hub name")
    replace.add_argument("token", metavar="TOKEN")
    replace.add_argument("--out", required=True, metavar="FOLDER", help="where to write; it may be SOURCE")
    replace.add_argument("--dry-run", action="store_true", help="say what would change, and write nothing")

    for tool in (words, convert, commands):
        tool.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")
    for tool in (words, train):
        tool.add_argument("--lines", action="store_true", help="the files are plain text, with one text on each line")
        add_reading_arguments(tool)


def run(args: argparse.Namespace) -> None:
    print("\n".join(map(printable, args.function(args))))


def _texts(args: argparse.Namespace) -> Iterator[str]:
    """Read on demand, so that a rank that only waits reads nothing."""
    from recwiz_tok.readers import read_corpus

    for name in args.files:
        if args.lines:
            yield from (line.rstrip("\r\n") for line in Lines(Path(name), args.encoding))
        else:
            yield from read_corpus(Path(name), catalog=read_catalog(args), options=read_options(args)).texts


def _save(build: Callable[[], Any], out: Path) -> tuple[Any, str]:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists; --out takes a new or empty folder")
    tokenizer = build()
    with staged(out) as folder:
        tokenizer.save_pretrained(folder)
    return tokenizer, f"wrote a tokenizer of {len(tokenizer):,} ids to {out}"


def _words(args: argparse.Namespace) -> list[str]:
    if bool(args.files) == bool(args.table):
        raise InputError("give either files to count words in, or --table")
    options = {"lowercase": args.lowercase, "min_count": args.min_count, "max_size": args.max_size}
    source = args.table or _texts(args)
    return [_save(lambda: vocab.word_tokenizer(source, extra_tokens=args.extra_token, **options), args.out)[1]]


def _train(args: argparse.Namespace) -> list[str]:
    if Path(args.out).resolve() in [Path(name).resolve() for name in args.files]:
        raise InputError(f"--out would write over the input {args.out}")
    path = vocab.train_sentencepiece(
        _texts(args),
        vocab_size=args.vocab_size,
        model_path=args.out,
        maxchars=args.maxchars,
        model_type=args.model_type,
        character_coverage=args.character_coverage,
        user_defined_symbols=args.user_symbol,
        control_symbols=args.control_symbol,
        byte_fallback=args.byte_fallback,
        timeout=args.timeout,
    )
    return [f"the {args.model_type} model is at {path}"]


def _convert(args: argparse.Namespace) -> list[str]:
    options = {"match_control_symbols": args.match_control_symbols, "fast": args.fast}
    return [_save(lambda: vocab.from_sentencepiece(args.model, **options), args.out)[1]]


def _commands(args: argparse.Namespace) -> list[str]:
    if malformed := [command for command in args.extra_command if "=" not in command]:
        raise InputError(f"--extra-command takes NAME=TOKEN, not {malformed[0]}")
    options = {
        "add_block_symbols": args.block_symbols,
        "add_task_mask": args.task_mask,
        "add_decoder_mask": args.decoder_mask,
        "fix_command_token": not args.published_layout,
        "extra_commands": [vocab.CommandToken(*command.split("=", 1)) for command in args.extra_command],
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", vocab.CommandLayoutWarning)
        tokenizer, summary = _save(lambda: vocab.with_command_tokens(args.source, **options), args.out)
    table = [f"{command.id:>8}  {command.name:<8} {command.token}" for command in tokenizer.commands]
    return [*table, *(f"warning: {warning.message}" for warning in caught), summary]


def _replace(args: argparse.Namespace) -> list[str]:
    result = vocab.replace_last_token(args.source, args.token, args.out, dry_run=args.dry_run)
    if not result.changed:
        return [f"{result.token} already has the id {result.id} in {args.out}; nothing changed"]
    cost = f"in place of {result.removed} (merges dropped: {result.dropped_merges})" if result.removed else "as it is"
    return [
        f"{result.token} takes the id {result.id} {cost}",
        f"{'would write' if args.dry_run else 'wrote'} {', '.join(result.files)} in {args.out}",
    ]
