"""Windows on a flat array, as a padded matrix. This is the inner loop of every batch."""

from functools import lru_cache
from typing import Any

import numpy as np

from recwiz_tok.ragged import Array, Frame
from recwiz_tok.tensors.outputs import Output


def narrow(values: Array, *others: int | None) -> Array:
    """Integers in the smallest type that also holds `others`; fractions as float32."""
    if values.dtype.kind == "f":
        return values.astype(np.float32, copy=False)
    extremes = [int(values.min(initial=0)), int(values.max(initial=0)), *(other or 0 for other in others)]
    low, high = min(extremes), max(extremes)
    types = (np.uint8, np.uint16, np.int32) if low >= 0 else (np.int8, np.int16, np.int32)
    fitting = (dtype for dtype in types if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)
    return values.astype(next(fitting, np.int64), copy=False)


def _every_window(values: Array, width: int) -> Array:
    """Each run of `width` values as one opaque element, so that a gather copies a row at a time."""
    size = values.itemsize
    return np.ndarray((len(values) - width + 1,), f"V{width * size}", values, 0, (size,))


@lru_cache(64)
def _mask_rows(width: int, left: bool, dtype: Any) -> Array:
    """Element `n` is the mask of a row of `n` tokens."""
    rows = _every_window(np.repeat(np.array([not left, left], dtype), width), width)
    return rows if left else rows[::-1]


def pad_windows(
    values: Array, starts: Array, lengths: Array, frame: Frame, output: Output
) -> tuple[Array, Array, Array]:
    """Frame and pad `values[start:start + length]` for each row: the matrix, its 0/1 mask, and the row sizes."""
    before, after = frame.before, frame.after
    sizes = lengths + (len(before) + len(after)) if before or after else lengths
    rows = len(sizes)
    width = output.width_for(int(sizes[sizes.argmax()]) if rows else 0)
    if not width or not rows:
        empty = np.zeros((rows, width), values.dtype)
        return empty, empty, sizes

    # Copy a full-width run around each window, then overwrite what lies outside it.
    origins = starts + (lengths + (len(after) - width)) if output.left else starts - len(before) if before else starts
    # On short arrays, argmax costs a third of max.
    lead = max(-int(origins[origins.argmin()]), 0)
    tail = max(int(origins[origins.argmax()]) + width - len(values), 0)
    if lead or tail:
        roomy = np.empty(lead + len(values) + tail, values.dtype)
        roomy[lead : lead + len(values)] = values
        values, origins = roomy, origins + lead
    matrix = _every_window(values, width)[origins].view(values.dtype).reshape(rows, width)
    mask = _mask_rows(width, output.left, values.dtype)[sizes].view(values.dtype).reshape(rows, width)
    if values.dtype.kind == "f":
        matrix[mask == 0] = output.pad or 0
    elif pad := output.pad:
        matrix ^= pad
        matrix *= mask
        matrix ^= pad
    else:
        matrix *= mask

    if before or after:
        flat, row_starts = matrix.reshape(-1), np.arange(0, rows * width, width)
        first = row_starts + (width - sizes) if output.left else row_starts
        for place, token in enumerate(before):
            flat[first + place if place else first] = token
        end = first + sizes
        for place, token in enumerate(after, -len(after)):
            flat[end + place] = token
    return matrix, mask, sizes
