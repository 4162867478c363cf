"""Items as feedback and tool results name them: by key, else by name. They are looked up after the mentions."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.entity_refs import IN_TEXT, MENTION, Entity
from recwiz_tok.data.feedback import AMBIGUOUS_ITEM, UNKNOWN_ITEM
from recwiz_tok.data.names import OWN_IDS, name_key
from recwiz_tok.ragged import Ragged

_WORD = re.compile(r"\w+")
_JOINED = re.compile(r"\w[-_]?\w")
# A word that is set apart like this is an entry of a list, and not part of a sentence.
_ENTRY_OPENS, _ENTRY_ENDS = re.compile(r"(?:^|[^\w ]) *\Z"), re.compile(r" *(?:$|[^\w '’])")


class ItemFinder:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._keys = catalog, catalog.outside_ids.get(OWN_IDS, {})

    def find(self, entities: Sequence[Entity], as_mentions: Sequence[int]) -> tuple[Ragged, list[list[str]]]:
        """For each entity or text: its ids, and why each item that has none was left out."""
        found: list[list[int | str]] = []
        for entity, entity_id in zip(entities, as_mentions, strict=True):
            if entity.source == MENTION:
                found.append([entity_id if entity_id >= 0 else UNKNOWN_ITEM])
            else:
                found.append(list(self._in_text(entity.name)) if entity.source == IN_TEXT else [self._one(entity)])
        ids = Ragged.from_rows([[value for value in row if isinstance(value, int)] for row in found])
        return ids, [[value for value in row if isinstance(value, str)] for row in found]

    def _one(self, entity: Entity) -> int | str:
        if entity.id in self._keys:
            return self._keys[entity.id]
        named = self._by_name(entity.name)
        if entity.number not in self._catalog.id2entity or len(self._keys) >= len(self._catalog):
            return named
        # Ids that count from 0 may be only row numbers, and a name beside such a number then decides.
        is_name_sure = self._ids_are_rows and entity.name not in ("", entity.id, self._catalog.name(entity.number))
        return named if is_name_sure else entity.number

    @cached_property
    def _ids_are_rows(self) -> bool:
        return self._catalog.ids.max(initial=-1) == len(self._catalog) - 1

    def _by_name(self, name: str) -> int | str:
        entity_id = self._catalog.id_of(name) if name else None
        return (
            UNKNOWN_ITEM if entity_id is None else AMBIGUOUS_ITEM if name_key(name) in self._shared_names else entity_id
        )

    @cached_property
    def _shared_names(self) -> set[str]:
        return {name for name, count in Counter(map(name_key, self._catalog.names)).items() if count > 1}

    @cached_property
    def _forms(self) -> dict[str, set[tuple[int, int]]]:
        """By the first word of a name or key: the lengths of those that have it, and how far in it stands."""
        forms: dict[str, set[tuple[int, int]]] = {}
        for form in (*self._catalog.entity2id, *self._keys):
            if not form.isdecimal() and (word := _WORD.search(form)):
                forms.setdefault(word[0], set()).add((len(form), word.start()))
        return forms

    def _in_text(self, text: str) -> Iterator[int | str]:
        """Exact keys and names, the longest first. A line that has a key is taken to name its items by key alone."""
        for line in text.splitlines():
            found = list(self._forms_in(line))
            yield from [self._keys[form] for form in found if form in self._keys] or map(self._by_name, found)

    def _forms_in(self, line: str) -> Iterator[str]:
        done = 0
        for word in _WORD.finditer(line):
            for length, lead in sorted(self._forms.get(word[0], ()), reverse=True):
                start = word.start() - lead
                form, end = line[max(start, 0) : start + length], start + length
                if start < done or len(form) < length or _JOINED.match(line, end - 1):
                    continue
                is_entry = _ENTRY_OPENS.search(line, max(start - 4, 0), start) and _ENTRY_ENDS.match(line, end)
                if form in self._keys or (form in self._catalog.entity2id and (form != word[0] or is_entry)):
                    yield form
                    done = end
                    break
