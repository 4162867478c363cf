"""Scores for rankings and for generated responses."""

from recwiz_tok.metrics.ranking import RankingMetrics
from recwiz_tok.metrics.responses import ResponseMetrics

__all__ = ["RankingMetrics", "ResponseMetrics"]
