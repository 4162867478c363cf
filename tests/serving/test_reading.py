"""`decode_turn` and `reward`: an answer in any style, read back."""

import math
import pickle

import pytest
from serving_support import (
    AMELIE,
    CATALOG,
    GENRE,
    IRON,
    IRON_2,
    ITEMS,
    RETIRED,
    STYLES,
    UP,
    chat_tok,
    like_llama_2,
    small_tokenizer,
    tagged,
    written,
)
from support import T5, pretrained

import recwiz_tok as rw


@pytest.fixture(scope="module", params=STYLES)
def tok(request):
    return chat_tok(request.param)


def test_what_training_teaches_earns_the_whole_reward(tok):
    answers = [written(tok, tagged(item)) for item in ITEMS]
    reward = rw.reward(tok, "recall@1")
    assert reward(completions=answers, targets=[[item] for item in ITEMS]) == [1.0] * len(ITEMS)
    assert reward(completions=answers, targets=[[(item + 1) % len(ITEMS)] for item in ITEMS]) == [0.0] * len(ITEMS)


@pytest.mark.parametrize("metric", ["recall@3", "recall@10", "mrr@10", "ndcg@6"])
def test_repeats_strangers_and_retired_items_use_up_a_rank(tok, metric):
    entries = [
        tagged(IRON),
        tagged(IRON),
        "Some Other Film",
        tagged(RETIRED),
        tagged(UP) + " - warm and witty",
        tagged(AMELIE),
    ]
    answer = written(
        tok, f"As you liked {tagged(IRON_2)}:\n" + "\n".join(f"{n}. {e}" for n, e in enumerate(entries, 1))
    )
    name, k = metric.split("@")
    metrics = rw.RankingMetrics(CATALOG, [int(k)], average="row")
    metrics.update_ranked([[IRON, IRON, None, None, UP, AMELIE]], [[UP, AMELIE, IRON_2]])
    best = 1 + 1 / math.log2(3) + 1 / 2
    by_hand = {"recall": 2 / 3 * (k == "10"), "mrr": 1 / 5, "ndcg": (1 / math.log2(6) + 1 / math.log2(7)) / best}
    (got,) = rw.reward(tok, metric)(completions=[answer], targets=[[UP, AMELIE, IRON_2]], prompts=["ignored"])
    assert got == metrics.result()[metric] == pytest.approx(by_hand[name])


def test_a_retired_item_is_decoded_but_never_rewarded(tok):
    answer = written(tok, tagged(RETIRED))
    assert rw.reward(tok)(completions=[answer], targets=[[RETIRED]]) == [0.0]
    if tok.recipe.items.style not in ("title", "bare"):
        assert [mention.entity_id for mention in tok.decode_turn(answer).mentions] == [RETIRED]


@pytest.mark.parametrize("style", ["title", "marked"])
def test_a_renamed_item_is_known_by_the_title_that_the_model_learnt(style):
    old = chat_tok(style, catalog=rw.Catalog(["Blue Pen", "Ink"], keys=["a", "b"]))
    new = old.with_catalog(rw.Catalog(["Azure Biro", "Ink"], keys=["a", "b"]))
    answer = written(old, "<entity>Blue Pen</entity>")
    assert rw.reward(new)([answer], [[0]]) == [1.0] and rw.grammar(new) == rw.grammar(old)


def test_reasoning_and_tool_results_are_no_part_of_the_answer(tok):
    up, amelie = written(tok, tagged(UP)), written(tok, tagged(AMELIE))
    call = {"role": "assistant", "content": None, "tool_calls": []}
    completions = [
        f"<think>Not {up}.</think>{amelie}",
        f"Not {up}.</think>\n{amelie}<end_of_turn>",
        f"<think>Perhaps {up} or {amelie}",
        [call, {"role": "tool", "content": up}, {"role": "assistant", "content": amelie}],
        [call, {"role": "tool", "content": up}],
    ]
    reward = rw.reward(tok, "mrr@5")
    assert reward(completions, [[UP]] * 5) == [0] * 5 and reward(completions, [[AMELIE]] * 5) == [1, 1, 0, 1, 0]
    turn = tok.decode_turn(completions[0])
    assert turn.text.startswith("Amélie") and [(m.start, m.entity_id) for m in turn.mentions] == [(0, AMELIE)]
    assert turn.messages[0]["content"].startswith("<think>Not Up")


@pytest.mark.parametrize(
    "style, answer, rank",
    [
        ("token", "<item_99> <item_7> <item_3>", 3),
        ("marked", "<item>Nothing</item>, <item>horror</item>, <item>Up (20<item>amelie</item>", 4),
        ("codes", "<a_9><b_9>, <a_0><b_0> <a_1>, <b_1> <a_1> <b_0>", 5),
        ("codes", "<a_1><a_1><b_0>", 2),
        ("token", "Amélie (2001)", 1),
        ("token", '["<item_99>", "<item_3>"]', 2),
        ("title", "If you like horror, you might enjoy Amélie (2001) tonight.", 1),
        ("title", "Up (2009) and Amélie (2001) are both good.", 2),
        ("title", "1. horror\n2. Amelie", 2),
    ],
)
def test_what_only_looks_like_an_item(style, answer, rank):
    assert rw.reward(chat_tok(style), "mrr@9")([answer], [[AMELIE]]) == [1 / rank]


def test_markers_that_decoding_skipped_are_taken_from_the_ids():
    tok = chat_tok("marked")
    ids = tok.encode(f"Iron Man? No: {tagged(UP)}{tagged(IRON_2)}<end_of_turn>")
    text, reward = tok.decode(ids, skip_special_tokens=True), rw.reward(tok, "mrr@5")
    assert reward([text, "Up (2009)"], [[IRON_2], [UP]], completion_ids=[ids, tok.encode("other")]) == [0.5, 1.0]


def test_a_shared_title_stands_for_either_item():
    catalog = rw.Catalog(["Kong (1933)", "Kong (2005)", "Cafe Roma", "Cafe Roma", "Cafe Roma"], retired=[2])
    reward = rw.reward(rw.BaseTokenizer.from_recipe("chat-messages", catalog=catalog, items="bare"), "recall@2")
    answers = ["Kong", "Kong", "Kong (1933)", "1. Nowhere\n2. Cafe Roma", "Cafe Roma", "1. Cafe Roma\n2. Cafe Roma"]
    assert reward(answers, [[0], [1], [1], [4], [3, 4], [3, 4]]) == [1, 1, 0, 1, 0.5, 1]


def test_the_reward_takes_padded_targets_and_can_be_pickled():
    import torch

    reward = pickle.loads(pickle.dumps(rw.reward(chat_tok(), "mrr@2")))
    assert reward.__name__ == "mrr@2"
    assert reward(["Up (2009)"] * 2, torch.tensor([[UP, CATALOG.pad_id], [CATALOG.pad_id] * 2])) == [1.0, 0.0]
    assert reward(["Up (2009)"] * 2, rec_labels=[IRON, UP]) == [0.0, 1.0]


@pytest.mark.parametrize(
    "metric, arguments, message",
    [
        ("ndcg", (), "such as 'ndcg@10'"),
        ("mrr@0", (), "such as 'ndcg@10'"),
        ("mrr@1", (["Up"],), "needs the rows' targets"),
        ("mrr@1", (["Up"], [[0], [1]]), "one answer for each of the 2 rows"),
        ("mrr@1", (["Up"], [["Up"]]), "integer ids"),
        ("mrr@1", (["Up"], [[GENRE]]), "not an item"),
        ("mrr@1", ([[5, 6]], [[0]]), "text or a list of messages"),
    ],
)
def test_a_reward_refuses(metric, arguments, message):
    with pytest.raises(rw.InputError, match=message):
        rw.reward(chat_tok(), metric)(*arguments)


@pytest.mark.parametrize("base", [small_tokenizer, T5, like_llama_2])
def test_text_and_ids_decode_alike_and_keep_the_spacing(base):
    base = base() if callable(base) else pretrained(base)
    text = f'{tagged(UP)}, or ("{tagged(IRON)}") and {tagged(IRON_2)}\'s sequel. "Try" {tagged(UP)} {tagged(AMELIE)}.'
    plain = text.replace("<entity>", "").replace("</entity>", "")
    for style in ("marked", "codes"):
        tok = chat_tok(style, base=base)
        turn = tok.decode_turn(tok.encode(text))
        assert turn.text == rw.data.markup.unescape(plain)
        assert [turn.text[m.start : m.end] for m in turn.mentions] == [CATALOG.name(i) for i in (0, 1, 2, 0, 3)]
        assert tok.decode_turn(written(tok, text)) == tok.decode_turn(tok.decode(tok.encode(text))) == turn


def test_decoding_text_needs_no_tokenizer_and_ids_tell_typed_tokens_apart():
    plain = rw.BaseTokenizer.from_recipe("chat-messages", catalog=CATALOG, items="token")
    assert plain.decode_turn("Try <item_0> or <item_99>.")[1:3] == (
        "Try Up (2009) or <item_99>.",
        (rw.Mention(4, 13, 0),),
    )
    tok = chat_tok("token")
    assert tok.decode_turn(tok.encode(rw.escape("<item_0> </s>") + "<end_of_turn>")) == rw.Turn(
        "assistant", "<item_0> </s>"
    )
    with pytest.raises(rw.InputError, match="one answer"):
        tok.decode_turn(["Try <item_0>"])
