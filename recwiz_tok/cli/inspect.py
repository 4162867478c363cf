"""`recwiz-tok inspect`: the tokens of a tagged string or of a prepared example."""

import argparse
import os
from pathlib import Path

from recwiz_tok.audit.render import check_page_name
from recwiz_tok.audit.tokens import view_of, view_of_text
from recwiz_tok.cli.chosen_tokenizer import ChosenTokenizer
from recwiz_tok.cli.tokenizer_options import add_tokenizer_arguments
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.dialogue import Dialogue, Turn
from recwiz_tok.data.markup import each_text, name_in, parse
from recwiz_tok.errors import InputError
from recwiz_tok.files.atomic import write_bytes
from recwiz_tok.pipeline import saved
from recwiz_tok.prepared import load_prepared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", metavar="TEXT|FOLDER", help="a tagged string, or a folder of prepared data")
    parser.add_argument("--index", type=int, metavar="N", help="which prepared example (default 0)")
    parser.add_argument("--catalog", metavar="FILE", help="for a string; by default its own tags are the catalogue")
    parser.add_argument("--html", type=Path, metavar="PAGE.html", help="also write the view as a page")
    add_tokenizer_arguments(parser)


def run(args: argparse.Namespace) -> None:
    check_page_name(args.html)
    is_store = os.path.isdir(args.what)
    if not is_store and (args.index is not None or not (args.recipe or args.tokenizer)):
        raise InputError(
            f"{args.what[:80]!r} is not a folder; to inspect it as text, give --recipe or --tokenizer alone"
        )
    data = load_prepared(args.what) if is_store else None
    shaping = ("max_length", "max_entities", "link", "examples", "for_generation", "entity_spans", "one_row_per_target")
    for name in filter(vars(args).get, shaping if is_store else ()):
        raise InputError(f"--{name.replace('_', '-')} cannot change examples that are already prepared")
    if is_store and args.recipe and not args.catalog:
        raise InputError("with --recipe, give the examples' --catalog too; or give their saved --tokenizer")
    if is_store and not (args.recipe or args.tokenizer):
        folder = Path(args.what).resolve()
        args.tokenizer = [str(home) for home in (folder, folder.parent) if (home / saved.KWARGS).exists()][:1]
        if not args.tokenizer:
            raise InputError(f"{args.what} has no tokenizer beside it; give the one that made it as --tokenizer")
    choice = ChosenTokenizer.of(args)
    if choice.stored and args.catalog:
        raise InputError("a saved tokenizer has its own catalogue; leave --catalog out")
    parts = [] if is_store else each_text(parse, [args.what], lambda _: "the text")[0][0]
    catalog = Catalog.from_file(args.catalog) if args.catalog else Catalog(dict.fromkeys(map(name_in, parts[1::2])))
    words = Corpus.from_dialogues([Dialogue([Turn("user", " ".join(parts).replace("<sep>", " "))])], catalog)
    pipeline = choice.pipeline(catalog, lambda: [words])

    if data is None:
        view = view_of_text(pipeline, args.what)
    elif -len(data) <= (args.index or 0) < len(data):
        view = view_of(pipeline, data, args.index or 0)
    else:
        raise InputError(f"there is no example {args.index or 0}: {args.what} has {len(data):,}")
    if args.html:
        write_bytes(args.html, view.html(is_page=True).encode())
    print(view)
