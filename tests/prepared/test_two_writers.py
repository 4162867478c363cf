"""Runs that write to one URL leave one whole store."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.files import claims


class Bucket(MemoryFileSystem):
    """An object store. `before(path)` runs ahead of each write and deletion."""

    protocol, store, pseudo_dirs = "bucket", {}, [""]
    before = staticmethod(lambda path: None)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("bucket://"))

    def pipe_file(self, path, value, **options):
        self.before(path)
        super().pipe_file(path, value, **options)

    def rm_file(self, path):
        self.before(path)
        super().rm_file(path)


@pytest.fixture(autouse=True)
def bucket(monkeypatch):
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    monkeypatch.setattr(Bucket, "store", {})
    monkeypatch.setattr(claims, "_pause", lambda: time.sleep(random.random() / 100))


def contents(folder):
    files = Bucket().find(f"/{folder}")
    return {path.removeprefix(f"/{folder}"): Bucket().cat_file(path) for path in files}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """Runs `prepare` on one of two inputs, which differ in their splits, their shards and their tokenizer."""
    folder = tmp_path_factory.mktemp("inputs")
    for name, splits in (("a", ("train", "valid")), ("b", ("train", "test"))):
        rw.BaseTokenizer({name: 0}).save_pretrained(folder / name)
        for split in splits:
            lines = (f"User: <entity>{name}</entity> {split} {n}<sep>System: ok\n" for n in range(4))
            (folder / f"{name}-{split}.txt").write_text("".join(lines))

    def run(name, out, *more):
        options = ["--tokenizer", f"{folder}/{name}", "--workers", "1", "--shard-mb", "0.0001"]
        return main(["prepare", f"{folder}/{name}-*.txt", *options, "-o", out, *more])

    return run


@pytest.mark.parametrize("more", [(), ("--overwrite",)])
@pytest.mark.parametrize("other", "ab")
def test_a_run_that_is_overtaken_at_any_step(command, monkeypatch, capsys, other, more):
    writes = []
    monkeypatch.setattr(Bucket, "before", staticmethod(writes.append))
    assert command("a", "bucket://a") == 0
    steps = next(step for step, path in enumerate(writes) if ".claim-" in path) + 1
    assert command("b", "bucket://b") == 0 and steps > 4
    for step in range(steps):
        out, left = f"out{step}", iter(range(step, -999, -1))

        def overtake(_, out=out, left=left):
            if next(left) == 0:
                assert command(other, f"bucket://{out}", *more) == 0

        monkeypatch.setattr(Bucket, "before", staticmethod(overtake))
        status = command("a", f"bucket://{out}", *more)
        assert status == (not more or (other == "b" and step > 0))
        assert contents(out) == contents(other if status else "a")
        assert not status or ("another run" if more else "already exists") in capsys.readouterr().err


def test_saves_at_the_same_moment(monkeypatch):
    versions = [rw.BaseTokenizer({"a": n}).prepare([["<entity>a</entity>"]]) for n in range(3)]
    monkeypatch.setattr(Bucket, "before", staticmethod(lambda _: time.sleep(random.random() / 500)))
    for attempt in range(15):
        with ThreadPoolExecutor(3) as pool:
            saves = [pool.submit(data.save, f"bucket://{attempt}", overwrite=attempt % 2) for data in versions]
        errors = [save.exception() for save in saves]
        assert all(isinstance(error, rw.StoreError | None) for error in errors)
        assert errors[rw.load_prepared(f"bucket://{attempt}")[0]["entities"][0]] is None
        assert len(contents(attempt)) == 2 and (attempt % 2 or errors.count(None) == 1)


@pytest.mark.parametrize("failing", ["train/shards/00001", "tokenizer_kwargs.json", "train/prepared.json"])
def test_a_failed_run_leaves_the_old_data(command, monkeypatch, failing):
    assert command("a", "bucket://out") == command("b", "bucket://b") == 0
    before, failures = contents("out"), [OSError("the connection was lost")]

    def fail(path):
        if failing in path and failures:
            raise failures.pop()

    monkeypatch.setattr(Bucket, "before", staticmethod(fail))
    assert command("b", "bucket://out", "--overwrite") == 1
    assert contents("out").items() >= before.items()
    assert command("b", "bucket://out", "--overwrite") == 0 and contents("out") == contents("b")


def test_a_claim_lapses_unless_it_is_renewed(monkeypatch):
    monkeypatch.setattr(claims, "_ABANDONED_SECONDS", 0.6)
    data = rw.BaseTokenizer({"a": 0}).prepare([["a"]])
    with ThreadPoolExecutor(1) as pool, claims.claimed(Bucket(), "/out") as renew:
        save, end = pool.submit(data.save, "bucket://out"), time.monotonic() + 1
        while time.monotonic() < end:
            renew()
            time.sleep(0.01)
        assert not save.done()
        save.result(30)
        with pytest.raises(rw.StoreError, match="took over"):
            renew()
    assert len(contents("out")) == 2


def test_a_file_url_has_the_lock_of_its_folder(command, tmp_path, capsys):
    from filelock import FileLock

    with FileLock(tmp_path / ".out.lock"):
        assert command("a", f"file://{tmp_path}/out") == 1
    assert "another run is writing" in capsys.readouterr().err
    assert command("a", f"file://{tmp_path}/out") == 0 and len(rw.load_prepared(tmp_path / "out/train")) == 4
