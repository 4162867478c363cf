import json
import os
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from recwiz_tok import Corpus, Dialogue, InputError, Turn
from recwiz_tok.vocab import word_tokenizer

TEXTS = ["I don't like Up.", "I like Heat, I do."]
SPECIALS = ["__null__", "__start__", "__end__", "__unk__"]
tricky_text = st.lists(
    st.sampled_from([*"aAΣİ1.,'\"@( \t\n\x1c\xa0", "n't", "Mr", "cannot", "__end__", "__END__", "_split_"])
).map("".join)


def by_id(tokenizer):
    return tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))


@pytest.mark.parametrize(
    "sentence",
    [
        "I can't, won't and cannot see it.",
        "Mr. Smith's film (1939) costs $3.88, or 3,36 euros; 50% off!",
        "They're gonna say 'hello' -- wait... what?",
        "the kids' sci-fi at 10:30: E.T. vs. J. Bond",
        "“Well” it’s #1 & a@b [really]",
    ],
)
def test_a_sentence_splits_as_nltk_splits_it(sentence):
    assert word_tokenizer([sentence]).tokenize(sentence) == NLTKWordTokenizer().tokenize(sentence)


def test_stops_quotes_and_item_marks():
    text = 'So do I. "Try @123." Or@45?'
    assert word_tokenizer([text]).tokenize(text) == [
        "So",
        "do",
        "I",
        ".",
        '"',
        "Try",
        "@123",
        ".",
        '"',
        "Or",
        "@45",
        "?",
    ]


def test_ids_follow_count_then_spelling():
    tokenizer = word_tokenizer(TEXTS, extra_tokens=["_split_"])
    assert by_id(tokenizer) == [*SPECIALS, "_split_", "I", ".", "do", "like", ",", "Heat", "Up", "n't"]
    assert dict(tokenizer("I like _split_ Jaws __end__")) == {"input_ids": [5, 8, 4, 3, 2], "attention_mask": [1] * 5}
    assert tokenizer.decode([5, 7, 12, 4, 6]) == "I do n't _split_ ."
    assert tokenizer.decode([1, 5, 4, 6, 2], skip_special_tokens=True) == "I ."


def test_ids_do_not_depend_on_the_run():
    script = f"from recwiz_tok.vocab import word_tokenizer as w; print(w({set(TEXTS)}).backend_tokenizer.to_str())"
    run = subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True)
    assert json.loads(run.stdout) == json.loads(word_tokenizer(TEXTS).backend_tokenizer.to_str())


def test_a_corpus_with_limits():
    corpus = Corpus.from_dialogues([Dialogue([Turn("user", TEXTS[0]), Turn("assistant", TEXTS[1])])])
    assert by_id(word_tokenizer(corpus, lowercase=True, min_count=2)) == [*SPECIALS, "i", ".", "do", "like"]
    assert by_id(word_tokenizer(corpus, max_size=6)) == [*SPECIALS, "I", "."]


@given(tricky_text, st.booleans())
def test_counting_and_splitting_are_local_to_a_word(text, lowercase):
    text = "a " + text
    tokenizer = word_tokenizer([text], lowercase=lowercase, extra_tokens=["_split_"])
    tokens = tokenizer.tokenize(text, split_special_tokens=True)
    assert tokens == [
        token for word in text.split(" ") for token in tokenizer.tokenize(word, split_special_tokens=True)
    ]
    counts = Counter(tokens)
    assert by_id(tokenizer)[5:] == sorted(counts, key=lambda word: (-counts[word], word))


def test_a_typed_special_token_can_stay_text():
    tokenizer = word_tokenizer(TEXTS, lowercase=True, extra_tokens=["_split_"])
    assert tokenizer.encode("__end__ _split_") == [2, 4]
    assert set(tokenizer.encode("__end__ _split_ __END__", split_special_tokens=True)) == {3}


@pytest.mark.parametrize(
    ("table", "tokens"),
    [
        ({"a": 4, "b": 6}, [*SPECIALS, "a", "<unused 5>", "b", "<x>"]),
        ({"a": 0, "b": 1}, ["a", "b", *SPECIALS, "<x>"]),
        ({"__unk__": 0, "<x>": 1, "a": 2}, ["__unk__", "<x>", "a", *SPECIALS[:3]]),
    ],
)
def test_a_table_keeps_its_ids(table, tokens):
    assert by_id(word_tokenizer(table, extra_tokens=["<x>"])) == tokens


def test_kgsf_table_saves_and_loads(data, tmp_path):
    path = data / "kgsf/word2index.json"
    word_tokenizer(path, extra_tokens=["_split_"]).save_pretrained(tmp_path)
    loaded, table = AutoTokenizer.from_pretrained(tmp_path), json.loads(path.read_bytes())
    assert loaded.get_vocab() == table | dict(zip(SPECIALS, range(4), strict=True))
    ids = [table[word] for word in ["I", "do", "n't", "like", "@204974", ".", "_split_"]] + [2]
    text = "I don't like @204974. _split_ __end__"
    assert dict(loaded(text)) == {"input_ids": ids, "attention_mask": [1] * 8}
    assert Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(text).ids == ids


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ({"a": 1, "b": 1}, {}, "share the id 1"),
        ({"a": "1"}, {}, "integer id"),
        ({"a": -1}, {}, "outside 0"),
        ({"a": 10**9}, {}, "outside 0"),
        ({}, {}, "is empty"),
        ({"a": 4}, {"min_count": 2}, "kept whole"),
        ("missing.json", {}, "cannot read missing.json"),
        (__file__, {}, "test_words.py, line 1: JSON is malformed"),
        ([" "], {}, "no words"),
        ([3], {}, "row 0 is int"),
        (["a \ud800"], {}, "not valid Unicode"),
        (TEXTS, {"max_size": 4}, "no room"),
        (TEXTS, {"extra_tokens": "_split_"}, "list of tokens"),
        (TEXTS, {"pad_token": "a b"}, "no spaces"),
    ],
)
def test_bad_input(source, options, message):
    with pytest.raises(InputError, match=message):
        word_tokenizer(source, **options)
