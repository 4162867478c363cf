"""Mentions in dialogues: the leftmost, longest spans that spell a name and that the scorer believes."""

import math
from bisect import bisect_left
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from recwiz_tok.data.dialogue import Mention
from recwiz_tok.linking.disambiguate import Chooser
from recwiz_tok.linking.extent import whole_extent
from recwiz_tok.linking.history import DialogueSoFar
from recwiz_tok.linking.index import Entry, NameIndex
from recwiz_tok.linking.labels import with_labels
from recwiz_tok.linking.model import AFTER_CAPITALS, AFTER_LOWER_CASE, BASE, IF_LISTED, IF_REPEATED
from recwiz_tok.linking.picks import picks_in
from recwiz_tok.linking.scoring import Span, SpanScorer

# A less sure mention does not vouch for later ones, or one mistake would repeat itself.
_ESTABLISHED = 0.7
# Log odds that an attribute beside the words adds to them, and so does a label that says the turn has the entity.
_VOUCHED = 4.0
# Tokens from one mention of a list to the next: a comma and an "and" may stand between.
_LIST_STEP = 3
_ENTITY, _START = attrgetter("entity_id"), attrgetter("start")


class Finder:
    def __init__(self, index: NameIndex, scorer: SpanScorer, min_confidence: float) -> None:
        self._index, self._scorer, self._chooser = index, scorer, Chooser(index)
        self._min_confidence = min_confidence
        most_added = float(index.forms.fame.max(initial=0)) + _VOUCHED * bool(index.attributes.keys)
        # The scorer's odds below which nothing can be a mention, with a margin for rounding.
        self._least_odds = _log_odds(min_confidence) - most_added - 1e-3

    def find(
        self,
        texts: Sequence[str],
        openings: Container[int],
        known: Mapping[int, Sequence[Mention]],
        shown: Mapping[int, Sequence[int]],
    ) -> list[list[Mention]]:
        """Each text's mentions, `known` among them. A dialogue starts at each text whose number is in `openings`.

        `known` and `shown` are by the text's number. Known mentions must be in order, any without a span last.
        """
        has_labels = any(mentions[-1].start is None for mentions in known.values())
        spans = self._scorer.spans(texts, min(self._least_odds, -_VOUCHED) if has_labels else self._least_odds)
        by_text = {number: list(group) for number, group in groupby(spans, attrgetter("text"))}
        history, found = DialogueSoFar(), []
        for number in range(len(texts)):
            if number in openings:
                history = DialogueSoFar(number)
            if number in shown:
                history.show(shown[number])
            if number in by_text or number in known or history.listed:
                found.append(self._turn(texts, number, by_text.get(number, []), known.get(number, ()), history))
            else:
                found.append([])
        return found

    def _turn(
        self, texts: Sequence[str], number: int, spans: list[Span], known: Sequence[Mention], history: DialogueSoFar
    ) -> list[Mention]:
        text, labels = texts[number], [mention for mention in known if mention.start is None] if known else []
        known = known[: len(known) - len(labels)]
        for label in labels:
            history.add(label.entity_id)
        named: list[Mention] = []
        done = 0
        for mention in known:
            between = spans[bisect_left(spans, done, key=_START) : bisect_left(spans, mention.start or 0, key=_START)]
            named += [*self._scan(between, texts, range(done, mention.start or 0), history), mention]
            history.add(mention.entity_id)
            done = mention.end or 0
        if spans:
            named += self._scan(spans, texts, range(done, len(text)), history)
        picks = picks_in(text, history.listed, named) if history.listed else []
        picks = picks and [pick for pick in picks if pick.confidence >= self._min_confidence]
        for pick in picks:
            history.add(pick.entity_id)
        if named:
            history.close_turn(named)
        if not labels:
            return sorted(named + picks) if picks else named
        found = [*set(named).difference(known), *picks]
        return with_labels(labels, known, sorted(found), self._doubtful(spans, text, labels), len(text))

    def _scan(self, spans: list[Span], texts: Sequence[str], room: range, history: DialogueSoFar) -> list[Mention]:
        """The mentions among one text's spans, within the characters of `room`."""
        found, free, history.last_token = [], room.start, None
        for span in spans:
            if span.start < free or span.end > room.stop:
                continue
            if span.needs_support and not self._has_support(span, texts[span.text], history):
                continue
            if not (chosen := self._chooser.choose(span, texts, room.stop, history)):
                continue
            (entry, end), text = chosen, texts[span.text]
            odds = self.judge(span, entry, history)
            if odds < _VOUCHED and entry.row in self._chooser.vouched_rows(span, text):
                odds += _VOUCHED
            if (confidence := _probability(odds)) >= self._min_confidence:
                start, free = whole_extent(text, span.start, end, entry, range(free, room.stop))
                found.append(Mention(start, free, entry.entity_id, confidence))
                if confidence >= _ESTABLISHED:
                    history.add(entry.entity_id)
                history.lower_case, history.last_token = not span.capitals, span.last
        return found

    def _has_support(self, span: Span, text: str, history: DialogueSoFar) -> bool:
        is_new = history.entities.keys().isdisjoint(map(_ENTITY, self._index.entries(span.group)))
        return not is_new or bool(self._chooser.vouched_rows(span, text))

    def _doubtful(self, spans: list[Span], text: str, labels: Sequence[Mention]) -> Iterator[Mention]:
        """Where the labels' entities may be named, if the labels are taken as evidence."""
        labelled = set(map(_ENTITY, labels))
        for span in spans:
            for entry in self._index.entries(span.group) if span.odds[BASE] >= -_VOUCHED else ():
                if entry.entity_id in labelled:
                    start, end = whole_extent(text, span.start, span.end, entry, range(len(text)))
                    yield Mention(start, end, entry.entity_id, _probability(span.odds[BASE]))

    def judge(self, span: Span, entry: Entry, history: DialogueSoFar) -> float:
        """The log odds that the span is a mention of the entry."""
        return sum(map(span.odds.__getitem__, outputs_that_apply(span, entry, history))) + entry.fame


def outputs_that_apply(span: Span, entry: Entry, history: DialogueSoFar) -> list[int]:
    outputs = [BASE]
    if entry.entity_id in history.entities:
        outputs.append(IF_REPEATED)
    if history.last_token is not None and span.opening - history.last_token <= _LIST_STEP:
        outputs.append(IF_LISTED)
    if history.lower_case is not None:
        outputs.append(AFTER_LOWER_CASE if history.lower_case else AFTER_CAPITALS)
    return outputs


def _probability(odds: float) -> float:
    return (1 + math.tanh(odds / 2)) / 2


def _log_odds(probability: float) -> float:
    if not 0 < probability < 1:
        return math.inf if probability else -math.inf
    return math.log(probability / (1 - probability))
