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
    assert done.returncode == 0 and "deprecated" not in done.stderr, done.stderr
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

            def always_dying(block):
                with (folder / "deaths").open("a") as deaths:
                    deaths.write(".")
                os.kill(os.getpid(), signal.SIGKILL)

            parallel._Encode = lambda *settings: always_dying
            rest = ["--shard-mb", "9", "--engine", "ray", "-o", str(folder / "never")]
            assert main([*{arguments}, *rest]) == 1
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
    assert (folder / "deaths").read_text() == "...." and "killed 4 times on one block" in done.stderr
    assert (folder / "survived/prepared.json").read_bytes() == (folder / "local/prepared.json").read_bytes()


def test_two_nodes_of_which_one_is_killed_midway(isolated, local):
    """Ray queries metadata hosts from its API server and for TPUs. These nodes start with neither."""
    folder, arguments = local
    script = f"""
        import os, pathlib, tempfile, threading, time, psutil
        scratch = tempfile.TemporaryDirectory()
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_TMPDIR=scratch.name)
        import ray
        from ray.cluster_utils import Cluster
        from recwiz_tok.cli import main
        from recwiz_tok.compat.ray import on_loopback_only
        from recwiz_tok.pipeline import parallel

        folder, Encode, cluster = pathlib.Path({str(folder)!r}), parallel._Encode, Cluster(enable_token_auth=False)
        settings = dict(num_cpus=1, resources=dict(TPU=0), node_ip_address="127.0.0.1", include_dashboard=False)
        quick = dict(health_check_initial_delay_ms=0, health_check_period_ms=300, health_check_failure_threshold=5)
        with on_loopback_only():
            cluster.add_node(**settings, _system_config=quick)
            second = cluster.add_node(**settings)
        assert not any("dashboard.py" in " ".join(p.cmdline()) for p in psutil.Process().children(True))
        doomed = second.node_id

        def stuck_on_the_second_node(*settings):
            def encode(block):
                is_second = ray.get_runtime_context().get_node_id() == doomed
                if is_second and (folder / "second").exists():
                    (folder / "stuck").touch()
                    time.sleep(200)
                (folder / ("second" if is_second else "first")).touch()
                # The first node must leave the second some of the work.
                time.sleep(0 if (folder / "stuck").exists() else 0.3)
                return Encode(*settings)(block)

            return encode

        def kill_the_second_node():
            while not (folder / "stuck").exists():
                time.sleep(0.05)
            cluster.remove_node(second, allow_graceful=False)

        threading.Thread(target=kill_the_second_node, daemon=True).start()
        parallel._Encode, os.environ["RAY_ADDRESS"] = stuck_on_the_second_node, cluster.address
        try:
            assert main([*{arguments}, "--engine", "ray", "-o", str(folder / "two")]) == 0
            assert not cluster.worker_nodes
        finally:
            cluster.shutdown()
    """
    done = isolated("-c", textwrap.dedent(script))
    assert done.returncode == 0, done.stderr[-3000:]
    assert all((folder / name).exists() for name in ("first", "second", "stuck"))
    assert (folder / "two/prepared.json").read_bytes() == (folder / "local/prepared.json").read_bytes()
    assert list(rw.load_prepared(folder / "two")) == list(rw.load_prepared(folder / "local"))


def test_ray_client_is_refused_before_ray_is_imported(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:1")
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["prepare", "sample", "--recipe", "chat-messages", "--engine", "ray", "-o", f"{tmp_path}/out"]) == 1
    assert "does not work through Ray Client" in capsys.readouterr().err and not list(tmp_path.iterdir())
