"""Recall, MRR and NDCG at k, ranked within the catalogue's items."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from recwiz_tok.checks import check_choice
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import IGNORED, Array, Ragged, owners

# Bounds the memory of comparing targets with their rows of scores.
_SCORES_AT_ONCE = 2**22
# How many items score higher than a target, and how many score the same, itself included.
_Place = tuple[int, int]


class _Tally:
    """Where the targets of some rows stood, down to a depth."""

    def __init__(self, depth: int, by_row: bool) -> None:
        self._depth, self._by_row, self.count = depth, by_row, 0
        # How many targets stood at each rank, by the number of targets in their case. A tie spreads one over several.
        self._at_rank: dict[int, Array] = defaultdict(partial(np.zeros, depth))
        # The same for each case's best target.
        self._best_at_rank = np.zeros(depth)

    def add_row(self, places: Sequence[_Place]) -> None:
        for case in filter(None, [places] if self._by_row else ([place] for place in places)):
            self.count += 1
            best = min(case)
            if best[0] < self._depth:
                for ahead, tied in case:
                    self._at_rank[len(case)][ahead : ahead + tied] += 1 / tied
                self._add_best(*best, case.count(best))

    def _add_best(self, ahead: int, tied: int, targets: int) -> None:
        """Spread the first of some targets over the ranks of a tie, by the chance that it is drawn at each."""
        none_yet = 1.0
        for drawn in range(min(tied - targets + 1, self._depth - ahead)):
            chance = none_yet * targets / (tied - drawn)
            self._best_at_rank[ahead + drawn] += chance
            none_yet -= chance

    def totals(self, ks: Sequence[int]) -> dict[str, float]:
        ranks = np.arange(1, self._depth + 1)
        gains, cases = 1 / np.log2(ranks + 1), self._at_rank.items()
        totals = {f"recall@{k}": sum(at[:k].sum() / size for size, at in cases) for k in ks}
        totals |= {f"mrr@{k}": self._best_at_rank[:k] @ (1 / ranks[:k]) for k in ks}
        for k in ks:
            totals[f"ndcg@{k}"] = sum(at[:k] @ gains[:k] / gains[: min(k, size)].sum() for size, at in cases)
        return {name: float(total) for name, total in totals.items()}


@lru_cache(4096)
def _earned(places: tuple[_Place, ...], ks: tuple[int, ...], by_row: bool) -> tuple[dict[str, float], int]:
    """One row's totals and cases. Few rows differ in their places."""
    tally = _Tally(max(ks), by_row)
    tally.add_row(places)
    return tally.totals(ks), tally.count


class RankingMetrics:
    """Accumulates ranking metrics over batches.

    With `average="target"`, each target is one case, ranked against all the other items. So `targets` and
    `rec_labels` give the same result. With `average="row"`, each row is one case, as a query is in trec_eval.
    Where scores tie, a case earns what it would on average if the tie were broken at random.
    """

    def __init__(self, catalog: Catalog, ks: Iterable[int] = (1, 10, 50), *, average: str = "target") -> None:
        cutoffs = list(ks) if isinstance(ks, Iterable) else []
        if not cutoffs or not all(isinstance(k, int | np.integer) and k >= 1 for k in cutoffs):
            raise InputError(f"ks must list whole numbers, 1 or more, such as (1, 10, 50), not {ks!r}")
        check_choice("average", average, ("target", "row"))
        self._catalog, self._ks, self._by_row = catalog, tuple(cutoffs), average == "row"
        self._items, self._depth = frozenset(catalog.item_ids.tolist()), max(cutoffs)
        self._tally = _Tally(self._depth, self._by_row)
        # No ranking can hold these, so they are left out.
        self.retired_targets = 0

    @property
    def count(self) -> int:
        """The number of cases so far."""
        return self._tally.count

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
        places: list[_Place] = []
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            rivals, own = item_scores[rows[part]], scores[rows[part], wanted.values[part], None]
            places += zip((rivals > own).sum(1).tolist(), (rivals == own).sum(1).tolist(), strict=True)
        for start, end in pairwise(wanted.offsets.tolist()):
            self._tally.add_row(places[start:end])

    def update_ranked(self, lists: Iterable[Iterable[int | None]], targets: Any) -> None:
        """Add a list of entity ids for each row, best first. None, a repeat or a non-item wastes its place."""
        for places in self._places(lists, targets):
            self._tally.add_row(places)

    def each_ranked(self, lists: Iterable[Iterable[int | None]], targets: Any) -> tuple[dict[str, Array], Array]:
        """What each row would add to `update_ranked`: its sum for each metric, and its number of cases."""
        rows = [_earned(places, self._ks, self._by_row) for places in self._places(lists, targets)]
        names = _earned((), self._ks, self._by_row)[0]
        sums = {name: np.array([earned[name] for earned, _ in rows], np.float64) for name in names}
        return sums, np.array([cases for _, cases in rows], np.int64)

    def _places(self, lists: Iterable[Iterable[int | None]], targets: Any) -> Iterator[tuple[_Place, ...]]:
        try:
            ranked = [[None if id_ is None else operator.index(id_) for id_ in row] for row in lists]
        except TypeError:
            raise InputError(
                "lists must hold a list of entity ids or None for each row; resolve titles first"
            ) from None
        wanted = self._targets(targets, len(ranked))
        for row, row_targets in zip(ranked, wanted.tolist(), strict=True):
            top = row[: self._depth]
            yield tuple((top.index(target) if target in top else self._depth, 1) for target in row_targets)

    def result(self) -> dict[str, float]:
        """`"recall@k"`, `"mrr@k"` and `"ndcg@k"` for each k, over the `count` cases so far."""
        if not self.count:
            raise InputError("no target has been counted; call update or update_ranked with at least one")
        return {name: total / self.count for name, total in self._tally.totals(self._ks).items()}

    def _targets(self, targets: Any, batch_size: int) -> Ragged:
        """Each row's targets, without padding."""
        try:
            rows = targets.tolist() if hasattr(targets, "tolist") else targets
            wanted = Ragged.from_rows([[*map(operator.index, np.atleast_1d(_array(row, "targets")))] for row in rows])
        except TypeError:
            raise InputError("targets must be integer entity ids: one for each row, or a list for each row") from None
        if len(wanted.lengths) != batch_size:
            raise InputError(f"there are {batch_size} rankings but {len(wanted.lengths)} rows of targets")
        wanted = wanted.where((wanted.values != self._catalog.pad_id) & (wanted.values != IGNORED))
        if len(self._catalog.retired):
            is_retired = np.isin(wanted.values, self._catalog.retired)
            wanted, self.retired_targets = wanted.where(~is_retired), self.retired_targets + int(is_retired.sum())
        if strangers := set(wanted.values.tolist()) - self._items:
            raise InputError(
                f"target {min(strangers)} is not an item of the catalogue; pad with its pad id, {self._catalog.pad_id},"
                " and put that in place of targets that cannot be recommended"
            )
        return wanted.distinct() if self._by_row else wanted


def _array(values: Any, name: str) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        values = (values.float() if values.is_floating_point() and values.element_size() < 4 else values).numpy()
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length; give one array or tensor") from None
