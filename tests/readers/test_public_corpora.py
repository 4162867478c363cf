"""The public corpora: small samples of each form, and the real files."""

import html
import json
import re

import pytest
from dialogue_samples import SAMPLES, UP, jsonl, redial, said, write
from hypothesis import given
from hypothesis import strategies as st

from recwiz_tok import Catalog, InputError, read_corpus
from recwiz_tok.data.example_rules import select_examples
from recwiz_tok.readers import FORMATS
from recwiz_tok.readers.locate import locate


def sample(folder, name, **options):
    return read_corpus(write(folder, name, SAMPLES[name][1]), **options)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_form_is_recognised_and_can_be_named(tmp_path, name):
    form, content, dialogue = SAMPLES[name]
    assert said(sample(tmp_path, name)) == said(sample(tmp_path, name, format=form)) == [dialogue]
    assert said(read_corpus(write(tmp_path, "no_suffix", content))) == [dialogue]


def test_every_format_has_a_sample():
    assert {form for form, _, _ in SAMPLES.values()} == set(FORMATS)


@pytest.mark.parametrize(("name", "form"), [("chat.jsonl", "redial"), ("table.csv", "chat"), ("line.txt", "durecdial")])
def test_a_wrong_format_is_refused(tmp_path, name, form):
    with pytest.raises(InputError, match=re.escape(name)):
        sample(tmp_path, name, format=form)


def test_what_a_corpus_knows_is_kept(tmp_path):
    answers = {"suggested": 1, "seen": 0, "liked": 2}
    for written in ({"5": answers}, [{"movieId": "5"} | answers]):
        info = read_corpus([redial({"5": "Up"}, (1, "@5"), initiatorQuestions=written)])[0].info
        assert info == {"initiatorQuestions": {"5": answers}, "respondentQuestions": {}}
    assert sample(tmp_path, "inspired.tsv")[0].turns[1].info == {"strategy": ["encouragement"]}
    walked = sample(tmp_path, "opendialkg.csv")[0]
    assert walked.turns[1].info == {"path": [["Up", "made_by", "Pixar"]]}
    assert walked.info == {"User Rating": {"dialog_rating": "5"}}
    goals = sample(tmp_path, "durecdial.txt")[0].turns[2].info
    assert goals == {"goal": ["电影 推荐"], "topic": ["英雄"], "knowledge": [["英雄", "类型", "武侠"]]}


@pytest.mark.parametrize("name", [n for n in SAMPLES if n.startswith(("ievalm", "unicrs", "inspired", "crslab"))])
def test_only_items_are_items(tmp_path, name):
    catalog = sample(tmp_path, name).catalog
    (item,) = catalog.item_ids
    assert len(catalog) > 1
    assert catalog.name(item).startswith(("Up", "Dune"))


def test_a_duplicated_title_keeps_its_own_id(tmp_path):
    record = redial({"5": "Heat (1995)", "6": "Heat  (1995)"}, (1, "@6 or @5"))
    derived = read_corpus([record])
    assert derived.entity_ids.tolist() == [derived.catalog.outside_ids["redial"][key] for key in "65"] == [1, 0]
    films = write(tmp_path, "films.csv", "movieId,movieName,nbMentions\n5,Heat (1995),1\n6,Heat (1995),1\n")
    assert read_corpus([record], catalog=films).entity_ids.tolist() == [6, 5]


def test_films_are_found_in_a_catalogue_by_uri_or_loosely_spelled_title(tmp_path):
    table = write(tmp_path, "entity2id.json", json.dumps({UP: 9}))
    corpus = sample(tmp_path, "unicrs_redial.jsonl", catalog=table)
    assert (corpus.entity_ids.tolist(), corpus.unknown) == ([9], {"Pixar": 1})
    record = redial({"1": "Why%3F (1987)", "2": "Up (2009)", "3": "Jaws"}, (1, "@1 @2 @3"))
    corpus = read_corpus([record], catalog=Catalog(["Up  (2009)", "Why? (1987)"]))
    assert (corpus.entity_ids.tolist(), corpus.unknown) == ([1, 0], {"Jaws": 1})
    assert corpus.texts == ["Why%3F (1987) Up (2009) Jaws"]


def plainly(record):
    """ReDial's turns, one message at a time, with each title in square brackets."""
    titles, turns = dict(record["movieMentions"]), []
    for message in record["messages"]:
        pieces = re.split(r"(@\d+)", " ".join(message["text"].split()))
        for i, piece in enumerate(pieces):
            title = titles.get(piece[1:]) if i % 2 else None
            pieces[i] = f"[{html.unescape(' '.join(title.split()))}]" if title else html.unescape(piece)
        role = "user" if message["senderWorkerId"] == record["initiatorWorkerId"] else "assistant"
        if not turns or turns[-1][0] != role:
            turns.append((role, []))
        turns[-1][1].append("".join(pieces))
    return [(role, " ".join(filter(None, texts))) for role, texts in turns]


def bracketed(dialogue):
    def text(turn):
        words = turn.text
        for start, end, *_ in reversed(turn.mentions):
            words = f"{words[:start]}[{words[start:end]}]{words[end:]}"
        return words

    return [(turn.role, text(turn)) for turn in dialogue.turns]


PIECES = st.sampled_from(
    ["a", "é", "😀", " ", "  ", "\n", "\u00a0", "\0", "@", "@1", "@2", "@3", "&amp;", "&", "&#64;"]
)
MESSAGES = st.lists(st.tuples(st.sampled_from([1, 2]), st.lists(PIECES, max_size=6).map("".join)), max_size=6)


@given(st.lists(MESSAGES, min_size=1, max_size=4), st.booleans())
def test_whole_block_reading_equals_reading_message_by_message(dialogues, annotated):
    extra = [{"entity": []}] * annotated
    records = [redial({"1": " A &amp;  B ", "2": None}, *((*m, *extra) for m in messages)) for messages in dialogues]
    assert list(map(bracketed, read_corpus(records))) == list(map(plainly, records))


def test_a_null_title_and_a_dangling_id_stay_as_text_and_are_counted(tmp_path):
    corpus = read_corpus(write(tmp_path, "r.jsonl", jsonl(redial({"1": None}, (1, "@1 or @2")))))
    assert (corpus.texts, corpus.num_mentions, len(corpus.catalog)) == (["@1 or @2"], 0, 0)
    assert sorted(corpus.notes.values()) == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "names", "found"),
    [
        ("I saw THE MATRIX", ["The Matrix (1999)"], ["THE MATRIX"]),
        ("Up (2009) is good", ["Up (2009)"], ["Up (2009)"]),
        ("a supper, then up", ["Up"], ["up"]),
        ("supper", ["Up"], [None]),
        ("Toy Story 2 beats Toy Story", ["Toy Story (1995)", "Toy Story 2 (1999)"], ["Toy Story", "Toy Story 2"]),
        ("İİ it and IT", ["It", "It", "It"], ["it", "IT", None]),
        ("Ocean’s Eleven", ["Ocean's Eleven"], ["Ocean’s Eleven"]),
        ("see Ame\u0301lie\xa02", ["Amélie 2"], ["Ame\u0301lie\xa02"]),
        ("a (b)", ["(2007)", ""], [None, None]),
    ],
)
def test_a_label_is_located_ignoring_case_and_year(text, names, found):
    spans = locate(text, names)
    assert [None if start is None else text[start:end] for start, end in spans] == found
    assert len({start for start, _ in spans if start is not None}) == sum(words is not None for words in found)


def test_real_redial(data):
    path = data / "redial/test_data.jsonl"
    corpus = read_corpus(path)
    assert (len(corpus), corpus.num_turns, corpus.num_mentions) == (1_342, 15_704, 8_521)
    assert list(map(bracketed, corpus)) == [plainly(json.loads(line)) for line in path.read_bytes().splitlines()]
    listed = read_corpus(path, catalog=data / "redial/movies_with_mentions.csv")
    assert (listed.num_mentions, listed.texts) == (8_521, corpus.texts)
    for read in (corpus, listed):
        assert [len(select_examples(read, rule)) for rule in ("recommend", "recommend-new")] == [3_617, 3_372]


def test_real_ievalm_redial(data):
    corpus = read_corpus(data / "redial/ievalm_valid.jsonl")
    assert len(corpus) == 1_000
    assert corpus.notes == {"null titles in movieMentions": 1, "@ids that movieMentions lacks": 1}
    assert corpus.catalog.entity2id["horror"] not in corpus.catalog.item_ids


@pytest.mark.parametrize("name", ["dev.tsv", "unicrs_dev.jsonl"])
def test_real_inspired(data, name):
    corpus = read_corpus(data / "inspired" / name)
    assert (len(corpus), corpus.num_turns) == (99, 2_053)
    assert not any("QUOTATION_MARK" in text for text in corpus.texts)
    assert 0 < (corpus.starts < 0).sum() < corpus.num_mentions / 4


def test_real_opendialkg_and_durecdial(data):
    assert len(read_corpus(data / "opendialkg/ievalm_books.jsonl")) == 1_901
    walks = read_corpus(data / "opendialkg/five_rows.json")
    assert len(walks) == 5
    assert walks[0].turns[1].info["path"] == [["Iron Man", "starred_actors", "Robert Downey Jr."]]
    goals = read_corpus(data / "durecdial/five_dialogues.json")
    assert [dialogue.turns[0].role for dialogue in goals] == ["user"] * 4 + ["assistant"]
    assert not any(text.startswith("[") for text in goals.texts)
