"""Ray gives what one machine gives. It runs in a network namespace that has only the loopback interface."""

import shutil
import subprocess
import sys
import textwrap

import pytest
from support import sample_corpus, write_dialogues

import recwiz_tok as rw
from recwiz_tok.cli import main


@pytest.fixture(scope="module")
def isolated():
    """Runs a command with no network but loopback."""
    prefix = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("no network namespace can be made here")

    def run(*arguments):
        return subprocess.run(
            [*prefix, sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300
        )

    return run


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    write_dialogues(folder / "big.jsonl", 1500)
    rw.BaseTokenizer.from_recipe("unicrs-gen", catalog=sample_corpus().catalog).save_pretrained(folder / "tokenizer")
    arguments = ["prepare", f"{folder}/big.jsonl", "--tokenizer", f"{folder}/tokenizer", "--shard-mb", "0.02"]
    assert main([*arguments, "-o", f"{folder}/local"]) == 0
    return folder, arguments


def test_the_command(isolated, local):
    folder, arguments = local
    done = isolated("-m", "recwiz_tok", *arguments, "--engine", "ray", "-o", f"file://{folder}/ray")
    assert done.returncode == 0, done.stderr
    assert (folder / "ray/prepared.json").read_bytes() == (folder / "local/prepared.json").read_bytes()
    assert list(rw.load_prepared(folder / "ray")) == list(rw.load_prepared(folder / "local"))


def test_a_killed_worker_map_batches_and_a_bad_record(isolated, local):
    folder, arguments = local
    script = f"""
        import os, pathlib, signal, psutil, pytest, recwiz_tok as rw
        from recwiz_tok.pipeline import parallel
        from recwiz_tok.cli import main
        from recwiz_tok.distributed import BatchEncoder, ray_session

        folder, Encode = pathlib.Path({str(folder)!r}), parallel._Encode

        def dying_once(*settings):
            def encode(block):
                if block.lines[0] > 500 and not (folder / "killed").exists():
                    (folder / "killed").touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return Encode(*settings)(block)

            return encode

        with ray_session(2) as ray:
            assert ray.util.get_node_ip_address() == "127.0.0.1"
            assert not any("dashboard.py" in " ".join(p.cmdline()) for p in psutil.Process().children(True))
            parallel._Encode = dying_once
            assert main([*{arguments}, "--engine", "ray", "-o", str(folder / "survived")]) == 0
            parallel._Encode = Encode

            tok = rw.BaseTokenizer.from_pretrained(folder / "tokenizer")
            records = ray.data.read_json(str(folder / "big.jsonl"))
            mapped = records.map_batches(BatchEncoder(tok), batch_size=400, batch_format="pyarrow")
            rows = [row for batch in mapped.iter_batches(batch_format="pyarrow") for row in batch.to_pylist()]
            assert sorted(map(repr, rows)) == sorted(map(repr, rw.load_prepared(folder / "local")))

            (folder / "bad.jsonl").write_text((folder / "big.jsonl").read_text()[:2000])
            rest = ["--recipe", "chat-messages", "--engine", "ray", "-o", str(folder / "never")]
            assert main(["prepare", str(folder / "bad.jsonl"), *rest]) == 1
    """
    done = isolated("-c", textwrap.dedent(script))
    assert done.returncode == 0, done.stderr[-3000:]
    assert (folder / "killed").exists() and "bad.jsonl, line " in done.stderr and "Traceback" not in done.stderr
    assert (folder / "survived/prepared.json").read_bytes() == (folder / "local/prepared.json").read_bytes()
