"""`prepare` for a subclass with overrides: each example goes through the same steps as a call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from recwiz_tok.data.markup import CLOSE, OPEN, PIN
from recwiz_tok.errors import InputError
from recwiz_tok.hf.padding import layouts_for
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.ragged import Ragged, lengths_of, offsets_of
from recwiz_tok.tensors.batch import Layout, flatten
from recwiz_tok.tensors.columns import Column, Records, Scalars, Sequences, Spans, Windows, json_rows
from recwiz_tok.tensors.shaping import SPANS, Options

if TYPE_CHECKING:
    from recwiz_tok.hf.tokenizer import BaseTokenizer

_ROWS_A_CALL = 1024


class Hooked:
    def __init__(self, owner: BaseTokenizer) -> None:
        self._owner = owner

    def require_text_only(self, recipe: str) -> None:
        calls = self._owner._calls()
        if others := sorted(calls.overridden - {"preprocess", "process_entities"}):
            raise InputError(f"{recipe} encodes turn by turn, so it cannot honour an override of {others[0]}")
        if any(map(is_composite, self._owner._wrapped)):
            raise InputError(f"{recipe} cannot use a BaseTokenizer inside another; pass that one's tokenizers")

    def rewrite_turn(self, turn: str) -> str:
        calls = self._owner._calls()
        turn = self._owner.preprocess(turn)
        if "process_entities" not in calls.overridden:
            return turn
        plain, ids = calls.processed(turn)
        # Ids that cannot be placed in the text stay as mentions with no span.
        parts = [plain, *[""] * (2 * len(ids))]
        with suppress(InputError):
            parts = calls.engine.tags.parts(turn, plain, ids)
        parts[1::2] = [
            f"{OPEN}{words}{PIN}{entity_id}{CLOSE}" for words, entity_id in zip(parts[1::2], ids, strict=True)
        ]
        return "".join(parts)

    def columns(self, texts: Sequence[str], options: Options) -> list[Column]:
        calls = self._owner._calls()
        # Rows are stored unpadded. A max_length that only sets the padded width is left out with the padding.
        kwargs = {name: value for name, value in asdict(options).items() if value != getattr(Options, name)}
        for name in (
            "padding",
            "pad_to_multiple_of",
            "padding_side",
            *("max_length",) * (options.pads and not options.truncation),
        ):
            kwargs.pop(name, None)
        kwargs["max_entities"] = options.max_entities
        if "encodes" in calls.overridden and options.max_entities == self._owner.max_entities:
            del kwargs["max_entities"]

        parts: dict[str, list[Ragged]] = defaultdict(list)
        kinds: dict[str, str] = {}
        origins: dict[str, tuple[int, str]] = {}
        for start in range(0, max(len(texts), 1), _ROWS_A_CALL):
            chunk = list(texts[start : start + _ROWS_A_CALL])
            encodings: list[Any]
            if calls.overridden <= {"preprocess"} and chunk:
                merged, encodings = calls(chunk, None, kwargs), []
            else:
                merged, encodings = calls.stepwise(chunk or [""], None, kwargs, batched=True)
            made_by = {id(value): (n, key) for n, e in enumerate(encodings) for key, value in e.items()}
            flat = flatten(merged)
            origins |= {key: made_by[id(value)] for key, value in flat.items() if id(value) in made_by}
            for key, rows in _unpadded(flat).items():
                kind = kinds.setdefault(key, _kind(key, rows))
                if kind in ("ids", "numbers") and _kind(key, rows) != kind:
                    raise InputError(f"the hooks give whole numbers under {key!r} for some rows, and not for others")
                parts[key].append(_stored(kind, key, rows[: len(chunk)], len(chunk)))
        layouts = layouts_for(self._owner, list(parts), options, origins)
        return [
            _column(kinds[key], key, Ragged.concat(rows), layouts.get(key, Layout())) for key, rows in parts.items()
        ]


def _unpadded(flat: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Lists of rows, less any padding that an override of `encodes` insisted on."""
    rows = {key: value.tolist() if hasattr(value, "tolist") else list(value) for key, value in flat.items()}
    for mask_key in [key for key in rows if key.endswith("attention_mask")]:
        masks, prefix = rows[mask_key], mask_key.removesuffix("attention_mask")
        if not all(map(all, masks)):
            if prefix + SPANS in rows and not all(mask[0] for mask in masks):
                raise InputError("entity spans cannot be stored when an override of `encodes` pads on the left")
            for key in rows.keys() & {prefix + name for name in ("input_ids", "token_type_ids", "attention_mask")}:
                rows[key] = [
                    [v for v, m in zip(row, mask, strict=True) if m] for row, mask in zip(rows[key], masks, strict=True)
                ]
    return rows


def _kind(key: str, rows: list[Any]) -> str:
    if key.endswith(SPANS):
        return "spans"
    if all(type(row) is int for row in rows):
        return "numbers"
    return "ids" if all(isinstance(row, list) and {*map(type, row)} <= {int} for row in rows) else "other"


def _stored(kind: str, key: str, rows: list[Any], count: int) -> Ragged:
    if len(rows) != count:
        raise InputError(f"prepare needs one row for each example, but the hooks gave {len(rows)} {key} for {count}")
    if kind == "spans":
        return Ragged(np.array([s for row in rows for s in row], np.int64).reshape(-1, 2), offsets_of(lengths_of(rows)))
    return json_rows(rows) if kind == "other" else Ragged.from_rows([[r] for r in rows] if kind == "numbers" else rows)


def _column(kind: str, key: str, rows: Ragged, layout: Layout) -> Column:
    if kind == "numbers":
        return Scalars(key, layout, rows.values)
    if kind == "spans":
        zeros = np.zeros(len(rows.lengths), np.int64)
        return Spans(key, layout, Windows.of(rows), zeros, zeros + rows.values.max(initial=0), 0)
    return (
        Records(key, layout, Windows.of(rows), single=True)
        if kind == "other"
        else Sequences(key, Windows.of(rows), layout)
    )
