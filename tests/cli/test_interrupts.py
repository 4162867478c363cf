"""Ctrl-C, which a terminal sends to the command and to its workers."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import sample_corpus, write_dialogues

import recwiz_tok as rw
from recwiz_tok import cli


@pytest.mark.parametrize("moment", ["as the workers start", "while they work"])
def test_ctrl_c_is_quiet_and_the_next_run_leaves_nothing_behind(tmp_path, moment):
    rw.BaseTokenizer(catalog=sample_corpus().catalog).save_pretrained(tmp_path / "tokenizer")
    write_dialogues(tmp_path / "a.jsonl", 1500)
    options = ["--tokenizer", "tokenizer", "--workers", "4", "-o", "out"]
    command = [sys.executable, "-m", "recwiz_tok", "prepare", "a.jsonl", *options]
    run = subprocess.Popen(
        [*command, "--shard-mb", "0.001"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (psutil.Process(run.pid).children() if "start" in moment else any(tmp_path.glob(".out*/shards/*.bin"))):
        assert run.poll() is None
        time.sleep(0.001)
    os.killpg(run.pid, signal.SIGINT)
    assert (run.communicate(timeout=60)[1], run.returncode) == (b"", 130)
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert sorted(os.listdir(tmp_path)) == ["a.jsonl", "out", "tokenizer"]
    assert len(os.listdir(tmp_path / "out/shards")) == 1


def test_ctrl_c_while_the_command_is_imported(monkeypatch):
    def interrupted(name):
        raise KeyboardInterrupt

    monkeypatch.setattr(cli, "import_module", interrupted)
    assert cli.main(["prepare", "--help"]) == 130
