"""The call options of the classes here, against `tokenizers` holding the same vocabulary."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken

from recwiz_tok import InputError
from recwiz_tok.vocab import with_command_tokens, word_tokenizer

ADDED = [AddedToken("<r>", rstrip=True), AddedToken("ab", single_word=True), "<x>", "<x>>"]
words = st.lists(st.sampled_from(["a", "b", "c ", " ", " d", "[MASK]", "[SEP]", "<r>", "<x>", ">", "é"]), min_size=1)
texts = words.map(lambda parts: "e " + "".join(parts))
EVERYTHING = dict.fromkeys(
    ["return_offsets_mapping", "return_token_type_ids", "return_special_tokens_mask", "return_length"], True
)


@pytest.fixture(scope="module")
def twins():
    fast = word_tokenizer(["a b c d e é > [ ] SEP MASK"])
    layered = with_command_tokens(fast)
    fast.add_tokens(list(layered.added_tokens_decoder.values()), special_tokens=True)
    fast.pad_token = layered.pad_token
    for tokenizer in (fast, layered):
        tokenizer.add_tokens(ADDED)
    assert fast.get_vocab() == layered.get_vocab()
    return fast, layered


def assert_same(twins, *args, side="right", **options):
    for tokenizer in twins:
        tokenizer.truncation_side = side
    expected, actual = (dict(tokenizer(*args, **EVERYTHING, **options)) for tokenizer in twins)
    assert actual == expected


@given(
    st.lists(texts, min_size=1, max_size=3),
    st.sampled_from([False, "longest", "max_length"]),
    st.sampled_from(["left", "right"]),
    st.integers(1, 3),
    st.integers(0, 2),
    st.booleans(),
)
def test_batches_pad_truncate_and_overflow(twins, batch, padding, side, size, stride, overflow):
    options = {"max_length": 3 * size, "stride": stride, "pad_to_multiple_of": 3, "padding_side": side}
    assert_same(
        twins, batch, side=side, padding=padding, truncation=True, return_overflowing_tokens=overflow, **options
    )


@given(texts, texts, st.integers(2, 12), st.sampled_from(["left", "right"]))
def test_pairs(twins, first, second, limit, side):
    assert_same(twins, first, second, side=side, truncation=True, max_length=limit)
    assert_same(twins, [(first, second)], side=side)
    options = {"side": side, "max_length": limit, "return_overflowing_tokens": True}
    assert_same(twins, ["a"], [second], truncation="only_second", **options)
    assert_same(twins, [first], ["a"], truncation="only_first", **options)


@given(st.lists(texts, min_size=1, max_size=3), st.booleans())
def test_single_texts_and_split_words(twins, batch, split):
    assert_same(twins, batch[0])
    assert_same(twins, batch, is_split_into_words=True)
    assert_same(twins, [batch, batch[:1]], is_split_into_words=True, padding=True)
    assert_same(twins, batch[0].replace("[MASK]", ""), split_special_tokens=split)


def test_tensors_and_empty_input(twins):
    layered = twins[1]
    assert layered("a b", return_tensors="np", return_offsets_mapping=True)["offset_mapping"].shape == (1, 2, 2)
    assert layered([])["input_ids"] == layered("")["input_ids"] == []


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ([[1, 2]], {}, "row 0"),
        ([["a"], ["a", "b"]], {}, "a list as long as text"),
        (["a b c"], {"truncation": "only_second", "max_length": 2}, "cannot bring"),
        (["a b c"], {"truncation": True, "max_length": 2, "stride": 2, "return_overflowing_tokens": True}, "stride"),
    ],
)
def test_bad_calls(twins, args, options, message):
    with pytest.raises(InputError, match=message):
        twins[1](*args, **options)
