"""Tables with a row for each message."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.messages import THINK, thought_and_speech
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_id, cell_list, cell_text, is_missing, missing_column, plain_name
from recwiz_tok.files.delimited import TableRow
from recwiz_tok.files.tables import Table, is_blank
from recwiz_tok.readers.builder import DraftBuilder, RowError, labels_of, role_of
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.layout import FileLayout, Record
from recwiz_tok.readers.locate import locate
from recwiz_tok.readers.log_facts import feedback_in, is_feedback_key
from recwiz_tok.readers.log_record import FactReader
from recwiz_tok.readers.log_spellings import messages_of
from recwiz_tok.readers.options import ReadOptions, column_option
from recwiz_tok.readers.order import DisorderError, MessageOrder, OrderCells
from recwiz_tok.readers.row_groups import RowGroups

_ROWS = msgspec.json.Decoder(list[tuple[int, list[Any], str | None]])
_NEEDED = {"role": "the speaker", "text": "the text", "dialogue": "the dialogue's id"}
LABEL_JOBS = ("items", "entities", "item_ids")
_NUMBERS_IN_A_ROW = re.compile(r"\d++(?:[, ]++\d++)++")
# These columns describe the dialogue, and each turn keeps its own cells of them too.
_FACTS = ("user", "time")
_LOG_COLUMNS = {plain_name(key): key for key in ("tool_calls", "tool_call_id", "reasoning_content")}


def check_columns(source: object, table: Table, options: ReadOptions) -> None:
    # With no other column that could be the dialogue's id, the table is one dialogue.
    alone = "dialogue" not in table.columns and len(table.columns.keys() - _FACTS) == sum(map(bool, table.header))
    named = {field: repr(name) for field, name in options.named_columns.items()}
    for field, what in (_NEEDED | named).items():
        if field not in table.columns and (field != "dialogue" or not alone or field in named):
            raise missing_column(source, table.header, what, column_option(field))


def table_layout(source: object, table: Table, options: ReadOptions) -> FileLayout:
    """As far as the header shows it."""
    check_columns(source, table, options)
    return FileLayout(read_table, options, table.columns, table.header, order=MessageOrder.of(table.header, options))


def dialogue_records(source: object, table: Table, options: ReadOptions) -> tuple[FileLayout, Iterator[Record]]:
    """Each dialogue's rows as one record, in order of first row."""
    check_columns(source, table, options)
    # JSON rows have shown all their keys only once they have been read.
    groups, layout = RowGroups(source, table), table_layout(source, table, options)
    if table.joins and not (options.keep_order or layout.order.turn):
        groups.check_joins()
    return fitted(layout, groups.speakers, (record for _, record, _ in groups)), groups.last_loop()


def fitted(layout: FileLayout, speakers: Iterable[str], records: Iterable[bytes]) -> FileLayout:
    """With what a table's speakers and first dialogues show."""
    options = layout.options
    roles = {options.roles.get(speaker.strip().casefold()) for speaker in speakers}
    if "assistant" not in roles and "system" in roles:
        options = replace(options, assistant_roles=(*options.assistant_roles, "system"))
    dialogues = (_spoken(_rows_in(record, layout), layout) for record in records)
    order = layout.order.fitted(_order_cells(rows, layout) for rows in dialogues if rows)
    return replace(layout, options=options, order=order)


def _rows_in(record: bytes, layout: FileLayout) -> list[tuple[int, list[Any], str | None]]:
    rows, width = _ROWS.decode(record), len(layout.header)
    # JSON rows are short if they came before some key was first used.
    for _, cells, _ in rows if rows and len(rows[0][1]) < width else ():
        cells += [None] * (width - len(cells))
    return rows


def _spoken(rows: Sequence[TableRow], layout: FileLayout) -> list[TableRow]:
    role, text = layout.keys["role"], layout.keys["text"]
    return [row for row in rows if not row[2] and not is_blank((row[1][role], row[1][text]))]


def _order_cells(rows: Sequence[TableRow], layout: FileLayout) -> OrderCells:
    places = {name: layout.header.index(name) for name in layout.order.columns}
    return {name: [cells[at] for _, cells, _ in rows] for name, at in places.items()}


def read_rows(records: Sequence[bytes], layout: FileLayout, say: Callable[..., dict[str, Any] | None]) -> Draft:
    """`say(builder, cells)` adds a row's message, and returns what the row knows about the whole dialogue."""
    builder, key_column, is_ordered = DraftBuilder(layout.options), layout.keys.get("dialogue"), layout.order.columns
    for record in records:
        written = _rows_in(record, layout)
        for line, _, problem in written:
            if problem:
                raise RowError(problem, line)
        rows, key, info = _spoken(written, layout), None, None
        if len(rows) < len(written):
            builder.notes["rows with no speaker or text"] += len(written) - len(rows)
        if not rows:
            continue
        line = rows[0][0]
        try:
            if key_column is not None and not (key := cell_id(rows[0][1][key_column])):
                raise InputError(f"{layout.header[key_column]!r} is empty; every row needs its dialogue's id")
            if is_ordered and (places := layout.order.arranged(_order_cells(rows, layout))):
                rows = [rows[place] for place in places]
            for line, cells, _ in rows:  # noqa: B007
                info = say(builder, cells)
        except InputError as error:
            raise RowError(str(error), rows[error.place][0] if isinstance(error, DisorderError) else line) from None
        builder.end(key, info)
    return builder.draft()


def other_columns(layout: FileLayout) -> dict[str, int]:
    """Those that are neither speech, labels nor the dialogue's id or order."""
    facts, jobs = FactReader(layout.options), dict(layout.keys)
    if layout.order.turn is None:
        jobs.pop("turn", None)
    taken = {at for job, at in jobs.items() if job in ("role", "text") or not facts.is_fact(layout.header[at])}
    return {name: at for at, name in enumerate(layout.header) if name and at not in taken}


def is_log_column(name: str) -> bool:
    """Whether a column holds tool calls, reasoning or feedback."""
    return plain_name(name) in _LOG_COLUMNS or is_feedback_key(name)


def row_labels(text: str, item_cell: Any, entity_cell: Any, id_cell: Any) -> list[tuple[Entity, str]]:
    """From a row's cells in `LABEL_JOBS`: each entity, and the words to look for."""
    items, entities, ids = ([] if cell is None else cell_list(cell, text) for cell in (item_cell, entity_cell, id_cell))
    labels, ids = labels_of(items, entities), list(map(cell_id, ids))
    if isinstance(id_cell, str) and _NUMBERS_IN_A_ROW.fullmatch(id_cell):
        raise InputError(
            f"{id_cell[:40]!r} may be one item id or several; separate ids with ';', or write a list of JSON strings"
        )
    if items and len(ids) == len(items):
        labels[: len(ids)] = [(e._replace(id=key), words) for (e, words), key in zip(labels, ids, strict=False)]
    elif items and ids:
        raise InputError(f"the row has {len(items)} item names but {len(ids)} item ids")
    else:
        labels += [(Entity("", key), "") for key in ids]
    return labels


def read_table(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Columns with no job of their own go into each turn's `info`."""
    columns, others = layout.keys, other_columns(layout)
    label_columns = [columns.get(job) for job in LABEL_JOBS]
    labelled = label_columns != [None] * 3
    log_columns = {name: key for name in others if (key := _LOG_COLUMNS.get(plain_name(name)))}
    has_feedback = any(map(is_feedback_key, others))

    def say(builder: DraftBuilder, cells: list[Any]) -> None:
        text = cell_text(cells[columns["text"]]).strip()
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        labels = row_labels(text, *[None if at is None else cells[at] for at in label_columns]) if labelled else []
        speaker = cell_text(cells[columns["role"]])
        values = {name: cells[at] for name, at in others.items() if cells[at] not in (None, "")}
        logged = {key: cell for name, key in log_columns.items() if not is_missing(cell := values.pop(name, None))}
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
    return Draft(FactReader(layout.options).finished(corpus), entities)
