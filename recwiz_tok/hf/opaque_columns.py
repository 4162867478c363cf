"""`prepare`'s encode stage where only `encodes` and `mergeEncoding` know the result: what they return is stored."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np

from recwiz_tok.encoding.engine import Written
from recwiz_tok.errors import InputError
from recwiz_tok.hf.call import Caller
from recwiz_tok.hf.call_outputs import outputs_of
from recwiz_tok.hf.fallback import Request
from recwiz_tok.ragged import Ragged, lengths_of, offsets_of
from recwiz_tok.tensors.batch import flatten
from recwiz_tok.tensors.columns import Column, Records, Scalars, Sequences, Spans, Windows, json_rows
from recwiz_tok.tensors.options import Options
from recwiz_tok.tensors.outputs import ENTITIES, Output

_ROWS_A_CALL = 1024


def opaque_columns(owner: Any, written: Sequence[Written], options: Options, notes: Counter[str]) -> list[Column]:
    caller: Caller = owner.recwiz_state.caller(owner)
    # Rows are stored unpadded. A max_length that only sets the padded width is left out with the padding.
    left_out = {"padding", "pad_to_multiple_of", "padding_side", "max_entities"}
    left_out |= {"max_length"} if options.pads and not options.truncation else set()
    kwargs = {k: v for k, v in asdict(options).items() if v != getattr(Options, k) and k not in left_out}
    request = Request(caller.plan(kwargs | {"max_entities": None}))

    parts: dict[str, list[Ragged]] = defaultdict(list)
    kinds: dict[str, str] = {}
    outputs: dict[str, Output] = {}
    total = len(written[0].texts)
    # With no examples, one empty text shows which outputs there are.
    for start in range(0, total or 1, _ROWS_A_CALL):
        encodings = caller.encodes([[_chunk(own, start)] for own in written], request, kwargs, notes)
        origins = {id(value): (number, key) for number, e in enumerate(encodings) for key, value in e.items()}
        flat = {key: value for key, value in flatten(caller.merge(encodings)).items() if key != ENTITIES}
        outputs = outputs_of(caller, options, {key: origins.get(id(value)) for key, value in flat.items()})
        count = min(total - start, _ROWS_A_CALL)
        for key, rows in _unpadded(flat, outputs).items():
            kind = kinds.setdefault(key, _kind(outputs.get(key), rows))
            if kind in ("ids", "numbers") and _kind(outputs.get(key), rows) != kind:
                raise InputError(f"the hooks give whole numbers under {key!r} for some rows, and not for others")
            if len(rows) != (count or 1):
                raise InputError(
                    f"prepare needs one row for each example, but the hooks gave {len(rows)} {key} for {count}"
                )
            parts[key].append(_stored(kind, rows[:count]))
    return [_column(kinds[key], key, Ragged.concat(rows), outputs.get(key, Output())) for key, rows in parts.items()]


def _chunk(written: Written, start: int) -> Written:
    texts, mentions = written.texts[start : start + _ROWS_A_CALL] or [""], written.mentions
    if mentions is not None:
        mentions = mentions.take(np.arange(*mentions.rows.searchsorted([start, start + _ROWS_A_CALL])))
        mentions = mentions._replace(rows=mentions.rows - start)
    return Written(texts, mentions)


def _unpadded(flat: Mapping[str, Any], outputs: Mapping[str, Output]) -> dict[str, list[Any]]:
    """Lists of rows, less any padding that an override of `encodes` insisted on."""
    rows = {key: value.tolist() if hasattr(value, "tolist") else list(value) for key, value in flat.items()}
    known = {key: outputs[key] for key in rows if key in outputs}
    for ids, masks in [(output.follows, rows[key]) for key, output in known.items() if output.role == "mask"]:
        for key, output in known.items() if not all(map(all, masks)) else ():
            if output.role == "spans" and output.follows == ids and not all(mask[0] for mask in masks):
                raise InputError("entity spans cannot be stored when an override of `encodes` pads on the left")
            if output.role != "spans" and ids in (key, output.follows):
                rows[key] = [list(compress(row, mask)) for row, mask in zip(rows[key], masks, strict=True)]
    return rows


def _kind(output: Output | None, rows: list[Any]) -> str:
    if output and output.role == "spans":
        return "spans"
    if all(type(row) is int for row in rows):
        return "numbers"
    return "ids" if all(isinstance(row, list) and {*map(type, row)} <= {int} for row in rows) else "other"


def _stored(kind: str, rows: list[Any]) -> Ragged:
    if kind == "spans":
        return Ragged(np.array([s for row in rows for s in row], np.int64).reshape(-1, 2), offsets_of(lengths_of(rows)))
    return json_rows(rows) if kind == "other" else Ragged.from_rows([[r] for r in rows] if kind == "numbers" else rows)


def _column(kind: str, key: str, rows: Ragged, output: Output) -> Column:
    if kind == "numbers":
        return Scalars(key, output, rows.values)
    if kind == "spans":
        zeros = np.zeros(len(rows.lengths), np.int64)
        return Spans(key, output, Windows.of(rows), zeros, zeros + rows.values.max(initial=0), 0)
    if kind == "other":
        return Records(key, output, Windows.of(rows), single=True)
    return Sequences(key, Windows.of(rows), output)
