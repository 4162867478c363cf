"""`pad`: which stream each key belongs to, and so how it is padded."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from transformers.tokenization_utils_base import BatchEncoding

from recwiz_tok.hf.plan import ENTITIES, encoding_of
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.prepared.collator import columns_of, gathered, pad_columns
from recwiz_tok.tensors.batch import NESTED, Layout, flatten, nest
from recwiz_tok.tensors.shaping import IGNORED, SPANS, Options, span_layout, stream_layout

if TYPE_CHECKING:
    from recwiz_tok.hf.tokenizer import BaseTokenizer

_FILLS = {"attention_mask": 0, "special_tokens_mask": 1, "offset_mapping": 0, "assistant_masks": 0, "labels": IGNORED}


def _stream_layouts(owner: BaseTokenizer, number: int, options: Options) -> dict[str, Layout]:
    """By key, without the stream's prefix."""
    tokenizer, settings = owner._wrapped[number], owner._calls().engine.streams[number].settings
    if is_composite(tokenizer):
        own = dataclasses.replace(options, max_length=options.length_for(settings.name))
        return _flat_layouts(tokenizer, own)
    ids, entities = stream_layout(settings, options), options.entity_layout(owner.pad_entity_id)
    layouts = {key: replace(ids, pad=fill) for key, fill in (_FILLS | {"token_type_ids": settings.pad_type}).items()}
    return layouts | {"input_ids": ids, SPANS: span_layout("input_ids", ids, entities), ENTITIES: entities}


def _moved(layout: Layout, prefix: str) -> Layout:
    return replace(layout, follows=prefix + layout.follows) if layout.follows else layout


def _flat_layouts(owner: BaseTokenizer, options: Options) -> dict[str, Layout]:
    layouts: dict[str, Layout] = {}
    for number in range(len(owner._wrapped)):
        prefix, own = owner._wrapped.key_prefix(number), _stream_layouts(owner, number, options)
        layouts |= {prefix + key: _moved(layout, prefix) for key, layout in own.items()}
        if not number:
            layouts |= {key: own[key] for key in own.keys() & {"labels", "assistant_masks"}}
    return layouts | {ENTITIES: options.entity_layout(owner.pad_entity_id), "targets": Layout(owner.pad_entity_id)}


def layouts_for(
    owner: BaseTokenizer, keys: Sequence[str], options: Options, origins: Mapping[str, tuple[int, str]] | None = None
) -> dict[str, Layout]:
    """`origins` gives the stream and key that a renamed output came from. Nested ones go by name, else by order."""
    layouts, names = _flat_layouts(owner, options), owner._wrapped.names
    parents = list(dict.fromkeys(key.rpartition(NESTED)[0] for key in keys if NESTED in key))
    for key in keys:
        parent, _, leaf = key.rpartition(NESTED)
        if origins and key in origins:
            number, leaf = origins[key]
        elif parent:
            number = names.index(parent) if parent in names else parents.index(parent)
        else:
            continue
        if number < len(names) and (layout := _stream_layouts(owner, number, options).get(leaf)):
            layouts[key] = _moved(layout, key.removesuffix(leaf))
    return layouts


def pad(owner: BaseTokenizer, inputs: Any, options: Options, return_tensors: str | None) -> Any:
    """transformers' `pad` for every key: rows, a mapping of columns, or one example."""
    if not isinstance(inputs, Mapping):
        if not len(inputs):
            return encoding_of({})
        if options == Options(padding=True, max_entities=owner.max_entities) and (
            batch := gathered(inputs, return_tensors)
        ):
            return encoding_of(batch)
    columns = flatten(inputs) if isinstance(inputs, Mapping) else columns_of(inputs)
    lead = next((rows for key, rows in columns.items() if key.endswith("input_ids")), None)
    lead = columns.get(ENTITIES, []) if lead is None else lead
    if isinstance(inputs, Mapping) and not len(lead):
        return encoding_of(dict(inputs))
    single = (isinstance(inputs, Mapping) and len(lead) > 0 and not hasattr(lead[0], "__iter__")) or _is_vector(lead)
    if single:
        columns, lead = {key: [value] for key, value in columns.items()}, [lead]
    if return_tensors is None and len(lead) and hasattr(lead[0], "dtype"):
        return_tensors = "pt" if hasattr(lead[0], "device") and hasattr(lead[0], "numpy") else "np"

    layouts = layouts_for(owner, list(columns), options)
    for key, layout in owner._recipe_layouts().items():
        if key in columns and (
            key not in layouts or not key.endswith(("input_ids", "attention_mask", "labels", SPANS))
        ):
            layouts[key] = layouts.get(key, layout) if key == ENTITIES else layout
    if "labels" in columns and not single and not _are_aligned(columns["labels"], lead):
        # Such as one value for each class, or a decoder's tokens: the ids' width and side are not theirs.
        layouts["labels"] = Layout(IGNORED)
    wants_mask = options.return_attention_mask
    if wants_mask or (wants_mask is None and "attention_mask" in owner._primary.model_input_names):
        for key in [key for key in columns if key.endswith("input_ids")]:
            mask_key = key.replace("input_ids", "attention_mask")
            if mask_key not in columns:
                columns[mask_key] = [[1] * len(row) for row in columns[key]]
                layouts[mask_key] = replace(layouts.get(key, Layout()), pad=0)

    if options.pads:
        batch = flatten(pad_columns(columns, layouts, return_tensors))
    else:
        batch = dict(BatchEncoding(columns, tensor_type=return_tensors))
    padded = _Padded(nest({key: rows[0] for key, rows in batch.items()} if single else batch))
    padded.prefix = owner._wrapped.key_prefix(0) if owner._wrapped else ""
    return encoding_of(padded)


class _Padded(dict[str, Any]):
    """Stock language-modelling collators ask for `input_ids`, and get the primary's."""

    prefix = ""

    def __missing__(self, key: str) -> Any:
        if key != "input_ids" or not self.prefix:
            raise KeyError(key)
        return self[self.prefix + key]


def _are_aligned(labels: Any, ids: Any) -> bool:
    return all(
        hasattr(own, "__len__") and np.ndim(own) and len(own) == len(row) for own, row in zip(labels, ids, strict=False)
    )


def _is_vector(value: Any) -> bool:
    return getattr(value, "ndim", None) == 1 and value.dtype != object
