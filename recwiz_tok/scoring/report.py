"""The figures of `recwiz-tok score`, as plain JSON values."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.generation.reading import AnswerReader
from recwiz_tok.metrics import RankingMetrics
from recwiz_tok.metrics.intervals import estimate
from recwiz_tok.scoring.cases import Truth
from recwiz_tok.scoring.responses import Answer

Lists = Sequence[Sequence[int | None]]


class Scorer:
    """Scores lists against these truths. `notes` gets a count of whatever is left out."""

    def __init__(
        self, catalog: Catalog, truths: Sequence[Truth], ks: Sequence[int], average: str, notes: Counter[str]
    ) -> None:
        self._metrics, self._items = RankingMetrics(catalog, ks, average=average), set(catalog.item_ids.tolist())
        self._truths, self._depth = truths, max(ks)
        self._targets = [[target for target in truth.targets if target in self._items] for truth in truths]
        given, kept = sum(len(truth.targets) for truth in truths), sum(map(len, self._targets))
        notes["targets that are retired or are no item, left out"] += given - kept
        notes["answers with no target, which only the shares and coverage count"] += self._targets.count([])
        if not kept:
            raise InputError("no answer has a target that is an item of the catalogue, so there is nothing to score")
        numbers: dict[str | int, int] = {}
        groups = (row if truth.dialogue is None else truth.dialogue for row, truth in enumerate(truths))
        self._groups = np.array([numbers.setdefault(group, len(numbers)) for group in groups])
        unknown = sum(truth.mentioned is None for truth in truths)
        self._knows_mentions = unknown < len(truths)
        notes["answers with no list of earlier mentions, whose targets count as new"] += unknown * self._knows_mentions

    def of_answers(self, answers: Sequence[Answer], reader: AnswerReader) -> dict[str, Any]:
        lists = list(map(reader.ranked, answers, self._targets))
        return {"answers": len(lists), **self._figures(lists), **self._shares(lists)}

    def of_popularity(self, counts: Counter[int]) -> dict[str, Any]:
        """Every row gets the items that were most often a target in training."""
        top = sorted(counts.keys() & self._items, key=lambda item: (-counts[item], item))[: self._depth]
        if not top:
            raise InputError("the training data recommends no item of the catalogue, so nothing is popular")
        return self._figures([top] * len(self._truths))

    def _figures(self, lists: Lists) -> dict[str, Any]:
        new = [
            [target for target in targets if target not in (truth.mentioned or ())]
            for targets, truth in zip(self._targets, self._truths, strict=True)
        ]
        figures = self._ranking(lists, self._targets)
        return figures | {"new": self._ranking(lists, new) if self._knows_mentions and any(new) else None}

    def _ranking(self, lists: Lists, targets: list[list[int]]) -> dict[str, Any]:
        sums, cases = self._metrics.each_ranked(lists, targets)
        estimates = {name: estimate(values, cases, self._groups) for name, values in sums.items()}
        return {
            "targets": sum(map(len, targets)),
            **{name: found.mean for name, found in estimates.items()},
            "standard_errors": {name: found.standard_error for name, found in estimates.items()},
            "intervals": {name: [found.low, found.high] for name, found in estimates.items()},
        }

    def _shares(self, lists: Lists) -> dict[str, Any]:
        listed, outside = sum(map(len, lists)), sum(row.count(None) for row in lists)
        distinct = [set(row) - {None} for row in lists]
        again = sum(len(row.intersection(t.mentioned or ())) for row, t in zip(distinct, self._truths, strict=True))
        return {
            "listed": listed,
            "out_of_catalogue": outside / max(listed, 1),
            "repeats": (listed - outside - sum(map(len, distinct))) / max(listed, 1),
            "already_mentioned": again / max(listed, 1) if self._knows_mentions else None,
            "coverage": len(set[int | None]().union(*distinct)) / len(self._items),
            "answers_with_no_item": distinct.count(set()),
        }
