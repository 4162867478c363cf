import json
import os
import re
import socket
import subprocess
import sys
from itertools import count, cycle, repeat
from pathlib import Path

import datasets
import fsspec
import pytest
from sentencepiece import SentencePieceProcessor

from recwiz_tok import InputError, StoreError, read_corpus
from recwiz_tok.vocab import from_sentencepiece, train_sentencepiece


def pieces(path):
    processor = SentencePieceProcessor(model_file=str(path))
    return [processor.IdToPiece(id) for id in range(len(processor))]


def characters(dataset, path, **options):
    """The characters that a model was trained on."""
    train_sentencepiece(dataset, vocab_size=100, model_path=path, model_type="char", **options)
    return "".join(sorted(set(pieces(path)[4:]) - {"▁"}))


def test_every_kind_of_source_gives_the_same_model(sample_file, sample_texts, tmp_path):
    table = datasets.Dataset.from_dict({"text": sample_texts})
    records = [{"text": text} for text in sample_texts]
    models = set()
    for source in (read_corpus(sample_file), table, table.to_iterable_dataset(), iter(sample_texts), records):
        path = train_sentencepiece(source, vocab_size=200, model_path=tmp_path / "a b, c.model", model_type="bpe")
        models.add(Path(path).read_bytes())
    assert len(models) == 1
    assert len(pieces(path)) == 200
    assert os.listdir(tmp_path) == ["a b, c.model"]


def test_exactly_the_first_characters_of_an_endless_source(tmp_path):
    source = cycle(["abc", "def", "ghi"])
    assert characters(source, tmp_path / "m", maxchars=5) == "abcde"
    assert next(source) == "ghi"


@pytest.mark.parametrize("nothing", ["", " ", {"text": None}, {"text": []}])
def test_an_endless_source_of_nothing_ends(nothing, tmp_path):
    with pytest.raises(InputError, match="no text"):
        characters(repeat(nothing), tmp_path / "m", maxchars=100)


def test_data_keys(tmp_path):
    records = [{"q": "ab", "a": ["c", "d"], "other": "x"}, {"q": None, "a": "e"}]
    assert characters(records, tmp_path / "m", data_keys=("q", "a")) == "abcde"


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_long_lines_and_the_reserved_character_are_trained_on(model_type, tmp_path):
    texts = ["plain", "ж щ " * 2000 + "ю", "я" * 70_000 + "ф", "λ\u2585ω"]
    path = train_sentencepiece(texts, vocab_size=20, model_path=tmp_path / "m", model_type=model_type)
    assert set("жщюяфλω") <= set(pieces(path))


def test_symbols_and_byte_fallback(sample_texts, tmp_path):
    symbols, controls = ["<movie>", "<entity>", "</entity>", "a,b", '"q"'], ["<bos>", "<sep>", "<eos>"]
    options = {"user_defined_symbols": symbols, "control_symbols": controls, "byte_fallback": True}
    path = train_sentencepiece(sample_texts, vocab_size=450, model_path=tmp_path / "m", **options)
    processor = SentencePieceProcessor(model_file=path)
    assert processor.Encode("".join(symbols) + "ж", return_type=str) == ["▁", *symbols, "<0xD0>", "<0xB6>"]
    assert all(processor.IsControl(processor.PieceToId(symbol)) for symbol in [*controls, "<pad>"])


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize("wrong_size", [10, 50_000])
def test_a_wrong_size_names_one_that_works_and_keeps_the_old_model(model_type, wrong_size, sample_texts, tmp_path):
    options = {"model_path": tmp_path / "m", "model_type": model_type}
    (tmp_path / "m").write_bytes(b"old")
    with pytest.raises(InputError, match=r"too (large|small)") as caught:
        train_sentencepiece(sample_texts, vocab_size=wrong_size, **options)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"m": b"old"}
    limit = int(re.search(r"\d+$", str(caught.value))[0])
    assert len(pieces(train_sentencepiece(sample_texts, vocab_size=limit, **options))) == limit


def test_a_url(sample_texts, monkeypatch, tmp_path):
    url, system = f"memory://{tmp_path.name}/a b,c[1].model", fsspec.filesystem("memory")
    assert train_sentencepiece(sample_texts, vocab_size=150, model_path=url) == url
    assert len(from_sentencepiece(url)) == 150

    def refuse(*args, **kwargs):
        raise PermissionError("read only")

    monkeypatch.setattr(type(system), "mv", refuse)
    with pytest.raises(StoreError, match="read only"):
        train_sentencepiece(sample_texts, vocab_size=160, model_path=url)
    assert len(from_sentencepiece(url)) == 150
    assert system.ls(tmp_path.name, detail=False) == [f"/{tmp_path.name}/a b,c[1].model"]


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        ("corpus.txt", {}, "not one str"),
        (datasets.DatasetDict(), {}, "choose one split"),
        (datasets.Dataset.from_dict({"text": ["a"]}).to_pandas(), {}, "pass one column"),
        ([{"body": "a"}], {}, "row 0 has no 'text'; its keys are 'body'"),
        ([{"text": 3}], {}, "holds int"),
        (["a\ud800"], {}, "not valid Unicode"),
        (["a"], {"model_type": "wordpiece"}, "must be one of"),
        (["a"], {"maxchars": 0}, "positive"),
        (["a"], {"vocab_size": 2 * 10**9}, "must be from 1 to"),
        (["a"], {"vocab_size": 2}, "lie below vocab_size=2"),
        (["a"], {"user_defined_symbols": "<movie>"}, "as a list"),
        (["a"], {"user_defined_symbols": ["a b"]}, "never match"),
        (["a"], {"user_defined_symbols": ["<x>"], "control_symbols": ["<x>"]}, "twice"),
        (["a"], {"max_sentence_length": 10}, "itself"),
        (["a"], {"no_such_option": 1}, "no_such_option"),
        (["a"], {"character_coverage": 0.1}, "character_coverage"),
        (["a"], {"model_path": "."}, "is a folder"),
        (["a"], {"model_path": "nosuch://a"}, "cannot open"),
    ],
)
def test_bad_input(dataset, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train_sentencepiece(dataset, **{"vocab_size": 20, "model_path": tmp_path / "m"} | options)
    assert not os.listdir(tmp_path)


WORKER = """
import json, os, sys, time
from sentencepiece import SentencePieceProcessor
from recwiz_tok import RecwizError
from recwiz_tok.vocab import train_sentencepiece

def source(text):
    assert os.environ["RANK"] == "0", "only rank 0 reads the data"
    time.sleep(0.5)
    yield text

def attempt(text, **options):
    try:
        path = train_sentencepiece(source(text), vocab_size=20, model_path="m", model_type="char", **options)
    except RecwizError as error:
        seen.append(str(error))
    else:
        seen.append(SentencePieceProcessor(model_file=path).IdToPiece(4))
    # Rank 0 must not publish the next model before rank 1 has looked at this one.
    open(f"../{len(seen)}.{os.environ['RANK']}", "w").close()
    while not all(os.path.exists(f"../{len(seen)}.{rank}") for rank in "01"):
        time.sleep(0.02)

seen = []
attempt("aaa")
attempt("bbb")
attempt("")
if os.environ["RANK"] == "1":
    try:
        train_sentencepiece(["bbb"], vocab_size=20, model_path="m", model_type="char", timeout=1)
    except RecwizError as error:
        seen.append(str(error))
json.dump(seen, open(f"../seen{os.environ['RANK']}.json", "w"))
"""


def test_under_torchrun(tmp_path):
    (folder := tmp_path / "models").mkdir()
    train_sentencepiece(["zzz"], vocab_size=20, model_path=folder / "m", model_type="char")
    (tmp_path / "worker.py").write_text(WORKER)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "../worker.py"]
    run = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch], cwd=folder, capture_output=True, timeout=240
    )
    assert run.returncode == 0, run.stderr.decode()
    first, second = (json.loads((tmp_path / f"seen{rank}.json").read_bytes()) for rank in range(2))
    assert first == ["a", "b", "the data set has no text to train on"]
    assert second[:3] == ["a", "b", f"rank 0 could not train m: InputError: {first[2]}"]
    assert "within 1 s" in second[3]
    assert os.listdir(folder) == ["m"]
    assert pieces(folder / "m")[4] == "b"


def test_under_a_launcher_with_no_store_a_rank_checks_the_inputs_itself(monkeypatch, tmp_path):
    options = {"vocab_size": 20, "model_path": tmp_path / "m", "model_type": "char", "maxchars": 9, "timeout": 0.3}
    path = train_sentencepiece(map(str, count()), **options)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert train_sentencepiece(map(str, count()), **options) == path
    for dataset, changes in ((map(str, count(1)), {}), (map(str, count()), {"vocab_size": 21})):
        with pytest.raises(StoreError, match="no model for these inputs"):
            train_sentencepiece(dataset, **options | changes)
