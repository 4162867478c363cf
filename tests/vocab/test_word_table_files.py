import codecs
import gzip
import json

import pytest
from dialogue_samples import write

import recwiz_tok as rw
from recwiz_tok.cli import main

TABLE = {"__null__": 0, "__start__": 1, "__end__": 2, "__unk__": 3, "café": 5, "hi": 4}
PLAIN = json.dumps(TABLE, ensure_ascii=False).encode()


@pytest.mark.parametrize("content", [gzip.compress(PLAIN), codecs.BOM_UTF8 + PLAIN], ids=["gzip", "byte-order mark"])
def test_a_word_table_as_it_is_published(tmp_path, content):
    path, chats = write(tmp_path, "words.json.gz", content), write(tmp_path, "a.txt", "hi café<sep><entity>Up</entity>")
    assert rw.vocab.word_tokenizer(path).get_vocab() == TABLE
    assert main(["prepare", str(chats), "--recipe", "kbrd-rec", "--words", str(path), "-o", f"{tmp_path}/out"]) == 0
    assert rw.load_prepared(tmp_path / "out")[0]["input_ids"] == [4, 5]


def test_a_cut_off_table_is_refused(tmp_path):
    with pytest.raises(rw.InputError, match=r"words.json.gz is a damaged or cut-off gzip file"):
        rw.vocab.word_tokenizer(write(tmp_path, "words.json.gz", gzip.compress(PLAIN)[:-9]))
