"""`recwiz-tok score`."""

import gzip
import json
import math

import numpy as np
import pytest
from scipy.stats import binomtest, sem

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.metrics.intervals import estimate

CATALOG = "sku,title\nK-1,Up (2009)\nK-2,Coco (2017)\nK-3,Alien (1979)\nK-4,Jaws (1975)\nK-5,Cafe\nK-6,Cafe\n"
LIST = "1. Coco\n2. Not a Film\n3. Coco (2017)\n4. Up"


def chat(content, **choice):
    return {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": content}, **choice}]}


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "catalog.csv").write_text(CATALOG)

    def run(lines, options="--catalog catalog.csv", table=False):
        """The report, or the message of a refusal."""
        content = lines if isinstance(lines, bytes) else "\n".join(map(json.dumps, lines)).encode()
        (tmp_path / "answers.jsonl").write_bytes(content)
        capsys.readouterr()
        status = main(["score", "answers.jsonl", *options.split(), *["--json"] * (not table)])
        printed = capsys.readouterr()
        return printed.err if status else printed.out if table else json.loads(printed.out)

    return run


def test_the_figures_by_hand(score):
    lines = [
        {"answer": LIST, "targets": ["K-1", "Coco (2017)"], "mentioned": ["K-2"]},
        {"answer": "Try Alien (1979) tonight.", "target_ids": [3], "mentioned": []},
    ]
    report = score(lines, "--catalog catalog.csv --k 10 1")
    assert [report[key] for key in ("answers", "targets", "listed")] == [2, 3, 5]
    assert [report[key] for key in ("recall@1", "recall@10", "mrr@10")] == pytest.approx([1 / 3, 2 / 3, 1.25 / 3])
    assert report["ndcg@10"] == pytest.approx((1 + 1 / math.log2(5)) / 3)
    assert [report[key] for key in ("out_of_catalogue", "repeats", "already_mentioned", "coverage")] == [0.2] * 3 + [
        0.5
    ]
    assert [report["new"][key] for key in ("targets", "recall@1", "recall@10")] == [2, 0, 0.5]
    assert score(lines, "--catalog catalog.csv --average row")["recall@10"] == 0.5
    table = score(lines, table=True)
    assert "recall@10    0.667 (" in table and "new targets" in table and "20.0% are not in the catalogue" in table


@pytest.mark.parametrize(
    "line",
    [
        {"answer": chat(LIST)},
        {"resp": chat([{"type": "text", "text": LIST}])},
        chat(LIST),
        {"response": {"object": "text_completion", "choices": [{"text": LIST}]}},
        {"response": {"status_code": 200, "body": chat(LIST)}, "error": None},
        {
            "object": "response",
            "error": None,
            "output": [
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Up"}]},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LIST}]},
            ],
        },
        {"completion": [{"role": "assistant", "content": LIST}]},
        {"answer": ["Coco", "Not a Film", "Coco", "Up"], "completion": "Up"},
    ],
)
def test_the_forms_of_an_answer(score, line):
    report = score([line | {"targets": "K-1"}])
    assert (report["mrr@10"], report["notes"]) == (0.25, {})


def test_failures_are_misses_and_are_counted(score):
    failed = [None, {"status_code": 429, "body": {"error": {}}}, {"error": {"message": "Busy"}}, chat(None)]
    cut = chat("1. Up\n2. Co", finish_reason="length")
    report = score([{"response": r, "targets": ["K-1"]} for r in [*failed, cut | {"choices": cut["choices"] * 2}]])
    assert (report["recall@1"], report["answers_with_no_item"]) == (0.2, 4)
    assert sorted(report["notes"].values()) == [1, 1, 4]


def test_files_as_people_save_them(score):
    lines = [{"answer": LIST, "targets": ["K-1"]}, {"answer": "Jaws", "targets": ["K-4"]}]
    text, clean = "\r\n\r\n".join(map(json.dumps, lines)), score(lines)
    for content in (text.encode("utf-8-sig"), gzip.compress(text.encode()), json.dumps(lines, indent=2).encode()):
        assert score(content) == clean
    assert "--encoding" in score(text.encode("utf-16"))
    assert score(text.encode("utf-16"), "--catalog catalog.csv --encoding utf-16 --catalog-encoding utf-8") == clean


@pytest.mark.parametrize(
    "line, message",
    [
        ('{"answer": "Up", "targets": ["K-9\\u001b"]}', "'K-9\\x1b' in 'targets' is not in the catalogue"),
        ('{"answer": "Up", "targets": [0]}', "entity ids go under 'target_ids'"),
        ('{"answer": "Up", "targets": ["Cafe"]}', "several entities; give its key"),
        ('{"answer": "Up", "targets": [true]}', "must list names, keys or ids"),
        ('{"answer": "Up"}', 'no "targets"'),
        ('{"reply": "Up", "targets": ["K-1"]}', "--answer-key"),
        ('{"completion": "Up", "prediction": "Jaws", "targets": ["K-1"]}', "could be the answer"),
        ('{"answer": {"title": "Up"}, "targets": ["K-1"]}', "an answer must be"),
        ('{"answer": "Up", "targ', "ends too early"),
        ("[" * 5000, "nested deeper"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_named_or_skipped(score, line, message):
    content = f'{{"answer": "Up", "targets": ["K-1"]}}\n\n{line}\n'.encode()
    refusal = score(content)
    assert "answers.jsonl, line 3: " in refusal and message in refusal
    assert score(content, "--catalog catalog.csv --skip-bad")["notes"] == {"lines that cannot be read, left out": 1}


@pytest.fixture
def stores(score, tmp_path):
    def dialogue(name, *titles):
        roles = ["user", "assistant"] * len(titles)
        turns = [{"role": role, "content": text, "items": text.split(" + ")} for role, text in zip(roles, titles)]  # noqa: B905
        return json.dumps({"id": name, "messages": turns})

    up, coco, alien, jaws = "Up (2009)", "Coco (2017)", "Alien (1979)", "Jaws (1975)"
    train = [dialogue("t", up, jaws, up, jaws), dialogue("u", up, coco)]
    (tmp_path / "train.jsonl").write_text("\n".join(train))
    (tmp_path / "test.jsonl").write_text(
        "\n".join([dialogue("a:1", up, f"{up} + {coco}", alien, jaws), dialogue("b", up, alien)])
    )

    def prepare(options):
        command = f"prepare train.jsonl test.jsonl --catalog catalog.csv -o out --examples recommend {options}"
        assert main(command.split()) == 0

    return prepare


@pytest.mark.parametrize("rows", ["", "--one-row-per-target"])
def test_answers_are_joined_to_a_store_in_any_order(score, stores, rows):
    stores(f"--recipe chat-prompt --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --items token {rows}")
    lines = [
        {"custom_id": "a:1:3", "response": {"status_code": 200, "body": chat("<item_0> <item_3>")}},
        {"dialogue_id": "a:1", "turn": 1, "answer": "<item_0>"},
    ]
    report = score(lines, "--data out/test --k 1 2 --train out/train")
    assert [report[key] for key in ("targets", "recall@1", "recall@2")] == pytest.approx([3, 1 / 3, 2 / 3])
    assert [report["new"][key] for key in ("targets", "recall@1", "recall@2")] == [2, 0, 0.5]
    assert [report["popularity"]["new"][key] for key in ("recall@1", "recall@2")] == [0.5, 1]
    assert report["notes"] == {"prepared rows with no answer, left out": 1}
    assert score(lines, "--data out/test --k 1 2 --train train.jsonl") == report
    assert "has no row whose dialogue and turn are 'b:2'" in score(
        [{"custom_id": "b:2", "answer": ""}], "--data out/test"
    )


def test_a_store_that_lost_earlier_mentions_says_so(score, stores):
    stores("--recipe kbrd-rec --max-entities 1")
    notes = score([{"dialogue_id": "a:1", "turn": 3, "answer": "Jaws"}], "--data out/test")["notes"]
    assert any("earlier mentions count as new" in note for note in notes)


def test_a_store_needs_its_own_catalogue(score, stores, tmp_path):
    stores("--recipe chat-messages --for-generation")
    (tmp_path / "other.csv").write_text(CATALOG.replace("K-1,Up (2009)\n", ""))
    rw.load_prepared("out/test").save("alone/rows")
    lines = [{"index": 2, "answer": "Alien"}]
    assert score(lines, "--data alone/rows --catalog catalog.csv")["recall@1"] == 1
    assert "another catalogue" in score(lines, "--data alone/rows --catalog other.csv")
    assert "--catalog differs" in score(lines, "--data out/test --catalog other.csv")
    assert "needs the catalogue" in score(lines, "--data alone/rows")


def test_retired_items_are_neither_hits_nor_targets_nor_popular(score, stores):
    rw.Catalog.from_file("catalog.csv").replace(retired=[3]).save("now.json")
    lines = [{"answer": "1. Jaws (1975)\n2. Coco", "targets": ["K-4", "K-2"]}]
    report = score(lines, "--catalog now.json --train train.jsonl")
    assert (report["targets"], report["mrr@5"], report["out_of_catalogue"]) == (1, 0.5, 0.5)
    assert report["popularity"]["recall@1"] == 1 and list(report["notes"].values()) == [1]


def test_intervals_against_scipy_and_with_answers_that_go_together():
    hits, ones = (np.arange(400) < 30).astype(float), np.ones(400)
    found, wilson = estimate(hits, ones, np.arange(400)), binomtest(30, 400).proportion_ci(method="wilson")
    assert found.standard_error == pytest.approx(sem(hits)) and found[2:] == pytest.approx(wilson, abs=2e-4)
    assert estimate(hits.repeat(3), ones.repeat(3), np.arange(400).repeat(3)) == pytest.approx(found)
    assert estimate(0 * ones, ones, np.arange(400))[2:] == pytest.approx(
        binomtest(0, 400).proportion_ci(method="wilson")
    )


def test_gpt4_on_inspired_is_within_a_standard_error_of_the_published_recall(score, data):
    """He et al. (2023) give these means and errors for new targets."""
    folder, table = data / "llm-answers", data / "inspired/dbpedia_entity2id.json"
    catalog = rw.Catalog.from_file(table, items=folder / "inspired_item_ids.json")
    catalog.save("inspired.json")
    rw.BaseTokenizer(catalog=catalog).prepare(folder / "inspired_rows.jsonl", examples="recommend").save("rows")
    report = score((folder / "gpt4_inspired.jsonl").read_bytes(), "--data rows --catalog inspired.json")
    assert (report["answers"], report["listed"], report["new"]["targets"]) == (228, 4560, 212)
    for k, published, error in [(1, 0.062, 0.0166), (5, 0.123, 0.0227), (10, 0.166, 0.0257)]:
        assert abs(report["new"][f"recall@{k}"] - published) < error
