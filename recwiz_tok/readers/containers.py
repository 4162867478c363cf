"""From any source to a stream of records, one for each dialogue, and the layout that reads them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from recwiz_tok.data.markup import SEP
from recwiz_tok.errors import InputError
from recwiz_tok.files import limits
from recwiz_tok.files.cells import find_columns
from recwiz_tok.files.json_values import (
    BAD_JSON,
    JSON_SUFFIXES,
    LINES_SUFFIXES,
    array_elements,
    cause_of,
    check_depth,
    looks_like_json,
    parse_json,
    to_json,
)
from recwiz_tok.files.tables import Table, binary_kind, keys_of, open_table, table_of_records
from recwiz_tok.files.text import Lines, iter_chunks, read_document, read_head, suffix_of
from recwiz_tok.files.written_lists import printed_records, written_list
from recwiz_tok.readers.formats import inspired, tagged
from recwiz_tok.readers.formats.table import check_columns, dialogue_records
from recwiz_tok.readers.layout import FileLayout, Record
from recwiz_tok.readers.options import ReadOptions
from recwiz_tok.readers.recognise import recognise
from recwiz_tok.readers.registry import FORMATS, own_format

_SAMPLES = 50
# Of JSON rows, this many must show the columns that are needed.
_HEADER_RECORDS = 1_000
_SAMPLE_BYTES = 2**20


class RecordStream(NamedTuple):
    """`stream` is None for a file of JSON lines, which can be cut into blocks without a look at its records."""

    layout: FileLayout
    unit: str
    stream: Iterator[Record] | None


def file_records(path: Path, options: ReadOptions) -> RecordStream:
    return records_of(path, open_file(path, options), options)


def records_of(path: Path, opened: RecordStream | Table, options: ReadOptions) -> RecordStream:
    return _message_rows(path, opened, options) if isinstance(opened, Table) else opened


def open_file(path: Path, options: ReadOptions) -> RecordStream | Table:
    """A table with a row for each message is given as it is, since grouping its rows takes a pass of its own."""
    if own := own_format(path, options.format):
        return memory_records(own.read(path), str(path), replace(options, format=None))
    if not binary_kind(path):
        head = read_head(path, options.encoding)
        if not head.strip():
            return RecordStream(FileLayout(tagged.read, options), "line", iter(()))
        if looks_like_json(head) or suffix_of(path) in JSON_SUFFIXES:
            return _json_file(path, head, options)
        sample = head[:_SAMPLE_BYTES].decode(errors="replace")
        if _is_tagged_text(path, sample, options):
            lines = Lines(path, options.encoding)
            dialogues = tagged.text_records(lines, SEP in sample, options)
            return RecordStream(
                FileLayout(tagged.read, options), "line", ((line, data, lines.done) for line, data in dialogues)
            )
    return _table(path, open_table(path, options.columns, options.encoding, options.sheet), options)


def _is_tagged_text(path: Path, sample: str, options: ReadOptions) -> bool:
    if options.format != "tagged" and (options.format or not tagged.is_tagged(sample.splitlines(), options)):
        return False
    # A table's cells may hold tags too. Its header tells it apart.
    columns = open_table(path, options.columns, options.encoding).columns.keys() - {"user", "time"}
    return len(columns) < (1 if suffix_of(path) in (".csv", ".tsv") else 2)


def memory_records(source: Any, name: str, options: ReadOptions) -> RecordStream:
    """A data frame, an Arrow table, a `datasets.Dataset`, or any iterable of records."""
    if hasattr(source, "to_pylist"):
        source = source.to_pylist()
    elif hasattr(source, "iter_rows"):
        source = source.iter_rows(named=True)
    elif hasattr(source, "itertuples"):
        source = frame_values(with_named_index(source)).to_dict("records")
    elif isinstance(source, Mapping | bytes | os.PathLike) or not isinstance(source, Iterable):
        raise InputError(
            f"cannot read dialogues from a {type(source).__name__}; give a path, a data frame, "
            "one split of a data set, or a list of records"
        )

    def encoded() -> Iterator[Record]:
        for number, record in enumerate(source, 1):
            try:
                yield number, to_json(record), 0
            except InputError as error:
                raise InputError(f"{name}, record {number}: {error}") from None

    return _json_records(name, encoded(), "record", options)


def with_named_index(frame: Any) -> Any:
    """A pandas frame with its index as columns, if that has a name."""
    return frame.reset_index() if any(frame.index.names) else frame


def frame_values(frame: Any) -> Any:
    """A pandas frame or series of Python objects, with None for what is missing."""
    return frame.astype(object).where(frame.notna(), None)


def _decoded(record: bytes) -> Any:
    """The record's value, or the error that it gives."""
    try:
        if len(record) > limits.MAX_JSON_DEPTH and record.count(b"[") + record.count(b"{") > limits.MAX_JSON_DEPTH:
            check_depth(record)
        return msgspec.json.decode(record)
    except BAD_JSON as error:
        return InputError(cause_of(error))


def _json_file(path: Path, head: bytes, options: ReadOptions) -> RecordStream:
    first, *rest = head.strip().splitlines()
    if rest and first.strip().strip(b"[{ "):
        by_line = suffix_of(path) in LINES_SUFFIXES or not isinstance(_decoded(first), InputError)
    else:
        by_line = not rest and not first.startswith(b"[") and suffix_of(path) != ".json"
    if by_line:
        lines = (
            (number, line, chunk.done)
            for chunk in iter_chunks(path, options.encoding)
            for number, line in enumerate(chunk.data.splitlines(), chunk.line)
            if line.strip()
        )
        return _json_records(path, lines, "line", options, cut_at_lines=True)

    document = read_document(path, options.encoding)
    if document.lstrip().startswith(b"["):
        elements = array_elements(document, path)
        opening = list(islice(elements, 1))
        # A file of JSON lines that has one line, when that dialogue is itself a list.
        sample = _decoded(opening[0][1]) if opening else None
        is_message = isinstance(sample, dict) and _is_message(sample, options, "dialogue")
        if is_message or (isinstance(sample, str) and suffix_of(path) in LINES_SUFFIXES):
            return _json_records(path, iter([(1, document, 1)]), "line", options)
        if not rest:
            # All on one line, where a line number would not help.
            numbered = ((number, *element[1:]) for number, element in enumerate(chain(opening, elements), 1))
            return _json_records(path, numbered, "record", options)
        return _json_records(path, chain(opening, elements), "line", options)
    members = parse_json(document, path, dict[str, msgspec.Raw])
    lists = [raw for raw in map(bytes, members.values()) if raw.startswith(b"[")]
    if len(lists) == 1 and (inner := parse_json(lists[0], path, list[msgspec.Raw])):
        # An export that wraps its records, as in {"data": [...]}.
        sample = _decoded(bytes(inner[0]))
        if isinstance(sample, dict) and not _is_message(sample, options, "dialogue") and "movieMentions" not in members:
            above = document.count(b"\n", 0, document.index(lists[0]))
            elements = ((line + above, record, done) for line, record, done in array_elements(lists[0], path))
            return _json_records(path, elements, "line", options)
    return _json_records(path, iter([(1, document, 1)]), "line", options)


def _is_message(record: dict[str, Any], options: ReadOptions, without: str = "messages") -> bool:
    found = find_columns(record, options.columns)
    return "role" in found and "text" in found and without not in found


def _json_records(
    source: object, records: Iterator[Record], unit: str, options: ReadOptions, cut_at_lines: bool = False
) -> RecordStream:
    head, size = [], 0
    for record in records:
        head.append(record)
        if len(head) == _SAMPLES or (size := size + len(record[1])) > _SAMPLE_BYTES:
            break
    records = chain(head, records)
    samples = [_decoded(record[1]) for record in head]
    if not head:
        return RecordStream(FileLayout(tagged.read, options), unit, records)
    if layout := recognise(samples, options, source):
        if layout.group:
            return RecordStream(layout, unit, layout.group(records))
        return RecordStream(layout, unit, None if cut_at_lines else records)
    objects = [sample for sample in samples if isinstance(sample, dict)]
    if isinstance(samples[0], InputError) and not (options.skip_bad and objects):
        raise InputError(f"{source}, {unit} {head[0][0]}: {samples[0]}")
    found = find_columns(objects[0], options.columns) if objects else {}
    if options.format not in (None, "table", "inspired") or not found.keys() & {"role", "text"}:
        raise _unrecognised(source, options)
    decoded = ((number, _decoded(record)) for number, record, _ in records)
    first = list(islice(decoded, _HEADER_RECORDS))
    table = table_of_records(chain(first, decoded), options.columns, unit, keys_of(record for _, record in first))
    return _message_rows(source, table, options)


def _unrecognised(source: object, options: ReadOptions) -> InputError:
    if options.format:
        return InputError(f"{source} is not in the {options.format} format; leave the format out to have it recognised")
    return InputError(f"{source} holds no dialogues in a known format ({', '.join(FORMATS)})")


def _message_rows(source: object, table: Table, options: ReadOptions) -> RecordStream:
    layout, records = dialogue_records(source, table, options)
    return RecordStream(inspired.detect_table(layout), table.unit, records)


def _table(path: Path, table: Table, options: ReadOptions) -> RecordStream | Table:
    if "role" in table.columns and "text" in table.columns:
        if options.format not in (None, "table", "inspired"):
            raise _unrecognised(path, options)
        return table

    def dialogues() -> Iterator[Record]:
        """A row for each dialogue. In CSV, its messages are JSON within a cell."""
        for number, cells, problem in table.rows:
            if problem and not options.skip_bad:
                raise InputError(f"{path}, {table.unit} {number}: {problem}")
            record = dict(zip(table.header, cells, strict=True))
            for key, cell in record.items():
                if isinstance(cell, str) and cell.startswith(("[{", '["', '{"', "['")):
                    record[key] = _written_value(cell)
            yield number, b"null" if problem else to_json(record), table.done()

    try:
        return _json_records(path, dialogues(), table.unit, options)
    except InputError:
        # Most tables have a row for each message, so a missing column is the likeliest cause.
        if "messages" not in table.columns and options.format in (None, "table", "inspired"):
            check_columns(path, table, options)
        raise


def _written_value(cell: str) -> Any:
    """What a cell holds as JSON, or as pandas prints a list of turns; else the cell."""
    if not isinstance(value := _decoded(cell.encode()), InputError):
        return value
    try:
        return (printed_records(cell) if cell.startswith("[{") else written_list(cell)) or cell
    except InputError:
        return cell
