"""One catalogue merged into another, so that no id moves: the arguments of the result, and what changed."""

import operator
from itertools import compress, count, islice
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.data.catalog_matching import KeyEvidence, Matcher
from recwiz_tok.data.entity_table import EntityTable
from recwiz_tok.data.keys import OWN_IDS, is_small_number
from recwiz_tok.errors import InputError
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
        old.ids[_differing(old.names, _pick(new.names, new.rows(old.ids)))].tolist(),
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
    return not old.keys or not any(old.keys[row] for row in _differing(old.keys, new.keys or [None] * len(old)))


def _pick(values: list[Any], rows: Array) -> list[Any]:
    return list(map(values.__getitem__, rows.tolist()))


def _differing(first: list[Any], second: list[Any]) -> list[int]:
    return list(compress(count(), map(operator.ne, first, second)))


def _with_implied_keys(old: EntityTable, new: EntityTable) -> EntityTable:
    """Ids that were given, and do not just count the rows, are the owner's numbers if the other's keys agree."""
    counts_rows = np.count_nonzero(old.ids < old.pad_id) >= old.pad_id
    if old.keys or counts_rows or not new.keys or not is_small_number(next(iter(new.row_of_key))):
        return old
    # The ids past the pad id were given out by `extend`.
    keys = [str(entity_id) if entity_id < old.pad_id else None for entity_id in old.ids.tolist()]
    arguments = old.arguments()
    arguments.update(keys=keys, key_name=OWN_IDS)
    keyed = EntityTable(**arguments)
    return old if KeyEvidence(new, keyed).doubt else keyed


def _goes_by_key(old: EntityTable, new: EntityTable) -> bool:
    if not (doubt := KeyEvidence(new, old).doubt):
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
    ids, claims = np.unique(found[found >= 0], return_counts=True)
    contested: dict[int, list[int]] = {}
    for row in np.flatnonzero(np.isin(found, ids[claims > 1])).tolist():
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
    by_key = _goes_by_key(old, new)
    moved = _one_to_one(Matcher(new, old, by_key=by_key).ids(), old, new)
    is_added = moved < 0
    added = np.flatnonzero(is_added)
    moved[added] = old.num_entities + np.arange(len(added))

    # For each row of the result, the row in each catalogue or -1.
    old_rows = np.concatenate([np.arange(len(old)), np.full(len(added), -1)])
    new_rows = np.concatenate([np.full(len(old), -1), added])
    new_rows[old.rows(moved[~is_added])] = np.flatnonzero(~is_added)
    (first, first_rows), (second, second_rows) = ((new, new_rows), (old, old_rows))[:: 1 if replaces else -1]

    def moved_ids(ids: Any) -> list[int]:
        return moved[new.rows(np.fromiter(ids, np.int64))].tolist()

    names = _combined(first.names, first_rows, second.names, second_rows)
    former_names = {row: old.names[row] for row in _differing(old.names, names)}
    aliases = dict(old.aliases)
    more_aliases = [(int(old.ids[row]), [name]) for row, name in former_names.items()]
    more_aliases += zip(moved_ids(new.aliases), new.aliases.values(), strict=True)
    ids = np.concatenate([old.ids, moved[added]])
    if not replaces:
        their_names = _combined(new.names, new_rows, old.names, old_rows)
        more_aliases += [(int(ids[row]), [their_names[row]]) for row in _differing(names, their_names)]
    for entity_id, others in more_aliases:
        name = names[entity_id - old.num_entities + len(old) if entity_id >= old.num_entities else old.row(entity_id)]
        aliases[entity_id] = [alias for alias in dict.fromkeys([*aliases.get(entity_id, ()), *others]) if alias != name]

    outside_ids = dict(old.other_ids)
    for source, table in new.other_ids.items():
        ours, theirs = outside_ids.get(source, {}), dict(zip(table, moved_ids(table.values()), strict=True))
        outside_ids[source] = ours | theirs if replaces else theirs | ours

    live, ever = moved[new.is_item(new.ids)], moved[new.was_ever_item(new.ids)]
    if not replaces:
        live, ever = (part[part >= old.num_entities] for part in (live, ever))
        live = np.concatenate([old.item_ids, live])
    ever = np.concatenate([old.ever_item_ids, ever])
    has_changed = len(added) or former_names
    return {
        "names": names,
        "ids": ids,
        "keys": _keys(old, new if by_key else None, new_rows),
        "key_name": (new if by_key and new.keys and (not old.keys or old.key_name == OWN_IDS) else old).key_name,
        "attributes": first.attribute_table.over(first_rows, second.attribute_table, second_rows),
        "aliases": aliases,
        "outside_ids": outside_ids,
        "items": live,
        "retired": ever[~np.isin(ever, live)],
        "popularity": _popularity(first, first_rows, second, second_rows),
        "pad_id": old.pad_id,
        "name_owners": {name: i for name, i in old.name_owners.items() if name not in former_names.values()},
        "history": [*old.history, (len(old), former_names)] if has_changed else old.history,
    }


def _combined(first: list[Any], first_rows: Array, second: list[Any], second_rows: Array) -> list[Any]:
    return _pick(first + second, np.where(first_rows < 0, second_rows + len(first), first_rows))


def _keys(old: EntityTable, new: EntityTable | None, new_rows: Array) -> list[str | None] | None:
    """An entity keeps its key. One that has none takes that of its counterpart."""
    if new is None or not new.keys:
        return old.keys and [*old.keys, *[None] * (len(new_rows) - len(old))]
    if old.keys and len(old.row_of_key) == len(old):
        return old.keys + _pick(new.keys, new_rows[len(old) :])
    ours = [*(old.keys or [None] * len(old)), *[None] * (len(new_rows) - len(old))]
    return [own or other for own, other in zip(ours, _pick([*new.keys, None], new_rows), strict=True)]


def _popularity(first: EntityTable, first_rows: Array, second: EntityTable, second_rows: Array) -> Array | None:
    values = None
    for table, rows in ((second, second_rows), (first, first_rows)):
        if table.popularity is not None:
            values = np.where(rows < 0, 0.0 if values is None else values, np.append(table.popularity, 0)[rows])
    return values
