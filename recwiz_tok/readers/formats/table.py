"""Tables with a row for each message."""

import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.messages import THINK, thought_and_speech
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import limits
from recwiz_tok.files.cells import cell_id, cell_list, cell_text, missing_column, plain_name
from recwiz_tok.files.json_values import to_json
from recwiz_tok.files.tables import Table
from recwiz_tok.files.text import record_too_long
from recwiz_tok.readers.builder import DraftBuilder, RowError, labels_of, role_of
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.layout import FileLayout
from recwiz_tok.readers.locate import locate
from recwiz_tok.readers.log_facts import feedback_in, is_feedback_key
from recwiz_tok.readers.log_record import FactReader
from recwiz_tok.readers.log_spellings import messages_of
from recwiz_tok.readers.options import ReadOptions

_ROWS = msgspec.json.Decoder(list[tuple[int, list[Any], str | None]])
_NEEDED = {"role": "the speaker", "text": "the text", "dialogue": "the dialogue's id"}
_RUN_BYTES = 2**20
# These columns describe the dialogue, and each turn keeps its own cells of them too.
_FACTS = ("user", "time")
_LOG_COLUMNS = {plain_name(key): key for key in ("tool_calls", "tool_call_id", "reasoning_content")}


def _option(field: str) -> str:
    return f"--{field}-column ({field}_column=)"


def check_columns(source: object, table: Table, options: ReadOptions) -> None:
    # With no other column that could be the dialogue's id, the table is one dialogue.
    alone = "dialogue" not in table.columns and len(table.columns.keys() - _FACTS) == sum(map(bool, table.header))
    named = {field: repr(name) for field, name in options.named_columns.items()}
    for field, what in (_NEEDED | named).items():
        if field not in table.columns and (field != "dialogue" or not alone or field in named):
            raise missing_column(source, table.header, what, _option(field))


def dialogue_records(source: object, table: Table, options: ReadOptions) -> tuple[FileLayout, Iterator[Any]]:
    """Each dialogue's rows as one record, in order of first row. Scattered rows meet in a temporary file."""
    check_columns(source, table, options)
    records = _grouped(source, table)
    speakers = next(records)
    roles = {options.roles.get(speaker.strip().casefold()) for speaker in speakers}
    if "assistant" not in roles and "system" in roles:
        options = replace(options, assistant_roles=(*options.assistant_roles, "system"))
    return FileLayout(read_table, options, table.columns, table.header), records


def _grouped(source: object, table: Table) -> Iterator[Any]:
    """First the speakers' names, then each dialogue as (line, record, share done)."""
    key_column, role_column, text_column = table.columns.get("dialogue"), table.columns["role"], table.columns["text"]
    speakers: set[str] = set()
    total = count = 0

    def runs() -> Iterator[tuple[str, int, bytes]]:
        nonlocal total, count
        key, first, size = "", 0, 0
        run: list[bytes] = []
        for number, cells, problem in table.rows:
            try:
                row_key = "" if key_column is None else cell_id(cells[key_column])
                if len(speakers) < 1_000:
                    speakers.add(cell_text(cells[role_column])[:100])
                if table.unit == "line" and cells[text_column] is None and cells[role_column]:
                    problem = problem or "the row ends before its text"
                written = to_json((number, cells, problem))
            except InputError as error:
                row_key, written = "", to_json((number, [], problem or str(error)))
            if run and (row_key != key or size > _RUN_BYTES):
                yield key, first, b",".join(run)
                run = []
            if not run:
                key, first, size = row_key, number, 0
            run.append(written)
            size, total, count = size + len(written), total + len(written) + 1, count + 1
        if run:
            yield key, first, b",".join(run)

    try:
        # An unnamed database lives in memory while small and leaves no file behind, even if the process is killed.
        with closing(sqlite3.connect("", check_same_thread=False)) as spill:
            spill.execute("CREATE TABLE runs (dialogue TEXT, line INTEGER, rows BLOB)")
            spill.executemany("INSERT INTO runs VALUES (?, ?, ?)", runs())
            by_id = key_column is not None and plain_name(table.header[key_column]) == "id"
            if by_id and 1 < count == spill.execute("SELECT count(DISTINCT dialogue) FROM runs").fetchone()[0]:
                what = "the dialogue's id, since 'id' differs on every row"
                raise missing_column(source, table.header, what, _option("dialogue"))
            yield speakers
            spill.execute("CREATE INDEX by_dialogue ON runs (dialogue)")
            ordered = spill.execute(
                "SELECT opening, first, rows FROM (SELECT dialogue, min(rowid) AS opening, min(line) AS first "
                "FROM runs GROUP BY dialogue) JOIN runs USING (dialogue) ORDER BY opening, runs.rowid"
            )
            done = 0
            for (_, first), group in groupby(ordered, itemgetter(0, 1)):
                parts, start = [], done
                for *_, part in group:
                    parts.append(part)
                    if (done := done + len(part) + 1) - start > limits.MAX_RECORD_BYTES:
                        raise InputError(f"{source}, {table.unit} {first}: {record_too_long()}")
                yield first, b"[%b]" % b",".join(parts), done / total
    except sqlite3.Error as error:
        raise StoreError(f"cannot sort the rows of {source} in the temporary folder (TMPDIR): {error}") from None


def _position(cell: Any) -> float:
    text = cell_text(cell).strip()
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"the turn {text[:40]!r} is neither a number nor an ISO time; name the column that gives the order "
            f"with {_option('turn')}, or rename this one to keep the order of the rows"
        ) from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def read_rows(records: Sequence[bytes], layout: FileLayout, say: Callable[..., dict[str, Any] | None]) -> Draft:
    """`say(builder, cells)` adds a row's message, and returns what the row knows about the whole dialogue."""
    builder = DraftBuilder(layout.options)
    turn_column, key_column = layout.keys.get("turn"), layout.keys.get("dialogue")
    spoken = layout.keys["role"], layout.keys["text"]
    for record in records:
        line, rows, key, info = 0, [], None, None
        try:
            for line, cells, problem in _ROWS.decode(record):
                if problem:
                    raise InputError(problem)
                if not any(cell_text(cells[at]).strip() for at in spoken):
                    builder.notes["rows with no speaker or text"] += 1
                    continue
                if key_column is not None and not (key := cell_id(cells[key_column])):
                    raise InputError(f"{layout.header[key_column]!r} is empty; every row needs its dialogue's id")
                rows.append((line if turn_column is None else _position(cells[turn_column]), line, cells))
            for _, line, cells in sorted(rows, key=itemgetter(0)):  # noqa: B007
                info = say(builder, cells)
        except InputError as error:
            raise RowError(str(error), line) from None
        if rows:
            builder.end(key, info)
    return builder.draft()


def read_table(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Columns with no job of their own go into each turn's `info`."""
    columns = layout.keys
    label_columns = [columns.get(field) for field in ("items", "entities", "item_ids")]
    labelled = label_columns != [None] * 3
    facts = FactReader(layout.options)
    taken = {at for job, at in columns.items() if job in ("role", "text") or not facts.is_fact(layout.header[at])}
    others = {name: at for at, name in enumerate(layout.header) if name and at not in taken}
    log_columns = {name: key for name in others if (key := _LOG_COLUMNS.get(plain_name(name)))}
    has_feedback = any(map(is_feedback_key, others))

    def say(builder: DraftBuilder, cells: list[Any]) -> None:
        text, labels = cell_text(cells[columns["text"]]).strip(), []
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if labelled:
            items, entities, ids = ([] if at is None else cell_list(cells[at], text) for at in label_columns)
            labels, ids = labels_of(items, entities), list(map(cell_id, ids))
            if items and len(ids) == len(items):
                labels[: len(ids)] = [(e._replace(id=key), words) for (e, words), key in zip(labels, ids, strict=False)]
            elif items and ids:
                raise InputError(f"the row has {len(items)} item names but {len(ids)} item ids")
            else:
                labels += [(Entity("", key), "") for key in ids]
        speaker = cell_text(cells[columns["role"]])
        values = {name: cells[at] for name, at in others.items() if cells[at] not in (None, "")}
        logged = {key: values.pop(name) for name, key in log_columns.items() if name in values}
        items_named = [entity for entity, _ in labels if entity.item] if has_feedback else []
        feedback = list(feedback_in(values, items_named, builder.notes)) if has_feedback else []
        name = speaker.strip().casefold()
        if logged or name == "function_call" or THINK in text:
            (message,) = messages_of(name, role_of(speaker, builder.roles), text, logged)
            spans = locate(thought_and_speech(message)[1], [words for _, words in labels])
            placed = [(span, entity, None) for span, (entity, _) in zip(spans, labels, strict=True)]
            builder.log(message, placed, others=values | logged)
        elif text or labels or any(items for _, _, items in feedback):
            builder.say(speaker, text, labels, info={name: [value] for name, value in values.items()})
        else:
            builder.notes["rows with no text"] += 1
        for _, kind, shown_or_rated in feedback:
            builder.add_feedback(kind, shown_or_rated)

    corpus, entities = read_rows(records, layout, say)
    return Draft(facts.finished(corpus), entities)
