"""Logs with tools, reasoning, users, times and feedback: all is kept, and all is written back."""

import json
import random
from datetime import UTC, datetime

import pytest
from datasets import Dataset
from support import shop_corpus

import recwiz_tok as rw
from recwiz_tok.readers import write_corpus

CATALOG = rw.Catalog(["Mug", "Mug", "Blue Lamp", "It"], outside_ids={"id": {"K-1": 0, "K-2": 1, "K-3": 2, "77": 3}})
PARAMETERS = {"type": "object", "properties": {}}
TOOL = {"type": "function", "function": {"name": "find", "parameters": PARAMETERS}}
FOUND = '[{"sku": "K-2", "title": "Mug"}]'
ASK, ANSWER = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "Yes"}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": {"q": "mug"}}}


def read(*records, **options):
    return rw.read_corpus(list(records), **{"catalog": CATALOG} | options)


SPELLINGS = {
    "openai": {
        "tools": [TOOL],
        "messages": [
            ASK,
            {"role": "assistant", "content": None, "reasoning": "Hm", "tool_calls": [CALL], "refusal": None},
            {"role": "tool", "tool_call_id": "c1", "content": FOUND},
            ANSWER,
        ],
    },
    "functions": {
        "functions": [TOOL["function"]],
        "messages": [
            ASK,
            {"role": "assistant", "thinking": "Hm", "function_call": CALL["function"] | {"id": "c1"}},
            {"role": "function", "tool_call_id": "c1", "content": FOUND},
            ANSWER,
        ],
    },
    "responses": {
        "tools": [{"type": "function"} | TOOL["function"]],
        "messages": [
            ASK,
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
            {"type": "function_call", "call_id": "c1"} | CALL["function"],
            {"type": "function_call_output", "call_id": "c1", "output": FOUND},
            ANSWER,
        ],
    },
    "sharegpt": {
        "tools": json.dumps([TOOL["function"]]),
        "conversations": [
            {"from": "human", "value": "hi"},
            {"from": "function_call", "value": json.dumps(CALL["function"] | {"id": "c1"}), "reasoning_content": "Hm"},
            {"from": "observation", "value": FOUND, "tool_call_id": "c1"},
            {"from": "gpt", "value": "Yes"},
        ],
    },
    "anthropic": {
        "tools": [{"name": "find", "input_schema": PARAMETERS}],
        "messages": [
            ASK,
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm"},
                    {"type": "tool_use", "id": "c1", "name": "find", "input": {"q": "mug"}},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": FOUND}]},
            ANSWER,
        ],
    },
}
SPELLINGS["trl"] = {"tools": [TOOL], "prompt": [ASK], "completion": SPELLINGS["openai"]["messages"][1:]}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_one_dialogue(spelling):
    corpus = read(SPELLINGS[spelling])
    (dialogue,) = corpus
    assert (dialogue.tools, dialogue.info, corpus.notes) == ([TOOL], None, {})
    assert dialogue.turns[0].messages == [ASK] and dialogue.turns[1][:5] == ("assistant", "Yes", (), None, (1,))
    assert dialogue.turns[1].messages == [
        {"role": "assistant", "content": None, "reasoning_content": "Hm", "tool_calls": [CALL]},
        {"role": "tool", "content": FOUND, "tool_call_id": "c1"},
        ANSWER,
    ]


def test_a_data_set_and_a_table_give_the_same_messages():
    expected = read(SPELLINGS["openai"])[0].turns
    record = {"messages": SPELLINGS["openai"]["messages"]}
    assert rw.read_corpus(Dataset.from_list([record]), catalog=CATALOG)[0].turns == expected
    rows = [{"chat_id": 1, "role": m["role"], "content": m["content"]} for m in record["messages"]]
    rows = [row | {"tool_calls": None, "tool_call_id": None, "reasoning_content": None} for row in rows]
    rows[1] |= {"tool_calls": json.dumps([CALL]), "reasoning_content": "Hm"}
    rows[2] |= {"tool_call_id": "c1"}
    turn = read(*rows)[0].turns[1]
    assert (
        turn.shown == (1,)
        and [message | {"content": message["content"] or None} for message in turn.messages] == expected[1].messages
    )


@pytest.mark.parametrize("prompt, completion", [("hi", "Yes"), ([ASK], [ANSWER])])
def test_a_completion_continues_its_prompt(prompt, completion):
    assert read({"prompt": prompt, "completion": completion}).texts == ["hi", "Yes"]


def test_the_text_is_what_the_other_side_saw():
    content = "<think>Mug?</think>\nA Blue Lamp"
    thinking = {"role": "assistant", "content": content, "mentions": [{"start": 22, "end": 31, "id": "K-3"}]}
    refusal = {"role": "assistant", "content": None, "refusal": "I cannot."}
    turns = read([{"role": "user", "content": content}, thinking, ASK, refusal])[0].turns
    assert [turn.text for turn in turns] == [content, "A Blue Lamp", "hi", "I cannot."]
    assert turns[1].mentions == (rw.Mention(2, 11, 2),) and turns[1].messages[0]["content"] == content


def drawn_log(choose):
    """A record, and the marks that it holds. Each is in a place of its own, so none may get lost."""
    marks = []

    def mark():
        marks.append(f"mark{len(marks)}x")
        return marks[-1]

    def some(**makers):
        return {key: make() for key, make in makers.items() if choose.random() < 0.3}

    def content():
        parts = [lambda: {"type": "text", "text": mark()}, lambda: {"type": "image_url", "image_url": {"url": mark()}}]
        return choose.choice([mark, lambda: f"{mark()} Blue Lamp", lambda: [choose.choice(parts)() for _ in "ab"]])()

    def call():
        arguments = {"q": mark()}
        function = {"name": mark(), "arguments": choose.choice([arguments, json.dumps(arguments)])}
        return {"id": mark(), "type": "function", "function": function}

    def block():
        thinks = lambda: {"type": "thinking", "thinking": mark(), "signature": mark()}  # noqa: E731
        return choose.choice(
            [thinks, lambda: {"type": "tool_use", "id": mark(), "name": mark(), "input": {"q": mark()}}]
        )()

    def message(role):
        own = {"role": role, "content": content()} | some(
            name=mark, extra=lambda: {"deep": [mark()]}, info=lambda: {"extra": mark()}
        )
        if role == "tool":
            own["content"] = choose.choice([own["content"], {"items": [{"sku": "K-1"}], "note": own["content"]}])
            return own | some(tool_call_id=mark)
        if role == "assistant":
            if isinstance(own["content"], str) and choose.random() < 0.3:
                own["content"] = f"<think>{mark()}</think> {own['content']}"
            elif isinstance(own["content"], list):
                own["content"] += [block() for _ in range(choose.randrange(3))]
            own |= some(reasoning=mark, thinking=mark, refusal=mark, tool_calls=lambda: [call(), call()])
            own |= some(weight=lambda: choose.choice([0, 0.5, 1]), train=lambda: choose.random() < 0.5)
        if role != "system":
            own |= some(
                items=lambda: ["Blue Lamp"], clicked=lambda: ["K-2"], disliked=lambda: ["It"], timestamp=lambda: 1e9
            )
        return own

    roles = choose.choices(["user", "assistant", "assistant", "tool", "system"], k=choose.randrange(8))
    record = {"messages": list(map(message, ["user", *roles, "assistant"][choose.randrange(2) :]))}
    record |= some(id=mark, user_id=mark, system=mark, shop=mark, info=lambda: {"shop": mark()}, created_at=mark)
    return record | some(tools=lambda: [{"name": mark()}], purchased=lambda: ["K-3"]), marks


@pytest.mark.parametrize("seed", range(5))
def test_each_key_is_kept_and_what_is_written_reads_as_the_same_corpus(seed, tmp_path):
    choose, path = random.Random(seed), tmp_path / "out.jsonl"
    records, marks = zip(*(drawn_log(choose) for _ in range(60)), strict=True)
    corpus = read(*records)
    write_corpus(corpus, path)
    for line, own in zip(path.read_text().splitlines(), marks, strict=True):
        assert [mark for mark in own if mark not in line] == []
    assert list(rw.read_corpus(path, catalog=CATALOG)) == list(rw.read_corpus(path)) == list(corpus)
    assert list(corpus[::-1][::-1]) == list(rw.Corpus.concat([corpus[:7], corpus[7:]])) == list(corpus)
    assert [read(record)[0] for record in records] == list(corpus)


def shown(result, **options):
    corpus = read([ASK, {"role": "tool", "content": result}, ANSWER], **options)
    return list(corpus[0].turns[1].shown), list(corpus.notes)


@pytest.mark.parametrize(
    "result, ids",
    [
        ('[{"sku": "K-2", "title": "An old title"}, {"product_name": "Blue Lamp"}]', [1, 2]),
        (
            {"id": "page-1", "results": [{"id": 77, "tags": ["Blue Lamp"]}, {"id": "K-1", "brand": {"name": "It"}}]},
            [3, 0],
        ),
        ([{"type": "text", "text": '{"sku": "K-3"}'}], [2]),
        (["Blue Lamp", "K-1"], [2, 0]),
        ("It is in stock.\n1. Mug (K-2)\n2. The Blue Lamp for 3 euros\nK-10, K-1-b", [1, 2]),
        ("Found: It, Blue Lamps", [3]),
        ('{"temperature": 21}', []),
    ],
)
def test_a_results_items_are_found_by_key_else_by_name(result, ids):
    assert shown(result) == (ids, [])


def test_an_item_that_cannot_be_told_is_counted_and_never_guessed():
    assert shown([{"title": "Mug"}]) == (
        [],
        ["shown items left out: ambiguous, as several entities have that name and there is no key"],
    )
    assert shown([{"id": 2}]) == ([], ["shown items left out: not in the catalogue"])


def test_json_in_a_string_that_nests_too_deeply_stays_text():
    assert shown("[" * 900 + '{"sku": "K-1"}' + "]" * 900) == ([0], [])


def test_a_number_is_a_key_only_where_the_catalogue_has_such_ids():
    result = [{"id": 1, "title": "Up"}]
    assert shown(result, catalog=rw.Catalog(["Up", "Heat"]))[0] == [0]
    assert shown(result, catalog=rw.Catalog(["Up", "Up, renamed"], [5, 1]))[0] == [1]


def test_a_derived_catalogue_numbers_unmentioned_items_last():
    result = {"role": "tool", "content": [{"id": 900, "name": "Cup"}, {"id": 5, "name": "Cup"}, {"name": "Zip"}]}
    corpus = rw.read_corpus([[ASK, result, ANSWER | {"items": ["Zip"]}, ASK | {"clicked": [900]}]])
    assert corpus.catalog.names == ["Zip", "Cup", "Cup"]
    assert (corpus[0].turns[1].shown, corpus[0].turns[2].liked) == ((2, 1, 0), (2,))


@pytest.mark.parametrize(
    "keys, liked, disliked",
    [
        ({"clicked": ["K-2"], "purchased_items": "Blue Lamp; K-2", "Rejected": [{"sku": "K-1"}]}, (1, 2), (0,)),
        ({"items": ["Blue Lamp"], "liked": True}, (2,), ()),
        ({"items": ["Blue Lamp"], "clicked": 0, "dislikes": 77, "liked": 2}, (), ()),
        ({"clicked": 77}, (3,), ()),
        ({"clicked_item_id": 77}, (3,), ()),
    ],
)
def test_feedback_under_its_usual_keys(keys, liked, disliked):
    row = {"chat_id": 1, "role": "user", "content": "hi"} | keys
    for turn in (read([ASK | keys])[0].turns[0], read(row)[0].turns[0]):
        assert (turn.liked, turn.disliked) == (liked, disliked) and turn.info.keys() == keys.keys() - {"items"}


NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-01T12:00:00Z",
        "2026-03-01 13:00:00+01:00",
        "2026/03/01 12:00",
        1772366400,
        "1772366400000",
        "1 Mar 2026 12:00",
        "01.03.2026 12:00",
        "Sun, 01 Mar 2026 12:00:00 GMT",
    ],
)
def test_users_and_times(value):
    rows = [{"chat_id": 1, "Customer ID": user, "Sent at": value} | said for user, said in (("", ANSWER), (7, ASK))]
    on_the_record = {"messages": [ASK], "user": {"id": 7}, "timestamp": value}
    on_a_message = [ASK | {"user_id": "7", "created_at": value}]
    for corpus in (
        read(*rows),
        read(on_the_record),
        read(on_a_message),
        read({"messages": [ASK], "metadata": on_a_message[0]}),
    ):
        assert (corpus[0].user, corpus[0].time) == ("7", NOON)
    named = read({"messages": [ASK], "who": 7, "when": value}, user_column="who", time_column="when")
    assert (named[0].user, named[0].time, named[0].info) == ("7", NOON, None)


def test_a_column_that_orders_the_turns_is_still_the_time():
    rows = [{"chat_id": 1, "timestamp": f"2026-03-01T{hour}:00"} | said for hour, said in ((13, ANSWER), (12, ASK))]
    assert read(*rows, turn_column="timestamp")[0].time == NOON


@pytest.mark.parametrize(
    "value", ["01/02/2026", "202601021200", 2026010212, 12.5, "March 2026", "1 Mar 2026 12:00 XYZ"]
)
def test_a_time_that_is_in_doubt_is_not_guessed(value):
    corpus = read({"messages": [ASK], "date": value})
    assert (corpus[0].time, corpus[0].info, corpus.notes.total()) == (None, {"date": value}, 1)
    with pytest.raises(rw.InputError, match="1 of 1 dialogues have no time"):
        corpus.split(0.5, 0.5, by="time")
    with pytest.raises(rw.InputError, match="no dialogue has a user"):
        corpus.split(0.5, 0.5, by="user")


@pytest.mark.parametrize(
    "record, cause",
    [
        ({"messages": [ANSWER | {"weight": "no"}]}, "weight, train, loss take true"),
        ({"messages": [ANSWER | {"tool_calls": ["find"]}]}, "a tool call must be an object"),
        ({"messages": [ANSWER], "tools": "find"}, "must be a list of definitions"),
        ({"messages": [ANSWER], "completion": 3}, "'completion' must be a list"),
    ],
)
def test_a_bad_log_is_named_by_its_line(record, cause, tmp_path):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps({'messages': [ASK]})}\n{json.dumps(record)}\n")
    with pytest.raises(rw.InputError, match=f"a.jsonl, line 2: .*{cause}"):
        rw.read_corpus(tmp_path / "a.jsonl")


def test_the_shop_sample():
    corpus = shop_corpus()
    assert (len(corpus), len(set(corpus.users)), len(corpus.catalog), corpus.notes, corpus.unknown) == (
        24,
        10,
        28,
        {},
        {},
    )
    keys = {entity_id: key for key, entity_id in corpus.catalog.outside_ids["id"].items()}
    asked, answered, chosen, *_ = corpus[4].turns
    assert [keys[i] for i in answered.shown] == ["BP-401", "BP-402", "BP-404"] and not asked.shown
    assert [keys[m.entity_id] for m in answered.mentions] == ["BP-404", "BP-402"] and keys[chosen.liked[0]] == "BP-404"


def test_redial_gives_its_worker_and_its_answers(data):
    path = data / "redial/test_data.jsonl"
    corpus, records = rw.read_corpus(path), map(json.loads, path.read_text("utf-8").splitlines())
    ids = corpus.catalog.outside_ids["redial"]
    for dialogue, record in zip(corpus, records, strict=True):
        mentioned = {mention.entity_id for turn in dialogue.turns for mention in turn.mentions}
        for kind, code in (("liked", 1), ("disliked", 0)):
            answers = {ids.get(key) for key, own in dict(record["initiatorQuestions"]).items() if own["liked"] == code}
            assert sorted(i for turn in dialogue.turns for i in getattr(turn, kind)) == sorted(answers & mentioned)
        assert dialogue.user == str(record["initiatorWorkerId"])


def test_cpcd(data):
    corpus = rw.read_corpus(data / "cpcd/val.jsonl.gz")
    keys = {entity_id: key for key, entity_id in corpus.catalog.outside_ids["id"].items()}
    turn = corpus[0].turns[3]
    assert len(corpus) == 50 and not corpus.notes and turn.info["search_queries"][0] == "bruno mars"
    assert (
        [keys[i] for i in turn.disliked] == ["cqHkyxTdI58"]
        and len(turn.liked) == 5
        and set(turn.liked) < set(turn.shown)
    )
