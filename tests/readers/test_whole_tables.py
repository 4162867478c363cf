"""A table that is read column by column gives what its rows give: the same corpus, or the same error."""

import csv
import gzip

import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from dialogue_samples import delimited, write
from hypothesis import given, settings
from hypothesis import strategies as st

from recwiz_tok import InputError, read_corpus
from recwiz_tok.files import whole_columns
from recwiz_tok.readers import whole_tables


def mostly(usual, *odd):
    return st.sampled_from([*usual] * (12 * len(odd) // len(usual) + 1) + [*odd])


TEXTS = ["Try Up", " or Coco\xa0", "é, 千", 'a "b"', '"Up"', "two\nlines", "a\tb|c", "NA", "<b>"]
CELLS = {
    "chat_id": mostly(["1", "2", "007", "1.0", " 2"], ""),
    "role": mostly(["user", "Agent ", "user", "bot"], "system", ""),
    "text": mostly(TEXTS, "", " ", "a\r\nb", "<think>hm</think>So", "a\n1,user,b"),
}
OPTIONAL = {
    "items": st.sampled_from(["", "", "Up", "Up; Coco", "['Up' 'Soul']", "NULL", "NA"]),
    "entities": st.sampled_from(["", "Pixar", "Up"]),
    "user_id": st.sampled_from(["", "ann", "7.0"]),
    "mood": mostly(["", "glad", "sad "], " odd"),
    "clicked": mostly([""], "Up", "true"),
    "reasoning_content": mostly([""], "hm", "NULL"),
}


@st.composite
def tables(draw):
    cells = CELLS | {name: OPTIONAL[name] for name in draw(st.lists(st.sampled_from(list(OPTIONAL)), max_size=3))}
    rows = draw(st.lists(st.fixed_dictionaries(cells), min_size=1, max_size=10))
    if order := draw(st.sampled_from([None, None, "turn", "timestamp", "order"])):
        for row, n in zip(rows, draw(st.permutations(range(len(rows)))), strict=True):
            row[order] = f"2026-01-01T10:{n:02}" if order == "timestamp" else str(n)
    return rows


def outcome(source, options):
    try:
        corpus = read_corpus(source, **options)
    except InputError as error:
        return str(error)
    return list(corpus), corpus.catalog.to_dict(), corpus.notes, corpus.is_item.tolist()


def by_columns(source, **options):
    """Compares the two routes, and tells whether the columns did the work."""
    drafts, read_columns = [], whole_tables.read_columns
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(whole_columns, "_LARGE_BYTES", 0)
        patch.setattr(whole_tables, "_FEW_ROWS", 2)
        patch.setattr(whole_tables, "read_columns", lambda *a, **k: drafts.append(read_columns(*a, **k)) or drafts[0])
        got = outcome(source, options)
        for name in ("file_draft", "frame_draft"):
            patch.setattr(whole_tables, name, lambda *_: None)
        assert got == outcome(source, options)
    return any(drafts)


@given(tables(), st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans())
def test_drawn_tables(tmp_path_factory, rows, delimiter, quoting, skip_bad):
    folder, frame = tmp_path_factory.getbasetemp(), pandas.DataFrame(rows)
    text = delimited([list(rows[0]), *(row.values() for row in rows)], delimiter, quoting=quoting)
    by_columns(write(folder, "drawn.csv", text), skip_bad=skip_bad)
    frame = frame.where(frame != "") if quoting else frame
    frame.to_parquet(folder / "drawn.parquet")
    for source in (frame, folder / "drawn.parquet"):
        by_columns(source, skip_bad=skip_bad)


@settings(max_examples=100)
@given(st.sampled_from(",\t|"), st.lists(st.tuples(*[st.lists(st.integers(0, 9), max_size=4)] * 2), max_size=4))
def test_drawn_quotes(tmp_path_factory, mark, rows):
    pieces = ["a", '"', '"a"', '""', " ", "\n", "\r\n", mark, f"\n1{mark}user{mark}", f'"\n1{mark}user{mark}a{mark}"']
    lines = [mark.join(["1", "user", *("".join(pieces[n] for n in cell) for cell in row)]) for row in rows]
    text = "\n".join([mark.join(["chat", "role", "text", "note"]), *lines])
    by_columns(write(tmp_path_factory.getbasetemp(), "quotes.csv", text))


ROWS = [["chat", "role", "text"], *([n // 3, ("user", "agent")[n % 2], f'{n}, "so"\nyes'] for n in range(9))]
CLEAN = delimited(ROWS)


@pytest.mark.parametrize(
    ("content", "is_regular"),
    [
        (CLEAN, True),
        (gzip.compress(CLEAN.encode()), True),
        ("\ufeffChats\r\n\r\n" + CLEAN.replace("\n", "\r\n"), True),
        (CLEAN + ",,\n\n3,user,\n4,system,Be brief.\n4,user,hi\nTotal,,\n", True),
        (delimited(ROWS, "\t"), True),
        ('chat\trole\ttext\n1\tuser\ta 12" record\n', True),
        (CLEAN + "9,user,a,b\n", False),
        (CLEAN + "9,cat,a\n", False),
        (CLEAN + "\ufeff" + CLEAN, False),
        (CLEAN.encode() + b"9,user,\xe9\n", False),
        ("id,role,text\n1,user,a\n2,agent,b\n", False),
    ],
)
def test_which_files_stay_in_columns(tmp_path, content, is_regular):
    assert by_columns(write(tmp_path, "a.csv", content)) == is_regular


def test_columns_of_every_type(tmp_path):
    frame = pandas.DataFrame(
        {
            "chat_id": [1.0, 1.0, 2.0, 1.0],
            "role": pandas.Categorical(["user", "agent", "user", "user"]),
            "text": pandas.Series(["Up?", "Coco", "hi", "ok"], dtype=object),
            "time": pandas.to_datetime([f"2026-01-01 10:0{n}" for n in (3, 2, 1, 0)], utc=True),
            "items": [np.array(["Up"]), np.array(["Coco", "Soul"]), None, None],
            "score": [0.0, np.nan, 2.5, 1],
            "seen": [True, False, None, True],
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    table = pyarrow.Table.from_pandas(frame)
    assert all(map(by_columns, (frame, frame.set_index("chat_id"), table, table.slice(1), tmp_path / "a.parquet")))
    assert not by_columns(frame.assign(text=["a", 1917, "b", "c"]))


def test_parquet_text_that_is_stored_as_bytes(tmp_path):
    table = pyarrow.table({"chat": [b"1"], "role": [b"user"], "text": ["café".encode()]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert by_columns(tmp_path / "a.parquet") and read_corpus(tmp_path / "a.parquet").texts == ["café"]


def test_a_column_of_turns_as_pandas_saves_it(tmp_path):
    messages = [{"role": "user", "content": "I'd like}\n {"}, {"role": "assistant", "content": "Up"}]
    for turns in (messages, ["User: I'd like}\n {", "System: <entity>Up</entity>"], ["User: I'd like}\n {", "Up"]):
        for cell in (turns, np.array(turns, object)):
            pandas.DataFrame({"id": [1], "messages": [cell]}).to_csv(tmp_path / "a.csv")
            assert read_corpus(tmp_path / "a.csv").texts == ["I'd like}\n {", "Up"]
