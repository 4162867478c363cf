"""Which entity of one catalogue is which of another: by key, else by an outside id, else by name."""

import re
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from recwiz_tok.data.entity_table import EntityTable
from recwiz_tok.data.keys import OWN_IDS, is_small_number
from recwiz_tok.data.names import name_key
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
        step = len(ours) // _SAMPLE + 1
        self._sample = [
            (key, name) for key, name in zip((ours.keys or [])[::step], ours.names[::step], strict=False) if key
        ]
        self._shared = [(key, name) for key, name in self._sample if key in theirs.row_of_key]
        self._are_firm = all(ours.is_firm(key) or theirs.is_firm(key) for key, _ in self._sample)

    @cached_property
    def _differing(self) -> list[tuple[str, str]]:
        """The shared keys whose entities have no name in common, each with our name."""
        return [
            (key, name)
            for key, name in self._shared
            if self._theirs.names[self._theirs.row_of_key[key]] != name
            and _names_under(key, self._ours).isdisjoint(_names_under(key, self._theirs))
        ]

    @property
    def doubt(self) -> str | None:
        """Why the keys cannot be one owner's, if there is a reason."""
        ours, theirs, shared = self._ours, self._theirs, len(self._shared)
        if not shared:
            same_names = sum(name in theirs.entity2id for _, name in self._sample) if theirs.keys else 0
            is_rekeyed = same_names >= _MANY and 2 * same_names > min(len(self._sample), len(theirs))
            return "they have no key in common, though they have most names in common" if is_rekeyed else None
        counts_rows = any("2" in c.row_of_key and "1" in c.row_of_key for c in (ours, theirs))
        if self._are_firm or not (counts_rows or shared >= _MANY):
            return None
        differing = len(self._differing)
        their_names = (theirs.names[theirs.row_of_key[key]] for key, _ in self._differing)
        moved = max(
            sum(name in theirs.entity2id for _, name in self._differing),
            sum(name in ours.entity2id for name in their_names),
        )
        are_shifted = moved >= 3 and 2 * moved > differing and (counts_rows or moved > shared - differing)
        if are_shifted or 10 * (shared - differing) < shared:
            key, name = self._differing[0]
            return f"their ids name different things: {key} is {theirs.names[theirs.row_of_key[key]]!r} and {name!r}"
        return None

    @property
    def is_convincing(self) -> bool:
        if self.doubt:
            return False
        if self._are_firm and self._sample:
            # Small numbers are another kind of key than our own, unless their column says that they are not.
            other = next(iter(self._theirs.row_of_key), "")
            return bool(self._shared) or (self._ours.is_firm(self._sample[0][0]) and self._theirs.is_firm(other))
        return len(self._differing) < len(self._shared)


def _names_under(key: str, catalog: EntityTable) -> set[str]:
    row = catalog.row_of_key[key]
    return {name_key(name).casefold() for name in (catalog.names[row], *catalog.aliases.get(catalog.ids[row], ()))}


class Matcher:
    """With `by_key`, two entities that both have keys are the same only if their keys are."""

    def __init__(self, ours: EntityTable, theirs: EntityTable, *, by_key: bool) -> None:
        self._ours, self._theirs, self._by_key = ours, theirs, by_key and bool(ours.keys and theirs.keys)
        self._attributes = [name for name in ours.attribute_names if name in theirs.attribute_names]
        self._lasting = [name for name in self._attributes if not _CHANGING.search(name)]
        self._groups: dict[tuple[int, ...], dict[tuple[str, ...], list[int]]] = {}

    def ids(self, rows: Array | None = None, *, joins_titles: bool = False) -> Array:
        """For each of our rows, or for these, their id or -1."""
        ours, theirs = self._ours, self._theirs
        found = np.full(len(ours) if rows is None else len(rows), -1)
        if self._by_key and ours.keys:
            keys = ours.keys if rows is None else map(ours.keys.__getitem__, rows.tolist())
            their_rows = np.fromiter(map(theirs.row_of_key.get, keys, repeat(-1)), np.int64, len(found))
            found = np.where(their_rows < 0, -1, theirs.ids[their_rows])
            if len(ours.row_of_key) == len(ours) and len(theirs.row_of_key) == len(theirs):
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
        return not (self._by_key and self._ours.key(our_id) and self._theirs.key(their_id))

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
