"""Each way to write each name, by its code."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from recwiz_tok.caches import Memo
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.linking.attributes import AttributeKeys
from recwiz_tok.linking.codes import CodeTable, code_of, codes_of
from recwiz_tok.linking.forms import FORM_ARTICLES, Forms
from recwiz_tok.linking.lexicon import (
    COUNTS,
    EDGE,
    FUNCTION_RARITY,
    PLURALS,
    RARITY,
    SPELLING,
    UNSPACED,
    WORDS,
    Lexicon,
)
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.name_forms import FULL, HEAD, KEY, LEADING, MODEL, SUBTITLE
from recwiz_tok.linking.spelling import Respeller
from recwiz_tok.linking.tokens import Tokens
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners

# What `NameIndex.marks` says of a code. It is a hash table with no keys, so either may be a false alarm.
BEGINS_A_NAME, IS_A_NAME = 1, 2
# A short form that more names share, such as "The Movie", identifies none of them.
_MAX_SHARING = 32
_SERIES_SIZE = 3
# The most words that follow the first, in a name that is no listing.
_SHORT_NAME = 4
_FORMS_AT_ONCE = 20_000
_CACHED_GROUPS = 100_000

# A spelling is a form, or its leading words.
_SPELLING = np.dtype(
    [
        ("code", "u8"),
        # Of the first word, and of the word that comes next in the form.
        ("word_codes", "u8", 2),
        *((name, "i4") for name in ("form", "end", "next_token", "words_left")),
        ("kind", "i4"),
        ("counts", "i4", len(COUNTS)),
    ]
)


class Entry(NamedTuple):
    """One spelling of one entity's name."""

    kind: int
    # More is better: by standing, then the newest, the least qualified, and the catalogue's order.
    rank: tuple[float, int, int, int]
    entity_id: int
    row: int
    name: str
    year: int
    is_item: bool
    fame: float
    article: str
    # The rest leave the article out. `rest` is what the form has after `text`.
    text: str
    rest: str
    words: int
    plurals: int
    # Whether it is a subtitle in a series of several works, which people use as freely as a title.
    in_series: bool


class NameIndex:
    """Spellings are sorted by code and then best first. Those of one code make a group."""

    def __init__(self, catalog: Catalog, model: Model, language: str) -> None:
        self.catalog, self.forms, self.attributes = catalog, Forms(catalog), AttributeKeys(catalog)
        self._speller = Respeller(self.forms.texts)
        # Nothing begins a name until the names have been read.
        self._shift, self.marks = np.uint64(63), np.zeros(2, np.uint8)
        self.lexicon = Lexicon(model, language, self._respell)
        spellings, beginnings, words = map(np.concatenate, zip(*self._spell_all(), strict=True))
        self._shift = np.uint64(64 - max(len(beginnings) * 16, 2**16).bit_length())
        self.marks = np.zeros(2 ** (64 - int(self._shift)), np.uint8)
        self.marks[self.slots(beginnings)] = BEGINS_A_NAME
        # How many names have each word. Words that many share, such as "Restaurant", say little.
        self.word_counts = CodeTable(*np.unique(words, return_counts=True), missing=0)
        self.spellings = spellings = spellings.take(self._telling(spellings))
        codes = spellings["code"].copy()
        self.marks[self.slots(codes)] = IS_A_NAME
        self._group_offsets = _group_offsets(codes)
        self.group_sizes, self.group_starts = np.diff(self._group_offsets), self._group_offsets[:-1]
        self.groups = CodeTable(codes[self.group_starts], np.arange(len(self.group_starts)), missing=-1)
        # "Alien" and "Aliens" are one group, and this finds the one that a text has.
        self.by_spelling = CodeTable(spelt_codes(codes, spellings["counts"]), np.arange(len(codes)), missing=-1)
        self.entries = lru_cache(_CACHED_GROUPS)(self._entries)
        self.entries_of = Memo(self._entries_of).__getitem__

    def slots(self, codes: Array) -> Array:
        return (codes >> self._shift).view(np.int64)

    def _respell(self, key: str) -> str:
        """A word that no name has may still be words of one run together, as "ironman" is."""
        if key in self._speller.known or self.marks[code_of(key) >> int(self._shift)]:
            return key
        return self._speller.nearest(key) or key

    def _spell_all(self) -> Iterator[tuple[Array, Array, Array]]:
        # A large catalogue has more words than the lexicon keeps.
        texts, records_of = self.forms.texts, cache(self.lexicon.records_of)
        for first in range(0, len(texts) + 1, _FORMS_AT_ONCE):
            yield self._spell(Tokens(texts[first : first + _FORMS_AT_ONCE], records_of), first)

    def _spell(self, tokens: Tokens, first_form: int) -> tuple[Array, Array, Array]:
        """For some forms: their spellings, the codes of all their beginnings, and those of their names' words."""
        is_word = tokens.shape[tokens.keyed] != EDGE
        last, following = tokens.keyed[is_word], tokens.keyed[1:][is_word[:-1]]
        text = tokens.text_of(last)
        first, form = last[text.searchsorted(text)], text + first_form
        kind, is_whole = self.forms.kinds[form], tokens.shape[following] == EDGE
        beginnings, word_codes = tokens.codes(first, last), tokens.records["code"]
        words = word_codes[last[kind == FULL]]
        # Leading words end at a space: not inside "Spider-Man" or a run of Chinese, nor at a Chinese comma.
        spaces = (~tokens.is_attached).cumsum()
        is_apart = (spaces[following] > spaces[last]) & ((tokens.shape[last] != UNSPACED) | (following == last + 1))
        kept = is_whole | (is_apart & (kind == FULL))
        first, last, following, text = first[kept], last[kept], following[kept], text[kept]
        spellings = np.empty(len(last), _SPELLING)
        spellings["code"], spellings["form"] = beginnings[kept], form[kept]
        spellings["word_codes"] = word_codes[np.stack([first, following], axis=1)]
        spellings["end"] = tokens.end(last, text)
        spellings["next_token"] = tokens.word[last + 1]
        spellings["words_left"] = tokens.counts(last + 1, tokens.edges[text + 1])[:, WORDS]
        spellings["kind"] = np.where(is_whole, kind, LEADING)[kept]
        spellings["counts"] = tokens.counts(first, last)
        return spellings, beginnings, words

    def _telling(self, spellings: Array) -> Array:
        """The spellings that can tell which entity is meant, in order."""
        forms, form = self.forms, spellings["form"]
        rows = forms.rows[form]
        name_lengths = lengths_of(self.catalog.names)[rows]
        kinds, codes = spellings["kind"], spellings["code"]
        order = np.lexsort((name_lengths, -forms.years[form], -forms.standing[rows], kinds, codes))
        kinds, codes = kinds[order], codes[order]
        offsets = _group_offsets(codes)
        group = owners(offsets)
        # Leading words yield to a form that has just those words, unless that is itself the head of a longer name.
        best = kinds[offsets[group]]
        kept = (kinds != LEADING) | (best >= HEAD) | (best == MODEL)
        is_vague = np.diff(offsets_of(kept)[offsets])[group] > _MAX_SHARING
        # A brand or a town is an attribute of many things, even if only one has it in its name.
        is_vague |= np.isin(codes, codes_of(self.attributes.keys)) & (kinds >= SUBTITLE)
        # Nor does "It is" pick anything out, nor the first word of a long listing, which is its maker.
        words, rarity = spellings["counts"][:, WORDS], spellings["counts"][:, RARITY]
        is_empty = (rarity < FUNCTION_RARITY * words) | ((words == 1) & (spellings["words_left"] > _SHORT_NAME))
        is_vague |= np.isin(group, group[is_empty[order] & (kinds == LEADING)]) & (kinds == LEADING)
        return order[kept & ((kinds <= KEY) | ~is_vague)]

    def _entries(self, group: int) -> list[Entry]:
        forms, entries, seen = self.forms, [], set()
        spellings = self.spellings[self._group_offsets[group] : self._group_offsets[group + 1]]
        for form, end, kind, counts in zip(
            *(spellings[c].tolist() for c in ("form", "end", "kind", "counts")), strict=True
        ):
            row, year, text = forms.rows.item(form), forms.years.item(form), forms.texts[form]
            article = FORM_ARTICLES[forms.articles.item(form)]
            if (identity := (row, year, article, counts[SPELLING])) not in seen:
                seen.add(identity)
                name = self.catalog.names[row]
                rank = forms.standing.item(row), year, -len(name), -row
                in_series = kind == SUBTITLE and self._is_series(forms.series_of(form))
                entity = self.catalog.ids.item(row), row, name, year, forms.is_item.item(row), forms.fame.item(row)
                entries.append(
                    Entry(
                        kind, rank, *entity, article, text[:end], text[end:], counts[WORDS], counts[PLURALS], in_series
                    )
                )
        return entries

    def _entries_of(self, key: str) -> list[Entry]:
        group = self.groups[codes_of([key])].item()
        return self.entries(group) if group >= 0 else []

    def _is_series(self, key: str) -> bool:
        group = self.groups[codes_of([key])].item()
        return group >= 0 and self.group_sizes.item(group) >= _SERIES_SIZE


def spelt_codes(codes: Array, counts: Array) -> Array:
    return codes + counts[:, SPELLING].astype(np.uint64)


def _group_offsets(sorted_codes: Array) -> Array:
    opens = np.ones(len(sorted_codes) + 1, bool)
    opens[1:-1] = sorted_codes[1:] != sorted_codes[:-1]
    return opens.nonzero()[0]
