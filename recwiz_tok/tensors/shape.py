"""The last stage: what is kept of one stream's ids, their frame, their padding and their keys."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
from msgspec.structs import replace

from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import IGNORED, Array, Convert, Frame
from recwiz_tok.tensors.columns import Sequences, Spans, Types, Windows
from recwiz_tok.tensors.options import Options
from recwiz_tok.tensors.outputs import ENTITIES, SPANS, Output

# Copying a mask from here takes half the time of filling a new one.
_ONES = np.ones((1, 4096), np.int64)


def truncation_note(what: str, *, last: bool) -> str:
    return f"truncated: {what} lost their {'start' if last else 'end'}"


def truncate(windows: Windows, room: int | None, what: str, notes: Counter[str] | None, *, last: bool) -> Windows:
    """The last or the first `room` values of each window. `notes` counts those that lose any, as `what`."""
    kept = windows.keep(room, last=last)
    if notes is not None and (count := int(np.count_nonzero(kept.lengths < windows.lengths))):
        notes[truncation_note(what, last=last)] += count
    return kept


def _ids_output(stream: Stream, options: Options) -> Output:
    settings = stream.settings
    length = options.length_for(settings.name) or settings.max_length
    return Output(
        "ids",
        stream.number,
        pad=settings.pad_id,
        left=(options.padding_side or settings.padding_side) == "left",
        width=(length or 0) if options.padding == "max_length" else 0,
        multiple=options.pad_to_multiple_of or 1,
    )


def _spans_output(ids_key: str, options: Options) -> Output:
    return replace(options.entity_output(-1), role="spans", follows=ids_key)


def call_outputs(stream: Stream, options: Options, pad_entity_id: int) -> dict[str, Output]:
    """All that a call can give for one stream, by its key without the stream's prefix."""
    ids, key = _ids_output(stream, options), "input_ids"
    return {
        key: ids,
        "attention_mask": ids.aligned(key, "mask", 0),
        "token_type_ids": ids.aligned(key, "per_token", stream.settings.pad_type),
        "special_tokens_mask": ids.aligned(key, "per_token", 1),
        "assistant_masks": ids.aligned(key, "per_token", 0),
        "offset_mapping": ids.aligned(key, "offsets", 0),
        "labels": ids.aligned(key, "labels", IGNORED),
        SPANS: _spans_output(key, options),
        ENTITIES: options.entity_output(pad_entity_id),
    }


class Shape:
    """A call's options, resolved for one stream. `frame` replaces the tokenizer's own, and `prefix` its keys'."""

    def __init__(
        self, stream: Stream, options: Options, *, prefix: str | None = None, frame: Frame | None = None
    ) -> None:
        settings, self._options = stream.settings, options
        self.prefix = settings.key_prefix if prefix is None else prefix
        self.key, self._full_key = f"{self.prefix}input_ids", f"{settings.key_prefix}input_ids"
        self.output = _ids_output(stream, options)
        has_own_frame = frame is None and options.add_special_tokens
        self.frame = settings.frame if has_own_frame else frame or Frame()
        self.closing: tuple[int, ...] = ()
        self.keeps_last = settings.truncation_side == "left"

        asked = options.length_for(settings.name)
        truncates = options.truncation not in (None, False, "do_not_truncate")
        truncates |= options.truncation is None and asked is not None and options.padding is False
        self.max_length = (asked or settings.max_length) if truncates else None
        self.room = None if self.max_length is None else self.max_length - len(self.frame)
        if asked and not truncates and options.padding != "max_length":
            warnings.warn("max_length has no effect without truncation or padding='max_length'", stacklevel=2)
        if self.room is not None and self.room < 1:
            raise InputError(f"max_length={self.max_length} leaves no room beside {len(self.frame)} special tokens")
        if options.pads and (self.max_length or 0) % self.output.multiple:
            raise InputError(f"max_length={self.max_length} is not a multiple of {self.output.multiple}")

        def key_if(wanted: bool | None, name: str) -> str | None:
            return self.prefix + name if (name in settings.input_names if wanted is None else wanted) else None

        self.mask_key = key_if(options.return_attention_mask, "attention_mask")
        self.types = None
        if key := key_if(options.return_token_type_ids, "token_type_ids"):
            around = settings.frame_types if has_own_frame else self.frame.filled(settings.text_type)
            self.types = Types(key, around, settings.text_type, settings.pad_type)
        self._is_framed = len(self.frame) > 0
        self._before, self._after = np.array(self.frame.before, np.int64), np.array(self.frame.after, np.int64)

    def close_with(self, closing: tuple[int, ...]) -> None:
        """End each text with these ids, which count toward its length."""
        self.closing = closing
        self.frame = Frame(self.frame.before, closing + self.frame.after)
        if self.room is not None:
            self.room = max(self.room - len(closing), 0)
        if types := self.types:
            after = (types.text,) * len(closing) + types.frame.after
            self.types = replace(types, frame=Frame(types.frame.before, after))

    def end_with(self, ending: tuple[int, ...], *, extra: int, left: bool = False) -> None:
        """End rows with these ids and not the frame's, as a model that continues them needs. Rows grow by `extra`."""
        self.frame = Frame(self.frame.before, ending)
        width = self.output.width and self.output.width + extra
        self.output = replace(self.output, width=width, left=left or self.output.left)
        if types := self.types:
            self.types = replace(types, frame=Frame(types.frame.before, (types.text,) * len(ending)))

    def truncate(self, windows: Windows, notes: Counter[str] | None = None, what: str = "") -> Windows:
        what = f"{what or self._full_key} over {self.max_length} tokens"
        return truncate(windows, self.room, what, notes, last=self.keeps_last)

    def column(self, kept: Windows) -> Sequences:
        return Sequences(self.key, kept, self.output, self.frame, self.mask_key, self.types)

    def labels(self, windows: Windows, frame: Frame) -> Sequences:
        return Sequences("labels", windows, self.output.aligned(self.key, "labels", IGNORED), frame)

    def spans(self, mentions: Windows, kept: Windows) -> Spans:
        output = _spans_output(self.key, self._options)
        return Spans(self.prefix + SPANS, output, mentions, kept.starts, kept.lengths, len(self.frame.before))

    def one_row(self, ids: Array, convert: Convert, out: dict[str, Any]) -> None:
        """Add a batch of one that needs no padding to `out`. The gather's fixed cost would double such a call."""
        if self.room is not None and len(ids) > self.room:
            ids = ids[-self.room :] if self.keeps_last else ids[: self.room]
        framed = (np.concatenate((self._before, ids, self._after)) if self._is_framed else ids.astype(np.int64))[None]
        out[self.key] = convert(framed)
        if types := self.types:
            out[types.key] = convert(
                np.array([[*types.frame.before, *[types.text] * len(ids), *types.frame.after]], np.int64)
            )
        if self.mask_key:
            width = framed.shape[1]
            out[self.mask_key] = convert(_ONES[:, :width].copy() if width <= _ONES.size else np.ones_like(framed))
