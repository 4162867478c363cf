"""Padding and truncation options, with transformers' meanings, resolved for one stream."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np
from msgspec.structs import replace

from recwiz_tok.encoding.stream import Frame, Settings
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array
from recwiz_tok.tensors.batch import Convert, Layout
from recwiz_tok.tensors.columns import Sequences, Spans, Types, Windows

SPANS = "entity_spans"
# The label that a loss leaves out.
IGNORED = -100
_CHOICES: dict[str, tuple[Any, ...]] = {
    "padding": (False, True, "longest", "max_length", "do_not_pad"),
    "truncation": (None, False, True, "longest_first", "only_first", "only_second", "do_not_truncate"),
    "padding_side": (None, "left", "right"),
}


@dataclass(frozen=True)
class Options:
    """The options that calls and `prepare` share."""

    add_special_tokens: bool = True
    padding: bool | str = False
    truncation: bool | str | None = None
    max_length: int | Mapping[str, int] | None = None
    pad_to_multiple_of: int | None = None
    padding_side: str | None = None
    return_token_type_ids: bool | None = None
    return_attention_mask: bool | None = None
    max_entities: int | None = None
    return_entity_spans: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name}={getattr(self, name)!r} is not one of {', '.join(map(repr, choices))}")
        lengths = self.max_length.values() if isinstance(self.max_length, Mapping) else [self.max_length]
        least = [("max_entities", self.max_entities, 0), ("pad_to_multiple_of", self.pad_to_multiple_of, 1)]
        for name, value, minimum in least + [("max_length", length, 1) for length in lengths]:
            if value is not None and not (isinstance(value, Integral) and value >= minimum):
                raise InputError(f"{name} must be a whole number, {minimum} or more, not {value!r}")

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in fields(cls)}

    @property
    def pads(self) -> bool:
        return self.padding not in (False, "do_not_pad")

    def check_names(self, streams: Sequence[str]) -> None:
        if isinstance(self.max_length, Mapping) and (strange := set(self.max_length) - set(streams)):
            raise InputError(f"max_length names {strange.pop()!r}, but the tokenizers are {', '.join(streams)}")

    def length_for(self, name: str) -> int | None:
        return self.max_length.get(name) if isinstance(self.max_length, Mapping) else self.max_length

    def entity_layout(self, pad_id: int) -> Layout:
        return Layout(pad_id, width=(self.max_entities or 0) if self.padding == "max_length" else 0)


def stream_layout(settings: Settings, options: Options) -> Layout:
    length = options.length_for(settings.name) or settings.max_length
    left = (options.padding_side or settings.padding_side) == "left"
    width = (length or 0) if options.padding == "max_length" else 0
    return Layout(settings.pad_id, left, width, options.pad_to_multiple_of or 1)


class Shape:
    """What becomes of one stream's ids: what is kept, the frame, the padding and the keys."""

    def __init__(self, settings: Settings, options: Options, key_prefix: str | None = None) -> None:
        self.prefix = settings.key_prefix if key_prefix is None else key_prefix
        self.key = f"{self.prefix}input_ids"
        self.layout = stream_layout(settings, options)
        self.frame = settings.frame if options.add_special_tokens else Frame()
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
        if options.pads and (self.max_length or 0) % self.layout.multiple:
            raise InputError(f"max_length={self.max_length} is not a multiple of {self.layout.multiple}")

        def key_if(wanted: bool | None, name: str) -> str | None:
            return self.prefix + name if (name in settings.input_names if wanted is None else wanted) else None

        self.mask_key = key_if(options.return_attention_mask, "attention_mask")
        self.types = None
        if key := key_if(options.return_token_type_ids, "token_type_ids"):
            frame = settings.frame_types if options.add_special_tokens else Frame()
            self.types = Types(key, frame, settings.text_type, settings.pad_type)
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
        width = self.layout.width and self.layout.width + extra
        self.layout = replace(self.layout, width=width, left=left or self.layout.left)
        if types := self.types:
            self.types = replace(types, frame=Frame(types.frame.before, (types.text,) * len(ending)))

    @property
    def truncation_note(self) -> str:
        return f"truncated: {self.key} over {self.max_length} tokens lost their {'start' if self.keeps_last else 'end'}"

    @property
    def mask_layout(self) -> Layout:
        return replace(self.layout, pad=0)

    def labels(self, windows: Windows, frame: Frame) -> Sequences:
        return Sequences("labels", windows, replace(self.layout, pad=IGNORED), frame)

    def truncate(self, windows: Windows) -> Windows:
        return windows.keep(self.room, last=self.keeps_last)

    def column(self, kept: Windows) -> Sequences:
        return Sequences(self.key, kept, self.layout, self.frame, self.mask_key, self.types)

    def spans(self, mentions: Windows, kept: Windows, entities: Layout) -> Spans:
        layout = span_layout(self.key, self.layout, entities)
        return Spans(self.prefix + SPANS, layout, mentions, kept.starts, kept.lengths, len(self.frame.before))

    def one_row(self, ids: Array, convert: Convert, out: dict[str, Any]) -> None:
        """Add a batch of one that needs no padding to `out`. The gather's fixed cost would double such a call."""
        if self.room is not None and len(ids) > self.room:
            ids = ids[-self.room :] if self.keeps_last else ids[: self.room]
        framed = np.concatenate((self._before, ids, self._after))[None]
        out[self.key] = convert(framed)
        if types := self.types:
            out[types.key] = convert(
                np.array([[*types.frame.before, *[types.text] * len(ids), *types.frame.after]], np.int64)
            )
        if self.mask_key:
            mask = np.empty(framed.shape, np.int64)
            mask.fill(1)
            out[self.mask_key] = convert(mask)


def span_layout(ids_key: str, ids: Layout, entities: Layout) -> Layout:
    return Layout(-1, width=entities.width, follows=ids_key if ids.left else None)
