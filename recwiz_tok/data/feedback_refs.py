"""Items as feedback and tool results name them: by key, else by name. They are looked up after the mentions."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.entity_refs import IN_TEXT, MENTION, Entity, find
from recwiz_tok.data.feedback import AMBIGUOUS_ITEM, UNKNOWN_ITEM
from recwiz_tok.data.keys import OWN_IDS
from recwiz_tok.ragged import Ragged

_WORD = re.compile(r"\w+")
_JOINED = re.compile(r"\w[-_]?\w")
# A word that is set apart like this is an entry of a list, and not part of a sentence.
_ENTRY_OPENS, _ENTRY_ENDS = re.compile(r"(?:^|[^\w ]) *\Z"), re.compile(r" *(?:$|[^\w '’])")


class ItemFinder:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def find(self, entities: Sequence[Entity], as_mentions: Sequence[int]) -> tuple[Ragged, list[list[str]]]:
        """For each entity or text: its ids, and why each item that has none was left out."""
        found: list[list[int | str]] = []
        for entity, entity_id in zip(entities, as_mentions, strict=True):
            if entity.source == MENTION:
                found.append([self._or_cause(entity_id if entity_id >= 0 else None, entity.name)])
            elif entity.source == IN_TEXT:
                found.append(list(self._in_text(entity.name)))
            else:
                found.append([self._or_cause(find(entity, self._catalog), entity.name)])
        ids = Ragged.from_rows([[value for value in row if isinstance(value, int)] for row in found])
        return ids, [[value for value in row if isinstance(value, str)] for row in found]

    def _or_cause(self, entity_id: int | None, name: str) -> int | str:
        if entity_id is not None:
            return entity_id
        return AMBIGUOUS_ITEM if self._catalog.is_ambiguous(name) else UNKNOWN_ITEM

    def _by_name(self, name: str) -> int | str:
        return self._or_cause(self._catalog.id_of(name), name)

    @cached_property
    def _keys(self) -> dict[str, int]:
        catalog = self._catalog
        return catalog.other_ids.get(OWN_IDS, {}) | {
            key: int(catalog.ids[row]) for key, row in catalog.row_of_key.items()
        }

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
