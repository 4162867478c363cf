"""Large tables and data frames that are read into memory whole, which lets them stay in Arrow's columns.

Each function gives None where the source must be read row by row, as it must be for any fault to be reported.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from recwiz_tok.files.arrow_columns import true_at
from recwiz_tok.files.cells import find_columns
from recwiz_tok.files.json_values import BAD_JSON, check_depths, to_json
from recwiz_tok.files.tables import Table
from recwiz_tok.files.whole_columns import as_column, whole_columns
from recwiz_tok.readers.blocks import Block, collector_paused
from recwiz_tok.readers.containers import frame_values, memory_records, with_named_index
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.formats import inspired
from recwiz_tok.readers.formats.table import other_columns, read_table, table_layout
from recwiz_tok.readers.formats.table_columns import read_columns
from recwiz_tok.readers.layout import FileLayout
from recwiz_tok.readers.options import ReadOptions

# A smaller frame takes no time either way. Its format is recognised from this many rows.
_FEW_ROWS = 100


def file_draft(path: Path, table: Table, options: ReadOptions) -> Draft | None:
    layout = inspired.detect_table(table_layout(path, table, options))
    if layout.read is not read_table or not (columns := whole_columns(path, table, options.encoding)):
        return None
    import pyarrow.compute as pc

    # The rows drop the spaces before a cell unless it is quoted, which the columns no longer show.
    kept_as_written = [*other_columns(layout).values()] if table.delimiter not in ("", "\t") else []
    if any(len(true_at(pc.starts_with(columns[at], " "))) for at in kept_as_written):
        return None
    return _draft(columns, layout, keeps_blank_rows=False)


def frame_draft(source: Any, options: ReadOptions) -> Draft | None:
    """For a pandas frame or an Arrow table."""
    is_arrow = hasattr(source, "column_names") and hasattr(source, "to_pylist")
    if not (is_arrow or hasattr(source, "itertuples")) or len(source) <= _FEW_ROWS:
        return None
    import pyarrow

    source = source if is_arrow else with_named_index(source)
    header = list(source.column_names if is_arrow else source.columns)
    if not all(isinstance(name, str) for name in header) or len(set(header)) < len(header):
        return None
    try:
        first_rows = source.slice(0, _FEW_ROWS) if is_arrow else source.iloc[:_FEW_ROWS]
        if memory_records(first_rows, "", options).layout.read is not read_table:
            return None
        columns = list(map(as_column, source.columns)) if is_arrow else [_frame_column(source[name]) for name in header]
        table = Table(header, find_columns(header, options.columns), iter(()), "record", float)
        return _draft(columns, table_layout("", table, options), keeps_blank_rows=True)
    except (*BAD_JSON, pyarrow.ArrowException):
        return None


def _frame_column(series: Any) -> Any:
    import pandas
    import pyarrow

    values = series.cat.categories if isinstance(series.dtype, pandas.CategoricalDtype) else series
    is_text = pandas.api.types.infer_dtype(values) == "string"
    return as_column(pyarrow.array(series, from_pandas=True)) if is_text else frame_values(series).tolist()


@collector_paused()
def _draft(columns: Sequence[Any], layout: FileLayout, *, keeps_blank_rows: bool) -> Draft | None:
    def read_records(records: list[bytes], layout: FileLayout) -> list[Draft]:
        return Block("", layout, "", records, range(len(records))).drafts()

    try:
        columns = [_as_json_values(column) if isinstance(column, list) else column for column in columns]
        if any(_is_mixed(columns[layout.keys[job]]) for job in ("dialogue", "role") if job in layout.keys):
            return None
        return read_columns(columns, layout, read_records, keeps_blank_rows=keeps_blank_rows)
    except BAD_JSON:
        return None


def _as_json_values(cells: list[Any]) -> list[Any]:
    """As the rows' cells are once they have been written to a record."""
    written = to_json([[cells]])
    check_depths([written])
    return msgspec.json.decode(written)[0][0]


def _is_mixed(column: Any) -> bool:
    """Whether equal cells may differ, as 1 and True do, or cells cannot be compared at all."""
    return isinstance(column, list) and not set(map(type, column)) <= {str, int, float, type(None)}
