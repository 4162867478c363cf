"""Which rows `prepare` gives, what it counts, and what it refuses."""

import pytest
from support import ENTITIES, SMOL, pretrained, with_template

import recwiz_tok as rw

CATALOG = rw.Catalog(["Up (2009)", "[REC] (2007)", "It"])
TURNS = ["User: I liked <entity>Up (2009)</entity>", "System: try <entity>It</entity>"]


def recipe(name, **options):
    return rw.BaseTokenizer.from_recipe(name, catalog=CATALOG, **options)


def test_targets_never_come_from_a_turn_in_the_input():
    with pytest.raises(rw.InputError, match="would be in the input"):
        recipe("unicrs-rec").prepare([TURNS], examples="dialogue", one_row_per_target=True)
    assert (
        "targets" not in recipe("chat-prompt", tokenizers=pretrained(SMOL)).prepare([TURNS], examples="every-turn")[0]
    )


@pytest.mark.parametrize("path, rows", [("opendialkg/ievalm_books.jsonl", 3007), ("redial/ievalm_valid.jsonl", 3854)])
def test_a_bare_entity_table_does_not_make_people_and_genres_targets(data, path, rows):
    catalog = rw.Catalog.from_file((data / path).with_name("ievalm_entity2id.json"))
    corpus = rw.read_corpus(data / path, catalog=catalog)
    tok = rw.BaseTokenizer(catalog.entity2id, on_unknown="ignore")
    assert rows * 0.98 < len(tok.prepare(corpus, examples="recommend", one_row_per_target=True)) <= rows


def test_the_sources_item_marks_survive_linking_and_splitting():
    said = {"role": "assistant", "content": "Pixar made Up", "items": ["Up"], "entities": ["Pixar"]}
    corpus = rw.read_corpus(
        [{"messages": [{"role": "user", "content": "hi"}, said]}], catalog=rw.Catalog(["Pixar", "Up"])
    )
    for derived in (corpus, rw.Corpus.concat([corpus, corpus])[1:], rw.Linker(corpus.catalog).link(corpus)):
        assert rw.BaseTokenizer(catalog=corpus.catalog).prepare(derived, examples="recommend")[0]["targets"] == [1]


def test_role_prefixes_in_any_case():
    tok = recipe("unicrs-rec")
    assert tok.encode_dialogue(["assistant: hi", "USER: yes"]) == tok.encode_dialogue(["System: hi", "User: yes"])


def test_mentions_with_no_span_are_counted():
    dialogue = rw.Dialogue([rw.Turn("user", "a"), rw.Turn("assistant", "see up", [rw.Mention(None, None, 0)])])
    assert [n for note, n in recipe("unicrs-gen").prepare([dialogue]).summary.notes.items() if "no span" in note] == [1]


def test_a_grid_keeps_the_latest_turns_before_a_response():
    tok, turns = recipe("redial-rec"), ["<entity>It</entity>", *["a"] * 43, "<entity>Up (2009)</entity>"]
    live = tok.encode_dialogue(turns, return_tensors="np")
    assert live["entities"].tolist() == [[2, 0]] and live["senders"][0, -1] == 1
    assert list(map(list, zip(*live["movie_occurrences"][0].nonzero(), strict=True))) == [[1, 39, 1]]


def test_codes_may_be_numbers_but_not_words():
    tok = recipe("unicrs-rec", codes={0: [1, 2], 1: ["1", "3"], 2: [2, 3]})
    assert tok.tokenize("2012<entity>It</entity>") == ["2012", "<a_2>", "<b_3>"]
    with pytest.raises(rw.InputError, match="tokens like <a_1>"):
        recipe("unicrs-rec", codes={0: ["a"], 1: ["b"], 2: ["c"]})


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: recipe("chat-messages").prepare([TURNS], max_length=5),
        lambda: recipe("chat-sft", tokenizers=pretrained(SMOL)).prepare([TURNS], max_entities=1),
        lambda: recipe("chat-sft", tokenizers=with_template("{{ messages[0].content + 1 }}")).prepare([TURNS]),
        lambda: recipe("kgsf-rec", corpus=[TURNS], concepts=["a"]),
        lambda: rw.BaseTokenizer().prepare([["a"]], examples=3),
        lambda: rw.BaseTokenizer().prepare([["a"]])["entities"],
        lambda: rw.BaseTokenizer(ENTITIES).entity2id.update(New=8),
    ],
)
def test_refusals(attempt):
    with pytest.raises(rw.InputError):
        attempt()
