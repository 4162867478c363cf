"""`recwiz-tok update`: a new catalogue into a saved tokenizer, with no id moved."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from recwiz_tok.cli.reading_options import add_catalog_arguments, read_catalog
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.files.display import printable

_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tokenizer", metavar="TOKENIZER", help="the folder or hub id of a saved tokenizer")
    add("catalog", metavar="CATALOG", help="the whole catalogue as it is now")
    add("-o", "--out", metavar="FOLDER", help="where to save the result (default: over the tokenizer's folder)")
    add("--dry-run", action="store_true", help="print the changes and save nothing")
    add("--json", action="store_true", help="print every change as JSON")
    add("--match", choices=("key", "name"), help="what identifies an entity, if the command says that it is in doubt")
    add("--embeddings", type=Path, metavar="FILE.npy", help="for semantic ids: a row for each row of CATALOG")
    add("--codes", metavar="FILE", help="for codes of your own: a JSON table of key to tokens")
    add("--trust-remote-code", action="store_true", help="let the tokenizer import the subclass that it names")
    add_catalog_arguments(parser.add_argument_group("catalogue"))
    parser.set_defaults(encoding="utf-8")


def run(args: argparse.Namespace) -> None:
    from recwiz_tok.hf.tokenizer import BaseTokenizer

    if not (args.out or args.dry_run or Path(args.tokenizer).is_dir()):
        raise InputError(f"{args.tokenizer} is not a folder; say where to save the result with --out")
    listed: Any = read_catalog(args)
    if args.match:
        listed = listed.replace(keys=None) if args.match == "name" else listed.replace(key_name="key")
    old = BaseTokenizer.from_pretrained(args.tokenizer, trust_remote_code=args.trust_remote_code)
    embeddings = args.embeddings and _array_in(args.embeddings)
    new = old.with_catalog(listed, codes=args.codes, embeddings=embeddings)
    changes = {
        kind: [_entry(entity_id, old.catalog, new.catalog) for entity_id in ids]
        for kind, ids in old.catalog.changes(new.catalog)._asdict().items()
    }
    if not args.dry_run:
        new.save_pretrained(args.out or args.tokenizer)
    added_tokens = len(new) - len(old) if new.tokenizers else 0
    if args.json:
        print(json.dumps(changes | {"new_tokens": added_tokens}, indent=1))
        return
    lines = []
    for kind, entries in changes.items():
        lines += [f"{len(entries):,} {kind}", *(f"  {_described(entry)}" for entry in entries[:_SHOWN])]
        lines += [f"  and {len(entries) - _SHOWN:,} more; --json lists all"] * (len(entries) > _SHOWN)
    if added_tokens:
        lines.append(f"{added_tokens:,} new tokens; give the model rows for them with init_embeddings")
    lines.append("nothing was saved" if args.dry_run else f"saved to {args.out or args.tokenizer}")
    print("\n".join(map(printable, lines)))


def _array_in(path: Path) -> Any:
    try:
        return np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not an array of numbers as numpy.save writes it: {error}") from None


def _entry(entity_id: int, old: Catalog, new: Catalog) -> dict[str, Any]:
    entry = {"id": entity_id, "key": new.key(entity_id), "name": new.name(entity_id)}
    former = old.id2entity.get(entity_id, entry["name"])
    return entry if former == entry["name"] else entry | {"was": former}


def _described(entry: dict[str, Any]) -> str:
    key = f" [{entry['key']}]" if entry["key"] else ""
    return f"id {entry['id']}{key} {entry['name'][:80]}" + (f" (was {entry['was'][:80]})" if "was" in entry else "")
