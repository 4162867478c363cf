"""The JSON that `Catalog.save` writes, which is also a saved tokenizer's catalogue."""

from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from recwiz_tok.data.attributes import Attributes
from recwiz_tok.data.entity_table import Earlier, EntityTable
from recwiz_tok.files.json_values import to_json
from recwiz_tok.files.versioned import VersionedFormat


class _Saved(msgspec.Struct, forbid_unknown_fields=True):
    names: list[str]
    ids: list[int] | None = None
    keys: list[str | None] | None = None
    attributes: dict[str, msgspec.Raw] = {}
    aliases: dict[int, list[str]] = {}
    outside_ids: dict[str, dict[str, int]] = {}
    items: list[int] | None = None
    retired: list[int] = []
    popularity: list[float] | None = None
    pad_id: int | None = None
    key_name: str = "key"
    name_owners: dict[str, int] = {}
    history: list[Earlier] = []
    version: int = 1


def first_namesakes(names: list[str], ids: Any) -> dict[str, int]:
    """For each name that is listed more than once, the first of its ids."""
    if len(set(names)) == len(names):
        return {}
    shared = {name for name, count in Counter(names).items() if count > 1}
    return {name: i for name, i in zip(reversed(names), reversed(ids), strict=True) if name in shared}


def _keep_what_shared_names_meant(document: dict[str, Any]) -> None:
    """In version 1, a shared name alone means the first entity that has it."""
    # What `to_dict` gives has no version either, but says so itself.
    if "name_owners" not in document:
        names = document["names"]
        document["name_owners"] = first_namesakes(names, document.get("ids") or range(len(names)))


_FORMAT = VersionedFormat(_Saved, {1: _keep_what_shared_names_meant})


def saved_json(catalog: EntityTable) -> bytes:
    attributes = catalog.attribute_table.as_json()
    return to_json({"version": _FORMAT.version} | catalog.arguments() | {"attributes": attributes})


def saved_arguments(content: bytes, path: Path) -> dict[str, Any]:
    """The arguments of `Catalog`."""
    saved = _FORMAT.read(content, path)
    arguments = msgspec.structs.asdict(saved)
    del arguments["version"]
    # A copy lets go of the rest of the file.
    columns = {name: column.copy() for name, column in saved.attributes.items()}
    return arguments | {"attributes": Attributes(columns, len(saved.names))}
