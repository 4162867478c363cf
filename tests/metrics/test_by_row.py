"""Ranking metrics by row, against trec_eval."""

from itertools import permutations

import numpy as np
import pytest
import pytrec_eval

import recwiz_tok as rw

CATALOG, KS = rw.Catalog(map(str, range(30))), (1, 3, 10, 30)


def trec_eval(rankings, targets):
    truth = {str(row): {str(item): 1 for item in own} for row, own in enumerate(targets) if own}
    found = {}
    for k in KS:
        run = {str(row): {str(item): -at for at, item in enumerate(own[:k])} for row, own in enumerate(rankings)}
        rows = pytrec_eval.RelevanceEvaluator(truth, {f"recall.{k}", f"ndcg_cut.{k}", "recip_rank"}).evaluate(run)
        for ours, theirs in (("recall", f"recall_{k}"), ("ndcg", f"ndcg_cut_{k}"), ("mrr", "recip_rank")):
            found[f"{ours}@{k}"] = np.mean([row[theirs] for row in rows.values()])
    return found


@pytest.mark.parametrize("seed", range(10))
def test_random_rankings(seed):
    draw = np.random.default_rng(seed)
    scores = draw.random((40, 30))
    rankings = np.argsort(-scores).tolist()
    targets = [draw.choice(30, draw.integers(6)).tolist() for _ in rankings]
    padded = np.array([own + [-100, CATALOG.pad_id] * 3 for own in targets], object)
    by_scores, by_lists = (rw.RankingMetrics(CATALOG, KS, average="row") for _ in range(2))
    by_scores.update(scores, np.array([own[:6] for own in padded], np.int64))
    by_lists.update_ranked(rankings, targets)
    assert by_scores.result() == pytest.approx(trec_eval(rankings, targets)) == by_lists.result()
    assert by_scores.count == sum(map(bool, targets))


@pytest.mark.parametrize("targets", [[1], [1, 2], [0, 2, 3], [2, 3, 4, 5]])
def test_a_tie_earns_the_mean_over_its_orders(targets):
    orders = [[0, *tied, 5] for tied in permutations(range(1, 5))]
    metrics = rw.RankingMetrics(CATALOG, KS, average="row")
    metrics.update([[3, 2, 2, 2, 2, 1] + [0] * 24], [targets])
    assert metrics.result() == pytest.approx(trec_eval(orders, [targets] * len(orders)))


def test_trainers_padding_is_no_target():
    metrics = rw.RankingMetrics(CATALOG, (1,))
    metrics.update(np.eye(2, 30), [[0, -100], [-100, -100]])
    assert (metrics.count, metrics.result()["recall@1"]) == (1, 1)
