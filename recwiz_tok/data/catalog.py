"""The catalogue: which entities exist, what they are called, and which of them can be recommended."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from recwiz_tok.caches import Once
from recwiz_tok.data.names import OWN_IDS, name_key
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array

MAX_ID = 2**62


def as_entity_id(value: Any) -> int:
    """An id as an integer. JSON keys and some public tables hold ids as strings."""
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = -1
    if not 0 <= number < MAX_ID or isinstance(value, bool):
        raise InputError(f"an entity id must be a whole number, 0 or more, not {value!r}")
    return number


def _id_array(values: Iterable[Any]) -> Array:
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if set(map(type, values)) != {int} or min(values) < 0 or max(values) >= MAX_ID:
        values = list(map(as_entity_id, values))
    return np.array(values, np.int64)


class _ReadOnly(dict[Any, Any]):
    """An entry added here would have no name, and could take the pad id."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise InputError("a catalogue's tables cannot be changed; use `tok.catalog = tok.catalog.extend(names)`")

    __setitem__ = __delitem__ = __ior__ = update = setdefault = pop = popitem = clear = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Catalog:
    """Entities with ids and names. Treat it as immutable.

    Args:
        names: One for each entity. Two entities may share a name; the name alone then means the first.
        ids: One for each name; by default 0, 1, 2, ...
        aliases: Other names, by entity id.
        outside_ids: By source (`"redial"`, `"imdb"`, `"dbpedia"`), that source's id to the entity id.
        items: The ids of the entities that can be recommended; by default all.
        popularity: One non-negative number for each name.
        pad_id: By default the largest id + 1.
    """

    def __init__(
        self,
        names: Iterable[str] = (),
        ids: Iterable[int] | None = None,
        *,
        aliases: Mapping[int, Sequence[str]] | None = None,
        outside_ids: Mapping[str, Mapping[str, int]] | None = None,
        items: Iterable[int] | None = None,
        popularity: Sequence[float] | Array | None = None,
        pad_id: int | None = None,
    ) -> None:
        self.names = list(names)
        self.ids = np.arange(len(self.names)) if ids is None else _id_array(ids)
        self.aliases = {as_entity_id(key): list(others) for key, others in (aliases or {}).items() if others}
        self.outside_ids = {source: dict(table) for source, table in (outside_ids or {}).items() if table}
        self.item_ids = np.sort(self.ids) if items is None else np.unique(_id_array(items))
        self.popularity = None if popularity is None else np.asarray(popularity, np.float64)
        self.pad_id = int(self.ids.max(initial=-1)) + 1 if pad_id is None else operator.index(pad_id)
        self._validate()

    def _validate(self) -> None:
        if not set(map(type, self.names)) <= {str}:
            for name in self.names:
                if not isinstance(name, str):
                    raise InputError(f"an entity's name must be text, not {name!r}")
        for column, values in (("ids", self.ids), ("popularity values", self.popularity)):
            if values is not None and len(values) != len(self.names):
                raise InputError(f"the catalogue has {len(self.names)} names but {len(values)} {column}")
        ordered = self.ids[self._order]
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            raise InputError(f"entity id {repeated[0]} is given twice; list further names as aliases")
        if self.pad_id in self:
            raise InputError(
                f"the pad id {self.pad_id} is the id of {self.name(self.pad_id)!r}; leave it out to get a free one"
            )
        self.rows(self.item_ids)
        for ids in (self.aliases, *(table.values() for table in self.outside_ids.values())):
            self.rows(_id_array(ids))

    @classmethod
    def from_tables(
        cls,
        entity2id: Mapping[str, Any] | None = None,
        id2entity: Mapping[Any, str] | None = None,
        pad_id: int | None = None,
    ) -> Catalog:
        """From either table or both. Further names of one id become its aliases."""
        entity2id = entity2id or {}
        ids = _id_array(entity2id.values()).tolist()
        given = dict(zip(_id_array(id2entity or ()).tolist(), (id2entity or {}).values(), strict=True))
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
        return cls(names.values(), names, aliases=aliases, pad_id=pad_id)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        items: str | os.PathLike[str] | None = None,
        encoding: str = "utf-8",
        sheet: str | None = None,
        id_column: str | None = None,
        name_column: str | None = None,
        aliases_column: str | None = None,
    ) -> Catalog:
        """Read `entity2id.json`, `id2entity.json`, a name on each line, a table, or what `save` wrote.

        Ids that are whole numbers are kept. `items` names a JSON list of the ids that can be recommended.
        """
        from recwiz_tok.data.catalog_files import catalog_arguments
        from recwiz_tok.files.json_values import parse_json
        from recwiz_tok.files.text import read_document

        columns = {"id": id_column, "name": name_column, "aliases": aliases_column}
        arguments = catalog_arguments(Path(path), encoding, sheet, columns)
        if items is not None:
            arguments["items"] = parse_json(read_document(Path(items), encoding), Path(items), list[int | str])
        try:
            return cls(**arguments)
        except (InputError, OverflowError) as error:
            raise InputError(f"{path}{'' if items is None else f' with {items}'}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything as one JSON file, for `from_file`."""
        from recwiz_tok.data.catalog_files import SAVED_CATALOG
        from recwiz_tok.files.atomic import write_bytes
        from recwiz_tok.files.json_values import to_json

        write_bytes(path, to_json({"version": SAVED_CATALOG.version} | self.to_dict()))

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments, as plain JSON values."""
        return {
            "names": self.names,
            "ids": self.ids.tolist(),
            "aliases": self.aliases,
            "outside_ids": self.outside_ids,
            "items": None if len(self.item_ids) == len(self) else self.item_ids.tolist(),
            "popularity": None if self.popularity is None else self.popularity.tolist(),
            "pad_id": self.pad_id,
        }

    def replace(self, **changes: Any) -> Catalog:
        """A copy with some constructor arguments changed, such as `items=` or `pad_id=`."""
        return Catalog(**self.to_dict() | changes)

    def extend(self, more: Catalog | Iterable[str]) -> Catalog:
        """A copy that also holds the entities of `more` that this one lacks. No id moves, not even the pad id."""
        if not isinstance(more, Catalog):
            more = Catalog(dict.fromkeys([more] if isinstance(more, str) else more))
        ids = more.translate(more.ids, self)
        new = ids < 0
        ids[new] = self.num_entities + np.arange(new.sum())
        moved = dict(zip(more.ids.tolist(), ids.tolist(), strict=True))
        aliases = dict(self.aliases)
        for theirs, others in more.aliases.items():
            if fresh := [alias for alias in others if alias not in self.entity2id]:
                aliases[moved[theirs]] = [*aliases.get(moved[theirs], ()), *fresh]
        outside_ids = dict(self.outside_ids)
        for source, table in more.outside_ids.items():
            outside_ids[source] = {key: moved[theirs] for key, theirs in table.items()} | outside_ids.get(source, {})
        added_popularity = np.zeros(len(more)) if more.popularity is None else more.popularity
        return Catalog(
            [*self.names, *compress(more.names, new)],
            np.concatenate([self.ids, ids[new]]),
            aliases=aliases,
            outside_ids=outside_ids,
            items=np.concatenate([self.item_ids, ids[new & more.is_item(more.ids)]]),
            popularity=None if self.popularity is None else np.concatenate([self.popularity, added_popularity[new]]),
            pad_id=self.pad_id,
        )

    def renumbered(self) -> Catalog:
        """A copy with the ids 0, 1, 2, ..., so that sparse ids do not inflate an embedding."""
        rows = {entity_id: row for row, entity_id in enumerate(self.ids.tolist())}
        outside_ids = {OWN_IDS: {str(entity_id): entity_id for entity_id in rows}} | self.outside_ids
        return Catalog(
            self.names,
            aliases={rows[entity_id]: others for entity_id, others in self.aliases.items()},
            outside_ids={source: {key: rows[i] for key, i in table.items()} for source, table in outside_ids.items()},
            items=self.rows(self.item_ids),
            popularity=self.popularity,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves the lazy indexes out, so that use does not change a data set's cache fingerprint.
        return _restore, (self.to_dict(),)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Catalog) and self.to_dict() == other.to_dict())

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, entity_id: int) -> bool:
        return bool(self._find(np.array([entity_id]))[0] >= 0)

    def __repr__(self) -> str:
        return f"Catalog({len(self):,} entities, {len(self.item_ids):,} items, pad id {self.pad_id})"

    @property
    def num_entities(self) -> int:
        """The rows that an entity embedding needs: every id and the pad id."""
        return max(int(self.ids.max(initial=-1)), self.pad_id) + 1

    @cached_property
    def entity2id(self) -> dict[str, int]:
        """Every name and alias. A name wins over an alias, and the first of equals wins."""
        ids = self.ids.tolist()
        table = dict(zip(self.names, ids, strict=True))
        if len(table) < len(ids):
            table.update(zip(reversed(self.names), reversed(ids), strict=True))
        for entity_id, others in self.aliases.items():
            for alias in others:
                table.setdefault(alias, entity_id)
        return _ReadOnly(table)

    @cached_property
    def id2entity(self) -> dict[int, str]:
        return _ReadOnly(zip(self.ids.tolist(), self.names, strict=True))

    @cached_property
    def indexes(self) -> Once:
        """What others build from this catalogue, so that it is built once."""
        return Once()

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {key: i for name, i in reversed(self.entity2id.items()) if (key := name_key(name)) != name}

    def id_of(self, name: str) -> int | None:
        """The entity with this name or alias. Doubled spaces and decomposed accents do not count."""
        if (found := self.entity2id.get(name)) is not None:
            return found
        name = name_key(name)
        return self.entity2id.get(name, self._by_key.get(name))

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.ids, kind="stable")

    def _find(self, ids: Array) -> Array:
        if not len(self):
            return np.full(len(ids), -1)
        rows = self._order[np.searchsorted(self.ids, ids, sorter=self._order).clip(max=len(self) - 1)]
        return np.where(self.ids[rows] == ids, rows, -1)

    def rows(self, ids: Array) -> Array:
        """Where these ids stand in `names`, `ids` and `popularity`."""
        rows = self._find(ids)
        if len(missing := ids[rows < 0]):
            raise InputError(f"entity id {missing[0]} is not in the catalogue")
        return rows

    def name(self, entity_id: int) -> str:
        try:
            return self.id2entity[operator.index(entity_id)]
        except KeyError:
            raise InputError(f"entity id {entity_id} is not in the catalogue") from None

    def is_item(self, ids: Array) -> Array:
        return np.isin(ids, self.item_ids)

    def translate(self, ids: Sequence[int] | Array, target: Catalog) -> Array:
        """These entities' ids in `target`, or -1: by a shared outside id, else by name or alias."""
        distinct, inverse = np.unique(np.asarray(ids, np.int64), return_inverse=True)
        found: dict[int, int] = {}
        for source, table in self.outside_ids.items():
            # Two tables' own ids have nothing to do with each other.
            theirs = {} if source == OWN_IDS else target.outside_ids.get(source, {})
            for key in sorted(table.keys() & theirs.keys()):
                found.setdefault(table[key], theirs[key])

        def by_name(entity_id: int) -> int:
            name = self.name(entity_id)
            if target.id2entity.get(entity_id) == name:
                return entity_id
            names = (name, *self.aliases.get(entity_id, ()))
            return next((i for i in map(target.id_of, names) if i is not None), -1)

        return np.array([found[i] if i in found else by_name(i) for i in distinct.tolist()], np.int64)[inverse]


def _restore(arguments: dict[str, Any]) -> Catalog:
    return Catalog(**arguments)
