"""The same input through every route gives the same ids, masks, counts and errors."""

import re
import warnings

import pytest
from contract.routes import HOOKS, KINDS, ROUTES, built
from support import BERT, ENTITIES, GPT2, T5, plain_text, pretrained, sample_corpus

import recwiz_tok as rw

FAMILIES = [GPT2, BERT, T5]
DIALOGUES = [
    ["<bos>User: I liked <entity>Up (2009)</entity>", "System: try <entity> It </entity><eos>", "User: OK then"],
    ["User: hi"],
    ["User: 很好 😀 <entity>千与千寻</entity> <3", "System: <entity>a < b</entity>, <entity>It</entity>\n"],
]
OPTIONS = [{}, {"add_special_tokens": False}, {"truncation": True, "max_length": 7, "max_entities": 1}]
every_route = pytest.mark.parametrize("route", ROUTES)


def run(route, family, dialogues, settings=None, **options):
    kind, way = ROUTES[route]
    tok = built(family, kind)
    before = {name: getattr(tok, name) for name in settings or {}}
    try:
        for name, value in (settings or {}).items():
            setattr(tok, name, value)
        return way(tok, dialogues, **options)
    finally:
        for name, value in before.items():
            setattr(tok, name, value)


def expected(family, dialogues, max_entities=None, **options):
    own, rows = pretrained(family), []
    for turns in dialogues:
        text, entities = plain_text("<sep>".join(turns), own)
        row = own(text, **options)
        entities = entities[-max_entities:] if max_entities else entities
        rows.append({"input_ids": row["input_ids"], "attention_mask": row["attention_mask"], "entities": entities})
    return rows


@pytest.mark.parametrize("family", FAMILIES)
@every_route
def test_ids_masks_and_entities(route, family):
    for options in OPTIONS:
        assert run(route, family, DIALOGUES, **options) == expected(family, DIALOGUES, **options), options


@pytest.mark.parametrize("family", FAMILIES)
@every_route
def test_escaped_words_stay_text(route, family):
    own = pretrained(family)
    if route == "own code, own call":
        with pytest.raises(rw.InputError, match="cannot keep an escaped special token as text"):
            run(route, family, [[rw.escape(own.pad_token)]])
        return
    controls = set(own.all_special_ids) - {own.unk_token_id} | {own.sep_token_id or own.eos_token_id}
    for typed in ("a <sep> <entity>It</entity>", f"b {own.sep_token or own.eos_token} c", "hi ＜/s＞ there"):
        dialogues = [[rw.escape(typed), "<entity>Up (2009)</entity>"]]
        (row,) = run(route, family, dialogues, add_special_tokens=False)
        assert [i for i in row["input_ids"] if i in controls] == [own.sep_token_id or own.eos_token_id], typed
        assert row["entities"] == [0] and "\ufdd0" not in own.decode(row["input_ids"])
        if family == GPT2:
            assert own.decode(row["input_ids"]) == f"{typed}<|endoftext|>Up (2009)"


@every_route
def test_linking(route):
    dialogues = [["User: I loved Amélie (2001) and <entity>It</entity>", "System: then watch Up (2009)"]]
    (row,) = run(route, GPT2, dialogues, {"link": True})
    assert row == expected(GPT2, dialogues)[0] | {"entities": [1, 2, 0]}


def where(route):
    """How a route names the second dialogue, whose fault is in its third turn."""
    return {"one text": "row 0", "chat": "conversation 1, message 2"}.get(
        route.split(", ")[1], "dialogue 1, turns? (0 to )?2" if "prepare" in route else "row 1"
    )


@pytest.mark.parametrize("link", [False, True])
@every_route
def test_a_malformed_tag_is_refused_with_its_place(route, link):
    with pytest.raises(rw.InputError, match=f"^{where(route)}.*position .*is never closed"):
        run(route, BERT, [["a", "b"], ["c", "d", "e <entity>It"]], {"link": link})


@every_route
def test_an_unknown_name_follows_the_policy(route):
    dialogues = [["a", "b"], ["c", "d", "e <entity>Heat</entity> <entity>It</entity>"]]
    with pytest.raises(rw.InputError, match=f"^{where(route)}.*'Heat' is not in the catalogue"):
        run(route, BERT, dialogues, {"on_unknown": "error"})
    with warnings.catch_warnings(action="error"):
        assert run(route, BERT, dialogues, {"on_unknown": "ignore"}) == expected(BERT, dialogues)
    with pytest.warns(rw.UnknownEntityWarning) as caught:
        assert run(route, BERT, dialogues, {"on_unknown": "warn"}) == expected(BERT, dialogues)
    # The hook is given a text, and is not told which.
    place = "the text" if "ProcessEntities" in route else where(route)
    assert len(caught) == 1 and re.match(f"{place}: 'Heat'", str(caught[0].message))


@pytest.mark.parametrize("rule", ["dialogue", "respond", "recommend"])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: getattr(kind, "__name__", kind))
def test_prepare_counts_the_same(kind, rule):
    dialogues = [*DIALOGUES, ["User: <entity>Heat</entity>", "System: <entity>It</entity>"]]
    options = {"examples": rule, "truncation": True, "max_length": 7, "max_entities": 1}
    with warnings.catch_warnings(action="ignore"):
        plain, data = (built(BERT, each).prepare(dialogues, **options) for each in (rw.BaseTokenizer, kind))
    assert any(note.startswith("truncated: input_ids") for note in plain.summary.notes)
    assert plain.summary.unknown == {"Heat": 1} and plain.summary.mentions == 6
    assert (list(data), data.summary) == (list(plain), plain.summary)


@pytest.mark.parametrize("kind", HOOKS)
def test_a_hook_that_changes_nothing_changes_no_example_count_or_cut(kind):
    corpus = sample_corpus()
    plain, data = (
        each.from_recipe("unicrs-rec", catalog=corpus.catalog, max_entities=2).prepare(corpus, max_length=30)
        for each in (rw.BaseTokenizer, kind)
    )
    assert (list(data), data.summary) == (list(plain), plain.summary)
    # What `encodes` and `mergeEncoding` return is all that is known of their rows.
    if kind.__name__ not in ("Encodes", "Merge"):
        longest = int(plain.lengths().argmax())
        assert data.truncated(longest) == plain.truncated(longest)
        assert any(plain.truncated(row)["context_input_ids"][1] for row in range(len(plain)))


@pytest.mark.parametrize(
    "turns",
    [
        ["Agent: hello", "Customer: a film?", "Agent: <entity>It</entity>"],
        ["AI:hello", " human: a film?", "BOT:  <entity>It</entity>"],
        ["<bos>System: hello", "a film?", "Recommender: <entity>It</entity>"],
    ],
)
def test_speakers_are_read_as_the_reader_reads_them(turns):
    tok = rw.BaseTokenizer.from_recipe("chat-messages", entity2id=ENTITIES)
    (row,) = tok.prepare([turns])
    assert [message["role"] for message in row["messages"]] == ["assistant", "user", "assistant"]
    assert row == tok.prepare(rw.read_corpus([turns], catalog=tok.catalog))[0]
    assert built(GPT2, rw.BaseTokenizer).prepare([turns], examples="recommend")[0]["targets"] == [2]
