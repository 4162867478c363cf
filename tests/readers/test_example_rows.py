"""Files with a row for each example, and DuRecDial's first version."""

import json
import random

import pandas
import pytest

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.readers import write_corpus

CATALOG = rw.Catalog(f"Film {number}" for number in range(30))


def drawn_rows(seed):
    """Rows for some of the turns of some dialogues, and how many turns those rows reach."""
    choose, rows, turns = random.Random(seed), [], 0
    for number in range(8):
        context, entities, last = [""] * choose.randrange(2) or [f"hello {number}"], [], 0
        for turn in range(choose.randint(1, 7)):
            text, rec = f"turn {turn} of {number}", choose.sample(range(30), choose.randrange(3))
            if choose.random() < 0.6:
                rows.append({"context": list(context), "resp": text, "rec": rec, "entity": sorted(set(entities))})
                last = len(context) + bool(context[0])
            context.append(text)
            entities += rec
        turns += last
    return rows, turns


def examples(source):
    tok = rw.BaseTokenizer.from_recipe("chat-messages", catalog=CATALOG, items="text")
    ids = rw.BaseTokenizer(catalog=CATALOG).prepare(source, examples="respond", one_row_per_target=False)
    return [
        ([m["content"] for m in row["prompt"]], row["completion"][0]["content"], sorted(set(own["entities"])))
        for row, own in zip(tok.prepare(source, examples="respond"), ids, strict=True)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_each_row_is_one_example_and_shared_turns_are_held_once(seed, tmp_path):
    rows, turns = drawn_rows(seed)
    expected = [(list(filter(None, row["context"])), row["resp"], row["entity"]) for row in rows]
    corpus = rw.read_corpus(rows, catalog=CATALOG)
    assert examples(corpus) == expected and corpus.num_turns == turns
    labels = rw.BaseTokenizer(catalog=CATALOG).prepare(corpus, examples="recommend", one_row_per_target=True)
    assert [row["rec_labels"] for row in labels] == [item for row in rows for item in row["rec"]]

    write_corpus(corpus, tmp_path / "again.jsonl")
    pandas.DataFrame(rows).to_parquet(tmp_path / "rows.parquet")
    pandas.DataFrame(rows).map(lambda v: v if isinstance(v, str) else json.dumps(v)).to_csv(tmp_path / "rows.csv")
    for name in ("again.jsonl", "rows.parquet", "rows.csv"):
        assert examples(tmp_path / name) == expected
    random.Random(seed).shuffle(rows)
    assert sorted(examples(rows)) == sorted(expected)


def test_a_masked_response_takes_its_text_from_the_next_row():
    first = {"context": ["hi"], "resp": "See <movie> now", "rec": [4], "entity": []}
    second = {"context": ["hi", "See Big Film now", "ok"], "resp": "<movie>!", "rec": [5], "entity": [4]}
    corpus = rw.read_corpus([first, second], catalog=CATALOG)
    assert corpus[0].turns[1][1:3] == ("See Big Film now", (rw.Mention(4, 12, 4),))
    tok = rw.BaseTokenizer.from_recipe("unicrs-gen", catalog=CATALOG)
    learnt = [[label for label in row["labels"] if label != -100] for row in tok.prepare(corpus)]
    assert list(map(tok.decode, learnt)) == [" See <movie> now<|endoftext|>", " <movie>!<|endoftext|>"]
    assert all(50258 in labels for labels in learnt)


def test_a_response_that_a_model_rewrote_does_not_enter_the_next_context():
    rows = [{"context": ["a"], "resp": "rewritten", "rec": []}, {"context": ["a", "b", "c"], "resp": "d", "rec": []}]
    assert examples(rows) == [(["a"], "rewritten", []), (["a", "b", "c"], "d", [])]


def test_a_bad_row_is_named_by_its_line(tmp_path):
    rows = [{"context": ["a"], "resp": "b", "rec": [1]}, {"context": ["a", "b", "c"], "resp": None, "rec": []}]
    for text in (json.dumps(rows[1]), "{broken"):
        (tmp_path / "rows.jsonl").write_text(f"{json.dumps(rows[0])}\n{text}\n")
        with pytest.raises(rw.InputError, match=r"rows\.jsonl, line 2"):
            rw.read_corpus(tmp_path / "rows.jsonl")


def test_the_rows_that_gpt4_answered(data, tmp_path):
    path, table = data / "llm-answers/inspired_rows.jsonl", data / "inspired/dbpedia_entity2id.json"
    catalog = rw.Catalog.from_file(table, items=data / "llm-answers/inspired_item_ids.json")
    corpus, rows = rw.read_corpus(path, catalog=catalog), list(map(json.loads, path.read_text().splitlines()))
    assert (len(corpus), corpus.num_turns) == (91, 1351)
    prepared = rw.BaseTokenizer(catalog=catalog).prepare(corpus, examples="recommend")
    assert [(set(r["entities"]), r["targets"]) for r in prepared] == [(set(r["prev_entity"]), r["rec"]) for r in rows]
    options = ["--catalog", table, "--recipe", "chat-messages", "--examples", "respond", "--shard-mb", "0.01"]
    assert main(list(map(str, ["prepare", path, *options, "-o", tmp_path / "out"]))) == 0
    assert len(rw.load_prepared(tmp_path / "out")) == 228


def test_durecdial_1_by_hand():
    record = {
        "goal": "[1] 问答 ( User 主动 问 『 周迅 』 )"
        " --> [2] 电影 推荐 ( Bot 主动 ， 推荐 『 风 声 』 ， User 问 『 评分 』 )",
        "knowledge": [["周迅", "主演", "风声"], ["风声", "评分", "8"]],
        "conversation": ["[1] 周迅 是 谁", "演员", "[2] 好", "看 《 风声 》 吧 ， 评分 高"],
    }
    corpus = rw.read_corpus([record])
    said = [(t.role, [t.text[m.start : m.end] for m in t.mentions]) for t in corpus[0].turns]
    assert said == [("user", ["周迅"]), ("assistant", []), ("user", []), ("assistant", ["风声"])]
    assert corpus.is_item.tolist() == [False, True] and corpus[0].info["knowledge"] == record["knowledge"]


@pytest.mark.parametrize("version, counts", [(1, (41, 1532, 264, 129)), (2, (38, 1581, 236, 138))])
def test_durecdial_in_chinese(data, version, counts):
    corpus = rw.read_corpus(data / f"durecdial/v{version}_zh_dev_100.txt")
    bot_opens = sum(dialogue.turns[0].role == "assistant" for dialogue in corpus)
    assert len(corpus) == 100 and (bot_opens, corpus.num_turns, corpus.num_mentions, corpus.is_item.sum()) == counts
