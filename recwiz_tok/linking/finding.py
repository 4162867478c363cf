"""Mentions in a turn: the leftmost, longest spans that match a name and that the scorer believes."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, repeat

from recwiz_tok.data.dialogue import Mention
from recwiz_tok.linking.disambiguate import choose, end_of
from recwiz_tok.linking.features import Evidence
from recwiz_tok.linking.index import START_LENGTH, NameIndex
from recwiz_tok.linking.lexicon import CAPITAL, CASELESS, LOWER, Lexicon
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.passage import History, Match, Passage, Span
from recwiz_tok.linking.words import split_words

_MAX_WORDS = 48
_MAX_NEAR_WORDS = 8
_MIN_NEAR_LENGTH = 7
# Log odds. Latin letters in Chinese or Arabic text stand out as capitals do.
_SCRIPT_CHANGE = 3.0
# A less sure mention does not vouch for later ones, or one mistake would repeat itself.
_ESTABLISHED = 0.7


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
            matches = self._matches(passage, first, stop)
            if matches and (best := self._believed(passage, first, matches, range(free, stop), history)):
                span, confidence = best
                end, last = end_of(passage, bounds, span, stop, limit)
                found.append(Mention(bounds[2 * (first - span.has_article)], end, span.entry.entity_id, confidence))
                if confidence >= _ESTABLISHED:
                    history.add(span.entry.entity_id)
                history.lower_case, history.last_word, free = word.shape == LOWER, last, last + 1
        return found

    def _believed(
        self, passage: Passage, first: int, matches: list[Match], room: range, history: History
    ) -> tuple[Span, float] | None:
        """The longest match that is a mention, with its confidence."""
        variant = None
        for match in reversed(matches):
            last, key, approximate = match
            if self.evidence.is_everyday(passage, first, last, key) and self._means_an_item(key):
                continue
            if span := choose(self.index.entries[key], passage, first, match, room, history):
                if (confidence := self.judge(passage, span, history)) >= self._min_confidence:
                    return variant or span, confidence
                # If "Galaxy S21" is a mention at all, then "Galaxy S21+" is what it mentions.
                if not (variant or approximate or passage.written[last].isalpha() or passage.gaps[last].strip()):
                    variant = span if passage.words[last].folded != "'s" else None
        return None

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

    def judge(self, passage: Passage, span: Span, history: History) -> float:
        """The probability that the span is a mention."""
        if passage.words[span.first].shape == CASELESS:
            odds = self.evidence.caseless_odds(passage, span, history)
        else:
            odds = sum(map(self._model.weights.get, self.evidence.features(passage, span, history), repeat(0.0)))
            if CASELESS in [word.shape for word in passage.words[max(span.first - 1, 0) : span.last + 2]]:
                odds += _SCRIPT_CHANGE
            if not _is_title(passage, span):
                odds = max(odds, self.evidence.attribute_odds(passage, span))
        return 1 / (1 + math.exp(-odds - self.index.fame(span.entry)))


def _is_title(passage: Passage, span: Span) -> bool:
    """Many catalogues do not say which entities are items, but "Tom Hanks" and "wireless mouse" show it."""
    entry = span.entry
    if not entry.is_item or entry.year or span.first == span.last:
        return entry.is_item
    sorts = {word.sort for word in passage.words[span.first : span.last + 1]}
    is_person = passage.words[span.first].sort == "given" or sorts <= {"given", "proper", "rare"}
    return not (is_person or "".join(entry.words).islower())
