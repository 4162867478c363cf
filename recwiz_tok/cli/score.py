"""`recwiz-tok score`: ranking metrics for a file of a model's answers."""

import argparse
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

from recwiz_tok.cli.reading_options import add_reading_arguments, read_catalog, read_options
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.example_rules import select_examples
from recwiz_tok.data.item_styles import STYLES, Items, ItemWriter
from recwiz_tok.errors import InputError
from recwiz_tok.files import hub
from recwiz_tok.files.display import printable
from recwiz_tok.generation.reading import AnswerReader, check_readable, silent_tokens
from recwiz_tok.pipeline import saved
from recwiz_tok.prepared import Prepared, load_prepared
from recwiz_tok.prepared.store import MANIFEST
from recwiz_tok.readers import read_corpora
from recwiz_tok.recipes import declare
from recwiz_tok.scoring.cases import CaseReader, PreparedRows, targets_of
from recwiz_tok.scoring.report import Scorer

_SHARES = {
    "out_of_catalogue": "are not in the catalogue",
    "repeats": "repeat an item of the same answer",
    "already_mentioned": "came up earlier in the dialogue",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("answers", type=Path, metavar="ANSWERS.jsonl", help='a line {"answer": ..., "targets": [...]} for each answer')
    add(
        "--data", metavar="FOLDER", help='prepared rows that have the targets; lines then give "dialogue_id" and "turn"'
    )
    add("--k", type=int, nargs="+", default=[1, 5, 10], metavar="K", help="the cut-offs (default 1 5 10)")
    add("--average", choices=("target", "row"), default="target", help="what counts as one case (default target)")
    add(
        "--train", nargs="+", default=[], metavar="FILE", help="dialogues or prepared rows, for the popularity baseline"
    )
    add("--answer-key", metavar="NAME", help="the key that holds a line's answer")
    add("--json", action="store_true", help="print the figures as JSON")
    add = parser.add_argument_group("items").add_argument
    add("--tokenizer", metavar="ID", help="a saved tokenizer, for its catalogue and style; by default that of --data")
    add("--items", choices=STYLES, help="how the answers write items, if no tokenizer says so")
    add("--codes", metavar="FILE", help="semantic ids: a JSON table of entity id to tokens")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if not 1 <= min(args.k) <= max(args.k) <= 100_000:
        raise InputError("--k takes numbers from 1 to 100,000")
    data = load_prepared(args.data) if args.data else None
    catalog, reader = _catalog_and_reader(args)
    rows = None if data is None else PreparedRows(_checked(data, args.data, catalog), args.data)
    cases = CaseReader(catalog, rows, args.answer_key, args.encoding, args.skip_bad)
    answers, truths = zip(*cases.read(args.answers), strict=True)
    scorer = Scorer(catalog, truths, sorted(set(args.k)), args.average, cases.notes)
    report = scorer.of_answers(answers, reader)
    report["popularity"] = scorer.of_popularity(_training_targets(args, catalog, cases.notes)) if args.train else None
    report["notes"] = dict(+cases.notes)
    print(json.dumps(report, indent=2) if args.json else "\n".join(map(printable, _as_lines(report))))


def _catalog_and_reader(args: argparse.Namespace) -> tuple[Catalog, AnswerReader]:
    catalog, items, linker, silent = read_catalog(args), Items(), None, []
    if stored := _saved_tokenizer(args):
        own, recipe = stored.catalog(), stored.recipe()
        if catalog is not None and catalog != own:
            raise InputError("the saved tokenizer has a catalogue of its own, and --catalog differs; leave it out")
        catalog, items, linker = own, recipe.items if recipe else items, stored.manifest.options.linker(own)
        silent = [t for w in stored.manifest.tokenizers for t in silent_tokens(w.settings.special_tokens)]
    if catalog is None:
        raise InputError("score needs the catalogue; give --catalog, or a saved --tokenizer")
    if args.items or args.codes:
        items = declare("chat-messages", {"items": args.items, "codes": args.codes}, catalog).items
    check_readable(items)
    return catalog, AnswerReader(catalog, ItemWriter(items, catalog), linker, silent)


def _saved_tokenizer(args: argparse.Namespace) -> saved.Saved | None:
    homes = [Path(args.data), Path(args.data).resolve().parent] if args.data else []
    name = args.tokenizer or next((str(home) for home in homes if (home / saved.KWARGS).exists()), None)
    if name is None:
        return None
    files = hub.Files(name, "model")
    if not (manifest := saved.read_manifest(files)):
        raise InputError(f"{name} holds no tokenizer from save_pretrained or prepare, so it has no catalogue")
    return saved.Saved(files, manifest)


def _checked(data: Prepared, name: str, catalog: Catalog) -> Prepared:
    if any(output.role == "targets" and output.pad not in (0, catalog.pad_id) for output in data.outputs.values()):
        raise InputError(f"{name} was prepared with another catalogue; give the --tokenizer that made it")
    return data


def _training_targets(args: argparse.Namespace, catalog: Catalog, notes: Counter[str]) -> Counter[int]:
    stores = [name for name in args.train if os.path.isfile(os.path.join(name, MANIFEST))]
    counts = Counter[int]()
    for name in stores:
        for targets, _ in targets_of(_checked(load_prepared(name), name, catalog), name):
            counts.update(targets)
    if files := [name for name in args.train if name not in stores]:
        for corpus in read_corpora(files, catalog=catalog, options=read_options(args)):
            examples = select_examples(corpus, "recommend")
            counts.update(examples.targets.take(examples.focus).values.tolist())
            notes["training data: mentions that are not in the catalogue"] += corpus.unknown.total()
            notes.update({f"training data: {note}": count for note, count in corpus.notes.items()})
    return counts


def _as_lines(report: dict[str, Any]) -> list[str]:
    popular = report["popularity"] or {}
    columns = {"all targets": report, "new targets": report["new"]}
    columns |= {"popularity, all": popular, "popularity, new": popular.get("new")}
    shown = {title: column for title, column in columns.items() if column}
    table = [["", *shown], ["targets", *(f"{column['targets']:,}" for column in shown.values())]]
    for name in report["intervals"]:
        table.append([name, *("{:.3f} ({:.3f}-{:.3f})".format(c[name], *c["intervals"][name]) for c in shown.values())])
    lines = ["".join([label.ljust(13), *(cell.ljust(22) for cell in cells)]).rstrip() for label, *cells in table]
    lines += ["In brackets: 95% confidence intervals.", ""]
    lines.append(
        "{answers:,} answers list {listed:,} items, and cover {coverage:.1%} of the catalogue".format(**report)
    )
    lines += [f"  {report[key]:>6.1%} {words}" for key, words in _SHARES.items() if report[key] is not None]
    notes = {"answers that name no item of the catalogue": report["answers_with_no_item"]} | report["notes"]
    return lines + [f"{note}: {count:,}" for note, count in notes.items() if count]
