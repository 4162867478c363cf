import copy
import json
import pickle
import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recwiz_tok import Catalog, Corpus, Dialogue, InputError, Linker, Mention, Turn, caches
from recwiz_tok.linking import linker as linker_module

NAMES = [
    *("It (2017)", "Up (2009)", "Matrix, The (1999)", "Avengers: Endgame (2019)", "Frozen (2013)", "Frozen II (2019)"),
    *("Jojo Rabbit (2019)", "Amélie (2001)", "Inception (2010)", "Dune (1984)", "Dune (2021)", "Iron Man (2008)"),
    *("Iron Man 2 (2010)", "300 (2006)", "Saw (2004)", "Get Out (2017)", "Knives Out (2019)", "Annie (1982)"),
    *("Pride & Prejudice (2005)", "Guardians of the Galaxy Vol. 2 (2017)", "Ford v Ferrari (2019)", "Alien (1979)"),
    *("Aliens (1986)", "Zombieland (2009)", "Zombieland: Double Tap (2019)", "Léon (The Professional) (1994)"),
    *("流浪地球", "英雄", "千と千尋の神隠し", "올드보이", "ต้มยำกุ้ง", "Война и мир"),
]
CATALOG = Catalog(NAMES, range(100, 100 + len(NAMES)), aliases={102: ["Neo's First Outing"]})
LINKER = Linker(CATALOG)


def found(*turns, linker=LINKER):
    """The last turn's mentions, as their words and their names."""
    return [(turns[-1][m.start : m.end], linker.catalog.name(m.entity_id)) for m in linker.find(turns)[-1]]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("i liked [the matrix]", "Matrix, The (1999)"),
        ("I liked [MATRIX]", "Matrix, The (1999)"),
        ("Have you seen [Neo's First Outing]?", "Matrix, The (1999)"),
        ("Have you seen [Endgame]?", "Avengers: Endgame (2019)"),
        ("we watched [frozen 2]", "Frozen II (2019)"),
        ("I loved [Frozen Two]!", "Frozen II (2019)"),
        ("I loved [Iron Man part 2]", "Iron Man 2 (2010)"),
        ("I loved [Zombieland 2]", "Zombieland: Double Tap (2019)"),
        ("I saw [Frozen] 2 times", "Frozen (2013)"),
        ("[Jo Jo Rabbit] was great", "Jojo Rabbit (2019)"),
        ("have you seen [ironman]?", "Iron Man (2008)"),
        ("I love [amelie]", "Amélie (2001)"),
        ("I love [Ame\u0301lie]", "Amélie (2001)"),
        ("Try [Incepton]", "Inception (2010)"),
        ("Have you seen [Knifes Out]?", "Knives Out (2019)"),
        ("I read [Pride and Prejudice]", "Pride & Prejudice (2005)"),
        ("I liked [Guardians of the Galaxy 2]", "Guardians of the Galaxy Vol. 2 (2017)"),
        ("I liked [Ford vs. Ferrari]", "Ford v Ferrari (2019)"),
        ("Have you seen [The Professional]?", "Léon (The Professional) (1994)"),
        ("I liked [Aliens]", "Aliens (1986)"),
        ("I liked [Inception]'s ending", "Inception (2010)"),
        ("😀 I saw [Saw]", "Saw (2004)"),
        ("I liked [300]", "300 (2006)"),
        ("I liked [Dune (1984)] a lot", "Dune (1984)"),
        ("[Up (2009)] and others are good.", "Up (2009)"),
        ("I liked [Dune] from 1984", "Dune (1984)"),
        ("I liked [Dune]", "Dune (2021)"),
        ("我很喜欢[流浪地球]这部电影", "流浪地球"),
        ("我看了《[英雄]》", "英雄"),
        ("我喜欢[Inception]这部电影", "Inception (2010)"),
        ("昨日[千と千尋の神隠し]を見ました", "千と千尋の神隠し"),
        ("어제 [올드보이]를 봤어요", "올드보이"),
        ("ฉันชอบ[ต้มยำกุ้ง]มาก", "ต้มยำกุ้ง"),
        ("Я читал [Война и мир] вчера", "Война и мир"),
    ],
)
def test_finds_a_title_as_people_type_it(text, name):
    assert found(re.sub(r"[\[\]]", "", text)) == [(re.search(r"\[(.*)\]", text)[1], name)]


@pytest.mark.parametrize(
    "text",
    [
        *("It was late so I gave up.", "The lake was frozen.", "I saw it.", "It costs 300 dollars", "他是我的英雄"),
        *("I need to get out more", "It stars Annie Potts.", "I liked Iron Man 3", "i liked iron man iii"),
        *("I liked Iron Man Part 3", "I liked Dune (1999)", "", "?!"),
    ],
)
def test_leaves_ordinary_words_and_other_works_alone(text):
    assert found(text) == []


def test_tells_titles_from_the_same_words():
    assert found("loved It and Up, but it got late") == [("It", "It (2017)"), ("Up", "Up (2009)")]


def test_the_dialogue_so_far_picks_the_remake_and_adds_confidence():
    assert found("I liked Dune (1984)", "What did you like about Dune?") == [("Dune", "Dune (1984)")]
    lenient = Linker(CATALOG, min_confidence=0)
    alone = lenient.find(["frozen has good songs"])[0][0]
    assert lenient.find(["Have you seen Frozen?", "frozen has good songs"])[1][0].confidence > alone.confidence


def test_a_series_name_needs_a_year_or_the_dialogue_to_mean_one_work():
    names = ["Harry Potter and the Goblet of Fire (2005)", "Harry Potter and the Chamber of Secrets (2002)"]
    linker = Linker(Catalog(names))
    assert found("I liked Harry Potter", linker=linker) == []
    assert found("I liked Harry Potter (2002)", linker=linker) == [("Harry Potter (2002)", names[1])]
    assert found("Try Chamber of Secrets", "I liked Harry Potter", linker=linker) == [("Harry Potter", names[1])]


def test_popularity_picks_the_remake_but_a_year_beats_it():
    linker = Linker(Catalog(["Dune (1984)", "Dune (2021)"], popularity=[9, 1]))
    assert found("I liked Dune", linker=linker) == [("Dune", "Dune (1984)")]
    assert found("I liked the 2021 Dune", linker=linker) == [("Dune", "Dune (2021)")]


def test_min_confidence_is_honoured():
    text = "my kids think frozen is ok"
    confidence = Linker(CATALOG, min_confidence=0).find([text])[0][0].confidence
    assert found(text, linker=Linker(CATALOG, min_confidence=confidence))
    assert not found(text, linker=Linker(CATALOG, min_confidence=(1 + confidence) / 2))


def test_language_says_which_words_are_ordinary():
    catalog, text = Catalog(["Geld"]), "ich habe kein geld mehr"
    english, german = (Linker(catalog, min_confidence=0, language=code).find([text])[0][0] for code in ("en", "de"))
    assert german.confidence < min(english.confidence, 0.5)


def test_products_people_and_genres():
    names = ["iPhone 13", "iPhone 13 Pro", "Sony WH-1000XM4", "Galaxy S21", "Galaxy S21+", "Tom Hanks", "comedy"]
    linker = Linker(Catalog(names, items=range(5)))
    text = "I bought the sony wh1000xm4 and the Galaxy S21+. Is the iPhone 13 Pro good? I like tom hanks and comedy."
    assert [name for _, name in found(text, linker=linker)] == [names[n] for n in (2, 4, 1, 5, 6)]


def test_a_catalogue_that_names_no_items_still_links_people():
    linker = Linker(Catalog(["Tom Hanks", "wireless mouse"]))
    assert len(found("It stars Tom Hanks as a man who needs a wireless mouse.", linker=linker)) == 2


def test_known_mentions_are_kept_and_count_as_context():
    turns = ["that sand film, and Iron Man 2", "I liked Dune"]
    known = [Mention(None, None, 101), Mention(25, 28, 100, 0.25), Mention(5, 14, 109)]
    first, second = LINKER.find(turns, known=[known, []])
    assert first == known[::-1]
    assert [m.entity_id for m in second] == [109]


def test_link_adds_to_a_corpus_and_moves_it_to_the_linkers_catalogue():
    turns = [
        Turn("user", "I loved that one and Inception", [Mention(8, 16, 0), Mention(None, None, 1)]),
        Turn("assistant", "Have you seen Knives Out?"),
    ]
    corpus = Corpus.from_dialogues([Dialogue(turns, "a"), Dialogue([], "b")], Catalog(["Up (2009)", "Saw (2004)"]))
    linked = LINKER.link(corpus)
    assert linked.catalog is CATALOG
    assert (linked.texts, linked.dialogue_ids) == (corpus.texts, ["a", "b"])
    assert [[m[:3] for m in turn.mentions] for turn in linked[0].turns] == [
        [(8, 16, 101), (21, 30, 108), (None, None, 114)],
        [(14, 24, 116)],
    ]
    assert list(LINKER.link(linked)) == list(linked)
    assert corpus.num_mentions == 2
    assert len(LINKER.link(Corpus.from_dialogues([]))) == 0


PIECES = [*NAMES, "Dune", "frozen", "It", "the", "The", "2", "part", "(1984)", "I liked", "and", ",", '"', "'s", "."]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=10).map(" ".join)


@given(st.lists(TEXTS, max_size=5), st.lists(TEXTS, max_size=3))
def test_later_turns_and_earlier_calls_change_nothing(turns, later):
    assert LINKER.find(turns + later)[: len(turns)] == Linker(CATALOG).find(turns)


@given(TEXTS, st.data())
def test_mentions_are_in_order_inside_the_text_and_around_known_ones(text, data):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)), max_size=4)))
    known = [Mention(start, end, 100) for start, end in zip(cuts[::2], cuts[1::2], strict=False)]
    (mentions,) = Linker(CATALOG, min_confidence=0).find([text], known=[known])
    assert set(known) <= set(mentions)
    assert all(0 <= m.start < m.end <= len(text) and 0 <= m.confidence <= 1 for m in mentions)
    assert all(before.end <= after.start for before, after in pairwise(mentions))


@given(st.lists(st.text(max_size=12) | TEXTS, max_size=6), st.text(st.characters(), max_size=12))
def test_any_catalogue_and_text_work(names, noise):
    linker = Linker(Catalog(names), min_confidence=0)
    for mentions in linker.find([*names, noise.join(names)]):
        assert all(m.entity_id in linker.catalog for m in mentions)
    assert None not in map(linker.resolve, names)
    assert set(linker.resolve_answer(noise + "\n".join(names))) <= {None, *range(len(names))}


def test_work_grows_with_the_text_and_no_faster():
    sentence, costs = "I loved Dune and the Iron Man, the second one. ", []
    for turns in ([sentence * 500], [sentence * 5_000], [sentence] * 5_000):
        started = time.process_time()
        assert sum(map(len, LINKER.find(turns))) >= 2 * "".join(turns).count(sentence)
        costs.append(time.process_time() - started)
    assert max(costs) < 30 * costs[0] + 0.2


@given(st.lists(st.lists(TEXTS, max_size=3), max_size=4))
def test_a_corpus_gets_what_each_dialogue_gets_alone_however_it_is_batched(dialogues):
    turns = [[Turn(("user", "assistant")[n % 2], text) for n, text in enumerate(each)] for each in dialogues]
    with patch.object(linker_module, "_BATCH_CHARACTERS", 80):
        linked = LINKER.link(Corpus.from_dialogues(map(Dialogue, turns)))
    assert [[list(turn.mentions) for turn in dialogue.turns] for dialogue in linked] == list(
        map(LINKER.find, dialogues)
    )


def test_the_new_one_and_the_original():
    assert found("Have you seen the new Frozen?") == [("Frozen", "Frozen II (2019)")]
    assert found("I liked the original Dune") == [("Dune", "Dune (1984)")]


def test_the_index_is_built_once_on_first_use_and_threads_agree(monkeypatch):
    dialogues = [[f"I liked {name}", f"word{n} and {name.lower()}"] for n, name in enumerate(NAMES * 8)]
    expected = list(map(LINKER.find, dialogues))
    builds, build = [], linker_module.NameIndex
    monkeypatch.setattr(linker_module, "NameIndex", lambda *args: builds.append(1) or build(*args))
    monkeypatch.setattr(caches, "_MAX_ENTRIES", 5)
    linker = Linker(CATALOG)
    assert not builds
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(linker.find, dialogues)) == expected
    assert len(builds) == 1


def test_pickles_as_its_catalogue_and_options():
    linker = Linker(CATALOG, min_confidence=0.9)
    unused = pickle.dumps(linker)
    mentions = linker.find(["I loved Inception"])
    assert pickle.dumps(linker) == unused
    for twin in (pickle.loads(unused), copy.deepcopy(linker)):
        assert (twin.options, twin.find(["I loved Inception"])) == (linker.options, mentions)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Linker(NAMES), "needs a Catalog"),
        (lambda: Linker(CATALOG, min_confidence=2), "from 0 to 1"),
        (lambda: Linker(CATALOG, min_confidence=float("nan")), "from 0 to 1"),
        (lambda: Linker(CATALOG, language="klingon").find(["hi"]), "choose from"),
        (lambda: LINKER.find("I liked Up"), r"pass \[text\]"),
        (lambda: LINKER.find([None]), "must be text"),
        (lambda: LINKER.find(["hi"], known=[]), "1 turns"),
        (lambda: LINKER.find(["hi"], known=[[Mention(0, 3, 100)]]), "outside"),
        (lambda: LINKER.find(["hi"], known=[[Mention(0, 2, 100), Mention(1, 2, 100)]]), "overlaps"),
        (lambda: LINKER.link([["hi"]]), "takes a Corpus"),
        (lambda: LINKER.resolve(300), "must be text"),
        (lambda: LINKER.candidates("Up", 0), "1 or more"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_accuracy_on_labelled_dialogues(data):
    linker = Linker(Catalog.from_file(data / "linking/films.txt"))
    right = total = 0
    for dialogue in map(json.loads, (data / "linking/dev.jsonl").read_bytes().splitlines()):
        for turn, mentions in zip(dialogue, linker.find([turn["text"] for turn in dialogue]), strict=True):
            unscored = [label for label in turn["mentions"] if not label["title"]]
            scored = [m for m in mentions if not any(u["start"] < m.end and m.start < u["end"] for u in unscored)]
            ours = {linker.catalog.name(m.entity_id).split(" (")[0].lower() for m in scored}
            labels = {label["title"].split(" (")[0].lower() for label in turn["mentions"] if label["title"]}
            right, total = right + len(ours & labels), total + len(ours) + len(labels)
    assert 2 * right / total >= 0.89
