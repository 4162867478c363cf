"""What a killed run leaves, the next one clears. It leaves a live run's work alone."""

import os
import subprocess
import sys

from dialogue_samples import chat, jsonl, write
from support import run_python

import recwiz_tok as rw

HALF_WRITTEN = """
import sys, recwiz_tok as rw
def parts():
    yield rw.read_corpus(["User: hi"])
    print(flush=True)
    input()
rw.write_corpus(parts(), sys.argv[1])
"""


def test_a_half_written_file(tmp_path):
    target, corpus = tmp_path / "out [1].jsonl", rw.read_corpus(["User: yo"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HALF_WRITTEN, target], **pipes) as writer:
        writer.stdout.readline()
        rw.write_corpus(corpus, target)
        assert len(os.listdir(tmp_path)) == 2
        writer.kill()
    rw.write_corpus(corpus, target)
    assert os.listdir(tmp_path) == [target.name]


def test_the_copy_of_a_remote_store(tmp_path):
    code = """
        import os, sys, recwiz_tok as rw
        from recwiz_tok.cli import main
        main(["prepare", "sample", "--tokenizer", sys.argv[1], "-o", "memory://out"])
        first, second = rw.load_prepared("memory://out"), rw.load_prepared("memory://out")
        assert first[0] == second[0]
        if sys.argv[2:]:
            os._exit(0)
    """
    rw.BaseTokenizer({"Up": 0}).save_pretrained(tmp_path / "tokenizer")
    (temporary := tmp_path / "tmp").mkdir()
    code = code.replace('"sample"', repr(str(write(tmp_path, "a.jsonl", jsonl(chat("hi"))))))
    for dies, left in ((["dies"], 2), ([], 0)):
        run_python(code, tmp_path / "tokenizer", *dies, env=os.environ | {"TMPDIR": str(temporary)})
        assert len(os.listdir(temporary)) == left
