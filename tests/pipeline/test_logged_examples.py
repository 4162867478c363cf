"""Examples from logs: feedback as targets and inputs, origins, splits, and the recipes that read only speech."""

import json
import random

import pytest
from support import shop_corpus

import recwiz_tok as rw
from recwiz_tok.audit import audit
from recwiz_tok.cli import main
from recwiz_tok.recipes import RECIPES

CATALOG = rw.Catalog("abcdef", items=range(5))
SHOP = rw.sample_folder("shop")
LOGS = list(map(json.loads, (SHOP / "logs.jsonl").read_text("utf-8").splitlines()))


def drawn(choose):
    def ids():
        return tuple(choose.sample(range(6), choose.randrange(3)))

    roles = (["user", "assistant"] * 4)[choose.randrange(2) : choose.randint(2, 8)]
    return rw.Dialogue(
        [rw.Turn(r, "x", [rw.Mention(None, None, i) for i in ids()], None, ids(), ids(), ids()) for r in roles]
    )


@pytest.mark.parametrize("seed", range(10))
def test_accepted_targets_and_feedback_inputs_against_a_naive_reading(seed):
    choose, expected = random.Random(seed), []
    dialogues = [drawn(choose) for _ in range(8)]
    for number, (turns, *_) in enumerate(dialogues):
        for at, turn in enumerate(turns):
            offered = dict.fromkeys([*(mention.entity_id for mention in turn.mentions), *turn.shown, *turn.liked])
            targets = [i for i in offered if i < 5 and any(i in later.liked for later in turns[at:])]
            if at and turn.role == "assistant" and targets:
                earlier = {
                    kind: list(dict.fromkeys(i for t in turns[:at] for i in getattr(t, kind)))
                    for kind in ("liked", "disliked")
                }
                expected.append(((number, at), targets, earlier))
    tok = rw.BaseTokenizer.from_recipe("chat-messages", catalog=CATALOG, feedback=True)
    data = tok.prepare(dialogues, examples="accepted")
    found = [
        (data.origin(n), row["targets"], {key: row[key] for key in ("liked", "disliked")}) for n, row in enumerate(data)
    ]
    assert found == expected


@pytest.mark.parametrize(
    "name", [name for name in RECIPES if name not in ("chat-sft", "chat-prompt", "chat-preference", "retrieval")]
)
def test_recipes_that_read_speech_give_the_same_without_the_tool_messages(name):
    silent = [message for message in LOGS[0]["messages"] if not message["content"] or message["role"] == "tool"]
    logs = [log | {"messages": [*log["messages"][:2], *silent, *log["messages"][1:]]} for log in LOGS]
    spoken = [{"messages": [m for m in log["messages"] if m["content"] and m["role"] != "tool"]} for log in logs]
    tok = rw.BaseTokenizer.from_recipe(
        name, catalog=SHOP / "catalog.csv", corpus=spoken, **({"tools": False} if name == "chat-messages" else {})
    )
    with_tools, without = tok.prepare(logs), tok.prepare(spoken)
    assert list(with_tools) == list(without) and len(without) >= 24
    assert with_tools.origin(-1) == ("chat-24", without.origin(-1)[1] + 2)


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_row_knows_its_origin_in_memory_in_a_store_and_in_exports(has_ids, tmp_path):
    path = tmp_path / "logs.jsonl"
    path.write_text("".join(json.dumps(log | ({} if has_ids else {"id": None})) + "\n" for log in LOGS))
    options = ["--catalog", SHOP / "catalog.csv", "--recipe", "chat-messages", "--examples", "accepted", "--feedback"]
    assert main(list(map(str, ["prepare", path, *options, "--shard-mb", "0.01", "-o", tmp_path / "out"]))) == 0
    corpus, stored = rw.read_corpus(path, catalog=SHOP / "catalog.csv"), rw.load_prepared(tmp_path / "out")
    held = rw.BaseTokenizer.from_pretrained(tmp_path / "out").prepare(corpus, examples="accepted")
    origins = list(map(held.origin, range(len(held))))
    assert list(map(stored.origin, range(len(stored)))) == origins and len(stored.shard_offsets) > 3
    for row, (dialogue, turn) in zip(held, origins, strict=True):
        said = corpus[corpus.dialogue_ids.index(dialogue) if has_ids else dialogue].turns[turn]
        assert said.text.endswith(row["completion"][-1]["content"]) and len(row["completion"]) == len(said.messages)
    table = stored.to_dataset(origin=True)
    assert list(zip(table["dialogue_id"], table["turn"], strict=True)) == [(str(d), turn) for d, turn in origins]


def test_splits_by_user_and_by_time_and_what_the_audit_says_of_them():
    corpus = shop_corpus()
    figures = {}
    for by in ("dialogue", "user", "time"):
        train, test = corpus.split(0.75, 0.25, by=by)
        assert set(corpus[::-1].split(0.75, 0.25, by=by)[1].dialogue_ids) == set(test.dialogue_ids)
        assert len(train) + len(test) == 24 and 4 <= len(test) <= 8
        found = audit({"train": train, "test": test})["files"]["train"]
        assert found["users_in_other_files"] == len(set(train.users) & set(test.users))
        assert found["later_than_test"] == sum(time > min(test.times) for time in train.times)
        figures[by] = bool(found["users_in_other_files"]), bool(found["later_than_test"])
    assert figures == {"dialogue": (True, True), "user": (False, True), "time": (True, False)}


def test_feedback_follows_its_entities_to_another_catalogue():
    corpus = rw.Corpus.from_dialogues([rw.Dialogue([rw.Turn("user", "x", liked=(0, 1))])], CATALOG)
    moved = corpus.with_catalog(rw.Catalog("zb"))
    assert moved[0].turns[0].liked == (1,) and moved.notes == {"liked items left out: not in the catalogue": 1}
