"""`recwiz-tok stats`: the figures, the terminal, and the page in a browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
from dialogue_samples import chat, jsonl, write

from recwiz_tok import read_corpus
from recwiz_tok.audit import audit, render_page
from recwiz_tok.cli import main

HOSTILE = "\x1b[2J\u202e</title><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"


def naming(*titles):
    return {"content": " and ".join(titles), "items": list(titles)}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both = chat("Hello  there", naming("Up"), id="a")
    write(tmp_path, "train.jsonl", jsonl(both, chat(naming("Up"), naming("Up", "Coco"), "more", naming("Coco")), both))
    write(tmp_path, "test.jsonl", jsonl(chat("hi", naming("Jaws", HOSTILE, "Coco")), chat("hello there", naming("Up"))))
    write(tmp_path, "films.txt", "Up\nCoco\nJaws\nHeat\n")
    return ["test.jsonl", "train.jsonl", "--catalog", "films.txt"]


def figures(capsys, *arguments):
    assert main(["stats", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_figures(files, capsys):
    report = figures(capsys, *files)
    train, test = report["files"]["train.jsonl"], report["files"]["test.jsonl"]
    assert (report["train"], report["catalog"]) == (["train.jsonl"], {"entities": 4, "items": 4})
    assert [train[key] for key in ("dialogues", "turns", "mentions", "duplicate_dialogues")] == [3, 8, 6, 1]
    assert train["examples"] == {
        "dialogue": 3,
        "every-turn": 8,
        "respond": 4,
        "recommend": 4,
        "recommend-new": 3,
        "accepted": 0,
    }
    assert (train["targets"], train["repeated_targets"], train["unseen_in_training"]) == (5, 2, None)
    assert test["unseen_in_training"] == {
        "items": 1,
        "targets": 1,
        "commonest": [{"id": 2, "name": "Jaws", "count": 1}],
    }
    assert (test["unknown_mentions"], test["commonest_unknown"]) == (1, [{"name": HOSTILE, "count": 1}])
    assert (train["dialogues_in_other_files"], test["dialogues_in_other_files"]) == (2, 1)
    copies = [{"file": "test.jsonl", "index": 1, "id": None}, {"file": "train.jsonl", "index": 0, "id": "a"}]
    assert report["shared_dialogues"] == {"count": 1, "first": [copies]}
    swapped = figures(capsys, *files, "--train", "./test.jsonl")
    assert swapped["files"]["train.jsonl"]["unseen_in_training"]["items"] == 0


def test_the_terminal_gets_no_control_characters(files, capsys):
    assert main(["stats", *files]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"targets that repeat an earlier mention +2 \(40\.0%\)", shown)
    assert "\\x1b[2J\\u202e" in shown
    assert shown.replace("\n", "").isprintable()


def test_the_page_never_replaces_a_data_file(files, tmp_path, capsys):
    before = (tmp_path / "test.jsonl").read_bytes()
    assert main(["stats", "--html", *files]) == 1
    assert "ending in .html" in capsys.readouterr().err
    assert (tmp_path / "test.jsonl").read_bytes() == before


def test_the_command_writes_the_page(files, tmp_path):
    assert main(["stats", *files, "--html", "out/page.html"]) == 0
    page = (tmp_path / "out/page.html").read_text(encoding="utf-8")
    assert "<h2>Unknown mentions</h2>" in page
    assert "<script" not in page


def test_an_empty_file_is_counted(tmp_path, capsys):
    report = figures(capsys, write(tmp_path, "a.jsonl", ""), "--skip-bad", "--html", tmp_path / "page.html")
    assert [counts["dialogues"] for counts in report["files"].values()] == [0]


@pytest.mark.parametrize("limit", [1, 7, 200, 399, 400, 1_000, 10**30, None])
def test_the_histogram_counts_every_example_and_what_is_cut(limit):
    corpora, lengths = {"a": read_corpus([chat("hi")])}, np.append(np.arange(401), 9_000)
    page = render_page(audit(corpora), corpora, {"context": (lengths, limit), "none": (lengths[:0], 5)})
    bars = re.findall(r'<rect( class="cut")? .*?tokens: (\d+)</title>', page)
    assert sum(int(count) for _, count in bars) == len(lengths)
    assert sum(int(count) for cut, count in bars if cut) == sum(
        limit is not None and n > limit for n in lengths.tolist()
    )


def test_real_redial_figures(data, capsys):
    (counts,) = figures(capsys, data / "redial/test_data.jsonl")["files"].values()
    assert list(counts["examples"].values()) == [1_342, 15_704, 7_087, 3_617, 3_372, 2_644]
    assert (counts["targets"], counts["repeated_targets"], counts["opened_by_assistant"]) == (4_933, 474, 891)


PROBE = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const left = element => element.getBoundingClientRect().left;
  document.body.textContent = JSON.stringify({
    title: document.title,
    active: all("script, img, link, iframe, [src], [href], [onerror]").length,
    sections: all("h2").map(heading => heading.innerText),
    marks: all("mark").map(mark => mark.textContent),
    turns: all(".turn bdi").map(turn => turn.textContent),
    kept: all("rect:not(.cut)").map(left), cut: all("rect.cut").map(left), line: all("line.limit").map(left),
    overflows: document.documentElement.scrollWidth > innerWidth,
  });
})</script>"""


def test_the_page_in_a_browser(tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium is on PATH")
    corpus = read_corpus(
        [chat(HOSTILE + "x" * 300, naming("Up", HOSTILE), {"content": "", "items": ["Jaws"]}, id=HOSTILE)]
    )
    corpus.unknown[HOSTILE] = corpus.notes[HOSTILE] = 1
    corpora = {HOSTILE: corpus, "test": corpus}
    page = render_page(audit(corpora), corpora, {HOSTILE: (np.arange(1, 400), 200)})
    # The page's policy forbids scripts. Lifting it lets the probe run, and leaves escaping as the only defence.
    probed, policies = re.subn("<meta http-equiv[^>]*default-src 'none'[^>]*>", PROBE, page)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    address = write(tmp_path, "page.html", probed).as_uri()
    done = subprocess.run([chromium, *flags, "--dump-dom", address], capture_output=True, timeout=120, check=True)
    seen = json.loads(unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.DOTALL)[1]))

    shown = HOSTILE.replace("\x1b", "\ufffd").replace("\u202e", "\ufffd")
    assert (policies, seen["title"], seen["active"], seen["overflows"]) == (1, "Dialogue audit", 1, False)
    assert len(seen["sections"]) == 7
    assert seen["marks"][:3] == ["Up", shown, "Jaws"]
    assert seen["turns"][:2] == [shown + "x" * 300, f"Up and {shown}"]
    assert max(seen["kept"]) < seen["line"][0] <= min(seen["cut"]) + 1
