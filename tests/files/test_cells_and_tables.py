"""The shared table reader, on cells and files as other programs write them."""

import csv

import numpy as np
import pandas
import pytest
from dialogue_samples import delimited, jsonl, write
from hypothesis import given
from hypothesis import strategies as st

from recwiz_tok import Catalog, InputError, read_corpus
from recwiz_tok.files.cells import cell_id, cell_list, plain_name
from recwiz_tok.files.tables import open_table

WANTED = {"id": ("id", "itemid"), "name": ("title", "film", "movietitle"), "text": ("text", "body")}
PRINTERS = [
    repr,
    lambda names: repr(tuple(names)),
    lambda names: str(np.array(names, object)),
    lambda names: repr(np.array(names, object)),
    lambda names: str(np.array(names)),
    lambda names: repr(np.array(names)),
    lambda names: repr(list(np.array(names))),
    lambda names: repr([*names, None, float("nan")]),
    lambda names: repr([name.encode() for name in names]),
    lambda names: pandas.Series(names, dtype=object).to_json(orient="values", indent=1),
]
NAMES = st.text("ab é千'\",;|[](){}\\\n.", min_size=1, max_size=30).map(str.strip).filter(bool)


@given(st.lists(NAMES, max_size=6))
def test_a_printed_list_gives_its_names(names):
    for printed in PRINTERS:
        assert cell_list(printed(names), "") == names, printed(names)


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("[1001, 7]", ["1001", "7"]),
        ("[1001.0, nan]", ["1001"]),
        (str(np.array([7, 1001])), ["7", "1001"]),
        (str(np.array([7.0, np.nan, 1001])), ["7", "1001"]),
        (repr(list(np.array([7, 1001]))), ["7", "1001"]),
        ("(7, 1001)", ["7", "1001"]),
        ("{'Up'}", ["Up"]),
        ("set()", []),
        ('{Up,"Toy Story",NULL}', ["Up", "Toy Story"]),
        ("{}", []),
        ('c("Up", "I, Robot")', ["Up", "I, Robot"]),
        ("Up; nan", ["Up"]),
        ('["None"]', ["None"]),
        *((mark, []) for mark in ("NULL", "null", "\\N", "nan", "NaN", "None", "<NA>", "NA", "#N/A", " N/A ", "-")),
        *((name, [name]) for name in ("(500) Days of Summer", "[REC] 2", "[REC]", "(Untitled)", "[a] and [b]", "Nan")),
    ],
)
def test_other_lists_marks_for_nothing_and_titles_in_brackets(cell, values):
    assert cell_list(cell) == values


@pytest.mark.parametrize(
    "cell", [str(np.arange(2000)), "['Up', 'Co", "[Up, Coco]", "[Up]", "[{'title': 'Up'}]", "[['Up']]", '{"a": 1}']
)
def test_a_list_that_is_cut_nested_or_unquoted_is_refused(cell):
    with pytest.raises(InputError, match="begins like a list"):
        cell_list(cell, "Try Up")


def test_a_doubtful_cell_is_a_name_if_its_message_has_it():
    assert [cell_list(name, f"Try {name}!") for name in ("NA", "[REC]", "None")] == [["NA"], ["[REC]"], []]


def test_lists_and_nulls_in_a_table_of_messages(tmp_path):
    header = ["chat", "role", "text", "items", "item_ids", "user_id", "tool_calls", "liked"]
    rows = [
        [1, "user", "hi", *["NULL"] * 5],
        [1, "agent", "Up", np.array(["Up", "Coco"]), np.arange(2.0), *["nan"] * 3],
    ]
    corpus = read_corpus(write(tmp_path, "a.csv", delimited([header, *rows])))
    assert (corpus.catalog.names, corpus.entity_ids.tolist(), corpus.users) == (["Up", "Coco"], [0, 1], [None])
    for ids in ("1,001", "1 2"):
        with pytest.raises(InputError, match=f"line 2: '{ids}' may be one item id or several"):
            read_corpus(write(tmp_path, "a.csv", delimited([header, [1, "user", "hi", "", ids]])))


def test_ids():
    written = ["1001.0", "1001.00", 1001.0, " 1001 ", "1.001000e+03"]
    assert set(map(cell_id, written)) == {"1001"}
    assert list(map(cell_id, ["007", "1.10", "1E5", "NA", "NULL"])) == ["007", "1.10", "1E5", "NA", ""]
    for rounded in ("9.78014E+12", "9,78014E+12", "1.2345678901234568e+16", 1.2345678901234568e17):
        with pytest.raises(InputError, match="lost digits"):
            cell_id(rounded)


def test_a_type_after_a_header_does_not_count():
    typed = ["item_id:token", "Item ID:token_seq", "itemId:ID(Item)", "item_id:int", "item:id_x", ":START_ID(Item)"]
    assert list(map(plain_name, typed)) == [*["itemid"] * 4, "itemidx", "startid"]


def rows_of(folder, name, content):
    table = open_table(write(folder, name, content), WANTED)
    return [problem or list(cells) for _, cells, problem in table.rows]


QUOTES = ['"Up is great', 'My TV is 55"', '"Up"', '"Up" or "Coco"', '"', "plain", '"Well, no"']


@pytest.mark.parametrize("delimiter", "\t|")
@given(st.lists(st.tuples(*[st.sampled_from(QUOTES)] * 2), max_size=5))
def test_unquoted_text_keeps_its_quotes_and_its_rows(tmp_path_factory, delimiter, pairs):
    rows = [[str(number), *pair] for number, pair in enumerate([*pairs, ("plain", 'a 12" record')])]
    content = "".join(delimiter.join(row) + "\n" for row in [["id", "title", "text"], *rows])
    assert rows_of(tmp_path_factory.getbasetemp(), "plain.txt", content) == rows


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", "\t|,")
@given(st.lists(st.tuples(*[st.sampled_from([*QUOTES, "a\nb", "a\tb|c", "a\n\n\tb\tc", "a\n"])] * 2), max_size=5))
def test_quoted_text_loses_only_the_quoting(tmp_path_factory, delimiter, quoting, pairs):
    rows = [[str(number), *pair] for number, pair in enumerate(pairs)]
    content = delimited([["id", "title", "text"], *rows], delimiter, quoting=quoting)
    assert rows_of(tmp_path_factory.getbasetemp(), "quoted.txt", content) == rows


def test_a_file_that_quotes_everything_may_hold_rows_in_a_cell(tmp_path):
    rows = [["1", "Up", "pasted:\n2\tCoco\tfine"]]
    assert rows_of(tmp_path, "a.tsv", delimited([["id", "title", "text"], *rows], "\t", quoting=csv.QUOTE_ALL)) == rows
    assert "not closed properly" in rows_of(tmp_path, "r.tsv", '"id"\t"text"\n1\t"a \\"b\\" c"\n')[0]


def test_the_whole_file_says_whether_a_cell_is_quoted(tmp_path):
    assert rows_of(tmp_path, "a.tsv", 'id\ttext\n1\t"Up"\n2\tno\n')[0] == ["1", '"Up"']
    assert rows_of(tmp_path, "a.tsv", 'id\ttext\n1\t"Up"\n2\t"no"\n')[0] == ["1", "Up"]
    assert rows_of(tmp_path, "excel.tsv", 'id\ttext\n1\t"I, Robot"\n2\tno\n')[0] == ["1", "I, Robot"]
    assert rows_of(tmp_path, "a.tsv", 'title\n"Weird\nI, Robot\n12"\n') == [['"Weird'], ["I, Robot"], ['12"']]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ragged.tsv", 'id\ttitle\ttext\tnote\n1\tUp\t"so good\n2\tCoco\tfine\tx\n3\tTV\t55"\n'),
        ("unquoted.csv", 'id,title,text\n1,Up,"so good\n1,Coco,fine\n1,TV,55"\n'),
    ],
)
def test_a_quote_that_may_take_in_rows_is_reported(tmp_path, name, content):
    first, *others = rows_of(tmp_path, name, content)
    assert "closes on line 4" in first and len(others) == 2


@pytest.mark.parametrize(
    "content", ["Up\nCoco\nFilm\nSoul\n", "1,Up\n2,Film\n3,Soul\n", "nr,titel\n1,Film\n", "Film,1965\nUp,2009\n"]
)
def test_a_title_is_not_a_header(tmp_path, content):
    table = open_table(write(tmp_path, "a.csv", content), WANTED)
    assert not table.columns and len(list(table.rows)) == content.count("\n") - 1


def test_notes_above_the_header_are_passed_over_and_data_is_not(tmp_path):
    for notes in ("Films\n\n", "Exported,March\n", "Films, by year,\nBy:,Ann,Bo\n"):
        assert rows_of(tmp_path, "a.csv", notes + "id,title,year\n1,Up,2009\n") == [["1", "Up", "2009"]]
    assert rows_of(tmp_path, "a.csv", "Films\ntitle,year\nUp,2009\n") == [["Up", "2009"]]
    for content in ("1,Up\nid,title\n2,Coco\n", "K1,Up,\nid,title,note\nK2,Coco,x\nK3,Soul,\n", "1,Up\nid,title\n"):
        with pytest.raises(InputError, match=r"a.csv, line 1: this looks like a row of data.*line 2"):
            rows_of(tmp_path, "a.csv", content)


def test_the_header_of_a_joined_file_is_never_data(tmp_path):
    assert rows_of(tmp_path, "a.csv", "id,title\n1,Up\n\ufeffID,Title\n2,Title\n") == [["1", "Up"], ["2", "Title"]]
    with pytest.raises(InputError, match="line 3: the header comes again"):
        rows_of(tmp_path, "a.csv", "id,title\n1,Up\ntitle,id\nCoco,2\n")


def test_a_key_that_first_comes_far_down_is_kept(tmp_path):
    rows = [{"chat": n % 1100, "role": "user", "text": "hi"} for n in range(1100)]
    rows += [{"chat": 0, "role": "agent", "text": "Up", "movie": "Up", "mood": "glad"}]
    corpus = read_corpus(write(tmp_path, "a.jsonl", jsonl(*rows)))
    assert (len(corpus), corpus.catalog.names, corpus[0].turns[1].info) == (1100, ["Up"], {"mood": ["glad"]})
    films = [{"title": f"Film {n}"} for n in range(1100)] + [{"title": "Up", "aliases": ["Oben"]}]
    assert Catalog.from_file(write(tmp_path, "films.jsonl", jsonl(*films))).id_of("Oben") == 1100
    with pytest.raises(InputError, match="over 1,000 different keys"):
        read_corpus(rows + [rows[0] | {f"key {n}": 1} for n in range(1000)])
