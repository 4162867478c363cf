"""The options that say how to read dialogue files, shared by the commands that do."""

import argparse
from dataclasses import fields
from typing import Any

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.readers import FORMATS, ReadOptions

_COLUMNS = {
    "dialogue": "the dialogue's id",
    "role": "the speaker",
    "text": "the message",
    "turn": "the order of messages",
    "items": "the items that a message mentions",
    "entities": "its other entities",
    "user": "the user's id",
    "time": "the time",
}
_CATALOG_COLUMNS = ("id", "name", "aliases")


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading")
    group.add_argument("--format", choices=FORMATS, help="by default recognised from the content")
    group.add_argument("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 or utf-16 (default utf-8)")
    group.add_argument("--skip-bad", action="store_true", help="leave out and count dialogues that cannot be read")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--keep-order", action="store_true", help="do not order messages by their turns or times")
    for field, meaning in _COLUMNS.items():
        group.add_argument(f"--{field}-column", metavar="NAME", help=f"the column or key for {meaning}")
    for role in ("user", "assistant"):
        group.add_argument(
            f"--{role}-role",
            dest=f"{role}_roles",
            action="append",
            default=[],
            metavar="NAME",
            help=f"a speaker who is the {role}; may be repeated",
        )
    group = parser.add_argument_group("catalogue")
    group.add_argument("--catalog", metavar="FILE", help="entity ids and names; by default derived from the dialogues")
    add_catalog_arguments(group)


def add_catalog_arguments(group: Any) -> None:
    group.add_argument("--catalog-items", metavar="FILE", help="a JSON list of the ids or keys that can be recommended")
    group.add_argument("--catalog-encoding", metavar="NAME", help="if it differs from --encoding")
    group.add_argument("--catalog-sheet", metavar="NAME", help="its sheet, in a workbook")
    for field in _CATALOG_COLUMNS:
        group.add_argument(f"--catalog-{field}-column", metavar="NAME", help=f"its {field} column")


def read_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(**{field.name: getattr(args, field.name) for field in fields(ReadOptions)})


def read_catalog(args: argparse.Namespace) -> Catalog | None:
    """The catalogue that --catalog and its options name, if any."""
    options = ("items", "encoding", "sheet", *(f"{field}_column" for field in _CATALOG_COLUMNS))
    given = {option: value for option in options if (value := getattr(args, f"catalog_{option}"))}
    if args.catalog is not None:
        return Catalog.from_file(args.catalog, **{"encoding": args.encoding} | given)
    if given:
        raise InputError(f"--catalog-{next(iter(given)).replace('_', '-')} needs --catalog")
    return None
