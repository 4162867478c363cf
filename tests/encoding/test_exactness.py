"""The fast path against a naive reference over the wrapped tokenizers' own calls."""

import copy
import random
import warnings
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BERT, ENTITIES, GPT2, PAD, ROBERTA, SIX, SMOL, T5, as_lists, plain_text, pretrained
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers

import recwiz_tok as rw
from recwiz_tok.encoding.backends import giga

pytestmark = pytest.mark.filterwarnings("ignore:max_length", "ignore:`max_length`")

EDGES = [
    "\v",
    "\f",
    " ",
    "  ",
    "\t",
    "\n",
    "\r\n",
    "\xa0",
    "\u3000",
    "\u0301",
    "\u0600",
    "\x00",
    "\x04",
    "'s",
    "'ll",
    "\u200d",
]
WORDS = [
    "User: ",
    "hi",
    "😀",
    "很好",
    "2009",
    "ﬁ",
    "<",
    ">",
    "<mask>",
    "</s>",
    "[SEP]",
    "<|endoftext|>",
    "\u088f's",
    "▁",
]
MARKERS = ["<bos>", "<eos>", "<sep>"]
TAGS = [f"<entity>{pad}{name}{pad}</entity>" for name in [*ENTITIES, "Unknown"] for pad in ("", " ")]
turns = st.lists(st.sampled_from(EDGES + WORDS + MARKERS + TAGS) | st.text(max_size=4), max_size=7).map("".join)
dialogues = st.lists(st.lists(turns, min_size=1, max_size=4), min_size=1, max_size=3)
options = st.fixed_dictionaries(
    {},
    optional={
        "add_special_tokens": st.booleans(),
        "padding": st.sampled_from([True, False, "longest", "max_length", "do_not_pad"]),
        "truncation": st.sampled_from([True, False, "longest_first", "only_first", "do_not_truncate"]),
        "max_length": st.sampled_from([4, 12, 32]),
        "pad_to_multiple_of": st.just(4),
        "padding_side": st.sampled_from(["left", "right"]),
        "return_token_type_ids": st.booleans(),
        "return_attention_mask": st.booleans(),
    },
)


def changed(name, change):
    tokenizer = copy.deepcopy(pretrained(name))
    change(tokenizer, tokenizer.backend_tokenizer)
    return tokenizer


def separator(**flags):
    return lambda tokenizer, _: tokenizer.add_special_tokens({"sep_token": AddedToken("[S]", special=True, **flags)})


def split_on(pattern, normalizer=None):
    def change(_, backend):
        steps = [pre_tokenizers.Split(Regex(pattern), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
        backend.pre_tokenizer, backend.normalizer = pre_tokenizers.Sequence(steps), normalizer

    return change


def component(name, value):
    return lambda _, backend: setattr(backend, name, value)


VARIANTS = {
    "lstrip": (GPT2, separator(lstrip=True)),
    "rstrip": (GPT2, separator(rstrip=True)),
    "single-word": (BERT, separator(single_word=True)),
    "normalized": (T5, separator(normalized=True)),
    "overlapping": (ROBERTA, lambda tokenizer, _: tokenizer.add_tokens(["i</", "s>U", "hi hi"])),
    "no-separator": (GPT2, lambda tokenizer, _: setattr(tokenizer, "eos_token", None)),
    "prefix-space": (GPT2, component("pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True))),
    "metaspace-first": (T5, component("pre_tokenizer", pre_tokenizers.Metaspace(prepend_scheme="first", split=False))),
    "strip": (BERT, component("normalizer", normalizers.Sequence([normalizers.Strip(), normalizers.Prepend("x")]))),
    "llama3": (SMOL, split_on(giga.CHECKED_PATTERNS[0])),
    "qwen2": (GPT2, split_on(giga.CHECKED_PATTERNS[1], normalizers.NFC())),
    "backslash": (GPT2, lambda tokenizer, _: tokenizer.add_special_tokens({"sep_token": "\\1\\g<0>"})),
}


@cache
def pair(name):
    """A wrapped tokenizer and its composite. Examples share them, so that the memo fills."""
    own = changed(*VARIANTS[name]) if name in VARIANTS else copy.deepcopy(pretrained(name))
    own.model_max_length = 24
    return own, rw.BaseTokenizer(ENTITIES, tokenizers=own, on_unknown="ignore")


def reference(own, texts, kwargs):
    plain, entities = zip(*(plain_text(text, own) for text in texts), strict=True)
    if kwargs.get("padding", False) not in (False, "do_not_pad"):
        entities = [ids + [PAD] * (max(map(len, entities)) - len(ids)) for ids in entities]
    return {**own(list(plain), verbose=False, **kwargs), "entities": list(entities)}


def contexts(dialogues):
    return ["<sep>".join(turns[: end + 1]) for turns in dialogues for end in range(len(turns))]


@pytest.mark.parametrize("name", [*SIX, *VARIANTS])
@given(dialogues, options, st.sampled_from(["left", "right"]))
@settings(max_examples=80)
def test_single_batch_and_prepared_equal_the_reference(name, dialogues, kwargs, side):
    own, tok = pair(name)
    if own.truncation_side != side and random.Random(repr(dialogues)).random() < 0.1:
        own.truncation_side = tok.truncation_side = side
    texts = contexts(dialogues)
    expected = reference(own, texts, kwargs)
    for _ in range(2):
        assert dict(tok(texts, **kwargs)) == expected
    assert dict(tok(texts[-1], **kwargs)) == {key: rows[0] for key, rows in reference(own, texts[-1:], kwargs).items()}

    data = tok.prepare(dialogues, examples="every-turn", **kwargs)
    if kwargs.get("padding") in (True, "longest"):
        assert data.batches(len(texts), return_tensors=None)[0] == expected
        assert as_lists(tok(texts, return_tensors="np", **kwargs)) == expected
    elif "pad_to_multiple_of" not in kwargs and "padding" not in kwargs:
        assert list(data) == [{key: rows[row] for key, rows in expected.items()} for row in range(len(texts))]


def noisy_turns(count):
    choose = random.Random(0)
    pieces = EDGES + WORDS + TAGS + [" film ", " good", "I "] * 8
    return [
        "".join(choose.choice(pieces) if choose.random() < 0.9 else chr(choose.randrange(0xD7FF)) for _ in range(12))
        for _ in range(count)
    ]


@pytest.mark.parametrize("name", [*SIX, *VARIANTS])
def test_batches_large_enough_for_the_word_memo(name):
    own, tok = pair(name)
    texts = noisy_turns(1500)
    assert dict(tok(texts)) == reference(own, texts, {})


@pytest.mark.parametrize("name", [GPT2, SMOL, "llama3", "qwen2"])
def test_gigatoken_serves_and_agrees_across_unicode(name):
    own, tok = pair(name)
    assert tok.pipeline().engine.streams[0].codec.uses_gigatoken
    codes = [*range(0xD800), *range(0xE000, 0x10000), *range(0x1F000, 0x1FB00), *range(0x10000, 0x40000, 61)]
    texts = ["".join(f"{c}'s {c}{c}1 \n{c}" for c in map(chr, codes[at : at + 4])) for at in range(0, len(codes), 4)]
    assert tok(texts)["input_ids"] == own(texts, verbose=False)["input_ids"]


@pytest.mark.parametrize("name", [*SIX, "lstrip", "no-separator", "metaspace-first"])
@given(dialogues, st.sampled_from([None, 6, 16]), st.sampled_from(["left", "right"]))
def test_spans_are_the_tokens_that_overlap_each_mention(name, dialogues, limit, padding_side):
    own, tok = pair(name)
    kwargs = {"padding": True, "padding_side": padding_side, "truncation": bool(limit), "max_length": limit}
    texts = contexts(dialogues)
    got = tok(texts, return_entity_spans=True, **kwargs)
    assert got["input_ids"] == reference(own, texts, kwargs)["input_ids"]
    data = tok.prepare(dialogues, examples="every-turn", return_entity_spans=True, **kwargs)
    assert data.batches(len(texts), return_tensors=None)[0] == dict(got)
    # Asking for offsets goes through the wrapped tokenizer's own call.
    assert (
        tok(texts, return_entity_spans=True, return_offsets_mapping=True, **kwargs)["entity_spans"]
        == got["entity_spans"]
    )

    for text, ids, mask, spans in zip(texts, got["input_ids"], got["attention_mask"], got["entity_spans"], strict=True):
        parts = text.replace("</entity>", "<entity>").split("<entity>")
        parts[1::2] = [name.strip(" ") for name in parts[1::2]]
        whole = own(plain_text(text, own)[0], add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        known = [at for at in range(1, len(parts), 2) if parts[at] in ENTITIES]
        for at, (start, end) in zip(known, spans, strict=False):
            first = len(plain_text("".join(parts[:at]), own)[0])
            tokens = zip(whole["input_ids"], whole["offset_mapping"], strict=True)
            wanted = [token for token, (a, b) in tokens if b > first and a < first + len(parts[at])]
            if start < 0:
                assert limit and end == -1 and sum(mask) == limit
            else:
                assert ids[start:end] == wanted
        assert all(span == [-1, -1] for span in spans[len(known) :])


def test_dropout_is_never_memoised():
    tok = rw.BaseTokenizer(tokenizers=changed(GPT2, lambda _, backend: setattr(backend.model, "dropout", 0.3)))
    rows = tok(["a recommendation<sep>something wonderful"] * 30)["input_ids"]
    assert len(set(map(tuple, rows))) > 10


@pytest.mark.parametrize("name", [*SIX, "metaspace-first"])
def test_typed_specials_stay_text(name):
    own, tok = pair(name)
    typed = f"I <3 <sep> <entity>It</entity> {' '.join(own.all_special_tokens[:6])} ＜/s＞ <\x01/s> \ufdd0\ufde7 ok"
    controls = set(own.all_special_ids) - {own.unk_token_id} | {own.sep_token_id or own.eos_token_id}
    with warnings.catch_warnings(action="error"):
        escaped = tok(f"User: {rw.escape(typed)}<sep>System: <entity>It</entity>", add_special_tokens=False)
    assert escaped["entities"] == [2]
    assert [i for i in escaped["input_ids"] if i in controls] == [own.sep_token_id or own.eos_token_id]
    if name in (GPT2, ROBERTA):
        assert typed in tok.decode(escaped["input_ids"])

    dialogue = rw.Dialogue([rw.Turn("user", typed), rw.Turn("assistant", "It", [rw.Mention(0, 2, 2)])])
    row = tok.prepare([dialogue], add_special_tokens=False, return_entity_spans=True)[0]
    assert row["input_ids"] == escaped["input_ids"]
    assert tok.decode(row["input_ids"][slice(*row["entity_spans"][0])]).strip().lower() == "it"
    paired = tok(rw.escape(typed), "x", add_special_tokens=False)["input_ids"]
    assert not controls & set(paired)
