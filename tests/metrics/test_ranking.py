import math
import subprocess
import sys
from itertools import permutations
from statistics import mean

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recwiz_tok import Catalog, InputError
from recwiz_tok.metrics import RankingMetrics

# Id 2 is a genre, id 4 is unused and 7 pads.
CATALOG = Catalog("abcdef", [0, 1, 2, 3, 5, 6], items=[0, 1, 3, 5, 6])
ITEMS, PAD, KS = CATALOG.item_ids.tolist(), CATALOG.pad_id, (1, 3, 10)


def naive(cases):
    """A case is a target and every ranking that its scores permit."""
    gains = {"recall": lambda rank: 1, "mrr": lambda rank: 1 / rank, "ndcg": lambda rank: 1 / math.log2(rank + 1)}
    return {
        f"{name}@{k}": mean(
            mean(gain(order.index(target) + 1) if target in order[:k] else 0 for order in orders)
            for target, orders in cases
        )
        for name, gain in gains.items()
        for k in KS
    }


def measure(scores, targets, catalog=CATALOG):
    metrics = RankingMetrics(catalog, KS)
    metrics.update(scores, targets)
    return metrics.result()


def with_targets(rankings):
    return st.lists(
        st.tuples(rankings, st.lists(st.sampled_from(ITEMS), min_size=1, max_size=3)), min_size=1, max_size=4
    )


@given(with_targets(st.lists(st.sampled_from([-math.inf, 0.0, 1.0, 2.0, math.inf]), min_size=8, max_size=8)))
def test_scores_agree_with_the_mean_over_every_way_to_break_ties(rows):
    cases = []
    for scores, targets in rows:
        best_first = sorted((scores[item] for item in ITEMS), reverse=True)
        orders = [order for order in permutations(ITEMS) if [scores[item] for item in order] == best_first]
        cases += [(target, orders) for target in targets]
    padded = [[*targets, PAD, PAD][:3] for _, targets in rows]
    assert measure(np.array([scores for scores, _ in rows]), np.array(padded)) == pytest.approx(naive(cases))

    one_by_one = RankingMetrics(CATALOG, KS)
    for scores, targets in rows:
        one_by_one.update([scores] * len(targets), np.array(targets))
    assert one_by_one.result() == pytest.approx(naive(cases))
    assert one_by_one.count == len(cases)


@given(with_targets(st.lists(st.sampled_from([*ITEMS, 2, None]), max_size=12)))
def test_ranked_lists_agree_with_the_reference(rows):
    metrics = RankingMetrics(CATALOG, KS)
    metrics.update_ranked(*zip(*rows, strict=True))
    cases = [(target, [ranked]) for ranked, targets in rows for target in targets]
    assert metrics.result() == pytest.approx(naive(cases))


def test_a_constant_score_is_chance():
    result = measure(np.zeros((2, 101)), [0, 99], Catalog(map(str, range(100))))
    assert (result["recall@1"], result["recall@10"]) == pytest.approx((0.01, 0.1))


def test_only_items_compete_and_the_pad_column_is_optional():
    scores = np.array([[0, 5, 9, 4, np.nan, 0, 0, 9]])
    result = measure(scores, [[3, PAD]])
    assert (result["recall@1"], result["mrr@3"], result["ndcg@3"]) == pytest.approx((0, 0.5, 0.6309), abs=1e-4)
    assert measure(scores[:, :PAD], [3]) == result


def test_a_batch_larger_than_one_comparison():
    catalog = Catalog(map(str, range(50_000)))
    scores = np.broadcast_to(-np.arange(50_000, dtype=np.float32), (200, 50_000))
    assert measure(scores, np.arange(200)[::-1], catalog)["recall@10"] == pytest.approx(10 / 200)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_count_like_arrays(dtype):
    scores, targets = [[1.0, 3, 2, 5, 0, 4, 4, 0], [7, 6, 5, 4, 3, 2, 1, 0]], [[5, 1], [PAD, PAD]]
    tensor = torch.tensor(scores, dtype=dtype, requires_grad=True)
    assert measure(tensor, torch.tensor(targets)) == measure(scores[:1], targets[:1])


def test_torch_is_not_imported():
    code = "import sys, recwiz_tok.metrics; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("method", "ranking", "targets", "message"),
    [
        ("update", [[np.nan] + [0] * 7], [1], "NaN"),
        ("update", np.zeros((1, 5)), [1], "a column for each entity id"),
        ("update", np.zeros(8), [1], "shape"),
        ("update", np.zeros((1, 8)), [1, 3], "2 rows of targets"),
        ("update", np.zeros((1, 8)), [2], "not an item"),
        ("update", np.zeros((1, 8)), [[1, -1]], "pad id, 7"),
        ("update", np.zeros((1, 8)), np.array([1.0]), "integer"),
        ("update", np.zeros((1, 8)), np.ones((1, 2, 2), int), "integer"),
        ("update_ranked", [["Up"]], [1], "resolve titles"),
        ("update_ranked", [1], [1], "a list of entity ids"),
    ],
)
def test_bad_input_is_refused_and_counts_for_nothing(method, ranking, targets, message):
    metrics = RankingMetrics(CATALOG)
    with pytest.raises(InputError, match=message):
        getattr(metrics, method)(ranking, targets)
    with pytest.raises(InputError, match="no target"):
        metrics.result()


@pytest.mark.parametrize("ks", [10, (), (0,), (1.5,)])
def test_bad_cutoffs_are_refused(ks):
    with pytest.raises(InputError, match="ks must"):
        RankingMetrics(CATALOG, ks)
