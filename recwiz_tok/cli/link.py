"""`recwiz-tok link`: write dialogues again, with the catalogue's entities marked in them."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from recwiz_tok.cli.reading_options import add_reading_arguments, read_catalog, read_options
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.errors import InputError
from recwiz_tok.files.display import printable
from recwiz_tok.linking import Linker
from recwiz_tok.readers import iter_blocks, write_corpus
from recwiz_tok.readers.discover import find_sources


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="dialogue files, folders or globs")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="FILE", help="a .jsonl or .jsonl.gz to write")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument(
        "--min-confidence", type=float, default=0.5, metavar="P", help="from 0 to 1; higher finds fewer (default 0.5)"
    )
    parser.add_argument("--language", default="en", metavar="CODE", help="the dialogues' language (default en)")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if not args.out.name.lower().endswith((".jsonl", ".jsonl.gz")) or args.out.is_dir():
        raise InputError(f"--out takes a file ending in .jsonl or .jsonl.gz, not {args.out}")
    if os.path.lexists(args.out) and not args.overwrite:
        raise InputError(f"{args.out} exists; pass --overwrite to replace it")
    catalog = read_catalog(args)
    if catalog is None:
        raise InputError("link needs --catalog, the file of entities to find")
    linker = Linker(catalog, min_confidence=args.min_confidence, language=args.language)
    options = read_options(args)
    sources = find_sources(args.files, options)
    counts: Counter[str] = Counter()
    notes = sources.notes

    def linked_blocks() -> Iterator[Corpus]:
        for path in sources.files:
            for block in iter_blocks(path, options):
                corpus = block.read(catalog)
                linked = linker.link(corpus)
                counts.update(dialogues=len(corpus), kept=corpus.num_mentions)
                counts.update(found=linked.num_mentions - corpus.num_mentions)
                notes.update(corpus.notes)
                notes["marked mentions not in the catalogue, left as text"] += corpus.unknown.total()
                yield linked

    write_corpus(linked_blocks(), args.out)
    summary = f"{counts['dialogues']:,} dialogues, {counts['found']:,} mentions found, {counts['kept']:,} kept"
    print(printable(f"{args.out}: {summary}"))
    for note, count in (+notes).items():
        print(printable(f"{note}: {count:,}"), file=sys.stderr)
