"""Mentions in a turn: the leftmost, longest spans that match a name and that the scorer believes."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, repeat

from recwiz_tok.corpus import Mention
from recwiz_tok.linking.evidence import OPENING_QUOTES, Evidence
from recwiz_tok.linking.index import Entry, NameIndex
from recwiz_tok.linking.lexicon import CAPITAL, CASELESS, DIGITS, LOWER, Lexicon
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.names import FULL, HEAD, YEAR
from recwiz_tok.linking.passage import History, Passage, Span
from recwiz_tok.linking.words import ARTICLES, NUMBER_END, split_words

_MAX_WORDS = 48
_MAX_NEAR_WORDS = 8
_MIN_NEAR_LENGTH = 7
# Chat uses a phrase of this level so often that, in lower case and unquoted, it is not worth scoring.
_EVERYDAY = 5
_YEAR_REACH = 6
# A less sure mention does not vouch for later ones, or one mistake would repeat itself.
_ESTABLISHED = 0.7
_SEQUEL_NUMBERS = frozenset(f"{number}{NUMBER_END}" for number in range(2, 10))
_COUNTED = frozenset({"times", "x", "d", "days", "nights", "weeks", "months", "years", "hours", "stars", "out", "more"})
_is_year = re.compile(YEAR).fullmatch


class Finder:
    def __init__(self, index: NameIndex, model: Model, language: str, min_confidence: float) -> None:
        self.index, self._model, self._min_confidence = index, model, min_confidence
        self.lexicon = Lexicon(index, model, language)
        self.evidence = Evidence(self.lexicon, model.chat_levels)

    def find(self, text: str, known: Sequence[Mention], history: History) -> list[Mention]:
        """The turn's mentions, `known` among them. Those must be in order, any without a span last."""
        parts = split_words(text)
        written = parts[1::2]
        passage = Passage(text, written, list(map(self.lexicon.words.__getitem__, written)), parts[::2])
        # Word i runs from bounds[2 * i] to bounds[2 * i + 1].
        bounds = list(accumulate(map(len, parts)))
        found: list[Mention] = []
        history.last_word, done = None, 0
        for mention in known:
            if mention.start is not None and mention.end is not None:
                stop = bisect_right(bounds, mention.start) // 2
                found += self._scan(passage, bounds, done, stop, mention.start, history)
                done = (bisect_left(bounds, mention.end) + 1) // 2
                history.last_word = done - 1
                found.append(mention)
            history.add(mention.entity_id)
        found += self._scan(passage, bounds, done, len(written), len(text), history)
        return found + [mention for mention in known if mention.start is None] if known else found

    def _scan(
        self, passage: Passage, bounds: list[int], free: int, stop: int, limit: int, history: History
    ) -> list[Mention]:
        """Among the words from `free` up to `stop`, which end before the character `limit`."""
        words, keys, chat_levels = passage.words, self.index.keys, self._model.chat_levels
        names, found = self.index.rows, []
        for first in range(free, stop):
            word = words[first]
            if first < free or not (word.opens or (word.shape == CAPITAL and word.key)):
                continue
            key = word.key
            matches = [(first, key, False)] if key in names else []
            at = 0
            for last in range(first + 1, min(stop, first + _MAX_WORDS)):
                if more := words[last].key:
                    key += more
                    at = bisect_left(keys, key, at)
                    if keys[at] == key:
                        matches.append((last, key, False))
                    elif not keys[at].startswith(key):
                        if len(key) > _MIN_NEAR_LENGTH and more[-1] == "s" != more and key[:-1] in names:
                            matches.append((last, key[:-1], True))
                        break
                    elif len(key) > _MIN_NEAR_LENGTH and key + "s" in names:
                        matches.append((last, key + "s", True))
            if word.shape == CAPITAL:
                matches += self._near_matches(passage, first, matches[-1][0] if matches else first, stop)
            for last, key, approximate in reversed(matches):
                if (
                    word.shape == words[last].shape == LOWER
                    and chat_levels.get(key, 0) >= _EVERYDAY
                    and not passage.gaps[first].endswith(OPENING_QUOTES)
                    and "(" not in passage.gaps[last + 1]
                    and (not (entries := self.index.entries[key]) or entries[0].is_item)
                ):
                    continue
                span = self._read(passage, first, last, key, approximate, range(free, stop), history)
                if span and (confidence := self.judge(passage, span, history)) >= self._min_confidence:
                    end, last = _end_of(passage, bounds, span, stop, limit)
                    found.append(Mention(bounds[2 * (first - span.has_article)], end, span.entry.entity_id, confidence))
                    if confidence >= _ESTABLISHED:
                        history.add(span.entry.entity_id)
                    history.lower_case, history.last_word, free = word.shape == LOWER, last, last + 1
                    break
        return found

    def _near_matches(self, passage: Passage, first: int, matched: int, stop: int) -> list[tuple[int, str, bool]]:
        """Near spellings of a run of capitalised words that goes on past the word `matched`."""
        words, gaps = passage.words, passage.gaps
        key, matches = words[first].key, []
        for last in range(first + 1, min(stop, first + _MAX_NEAR_WORDS)):
            word = words[last]
            if gaps[last] not in (" ", ": ", "-", "") or (word.shape == LOWER and word.rarity > 2.4):
                break
            key += word.key
            if last > matched and word.shape != LOWER and word.key and len(key) > _MIN_NEAR_LENGTH:
                matches += [(last, near, True) for near in self.index.near[key][:1]]
        return matches

    def _read(
        self, passage: Passage, first: int, last: int, key: str, approximate: bool, room: range, history: History
    ) -> Span | None:
        """The words as the entry that they most likely mean, unless a year or number rules every one out."""
        words, gaps = passage.words, passage.gaps
        entries = self.index.entries[key]
        if last + 1 < len(words) and words[last + 1].shape == DIGITS and _bracketed_year(passage, last + 1):
            year = int(words[last + 1].folded)
            entries = [entry for entry in entries if entry.year is None or abs(entry.year - year) <= 1]
        elif (number := _instalment(passage, last + 1)) and last + 1 in room and entries and entries[0].is_item:
            entries, last = _sequel(entries, number), last + 1
        if not entries:
            return None
        article = words[first - 1].folded if first - 1 in room and gaps[first].isspace() else ""
        years = [
            int(word.folded)
            for word in words[last + 1 : last + 1 + _YEAR_REACH] + words[max(first - 3, 0) : first]
            if word.shape == DIGITS and _is_year(word.folded)
        ]
        entry = entries[0]
        if len(entries) > 1:
            # In "the Joker", the article may as well belong to the sentence.
            telling = None if article in ARTICLES and words[first - 1].shape == LOWER != words[first].shape else article
            entry = _likeliest(entries, last + 1 - first, telling, years, history)
        has_article = bool(article) and (
            article == entry.article or (article == "the" and words[first - 1].shape == CAPITAL and first > 1)
        )
        return Span(first, last, key, entry, has_article, approximate, entry.year in years)

    def judge(self, passage: Passage, span: Span, history: History) -> float:
        """The probability that the span is a mention."""
        if passage.words[span.first].shape == CASELESS:
            odds = self.evidence.caseless_odds(passage, span, history)
        else:
            odds = sum(map(self._model.weights.get, self.evidence.features(passage, span, history), repeat(0.0)))
            if not span.entry.is_item:
                odds = max(odds, self.evidence.attribute_odds(passage, span))
        return 1 / (1 + math.exp(-odds - self.index.fame(span.entry)))


def _likeliest(entries: list[Entry], size: int, article: str | None, years: list[int], history: History) -> Entry:
    def preference(entry: Entry) -> tuple[object, ...]:
        return (
            -years.index(entry.year) if entry.year in years else -len(years),
            history.entities.get(entry.entity_id, 0) if entry.kind != HEAD else 0,
            entry.year is not None or entry.kind == FULL and entries[0].year is None,
            0 if entry.in_series and entry.rank < entries[0].rank else -entry.kind,
            entry.in_series,
            # "Alien" is not "A Lien", but a stray apostrophe or numeral tells little.
            len(entry.folded) == size,
            entry.article == article if article in ARTICLES else True,
            -entry.rank[0],
            article is None or article in ARTICLES or not entry.article,
        )

    best = max(entries, key=preference)
    # Catalogues list some works twice. The fuller spelling then stands for both.
    twins = [e for e in entries if e.year and (e.year, e.kind, e.rank[0]) == (best.year, best.kind, best.rank[0])]
    if len(twins) < 2 or best.entity_id in history.entities:
        return best
    return max(twins, key=lambda entry: len(entry.article + "".join(entry.words)))


def _instalment(passage: Passage, word: int) -> int | None:
    """The number, if this word makes the title before it a sequel, and does not count "2 times"."""
    words, gaps = passage.words, passage.gaps
    if word == len(words) or words[word].key not in _SEQUEL_NUMBERS or gaps[word] not in (" ", ""):
        return None
    if words[word].shape == LOWER or words[word].folded == "v":
        return None
    counts = word + 1 < len(words) and (gaps[word + 1] in ("/", ".", ":") or words[word + 1].folded in _COUNTED)
    return None if counts else int(words[word].key[0])


def _sequel(entries: list[Entry], number: int) -> list[Entry]:
    """In a series whose sequels have subtitles and no numbers, the one that came out at this place."""
    works = sorted({entry.year: entry for entry in entries if entry.year and entry.kind in (FULL, HEAD)}.items())
    series = [entry for _, entry in works]
    unbroken = [entry.kind for entry in series[:number]] == [FULL] + [HEAD] * (number - 1)
    return series[number - 1 : number] if unbroken else []


def _bracketed_year(passage: Passage, word: int) -> bool:
    gaps = passage.gaps
    return (
        gaps[word].endswith(("(", "（"))
        and gaps[word + 1].startswith((")", "）"))
        and bool(_is_year(passage.words[word].folded))
    )


def _end_of(passage: Passage, bounds: list[int], span: Span, stop: int, limit: int) -> tuple[int, int]:
    """A mention's last character and word. It takes in a year in brackets."""
    year = span.last + 1
    if year < stop and len(passage.gaps[year].strip()) == 1 and _bracketed_year(passage, year):
        return min(bounds[2 * year + 1] + 1, limit), year
    return bounds[2 * span.last + 1], span.last
