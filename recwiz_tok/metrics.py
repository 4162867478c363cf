"""Recall, MRR and NDCG at k, ranked within the catalogue's items."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, Ragged, owners

# Bounds the memory of comparing targets with their rows of scores.
_SCORES_AT_ONCE = 2**22


class RankingMetrics:
    """Accumulates ranking metrics over batches.

    Each target is one case, ranked against all the other items, and a metric is the mean over cases. So `targets`
    and `rec_labels` give the same result. A target that ties with others earns the mean over the ranks they share.
    """

    def __init__(self, catalog: Catalog, ks: Iterable[int] = (1, 10, 50)) -> None:
        cutoffs = list(ks) if isinstance(ks, Iterable) else []
        if not cutoffs or not all(isinstance(k, int | np.integer) and k >= 1 for k in cutoffs):
            raise InputError(f"ks must list whole numbers, 1 or more, such as (1, 10, 50), not {ks!r}")
        self._catalog, self._ks = catalog, cutoffs
        self._items = frozenset(catalog.item_ids.tolist())
        # How many targets stood at each rank; a tie spreads one target over several.
        self._at_rank = np.zeros(max(cutoffs))
        self.count = 0

    def update(self, scores: Any, targets: Any) -> None:
        """Add `scores` [B, num_entities], highest best, with `targets` [B, n] or `rec_labels` [B]."""
        scores, items = _array(scores, "scores"), self._catalog.item_ids
        # A model need not score the pad id.
        widths = range(int(self._catalog.ids.max(initial=-1)) + 1, self._catalog.num_entities + 1)
        if scores.ndim != 2 or scores.shape[1] not in widths or scores.dtype.kind not in "biuf":
            raise InputError(
                f"scores must be numbers of shape [batch, {self._catalog.num_entities}], a column for each entity id,"
                f" not {scores.dtype} of shape {list(scores.shape)}"
            )
        wanted = self._targets(targets, len(scores))
        item_scores = scores[:, items]
        if np.isnan(item_scores).any():
            raise InputError("an item's score is NaN, which has no rank; check the model, and use -inf to rule one out")
        rows, step = owners(wanted.offsets), max(1, _SCORES_AT_ONCE // max(1, len(items)))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            rivals, own = item_scores[rows[part]], scores[rows[part], wanted.values[part], None]
            for ahead, tied in zip((rivals > own).sum(1), (rivals == own).sum(1), strict=True):
                self._at_rank[ahead : ahead + tied] += 1 / tied
        self.count += len(rows)

    def update_ranked(self, lists: Iterable[Iterable[int | None]], targets: Any) -> None:
        """Add a list of entity ids for each row, best first. None, a repeat or a non-item wastes its place."""
        try:
            ranked = [[None if id_ is None else operator.index(id_) for id_ in row] for row in lists]
        except TypeError:
            raise InputError(
                "lists must hold a list of entity ids or None for each row; resolve titles first"
            ) from None
        wanted = self._targets(targets, len(ranked))
        for row, row_targets in zip(ranked, wanted.tolist(), strict=True):
            top = row[: len(self._at_rank)]
            for target in row_targets:
                if target in top:
                    self._at_rank[top.index(target)] += 1
        self.count += len(wanted.values)

    def result(self) -> dict[str, float]:
        """`"recall@k"`, `"mrr@k"` and `"ndcg@k"` for each k, over the `count` targets so far."""
        if not self.count:
            raise InputError("no target has been counted; call update or update_ranked with at least one")
        ranks = np.arange(1, len(self._at_rank) + 1)
        gains = {"recall": np.ones(len(ranks)), "mrr": 1 / ranks, "ndcg": 1 / np.log2(ranks + 1)}
        return {
            f"{name}@{k}": float(self._at_rank[:k] @ gain[:k] / self.count)
            for name, gain in gains.items()
            for k in self._ks
        }

    def _targets(self, targets: Any, batch_size: int) -> Ragged:
        """Each row's targets, without padding."""
        try:
            rows = targets.tolist() if hasattr(targets, "tolist") else targets
            wanted = Ragged.from_rows([[*map(operator.index, np.atleast_1d(_array(row, "targets")))] for row in rows])
        except TypeError:
            raise InputError("targets must be integer entity ids: one for each row, or a list for each row") from None
        if len(wanted.lengths) != batch_size:
            raise InputError(f"there are {batch_size} rankings but {len(wanted.lengths)} rows of targets")
        wanted = wanted.where(wanted.values != self._catalog.pad_id)
        if strangers := set(wanted.values.tolist()) - self._items:
            raise InputError(
                f"target {min(strangers)} is not an item of the catalogue; pad with its pad id, {self._catalog.pad_id},"
                " and put that in place of targets that cannot be recommended"
            )
        return wanted


def _array(values: Any, name: str) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        values = (values.float() if values.is_floating_point() and values.element_size() < 4 else values).numpy()
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length; give one array or tensor") from None
