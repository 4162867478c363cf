"""One title, known to be a title, to the entities that it may mean."""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA

from recwiz_tok.linking.attributes import phrases
from recwiz_tok.linking.codes import codes_of
from recwiz_tok.linking.index import Entry, NameIndex
from recwiz_tok.linking.lexicon import MAYBE_MISSPELT
from recwiz_tok.linking.listings import Listing, agreement, differ_in_variant
from recwiz_tok.linking.model_numbers import MAX_TITLE_LENGTH, own_codes
from recwiz_tok.linking.name_forms import (
    ALTERNATIVE,
    FULL,
    HEAD,
    KEY,
    LEADING,
    MODEL,
    SERIES,
    SHORTENED,
    SUBTITLE,
    YEAR,
    parse_name,
)
from recwiz_tok.linking.spelling import allowed_slips
from recwiz_tok.linking.trigrams import TrigramIndex
from recwiz_tok.linking.words import fold, is_plural, keys_of, split_article, word_key, words_of

# A title resolves to its best candidate from this score up.
SURE = 0.75
_KIND_SCORES = {FULL: 1.0, KEY: 1.0, ALTERNATIVE: 0.95, SHORTENED: 0.92, SUBTITLE: 0.85, MODEL: 0.85}
_KIND_SCORES |= {HEAD: 0.8, LEADING: 0.8, SERIES: 0.8}
_DOUBTFUL = 0.6
_NEAREST = 12
# Listings that agree this well are of one product.
_LIKE, _TIE = 0.62, 0.03
# Names that average this many words are a shop's listings, which no two sources word alike.
_LISTING_WORDS = 5
_NUMBERS = re.compile(r"\d+")
_CREDIT = re.compile(r" (?:by|in|at|from|[-–—|]) |, | \(")
_MAX_CREDITS = 4
_MAKER = re.compile(r"\W*by ")

Scored = tuple[float, Entry]


class Candidate(NamedTuple):
    """`score` ranks, from 0 to 1. It is not a probability."""

    entity_id: int
    score: float


class Resolver:
    def __init__(self, index: NameIndex) -> None:
        self._index = index

    @cached_property
    def _whole_forms(self) -> list[int]:
        return np.flatnonzero(self._index.forms.kinds <= SHORTENED).tolist()

    @cached_property
    def _trigrams(self) -> TrigramIndex:
        return TrigramIndex([self._index.forms.texts[form] for form in self._whole_forms])

    @cached_property
    def _has_listings(self) -> bool:
        names = self._index.catalog.names
        return sum(name.count(" ") + 1 for name in names) >= _LISTING_WORDS * len(names)

    def candidates(self, title: str, remark: str = "") -> list[Candidate]:
        """Best first. A year or an attribute in `remark`, which was said of the title, settles a tie."""
        scored = self._by_name(title)
        credits = list(_CREDIT.finditer(title))[:_MAX_CREDITS] if self._index.attributes.keys else []
        for credit in reversed(credits):
            if not _is_settled(scored):
                before, after = title[: credit.start()], title[credit.end() :]
                scored += self._credited(before, after) + self._credited(after, before)
        if not _is_settled(scored) and len(title) <= MAX_TITLE_LENGTH:
            scored += self._by_likeness(title)
        if len(scored) > 1:
            scored = self._preferred_first(scored, title, remark)
        best: dict[int, float] = {}
        maker = _MAKER.match(remark)
        for score, entry in scored:
            score = 1.0 if title in self._index.forms.names_of(entry.row) else score
            if maker and self._index.attributes.contradict(entry.row, remark[maker.end() :]):
                score *= _DOUBTFUL
            best.setdefault(entry.entity_id, round(score, 3))
        return sorted(map(Candidate._make, best.items()), key=itemgetter(1), reverse=True)

    def _preferred_first(self, scored: list[Scored], title: str, remark: str) -> list[Scored]:
        said, years = set(phrases(keys_of(remark + " " + title))), re.findall(YEAR, remark)

        def preference(pair: Scored) -> tuple[object, ...]:
            score, entry = pair
            is_called = title in self._index.forms.names_of(entry.row)  # To the letter, which tells "C#" from "C".
            attributes_said = len(said.intersection(self._index.attributes.of(entry.row)))
            return is_called, score, str(entry.year) in years, attributes_said, entry.rank

        return sorted(scored, key=preference, reverse=True)

    def count_items(self, entity_ids: list[int]) -> int:
        return int(self._index.forms.is_item[self._index.catalog.rows(np.array(entity_ids, np.int64))].sum())

    def spells_a_name(self, text: str) -> bool:
        """Whether the text is a whole name, but for case, spacing and punctuation."""
        return any(entry.kind <= ALTERNATIVE for entry in self._index.entries_of(_key_of(text)))

    def _by_name(self, title: str) -> list[Scored]:
        year, forms = self._parsed(title)
        # A title that merely holds a model number may be of something else for that model.
        forms = [(form, kind) for form, kind in forms if kind != MODEL]
        if forms[0][0].endswith((")", "）", "]")) and not self._has_listings:
            # Brackets after a short title hold a remark or a second title.
            forms += [(form, max(kind, ALTERNATIVE)) for form, kind in parse_name(title, is_work=True)[1]]
        scored: list[Scored] = []
        for form, kind in forms:
            words = _folded_words(form)
            keys = ["".join(map(word_key, words)), "".join(map(self._index.lexicon.meant, words))]
            for key in dict.fromkeys(keys[: 1 + (kind == FULL)]):
                if entries := self._index.entries_of(key):
                    scored += self._scored(form, kind, year, entries)
        return scored + [(1.0, entry) for entry in self._index.entries_of("".join(keys_of(title))) if entry.kind == KEY]

    def _parsed(self, title: str) -> tuple[int | None, list[tuple[str, int]]]:
        """A bare year at the end dates the title, unless it is part of a name, as in "Blade Runner 2049"."""
        year, forms = parse_name(title)
        if year is None and len(parts := title.rsplit(None, 1)) == 2 and re.fullmatch(YEAR, parts[1]):
            dated = parse_name(f"{parts[0].rstrip(',-– ')} ({parts[1]})")
            whole, short = (self._index.entries_of(_key_of(each[0][0])) for each in (forms, dated[1]))
            if not whole and any(entry.year == dated[0] for entry in short):
                return dated
        return year, forms

    def _credited(self, title: str, credit: str) -> list[Scored]:
        """The entities of this title that have an attribute in the credit, as "Circles by Post Malone" does."""
        said = set(phrases(keys_of(credit)))
        return [pair for pair in self._by_name(title) if not said.isdisjoint(self._index.attributes.of(pair[1].row))]

    def _by_likeness(self, title: str) -> Iterator[Scored]:
        """Near spellings of the title, and other wordings of a listing."""
        year, ((form, _), *_) = self._parsed(title)
        key, forms, alike = _key_of(form), self._index.forms, []
        for number, cosine in self._trigrams.nearest(split_article(form)[1], _NEAREST):
            text, row = forms.texts[self._whole_forms[number]], forms.rows[self._whole_forms[number]]
            its_key = "".join(keys_of(text))
            is_near = its_key != key and OSA.distance(key, its_key) <= allowed_slips(key)
            if is_near or not forms.years[self._whole_forms[number]]:
                entries = [entry for entry in self._index.entries_of(its_key) if entry.row == row]
                yield from self._scored(form, FULL, year, entries if is_near else [])
                alike += [(cosine, entry) for entry in entries[:1] if not entry.year]
        if alike and (self._has_listings or own_codes(title)):
            yield from self._as_listings(Listing.of(title), alike)

    def _as_listings(self, listing: Listing, alike: list[Scored]) -> Iterator[Scored]:
        agreeing = []
        for cosine, entry in alike:
            other = Listing.of(" , ".join(self._index.forms.names_of(entry.row))[:MAX_TITLE_LENGTH])
            likeness, same_model = agreement(listing, other, cosine, self._weight)
            if likeness > _LIKE / 2 and (same_model or self._has_listings):
                agreeing.append((likeness, entry, other))
        best, _, likest = max(agreeing, key=itemgetter(0), default=(0, None, listing))
        # A title that leaves out the size fits every size, and so names none.
        is_tied = any(best - likeness < _TIE and differ_in_variant(likest, other) for likeness, _, other in agreeing)
        for likeness, entry, _ in agreeing:
            yield (SURE + (likeness - _LIKE) / 4) * (_DOUBTFUL if is_tied else 1), entry

    def _weight(self, term: str) -> float:
        """A word tells more the fewer names have it. No number tells more than a fairly rare word."""
        sharing = self._index.word_counts[codes_of([word_key(term)])].item()
        return min(math.log((len(self._index.catalog) + 10) / (sharing + 1)), 6.0)

    def _scored(self, form: str, kind: int, year: int | None, entries: list[Entry]) -> Iterator[Scored]:
        article, words = split_article(form)[0], _folded_words(form)
        shared = len({entry.entity_id for entry in entries if entry.kind != LEADING or not entry.year}) > 1
        for entry in entries:
            # The first words of a work's title are more often another work's.
            if entry.kind == KEY or (entry.kind == LEADING and (entry.year or kind != FULL or not self._has_listings)):
                continue
            same_year = year is not None and year == entry.year
            its_words = list(map(fold, words_of(entry.text + entry.rest * (entry.kind != LEADING))))
            is_same = its_words == words
            if not is_same:
                keys, its_keys = _keys(words), _keys(its_words)
                if entry.kind != MODEL and _numbers(keys) != _numbers(its_keys):
                    continue
                is_same = "".join(keys) == "".join(its_keys) and _ends(words) == _ends(its_words)
            score = _KIND_SCORES[kind] * _KIND_SCORES[entry.kind]
            score *= 1.0 if entry.article == article else 0.98
            score *= 1.0 if its_words == words else 0.99
            # Part of a title may as well belong to another work, unless the year or its length vouches for it.
            if kind >= SUBTITLE or entry.kind == SERIES or (entry.kind >= MODEL and shared):
                vouched = same_year or (kind == SUBTITLE and len(words) > 2 and not self._has_listings)
                score *= 1.0 if vouched and FULL in (kind, entry.kind) else _DOUBTFUL
            if not is_same:
                score *= 0.85 if self._is_slip(words, its_words, same_year=same_year) else _DOUBTFUL
            if year is not None and not same_year:
                # Sources often differ by a year: a festival, then the release.
                same_title = is_same and entry.kind < SUBTITLE and entry.article == article
                score *= 0.9 if not entry.year or (abs(entry.year - year) == 1 and same_title) else 0.4
            yield score, entry

    def _is_slip(self, words: list[str], its_words: list[str], *, same_year: bool) -> bool:
        """Whether a near spelling is a mistake. "Aliens" is no mistake for "Alien", nor "Hill" for "Hell"."""
        changed = [word for word in words if word not in its_words]
        if any(word.removesuffix("s") in its_words or f"{word}s" in its_words for word in changed):
            return len(words) > 2
        rarities = list(map(self._index.lexicon.rarity, changed))
        if any(rarity >= MAYBE_MISSPELT for rarity in rarities):
            return True
        # A lost "and" or "of" in a long title, or a long word spelt the other way, as "colour" is.
        return (len(words) > 3 and all(rarity < 2.2 for rarity in rarities)) or (
            same_year and len(words) > 1 and all(len(word) > 5 for word in changed)
        )


def _is_settled(scored: list[Scored]) -> bool:
    return any(score >= SURE for score, _ in scored)


def _folded_words(form: str) -> list[str]:
    return list(map(fold, words_of(split_article(form)[1])))


def _keys(words: list[str]) -> list[str]:
    return list(filter(None, map(word_key, words)))


def _numbers(keys: list[str]) -> list[str]:
    return _NUMBERS.findall(" ".join(keys))


def _key_of(form: str) -> str:
    return "".join(keys_of(split_article(form)[1]))


def _ends(words: list[str]) -> int:
    """How many words end in an s that their keys leave out."""
    return sum(word == "'s" or is_plural(word) for word in words)
