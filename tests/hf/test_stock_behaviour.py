"""What code that was written for a stock tokenizer counts on."""

import dataclasses
import logging

import pytest
import transformers
from datasets.fingerprint import Hasher
from support import BERT, ENTITIES, GPT2, SMOL, pretrained

import recwiz_tok as rw

LONG = "a b c d"


@pytest.fixture
def logged(monkeypatch):
    messages = []
    monkeypatch.setattr(logging.getLogger("transformers.tokenization_utils_base"), "warning", messages.append)
    return messages


def test_input_over_the_limit_warns_once(logged):
    tok = rw.BaseTokenizer(tokenizers={"a": pretrained(BERT)}, model_max_length=5, chat_template="{{ messages }}")
    fingerprint = Hasher.hash(tok)
    for quiet in ({"truncation": True}, {"verbose": False}, {"add_special_tokens": False}):
        tok(LONG, **quiet), tok([LONG, LONG], **quiet), tok(LONG, return_offsets_mapping=True, **quiet)
    assert not logged
    calls = [
        lambda: tok(LONG),
        lambda: tok(["a", LONG], padding=True, return_tensors="np"),
        lambda: tok("a b", "c"),
        lambda: tok.apply_chat_template([{"role": "user", "content": "a"}]),
    ]
    for number, call in enumerate(calls, 1):
        call(), call()
        assert len(logged) == number and logged[-1].startswith("Token indices sequence length is longer")
        assert Hasher.hash(tok) == fingerprint
        tok.deprecation_warnings = {}
    assert all("(6 > 5)" in message and "a_input_ids" in message for message in logged[:3])


def test_it_is_a_fast_tokenizer_to_those_who_ask():
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(BERT), max_entities=1)
    assert isinstance(tok, transformers.PreTrainedTokenizerFast) and tok.vocab == pretrained(BERT).vocab
    assert tok.backend_tokenizer is tok.tokenizers[0].backend_tokenizer
    slow = rw.BaseTokenizer(tokenizers=transformers.ByT5Tokenizer())
    assert not slow.is_fast and not hasattr(slow, "backend_tokenizer") and slow.get_added_vocab()
    text = "<entity>It</entity><entity>a < b</entity>"
    assert rw.BaseTokenizer(**tok.init_kwargs)(text) == tok(text)


def test_training_anew_keeps_the_entities_and_learns_no_tags():
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(BERT), padding_side="left")
    new = tok.train_new_from_iterator([["zorblax <entity>It</entity>"] * 9, "zorblax"], 60)
    assert new("zorblax <entity>It</entity>")["entities"] == [2] and new.tokenize("zorblax") == ["zorblax"]
    assert "<" not in new.get_vocab() and new.padding_side == "left" and len(tok) == len(pretrained(BERT))


def test_a_language_is_ignored_only_where_there_is_none():
    tok = rw.BaseTokenizer(tokenizers=pretrained(BERT))
    assert tok("a", src_lang="en_XX", max_target_length=3) == tok("a")
    tok = rw.BaseTokenizer(tokenizers=transformers.MBartTokenizer())
    with pytest.raises(rw.InputError, match=r"tok\.src_lang = 'ro_RO'"):
        tok("a", src_lang="ro_RO")
    tok.src_lang = "ro_RO"
    assert tok.convert_ids_to_tokens(tok("a", src_lang="ro_RO")["input_ids"])[-1] == "ro_RO"


def test_messages_may_be_objects():
    message = dataclasses.make_dataclass("Message", ["role", "content"])("user", "<entity>It</entity>")
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(SMOL))
    assert tok.apply_chat_template([message]) == tok.apply_chat_template([vars(message)])


def test_with_no_stop_token_generation_tags_say_where_an_answer_ends():
    template = (
        "{% for m in messages %}{{ m.role }}\n{% if m.role == 'user' %}{{ m.content }}{% else %}"
        "{% generation %}{{ m.content }} END{% endgeneration %}{% endif %}{{ '\n' }}{% endfor %}"
    )
    chat = [{"role": role, "content": "hi"} for role in ("user", "assistant") * 2]
    masks = [
        tok.apply_chat_template(chat, chat_template=template, return_assistant_tokens_mask=True)["assistant_masks"]
        for tok in (rw.BaseTokenizer(tokenizers=pretrained(GPT2)), pretrained(GPT2))
    ]
    assert masks[0] == masks[1]
