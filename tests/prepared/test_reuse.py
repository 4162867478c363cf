"""Looping over, saving and showing examples more than once."""

import pytest
from support import BERT, ENTITIES, GPT2, pretrained

import recwiz_tok as rw

TURNS = ["User: I liked <entity>Up (2009)</entity>", "System: try <entity>It</entity>"]


def test_every_loop_over_batches_is_whole():
    batches = rw.BaseTokenizer().prepare([["a"]] * 5).batches(1)
    next(iter(batches))
    assert [len(list(zip(range(5), batches, strict=False))) for _ in range(3)] == [5, 5, 5]
    batches = rw.BaseTokenizer().prepare([["a"]] * 5).batches(1)
    next(batches)
    assert len(list(batches)) == 4


def test_saving_examples_never_deletes_a_tokenizer(tmp_path):
    tok = rw.BaseTokenizer(ENTITIES)
    tok.prepare([TURNS]).save(tmp_path)
    tok.save_pretrained(tmp_path)
    with pytest.raises(rw.StoreError, match="would delete"):
        tok.prepare([TURNS]).save(tmp_path, overwrite=True)


def test_examples_are_not_shown_through_another_tokenizer():
    data = rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(GPT2)).prepare([TURNS])
    for table, name in ((ENTITIES, BERT), ({"Other": 0}, GPT2)):
        with pytest.raises(rw.InputError, match="another catalogue or vocabulary"):
            rw.BaseTokenizer(table, tokenizers=pretrained(name)).inspect(data)
    assert data[[0, 0]] == [data[0]] * 2
