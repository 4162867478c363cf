"""Many rows of each output, padded once in a narrow type, and the batches that are cut from them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.ragged import Array, Convert
from recwiz_tok.tensors.outputs import Output

# Joins the parts of a nested key, as a subclass's `mergeEncoding` may make.
NESTED = "/"


class Padded(NamedTuple):
    array: Array
    # [rows, padded axes]: how much of each axis a row fills. None if rows have one shape.
    sizes: Array | None
    output: Output


def _region(sizes: Sequence[int], output: Output, shape: Sequence[int]) -> tuple[Any, ...]:
    if output.left:
        return tuple(slice(full - size, None) for size, full in zip(sizes, shape, strict=False))
    return tuple(map(slice, sizes))


def merge(blocks: Sequence[Padded], places: Sequence[Array | slice], rows: int) -> Padded:
    """Blocks of one output as one, each block's rows going to its places."""
    first = blocks[0]
    shapes = [block.array.shape[1:] for block in blocks]
    shape = tuple(map(max, zip(*shapes, strict=True)))
    pad = first.output.pad or 0
    dtype = np.result_type(*{block.array.dtype for block in blocks})
    array = np.full((rows, *shape), pad if first.sizes is not None else 0, dtype)
    sizes = None if first.sizes is None else np.empty((rows, first.sizes.shape[1]), np.int64)
    for block, place, own in zip(blocks, places, shapes, strict=True):
        array[place, *_region(own, first.output, shape)] = block.array
        if sizes is not None and block.sizes is not None:
            sizes[place] = block.sizes
    return Padded(array, sizes, first.output)


def stack(rows: Sequence[Any], output: Output) -> Padded:
    """A block from separate rows: numbers, or lists or arrays of any depth."""
    arrays, trailing = [np.asarray(row) for row in rows], (2,) * output.holds_ranges
    filled = [array for array in arrays if array.size]
    if any(array.dtype.kind not in "biuf" for array in filled):
        return Padded(np.fromiter(rows, object, len(rows)), None, output)
    dtype = np.result_type(*{array.dtype for array in filled} or [np.int64])
    axes = max([array.ndim for array in arrays] + [1 + len(trailing)] * bool(trailing)) - len(trailing)
    if not axes:
        return Padded(np.array(rows, dtype), None, output)
    sizes = np.array([(array.shape + (0,) * axes)[:axes] for array in arrays])
    shape = sizes.max(axis=0).tolist()
    shape[0] = output.width_for(shape[0])
    block: Any = np.full((len(rows), *shape, *trailing), output.pad or 0, dtype)
    for row, (array, size) in enumerate(zip(arrays, sizes.tolist(), strict=True)):
        if array.size:
            block[row, *_region(size, output, shape)] = array
    return Padded(block, sizes, output)


def _windows(block: Padded, bounds: Sequence[int]) -> list[Any]:
    """For each batch, the index of its part of the block."""
    rows = list(map(slice, bounds[:-1], bounds[1:]))
    if block.sizes is None or not bounds[-1]:
        return rows
    output, shape = block.output, block.array.shape[1:]
    extents = np.maximum.reduceat(block.sizes[: bounds[-1]], bounds[:-1])
    extents[:, 0] = output.widths_for(extents[:, 0])
    if output.pad is None:
        narrowest = np.minimum.reduceat(block.sizes[: bounds[-1]], bounds[:-1])
        output.pad_value(needed=bool((narrowest != extents).any()))
    axes = zip(extents.T.tolist(), shape, strict=False)
    regions = [
        [slice(full - size, None) for size in sizes] if output.left else map(slice, sizes) for sizes, full in axes
    ]
    return list(zip(rows, *regions, strict=True))


def cutter(
    blocks: Mapping[str, Padded], bounds: Sequence[int], convert: Convert, *, nested: bool = True
) -> Callable[[int], dict[str, Any]]:
    """A function from a number to the batch between that row bound and the next.

    Each batch is as wide as its own longest row, and its integers are int64.
    """
    plain, special = [], []
    windows = {key: _windows(block, bounds) for key, block in blocks.items()}
    for key, (array, _, output) in blocks.items():
        if _moves(output, blocks) or output.hot or output.masks_for or array.dtype.kind not in "iu":
            special.append(key)
        else:
            plain.append((key, array, windows[key]))
    nested = nested and any(NESTED in key for key in blocks)

    def cut(number: int) -> dict[str, Any]:
        batch = {key: convert(array[at[number]].astype(np.int64)) for key, array, at in plain}
        for key in special:
            array = _finish(key, blocks, {name: at[number] for name, at in windows.items()})
            batch[key] = array.tolist() if array.dtype == object else convert(array)
        return nest(batch) if nested else batch

    return cut


def whole(blocks: Mapping[str, Padded], rows: int, convert: Convert) -> dict[str, Any]:
    """The blocks as one batch."""
    return cutter(blocks, (0, rows), convert)(0)


def _finish(key: str, blocks: Mapping[str, Padded], windows: Mapping[str, Any]) -> Array:
    array, output = blocks[key].array[windows[key]], blocks[key].output
    if output.hot:
        vectors = np.zeros((len(array), output.hot), np.float32)
        rows, columns = (array != output.pad).nonzero()
        vectors[rows, array[rows, columns]] = 1
        return vectors
    other = output.masks_for or _moves(output, blocks)
    if not other:
        return array.astype(np.float32) if array.dtype.kind == "f" else array.copy()
    width = blocks[other].array[windows[other]].shape[1]
    if output.masks_for:
        masks = np.zeros((len(array), width, *array.shape[1:]), np.float32)
        numbers, cells = array.ravel(), max(math.prod(array.shape[1:]), 1)
        marked = (numbers != 0).nonzero()[0]
        masks.reshape(-1)[(marked // cells * width + numbers[marked] - 1) * cells + marked % cells] = 1
        return masks
    lengths: Any = blocks[other].sizes
    return moved_spans(array, width - lengths[windows[other][0], 0]) if array.size else array


def _moves(output: Output, blocks: Mapping[str, Padded]) -> str | None:
    """For spans, the key of the ids whose padding on the left moves them."""
    ids = blocks.get(output.follows or "") if output.role == "spans" else None
    return output.follows if ids is not None and ids.output.left else None


def moved_spans(spans: Array, left_padding: Array) -> Array:
    return np.where(spans < 0, -1, spans + left_padding[:, None, None])


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *path, leaf = key.split(NESTED)
        level = nested
        for name in path:
            level = level.setdefault(name, {})
        level[leaf] = value
    return nested


def flatten(nested: Mapping[str, Any], path: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, path + key + NESTED) if isinstance(value, Mapping) else {path + key: value}
    return flat
