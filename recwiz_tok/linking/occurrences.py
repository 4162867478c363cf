"""Which occurrence of a name in a text is likeliest to be its mention."""

import math
from collections.abc import Sequence

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.linking.index import NameIndex
from recwiz_tok.linking.model import BASE, trained_model
from recwiz_tok.linking.scoring import SpanScorer


def odds_by_character(text: str, names: Sequence[str]) -> list[float]:
    """For each character, the log odds of the longest run of words round it that spells one of the names."""
    model = trained_model()
    odds = [-math.inf] * len(text)
    for span in reversed(SpanScorer(NameIndex(Catalog(names), model, "en"), model).spans([text], -math.inf)):
        odds[span.start : span.end] = [span.odds[BASE]] * (span.end - span.start)
    return odds
