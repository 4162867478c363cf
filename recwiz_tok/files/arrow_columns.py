"""Small steps between Arrow, NumPy and lists. Arrow's own constructors would import pandas, which is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recwiz_tok.ragged import Array, lengths_of, offsets_of


def arrow_numbers(numbers: Array) -> Any:
    import pyarrow

    buffer = pyarrow.py_buffer(np.ascontiguousarray(numbers, np.int64))
    return pyarrow.Array.from_buffers(pyarrow.int64(), len(numbers), [None, buffer])


def arrow_texts(texts: Sequence[str]) -> Any:
    import pyarrow

    encoded = list(map(str.encode, texts))
    offsets, data = pyarrow.py_buffer(offsets_of(lengths_of(encoded))), pyarrow.py_buffer(b"".join(encoded))
    return pyarrow.LargeStringArray.from_buffers(len(texts), offsets, data)


def text_bytes(column: Any) -> tuple[Array, Array]:
    """A column of text as its UTF-8 bytes, and each cell's offset in them."""
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, np.int64)[column.offset : column.offset + len(column) + 1]
    return np.frombuffer(data or b"", np.uint8), bounds


def true_at(mask: Any) -> Array:
    """The places at which an Arrow mask is true."""
    import pyarrow.compute as pc

    return np.from_dlpack(pc.indices_nonzero(mask)).astype(np.int64)


def taken(column: Any, rows: Array) -> Any:
    """Some cells of a column, which is an Arrow array or a list."""
    return (
        list(map(column.__getitem__, rows.tolist())) if isinstance(column, list) else column.take(arrow_numbers(rows))
    )


def listed(column: Any) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def distinct(column: Any) -> tuple[list[Any], Array]:
    """A column's distinct cells in order of first use, and each cell's place among them."""
    if isinstance(column, list):
        places = {cell: place for place, cell in enumerate(dict.fromkeys(column))}
        return list(places), np.fromiter(map(places.__getitem__, column), np.int64, len(column))
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)
