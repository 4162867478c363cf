"""What a catalogue holds, and the look-ups by id, key and name."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from recwiz_tok.caches import Once
from recwiz_tok.data.attributes import Attributes
from recwiz_tok.data.keys import OWN_IDS, as_entity_id, id_array, is_small_number, number_in
from recwiz_tok.data.names import name_key
from recwiz_tok.data.text_columns import has_repeats
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array

# How many entities there were before a change, and by row the names that it replaced.
Earlier = tuple[int, dict[int, str]]


class _ReadOnly(dict[Any, Any]):
    """An entry added here would have no name, and could take the pad id."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise InputError("a catalogue's tables cannot be changed; use `tok.with_catalog(tok.catalog.extend(names))`")

    __setitem__ = __delitem__ = __ior__ = update = setdefault = pop = popitem = clear = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class EntityTable:
    """The part of `Catalog` that concerns one catalogue alone."""

    def __init__(
        self,
        names: Iterable[str] = (),
        ids: Iterable[int] | None = None,
        *,
        keys: Iterable[str | int | None] | None = None,
        attributes: Attributes | Mapping[str, Iterable[Any]] | None = None,
        aliases: Mapping[int, Sequence[str]] | None = None,
        outside_ids: Mapping[str, Mapping[str, int]] | None = None,
        items: Iterable[int | str] | None = None,
        retired: Iterable[int] = (),
        popularity: Sequence[float] | Array | None = None,
        pad_id: int | None = None,
        key_name: str = "key",
        name_owners: Mapping[str, int] | None = None,
        history: Sequence[Earlier] = (),
    ) -> None:
        self.names = list(names)
        self.ids = np.arange(len(self.names)) if ids is None else id_array(ids)
        self.attribute_table = Attributes.of(attributes, len(self.names))
        self.aliases = {as_entity_id(key): list(others) for key, others in (aliases or {}).items() if others}
        self.other_ids = {source: dict(table) for source, table in (outside_ids or {}).items() if table}
        self.popularity = None if popularity is None else np.asarray(popularity, np.float64)
        self.pad_id = int(self.ids.max(initial=-1)) + 1 if pad_id is None else operator.index(pad_id)
        self.name_owners, self.history = dict(name_owners or {}), list(history)
        self.keys: list[Any] | None = None if keys is None else list(keys)
        self.key_name = key_name
        self._validate()
        self._settle_keys()
        self.retired = np.unique(id_array(retired))
        self.rows(self.retired)
        self.item_ids = np.sort(self.ids) if items is None else self._sorted_ids(items)
        if len(self.retired):
            self.item_ids = self.item_ids[~np.isin(self.item_ids, self.retired)]

    def _validate(self) -> None:
        if not set(map(type, self.names)) <= {str}:
            for name in self.names:
                if not isinstance(name, str):
                    raise InputError(f"an entity's name must be text, not {name!r}")
        columns = {"ids": self.ids, "keys": self.keys, "popularity values": self.popularity}
        for column, values in (columns | {"rows of attributes": self.attribute_table}).items():
            if values is not None and len(values) != len(self.names):
                raise InputError(f"the catalogue has {len(self.names)} names but {len(values)} {column}")
        ordered = np.sort(self.ids)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            raise InputError(f"entity id {repeated[0]} is given twice; list further names as aliases")
        if self.pad_id in self:
            raise InputError(
                f"the pad id {self.pad_id} is the id of {self.name(self.pad_id)!r}; leave it out to get a free one"
            )
        for ids in (self.aliases, self.name_owners.values(), *(table.values() for table in self.other_ids.values())):
            self.rows(id_array(ids))

    def _settle_keys(self) -> None:
        if self.keys is None and (own := self.other_ids.get(OWN_IDS)):
            first_keys = {entity_id: key for key, entity_id in reversed(own.items())}
            self.keys, self.key_name = list(map(first_keys.get, self.ids.tolist())), OWN_IDS
            if len(first_keys) == len(own):
                del self.other_ids[OWN_IDS]
        if self.keys is not None and not set(map(type, self.keys)) <= {str, type(None)}:
            self.keys = [None if key is None else str(key) for key in self.keys]
        if not self.keys or all(key is None for key in self.keys):
            self.keys, self.key_name = None, "key"
        elif has_repeats(self.keys):
            repeated = next(key for row, key in enumerate(self.keys) if self.row_of_key.get(key, row) != row)
            raise InputError(f"the key {repeated!r} is given twice")

    def _sorted_ids(self, entries: Iterable[int | str]) -> Array:
        if isinstance(entries, np.ndarray) and entries.dtype == np.int64 and (self._find(entries) >= 0).all():
            ids = np.sort(entries)
        else:
            entries = list(entries)
            if None in (found := self.ids_of(entries)):
                raise InputError(f"items= has {entries[found.index(None)]!r}, which is not in the catalogue")
            ids = np.sort(id_array(found))
        return ids[np.diff(ids, prepend=-1) > 0]

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make this again."""
        return {
            "names": self.names,
            "ids": self.ids,
            "keys": self.keys,
            "attributes": self.attribute_table,
            "aliases": self.aliases,
            "outside_ids": self.other_ids,
            "items": None if len(self.item_ids) + len(self.retired) == len(self) else self.item_ids,
            "retired": self.retired,
            "popularity": self.popularity,
            "pad_id": self.pad_id,
            "key_name": self.key_name,
            "name_owners": self.name_owners,
            "history": self.history,
        }

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def indexes(self) -> Once:
        """What others build from this catalogue, so that it is built once."""
        return Once()

    def versions(self) -> Iterator[tuple[Array, list[str]]]:
        """The ids and names as they are now, and as they were before each `update` and `extend`."""
        names = self.names
        yield self.ids, names
        for size, replaced in reversed(self.history):
            names = names[:size]
            for row, name in replaced.items():
                names[row] = name
            yield self.ids[:size], names

    # By id

    def __contains__(self, entity_id: int) -> bool:
        return bool(self._find(np.array([entity_id]))[0] >= 0)

    @cached_property
    def num_entities(self) -> int:
        """The rows that an entity embedding needs: every id and the pad id."""
        return max(int(self.ids.max(initial=-1)), self.pad_id) + 1

    @cached_property
    def id2entity(self) -> dict[int, str]:
        """A read-only mapping from each entity id to its name."""
        return _ReadOnly(zip(self.ids.tolist(), self.names, strict=True))

    @cached_property
    def _row_by_id(self) -> Array | None:
        """With one more entry, -1, for the ids out of range. None if the ids are too sparse for such a table."""
        if (size := int(self.ids.max(initial=-1)) + 1) > 16 * len(self):
            return None
        table = np.full(size + 1, -1)
        table[self.ids] = np.arange(len(self))
        return table

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.ids, kind="stable")

    def _find(self, ids: Array) -> Array:
        if (table := self._row_by_id) is not None:
            return table[ids.clip(-1, len(table) - 1).astype(np.int64)]
        rows = self._order[np.searchsorted(self.ids, ids, sorter=self._order).clip(max=len(self) - 1)]
        return np.where(self.ids[rows] == ids, rows, -1)

    def rows(self, ids: Array) -> Array:
        """Where these ids stand in `names`, `ids`, `keys` and `popularity`."""
        rows = self._find(ids)
        if len(missing := ids[rows < 0]):
            raise InputError(f"entity id {missing[0]} is not in the catalogue")
        return rows

    def row(self, entity_id: int) -> int:
        """Give the position of this entity in `names`, `ids`, `keys` and `popularity`."""
        return int(self.rows(np.array([operator.index(entity_id)]))[0])

    def name(self, entity_id: int) -> str:
        """Give the name of the entity with this id. An unknown id raises `InputError`."""
        try:
            return self.id2entity[operator.index(entity_id)]
        except KeyError:
            raise InputError(f"entity id {entity_id} is not in the catalogue") from None

    def key(self, entity_id: int) -> str | None:
        """The owner's name for this entity, such as its SKU."""
        row = self.row(entity_id)
        return self.keys[row] if self.keys else None

    def attributes(self, entity_id: int) -> dict[str, Any]:
        """This entity's value in each further column, with None where the cell is empty."""
        return self.attribute_table.row(self.row(entity_id))

    @property
    def attribute_names(self) -> list[str]:
        """The names of the further columns, such as a brand or a price."""
        return self.attribute_table.names

    def attribute_column(self, name: str) -> list[Any]:
        """One attribute of every entity, in the order of `names`."""
        return self.attribute_table.column(name)

    def is_item(self, ids: Array) -> Array:
        """Give, for each of these ids, whether it can be recommended now."""
        return np.isin(ids, self.item_ids)

    @cached_property
    def ever_item_ids(self) -> Array:
        """The items and the retired ones, sorted. Text about any of these is written as an item's."""
        return np.sort(np.concatenate([self.item_ids, self.retired])) if len(self.retired) else self.item_ids

    def was_ever_item(self, ids: Array) -> Array:
        """Give, for each of these ids, whether it is an item or a retired one."""
        return np.isin(ids, self.ever_item_ids)

    # By key

    @cached_property
    def row_of_key(self) -> dict[str, int]:
        """A mapping from each key to its entity's position in `names` and `ids`."""
        rows = dict(zip(self.keys or (), range(len(self)), strict=False))
        rows.pop(None, None)
        return rows

    @cached_property
    def all_have_keys(self) -> bool:
        """Whether every entity has a key."""
        return self.keys is not None and all(self.keys)

    def id_of_key(self, key: str | int) -> int | None:
        """Give the id of the entity with this key, such as a SKU, or None if there is none."""
        row = self.row_of_key.get(str(key))
        return None if row is None else int(self.ids[row])

    def is_firm(self, key: str) -> bool:
        """Whether a key is surely the owner's. A small number in a column called `id` could be anyone's."""
        return self.key_name != OWN_IDS or not is_small_number(key)

    @cached_property
    def keys_are_ids(self) -> bool:
        """Whether each entity's key is just its id written as text."""
        return self.keys is not None and all(map(operator.eq, self.keys, map(str, self.ids.tolist())))

    @cached_property
    def outside_ids(self) -> dict[str, dict[str, int]]:
        """By source, that source's id to the entity id. Under `"id"` are a table's own, unless they are the ids."""
        if not self.keys or OWN_IDS in self.other_ids or self.keys_are_ids:
            return self.other_ids
        ids = self.ids.tolist()
        return {OWN_IDS: {key: ids[row] for key, row in self.row_of_key.items()}} | self.other_ids

    def ids_of(self, entries: Iterable[Any]) -> list[int | None]:
        """A list that is all keys or all ids, as ids; None for an entry that is not in the catalogue.

        The reading that finds more is taken. If both find as many, strings are keys and integers are ids.
        """
        entries = [entry.item() if isinstance(entry, np.generic) else entry for entry in entries]
        numbers = [entry if type(entry) is int else number_in(str(entry).strip()) for entry in entries]
        as_ids = [number if number in self.id2entity else None for number in numbers]
        as_keys = list(map(self.id_of_key, entries)) if self.keys else as_ids
        readings = (as_keys, as_ids) if entries and isinstance(entries[0], str) else (as_ids, as_keys)
        return min(readings, key=lambda reading: reading.count(None))

    # By name

    @cached_property
    def entity2id(self) -> dict[str, int]:
        """Every name and alias. A name wins over an alias. Of namesakes it has only one, so prefer `id_of`."""
        ids = self.ids.tolist()
        table = dict(zip(self.names, ids, strict=True))
        if len(table) < len(ids):
            table.update(zip(reversed(self.names), reversed(ids), strict=True))
        for entity_id, others in self.aliases.items():
            for alias in others:
                table.setdefault(alias, entity_id)
        return _ReadOnly(table | self.name_owners if self.name_owners else table)

    @cached_property
    def namesakes(self) -> dict[str, list[int]]:
        """Each name that several entities have, with their ids. An alias counts only if it is no one's name."""
        table = self.entity2id
        if len(table) == len(self) + sum(map(len, self.aliases.values())):
            return {}
        names = set(self.names)
        aliases = ((alias, i) for i, others in self.aliases.items() for alias in others if alias not in names)
        groups: dict[str, dict[int, None]] = {}
        for name, entity_id in chain(zip(self.names, self.ids.tolist(), strict=True), aliases):
            if table[name] != entity_id:
                groups.setdefault(name, {table[name]: None})[entity_id] = None
        return {name: list(group) for name, group in groups.items()}

    @cached_property
    def _odd_spellings(self) -> dict[str, str]:
        return {key: name for name in reversed(self.entity2id) if (key := name_key(name)) != name}

    def _as_spelt_here(self, name: str) -> str:
        if name in self.entity2id or (name := name_key(name)) in self.entity2id:
            return name
        return self._odd_spellings.get(name, name)

    def ids_named(self, name: str) -> list[int]:
        """Every entity with this name or alias. Doubled spaces and decomposed accents do not count."""
        name = self._as_spelt_here(name)
        return self.namesakes.get(name) or ([self.entity2id[name]] if name in self.entity2id else [])

    def is_ambiguous(self, name: str) -> bool:
        """Say whether several entities share this name, with none of them chosen as its meaning."""
        name = self._as_spelt_here(name)
        return name in self.namesakes and name not in self.name_owners

    def id_of(self, name: str) -> int | None:
        """The entity with this name or alias; None if there is none, or if several share it."""
        name = self._as_spelt_here(name)
        return self.name_owners.get(name) if name in self.namesakes else self.entity2id.get(name)

    def id_of_label(self, label: str) -> int | None:
        """By name, else by key. A small number is not tried as a key, since it may be a title such as "2012"."""
        found = self.id_of(label)
        return self.id_of_key(label) if found is None and not is_small_number(label) else found

    def find(self, key_or_name: str | int) -> int | None:
        """The id for a key or a name. In a catalogue with no keys, an integer is an id."""
        if isinstance(key_or_name, str):
            found = self.id_of_key(key_or_name.strip())
            return self.id_of(key_or_name) if found is None else found
        if self.keys:
            return self.id_of_key(key_or_name)
        return int(key_or_name) if key_or_name in self.id2entity else None
