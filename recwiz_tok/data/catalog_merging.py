"""One catalogue merged into another, so that no id moves: the arguments of the result, and what changed."""

from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.data.attributes import Attributes
from recwiz_tok.data.catalog_matching import KeyEvidence, Matcher
from recwiz_tok.data.entity_table import EntityTable
from recwiz_tok.data.keys import OWN_IDS, id_array, is_small_number
from recwiz_tok.data.text_columns import differing
from recwiz_tok.errors import InputError
from recwiz_tok.files.arrow_columns import taken
from recwiz_tok.ragged import Array


class Changes(NamedTuple):
    """Entity ids. `added` has the new entities, and those that became items; `restored`, those that came back."""

    added: list[int]
    renamed: list[int]
    retired: list[int]
    restored: list[int]


def changes_between(old: EntityTable, new: EntityTable) -> Changes:
    """`new` must continue `old`."""
    is_added = ~np.isin(new.ids, old.ids) | (new.was_ever_item(new.ids) & ~old.was_ever_item(new.ids))
    return Changes(
        new.ids[is_added].tolist(),
        old.ids[differing(old.names, new.names, new.rows(old.ids))].tolist(),
        old.item_ids[~new.is_item(old.item_ids)].tolist(),
        old.retired[new.is_item(old.retired)].tolist(),
    )


def continues(old: EntityTable, new: EntityTable) -> bool:
    """Whether `update` and `extend` made `new` of `old`."""
    steps = len(new.history) - len(old.history)
    if steps < 1 or new.history[:-steps] != old.history or new.pad_id != old.pad_id:
        return False
    ids, names = next(islice(new.versions(), steps, None))
    if not np.array_equal(ids, old.ids) or names != old.names or not new.was_ever_item(old.ever_item_ids).all():
        return False
    return all(key in (None, same) for key, same in zip(old.keys or (), new.keys or repeat(None), strict=False))


def _with_implied_keys(old: EntityTable, new: EntityTable) -> EntityTable:
    """Ids that were given, and do not just count the rows, are the owner's numbers if the other's keys agree."""
    counts_rows = np.count_nonzero(old.ids < old.pad_id) >= old.pad_id
    if old.keys or counts_rows or not new.keys or not is_small_number(next(filter(None, new.keys))):
        return old
    # The ids past the pad id were given out by `extend`.
    keys = [str(entity_id) if entity_id < old.pad_id else None for entity_id in old.ids.tolist()]
    arguments = old.arguments()
    arguments.update(keys=keys, key_name=OWN_IDS)
    keyed = EntityTable(**arguments)
    return old if KeyEvidence(new, keyed).doubt else keyed


def _goes_by_key(new: EntityTable, doubt: str | None) -> bool:
    if not doubt:
        return True
    # A public table's keys are kept under its name anyway.
    if any(table.keys() >= new.row_of_key.keys() for source, table in new.other_ids.items() if source != OWN_IDS):
        return False
    raise InputError(
        f"the two catalogues do not seem to share their keys: {doubt}. To match them by name, pass the new one as "
        "catalog.replace(keys=None) (--match name); if the keys are right, as replace(key_name='key') (--match key)"
    )


def _one_to_one(found: Array, old: EntityTable, new: EntityTable) -> Array:
    """Where several new entities fit one old one, it goes to the one with its key, else the only one with its name."""
    claims = np.sort(found[found >= 0])
    contested: dict[int, list[int]] = {}
    for row in np.flatnonzero(np.isin(found, claims[1:][claims[1:] == claims[:-1]])).tolist():
        contested.setdefault(int(found[row]), []).append(row)
    for entity_id, rows in contested.items():
        key, name = old.key(entity_id), old.name(entity_id)
        best = [row for row in rows if key and new.keys and new.keys[row] == key]
        best = best or [row for row in rows if new.names[row] == name]
        found[rows] = -1
        if len(best) == 1:
            found[best] = entity_id
    return found


def merged(old: EntityTable, new: EntityTable, *, replaces: bool) -> dict[str, Any]:
    """`old` with the entities that only `new` has. With `replaces`, `new` also says what the others are now."""
    old = _with_implied_keys(old, new)
    keys = KeyEvidence(new, old)
    by_key = _goes_by_key(new, keys.doubt)
    found = _one_to_one(Matcher(new, old, by_key=keys.their_rows if by_key else None).ids(), old, new)
    merge = _Merge(old, new, found, replaces)
    names, aliases, former_names = merge.names()
    items, retired = merge.items()
    takes_keys = by_key and bool(new.keys)
    return {
        "names": names,
        "ids": merge.ids,
        "keys": merge.keys(new.keys if takes_keys else None),
        "key_name": new.key_name if takes_keys and (not old.keys or old.key_name == OWN_IDS) else old.key_name,
        "attributes": merge.attributes(),
        "aliases": aliases,
        "outside_ids": merge.outside_ids(),
        "items": items,
        "retired": retired,
        "popularity": merge.popularity(),
        "pad_id": old.pad_id,
        "name_owners": {name: i for name, i in old.name_owners.items() if names[old.row(i)] == name},
        "history": [*old.history, (len(old), former_names)] if len(names) > len(old) or former_names else old.history,
    }


class _Merge:
    """The columns of the result. `found` has, for each row of `new`, the id in `old` or -1."""

    def __init__(self, old: EntityTable, new: EntityTable, found: Array, replaces: bool) -> None:
        self._old, self._new, self._replaces, self._added = old, new, replaces, np.flatnonzero(found < 0)
        self.ids = np.concatenate([old.ids, old.num_entities + np.arange(len(self._added))])
        # For each row of `new`, its row in the result.
        self._places = np.empty(len(new), np.int64)
        self._places[found >= 0] = old.rows(found[found >= 0])
        self._places[self._added] = np.arange(len(old), len(self.ids))
        # For each row of the result, its row in each catalogue or -1.
        old_rows, self._new_rows = np.full((2, len(self.ids)), -1)
        old_rows[: len(old)], self._new_rows[self._places] = np.arange(len(old)), np.arange(len(new))
        sources = [(old, old_rows), (new, self._new_rows)]
        # Where both have a value, the later one's counts.
        self._sources = sources if replaces else sources[::-1]

    def _moved(self, ids: Array) -> Array:
        return self.ids[self._places[self._new.rows(ids)]]

    def names(self) -> tuple[list[str], dict[int, list[str]], dict[int, str]]:
        """The names, the aliases, and by row the names that were replaced."""
        old, new = self._old, self._new
        names = old.names + taken(new.names, self._added)
        changed = differing(old.names, new.names, self._new_rows[: len(old)])
        # Of an entity's two names, the one that it does not go by is an alias.
        others = dict(zip(changed.tolist(), taken(new.names, self._new_rows[changed]), strict=True))
        for row in others if self._replaces else ():
            names[row], others[row] = others[row], names[row]
        more = [(row, [name]) for row, name in others.items()]
        more += zip(self._places[new.rows(id_array(new.aliases))].tolist(), new.aliases.values(), strict=True)
        aliases = dict(old.aliases)
        for row, given in more:
            entity_id = int(self.ids[row])
            aliases[entity_id] = [a for a in dict.fromkeys([*aliases.get(entity_id, ()), *given]) if a != names[row]]
        return names, aliases, others if self._replaces else {}

    def keys(self, new_keys: list[Any] | None) -> list[Any] | None:
        """An entity keeps its key. One that has none takes that of its counterpart."""
        old, more = self._old, [None] * len(self._added)
        if new_keys is None:
            return old.keys and old.keys + more
        if old.keys and old.all_have_keys:
            return old.keys + taken(new_keys, self._added)
        ours, theirs = (old.keys or [None] * len(old)) + more, taken([*new_keys, None], self._new_rows)
        return [own or other for own, other in zip(ours, theirs, strict=True)]

    def items(self) -> tuple[Array, Array]:
        """The items, and the retired ones."""
        old, new = self._old, self._new
        live, ever = self._moved(new.item_ids), self._moved(new.ever_item_ids)
        if not self._replaces:
            live, ever = (ids[ids >= old.num_entities] for ids in (live, ever))
            live = np.concatenate([old.item_ids, live])
        ever = np.concatenate([old.ever_item_ids, ever])
        return live, ever[~np.isin(ever, live)]

    def outside_ids(self) -> dict[str, dict[str, int]]:
        tables = dict(self._old.other_ids)
        for source, table in self._new.other_ids.items():
            ours, theirs = (
                tables.get(source, {}),
                dict(zip(table, self._moved(id_array(table.values())).tolist(), strict=True)),
            )
            tables[source] = ours | theirs if self._replaces else theirs | ours
        return tables

    def attributes(self) -> Attributes:
        (fallback, fallback_rows), (first, rows) = self._sources
        return first.attribute_table.over(rows, fallback.attribute_table, fallback_rows)

    def popularity(self) -> Array | None:
        values = None
        for table, rows in self._sources:
            if table.popularity is not None:
                values = np.where(rows < 0, 0.0 if values is None else values, np.append(table.popularity, 0)[rows])
        return values
