"""Blocks: many rows of one output, padded once in a narrow type, from which batches are cut."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array

# Joins the parts of a nested key, as a subclass's `mergeEncoding` may make.
NESTED = "/"
Convert = Callable[[Array], Any]


class Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one output is padded."""

    # None if the tokenizer has no pad token.
    pad: int | None = 0
    left: bool = False
    # The least width, and what the width must be a multiple of.
    width: int = 0
    multiple: int = 1
    # For token positions: the key of the ids whose left padding moves them.
    follows: str | None = None
    # For ids that leave as one multi-hot vector a row: its length.
    hot: int | None = None
    # For numbers from 1 that leave as one 0/1 mask each: the key that has a column for each number.
    masks_for: str | None = None

    def width_for(self, longest: int) -> int:
        return -(-max(longest, self.width) // self.multiple) * self.multiple

    def pad_value(self, *, needed: bool) -> int:
        if self.pad is None and needed:
            raise InputError(
                "cannot pad: the tokenizer has no pad token; set one, as in `tok.pad_token = tok.eos_token`"
            )
        return self.pad or 0


class Padded(NamedTuple):
    array: Array
    # [rows, padded axes]: how much of each axis a row fills. None if rows have one shape.
    sizes: Array | None
    layout: Layout


def converter(return_tensors: Any) -> Convert:
    """The call that gives an array the form that `return_tensors` names."""
    if return_tensors == "pt":
        return _from_numpy()
    if return_tensors == "np":
        return np.asarray
    if return_tensors is None:
        return np.ndarray.tolist
    raise InputError(f"return_tensors={return_tensors!r} is not supported; use 'pt', 'np' or None")


@cache
def _from_numpy() -> Convert:
    try:
        import torch
    except ImportError:
        raise InputError("return_tensors='pt' needs torch; install it, or use return_tensors='np'") from None
    return torch.from_numpy


def _region(sizes: Sequence[int], layout: Layout, shape: Sequence[int]) -> tuple[Any, ...]:
    if layout.left:
        return tuple(slice(full - size, None) for size, full in zip(sizes, shape, strict=False))
    return tuple(map(slice, sizes))


def merge(blocks: Sequence[Padded], places: Sequence[Array | slice], rows: int) -> Padded:
    """Blocks of one output as one, each block's rows going to its places."""
    first = blocks[0]
    shapes = [block.array.shape[1:] for block in blocks]
    shape = tuple(map(max, zip(*shapes, strict=True)))
    pad = first.layout.pad or 0
    dtype = np.result_type(*{block.array.dtype for block in blocks})
    array = np.full((rows, *shape), pad if first.sizes is not None else 0, dtype)
    sizes = None if first.sizes is None else np.empty((rows, first.sizes.shape[1]), np.int64)
    for block, place, own in zip(blocks, places, shapes, strict=True):
        array[place, *_region(own, first.layout, shape)] = block.array
        if sizes is not None and block.sizes is not None:
            sizes[place] = block.sizes
    return Padded(array, sizes, first.layout)


def stack(rows: Sequence[Any], layout: Layout, trailing: tuple[int, ...] = ()) -> Padded:
    """A block from separate rows: numbers, or lists or arrays of any depth."""
    arrays = [np.asarray(row) for row in rows]
    filled = [array for array in arrays if array.size]
    if any(array.dtype.kind not in "biuf" for array in filled):
        return Padded(np.fromiter(rows, object, len(rows)), None, layout)
    dtype = np.result_type(*{array.dtype for array in filled} or [np.int64])
    axes = max([array.ndim for array in arrays] + [1 + len(trailing)] * bool(trailing)) - len(trailing)
    if not axes:
        return Padded(np.array(rows, dtype), None, layout)
    sizes = np.array([(array.shape + (0,) * axes)[:axes] for array in arrays])
    shape = sizes.max(axis=0).tolist()
    shape[0] = layout.width_for(shape[0])
    block: Any = np.full((len(rows), *shape, *trailing), layout.pad or 0, dtype)
    for row, (array, size) in enumerate(zip(arrays, sizes.tolist(), strict=True)):
        if array.size:
            block[row, *_region(size, layout, shape)] = array
    return Padded(block, sizes, layout)


def _windows(block: Padded, bounds: Sequence[int]) -> list[Any]:
    """For each batch, the index of its part of the block."""
    rows = list(map(slice, bounds[:-1], bounds[1:]))
    if block.sizes is None or not bounds[-1]:
        return rows
    layout, shape = block.layout, block.array.shape[1:]
    extents = np.maximum.reduceat(block.sizes[: bounds[-1]], bounds[:-1])
    extents[:, 0] = -(-np.maximum(extents[:, 0], layout.width) // layout.multiple) * layout.multiple
    if layout.pad is None:
        narrowest = np.minimum.reduceat(block.sizes[: bounds[-1]], bounds[:-1])
        layout.pad_value(needed=bool((narrowest != extents).any()))
    axes = zip(extents.T.tolist(), shape, strict=False)
    regions = [
        [slice(full - size, None) for size in sizes] if layout.left else map(slice, sizes) for sizes, full in axes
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
    for key, (array, _, layout) in blocks.items():
        if layout.follows or layout.hot or layout.masks_for or array.dtype.kind not in "iu":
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
    array, layout = blocks[key].array[windows[key]], blocks[key].layout
    if layout.hot:
        vectors = np.zeros((len(array), layout.hot), np.float32)
        rows, columns = (array != layout.pad).nonzero()
        vectors[rows, array[rows, columns]] = 1
        return vectors
    other = layout.masks_for or layout.follows
    if other is None:
        return array.astype(np.float32) if array.dtype.kind == "f" else array.copy()
    width = blocks[other].array[windows[other]].shape[1]
    if layout.masks_for:
        masks = np.zeros((len(array), width, *array.shape[1:]), np.float32)
        numbers, cells = array.ravel(), max(math.prod(array.shape[1:]), 1)
        marked = (numbers != 0).nonzero()[0]
        masks.reshape(-1)[(marked // cells * width + numbers[marked] - 1) * cells + marked % cells] = 1
        return masks
    if not array.size:
        return array
    lengths: Any = blocks[other].sizes
    return np.where(array < 0, -1, array + (width - lengths[windows[other][0]])[:, :, None])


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
