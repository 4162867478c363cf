"""Blocks as Arrow tables of unpadded rows, for `datasets`, Parquet and Ray."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from recwiz_tok.files.json_values import to_json
from recwiz_tok.prepared.origins import Origin
from recwiz_tok.ragged import Array, offsets_of
from recwiz_tok.tensors.batch import Padded, cutter

_MESSAGES = pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())]))


def _lists(values: Any, lengths: Array) -> Any:
    return pa.ListArray.from_arrays(pa.array(offsets_of(lengths), pa.int32()), values)


def _nested(rows: list[Array], like: Array) -> Any:
    values = pa.array(np.concatenate([like.ravel()[:0], *(row.ravel() for row in rows)]))
    shapes = np.array([row.shape for row in rows], np.int64).reshape(len(rows), like.ndim - 1)
    for axis in reversed(range(shapes.shape[1])):
        values = _lists(values, np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)))
    return values


def _values(rows: list[Any], role: str, has_logs: bool) -> Any:
    """Calls and tools differ in their keys. A struct would give each all the others' keys, so they stay JSON."""
    if role != "tools" and not (role == "messages" and has_logs):
        return pa.array(rows, {"messages": _MESSAGES, "text": pa.string()}.get(role))
    texts = pa.array([to_json(value) for row in rows for value in row or ()], pa.string())
    offsets = pa.array(offsets_of([len(row or ()) for row in rows]), pa.int32())
    is_null = pa.array([row is None for row in rows], pa.bool_())
    return pa.ListArray.from_arrays(offsets, pa.ExtensionArray.from_storage(pa.json_(), texts), mask=is_null)


def to_table(blocks: Mapping[str, Padded], rows: int, *, has_logs: bool) -> Any:
    columns = {}
    for key, (array, sizes, output) in blocks.items():
        wide = np.float32 if array.dtype.kind == "f" else np.int64
        if array.dtype == object:
            columns[key] = _values(array.tolist(), output.role, has_logs)
        elif sizes is None:
            columns[key] = pa.array(array.astype(wide))
        elif array.ndim == 2 and not output.hot:
            widths = output.widths_for(sizes[:, 0])
            inside = np.arange(array.shape[1]) < widths[:, None]
            columns[key] = _lists(pa.array(array[inside[:, ::-1] if output.left else inside].astype(wide)), widths)
        else:
            needed = {name: blocks[name] for name in (key, output.follows, output.masks_for) if name and name in blocks}
            like = cutter(needed, (0, 0), np.asarray, nested=False)(0)[key]
            cut = cutter(needed, range(rows + 1), np.asarray, nested=False)
            columns[key] = _nested([cut(row)[key][0] for row in range(rows)], like)
    return pa.table(columns)


def with_origins(table: Any, origins: Sequence[Origin]) -> Any:
    table = table.append_column("dialogue_id", pa.array([str(dialogue) for dialogue, _ in origins], pa.string()))
    return table.append_column("turn", pa.array([turn for _, turn in origins], pa.int64()))
