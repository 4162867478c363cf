"""The composite tokenizer's interface, one test for each way in which it must behave."""

import copy
import json
import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import BERT, ENTITIES, GPT2, PAD, ROBERTA, T5, as_lists, pretrained
from tokenizers import normalizers
from transformers import ByT5Tokenizer

import recwiz_tok as rw
from recwiz_tok.encoding import turn_cache as memo

TEXTS = ["User: I liked <entity>Up (2009)</entity><sep>System: try <entity>It</entity>", "User: hi"]


def composite(*names, **kwargs):
    return rw.BaseTokenizer(ENTITIES, tokenizers=[pretrained(name) for name in names], **kwargs)


@pytest.fixture(scope="module")
def tok():
    return composite(ROBERTA)


@pytest.fixture(scope="module")
def two():
    return rw.BaseTokenizer(ENTITIES, tokenizers={"context": pretrained(GPT2), "prompt": pretrained(BERT)})


def test_recorded_recwizard_outputs(data):
    reference = json.loads((data / "reference/recwizard.json").read_text("utf-8"))

    def wrapped(spec):
        if "name" not in spec:
            return {name: wrapped(inner) for name, inner in spec.items()}
        tokenizer = copy.deepcopy(pretrained(spec["name"]))
        tokenizer.truncation_side = spec["truncation_side"]
        tokenizer.add_special_tokens(spec["add_special_tokens"])
        return tokenizer

    made = {}
    for case in reference["cases"]:
        if (key := json.dumps(case["tokenizers"])) not in made:
            made[key] = rw.BaseTokenizer(
                reference["entity2id"], None, None, wrapped(case["tokenizers"]), on_unknown="ignore"
            )
        got = made[key](case["text"], **case["kwargs"])
        assert {key: got[key] for key in case["expected"]} == case["expected"]
    assert len(reference["cases"]) == 67


def test_keys_of_several_tokenizers(two):
    assert set(two("a")) == {
        "context_input_ids", "context_attention_mask", "prompt_input_ids", "prompt_token_type_ids",
        "prompt_attention_mask", "entities",
    } == set(two.model_input_names)  # fmt: skip
    listed = composite(GPT2, ROBERTA)("a<sep>b")
    assert listed["input_ids"] == pretrained(GPT2)("a<|endoftext|>b")["input_ids"]
    assert listed["tokenizer1_input_ids"] == pretrained(ROBERTA)("a</s>b")["input_ids"]
    assert two.tokenizers["prompt"] is two.tokenizers[1]


@pytest.mark.parametrize("kind, dtype", [("pt", torch.int64), ("np", np.int64)])
@pytest.mark.parametrize("padding", [True, "longest", "max_length"])
def test_entities_are_shaped_like_the_ids(tok, padding, kind, dtype):
    batch = tok(TEXTS, padding=padding, return_tensors=kind)
    assert batch["entities"].tolist() == [[0, 2], [PAD, PAD]]
    assert all(value.dtype == dtype for value in batch.values())
    assert tok(TEXTS[1], padding=padding, return_tensors=kind)["entities"].shape == (1, 0)
    assert tok(TEXTS[0], return_tensors=kind)["entities"].tolist() == [[0, 2]]


def test_each_tokenizer_keeps_its_own_limit_and_sides(two):
    own = copy.deepcopy(two)
    own.tokenizers[0].model_max_length, own.tokenizers[0].truncation_side, own.padding_side = 5, "left", "left"
    batch = own(TEXTS, truncation=True, padding=True)
    assert batch["context_input_ids"][0] == two(TEXTS[0])["context_input_ids"][-5:]
    assert batch["context_attention_mask"][1] == [0, 0, 1, 1, 1]
    assert batch["prompt_input_ids"] == two(TEXTS, padding=True)["prompt_input_ids"]
    by_name = two(TEXTS[0], truncation=True, max_length={"context": 3, "prompt": 6})
    assert (len(by_name["context_input_ids"]), len(by_name["prompt_input_ids"]), by_name["entities"]) == (3, 6, [0, 2])


def test_max_entities_keeps_the_latest(tok):
    assert tok(TEXTS, max_entities=1)["entities"] == [[2], []]
    assert tok(TEXTS[0], max_entities=0)["entities"] == []
    wide = tok(
        TEXTS, max_entities=3, padding="max_length", max_length=20, return_entity_spans=True, return_tensors="np"
    )
    assert wide["entities"].tolist() == [[0, 2, PAD], [PAD] * 3] and wide["entity_spans"].shape == (2, 3, 2)
    assert composite(GPT2, max_entities=1)(TEXTS[0])["entities"] == [2]


def test_a_mention_that_is_partly_cut_has_no_span(tok):
    assert tok(TEXTS[0], return_entity_spans=True)["entity_spans"] == [[5, 9], [13, 14]]
    assert tok(TEXTS[0], max_length=8, truncation=True, return_entity_spans=True)["entity_spans"] == [[-1, -1]] * 2


def test_unknown_names():
    tok = composite(GPT2)
    with pytest.warns(rw.UnknownEntityWarning, match="Nope") as caught:
        for _ in range(2):
            got = tok(["a <entity>Nope</entity>", "<entity>No</entity> <entity>It</entity>"])
    assert len(caught) == 1 and got["entities"] == [[], [2]] and tok.decode(got["input_ids"][0]) == "a Nope"
    tok.on_unknown = "error"
    with pytest.raises(rw.InputError, match="row 1: 'Nope'"):
        tok(["a", "b<sep><entity>Nope</entity>"])


def test_pairs(tok):
    first, second = "see <entity>It</entity>", "<entity>Up (2009)</entity><sep>ok"
    got = tok(first, second, return_entity_spans=True)
    assert got["input_ids"] == pretrained(ROBERTA)("see It", "Up (2009)</s>ok")["input_ids"]
    assert [tok.decode(got["input_ids"][a:b]) for a, b in got["entity_spans"]] == [" It", "Up (2009)"]
    assert got["entities"] == [2, 0]
    assert tok([first], [second]) == tok([(first, second)]) == tok.batch_encode_plus([(first, second)])
    assert tok(first, text_target=second)["labels"] == tok.encode(second)


def test_overflow_rows_each_have_entities(two):
    got = two(
        TEXTS,
        max_length=6,
        stride=1,
        truncation=True,
        padding=True,
        return_overflowing_tokens=True,
        return_entity_spans=True,
    )
    for prefix, key in (("context_", "entities"), ("prompt_", "prompt_entities")):
        mapping = got[f"{prefix}overflow_to_sample_mapping"]
        assert len(got[f"{prefix}input_ids"]) == len(got[f"{prefix}entity_spans"]) == len(mapping) > 2
        assert got[key] == [[[0, 2], [PAD, PAD]][row] for row in mapping]


def test_pre_split_words():
    tok, words = composite(BERT), ["I", "liked", "<entity>Up", "(2009)</entity>", "<sep>", "ok"]
    got = tok(words, is_split_into_words=True, return_entity_spans=True)
    expected = pretrained(BERT)(["I", "liked", "Up", "(2009)", "[SEP]", "ok"], is_split_into_words=True)
    assert (got["input_ids"], got.word_ids()) == (expected["input_ids"], expected.word_ids())
    assert (got["entities"], got["entity_spans"]) == ([0], [[3, 7]])
    assert tok([words, ["a"]], is_split_into_words=True)["entities"] == [[0], []]


@pytest.mark.parametrize(
    "text, message",
    [
        ("a<sep>b <entity>It", "row 1, position 8: <entity> is never closed"),
        ("<entity>a<entity>It</entity></entity>", "row 1, position 9: <entity> inside"),
        ("ab</entity>", "row 1, position 2: </entity> closes nothing"),
        ("a\ud800", "surrogate"),
    ],
)
@pytest.mark.parametrize("kwargs", [{}, {"return_entity_spans": True}, {"return_offsets_mapping": True}])
def test_malformed_text_is_named(tok, two, text, message, kwargs):
    for tokenizer in (tok, two):
        with pytest.raises(rw.InputError, match=message):
            tokenizer(["fine", text], **kwargs)


def test_a_tag_cannot_be_closed_by_the_next_text(tok):
    with pytest.raises(rw.InputError, match="row 0"):
        tok(["<entity>It", "</entity>"])


def test_empty_things(tok):
    assert dict(tok([])) == {"input_ids": [], "attention_mask": [], "entities": []}
    assert tok([], padding=True, return_tensors="np")["input_ids"].shape == (0, 0)
    for table in ({}, None):
        bare = rw.BaseTokenizer(table, tokenizers=pretrained(GPT2), on_unknown="ignore")
        assert bare(TEXTS, padding=True)["entities"] == [[], []] and bare.pad_entity_id == 0
        assert bare(TEXTS[0])["input_ids"] == bare(TEXTS)["input_ids"][0]


def test_no_tokenizers():
    tok = rw.BaseTokenizer(id2entity={"0": "Up (2009)", "2": "It"})
    assert tok.entity2id == {"Up (2009)": 0, "It": 2} and (tok.pad_entity_id, tok.num_entities) == (3, 4)
    assert dict(tok(TEXTS[0])) == {"raw_text": "User: I liked Up (2009)<sep>System: try It", "entities": [0, 2]}
    assert tok(TEXTS, padding=True, return_tensors="pt")["entities"].tolist() == [[0, 2], [3, 3]]
    assert tok.prepare([TEXTS])[0] == {"entities": [0, 2]}


def test_the_primary_answers_for_the_vocabulary(two):
    gpt2 = pretrained(GPT2)
    assert (len(two), two.pad_token, two.pad_token_id, two.unk_token) == (len(gpt2), "<pad>", 50257, gpt2.unk_token)
    assert two.get_vocab() == gpt2.get_vocab() and two.get_added_vocab() == gpt2.get_added_vocab()
    assert two.tokenize("a <entity>It</entity><sep>") == ["a", "ĠIt", "<|endoftext|>"]
    assert two.batch_decode([two.encode("a b")]) == ["a b"] and two._convert_id_to_token(64) == "a"
    assert (two.vocab_size, two.num_entities) == (len(ENTITIES), PAD + 1)
    assert two.decode_entities(two(TEXTS, padding=True, return_tensors="pt")["entities"]) == [["Up (2009)", "It"], []]


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda tok: rw.BaseTokenizer(ENTITIES, pad_entity_id=2), "pad id 2 is the id of 'It'"),
        (lambda tok: rw.BaseTokenizer(ENTITIES, max_lenght=3), "max_lenght"),
        (lambda tok: rw.BaseTokenizer(ENTITIES, tokenizers="gpt2"), "transformers tokenizers"),
        (lambda tok: rw.BaseTokenizer(ENTITIES, on_unknown="drop"), "on_unknown"),
        (lambda tok: tok("a", paddin=True), "paddin"),
        (lambda tok: tok("a", padding="yes"), "padding="),
        (lambda tok: tok("a", return_tensors="tf"), "return_tensors"),
        (lambda tok: tok("a", max_length={"context": 3}), "max_length names"),
        (lambda tok: tok("a", max_length=2, truncation=True), "no room"),
        (lambda tok: tok(TEXTS, return_tensors="pt"), "padding=True"),
        (lambda tok: tok(["a", None]), "expected a string"),
        (lambda tok: tok.prepare([["a"]], stride=2), "stride"),
        (lambda tok: tok.prepare([["a"]], examples="all"), "not one of dialogue"),
        (lambda tok: tok.decode_entities([99]), "99"),
    ],
)
def test_an_option_is_honoured_or_refused(tok, attempt, message):
    with pytest.raises(rw.InputError, match=message):
        attempt(tok)


def test_padding_needs_a_pad_token():
    tok = composite(GPT2)
    tok.pad_token = None
    data = tok.prepare([["a"], ["a b"]])
    assert data[1]["input_ids"] == [64, 275]
    for attempt in (lambda: tok(TEXTS, padding=True), lambda: next(data.batches(2))):
        with pytest.raises(rw.InputError, match="no pad token"):
            attempt()
    tok.pad_token = tok.eos_token
    assert tok(["a", "a b"], padding=True)["input_ids"][0] == [64, 50256]


def test_the_callers_tokenizer_is_never_changed():
    own = copy.deepcopy(pretrained(GPT2))
    before = own.backend_tokenizer.to_str(), own.padding_side
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=own, padding_side="left")
    tok.add_tokens(["zzzz"])
    tok("a", "b", padding=True, truncation=True)
    rw.BaseTokenizer.from_recipe("unicrs-rec", tokenizers={"context": own})
    assert (own.backend_tokenizer.to_str(), own.padding_side) == before and own.model_max_length == 1024


@pytest.mark.parametrize("name", [GPT2, BERT])
@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.add_tokens(["zorblax"]),
        lambda t: t.add_tokens(["x"]),
        lambda t: t.add_special_tokens({"sep_token": "[NEW]"}),
        lambda t: setattr(t, "model_max_length", 4),
        lambda t: setattr(t.backend_tokenizer, "normalizer", normalizers.Replace("z", "q")),
    ],
)
def test_a_change_to_a_wrapped_tokenizer_shows_in_the_next_call(name, change):
    tok, texts = composite(name), ["a zorblax<sep>b", "a zorblax<sep>b c"]
    held = tok.tokenizers[0]
    before = [tok(texts, truncation=True)["input_ids"] for _ in range(2)][-1]
    change(held)
    expected = held([text.replace("<sep>", held.sep_token or held.eos_token) for text in texts], truncation=True)
    assert tok(texts, truncation=True)["input_ids"] == expected["input_ids"] != before


def test_threads_share_a_tokenizer_while_its_memo_overflows(two, monkeypatch):
    monkeypatch.setattr(memo, "MAX_BYTES", 20_000)
    choose = random.Random(0)
    jobs = [
        (
            ["<sep>".join(f"turn {choose.randrange(99)} <entity>It</entity>" for _ in range(4)) for _ in range(8)],
            {"max_length": choose.choice([5, 9, 30]), "truncation": True, "padding": True, "return_length": job % 2},
        )
        for job in range(300)
    ]
    expected = [dict(two(texts, **kwargs)) for texts, kwargs in jobs]
    fresh = pickle.loads(pickle.dumps(two))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: dict(fresh(job[0], **job[1])), jobs)) == expected
    assert fresh.pipeline().engine.turn_cache.size < 10 * memo.MAX_BYTES


def test_a_slow_tokenizer():
    slow = ByT5Tokenizer()
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=[slow, pretrained(T5)])
    got = tok(TEXTS, padding=True)
    assert (
        got["input_ids"] == slow(["User: I liked Up (2009)</s>System: try It", "User: hi"], padding=True)["input_ids"]
    )
    assert as_lists(next(tok.prepare([[text] for text in TEXTS]).batches(2))) == dict(got)
    typed = tok.prepare([rw.Dialogue([rw.Turn("user", "</s>"), rw.Turn("assistant", "b")])])[0]["input_ids"]
    assert typed == [byte + 3 for byte in b"User: </s>"] + [1] + [byte + 3 for byte in b"System: b"] + [1]


def test_a_composite_inside_another(two):
    outer = rw.BaseTokenizer({"It": 5, "Up (2009)": 6}, tokenizers={"inner": two, "own": pretrained(T5)})
    with warnings.catch_warnings(action="error"):
        got = outer(TEXTS, padding=True)
    inner = two(TEXTS, padding=True)
    assert got["entities"] == [[6, 5], [7, 7]] and "own_input_ids" in got
    assert all(got[f"inner_{key}"] == inner[key] for key in inner.keys() - {"entities"})
    assert as_lists(next(outer.prepare([[text] for text in TEXTS]).batches(2))) == dict(got)
    assert dict(outer.pad([outer(text) for text in TEXTS])) == dict(got)
    assert outer.encode(TEXTS[1]) == two.encode(TEXTS[1])


def test_linking_untagged_text(tmp_path):
    catalog = rw.Catalog(["The Matrix (1999)", "Toy Story (1995)", "Alien (1979)"])
    tok = rw.BaseTokenizer(catalog=catalog, tokenizers=pretrained(GPT2), link=True)
    turns = ["User: I loved the matrix and <entity>Alien (1979)</entity>", "System: Have you seen Toy Story?"]
    got = tok("<sep>".join(turns), return_entity_spans=True)
    assert got["entities"] == [0, 2, 1]
    assert (
        tok.decode(got["input_ids"])
        == "User: I loved the matrix and Alien (1979)<|endoftext|>System: Have you seen Toy Story?"
    )
    assert tok.decode(got["input_ids"][slice(*got["entity_spans"][2])]) == " Toy Story"
    assert tok.prepare([turns], return_entity_spans=True)[0] == dict(got)
    plain = rw.Dialogue([rw.Turn("user", "I loved the matrix"), rw.Turn("assistant", "Have you seen Toy Story?")])
    row = tok.prepare([plain], examples="recommend")[0]
    assert (row["entities"], row["targets"]) == ([0], [1])
    tok.save_pretrained(tmp_path)
    assert rw.BaseTokenizer.from_pretrained(tmp_path)(turns[0])["entities"] == [0, 2]


def test_fuzzed_markup_gives_only_our_errors(tok):
    choose = random.Random(0)
    pieces = [
        "<entity>",
        "</entity>",
        "<entity",
        "entity>",
        "<sep>",
        "It",
        " ",
        "<",
        "\ufdd0",
        "\ufde7",
        "\ufde9",
        "9",
        "\x00\x1e",
    ]
    outcomes = set()
    with warnings.catch_warnings(action="ignore"):
        for _ in range(3000):
            texts = ["".join(choose.choices(pieces, k=choose.randrange(7))) for _ in range(2)]
            try:
                assert tok(texts)["input_ids"] == [tok(text)["input_ids"] for text in texts]
                outcomes.add("encoded")
            except rw.InputError:
                outcomes.add("refused")
            assert tok.decode(tok.encode(rw.escape(texts[0]), add_special_tokens=False)) == texts[0]
    assert outcomes == {"encoded", "refused"}
