"""A large, regular table read by Arrow in one go. Any other file goes row by row, where the messages are."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from recwiz_tok.files.cells import _MISSING
from recwiz_tok.files.tables import Table, binary_kind
from recwiz_tok.files.text import check_growth, read_document

# Below this, reading the rows costs less than importing Arrow does.
_LARGE_BYTES = 2**19


def whole_columns(path: Path, table: Table, encoding: str) -> list[Any] | None:
    """The columns that `table.rows` would give, or None. Text is an Arrow array; other values are a list."""
    kind = binary_kind(path)
    if kind == "xlsx" or path.stat().st_size < _LARGE_BYTES:
        return None
    import pyarrow

    try:
        whole = _parquet(path) if kind else _delimited(read_document(path, encoding), table)
    except (pyarrow.ArrowException, UnicodeError, csv.Error):
        return None
    is_text = (pyarrow.string(), pyarrow.large_string())
    return whole and [
        column.cast(pyarrow.large_string()).combine_chunks() if column.type in is_text else column.to_pylist()
        for column in whole.columns
    ]


def filled(column: Any) -> Any:
    """An Arrow column of text without the spaces round its cells, and with null where `is_missing` holds."""
    import pyarrow
    import pyarrow.compute as pc

    column = pc.utf8_trim_whitespace(column)
    is_empty = pc.is_in(column, pyarrow.array(["", *_MISSING], column.type))
    return pc.if_else(is_empty, None, column) if pc.any(is_empty).as_py() else column


def _parquet(path: Path) -> Any:
    import pyarrow.parquet

    batches, unpacked = [], 0
    with pyarrow.parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(4096):
            check_growth(path, path.stat().st_size, unpacked := unpacked + batch.nbytes)
            batches.append(batch)
        return pyarrow.Table.from_batches(batches, file.schema_arrow)


def _has_plain_quotes(data: bytes, delimiter: str) -> bool:
    """Whether each quote has only one reading: in CSV round a cell of one line, and elsewhere inside a cell."""
    codes = np.frombuffer(data, np.uint8)
    quotes, edges = np.flatnonzero(codes == ord('"')), list(f'{delimiter}\r\n"'.encode())
    before, after = codes[(quotes - 1).clip(0)], codes[(quotes + 1).clip(max=len(codes) - 1)]
    if delimiter not in ",;":
        return not np.isin(before, [*edges, ord(" ")]).any()
    ends = np.flatnonzero(codes <= ord("\r"))
    lines = ends[np.isin(codes[ends], list(b"\r\n"))].searchsorted(quotes)
    is_paired = np.array_equal(lines[::2], lines[1::2])
    return is_paired and bool(np.isin(before[::2], edges).all() and np.isin(after[1::2], edges).all())


def _delimited(data: bytes, table: Table) -> Any:
    import pyarrow.compute as pc
    import pyarrow.csv

    first = data[:100_000].splitlines()[0].decode()
    marks = [
        mark for mark in ",\t;|" if [c.strip() for c in next(csv.reader([first], delimiter=mark), [])] == table.header
    ]
    if len(marks) != 1:
        return None
    if b'"' in data and not _has_plain_quotes(data, marks[0]):
        return None
    names = list(map(str, range(len(table.header))))
    whole = pyarrow.csv.read_csv(
        pyarrow.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=1),
        pyarrow.csv.ParseOptions(delimiter=marks[0]),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
    )
    # Files that were joined end to end repeat their header.
    place = min(table.columns.values())
    words = pyarrow.array([name.lower() for name in table.header], pyarrow.large_string())
    repeats = pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(whole.column(place))), words)
    return None if pc.any(repeats).as_py() else whole
