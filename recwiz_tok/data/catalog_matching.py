"""Which entity of one catalogue is which of another: by key, else by an outside id, else by name."""

import re
from functools import cached_property
from typing import Any

import numpy as np

from recwiz_tok.data.entity_table import EntityTable
from recwiz_tok.data.keys import OWN_IDS, is_small_number
from recwiz_tok.data.names import name_key
from recwiz_tok.data.text_columns import places_in
from recwiz_tok.data.title_join import TitleIndex
from recwiz_tok.ragged import Array

_SAMPLE, _MANY = 5000, 20
# Attributes that change while the thing stays what it is.
_CHANGING = re.compile(
    "price|cost|discount|stock|quantity|qty|avail|rating|score|rank|review|sales|desc|summary|url|link|image|updated",
    re.IGNORECASE,
)


class KeyEvidence:
    """Whether two catalogues' keys are one owner's. Many tables number their rows, each in its own way."""

    def __init__(self, ours: EntityTable, theirs: EntityTable) -> None:
        self._ours, self._theirs = ours, theirs
        # For each of our rows, their row with the same key, or -1.
        self.their_rows = places_in(theirs.keys, ours.keys) if ours.keys and theirs.keys else np.full(len(ours), -1)
        self._our_keys, self._their_keys = ours.keys or [], theirs.keys or []
        rows = range(0, len(self._our_keys), len(ours) // _SAMPLE + 1)
        self._sample = [row for row in rows if self._our_keys[row]]
        self._shared = [row for row in self._sample if self.their_rows[row] >= 0]
        keys = map(self._our_keys.__getitem__, self._sample)
        self._are_firm = all(ours.is_firm(key) or theirs.is_firm(key) for key in keys)

    @cached_property
    def _differing(self) -> list[int]:
        """Our rows whose key they have too, for an entity with none of the same names."""
        ours, theirs, their_rows = self._ours, self._theirs, self.their_rows
        return [row for row in self._shared if _names_at(row, ours).isdisjoint(_names_at(their_rows[row], theirs))]

    @cached_property
    def doubt(self) -> str | None:
        """Why the keys cannot be one owner's, if there is a reason."""
        ours, theirs, shared = self._ours, self._theirs, len(self._shared)
        if not shared:
            same_names = _also_in(theirs, ours, self._sample) if theirs.keys else 0
            is_rekeyed = same_names >= _MANY and 2 * same_names > min(len(self._sample), len(theirs))
            return "they have no key in common, though they have most names in common" if is_rekeyed else None
        if self._are_firm or not (differing := self._differing):
            return None
        counts_rows = any("1" in keys and "2" in keys for keys in (self._our_keys, self._their_keys))
        if not (counts_rows or shared >= _MANY):
            return None
        agreeing, their_rows = shared - len(differing), self.their_rows[differing].tolist()
        moved = max(_also_in(theirs, ours, differing), _also_in(ours, theirs, their_rows))
        are_shifted = moved >= 3 and 2 * moved > len(differing) and (counts_rows or moved > agreeing)
        if are_shifted or 10 * agreeing < shared:
            key, names = self._our_keys[differing[0]], (theirs.names[their_rows[0]], ours.names[differing[0]])
            return f"their ids name different things: {key} is {names[0]!r} and {names[1]!r}"
        return None

    @property
    def is_convincing(self) -> bool:
        if self.doubt or not (self._sample and self._their_keys):
            return False
        if not self._are_firm:
            return len(self._differing) < len(self._shared)
        # With no key in common, only keys that are surely their owners' say that the entities differ.
        our_key, their_key = self._our_keys[self._sample[0]], next(filter(None, self._their_keys))
        return bool(self._shared) or (self._ours.is_firm(our_key) and self._theirs.is_firm(their_key))


def _names_at(row: int, catalog: EntityTable) -> set[str]:
    return {name_key(name).casefold() for name in (catalog.names[row], *catalog.aliases.get(catalog.ids[row], ()))}


def _also_in(other: EntityTable, catalog: EntityTable, rows: list[int]) -> int:
    """How many of the names in these rows the other catalogue has too."""
    return len({catalog.names[row] for row in rows}.intersection(other.names))


class Matcher:
    """Give `by_key`, the rows that `KeyEvidence` found, if keys are to decide."""

    def __init__(self, ours: EntityTable, theirs: EntityTable, *, by_key: Array | None) -> None:
        self._ours, self._theirs, self._by_key = ours, theirs, by_key
        self._attributes = [name for name in ours.attribute_names if name in theirs.attribute_names]
        self._lasting = [name for name in self._attributes if not _CHANGING.search(name)]
        self._groups: dict[tuple[int, ...], dict[tuple[str, ...], list[int]]] = {}

    def ids(self, rows: Array | None = None, *, joins_titles: bool = False) -> Array:
        """For each of our rows, or for these, their id or -1."""
        ours, theirs = self._ours, self._theirs
        found = np.full(len(ours) if rows is None else len(rows), -1)
        if self._by_key is not None:
            found = np.append(theirs.ids, -1)[self._by_key if rows is None else self._by_key[rows]]
            if ours.all_have_keys and theirs.all_have_keys:
                return found
        rest = np.flatnonzero(found < 0)
        for place, entity_id in zip(
            rest.tolist(), ours.ids[rest if rows is None else rows[rest]].tolist(), strict=True
        ):
            found[place] = self._without_key(entity_id, joins_titles)
        return found

    def _without_key(self, entity_id: int, joins_titles: bool) -> int:
        found = self._by_outside_id.get(entity_id)
        if found is None or not self._may_be(entity_id, found):
            names = (self._ours.name(entity_id), *self._ours.aliases.get(entity_id, ()))
            if name := next(filter(self._theirs.ids_named, names), None):
                return self._among_namesakes(entity_id, name)
            found = self._by_title(entity_id) if joins_titles else None
        return found if found is not None and self._may_be(entity_id, found) else -1

    def _may_be(self, our_id: int, their_id: int) -> bool:
        return not (self._by_key is not None and self._ours.key(our_id) and self._theirs.key(their_id))

    @cached_property
    def _by_outside_id(self) -> dict[int, int]:
        found: dict[int, int] = {}
        for source, table in self._ours.other_ids.items():
            # Two tables' own ids are compared as keys, or not at all.
            theirs = {} if source == OWN_IDS else self._theirs.other_ids.get(source, {})
            for key in sorted(table.keys() & theirs.keys()):
                found.setdefault(table[key], theirs[key])
        return found

    def _among_namesakes(self, entity_id: int, name: str) -> int:
        """A name decides if it fits one entity on each side. Attributes, and then numbers, tell namesakes apart."""
        ours, theirs = self._ours, self._theirs
        rivals, candidates = ours.ids_named(ours.name(entity_id)), theirs.ids_named(name)
        if self._attributes and len(rivals) + len(candidates) > 2:
            for names in (self._lasting, self._attributes):
                wanted = _values(ours, entity_id, names)
                if alike := self._grouped(theirs, candidates, names).get(wanted):
                    rivals, candidates = self._grouped(ours, rivals, names)[wanted], alike
        if len(rivals) + len(candidates) > 2:
            numbers = (entity_id, *([int(key)] if (key := ours.key(entity_id)) and is_small_number(key) else ()))
            renumbered = theirs.id_of_key(entity_id) if not ours.keys else None
            numbered = [i for i in (renumbered, *numbers[::-1]) if i in candidates]
            candidates = numbered[:1] or ([theirs.name_owners[name]] if name in theirs.name_owners else [])
        return next((i for i in candidates if self._may_be(entity_id, i) and not self._differ(entity_id, i)), -1)

    def _grouped(self, catalog: EntityTable, ids: list[int], names: list[str]) -> dict[tuple[str, ...], list[int]]:
        # A chain may have thousands of branches, each of which asks for the same groups.
        mark = (id(catalog), len(names), ids[0], len(ids))
        if mark not in self._groups:
            groups = self._groups[mark] = {}
            for entity_id in ids:
                groups.setdefault(_values(catalog, entity_id, names), []).append(entity_id)
        return self._groups[mark]

    def _differ(self, our_id: int, their_id: int) -> bool:
        if not self._lasting:
            return False
        values = _values(self._ours, our_id, self._lasting), _values(self._theirs, their_id, self._lasting)
        return any(a and b and a != b for a, b in zip(*values, strict=True))

    def _by_title(self, entity_id: int) -> int | None:
        ours, theirs = TitleIndex.of(self._ours), TitleIndex.of(self._theirs)
        if ours.usual_kind and not theirs.usual_kind:
            return self._from_encyclopaedia.get(entity_id)
        return theirs.find(self._ours.name(entity_id), ours)

    @cached_property
    def _from_encyclopaedia(self) -> dict[int | None, int]:
        ours, theirs = TitleIndex.of(self._ours), TitleIndex.of(self._theirs)
        return {ours.find(name, theirs): i for i, name in reversed(self._theirs.id2entity.items())}


def _values(catalog: EntityTable, entity_id: int, names: list[str]) -> tuple[str, ...]:
    """As text, since one file may hold 1984 where another holds "1984"."""
    row: dict[str, Any] = catalog.attributes(entity_id)
    return tuple("" if row[name] is None else str(row[name]).casefold() for name in names)
