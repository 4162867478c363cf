"""The catalogue: which entities exist, what they are called, and which of them can be recommended."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recwiz_tok.data.catalog_matching import KeyEvidence, Matcher
from recwiz_tok.data.catalog_merging import Changes, changes_between, continues, merged
from recwiz_tok.data.catalog_saved import first_namesakes, saved_json
from recwiz_tok.data.entity_table import EntityTable
from recwiz_tok.data.keys import OWN_IDS, id_array
from recwiz_tok.errors import InputError
from recwiz_tok.files.json_values import parse_json
from recwiz_tok.files.text import read_document
from recwiz_tok.ragged import Array


class Catalog(EntityTable):
    """Entities with ids and names. Treat it as immutable.

    Args:
        names: One for each entity. Entities may share a name; that name alone is then ambiguous.
        ids: One for each name; by default 0, 1, 2, ...
        keys: One for each name: the owner's name for it, such as a SKU, or None.
        attributes: Further columns by name, each with a JSON value for each entity.
        aliases: Other names, by entity id.
        outside_ids: By source (`"redial"`, `"imdb"`, `"dbpedia"`), that source's id to the entity id.
        items: The ids or keys of the entities that can be recommended; by default all.
        retired: The ids of former items. They still decode, but are never ranked or generated.
        popularity: One non-negative number for each name.
        pad_id: By default the largest id + 1.
        key_name: What the keys are. `"id"` says that those which are small numbers may be mere row numbers.
        name_owners: For a shared name that is not to be ambiguous, the id that it means.
        history: What `update` and `extend` record, so that data prepared earlier is recognised.
    """

    @classmethod
    def from_tables(
        cls,
        entity2id: Mapping[str, Any] | None = None,
        id2entity: Mapping[Any, str] | None = None,
        pad_id: int | None = None,
    ) -> Catalog:
        """Make a catalogue from `entity2id`, `id2entity` or both. Further names of one id become its aliases."""
        entity2id = entity2id or {}
        ids = id_array(entity2id.values()).tolist()
        given = dict(zip(id_array(id2entity or ()).tolist(), (id2entity or {}).values(), strict=True))
        if not given and len(set(ids)) == len(ids):
            return cls(entity2id, ids, pad_id=pad_id)
        names: dict[int, str] = {}
        aliases: dict[int, list[str]] = {}
        # entity2id goes first, so that it decides what a shared name means.
        for name, entity_id in zip(entity2id, ids, strict=True):
            if given.get(entity_id, name) == name:
                names.setdefault(entity_id, name)
        names |= given
        for name, entity_id in zip(entity2id, ids, strict=True):
            if names[entity_id] != name:
                aliases.setdefault(entity_id, []).append(name)
        owners = first_namesakes(list(names.values()), list(names))
        return cls(names.values(), names, aliases=aliases, pad_id=pad_id, name_owners=owners)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        items: Iterable[int | str] | str | os.PathLike[str] | None = None,
        encoding: str = "utf-8",
        sheet: str | None = None,
        id_column: str | None = None,
        name_column: str | None = None,
        aliases_column: str | None = None,
    ) -> Catalog:
        """Read `entity2id.json`, `id2entity.json`, a name on each line, a table, or what `save` wrote.

        Ids that are small whole numbers are kept. `items` lists the ids or keys that can be recommended, or names a
        JSON file that does.
        """
        from recwiz_tok.data.catalog_files import catalog_arguments

        columns = {"id": id_column, "name": name_column, "aliases": aliases_column}
        arguments = catalog_arguments(Path(path), encoding, sheet, columns)
        where = str(path)
        if isinstance(items, str | os.PathLike):
            where += f" with {items}"
            items = parse_json(read_document(Path(items), encoding), Path(items), list[int | str])
        if items is not None:
            arguments["items"] = items
        try:
            return cls(**arguments)
        except (InputError, OverflowError) as error:
            raise InputError(f"{where}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything as one JSON file, for `from_file`."""
        from recwiz_tok.files.atomic import write_bytes

        write_bytes(path, saved_json(self))

    def _plain_arguments(self) -> dict[str, Any]:
        return {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in self.arguments().items()}

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments, as plain JSON values."""
        return self._plain_arguments() | {"attributes": {n: self.attribute_column(n) for n in self.attribute_names}}

    def replace(self, **changes: Any) -> Catalog:
        """A copy with some constructor arguments changed, such as `items=` or `pad_id=`."""
        forgotten: dict[str, Any] = {"history": ()} if changes.keys() & {"names", "ids"} else {}
        if "keys" in changes:
            others = {source: table for source, table in self.other_ids.items() if source != OWN_IDS}
            forgotten |= {"key_name": "key", "outside_ids": others}
        return Catalog(**self.arguments() | forgotten | changes)

    def update(self, newer: Catalog | str | os.PathLike[str]) -> Catalog:
        """This catalogue as `newer`, or the file of that name, lists it now. No id moves, not even the pad id.

        New entities are added. A renamed one keeps its old name as an alias. An item that is no longer listed is
        retired, and a retired one that is listed again comes back.
        """
        return Catalog(**merged(self, as_catalog(newer), replaces=True))

    def continued_by(self, newer: Catalog) -> Catalog:
        """`newer` itself if it was made from this catalogue; else what `update` makes of it."""
        return newer if newer is self or continues(self, newer) else self.update(newer)

    def changes(self, newer: Catalog) -> Changes:
        """Compare with `newer`, and give lists of ids as `added`, `renamed`, `retired` and `restored`."""
        return changes_between(self, self.continued_by(newer))

    def extend(self, more: Catalog | Iterable[str]) -> Catalog:
        """A copy that also holds the entities of `more` that this one lacks. No id moves, not even the pad id."""
        if not isinstance(more, Catalog):
            names = dict.fromkeys([more] if isinstance(more, str) else more)
            more = Catalog(name for name in names if not isinstance(name, str) or not self.ids_named(name))
        return Catalog(**merged(self, more, replaces=False))

    def renumbered(self) -> Catalog:
        """A copy with the ids 0, 1, 2, ..., so that sparse ids do not inflate an embedding.

        If there are no keys, the old ids become the keys.
        """
        rows = {entity_id: row for row, entity_id in enumerate(self.ids.tolist())}
        keys = {"keys": self.keys, "key_name": self.key_name} if self.keys else {"keys": rows, "key_name": OWN_IDS}
        return self.replace(
            ids=None,
            aliases={rows[entity_id]: others for entity_id, others in self.aliases.items()},
            outside_ids={source: {key: rows[i] for key, i in ids.items()} for source, ids in self.other_ids.items()},
            items=self.rows(self.item_ids),
            retired=self.rows(self.retired),
            pad_id=None,
            name_owners={name: rows[entity_id] for name, entity_id in self.name_owners.items()},
            **keys,
        )

    def translate(self, ids: Sequence[int] | Array, target: Catalog) -> Array:
        """Give the id that each of `ids` has in the catalogue `target`, or -1 where it has none.

        Entities are matched by key, else by a shared outside id, else by name or title.
        """
        distinct, inverse = np.unique(np.asarray(ids, np.int64), return_inverse=True)
        keys = KeyEvidence(self, target)
        matcher = Matcher(self, target, by_key=keys.their_rows if keys.is_convincing else None)
        return matcher.ids(self.rows(distinct), joins_titles=True)[inverse]

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves the lazy indexes out, so that use does not change a data set's cache fingerprint.
        return _restore, (self._plain_arguments(),)

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Catalog) or len(self) != len(other):
            return self is other
        return self._content() == other._content()

    def _content(self) -> dict[str, Any]:
        """Without how the catalogue came about, and without keys that only repeat the ids."""
        keys = None if self.keys_are_ids else self.keys
        return self._plain_arguments() | {"keys": keys, "key_name": None, "history": None}

    def __repr__(self) -> str:
        retired = f", {len(self.retired):,} retired" if len(self.retired) else ""
        return f"Catalog({len(self):,} entities, {len(self.item_ids):,} items{retired}, pad id {self.pad_id})"


def as_catalog(catalog: Catalog | str | os.PathLike[str]) -> Catalog:
    """A catalogue that is given as itself or as its file."""
    if not isinstance(catalog, Catalog | str | os.PathLike):
        raise InputError("a catalogue is a Catalog or a path; Catalog.from_tables makes one from a dictionary")
    return catalog if isinstance(catalog, Catalog) else Catalog.from_file(catalog)


def _restore(arguments: dict[str, Any]) -> Catalog:
    return Catalog(**arguments)
