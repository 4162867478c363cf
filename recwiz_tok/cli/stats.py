"""`recwiz-tok stats`: count and audit dialogue files."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from recwiz_tok.audit.counts import audit, summary_rows
from recwiz_tok.audit.page import render_page
from recwiz_tok.audit.render import check_page_name
from recwiz_tok.cli.reading_options import add_reading_arguments, read_catalog, read_options
from recwiz_tok.cli.tokenizer_options import add_tokenizer_arguments
from recwiz_tok.errors import InputError
from recwiz_tok.files.atomic import write_bytes
from recwiz_tok.files.display import printable
from recwiz_tok.readers import expand_sources, read_corpora
from recwiz_tok.readers.discover import find_sources


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="dialogue files, folders or globs")
    parser.add_argument(
        "--train",
        action="append",
        default=[],
        metavar="FILE",
        help='training data, to compare the rest with; by default the files called "train", else the first',
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--html", type=Path, metavar="PAGE.html", help="also write them as one self-contained page")
    add_tokenizer_arguments(parser)
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    check_page_name(args.html)
    choice = None
    if args.recipe or args.tokenizer:
        from recwiz_tok.cli.chosen_tokenizer import ChosenTokenizer  # Counting alone needs no engine.

        choice = ChosenTokenizer.of(args)
    if choice and not args.html:
        raise InputError("--recipe and --tokenizer give the length histograms of --html; add that, or leave them out")
    options = read_options(args)
    sources = find_sources([*args.train, *args.files], options)
    paths = sources.files
    read = read_corpora(paths, catalog=read_catalog(args), options=options, allow_unknown=True)
    corpora = dict(zip(map(str, paths), read, strict=True))
    report = audit(corpora, list(map(str, expand_sources(args.train, options))))
    if args.html:
        train = [corpora[name] for name in report["train"]]
        streams = choice.stream_lengths(list(corpora.values()), train) if choice else {}
        write_bytes(args.html, render_page(report, corpora, streams).encode())
    for note, count in sources.notes.items():
        print(printable(f"{count:,} {note}"), file=sys.stderr)
    print(json.dumps(report, indent=2) if args.json else _as_text(report))


def _as_text(report: dict[str, Any]) -> str:
    lines = ["catalogue: {entities:,} entities, {items:,} items".format(**report["catalog"])]
    for name, counts in report["files"].items():
        lines += ["", name + " (training)" * (name in report["train"] and len(report["files"]) > 1)]
        for section, label, value in summary_rows(counts):
            lines.append(f"  {f'examples: {label}' if section == 'Examples' else label:<40} {value}")
        lines += [
            f"    not in the catalogue: {e['name'][:80]} ({e['count']:,})" for e in counts["commonest_unknown"][:5]
        ]
    return "\n".join(map(printable, lines))
