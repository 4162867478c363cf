"""A call's options, checked and resolved once."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
from msgspec.structs import replace
from transformers.tokenization_utils_base import BatchEncoding

from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, Ragged, lengths_of
from recwiz_tok.tensors.batch import converter
from recwiz_tok.tensors.columns import Sequences, Windows
from recwiz_tok.tensors.shaping import Options, Shape

# Options that only a wrapped tokenizer's own call can honour.
OWN_CALL = (
    "stride", "is_split_into_words", "return_overflowing_tokens", "return_special_tokens_mask",
    "return_offsets_mapping", "return_length", "split_special_tokens",
)  # fmt: skip
OPTIONS = Options.names() | {*OWN_CALL, "return_tensors", "verbose"}
ENTITIES = "entities"


class IdLists(list[Any]):
    """Lists of ids that Arrow takes for int64 even when all are empty, as `datasets.map` needs."""

    depth = 1

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow

        kind = pyarrow.int64()
        for _ in range(self.depth):
            kind = pyarrow.list_(kind)
        return pyarrow.array(list(self), type or kind)


class SpanLists(IdLists):
    depth = 2


class NoIds(list[int]):
    """One text's empty list of ids, typed for Arrow likewise."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(list(self), dtype or np.int64)


def encoding_of(data: dict[str, Any]) -> Any:
    # BatchEncoding's constructor would cost a tenth of a short call.
    encoding = BatchEncoding.__new__(BatchEncoding)
    encoding.__dict__ = {"data": data, "_encodings": None, "_n_sequences": None}
    return encoding


class Plan:
    """Turns ids into a call's outputs. With `bare_keys`, keys carry no stream's prefix."""

    def __init__(
        self, streams: Sequence[Stream], kwargs: dict[str, Any], pad_id: int, *, bare_keys: bool = False
    ) -> None:
        given = {name: value.value if isinstance(value, Enum) else value for name, value in kwargs.items()}
        if strange := given.keys() - OPTIONS:
            raise InputError(f"{min(strange)}= is not an option; choose from {', '.join(sorted(OPTIONS))}")
        self.options = options = Options(**{name: given[name] for name in given.keys() & Options.names()})
        self.return_tensors = given.get("return_tensors")
        self.convert = converter(self.return_tensors)
        self.entity_layout = options.entity_layout(pad_id)
        self.pads_entities = options.pads or self.return_tensors is not None

        self.needs_own_call = options.truncation == "only_second" or any(map(given.get, OWN_CALL))
        self.shapes = [Shape(stream.settings, options, "" if bare_keys else None) for stream in streams]
        for shape in self.shapes:
            shape.layout.pad_value(needed=options.pads)
            if not options.pads or (options.padding == "max_length" and not shape.layout.width):
                shape.layout = replace(shape.layout, multiple=1)
        self._pads_rows = options.padding in (True, "longest")
        self.one_row_is_unpadded = not self.entity_layout.width and all(s.layout.width_for(1) == 1 for s in self.shapes)

    def add_ids(self, shape: Shape, rows: Ragged, out: dict[str, Any]) -> None:
        self.add_column(shape.column(shape.truncate(Windows.of(rows))), out)

    def add_ids_and_spans(
        self, shape: Shape, rows: Ragged, spans: Array, span_rows: Array, out: dict[str, Any]
    ) -> None:
        """`spans` are positions in `rows.values`, of the mentions of `span_rows`."""
        kept = shape.truncate(Windows.of(rows))
        self.add_column(shape.column(kept), out)
        bounds = span_rows.searchsorted(np.arange(len(rows.offsets)))
        column = shape.spans(Windows.of(Ragged(spans, bounds)), kept, self.entity_layout)
        array = column.gather(slice(None))[column.key].array
        if shape.layout.left:
            padding = lengths_of(out[shape.key]) - kept.lengths - len(shape.frame)
            array = np.where(array < 0, -1, array + padding[:, None, None])
        if self.return_tensors:
            out[column.key] = self.convert(array)
        else:
            own = zip(array.tolist(), np.diff(bounds).tolist(), strict=True)
            out[column.key] = SpanLists(row if self.pads_entities else row[:count] for row, count in own)

    def latest(self, mentions: Any) -> Any:
        """Those that `max_entities` keeps."""
        limit = self.options.max_entities
        return mentions if limit is None else mentions[max(len(mentions) - limit, 0) :]

    def tensor(self, array: Array) -> Any:
        if array.dtype == object:
            raise InputError("rows of different lengths make no tensor; pass padding=True, or truncation=True")
        return self.convert(array)

    def add_column(self, column: Sequences, out: dict[str, Any]) -> None:
        if self._pads_rows:
            for key, array in column.arrays(slice(None))[0].items():
                out[key] = self.convert(array.astype(np.int64))
        elif self.return_tensors is None:
            out |= column.tolists()
        else:
            sizes = column.sizes()
            width = column.layout.width_for(0)
            if len(np.unique(np.maximum(sizes, width))) < 2 and (not width or sizes.max(initial=0) <= width):
                out |= {key: self.convert(a.astype(np.int64)) for key, a in column.arrays(slice(None))[0].items()}
            else:
                ragged = BatchEncoding(column.tolists(), tensor_type="np")
                out |= ragged if self.return_tensors == "np" else {key: self.tensor(a) for key, a in ragged.items()}

    def entities(self, rows: Ragged) -> Any:
        windows = Windows.of(rows).keep(self.options.max_entities, last=True)
        column = Sequences(ENTITIES, windows, self.entity_layout)
        if not self.pads_entities:
            return IdLists(column.tolists()[ENTITIES])
        matrix = column.arrays(slice(None))[0][ENTITIES]
        return self.convert(matrix) if self.return_tensors else IdLists(matrix.tolist())

    def one_row(self, ids: Sequence[Array], entities: Sequence[int] | Array) -> dict[str, Any]:
        out: dict[str, Any] = {}
        for shape, row in zip(self.shapes, ids, strict=True):
            shape.one_row(row, self.convert, out)
        row = self.convert(np.array((self.latest(entities),), np.int64))
        out[ENTITIES] = row if self.return_tensors else IdLists(row)
        return out


def unbatched(data: dict[str, Any]) -> dict[str, Any]:
    """A batch of one as a single text's lists."""
    return {key: rows[0] or (NoIds() if key == ENTITIES else []) for key, rows in data.items()}
