"""A call's options, checked once, and ids as the lists or tensors that the call returns."""

import sys
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
from msgspec.structs import replace
from transformers.tokenization_utils_base import BatchEncoding
from transformers.utils import logging

from recwiz_tok.checks import check_names
from recwiz_tok.compat.transformers import late_encoding
from recwiz_tok.encoding.engine import Encoded
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, Ragged, converter, lengths_of
from recwiz_tok.tensors.batch import moved_spans, stack
from recwiz_tok.tensors.columns import Sequences, Windows
from recwiz_tok.tensors.options import Options
from recwiz_tok.tensors.outputs import ENTITIES
from recwiz_tok.tensors.shape import Shape

# Options that only a wrapped tokenizer's own call can honour.
OWN_CALL = (
    "stride", "is_split_into_words", "return_overflowing_tokens", "return_special_tokens_mask",
    "return_offsets_mapping", "return_length", "split_special_tokens",
)  # fmt: skip
# transformers' calls take these and ignore them. A translation tokenizer has them as attributes.
LANGUAGES = ("src_lang", "tgt_lang")
OPTIONS = Options.names() | {*OWN_CALL, *LANGUAGES, "return_tensors", "verbose", "max_target_length"}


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


class LengthWarning:
    """Says once for each stream, in transformers' words and through its logger, that a row is over the limit."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def __call__(self, key: str, length: int, limit: int) -> None:
        if key not in self._warned:
            self._warned.add(key)
            logging.get_logger("transformers.tokenization_utils_base").warning(
                "Token indices sequence length is longer than the specified maximum sequence length for this model "
                f"({length} > {limit}). Pass truncation=True, or the model will fail on these {key}"
            )


class Plan:
    """With `bare_keys`, keys carry no stream's prefix."""

    def __init__(
        self,
        streams: Sequence[Stream],
        kwargs: dict[str, Any],
        pad_id: int,
        warn: LengthWarning | None = None,
        *,
        bare_keys: bool = False,
    ) -> None:
        given = {name: value.value if isinstance(value, Enum) else value for name, value in kwargs.items()}
        check_names(given, OPTIONS)
        self.options = options = Options(**{name: given[name] for name in given.keys() & Options.names()})
        self.return_tensors = given.get("return_tensors")
        self.convert = converter(self.return_tensors)
        self.entity_output = options.entity_output(pad_id)
        self.pads_entities = options.pads or self.return_tensors is not None

        self.needs_own_call = options.truncation == "only_second" or any(map(given.get, OWN_CALL))
        self.shapes = [Shape(stream, options, prefix="" if bare_keys else None) for stream in streams]
        for shape in self.shapes:
            shape.output.pad_value(needed=options.pads)
            if not options.pads or (options.padding == "max_length" and not shape.output.width):
                shape.output = replace(shape.output, multiple=1)
        self._pads_rows = options.padding in (True, "longest")
        is_unpadded = not self.entity_output.width and all(shape.output.width_for(1) == 1 for shape in self.shapes)
        self.takes_one_row = is_unpadded and not options.return_entity_spans

        # For each shape that does not truncate and has a limit: that limit, and its full key.
        self._limits = {
            shape: (limit, f"{stream.settings.key_prefix}input_ids")
            for shape, stream in zip(self.shapes, streams, strict=True)
            if (limit := stream.settings.max_length) and shape.max_length is None and given.get("verbose", True)
        }
        self._warn = warn
        # No text of this many ids or fewer is over any of them.
        self._safe_length = min((limit - len(s.frame) for s, (limit, _) in self._limits.items()), default=sys.maxsize)

    def check_length(self, shape: Shape, longest: int) -> None:
        """`longest` counts a text's ids, without the frame."""
        if self._warn and shape in self._limits:
            limit, key = self._limits[shape]
            if longest + len(shape.frame) > limit:
                self._warn(key, longest + len(shape.frame), limit)

    def add_stream(
        self,
        shape: Shape,
        encoded: Encoded,
        mention_offsets: Array | None,
        out: dict[str, Any],
        notes: Counter[str] | None = None,
    ) -> None:
        """Add one stream's outputs. If it has spans, `mention_offsets` says which are each row's."""
        kept = shape.truncate(Windows.of(encoded.tokens), notes)
        if self._limits and len(kept.values) > self._safe_length:
            self.check_length(shape, int(kept.lengths.max()))
        self.add_column(shape.column(kept), out)
        if encoded.spans is None or mention_offsets is None:
            return
        mentions = self._latest(Ragged(encoded.spans, mention_offsets))
        column = shape.spans(mentions, kept)
        spans = column.gather(slice(None))[column.key].array
        if shape.output.left:
            spans = moved_spans(spans, lengths_of(out[shape.key]) - kept.lengths - len(shape.frame))
        out[column.key] = self._spans(spans, mentions.lengths)

    def spans(self, rows: Sequence[Sequence[Any]]) -> Any:
        """From each row's spans as a list."""
        rows = list(map(self._latest_of, rows))
        return self._spans(stack(rows, replace(self.entity_output, role="spans", pad=-1)).array, lengths_of(rows))

    def _spans(self, padded: Array, counts: Array) -> Any:
        if self.return_tensors:
            return self.convert(padded)
        own = zip(padded.tolist(), counts.tolist(), strict=True)
        return SpanLists(row if self.pads_entities else row[:count] for row, count in own)

    def _latest(self, mentions: Ragged) -> Windows:
        """Those that `max_entities` keeps."""
        return Windows.of(mentions).keep(self.options.max_entities, last=True)

    def _latest_of(self, row: Any) -> Any:
        limit = self.options.max_entities
        return row if limit is None else row[max(len(row) - limit, 0) :]

    def tensor(self, array: Array) -> Any:
        if array.dtype == object:
            raise InputError("rows of different lengths make no tensor; pass padding=True, or truncation=True")
        return self.convert(array)

    def add_column(self, column: Sequences, out: dict[str, Any]) -> None:
        if self._pads_rows or (self.return_tensors and _is_rectangular(column)):
            for key, array in column.arrays(slice(None))[0].items():
                out[key] = self.convert(array.astype(np.int64))
        elif self.return_tensors is None:
            out |= column.tolists()
        else:
            ragged = BatchEncoding(column.tolists(), tensor_type="np")
            out |= ragged if self.return_tensors == "np" else {key: self.tensor(a) for key, a in ragged.items()}

    def entities(self, rows: Ragged) -> Any:
        column = Sequences(ENTITIES, self._latest(rows), self.entity_output)
        if not self.pads_entities:
            return IdLists(column.tolists()[ENTITIES])
        matrix = column.arrays(slice(None))[0][ENTITIES]
        return self.convert(matrix) if self.return_tensors else IdLists(matrix.tolist())

    def one_row(self, ids: Sequence[Array], entities: Sequence[int] | Array) -> dict[str, Any]:
        out: dict[str, Any] = {}
        for shape, row in zip(self.shapes, ids):  # noqa: B905 (a short call would feel `strict`)
            shape.one_row(row, self.convert, out)
            if len(row) > self._safe_length:
                self.check_length(shape, len(row))
        row = self.convert(np.array((self._latest_of(entities),), np.int64))
        out[ENTITIES] = row if self.return_tensors else IdLists(row)
        return out

    def result(self, data: dict[str, Any], batched: bool, source: tuple[Any, ...] | None) -> Any:
        """`source` is as for a `LateEncoding`."""
        return late_encoding(data if batched or self.return_tensors else unbatched(data), source)


def unbatched(data: dict[str, Any]) -> dict[str, Any]:
    """As in transformers, one text's lists have no batch axis."""
    for key, rows in data.items():
        data[key] = rows[0] or (NoIds() if key == ENTITIES else [])
    return data


def _is_rectangular(column: Sequences) -> bool:
    sizes, width = column.sizes(), column.output.width_for(0)
    return len(np.unique(np.maximum(sizes, width))) < 2 and (not width or sizes.max(initial=0) <= width)
