"""`escape` with special tokens of any spelling, and wherever its result may go."""

import copy

import pytest
from support import BERT, ENTITIES, GPT2, SMOL, pretrained

import recwiz_tok as rw


def with_specials(name, *tokens):
    tokenizer = copy.deepcopy(pretrained(name))
    tokenizer.add_special_tokens({"extra_special_tokens": list(tokens)})
    return tokenizer


@pytest.mark.parametrize("token", ["STOP", "§", "。end", "\nHuman:", "~~"])
def test_every_wrapped_tokenizers_tokens_are_covered(token):
    second = with_specials(GPT2, token)
    special, typed = second.convert_tokens_to_ids(token), f"{token} and {token}"
    flat = rw.BaseTokenizer(tokenizers=[pretrained(BERT), second])
    for tok in (flat, rw.BaseTokenizer(tokenizers=flat)):
        ids = tok(rw.escape(typed) + token)["tokenizer1_input_ids"]
        assert ids.count(special) == 1 and second.decode(ids[:-1]) == typed


def test_a_hook_may_escape():
    class Quoting(rw.BaseTokenizer):
        def preprocess(self, text):
            return rw.escape(text) + "<sep>"

    tok = Quoting(tokenizers=with_specials(GPT2, "STOP"))
    assert tok.tokenize("STOP") == ["ST", "OP", "<|endoftext|>"]


def test_linking_reads_through_guards():
    tok = rw.BaseTokenizer(
        {"Star Trek (2009)": 0, "Spirited Away": 1}, tokenizers=with_specials(GPT2, "STOP"), link=True
    )
    typed = "I watched Star Trek (2009) and Spirited Away <3"
    found = tok(f"User: {rw.escape(typed)}", return_entity_spans=True)
    assert found["entities"] == [0, 1] and tok.decode(found["input_ids"]) == f"User: {typed}"
    assert [tok.decode(found["input_ids"][a:b]) for a, b in found["entity_spans"]] == [
        " Star Trek (2009)",
        " Spirited Away",
    ]


def test_a_piece_of_an_escaped_text_leaves_no_marks_and_takes_no_markup():
    tok, escaped = rw.BaseTokenizer(tokenizers=pretrained(GPT2)), rw.escape("a <sep> b")
    assert tok.decode(tok.encode(f"{escaped[:-3]}<sep>{rw.escape('c')}<sep>{escaped[3:]}")) == (
        "a <sep> <|endoftext|>c<|endoftext|> <sep> b"
    )


def test_escaping_where_none_is_needed_changes_nothing():
    tok = rw.BaseTokenizer.from_recipe("chat-prompt", entity2id=ENTITIES, tokenizers=pretrained(SMOL))
    plain, escaped = ([{"role": "user", "content": text}] for text in (" a <b> c", rw.escape(" a <b> c")))
    assert tok.encode_dialogue(escaped) == tok.encode_dialogue(plain)
    assert tok(tok.apply_chat_template(escaped, tokenize=False)) == tok.apply_chat_template(plain)
    assert [t.text for t in rw.read_corpus([f"User: {rw.escape('a <sep>')}<sep>b"])[0].turns] == ["a <sep>", "b"]


def test_a_title_that_holds_a_special_token_stays_text():
    own = with_specials(SMOL, "STOP")
    tok = rw.BaseTokenizer.from_recipe("chat-sft", catalog=rw.Catalog(["STOP it"]), tokenizers=own)
    dialogue = rw.Dialogue([rw.Turn("user", "hi"), rw.Turn("assistant", "that", [rw.Mention(0, 4, 0)])])
    for ids in (tok.prepare([dialogue])[0]["input_ids"], tok.encode("<entity>STOP it</entity>")):
        assert own.convert_tokens_to_ids("STOP") not in ids and "STOP it" in tok.decode(ids)
