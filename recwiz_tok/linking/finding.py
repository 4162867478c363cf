"""Mentions in a turn: the leftmost, longest spans that match a name and that the scorer believes."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, repeat

from recwiz_tok.corpus import Mention
from recwiz_tok.linking.evidence import Evidence
from recwiz_tok.linking.index import START_LENGTH, Entry, NameIndex
from recwiz_tok.linking.lexicon import CAPITAL, CASELESS, DIGITS, LOWER, Lexicon
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.names import FULL, HEAD, YEAR
from recwiz_tok.linking.passage import History, Passage, Span
from recwiz_tok.linking.words import ARTICLES, NUMBER_END, split_words

_MAX_WORDS = 48
_MAX_NEAR_WORDS = 8
_MIN_NEAR_LENGTH = 7
_YEAR_REACH = 6
# Log odds. Latin letters in Chinese or Arabic text stand out as capitals do.
_SCRIPT_CHANGE = 3.0
# A less sure mention does not vouch for later ones, or one mistake would repeat itself.
_ESTABLISHED = 0.7
_SEQUEL_NUMBERS = frozenset(f"{number}{NUMBER_END}" for number in range(2, 10))
_COUNTED = frozenset({"times", "x", "d", "days", "nights", "weeks", "months", "years", "hours", "次", "遍", "回"})
_is_year = re.compile(YEAR).fullmatch

# The last word, the key, and whether the words only come near it.
Match = tuple[int, str, bool]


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
        words, names, starts, found = passage.words, self.index.rows, self.index.starts, []
        following = [word.key for word in words[free + 1 : stop]]
        for first, word, next_key in zip(range(free, stop), words[free:stop], [*following, ""], strict=False):
            key = word.key
            # Nearly every word ends here, so this test is kept cheap.
            if not (key in names or word.shape == CAPITAL or (key + next_key)[:START_LENGTH] in starts):
                continue
            if first < free or not key:
                continue
            for last, key, approximate in reversed(self._matches(passage, first, stop)):
                if self.evidence.is_everyday(passage, first, last, key) and self._means_an_item(key):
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

    def _means_an_item(self, key: str) -> bool:
        return self.index.only_items or all(entry.is_item for entry in self.index.entries[key])

    def _matches(self, passage: Passage, first: int, stop: int) -> list[Match]:
        """The names that begin at this word, shortest first."""
        words, keys, names = passage.words, self.index.keys, self.index.rows
        key = words[first].key
        matches = [(first, key, False)] if key in names else []
        for last in range(first + 1, min(stop, first + _MAX_WORDS)):
            if not (more := words[last].key):
                continue
            key += more
            if key[:START_LENGTH] not in self.index.starts:
                break
            if key in names:
                matches.append((last, key, False))
            elif len(key) > _MIN_NEAR_LENGTH:
                other_number = key[:-1] if more[-1] == "s" != more else key + "s"
                if other_number in names and key not in self._model.chat_levels:
                    matches.append((last, other_number, True))
                if not keys[bisect_left(keys, key)].startswith(key):
                    break
        if words[first].shape == CAPITAL:
            matches += self._near_matches(passage, first, matches[-1][0] if matches else first, stop)
        return matches

    def _near_matches(self, passage: Passage, first: int, matched: int, stop: int) -> list[Match]:
        """Near spellings of a run of capitalised words that goes on past the word `matched`."""
        words, gaps = passage.words, passage.gaps
        key, matches = words[first].key, []
        for last in range(first + 1, min(stop, first + _MAX_NEAR_WORDS)):
            word = words[last]
            is_link_word = word.shape == LOWER and word.rarity <= 2.4
            if gaps[last] not in (" ", ": ", "-", "") or (word.shape in (LOWER, CASELESS) and not is_link_word):
                break
            key += word.key
            if last > matched and not is_link_word and word.key and len(key) > _MIN_NEAR_LENGTH:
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
        if not entries or (last > first and words[last].shape == DIGITS and _counts(passage, last)):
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
            odds += _SCRIPT_CHANGE * any(
                word.shape == CASELESS for word in passage.words[max(span.first - 1, 0) : span.last + 2]
            )
            if not span.entry.is_item or (span.last > span.first and "".join(span.entry.words).islower()):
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
    is_part_of_a_figure = (
        gaps[word + 1] in ("/", ".", ":") and word + 1 < len(words) and words[word + 1].shape == DIGITS
    )
    return None if is_part_of_a_figure or _counts(passage, word) else int(words[word].key[0])


def _counts(passage: Passage, number: int) -> bool:
    after = passage.words[number + 1 : number + 2]
    is_small = passage.words[number].key in _SEQUEL_NUMBERS
    return is_small and any(word.folded in _COUNTED for word in after) and not passage.gaps[number + 1].strip()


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
