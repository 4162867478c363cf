"""A large, regular table read by Arrow in one go. Any other file goes row by row, where the messages are."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.files.arrow_columns import arrow_texts
from recwiz_tok.files.cells import MISSING_MARKS
from recwiz_tok.files.delimited import quoting_is_beyond_doubt
from recwiz_tok.files.tables import Table, binary_kind, with_text_types
from recwiz_tok.files.text import Lines, check_growth, read_document
from recwiz_tok.ragged import Array

# Below this, reading the rows costs less than importing Arrow does.
_LARGE_BYTES = 2**19
_QUOTE, _FEED, _RETURN = b'"\n\r'


def whole_columns(path: Path, table: Table, encoding: str) -> list[Any] | None:
    """The columns that `table.rows` would give, or None. Text is an Arrow array; other values are a list.

    Unlike the rows, they keep blank rows and the spaces before a cell.
    """
    kind = binary_kind(path)
    if kind == "xlsx" or path.stat().st_size < _LARGE_BYTES:
        return None
    import pyarrow

    try:
        whole = _parquet(path) if kind else _delimited(Lines(path, encoding), table)
    except (pyarrow.ArrowException, UnicodeError, csv.Error, InputError, OSError):
        return None
    return None if whole is None else list(map(as_column, whole.columns))


def as_column(column: Any) -> Any:
    """An Arrow column as one array if it holds text, and otherwise as a list."""
    import pyarrow

    kind = column.type.value_type if pyarrow.types.is_dictionary(column.type) else column.type
    if kind not in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view()):
        return column.to_pylist()
    column = column.cast(pyarrow.large_string())
    return column.combine_chunks() if isinstance(column, pyarrow.ChunkedArray) else column


def filled(column: Any) -> Any:
    """An Arrow column of text without the spaces round its cells, and with null where `is_missing` holds."""
    import pyarrow.compute as pc

    column = pc.utf8_trim_whitespace(column)
    is_empty = pc.is_in(column, arrow_texts(["", *MISSING_MARKS]).cast(column.type))
    return pc.if_else(is_empty, None, column) if pc.any(is_empty).as_py() else column


def _parquet(path: Path) -> Any:
    import pyarrow.parquet

    batches, unpacked = [], 0
    with pyarrow.parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(4096):
            check_growth(path, path.stat().st_size, unpacked := unpacked + batch.nbytes)
            batches.append(batch)
        return with_text_types(pyarrow.Table.from_batches(batches, file.schema_arrow))


def _delimited(lines: Lines, table: Table) -> Any:
    import pyarrow.csv

    data, delimiter, width = read_document(lines.path, lines.encoding), table.delimiter, len(table.header)
    # The lines down to the header, and one more, which shows that those are whole.
    above = io.StringIO(data[: 2**16].decode(errors="surrogateescape"), newline="").readlines()[: table.header_line + 1]
    if len(above) <= table.header_line or any(line.count('"') % 2 for line in above[:-1]):
        return None
    body = np.frombuffer(data, np.uint8)[len("".join(above[:-1]).encode()) :]
    quotes = np.flatnonzero(body == _QUOTE) if b'"' in data else np.zeros(0, np.int64)
    edges = np.isin(np.arange(256), [ord(delimiter), _FEED, _RETURN])
    # In TSV, quotes of which none opens a cell are text.
    is_quoted = bool(len(quotes)) and (delimiter != "\t" or quotes[0] == 0 or bool(edges[body[quotes - 1]].any()))
    if is_quoted and not _surround_cells(quotes, body, edges):
        return None
    long_rows = list(_rows_of_several_lines(quotes, body, b"\r" in data)) if is_quoted else []
    if is_quoted and not quoting_is_beyond_doubt(lines, delimiter, width, long_rows):
        return None
    names = list(map(str, range(width)))
    whole = pyarrow.csv.read_csv(
        pyarrow.BufferReader(pyarrow.py_buffer(body)),
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=is_quoted and '"', newlines_in_values=bool(long_rows)),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
    )
    return None if not any(table.header) or _may_repeat_its_header(whole, table.header) else whole


def _surround_cells(quotes: Array, body: Array, edges: Array) -> bool:
    """Whether every quote opens a cell, closes one, or is one of a doubled pair inside one."""
    opening, closing = quotes[::2], quotes[1::2]
    allowed = edges | (np.arange(256) == _QUOTE)
    before, after = body[opening[opening > 0] - 1], body[closing[closing < len(body) - 1] + 1]
    return len(opening) == len(closing) and bool(allowed[before].all() and allowed[after].all())


def _rows_of_several_lines(quotes: Array, body: Array, has_returns: bool) -> Iterator[str]:
    ends = np.flatnonzero((body == _FEED) | (body == _RETURN) if has_returns else body == _FEED)
    before_quote = np.searchsorted(ends, quotes)
    inside = before_quote[::2] < before_quote[1::2]
    if inside.any():
        bounds = np.concatenate([[0], ends[np.searchsorted(quotes, ends) % 2 == 0] + 1, [len(body)]])
        for row in np.unique(np.searchsorted(bounds, quotes[::2][inside], "right")).tolist():
            yield body[bounds[row - 1] : bounds[row]].tobytes().decode()


def _may_repeat_its_header(whole: Any, header: list[str]) -> bool:
    """Files that were joined end to end do. Any column shows it, so the narrowest is searched."""
    import pyarrow.compute as pc

    column = min((column for column, name in zip(whole.columns, header, strict=True) if name), key=lambda c: c.nbytes)
    cells = pc.utf8_lower(pc.utf8_trim(column, ' \t"\ufeff'))
    return bool(pc.any(pc.is_in(cells, arrow_texts([name.lower() for name in header if name]))).as_py())
