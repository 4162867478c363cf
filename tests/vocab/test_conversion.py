import copy
import pickle
import unicodedata
from itertools import product

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor
from support import T5

from recwiz_tok import InputError
from recwiz_tok.vocab import from_sentencepiece, train_sentencepiece

SYMBOLS = ["<movie>", "<entity>", "</entity>", "<sep>", "[CTL]", "<s>", "</s>", "<unk>", "<pad>", "<0x41>"]
PROBES = [
    f"{before}{left}{symbol}{right}{after}"
    for symbol, left, right in product(SYMBOLS, ["", " ", "  "], ["", " ", "  "])
    for before, after in product(["", "I like", "<movie>"], ["", "a lot.", symbol])
]
DECOMPOSED = unicodedata.normalize("NFD", "Việt")
FAST_FAULTS = [
    ({"treat_whitespace_as_suffix": True}, "after a word"),
    ({"model_type": "word"}, "word or character"),
    ({"model_type": "char"}, "word or character"),
    ({"user_defined_symbols": ("<movie>", "＜ｘ＞")}, "changes its symbol"),
]


def both_forms(tokenizer, folder):
    tokenizer.save_pretrained(folder)
    return tokenizer, type(tokenizer).from_pretrained(folder)


@pytest.fixture(scope="module", params=["unigram", "bpe"])
def redial_model(request, redial_messages, tmp_path_factory):
    return train_sentencepiece(
        redial_messages,
        vocab_size=4000,
        model_path=tmp_path_factory.mktemp("redial") / f"{request.param}.model",
        model_type=request.param,
        user_defined_symbols=SYMBOLS[:3],
        control_symbols=SYMBOLS[3:5],
    )


def test_no_difference_on_redial(redial_model, redial_messages, tmp_path):
    texts = redial_messages + PROBES
    expected = SentencePieceProcessor(model_file=redial_model).Encode(texts)
    for tokenizer in both_forms(from_sentencepiece(redial_model), tmp_path):
        assert tokenizer(texts)["input_ids"] == expected


def test_the_fast_form_differs_on_redial_only_in_unigram_ties(redial_model, redial_messages, tmp_path):
    texts = redial_messages + PROBES
    expected = SentencePieceProcessor(model_file=redial_model).Encode(texts)
    for tokenizer in both_forms(from_sentencepiece(redial_model, fast=True), tmp_path):
        differences = [pair for pair in zip(tokenizer(texts)["input_ids"], expected, strict=True) if pair[0] != pair[1]]
        print(f"{len(differences)} of {len(texts)} texts differ")
        assert all(sorted(ours) == sorted(theirs) for ours, theirs in differences)
        assert len(differences) <= (0 if redial_model.endswith("bpe.model") else 50)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize(
    "options",
    [{}, {"byte_fallback": True}, {"add_dummy_prefix": False}, {"normalization_rule_name": "identity"}],
    ids=str,
)
def test_symbols_at_every_position(options, model_type, fast, small_model, tmp_path):
    path, texts = small_model(model_type=model_type, **options), [*PROBES, DECOMPOSED, "", " ", "日本 é"]
    for tokenizer in both_forms(from_sentencepiece(path, fast=fast), tmp_path):
        assert tokenizer.is_fast == fast
        assert tokenizer(texts)["input_ids"] == SentencePieceProcessor(model_file=path).Encode(texts)


@pytest.mark.parametrize(("options", "reason"), FAST_FAULTS)
def test_models_with_no_fast_form_are_still_exact(options, reason, small_model, sample_texts):
    path, texts = small_model(**options), [*PROBES, *sample_texts, "a＜ｘ＞b <x>"]
    assert from_sentencepiece(path)(texts)["input_ids"] == SentencePieceProcessor(model_file=path).Encode(texts)
    with pytest.raises(InputError, match=reason):
        from_sentencepiece(path, fast=True)


@pytest.fixture(scope="module")
def t5():
    path = hf_hub_download(T5, "spiece.model")
    return from_sentencepiece(path), SentencePieceProcessor(model_file=path)


@given(st.lists(st.text() | st.sampled_from([*SYMBOLS, " ", DECOMPOSED, "ﬁ\u0301"])).map("".join))
def test_any_text_on_a_published_model(t5, text):
    tokenizer, processor = t5
    ids = tokenizer.encode(text)
    assert ids == processor.Encode(text) == tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text))
    if tokenizer.unk_token_id not in ids:
        assert tokenizer.decode(ids) == processor.Decode(ids)


@pytest.mark.parametrize("fast", [False, True])
def test_user_symbols_are_text_and_control_symbols_are_special(fast, small_model, tmp_path):
    for tokenizer in both_forms(from_sentencepiece(small_model(), match_control_symbols=True, fast=fast), tmp_path):
        assert set(tokenizer.all_special_tokens) == {"<unk>", "<s>", "</s>", "<pad>", "<sep>", "[CTL]"}
        assert tokenizer.sep_token == "<sep>"
        assert tokenizer.tokenize("<movie>s[CTL]</s>") == ["▁", "<movie>", "s", "[CTL]", "</s>"]
        ids = tokenizer.encode("I like <movie> <sep> a lot</s>")
        assert tokenizer.decode(ids) == "I like <movie><sep> a lot</s>"
        assert tokenizer.decode(ids, skip_special_tokens=True) == "I like <movie> a lot"
        assert tokenizer.eos_token_id not in tokenizer.encode("</s>", split_special_tokens=True)


def test_symbols_are_read_from_the_pieces(small_model, tmp_path):
    from recwiz_tok.vocab.spm_files import read_model

    model = read_model(small_model())
    model.trainer_spec.ClearField("user_defined_symbols")
    model.trainer_spec.ClearField("control_symbols")
    (tmp_path / "m").write_bytes(model.SerializeToString())
    for fast in (False, True):
        tokenizer = from_sentencepiece(tmp_path / "m", fast=fast)
        assert tokenizer.tokenize("<movie>s") == ["▁", "<movie>", "s"]
        assert "[CTL]" in tokenizer.all_special_tokens


def test_offsets_count_characters_of_the_original(small_model):
    tokenizer = from_sentencepiece(small_model(byte_fallback=True), match_control_symbols=True)
    text = "😀<movie></s>ﬁ  I"
    encoded = tokenizer(text, return_offsets_mapping=True)
    spans = [text[start:end] for start, end in encoded["offset_mapping"]]
    assert spans[:7] == ["", "😀", "😀", "😀", "😀", "<movie>", "</s>"]
    assert "".join(spans[7:]) == "ﬁ  I"
    assert encoded["input_ids"] == tokenizer.encode(text)


def test_added_tokens_survive_copying_and_saving(small_model, tmp_path):
    tokenizer = from_sentencepiece(small_model())
    size, before = len(tokenizer), tokenizer.encode("<movie>s")
    assert tokenizer.add_tokens(["<movie>", "<item>", "<item>"]) == 1
    for other in (*both_forms(tokenizer, tmp_path), copy.deepcopy(tokenizer), pickle.loads(pickle.dumps(tokenizer))):
        assert (len(other), other.encode("<item>"), other.encode("<movie>s")) == (size + 1, [size], before)
        assert other.decode([size], skip_special_tokens=True) == "<item>"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"", "no pieces"),
        (b'{"a": 1}', "not a SentencePiece"),
        (b"\n\x03\n\x01a", "not a usable"),
    ],
)
def test_a_bad_file(content, message, tmp_path):
    if content is not None:
        (tmp_path / "bad.model").write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        from_sentencepiece(tmp_path / "bad.model")
    assert "bad.model" in str(caught.value)
