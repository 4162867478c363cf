"""A user's own data: chat records, tagged text and tables, as people save them."""

import csv
import gzip
import io
import json
import subprocess
import sys

import pytest
from dialogue_samples import ROWS, ROWS_SAY, SAMPLES, chat, delimited, jsonl, said, write
from hypothesis import given
from hypothesis import strategies as st

from recwiz_tok import Catalog, Corpus, Dialogue, InputError, Mention, Turn, read_corpora, read_corpus
from recwiz_tok.data.markup import escape
from recwiz_tok.readers import write_corpus

HEADER, *BODY = ROWS
CLEAN = delimited(ROWS)
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": delimited(ROWS, ";"),
    "separator hint": "sep=;\n" + delimited(ROWS, ";"),
    "tabs": delimited(ROWS, "\t"),
    "all quoted": delimited(ROWS, quoting=csv.QUOTE_ALL),
    "header case and spaces": delimited([[" Dialogue ID", "TURN ", "Speaker", " Text ", "Items"], *BODY]),
    "blank rows": delimited([[], HEADER, [""] * 5, *BODY[:2], [], *BODY[2:], [" "] * 5]),
    "title rows": delimited([["Chats, March", "", "", "", ""], ["Text"], [], *ROWS]),
    "rows out of order": delimited([HEADER, BODY[2], BODY[4], BODY[0], BODY[3], BODY[1]]),
    "columns out of order": delimited(row[::-1] for row in ROWS),
    "empty columns": delimited(["", *row, "", ""] for row in ROWS),
    "total row": delimited([*ROWS, ["Total", "16", "", "", ""]]),
    "short rows": CLEAN.replace(",\n", "\n"),
    "joined files": delimited([*ROWS[:4], HEADER, *ROWS[4:]]),
    "other roles": CLEAN.replace("user", "Customer ").replace("assistant", "AGENT"),
    "System as the assistant": CLEAN.replace("assistant", "System"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it(tmp_path, way):
    corpus = read_corpus(write(tmp_path, "chats.csv", SAVED[way]))
    assert (said(corpus), corpus.dialogue_ids) == (ROWS_SAY, ["007", "7"])


@pytest.mark.parametrize("name", SAMPLES)
def test_every_form_survives_windows_and_gzip(tmp_path, name):
    _, content, dialogue = SAMPLES[name]
    saved = "\ufeff\r\n" + content.replace("\n", "\r\n") + "\r\n\r\n"
    assert said(read_corpus(write(tmp_path, name, saved))) == [dialogue]
    assert said(read_corpus(write(tmp_path, name + ".gz", gzip.compress(saved.encode())))) == [dialogue]
    assert said(read_corpus(write(tmp_path, name, content.encode("utf-16")), encoding="utf-16")) == [dialogue]


def test_parquet_frames_and_data_sets(tmp_path):
    import datasets
    import pandas
    import pyarrow.parquet

    rows = [dict(zip(HEADER, row, strict=True)) | {"turn": int(row[1]), "items": row[4] or None} for row in BODY]
    chats = [chat("hi", {"content": "Up", "items": ["Up"]}), chat("yo")]
    chats_say = [[("user", "hi", []), ("assistant", "Up", [("Up", "Up")])], [("user", "yo", [])]]
    for records, expected in ((rows, ROWS_SAY), (chats, chats_say)):
        table, path = pyarrow.Table.from_pylist(records), tmp_path / "chats.parquet"
        pyarrow.parquet.write_table(table, path)
        sources = [path, records, iter(records), table, table.to_pandas(), datasets.Dataset.from_list(records)]
        for source in sources:
            assert said(read_corpus(source)) == expected
    assert said(read_corpus(pandas.DataFrame(rows).set_index("dialogue_id"))) == ROWS_SAY
    with pytest.raises(InputError, match="one split"):
        read_corpus(datasets.DatasetDict({"train": datasets.Dataset.from_list(rows)}))


def test_rows_that_share_a_line_keep_their_order_and_dialogue(tmp_path):
    rows = [{"chat": chat, "role": "user", "text": text} for chat, text in zip("bab", "zyx", strict=True)]
    for value in (rows, {"rows": rows}):
        assert read_corpus(write(tmp_path, "a.json", json.dumps(value))).texts == ["z x", "y"]


def workbook(folder, **sheets):
    import openpyxl

    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return write(folder, "chats.xlsx", content.getvalue())


def test_a_workbook(tmp_path):
    path = workbook(tmp_path, Notes=[["Exported in March"]], Chats=[["Chats"], [], *ROWS, [8.0, 1, "user", 1917, 1917]])
    corpus = read_corpus(path)
    assert said(corpus) == [*ROWS_SAY, [("user", "1917", [("1917", "1917")])]]
    assert corpus.dialogue_ids == ["007", "7", "8"]
    path = workbook(tmp_path, March=ROWS[:4], April=[row[:4] for row in (HEADER, *ROWS[4:])])
    with pytest.raises(InputError, match=r"March.*April.*--sheet"):
        read_corpus(path)
    assert said(read_corpus(path, sheet="March")) == ROWS_SAY[:1]


def test_columns_and_roles_can_be_given(tmp_path):
    rows = [["case", "party", "said", "text", "mood"], ["1", "B", "hello", "x", "glad"], ["1", "A", "hi", "y", ""]]
    path = write(tmp_path, "chats.csv", delimited(rows))
    options = {"role_column": "Party", "dialogue_column": "case", "user_roles": "a", "assistant_roles": ["B"]}
    for count, hint in enumerate(["--role-column", "--dialogue-column", "'B'.*--user-role"]):
        with pytest.raises(InputError, match=hint):
            read_corpus(path, **dict(list(options.items())[:count]))
    corpus = read_corpus(path, text_column="said", **options)
    assert said(corpus) == [[("assistant", "hello", []), ("user", "hi", [])]]
    assert corpus[0].turns[0].info == {"text": ["x"], "mood": ["glad"]}
    with pytest.raises(InputError, match=r"'step'.*--turn-column"):
        read_corpus(path, turn_column="step", **options)
    record = {"case": 4, "messages": [{"party": "A", "said": "hi", "text": "y"}]}
    corpus = read_corpus([record], text_column="said", **options)
    assert (corpus.texts, corpus.dialogue_ids) == (["hi"], ["4"])
    with pytest.raises(InputError, match="colour= is not an option"):
        read_corpus(path, colour="red")


def test_an_id_column_is_the_dialogues_only_if_it_repeats(tmp_path):
    assert len(read_corpus(write(tmp_path, "a.csv", "id,role,text\n1,user,a\n1,agent,b\n2,user,c\n"))) == 2
    with pytest.raises(InputError, match="differs on every row"):
        read_corpus(write(tmp_path, "b.csv", "id,role,text\n1,user,a\n2,agent,b\n"))


def test_quotes_in_unquoted_tsv_are_text(tmp_path):
    texts = ['"Up" is good', '"never closed', "plain", 'a 12" record']
    lines = [f"1\t{('user', 'agent')[i % 2]}\t{text}\tx\n" for i, text in enumerate(texts)]
    assert read_corpus(write(tmp_path, "a.tsv", "".join(["chat\trole\ttext\tnote\n", *lines]))).texts == texts


def test_item_ids_in_a_table_meet_the_catalogue(tmp_path):
    catalog = write(tmp_path, "products.csv", "id,name\n007,Kettle\n7,Kettle\n")
    path = write(tmp_path, "a.csv", "chat,role,text,item,item_id\n1,user,a kettle,Kettle,7\n1,agent,that one,,007|9\n")
    corpus = read_corpus(path, catalog=catalog)
    assert (corpus.entity_ids.tolist(), corpus.starts.tolist(), corpus.unknown) == ([1, 0], [2, -1], {"9": 1})


@pytest.mark.parametrize("name", ["table.csv", "chat.jsonl", "sharegpt.json", "line.txt"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_with_its_option(tmp_path, name, encoding):
    content = SAMPLES[name][1].replace("hi", "hé")
    path = write(tmp_path, name, content.encode(encoding))
    with pytest.raises(InputError, match=rf"{name}.*not UTF-8.*--encoding"):
        read_corpus(path)
    assert "é" in read_corpus(path, encoding=encoding).texts[0]


GOOD = json.dumps(chat("hi", "yo"))
TABLE = 'chat,turn,role,text\n1,1,user,"two\nlines"\n2,1,user,fine\n{}\n3,1,user,fine\n'
BROKEN = [
    ("a.jsonl", f"{GOOD}\n\n{GOOD[:-5]}\n{GOOD}\n", "line 3: the JSON ends too early"),
    ("a.jsonl", f"{GOOD[:-5]}\n{GOOD}\n{GOOD}\n", "line 1: the JSON ends too early"),
    ("a.jsonl", f"{GOOD}\n{GOOD.replace('user', 'cat')}\n{GOOD}\n", "line 2: the speaker 'cat'"),
    ("a.jsonl", f"{GOOD}\n{GOOD}\n{jsonl(chat({'content': 5}))}", r"line 3: a message's content must be text"),
    ("a.jsonl", f"{GOOD}\n{GOOD}\n{jsonl(chat({}))}", "line 3: a message has no text"),
    (
        "a.jsonl",
        f"{GOOD}\n{GOOD}\n" + jsonl(chat({"content": "Up", "mentions": [{"start": 1, "end": 9, "entity": "Up"}]})),
        "line 3: the mention at 1:9",
    ),
    ("a.json", f"[\n{GOOD},\n{GOOD},\n\n{GOOD.replace('user', 'cat')}\n]", "line 5: the speaker 'cat'"),
    ("a.json", f"[{GOOD},{GOOD},{GOOD.replace('user', 'cat')}]", "record 3: the speaker 'cat'"),
    ("a.txt", "User: a<sep>System: b\nUser: <entity>Up<sep>System: b\nUser: a\n", "line 2: turn 1.*never closed"),
    ("a.csv", TABLE.format("2,2,cat,hello"), "line 5: the speaker 'cat'"),
    ("a.csv", TABLE.format("2,2,agent,hello, there"), "line 5: the row has 5 cells"),
    ("a.csv", TABLE.format('2,2,agent,"hello'), "line 5: a quoted cell is not closed"),
    ("a.csv", TABLE.format("2,two,agent,hello"), "line 5: the turn 'two'"),
    ("a.csv", TABLE.format("2,2,agent"), "line 5: the row ends before its text"),
]


@pytest.mark.parametrize(("name", "content", "message"), BROKEN)
def test_a_broken_record_gives_file_line_and_cause_or_is_skipped_and_counted(tmp_path, name, content, message):
    path = write(tmp_path, name, content)
    with pytest.raises(InputError, match=f"{name}, {message}"):
        read_corpus(path)
    corpus = read_corpus(path, skip_bad=True)
    assert (len(corpus), corpus.notes) == (2, {"bad dialogues skipped": 1})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", f"[\n{GOOD},\n{GOOD} {GOOD}]", "line 3: JSON is malformed"),
        ("a.csv", TABLE.format(",2,agent,hello"), "line 5: 'chat' is empty"),
        ("a.csv", "chat,role,text,Text\n1,user,a,b\n", "two columns"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut-off gzip"),
        ("a.csv", "chat,role,items\n1,user,Up\n", "no column for the text"),
        ("a.jsonl", '{"chat": 1, "role": "user"}\n', "no column for the text"),
        ("a.csv", "chat,role,text\n", "holds no dialogues"),
        ("a.jsonl", "", "holds no dialogues"),
        ("a.pkl", b"\x80\x04K\x01.", "pickle"),
        ("a.xlsx", b"PK\x03\x04 and nothing", "cannot be read as an xlsx"),
        ("a.parquet", b"PAR1 and nothing", "cannot be read as Parquet"),
        ("a.json", '{"Up": 0}', "no dialogues"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_corpus(write(tmp_path, name, content))


def test_system_and_tool_messages():
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Like this?"}, {"type": "image_url", "image_url": {}}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "[]"},
        {"role": "assistant", "content": "No <entity>Up</entity><sep>"},
    ]
    corpus = read_corpus([{"messages": messages}, chat("hi")])
    assert corpus.system_prompts == ["Be brief.", None]
    assert said(corpus)[0] == [("user", "Like this?", []), ("assistant", "No <entity>Up</entity><sep>", [])]
    assert [message["role"] for message in corpus[0].turns[1].messages] == ["assistant", "tool", "assistant"]
    assert corpus[0].turns[0].messages == [messages[1]] and not corpus.notes

    answered = [{"messages": [{"role": "user", "content": "hi"}, {"role": "system", "content": "hello"}]}]
    with pytest.raises(InputError, match="--assistant-role system"):
        read_corpus(answered)
    assert read_corpus(answered, assistant_roles=["system"]).roles.tolist() == [0, 1]


def test_escaped_tags_are_text_and_lines_continue_a_turn(tmp_path):
    typed = "my <entity> and <sep>"
    assert said(read_corpus([f"User: {escape(typed)}<sep>System: ok"]))[0][0] == ("user", typed, [])
    path = write(tmp_path, "a.txt", "User: two\nlines\nSystem: Note: ok\n\n\nSystem: hi\n")
    assert [[turn[:2] for turn in turns] for turns in said(read_corpus(path))] == [
        [("user", "two\nlines"), ("assistant", "Note: ok")],
        [("assistant", "hi")],
    ]


def test_a_mention_id_counts_only_beside_the_right_name():
    def records(entity_id, name):
        return [chat({"content": "x", "mentions": [{"start": 0, "end": 1, "id": entity_id, "entity": name}]})]

    catalog = Catalog(["Heat", "Heat", "Up"])
    cases = [(1, "Heat"), (1, "Up"), (2, None), (1, "Jaws"), (9, None)]
    assert [read_corpus(records(*case), catalog=catalog).entity_ids.tolist() for case in cases] == [
        [1],
        [2],
        [2],
        [],
        [],
    ]
    with pytest.raises(InputError, match="both 'Heat' and 'Up'"):
        read_corpora([records(1, "Up"), records(1, "Heat")])


CATALOG = Catalog(["Heat", "Heat", "Pixar", "<http://dbpedia.org/resource/Up>"], [3, 0, 40, 7], items=[0, 3, 7])
MENTIONS = st.lists(st.tuples(st.booleans(), st.sampled_from([3, 0, 40, 7]), st.floats(0, 1)), max_size=3)
INFO = st.none() | st.dictionaries(st.text(max_size=3), st.lists(st.integers(0, 9), max_size=2), min_size=1, max_size=2)


@st.composite
def turns(draw):
    text = draw(st.text(max_size=8) | st.just("<entity>a</entity><sep>\r\n"))
    drawn = enumerate(draw(MENTIONS))
    mentions = [Mention(*((i, i + 1) if placed and i < len(text) else (None, None)), *m) for i, (placed, *m) in drawn]
    return Turn(draw(st.sampled_from(["user", "assistant"])), text, mentions, draw(INFO))


OPTIONAL_TEXT = st.none() | st.text(max_size=4)


@given(
    st.lists(
        st.tuples(st.lists(turns(), max_size=4), OPTIONAL_TEXT, OPTIONAL_TEXT, INFO).map(lambda own: Dialogue(*own)),
        min_size=1,
        max_size=3,
    )
)
def test_written_chat_reads_back_without_loss(tmp_path_factory, dialogues):
    corpus, path = Corpus.from_dialogues(dialogues, CATALOG), tmp_path_factory.mktemp("chat") / "out.jsonl.gz"
    write_corpus([corpus[:1], corpus[1:]], path)
    alone = read_corpus(path)
    assert list(alone) == list(read_corpus(path, catalog=CATALOG)) == list(corpus)
    assert said(alone) == said(corpus)
    assert alone.catalog.is_item(alone.entity_ids).tolist() == CATALOG.is_item(corpus.entity_ids).tolist()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def parts():
        yield read_corpus([chat("hi")])
        raise InputError("the second part is bad")

    path = write(tmp_path, "out.jsonl", "old")
    with pytest.raises(InputError, match="second part"):
        write_corpus(parts(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_text_files_need_no_heavy_library(tmp_path):
    paths = [str(write(tmp_path, name, SAMPLES[name][1])) for name in ("redial.jsonl", "table.csv")]
    code = "import sys, recwiz_tok.readers as r; r.read_corpus(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True, check=True).stdout
    assert not {"pyarrow", "openpyxl", "pandas", "torch", "transformers"} & set(loaded.split())
