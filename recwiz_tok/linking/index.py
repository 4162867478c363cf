"""Every form of every name, by key."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from recwiz_tok.caches import Memo
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.linking.name_forms import FULL, SUBTITLE, parse_name
from recwiz_tok.linking.words import ARTICLES, NUMBER_END, fold, split_words, word_keys, words_of

# `NameIndex.starts` holds the beginnings of keys up to this length.
START_LENGTH = 7
_LAST = "\U0010ffff"
_NUMBERS = re.compile(rf"\d+{NUMBER_END}")
# A short form that more names share, such as "The Movie", identifies none of them.
_MAX_SHARING = 16
_SERIES_SIZE = 3
# Bounds the work of one search for near spellings, whatever the catalogue's size.
_MAX_COMPARED = 2_000


class Entry(NamedTuple):
    """One form of one entity's name. Entries sort best first."""

    kind: int
    # Less is better: by popularity, then the newest, the least qualified, and the catalogue's order.
    rank: tuple[float, int, int, int]
    entity_id: int
    year: int | None
    is_item: bool
    # A subtitle in a series of several works, which people use as freely as a title.
    in_series: bool
    article: str
    # The rest leave the article out.
    words: list[str]
    folded: list[str]
    gaps: list[str]


class NameIndex:
    """A key is a form's word keys run together, less its leading article.

    Keys are kept sorted, so one bisection tells whether some name goes on from a given start. That needs a
    fraction of an automaton's memory, and the details of a name are worked out only when a text uses it.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._is_item = catalog.is_item(catalog.ids)
        self._popularities = [] if catalog.popularity is None else sorted(catalog.popularity.tolist())
        self._word_keys = word_keys()
        self.rows: dict[str, tuple[int, ...]] = {}
        self.vocabulary: set[str] = set()
        self._add_names()
        self.keys = [*sorted(self.rows), _LAST]
        self.starts = {
            start[:n] for start in {key[:START_LENGTH] for key in self.rows} for n in range(1, len(start) + 1)
        }
        self.only_items = bool(self._is_item.all())
        self._spellings: dict[tuple[str, int], list[str]] = defaultdict(list)
        for word in sorted(self.vocabulary):
            self._spellings[word[:1], len(word)].append(word)
        self.entries = Memo(self._entries)
        self.near = Memo(self._near)

    def _add_names(self) -> None:
        shared: dict[str, list[int]] = {}
        for row, entity_id in enumerate(self._catalog.ids.tolist()):
            for name in self._names(row, entity_id):
                for form, kind in parse_name(name)[1]:
                    words = self.word_keys_of(form)
                    self.vocabulary.update(words)
                    key = "".join(words)
                    first = self.rows.setdefault(key, (row,))
                    if first[0] != row:
                        rows = shared.setdefault(key, [*first])
                        if rows[-1] != row and (kind == FULL or len(rows) <= _MAX_SHARING):
                            rows.append(row)
        self.rows.update((key, tuple(rows)) for key, rows in shared.items())
        self.rows.pop("", None)

    def _names(self, row: int, entity_id: int) -> tuple[str, ...]:
        return self._catalog.names[row], *self._catalog.aliases.get(entity_id, ())

    def word_keys_of(self, form: str) -> list[str]:
        words = words_of(form)
        return list(map(self._word_keys.__getitem__, words[1:] if article_of(form, words) else words))

    def key_of(self, form: str) -> str:
        return "".join(self.word_keys_of(form))

    def _entries(self, key: str) -> list[Entry]:
        rows = self.rows.get(key, ())
        entries = [entry for row in rows for entry in self._row_entries(row, key)]
        return sorted((e for e in entries if e.kind == FULL or len(rows) <= _MAX_SHARING), key=lambda e: e[:2])

    def _row_entries(self, row: int, key: str) -> Iterator[Entry]:
        catalog = self._catalog
        entity_id, is_item = int(catalog.ids[row]), bool(self._is_item[row])
        obscurity = 0.0 if catalog.popularity is None else -float(catalog.popularity[row])
        names = list(map(parse_name, self._names(row, entity_id)))
        for stated, forms in names:
            year = stated or names[0][0]
            rank = obscurity, -(year or 0), len(catalog.names[row]), row
            for form, kind in forms:
                if len(names) == len(forms) == 1 or self.key_of(form) == key:
                    parts = split_words(form)
                    article = article_of(form, parts[1::2])
                    words, gaps = (parts[3::2], parts[4:-1:2]) if article else (parts[1::2], parts[2:-1:2])
                    in_series = kind == SUBTITLE and self._is_series(forms[0][0].removesuffix(form))
                    yield Entry(
                        kind, rank, entity_id, year, is_item, in_series, article, words, [*map(fold, words)], gaps
                    )

    def _is_series(self, head: str) -> bool:
        return len(self.rows.get(self.key_of(head), ())) >= _SERIES_SIZE

    def is_called(self, entry: Entry, name: str) -> bool:
        """Whether this is the entity's name or alias to the letter, which tells "C#" from "C"."""
        return name in self._names(entry.rank[-1], entry.entity_id)

    def fame(self, entry: Entry) -> float:
        """From -1 for the least popular entity to 1 for the most; 0 without popularity."""
        if not (count := len(self._popularities)):
            return 0.0
        popularity = -entry.rank[0]
        return (bisect_left(self._popularities, popularity) + bisect_right(self._popularities, popularity)) / count - 1

    def begins_a_key(self, start: str) -> bool:
        return self.keys[bisect_left(self.keys, start)].startswith(start)

    def _near(self, key: str) -> list[str]:
        """The keys a slip or two away, nearest first. They begin alike and hold the same numbers."""
        if not (slips := allowed_slips(key)):
            return []
        for length in range(2, len(key)):
            low = bisect_left(self.keys, key[:length])
            high = bisect_left(self.keys, key[:length] + _LAST, low)
            if high - low <= _MAX_COMPARED:
                break
        pool = self.keys[low : min(high, low + _MAX_COMPARED)]
        found = process.extract(key, pool, scorer=OSA.distance, score_cutoff=slips)
        return [other for other, distance, _ in found if distance and _NUMBERS.findall(other) == _NUMBERS.findall(key)]

    def near_words(self, word: str) -> list[str]:
        """The words of names that are a slip or two away, nearest first."""
        if not (slips := allowed_slips(word)) or not word.isalpha():
            return []
        lengths = (len(word), len(word) + 1, len(word) - 1)
        pool = list(chain.from_iterable(self._spellings.get((word[0], n), [])[:_MAX_COMPARED] for n in lengths))
        found = process.extract(word, pool, scorer=OSA.distance, score_cutoff=slips)
        return [other for other, _, _ in found if other.isalpha()]


def allowed_slips(key: str) -> int:
    return 0 if len(key) < 5 or len(key) > 100 else 1 if len(key) < 12 else 2


def article_of(form: str, words: list[str]) -> str:
    """The leading article, if the form has one. The A of "A.I." is not one."""
    first = words[0].lower() if len(words) > 1 else ""
    return first if first in ARTICLES and f"{words[0]} " in form else ""
