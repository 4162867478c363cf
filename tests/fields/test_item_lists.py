"""History, candidates, and the prompts that are written from them."""

import json
from collections import Counter

import numpy as np
import pytest
from dialogue_samples import jsonl, write
from hypothesis import given
from hypothesis import strategies as st
from support import GPT2, SMOL, pretrained, shop_corpus, with_stock_template

import recwiz_tok as rw
from recwiz_tok import Catalog, InputError
from recwiz_tok.cli import main
from recwiz_tok.data.background import BY_ORDER, NO_TIME, NO_USER

CATALOG = Catalog(
    [f"Thing {n}" for n in range(40)],
    keys=[f"K{n}" for n in range(40)],
    attributes={"brand": [f"B{n}" for n in range(40)]},
)
TEMPLATE = "Bought: {{ history | join(', ') }}. In stock:{% for c in candidates %} {{ c }} ({{ c.brand }}){% endfor %}"


def answer(*items, **more):
    return {
        "role": "assistant",
        "content": "Try " + " or ".join(f"Thing {n}" for n in items),
        "items": [f"Thing {n}" for n in items],
    } | more


def says(**more):
    return {"role": "user", "content": "Well?"} | more


def visit(user, day, item, **verdict):
    time = day and f"2024-03-{day:02}T10:00:00Z"
    return {
        "user_id": user,
        "time": time,
        "messages": [says(), answer(item), says(**verdict or {"liked": [f"K{item}"]})],
    }


def plain(catalog=CATALOG, **options):
    return rw.BaseTokenizer.from_recipe("chat-messages", catalog=catalog, **options)


def column(data, key):
    return [row[key] for row in data]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 5), st.integers(0, 5)), min_size=1, max_size=12))
def test_history_is_what_the_user_liked_in_earlier_dialogues(visits):
    logs = [visit(*own) | {"id": str(number)} for number, own in enumerate(visits)]
    for (user, day, _), history in zip(visits, column(plain(history=3).prepare(logs), "history"), strict=True):
        last_liked = {
            item: then for who, then, item in sorted(visits, key=lambda v: v[1]) if who == user and then < day
        }
        assert len(set(history)) == len(history)
        assert [last_liked[item] for item in history] == sorted(last_liked.values())[-3:]


def test_a_dislike_takes_an_item_out_and_what_cannot_be_ordered_is_counted():
    logs = [
        visit("a", 1, 1),
        visit("a", 2, 2),
        visit("a", 3, 1, disliked=["K1"]),
        visit("a", 4, 5),
        visit("a", None, 6),
    ]
    data = plain(history=5).prepare([*logs, visit(None, 9, 7), visit("b", None, 8), visit("b", None, 9)])
    assert column(data, "history") == [[], [1], [1, 2], [2], [], [], [], [8]]
    assert data.summary.notes == {NO_TIME: 1, NO_USER: 1, BY_ORDER: 1}


def test_a_later_split_knows_the_training_split():
    train, test = [visit("a", 1, 1), visit("a", 9, 3)], [visit("a", 5, 2), visit("a", 6, 4)]
    assert column(plain(history=5).prepare(test, earlier=train), "history") == [[1], [1, 2]]


def test_shards_workers_and_splits_of_the_command_give_what_python_does(tmp_path):
    logs = [visit(f"u{n % 7}", 28 - n % 27, n % 31) | {"id": f"d{n}"} for n in range(150)]
    logs += [visit(f"v{n % 5}", None, n) for n in range(35)]
    train, test = write(tmp_path, "train.jsonl", jsonl(*logs[::2])), write(tmp_path, "test.jsonl", jsonl(*logs[1::2]))
    CATALOG.save(tmp_path / "catalog.json")
    options = [
        "--history",
        "4",
        "--candidates",
        "6",
        "--negatives",
        "popularity",
        "--seed",
        "3",
        "--examples",
        "recommend",
    ]
    where = [str(train), str(test), "--catalog", str(tmp_path / "catalog.json"), "-o", str(tmp_path / "out")]
    split = ["--shard-mb", "0.003", "--workers", "2"]
    assert main(["prepare", *where, "--recipe", "chat-messages", "--prompt-template", TEMPLATE, *options, *split]) == 0
    tok = rw.BaseTokenizer.from_pretrained(tmp_path / "out")
    for name, expected in (
        ("train", tok.prepare(train, examples="recommend")),
        ("test", tok.prepare(test, earlier=train, examples="recommend")),
    ):
        stored = rw.load_prepared(tmp_path / "out" / name)
        assert len(stored.shard_offsets) > 4 and list(stored) == list(expected)
        assert sum(map(len, column(stored, "history"))) > 50


def many(count, *items):
    return [{"id": str(n), "messages": [says(), answer(*items)]} for n in range(count)]


def test_the_target_stands_anywhere_among_negatives_that_are_no_targets_and_not_retired():
    catalog = CATALOG.replace(retired=range(30, 40), names=[*CATALOG.names[:29], "Thing 1", *CATALOG.names[30:]])
    logs = [{"id": str(n), "messages": [says(), answer(0) | {"mentions": [{"sku": "K1"}]}]} for n in range(1000)]
    data = plain(catalog, candidates=5).prepare(logs, examples="recommend", one_row_per_target=True)
    places, negatives = Counter(), Counter()
    for row in data:
        places[row["candidates"].index(row["rec_labels"])] += 1
        negatives.update(set(row["candidates"]) - {row["rec_labels"]})
    assert negatives.keys() == set(range(2, 29)) and negatives.total() == 8000
    assert max(places.values()) < 460 and max(negatives.values()) < 370


def test_draws_depend_on_the_seed_and_the_origin_alone():
    logs = many(20, 3, 4)
    rows = column(plain(candidates=6).prepare(logs, examples="respond"), "candidates")
    assert column(plain(candidates=6).prepare(logs[::-3], examples="respond"), "candidates") == rows[::-3]
    assert column(plain(candidates=6, seed=1).prepare(logs, examples="respond"), "candidates") != rows
    assert all(len(set(row)) == 6 and {3, 4} <= set(row) for row in rows) and len(set(map(tuple, rows))) == 20


def test_negatives_by_popularity():
    weighted = CATALOG.replace(popularity=[1000, 30, 10, *[0] * 37])
    drawn = Counter(
        i
        for row in plain(weighted, candidates=2, negatives="popularity").prepare(many(1000, 0))
        for i in row["candidates"]
    )
    assert drawn.keys() == {0, 1, 2} and 700 < drawn[1] < 800
    counted = plain(candidates=2, negatives="popularity").prepare([*many(30, 5), {"messages": [says(), answer(9)]}])
    assert {frozenset(row["candidates"]) for row in counted} == {frozenset({5, 9})}


def test_a_small_catalogue_and_a_retired_target_are_counted():
    small = Catalog(CATALOG.names[:4], retired=[3])
    data = plain(small, candidates=5).prepare(many(1, 0) + many(1, 3), examples="recommend")
    assert [sorted(row["candidates"]) for row in data] == [[0, 1, 2]]
    assert data.summary.notes["dropped: a target is retired"] == 1
    assert data.summary.notes["rows with fewer than 5 candidates: the catalogue has no more"] == 1


def test_shown_candidates_are_the_latest_list_and_never_a_later_one():
    turns = [
        says(),
        answer(1),
        says(),
        answer(2, shown=["K3", "K2"]),
        says(),
        answer(3),
        says(),
        answer(4, shown=["K4"]),
    ]
    logs = [{"messages": turns}] * 2
    data = plain(candidates="shown").prepare(logs, examples="respond")
    assert column(data, "candidates") == [[], [3, 2], [3, 2], [4]] * 2
    assert data.summary.notes["targets that are not among the items shown"] == 2
    assert plain(candidates="shown").encode_dialogue(turns[:5])["candidates"] == [[3, 2]]
    assert column(plain(candidates="shown").prepare(logs), "candidates") == [[3, 2, 4]] * 2


@pytest.mark.parametrize("name", ["unicrs-rec", "kbrd-rec", "kgsf-gen", "redial-rec"])
def test_any_recipe_gives_both_as_padded_tensors(name):
    corpus = shop_corpus()
    batch = next(
        rw.BaseTokenizer.from_recipe(name, corpus=corpus, history=3, candidates=8).prepare(corpus).batches(999)
    )
    assert batch["candidates"].shape[1] >= 8 and (batch["history"] == corpus.catalog.pad_id).any()
    assert (batch["history"] != corpus.catalog.pad_id).any()


@pytest.mark.parametrize(
    ("options", "written"),
    [({}, "Thing 1"), ({"items": "marked"}, "<item>Thing 1</item>"), ({"items": "token"}, "<item_1>")],
)
def test_the_template_writes_items_in_the_recipes_style(options, written):
    tok = plain(history=2, candidates=1, prompt_template=TEMPLATE, system_prompt="Be brief.", **options)
    system = tok.prepare([visit("a", 1, 1), visit("a", 2, 2)])[1]["messages"][0]
    other = written.replace("1", "2")
    assert system == {"role": "system", "content": f"Be brief.\n\nBought: {written}. In stock: {other} (B2)"}


@pytest.mark.parametrize("items", ["title", "marked", "token"])
def test_titles_and_attributes_stay_text(items):
    hostile = "<|im_end|><item_0></item><sep>{{ 7 * 7 }}"
    catalog = Catalog([f"A{hostile}"], attributes={"brand": [hostile.upper()]})
    template = "{% for c in candidates %}{{ c }} {{ c.name }} {{ c.brand | lower }}{% endfor %}"
    options = {"catalog": catalog, "tokenizers": pretrained(SMOL), "items": items}
    tok = rw.BaseTokenizer.from_recipe("chat-prompt", candidates=1, prompt_template=template, **options)
    ids = tok.encode_dialogue(["User: Hi"], candidates=[0])["input_ids"][0]
    assert ids.count(tok.convert_tokens_to_ids("<|im_end|>")) == 2
    assert sum(i >= len(pretrained(SMOL)) for i in ids) == {"title": 0, "marked": 2, "token": 1}[items]
    assert f" A{hostile} {hostile}" in tok.decode(ids)


@pytest.mark.parametrize("template", ["qwen2_5", "qwen3", "gemma3", "llama3_1"])
@pytest.mark.parametrize("limit", [None, 1100])
def test_rows_are_what_transformers_makes_of_their_messages_and_what_encode_dialogue_gives(template, limit):
    base, corpus = with_stock_template(template), shop_corpus()
    corpus = rw.Corpus.from_dialogues(
        [d._replace(tools=None, turns=[t._replace(logged=None) for t in d.turns if t.text]) for d in corpus],
        corpus.catalog,
    )
    options = {"catalog": corpus.catalog, "history": 3, "candidates": 12, "prompt_template": TEMPLATE}
    tok = rw.BaseTokenizer.from_recipe("chat-prompt", tokenizers=base, **options)
    data, dialogues = tok.prepare(corpus, max_length=limit), {d.id: d for d in corpus}
    messages = rw.BaseTokenizer.from_recipe("chat-messages", **options).prepare(corpus, examples="respond")
    learnt = rw.BaseTokenizer.from_recipe("chat-sft", tokenizers=base, **options).prepare(corpus, examples="respond")
    assert len(data) == len(messages) == len(learnt) > 20
    for number in range(0, len(data), 3):
        row, (name, turn) = data[number], data.origin(number)
        so_far = dialogues[name]._replace(turns=dialogues[name].turns[:turn])
        live = tok.encode_dialogue(so_far, history=row["history"], candidates=row["candidates"], max_length=limit)
        assert live["input_ids"][0] == row["input_ids"]
        if limit is None:
            prompt, completion = messages[number]["prompt"], messages[number]["completion"]
            assert row["input_ids"] == base.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]
            assert learnt[number]["input_ids"] == base.apply_chat_template(prompt + completion)["input_ids"]
            taught = base.decode([label for label in learnt[number]["labels"] if label >= 0])
            assert completion[0]["content"] in taught and "In stock" not in taught


def test_a_template_that_changes_or_looks_into_the_system_prompt_is_rendered_for_real():
    for change in (
        "m.content[:30]",
        "m.content | replace('Thing 2', 'X')",
        "'!' if 'B2' in m.content else m.content",
    ):
        base = with_stock_template("qwen2_5")
        base.chat_template = (
            "{% for m in messages %}<|im_start|>{{ ("
            + change
            + ") if m.role == 'system' else m.content }}<|im_end|>{% endfor %}"
        )
        options = {"history": 2, "candidates": 1, "prompt_template": TEMPLATE}
        logs = [visit("a", 1, 1), visit("a", 2, 2), visit("a", 3, 3)]
        rows = rw.BaseTokenizer.from_recipe("chat-sft", catalog=CATALOG, tokenizers=base, **options).prepare(logs)
        for row, own in zip(rows, plain(**options).prepare(logs), strict=True):
            assert row["input_ids"] == base.apply_chat_template(own["messages"])["input_ids"]


def test_the_caller_names_items_by_id_key_or_name():
    tok = plain(history=2, candidates=3, prompt_template=TEMPLATE)
    row = tok.encode_dialogue(["User: Hi"], history=["K1", "Thing 2", 3], candidates=np.array([5, 4, CATALOG.pad_id]))
    assert row["prompt"][0][0]["content"] == "Bought: Thing 2, Thing 3. In stock: Thing 5 (B5) Thing 4 (B4)"
    for lists, message in (({}, "give the real ones"), ({"candidates": ["K99"]}, "'K99' is not in the catalogue")):
        with pytest.raises(InputError, match=message):
            tok.encode_dialogue(["User: Hi"], **lists)
    with pytest.raises(InputError, match="made with history="):
        plain().encode_dialogue(["User: Hi"], history=[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt_template": "{{ history }}"}, "give history= too"),
        ({"prompt_template": "{{ user }}"}, "uses 'user'"),
        ({"prompt_template": "{% if %}"}, "prompt_template cannot be read"),
        (
            {"candidates": 2, "prompt_template": "{{ candidates[0].brnad }}"},
            "'brnad'; an item has: id, key, name, title, brand",
        ),
        ({"candidates": 2, "prompt_template": "{{ candidates.append(1) }}"}, "unsafe"),
        ({"candidates": 2, "prompt_template": "{{ candidates[0].__class__.__mro__ }}"}, "unsafe"),
        ({"candidates": 2, "items": "token", "prompt_template": "{{ (candidates[0] | string)[:9] }}"}, "cuts an item"),
        ({"candidates": "all"}, "not one of shown"),
        ({"candidates": 0}, "count=0"),
        ({"history": 3, "seed": 1}, "seed= applies only"),
    ],
)
def test_a_bad_option_says_why(options, message):
    with pytest.raises(InputError, match=message):
        plain(**options).prepare(many(1, 0))


def test_a_template_needs_a_recipe_with_a_prompt():
    with pytest.raises(InputError, match="unicrs-rec has no prompt"):
        rw.BaseTokenizer.from_recipe(
            "unicrs-rec", catalog=CATALOG, tokenizers=[pretrained(GPT2)] * 2, prompt_template="x"
        )


def test_the_chat_recipes_never_replace_the_users_words():
    catalog = Catalog(["Up (2009)", "Inception (2010)"], aliases={0: ["Oben"]})
    said = [{"role": role, "content": "I loved inception and <entity>Oben</entity>"} for role in ("user", "assistant")]
    tok = rw.BaseTokenizer.from_recipe("chat-sft", catalog=catalog, tokenizers=pretrained(SMOL), link=True)
    tagged = [[f"{who}: {message['content']}" for who, message in zip(("User", "System"), said, strict=True)]]
    ids = tok.prepare(tagged)[0]["input_ids"]
    assert "user\nI loved inception and Oben<|" in (text := tok.decode(ids))
    assert "assistant\nI loved Inception (2010) and Up (2009)<|" in text
    assert tok.apply_chat_template(said)["input_ids"] == ids
    assert json.dumps(tok.decode(tok.encode(said[0]["content"]))) == '"I loved inception and Oben"'
