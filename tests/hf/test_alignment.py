"""`word_ids()` and its kin, against the wrapped tokenizer's own."""

import copy
import pickle
from functools import cache
from itertools import count

import pytest
from support import BERT, ENTITIES, ROBERTA, SMOL, T5, plain_text, pretrained
from transformers import BatchEncoding, ByT5Tokenizer

import recwiz_tok as rw
from recwiz_tok.hf import call

TEXTS = ["I liked <entity>Amélie (2001)</entity> unbelievably<sep>so 千", "hi"]
CALLS = [
    {},
    {"padding": True, "truncation": True, "max_length": 8, "return_tensors": "np"},
    {"padding": "max_length", "max_length": 30, "padding_side": "left", "add_special_tokens": False},
    {"padding": True, "pad_to_multiple_of": 7},
]


@cache
def composite(name):
    return rw.BaseTokenizer(ENTITIES, tokenizers={"a": pretrained(name)})


def columns(result):
    names = ("ids", "tokens", "offsets", "word_ids", "sequence_ids", "attention_mask", "type_ids")
    return [[getattr(encoding, name) for name in names] for encoding in result.encodings]


@pytest.mark.parametrize("name", [ROBERTA, BERT, T5])
def test_they_are_the_primarys_own(name):
    own = pretrained(name)
    plain = [plain_text(text, own)[0] for text in TEXTS]
    for options in CALLS:
        assert columns(composite(name)(TEXTS, **options)) == columns(own(plain, **options))
        assert columns(composite(name)(TEXTS[0], **options)) == columns(own(plain[0], **options))


def test_they_are_made_when_asked_for_and_for_the_call_as_it_was(monkeypatch):
    tok, texts, made = copy.deepcopy(composite(BERT)), ["zorblax"], []
    monkeypatch.setattr(call, "encodings_of", lambda *args, real=call.encodings_of: made.append(1) or real(*args))
    result = tok(texts)
    unpickled, copied = pickle.loads(pickle.dumps(result)), copy.deepcopy(result)
    assert result.is_fast and result.n_sequences == 1 and not made
    assert type(unpickled) is BatchEncoding and unpickled == result
    tok.add_tokens(["zorblax"])
    texts[0] = "other"
    assert result.word_ids() == copied.word_ids() == [None, 0, 0, 0, 0, None] and result.token_to_chars(1) == (0, 1)
    assert len(made) == 2 and pickle.loads(pickle.dumps(result)).word_ids() == result.word_ids()


@pytest.mark.parametrize("pair", [None, "so"])
def test_a_typed_special_token_is_text_in_them(pair):
    result = composite(ROBERTA)("a<sep>" + rw.escape("b </s>") + "<sep>end", pair)
    assert result[0].ids == result["a_input_ids"]
    assert result.tokens()[:9] == ["<s>", "a", "</s>", "b", "Ġ</", "s", ">", "</s>", "end"]
    assert result.token_to_chars(8) == (15, 18) and result.char_to_token(14) == 7


def test_chats_and_overrides_have_them():
    chat = [{"role": "user", "content": "<entity>It</entity>?"}]
    expected = pretrained(SMOL).apply_chat_template([{"role": "user", "content": "It?"}])
    assert columns(composite(SMOL).apply_chat_template(chat)) == columns(expected)

    class Lower(rw.BaseTokenizer):
        def encodes(self, functions, texts, **kwargs):
            return [functions[0](texts[0].lower(), **kwargs)]

    assert columns(Lower(tokenizers=pretrained(T5))("Hi You")) == columns(pretrained(T5)("hi you"))
    assert not rw.BaseTokenizer(tokenizers=ByT5Tokenizer())("a").is_fast


def test_a_hook_that_does_not_repeat_gives_no_wrong_answer():
    tok, numbers = rw.BaseTokenizer(tokenizers=pretrained(BERT)), count()
    tok.preprocess = str.upper
    masked = tok("a b", return_tensors="np")
    masked["input_ids"][:] = 0
    assert masked.word_ids() == [None, 0, 1, None]
    tok.preprocess = lambda text: f"{next(numbers)} {text}"
    with pytest.raises(rw.InputError, match="hooks now give another text"):
        tok("a").word_ids()
