"""`recwiz-tok prepare`, its failures, and `inspect`."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest
from filelock import FileLock
from support import BERT, ENTITIES, GPT2, SMOL, pretrained, run_python, sample_corpus, write_dialogues

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.recipes import RECIPES

COMMAND = [sys.executable, "-m", "recwiz_tok"]


def run(capsys, *arguments):
    try:
        status = main(list(map(str, arguments)))
    except SystemExit as stop:
        status = stop.code
    return status, *capsys.readouterr()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    rw.BaseTokenizer.from_recipe("unicrs-rec", catalog=sample_corpus().catalog).save_pretrained(folder)
    return folder


def test_the_main_job(data, tmp_path, capsys):
    status, out, _ = run(
        capsys, "prepare", data / "redial/test_data.jsonl", "--recipe", "unicrs-rec", "--out", tmp_path / "out"
    )
    assert status == 0 and "4,933 examples from 1,342 dialogues" in out and "context_input_ids over 200 tokens" in out
    assert "User: Hi I am looking for a movie like Super Troopers (2001)<|endoftext|>" in out
    expected = rw.BaseTokenizer.from_pretrained(tmp_path / "out").prepare(
        rw.read_corpus(data / "redial/test_data.jsonl")
    )
    assert rw.load_prepared(tmp_path / "out").to_arrow().equals(expected.to_arrow())


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_from_the_command(recipe, tmp_path, capsys):
    own = ["--tokenizer", SMOL] if recipe in ("chat-sft", "chat-prompt") else []
    assert run(capsys, "prepare", "sample", "--recipe", recipe, *own, "-o", tmp_path / "out")[0] == 0
    tok = rw.BaseTokenizer.from_pretrained(tmp_path / "out")
    assert list(rw.load_prepared(tmp_path / "out")) == list(tok.prepare(sample_corpus())) != []
    assert run(capsys, "inspect", tmp_path / "out", "--index", 3)[0] == 0


def test_splits_share_a_catalogue_and_only_train_gives_words(tmp_path, capsys):
    for name, title in (("train", "Alpha"), ("valid", "Beta"), ("test", "Alpha")):
        (tmp_path / f"{name}_data.txt").write_text(f"User: only{name}<sep>System: <entity>{title}</entity>\n")
    assert run(capsys, "prepare", tmp_path / "*.txt", "--recipe", "kbrd-rec", "-o", tmp_path / "out")[0] == 0
    rows = {name: rw.load_prepared(tmp_path / "out" / name)[0] for name in ("train", "valid", "test")}
    assert [row["rec_labels"] for row in rows.values()] == [0, 1, 0]
    assert [row["input_ids"] == [3] for row in rows.values()] == [False, True, True]
    with pytest.raises(rw.StoreError, match="holds the splits test, train, valid"):
        rw.load_prepared(tmp_path / "out")
    assert (
        run(
            capsys, "prepare", f"a={tmp_path}/test_data.txt", "--tokenizer", tmp_path / "out", "-o", tmp_path / "again"
        )[0]
        == 0
    )
    assert rw.load_prepared(tmp_path / "again/a")[0] == rows["test"]


def test_link(tmp_path, capsys):
    (tmp_path / "chat.csv").write_text(
        "dialogue,role,text\n1,user,I loved the matrix\n1,assistant,Have you seen Toy Story?\n"
    )
    arguments = [
        "prepare",
        tmp_path / "chat.csv",
        "--recipe",
        "unicrs-rec",
        "--catalog",
        rw.sample_folder() / "entity2id.json",
    ]
    assert "pass --catalog and --link" in run(capsys, *arguments, "-o", tmp_path / "plain")[1]
    assert run(capsys, *arguments, "--link", "--max-length", "prompt=6", "-o", tmp_path / "out")[0] == 0
    tok, (row,) = rw.BaseTokenizer.from_pretrained(tmp_path / "out"), rw.load_prepared(tmp_path / "out")
    assert tok.decode_entities([*row["entities"], row["rec_labels"]]) == ["The Matrix (1999)", "Toy Story (1995)"]
    assert dict(tok.encode_dialogue(["I loved the matrix"])) == {key: [row[key]] for key in row.keys() - {"rec_labels"}}


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("absent.jsonl --recipe unicrs-rec", "'absent.jsonl' does not exist"),
        ("sample", "choose a --recipe"),
        ("sample --recipe unicrs", "invalid choice"),
        ("sample --recipe chat-sft", "no default tokenizer"),
        (f"sample --recipe chat-sft --tokenizer {GPT2}", "chat template"),
        ("sample --recipe kbrd-rec --system-prompt x", "--system-prompt does not apply to kbrd-rec"),
        ("sample --recipe kbrd-gen --examples dialogue", "needs a response"),
        ("sample --recipe kbrd-rec --max-length many", "number of tokens"),
        ("sample --tokenizer ./absent", "is not a folder"),
        ("bad.jsonl --recipe kbrd-rec", "bad.jsonl, line 2"),
        ("sample train.jsonl --recipe kbrd-rec", "belongs to no split"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(arguments, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = json.dumps({"messages": [{"role": "user", "content": "a"}]})
    for name in ("bad.jsonl", "train.jsonl"):
        (tmp_path / name).write_text(f"{line}\n{line[:-3]}\n")
    status, out, error = run(capsys, "prepare", *arguments.split(), "-o", "out")
    assert status and not out and message in error and error.count("\n") == 1
    assert sorted(os.listdir()) == ["bad.jsonl", "train.jsonl"]


def test_an_existing_folder_and_a_second_run(saved, tmp_path, capsys):
    arguments = ["prepare", "sample", "--tokenizer", saved, "-o", tmp_path / "out"]
    assert run(capsys, *arguments)[0] == 0
    before = contents(tmp_path / "out")
    assert "--overwrite" in run(capsys, *arguments, "--examples", "respond")[2]
    with FileLock(tmp_path / ".out.lock"):
        assert "another run is writing" in run(capsys, *arguments, "--overwrite")[2]
    assert contents(tmp_path / "out") == before
    assert run(capsys, *arguments, "--overwrite", "--examples", "respond")[0] == 0
    assert len(list((tmp_path / "out/shards").iterdir())) == 1 and contents(tmp_path / "out") != before


def test_a_full_disk_harms_nothing(tmp_path):
    rw.BaseTokenizer(catalog=sample_corpus().catalog).save_pretrained(tmp_path / "tokenizer")
    write_dialogues(tmp_path / "big.jsonl", 4000)
    rest = ["--tokenizer", tmp_path / "tokenizer", "-o", tmp_path / "out", "--overwrite"]
    subprocess.run([*COMMAND, "prepare", "sample", *rest], check=True)
    before = contents(tmp_path / "out")

    def shrink_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    done = subprocess.run(
        [*COMMAND, "prepare", tmp_path / "big.jsonl", *rest], preexec_fn=shrink_the_disk, capture_output=True, text=True
    )
    assert done.returncode == 1 and done.stderr.startswith("recwiz-tok: cannot write") and done.stderr.count("\n") == 1
    assert contents(tmp_path / "out") == before


def kill_after(arguments, shards, work, pause):
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    while process.poll() is None and len(list(work.glob("shards/*.bin"))) < shards:
        time.sleep(0.002)
    time.sleep(pause)
    process.send_signal(signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL


def test_killed_runs_resume_to_the_same_data(saved, tmp_path):
    write_dialogues(tmp_path / "big.jsonl", 6000)
    arguments = [
        *COMMAND,
        "prepare",
        tmp_path / "big.jsonl",
        "--tokenizer",
        saved,
        "--shard-mb",
        "0.02",
        "--workers",
        "2",
        "-o",
    ]
    subprocess.run([*arguments, tmp_path / "unbroken"], check=True)
    choose, work = random.Random(0), tmp_path / ".out.partial"
    for shards in (0, *sorted(choose.sample(range(5, 120), 3))):
        kill_after([*arguments, tmp_path / "out"], shards, work, choose.random() * (0.01 if shards else 0.3))
        assert not (tmp_path / "out").exists()
    damaged = min(work.glob("shards/*.bin"))
    damaged.write_bytes(damaged.read_bytes()[:-40] + bytes(40))
    assert (
        "resumed: " in subprocess.run([*arguments, tmp_path / "out"], check=True, capture_output=True, text=True).stdout
    )
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken") and not work.exists()


@pytest.mark.parametrize("change", ["input", "settings"])
def test_a_resumed_run_notices_changes(change, saved, tmp_path):
    source = write_dialogues(tmp_path / "big.jsonl", 3000)
    arguments = [*COMMAND, "prepare", source, "--tokenizer", saved, "--shard-mb", "0.01"]
    kill_after([*arguments, "-o", tmp_path / "out"], 10, tmp_path / ".out.partial", 0)
    if change == "input":
        source.write_text(source.read_text().replace("maybe", "MAYBE", 1))
    else:
        arguments += ["--no-one-row-per-target"]
    for name in ("out", "fresh"):
        subprocess.run([*arguments, "-o", tmp_path / name], check=True)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_a_url_as_output(saved, capsys):
    assert run(capsys, "prepare", "sample", "--tokenizer", saved, "-o", "memory://bucket/out")[0] == 0
    assert list(rw.load_prepared("memory://bucket/out")) == list(
        rw.BaseTokenizer.from_pretrained(saved).prepare(sample_corpus())
    )


def test_a_saved_tokenizer_needs_neither_torch_nor_transformers(saved, tmp_path):
    rw.BaseTokenizer.from_recipe(
        "chat-sft", catalog=sample_corpus().catalog, tokenizers=pretrained(SMOL)
    ).save_pretrained(tmp_path / "chat")
    run_python(
        """
        import contextlib, sys
        from recwiz_tok.cli import main
        with contextlib.suppress(SystemExit):
            main(["--help"])
        assert "numpy" not in sys.modules
        for tokenizer in sys.argv[2:]:
            assert main(["prepare", "sample", "--tokenizer", tokenizer, "-o", sys.argv[1], "--overwrite"]) == 0
        assert not {"torch", "transformers"} & sys.modules.keys()
        """,
        tmp_path / "out",
        saved,
        tmp_path / "chat",
    )


def test_stats_draws_each_streams_lengths(saved, tmp_path, capsys):
    assert run(capsys, "stats", rw.sample_folder(), "--html", tmp_path / "page.html", "--tokenizer", saved)[0] == 0
    assert all(key in (tmp_path / "page.html").read_text() for key in ("context_input_ids", "prompt_input_ids"))


def test_inspect_shows_spans_cuts_and_labels():
    tok = rw.BaseTokenizer(ENTITIES, tokenizers={"a": pretrained(GPT2), "b": pretrained(BERT)}, truncation_side="left")
    view = tok.inspect("It is 😀 <entity>It</entity><sep>ok", max_length={"a": 4}, return_entity_spans=True)
    assert [(t.text, t.cut, t.entity) for t in view.streams["a_input_ids"]] == [
        ("It", True, None), (" is", True, None), ("", True, None), (" 😀", False, None), (" It", False, 2),
        ("<|endoftext|>", False, None), ("ok", False, None),
    ]  # fmt: skip
    assert "a_input_ids (4 tokens, 3 cut)" in str(view).splitlines()[0] and "| It| entity 2" in str(view)

    gen = rw.BaseTokenizer.from_recipe("unicrs-gen", entity2id=ENTITIES)
    turns = ["User: " + "so " * 200 + "<entity>Up (2009)</entity>", "System: Try it"]
    for view in (gen.inspect("<sep>".join(turns)), gen.inspect(gen.prepare([turns]), 0)):
        tokens = view.streams["context_input_ids"]
        assert "".join(t.text for t in tokens if t.learnt) == " Try it<|endoftext|>"
        assert "".join(t.text for t in tokens if t.cut) == "User: so so so so so"
        assert "".join(t.text for t in tokens if t.entity == 0) == " Up (2009)"


def test_users_text_stays_text_in_terminals_and_pages(tmp_path, capsys):
    text = '\x1b[2J<script>alert(1)</script> <entity>\x1b]0;"><img src=x></entity>'
    status, out, _ = run(capsys, "inspect", text, "--tokenizer", GPT2, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert status == 0 and "\x1b" not in out + page and "\\x1b" in out
    assert "<script" not in page and "<img" not in page and "&lt;img" in page
