"""From texts to the spans that may be mentions, each with its odds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recwiz_tok.linking.features import Evidence, NetworkInputs
from recwiz_tok.linking.index import NameIndex
from recwiz_tok.linking.lexicon import CAPITALS, PLURALS, WORDS
from recwiz_tok.linking.model import AFTER_CAPITALS, AFTER_LOWER_CASE, BASE, IF_LISTED, IF_REPEATED, Model
from recwiz_tok.linking.overrules import Overrules
from recwiz_tok.linking.phrase_levels import phrase_levels
from recwiz_tok.linking.spotting import SpanColumns, runs_like_names, spans_of
from recwiz_tok.linking.tokens import Tokens
from recwiz_tok.ragged import Array

# Nothing is quite certain, so that a least confidence of 1 finds nothing.
_MOST_ODDS = 7.0


class Span(NamedTuple):
    """A run of words that spells the names of one group. `start` leaves out any article."""

    text: int
    start: int
    end: int
    group: int
    # Tokens, counted through all the texts. The first is the article, if there is one.
    opening: int
    last: int
    words: int
    plurals: int
    capitals: int
    # The scorer's `OUTPUTS`.
    odds: list[float]
    # Whether it could be a mention only with support from outside the words round it.
    needs_support: bool


class SpanScorer:
    def __init__(self, index: NameIndex, model: Model) -> None:
        self._index, self._model, levels = index, model, phrase_levels(model, index.forms.texts)
        self._evidence, self._overrules = Evidence(index, model, levels), Overrules(index.forms, model, levels)

    def spans(self, texts: Sequence[str], least_odds: float) -> list[Span]:
        """Those that could reach these log odds: leftmost first, and then longest first."""
        tokens = Tokens(texts, self._index.lexicon.records_of)
        first, last = runs_like_names(tokens, self._index)
        kept = self._evidence.worth_scoring(tokens, first, last)
        spans = spans_of(tokens, self._index, first[kept], last[kept])
        if not len(spans.first):
            return []
        text = tokens.text_of(spans.first)
        inputs = self._evidence.inputs(tokens, spans, text)
        odds = self.odds(tokens, spans, inputs)
        gains = odds.clip(min=0).T
        most_if_new = odds[:, BASE] + gains[IF_LISTED] + np.maximum(gains[AFTER_LOWER_CASE], gains[AFTER_CAPITALS])
        rows = (most_if_new + gains[IF_REPEATED] >= least_odds).nonzero()[0]
        places = text, tokens.start(spans.first, text), tokens.end(spans.last, text), spans.group
        columns = np.array([*places, inputs.opening, spans.last, *spans.counts.T[[WORDS, PLURALS, CAPITALS]]])
        return list(
            map(
                Span._make,
                zip(
                    *columns[:, rows].tolist(),
                    odds[rows].tolist(),
                    (most_if_new[rows] < least_odds).tolist(),
                    strict=True,
                ),
            )
        )

    def odds(self, tokens: Tokens, spans: SpanColumns, inputs: NetworkInputs) -> Array:
        odds = self._model.odds(inputs.words, inputs.features)
        self._overrules.apply(odds, tokens, spans)
        return odds.clip(max=_MOST_ODDS)
