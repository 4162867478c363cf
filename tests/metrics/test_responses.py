"""Distinct-n, item ratio and BLEU."""

import pytest
from sacrebleu.metrics import BLEU
from support import sample_corpus

import recwiz_tok as rw


def result(*batches, **options):
    metrics = rw.ResponseMetrics(**options)
    for batch in batches:
        metrics.update(*batch)
    return metrics.result()


def test_counts_by_hand():
    found = result([["you like <movie> or <movie>", "you like @12"]], [["you like it", ""]])
    assert (found["distinct@2"], found["distinct_ratio@2"]) == (6 / 4, 6 / 8)
    assert (found["distinct@4"], found["distinct_ratio@1"]) == (2 / 4, 6 / 11)
    assert (found["item_ratio"], found["responses_with_item"]) == (3 / 4, 2 / 4) and "bleu@4" not in found


def test_a_turns_items_count_and_its_other_entities_do_not():
    turn = rw.Turn("assistant", "Up by Pixar", [rw.Mention(0, 2, 0), rw.Mention(6, 11, 1)])
    assert result([[turn]], catalog=rw.Catalog(["Up", "Pixar"], items=[0]))["item_ratio"] == 1


@pytest.mark.parametrize("language", [None, "zh"])
def test_bleu_over_batches_is_sacrebleus_over_the_corpus(language):
    truths = [*sample_corpus().texts[:60], "我推荐这部电影给你"]
    said = [" ".join(text.split()[1::1][: 4 + n % 5]) or "这部电影" for n, text in enumerate(truths)]
    found = result([said[:7], truths[:7]], [said[7:], truths[7:]], language=language)
    for n in range(1, 5):
        expected = BLEU(tokenize=language, max_ngram_order=n).corpus_score(said, [truths]).score / 100
        assert found[f"bleu@{n}"] == pytest.approx(expected) and 0 < expected < 1


def test_chinese_is_counted_by_character():
    assert result([["我喜欢它"]], language="zh")["distinct@2"] == 3


@pytest.mark.parametrize(
    "batches, cause",
    [
        ([["one text"]], "must be a list"),
        ([[[[1, 2]]]], "decode token ids"),
        ([[["a"], ["a", "b"]]], "1 responses but 2 references"),
        ([[["a"]], [["a"], ["a"]]], "every batch or with none"),
        ([], "no response"),
    ],
)
def test_mistakes_are_named(batches, cause):
    with pytest.raises(rw.InputError, match=cause):
        result(*batches)
