"""The order of messages, from turn numbers and times as exports write them."""

import json
from datetime import UTC, datetime, timedelta, timezone

import pandas
import pytest
from dialogue_samples import delimited, jsonl, write
from hypothesis import given, settings
from hypothesis import strategies as st

from recwiz_tok import InputError, read_corpus
from recwiz_tok.cli import main

START = datetime(2026, 1, 31, 23, 30, tzinfo=UTC)
TIMES = [START + timedelta(minutes=71 * n) for n in range(12)]
SAID = [f"m{n}" for n in range(12)]


def table(folder, columns, places=None, name="a.csv", more=()):
    """One dialogue whose message n is "m<n>" and has each column's cell n. `places` is the order of its rows."""
    count = len(next(iter(columns.values())))
    rows = [["d", ("user", "agent")[n % 2], f"m{n}", *(cells[n] for cells in columns.values())] for n in range(count)]
    rows = [rows[n] for n in places or range(count)]
    return write(folder, name, delimited([["chat_id", "role", "text", *columns], *rows, *more]))


def written(form):
    return [time.strftime(form) for time in TIMES]


ORDERING = [
    {"timestamp": [time.isoformat() for time in TIMES]},
    {"Created At": [t.astimezone(timezone(timedelta(hours=-n))).isoformat() for n, t in enumerate(TIMES)]},
    {"ts": [int(time.timestamp() * 1000) for time in TIMES]},
    {"time": written("%d/%m/%Y %H:%M")},
    {"time": written("%m/%d/%y %I:%M:%S %p")},
    {"sent_at": written("%d.%m.%Y %H:%M")},
    {"date": written("%a, %d %b %Y %H:%M:%S +0000")},
    {"event_time": written("%Y-%m-%d %H:%M:%S UTC")},
    {"date": written("%Y-%m-%d"), "time": written("%H:%M")},
    {"created_at": [START.isoformat()] * 12, "sent_at": written("%Y/%m/%d %H:%M")},
    {"turn": [f"1.{n + 1}" for n in range(12)]},
    {"turn": [f"2.{n // 11}.{n % 11}" for n in range(12)]},
    {"turn": [f"{n // 4 + 1}.{n % 4 + 1}.{20 - n}" for n in range(12)]},
    {"turn": [f"1.{n}" for n in (2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13)]},
    {"step": range(12)},
    {"turn": [f"{n}.0" for n in range(12)]},
    {"turn": [2**62 + n for n in range(12)]},
    {"turn": written("%d.%m.%Y %H:%M")},
    {"turn": range(12), "time": [time.isoformat() for time in TIMES[::-1]]},
    {"turn": [n // 2 for n in range(12)], "time": [time.isoformat() for time in TIMES]},
    {"order": range(1, 13)},
    {"order": range(12, 0, -1), "time": [time.isoformat() for time in TIMES]},
    {"order": [5531, 1207] * 6, "time": [time.isoformat() for time in TIMES]},
]


@settings(max_examples=15)
@given(st.sampled_from([range(12), range(11, -1, -1)]) | st.permutations(range(12)))
def test_rows_in_any_order_give_one_dialogue(tmp_path_factory, places):
    for columns in ORDERING:
        assert read_corpus(table(tmp_path_factory.getbasetemp(), columns, places)).texts == SAID, columns


def test_a_newest_first_export_in_every_container(tmp_path):
    rows = [{"role": ("user", "agent")[n % 2], "text": f"m{n}", "created_at": TIMES[n]} for n in range(12)][::-1]
    frame = pandas.DataFrame(rows).assign(chat_id=1)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.assign(created_at=frame.created_at.dt.tz_localize(None)).to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    logged = [row | {"reasoning": "hm"} if row["role"] == "agent" else row for row in rows]
    for source in (frame, *tmp_path.iterdir(), [{"messages": rows}], [{"messages": logged}], [rows], [logged]):
        corpus = read_corpus(source)
        assert (corpus.texts, corpus.times) == (SAID, [START])
        assert read_corpus(source, keep_order=True).texts == SAID[::-1]


def test_a_list_of_messages_outweighs_one_clock_that_is_behind():
    times = [10, 9, 20, 30, 40]
    messages = [{"role": ("user", "agent")[n % 2], "text": SAID[n], "ts": 1.7e9 + t} for n, t in enumerate(times)]
    assert read_corpus([{"messages": [{"role": "system", "text": "Hi."}, *messages]}]).texts == SAID[:5]
    assert read_corpus([{"messages": messages}]).texts == SAID[:5]


@pytest.mark.parametrize(
    "columns",
    [
        {"time": ["2026-01-01T10:00"] * 3 + ["2026-01-01T10:01"]},
        {"time": ["23:58", "23:59", "00:01", "00:02"]},
        {"time": ["12/01/2026 10:00", "01/02/2026 10:00", "01/02/2026 10:01", "01/02/2026 10:02"]},
        {"time": ["2026-01-01T10:00", "", "NULL", "2026-01-01T10:01"]},
        {"turn": [1, 1, 2, 2]},
        {"time": [f"{day} um {clock}" for day in ("31. Januar", "1. Februar") for clock in ("12:59 PM", "1:01 PM")]},
        {"message_id": ["f3", "a1", "9c", "07"]},
        {"turn": [1, 1.25, 1.5, 2]},
        {"turn": ["998", "999", "1.000", "1.001"]},
        {"order": ["", 5531, "", 1207]},
        {"order": ["B-7", "B-7", "A-1", "A-1"]},
        {"response_time": [3.5, 1.2, 9, 0.4], "release_date": ["2009-05-29", "1995-11-22", "", ""]},
    ],
)
def test_rows_that_are_in_order_stay_so(tmp_path, columns):
    corpus = read_corpus(table(tmp_path, columns))
    assert corpus.texts == SAID[:4]
    assert corpus.turn_info[3].keys() == {"order"} if "order" in columns else True


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"turn": [1, 2, 1, 2]}, "line 4: the turn '1' comes a second time"),
        ({"turn": [1, 2, 1, 2], "time": [t.isoformat() for t in TIMES[:4]]}, "line 4: .* a second time"),
        ({"turn": [2, 2, 1, 1]}, "line 5: .* two have the turn '1'"),
        ({"turn": ["1.5", "1.25", "1", "2"]}, "line 3: the turn '1.25' may come before or after '1.5'"),
        ({"time": ["2026-01-01T10:01"] * 2 + ["2026-01-01T10:00"] * 2}, "line 5: .* two have the time"),
        ({"time": ["2026-01-01T10:02", "", "2026-01-01T10:01", "2026-01-01T10:00"]}, "line 3: .* one has no 'time'"),
        ({"time": [f"{day}/2026 10:00" for day in ("03/03", "01/02", "02/01", "01/01")]}, "line .: .* before or after"),
        ({"time": ["10:03", "10:02", "10:01", "10:00"]}, "line 3: the time '10:02' is out of order"),
        ({"time": [3.5, 1.2, 9, 0.4]}, "line 3: the time '1.2'"),
        ({"date": ["2009-05-29", "1995-11-22", "2017-10-27", "2020-12-25"]}, "line 3: the date '1995-11-22'"),
        ({"Logged At (UTC)": [t.isoformat() for t in TIMES[3::-1]]}, "line 3: the Logged At"),
        ({"order": [5531, 5531, 1207, 1207]}, "line 4: the order '1207' .*--turn-column.*--keep-order"),
        ({"time": [f"2026年1月5日 10:0{n}" for n in (3, 2, 1, 0)]}, "line 3: the time '2026年1月5日 10:02'"),
        ({"time": [f"05/Jan/2026:10:0{n}:00 +0000" for n in (3, 2, 1, 0)]}, "line 3: the time .* is out of order"),
        ({"message_id": [904, 903, 902, 901]}, "line 3: the message_id '903'"),
        ({"position": [3, 1, 1, 2]}, "line 3: the position '1'"),
    ],
)
def test_an_order_that_is_in_doubt_is_refused_until_the_user_settles_it(tmp_path, columns, message):
    path = table(tmp_path, columns)
    with pytest.raises(InputError, match=f"a.csv, {message}"):
        read_corpus(path)
    assert read_corpus(path, keep_order=True).texts == SAID[:4]


def test_a_column_that_the_user_names_gives_the_order(tmp_path):
    path = table(tmp_path, {"order": [10, 20, 30], "date": ["2026-01-01", "2026-01-02", "2026-01-03"]}, [2, 0, 1])
    assert read_corpus(path, turn_column="order").texts == read_corpus(path, time_column="date").texts == SAID[:3]
    with pytest.raises(InputError, match="not both"):
        read_corpus(path, turn_column="order", keep_order=True)


def test_the_rest_of_the_file_counts(tmp_path):
    tied = [["e", role, role, START.isoformat()] for role in ("agent", "user")]
    with pytest.raises(InputError, match=r"line 15: .* either may be the first"):
        read_corpus(table(tmp_path, ORDERING[0], range(11, -1, -1), more=tied))
    # In one dialogue alone, 2 and 1 could be the numbers of its messages.
    with pytest.raises(InputError, match="line 3: the order '1'"):
        read_corpus(table(tmp_path, {"order": [2, 1]}, more=[["e", "user", "hi", 40]]))


def test_joined_files_that_number_their_dialogues_alike_are_not_merged(tmp_path, capsys):
    header = "chat,role,text\n"
    one, two = "1,user,a\n1,agent,b\n", "2,user,c\n2,agent,d\n"
    timed = "chat,role,text,time\n1,user,a,2026-01-01T10:00\n" * 2
    for content in (header + one + two + header + one, timed, (header + one) * 2, "role,text\nuser,a\n" * 2):
        with pytest.raises(InputError, match="above a repeated header"):
            read_corpus(write(tmp_path, "a.csv", content))
    assert main(["stats", str(tmp_path / "a.csv"), "--keep-order", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["files"].popitem()[1]["dialogues"] == 1
    paged = header + one + two.replace("2,agent", header + "2,agent")
    assert read_corpus(write(tmp_path, "a.csv", paged)).texts == list("abcd")


def test_turn_numbers_that_restart_in_a_list_give_its_line(tmp_path):
    messages = [{"role": "user", "content": "a", "turn": turn} for turn in (1, 2, 1)]
    with pytest.raises(InputError, match=r"a.jsonl, line 2: the turn '1' comes a second time"):
        read_corpus(write(tmp_path, "a.jsonl", jsonl({"messages": messages[:2]}, {"messages": messages})))
