import os
import shlex
import shutil
import subprocess
import sys

import pytest
from support import GPT2
from transformers import AutoTokenizer

from recwiz_tok.cli import main
from recwiz_tok.vocab import TOKENIZER_CLASSES


@pytest.fixture
def run(capfd, monkeypatch, sample_file, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample_file, "chats.jsonl")

    def run(line, status=0):
        assert main(["vocab", *shlex.split(line)]) == status
        out, err = capfd.readouterr()
        return err if status else out

    return run


def test_help_loads_no_heavy_library():
    script = """
import sys
from recwiz_tok.cli import main
try:
    main(["vocab", "train", "--help"])
except SystemExit:
    print(sorted({"transformers", "sentencepiece", "torch"} & sys.modules.keys()))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--vocab-size" in output
    assert output.endswith("[]\n")


def test_words(run, tmp_path):
    assert "50 ids" in run("words chats.jsonl --lowercase --max-size 50 --extra-token _split_ --out counted")
    assert AutoTokenizer.from_pretrained("counted").tokenize("I _split_") == ["i", "_split_"]
    (tmp_path / "table.json").write_text('{"hi": 4}')
    run("words --table table.json --out table")
    assert AutoTokenizer.from_pretrained("table").encode("hi there") == [4, 3]
    (tmp_path / "plain.txt").write_text("b a\r\nb\n")
    run("words plain.txt --lines --out plain")
    assert AutoTokenizer.from_pretrained("plain").encode("a b") == [5, 4]


def test_train_convert_and_add_commands(run):
    run("train chats.jsonl --vocab-size 200 --user-symbol '<movie>' --control-symbol '<sep>' --out 'a, b.model'")
    assert "200 ids" in run("convert 'a, b.model' --match-control-symbols --out pieces")
    pieces = TOKENIZER_CLASSES["SentencePieceTokenizer"].from_pretrained("pieces")
    assert pieces.tokenize("<movie><sep>") == ["▁", "<movie>", "<sep>"]
    run("convert 'a, b.model' --fast --out fast")
    assert AutoTokenizer.from_pretrained("fast").encode("a <movie>") == pieces.encode("a <movie>")
    report = run("commands pieces --block-symbols --task-mask --published-layout --extra-command rec=[REC] --out glm")
    assert "warning: eop and gMASK share the id 207" in report
    assert TOKENIZER_CLASSES["CommandTokenizer"].from_pretrained("glm").encode("[REC][gMASK]") == [209, 207]


def test_replace(run):
    assert "would write" in run(f"replace {GPT2} '<x>' --out new --dry-run")
    assert not os.path.exists("new")
    assert "<x> takes the id 50255 in place of Ġgazed" in run(f"replace {GPT2} '<x>' --out new")
    assert "nothing changed" in run("replace new '<x>' --out new")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("words --out new", "either files"),
        ("words missing.jsonl --out new", "missing.jsonl"),
        ("words chats.jsonl --out .", "already exists"),
        ("words --table chats.jsonl --out new", "chats.jsonl"),
        ("train chats.jsonl --vocab-size 99999 --out m", "the most it can fill"),
        ("train chats.jsonl --vocab-size 200 --out chats.jsonl", "write over the input"),
        ("train chats.jsonl --vocab-size 200 --out chats.jsonl/m", "cannot write"),
        ("convert chats.jsonl --out new", "not a SentencePiece model"),
        ("convert '\x1b[2J' --out new", r"cannot read \x1b[2J"),
        ("commands missing.model --out new", "cannot read missing.model"),
        ("commands . --out new", "cannot load a tokenizer"),
        ("commands . --extra-command x --out new", "NAME=TOKEN"),
        ("replace . '<x>' --out new", "neither tokenizer.json"),
        ("replace ./no/such/folder '<x>' --out new", "is no folder"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(line, message, run):
    error = run(line, status=1)
    assert message in error
    assert error.count("\n") == 1
    assert os.listdir() == ["chats.jsonl"]
