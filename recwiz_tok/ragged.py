"""Arrays: rows of unequal length, kept as one flat array and its row offsets, and the form they leave in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt

from recwiz_tok.errors import InputError

Array = npt.NDArray[Any]
Convert = Callable[[Array], Any]
# The label that a loss leaves out, and what `Trainer` pads with.
IGNORED = -100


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


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def lengths_of(rows: Sequence[Any]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def ranges(starts: Array, lengths: Array) -> Array:
    """Every index of the ranges [start, start + length), one range after another."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)


def owners(offsets: Array) -> Array:
    """For each value, the number of its row."""
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


def first_occurrences(groups: Array, values: Array) -> Array:
    """A mask of the places where a value appears for the first time in its group."""
    order = np.lexsort((values, groups))
    first = np.ones(len(order), bool)
    first[order[1:]] = (np.diff(groups[order]) != 0) | (np.diff(values[order]) != 0)
    return first


class Frame(msgspec.Struct, frozen=True):
    """The ids around a text, such as RoBERTa's `<s>` and `</s>`."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.before) + len(self.after)

    def filled(self, value: int) -> Frame:
        """A frame of the same size, for an output that is aligned with this one's ids."""
        return Frame((value,) * len(self.before), (value,) * len(self.after))


class Ragged(NamedTuple):
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]], dtype: npt.DTypeLike = np.int64) -> Ragged:
        offsets = offsets_of(lengths_of(rows))
        return cls(np.fromiter(chain.from_iterable(rows), dtype, offsets[-1]), offsets)

    @classmethod
    def split(cls, values: Array, gap: int) -> Ragged:
        """The rows between the values that equal `gap`."""
        kept = values != gap
        gaps = (~kept).nonzero()[0]
        offsets = np.empty(len(gaps) + 2, np.int64)
        offsets[0], offsets[-1] = 0, len(values) - len(gaps)
        np.subtract(gaps, np.arange(len(gaps)), out=offsets[1:-1])
        return cls(values[kept], offsets)

    @classmethod
    def gather(cls, values: Array, starts: Array, lengths: Array) -> Ragged:
        return cls(values[ranges(starts, lengths)], offsets_of(lengths))

    @classmethod
    def concat(cls, parts: Sequence[Ragged]) -> Ragged:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: Array) -> Ragged:
        starts = self.offsets[rows]
        return self.gather(self.values, starts, self.offsets[rows + 1] - starts)

    def where(self, keep: Array) -> Ragged:
        """The same rows, holding only the values that the mask keeps."""
        return Ragged(self.values[keep], offsets_of(keep)[self.offsets])

    def prefixed(self, values: Sequence[int], rows: Array) -> Ragged:
        """With these values at the start of each row that the mask picks."""
        offsets = self.offsets + offsets_of(rows) * len(values)
        out, old = np.empty(offsets[-1], self.values.dtype), np.ones(offsets[-1], bool)
        for place, value in enumerate(values):
            at = offsets[:-1][rows] + place
            out[at], old[at] = value, False
        out[old] = self.values
        return Ragged(out, offsets)

    def distinct(self) -> Ragged:
        """Each row without its repeats, in order of first appearance."""
        return self.where(first_occurrences(owners(self.offsets), self.values))

    def beside(self, *others: Ragged) -> Ragged:
        """Each row followed by the same row of the others."""
        parts = (self, *others)
        order = np.argsort(np.concatenate([owners(part.offsets) for part in parts]), kind="stable")
        return Ragged(
            np.concatenate([part.values for part in parts])[order], np.sum([p.offsets for p in parts], axis=0)
        )

    def is_among(self, other: Ragged) -> Array:
        """For each value, whether the same row of `other` has it."""
        values, numbers = np.unique(other.values, return_inverse=True)
        found = np.isin(self.values, values)
        pairs = owners(self.offsets)[found] * len(values) + values.searchsorted(self.values[found])
        found[found] = np.isin(pairs, owners(other.offsets) * len(values) + numbers)
        return found

    def without(self, other: Ragged) -> Ragged:
        return self.where(~self.is_among(other))

    def tolist(self) -> list[list[Any]]:
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]
