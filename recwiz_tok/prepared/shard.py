"""A shard: some examples' columns, and the file that holds them. docs/formats.md describes the bytes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import xxhash

from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.prepared.origins import Origins
from recwiz_tok.ragged import Array
from recwiz_tok.tensors.batch import Padded
from recwiz_tok.tensors.columns import Column, Grid, Sequences
from recwiz_tok.tensors.outputs import Output
from recwiz_tok.tensors.pad import narrow

_MAGIC, _ALIGNMENT, _CHECKSUM = b"RECWIZ01", 64, 16
_TYPES = ("|u1", "<u2", "|i1", "<i2", "<i4", "<i8", "<f4")
_UNKNOWN_NAMES_KEPT = 20


class Summary(msgspec.Struct):
    """What went in, and what was dropped or truncated and why."""

    dialogues: int = 0
    turns: int = 0
    mentions: int = 0
    notes: dict[str, int] = {}
    # The commonest names that the catalogue lacks; `notes` has their total.
    unknown: dict[str, int] = {}
    # The turns whose calls, results or reasoning the rows hold.
    logged_turns: int = 0

    def __post_init__(self) -> None:
        self.unknown = dict(Counter(self.unknown).most_common(_UNKNOWN_NAMES_KEPT))

    def __add__(self, other: Summary) -> Summary:
        return Summary(
            self.dialogues + other.dialogues,
            self.turns + other.turns,
            self.mentions + other.mentions,
            dict(Counter(self.notes) + Counter(other.notes)),
            Counter(self.unknown) + Counter(other.unknown),
            self.logged_turns + other.logged_turns,
        )


class Shard(msgspec.Struct):
    rows: int
    columns: list[Column]
    summary: Summary
    made_by: str
    # A shard of version 1 has none.
    origins: Origins | None = None

    def __post_init__(self) -> None:
        keys = Counter(key for column in self.columns for key in column.outputs())
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise InputError(f"two outputs are both called {repeated[0]!r}; give one of them another key")

    def declare(self, outputs: Mapping[str, Output]) -> None:
        """Take the manifest's word for what each output is. A shard of version 1 does not say."""
        for column in self.columns:
            column.output = outputs[column.key]
            if isinstance(column, Grid):
                column.turns.output = column.output

    def outputs(self) -> dict[str, Output]:
        return {key: output for column in self.columns for key, output in column.outputs().items()}

    def gather(self, rows: Array) -> dict[str, Padded]:
        return {key: block for column in self.columns for key, block in column.gather(rows).items()}

    def lengths(self, key: str | None) -> Array:
        for column in self.columns:
            if isinstance(column, Sequences | Grid) and key in (None, column.key):
                return column.sizes() if isinstance(column, Sequences) else column.counts.astype(np.int64)
        raise InputError(f"these examples have no sequences{f' called {key!r}' if key else ''}")

    def widest(self) -> int:
        return max((int(_cells(column).max(initial=1)) for column in self.columns), default=1)

    def to_bytes(self) -> bytes:
        data = bytearray()
        placed: dict[int, Any] = {}

        def place(array: Array) -> Any:
            if id(array) not in placed:
                # Token arrays keep their type, which has room for the pad id.
                stored = np.ascontiguousarray(
                    narrow(array) if array.itemsize == 8 and id(array) not in tokens else array
                )
                data.extend(bytes(-len(data) % _ALIGNMENT))
                placed[id(array)] = stored.dtype.str, stored.shape, len(data)
                data.extend(stored.tobytes())
            return placed[id(array)]

        sequences = [column.turns if isinstance(column, Grid) else column for column in self.columns]
        tokens = {id(column.windows.values) for column in sequences if isinstance(column, Sequences)}
        header = msgspec.json.encode(self, enc_hook=place)
        header += b" " * (-(len(header) + 16) % _ALIGNMENT)
        body = b"".join([_MAGIC, len(header).to_bytes(8, "little"), header, data])
        return body + xxhash.xxh3_128_digest(body)

    @classmethod
    def from_bytes(cls, buffer: Any, name: object, *, verify: bool = True) -> Shard:
        """A shard whose arrays are views on `buffer`."""
        view = memoryview(buffer)
        body = view[:-_CHECKSUM]
        if view[:8] != _MAGIC or (verify and xxhash.xxh3_128_digest(body) != view[-_CHECKSUM:]):
            raise damaged(name, "its checksum does not match")
        start = 16 + int.from_bytes(view[8:16], "little")

        def array(_: type, reference: Any) -> Array:
            dtype, shape, offset = reference
            if dtype not in _TYPES:
                raise ValueError(f"{dtype!r} is not a type of number")
            return np.frombuffer(body, dtype, math.prod(shape), start + offset).reshape(shape)

        try:
            return msgspec.json.decode(view[16:start], type=cls, dec_hook=array)
        except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError) as error:
            raise damaged(name, str(error)) from None


def _cells(column: Column) -> Array:
    if isinstance(column, Grid):
        return column.counts.astype(np.int64) * column.turns.sizes().max(initial=1)
    return np.maximum(column.sizes(), column.output.width) if isinstance(column, Sequences) else np.ones(1, np.int64)


def checksum_of(buffer: Any) -> str:
    return bytes(buffer[-_CHECKSUM:]).hex()


def damaged(name: object, cause: str) -> StoreError:
    return StoreError(f"{name} is damaged ({cause}); prepare or copy the data again")
