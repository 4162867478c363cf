"""Columns: how the examples of a shard lie in its flat arrays. These are what a store holds."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np

from recwiz_tok.ragged import Array, Frame, Ragged, offsets_of, owners, ranges
from recwiz_tok.tensors.batch import Padded
from recwiz_tok.tensors.outputs import Output
from recwiz_tok.tensors.pad import narrow, pad_windows

Rows = Array | slice


class Windows(msgspec.Struct):
    """Example `i` is `values[starts[i]:starts[i] + lengths[i]]`; with two axes, several such runs in a row."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: Ragged) -> Windows:
        """Make a window for each row of a ragged array."""
        return cls(rows.values, rows.offsets[:-1], rows.lengths)

    @classmethod
    def over(cls, rows: Ragged, first: Array, end: Array) -> Windows:
        """Each example is the rows from `first` up to `end`."""
        starts = rows.offsets[first]
        return cls(rows.values, starts, rows.offsets[end] - starts)

    @classmethod
    def chain(cls, *parts: Windows) -> Windows:
        """Each example is its window in every part, one after another."""
        shifts = offsets_of([len(part.values) for part in parts])[:-1]
        starts = np.column_stack([part.starts + shift for part, shift in zip(parts, shifts, strict=True)])
        return cls(np.concatenate([p.values for p in parts]), starts, np.column_stack([p.lengths for p in parts]))

    def keep(self, limit: int | None, *, last: bool) -> Windows:
        """At most `limit` values of each window: its last or its first."""
        if limit is None:
            return self
        lengths = np.minimum(self.lengths, limit)
        return Windows(self.values, self.starts + (self.lengths - lengths) if last else self.starts, lengths)

    def onto(self, values: Array) -> Windows:
        """Give the same windows on another flat array."""
        return Windows(values, self.starts, self.lengths)

    def totals(self) -> Array:
        """Give the number of values in each example."""
        return self.lengths.sum(axis=1, dtype=np.int64) if self.lengths.ndim == 2 else self.lengths.astype(np.int64)

    def select(self, rows: Rows) -> tuple[Array, Array, Array]:
        """These examples as one run each: values, starts and lengths."""
        starts = self.starts[rows].astype(np.int64, copy=False)
        lengths = self.lengths[rows].astype(np.int64, copy=False)
        if starts.ndim == 1:
            return self.values, starts, lengths
        totals = lengths.sum(axis=1)
        return self.values[ranges(starts.ravel(), lengths.ravel())], offsets_of(totals)[:-1], totals


class Types(msgspec.Struct, frozen=True):
    """Token type ids to give beside a sequence."""

    key: str
    frame: Frame
    text: int
    pad: int


class Sequences(msgspec.Struct, tag="sequences", omit_defaults=True):
    """A column with a run of values for each example. It takes a key, the `Windows` and an `Output`."""

    key: str
    windows: Windows
    output: Output = msgspec.field(name="layout")
    frame: Frame = Frame()
    mask_key: str | None = None
    types: Types | None = None
    # How many values truncation took from just before (negative) or after each example's first run.
    cut: np.ndarray | None = None

    def outputs(self) -> dict[str, Output]:
        """Give an `Output` for each key: the values, and their mask and token types if there are any."""
        outputs = {self.key: self.output}
        if self.types:
            outputs[self.types.key] = self.output.aligned(self.key, "per_token", self.types.pad)
        if self.mask_key:
            outputs[self.mask_key] = self.output.aligned(self.key, "mask", 0)
        return outputs

    def sizes(self) -> Array:
        """The length of each example, with the fixed ids round it."""
        return self.windows.totals() + len(self.frame)

    def truncated(self, row: int) -> tuple[int, list[int]]:
        """Where in the example truncation took ids from, and those ids."""
        count = 0 if self.cut is None else int(self.cut[row])
        start, length = (int(np.ravel(column[row])[0]) for column in (self.windows.starts, self.windows.lengths))
        skipped = 0 if count < 0 else length
        first = start + skipped + min(count, 0)
        return len(self.frame.before) + skipped, self.windows.values[first : first + abs(count)].tolist()

    def compact(self) -> Sequences:
        """Give a copy whose values have the narrowest integer type that holds them."""
        values = narrow(self.windows.values, self.output.pad, *self.frame.before, *self.frame.after)
        return msgspec.structs.replace(self, windows=self.windows.onto(np.ascontiguousarray(values)))

    def arrays(self, rows: Rows) -> tuple[dict[str, Array], Array]:
        """Give a padded array of these rows for each key, and the rows' lengths."""
        values, starts, lengths = self.windows.select(rows)
        matrix, mask, sizes = pad_windows(values, starts, lengths, self.frame, self.output)
        arrays = {self.key: matrix}
        if types := self.types:
            text, output = np.full(matrix.shape[1], types.text, np.int8), self.outputs()[types.key]
            arrays[types.key] = pad_windows(text, np.zeros_like(starts), lengths, types.frame, output)[0]
        if self.mask_key:
            arrays[self.mask_key] = mask
        return arrays, sizes

    def tolists(self) -> dict[str, list[list[int]]]:
        """Every row as a list, padded only to the output's least width."""
        values, starts, lengths = self.windows.select(slice(None))
        flat, counts, outputs = values.tolist(), lengths.tolist(), self.outputs()
        before, after = list(self.frame.before), list(self.frame.after)
        rows = {self.key: [before + flat[at : at + n] + after for at, n in zip(starts.tolist(), counts, strict=True)]}
        if types := self.types:
            rows[types.key] = [[*types.frame.before, *[types.text] * n, *types.frame.after] for n in counts]
        if self.mask_key:
            rows[self.mask_key] = [[1] * len(row) for row in rows[self.key]]
        if self.output.width:
            width = self.output.width_for(0)
            for key, output in outputs.items():
                for row in rows[key]:
                    at = 0 if output.left else len(row)
                    row[at:at] = [output.pad or 0] * (width - len(row))
        return rows

    def gather(self, rows: Rows) -> dict[str, Padded]:
        """Give these rows for each key, padded and with their lengths and `Output`."""
        arrays, sizes = self.arrays(rows)
        return {key: Padded(arrays[key], sizes[:, None], output) for key, output in self.outputs().items()}


class _OneOutput(msgspec.Struct, omit_defaults=True):
    key: str
    output: Output = msgspec.field(name="layout")

    def outputs(self) -> dict[str, Output]:
        """Give the column's key, with the `Output` that describes it."""
        return {self.key: self.output}

    def compact(self) -> Any:
        """Give the column in the form in which it is stored."""
        return self


class Scalars(_OneOutput, tag="scalars"):
    """A column with one number for each example. It takes a key, an `Output` and the array of values."""

    values: np.ndarray

    def compact(self) -> Scalars:
        """Give a copy whose values have the narrowest integer type that holds them."""
        return msgspec.structs.replace(self, values=narrow(np.asarray(self.values)))

    def gather(self, rows: Rows) -> dict[str, Padded]:
        """Give the values of these rows, under the column's key."""
        return {self.key: Padded(self.values[rows], None, self.output)}


class Spans(_OneOutput, tag="spans"):
    """[examples, mentions, 2]: token ranges within an example's row, or -1 where any of a range was cut."""

    # Windows on [mentions, 2] positions in the flat array of tokens, and the part of it that each example kept.
    mentions: Windows
    kept_starts: np.ndarray
    kept_lengths: np.ndarray
    frame_length: int

    def gather(self, rows: Rows) -> dict[str, Padded]:
        positions, starts, counts = self.mentions.select(rows)
        example = np.repeat(np.arange(len(counts)), counts)
        spans = positions[ranges(starts, counts)].astype(np.int64) - self.kept_starts[rows][example, None]
        whole = (spans[:, 0] >= 0) & (spans[:, 0] < spans[:, 1]) & (spans[:, 1] <= self.kept_lengths[rows][example])
        array = np.full((len(counts), self.output.width_for(int(counts.max(initial=0))), 2), -1)
        array[example[whole], ranges(0 * counts, counts)[whole]] = spans[whole] + self.frame_length
        return {self.key: Padded(array, counts[:, None], self.output)}


class Grid(_OneOutput, tag="grid"):
    """[examples, turns, tokens]: `turns` has a row for each turn, and an example is a run of those rows."""

    turns: Sequences
    first: np.ndarray
    counts: np.ndarray

    def outputs(self) -> dict[str, Output]:
        return self.turns.outputs()

    def compact(self) -> Grid:
        return msgspec.structs.replace(self, turns=self.turns.compact())

    def gather(self, rows: Rows) -> dict[str, Padded]:
        counts = self.counts[rows].astype(np.int64)
        arrays, lengths = self.turns.arrays(ranges(self.first[rows].astype(np.int64), counts))
        at = owners(offsets_of(counts)), ranges(0 * counts, counts)
        sizes = np.column_stack([counts, 0 * counts])
        np.maximum.at(sizes[:, 1], at[0], lengths)
        blocks = {}
        for key, output in self.outputs().items():
            grid = np.full((len(counts), *sizes.max(axis=0, initial=0)), output.pad or 0, arrays[key].dtype)
            grid[at] = arrays[key]
            blocks[key] = Padded(grid, sizes, output)
        return blocks


class Records(_OneOutput, tag="records"):
    """A list of JSON values for each example: windows on their bytes, each value followed by a comma."""

    windows: Windows
    # Whether an example is its one value and not a list.
    single: bool = False

    def gather(self, rows: Rows) -> dict[str, Padded]:
        values, starts, lengths = self.windows.select(rows)
        texts = (values[start : start + length].tobytes()[:-1] for start, length in zip(starts, lengths, strict=True))
        decoded = (msgspec.json.decode(text if self.single else b"[%b]" % text) for text in texts)
        return {self.key: Padded(np.fromiter(decoded, object, len(starts)), None, self.output)}


def json_rows(values: list[Any]) -> Ragged:
    """A row of bytes for each value, as `Records` holds them."""
    encoded = [msgspec.json.encode(value) + b"," for value in values]
    return Ragged(np.frombuffer(b"".join(encoded), np.uint8), offsets_of(list(map(len, encoded))))


Column = Sequences | Scalars | Spans | Grid | Records
