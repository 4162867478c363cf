"""transformers' `pad`, for every key that a call or a recipe declares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from transformers.tokenization_utils_base import BatchEncoding

from recwiz_tok.compat.transformers import encoding_of
from recwiz_tok.hf.call import Caller
from recwiz_tok.hf.call_outputs import outputs_of
from recwiz_tok.prepared.collator import columns_of, gathered, pad_columns
from recwiz_tok.ragged import IGNORED
from recwiz_tok.tensors.batch import flatten, nest
from recwiz_tok.tensors.options import Options
from recwiz_tok.tensors.outputs import ENTITIES, Output


def pad_inputs(caller: Caller, recipe: Mapping[str, Output], inputs: Any, options: Options, return_tensors: Any) -> Any:
    """`inputs` are rows, a mapping of columns, or one example. `recipe` has the outputs of the owner's recipe."""
    if not isinstance(inputs, Mapping):
        if not len(inputs):
            return encoding_of({})
        is_default = options == Options(padding=True, max_entities=caller.engine.spec.options.max_entities)
        if is_default and (batch := gathered(inputs, return_tensors)):
            return encoding_of(batch)
    columns = flatten(inputs) if isinstance(inputs, Mapping) else columns_of(inputs)
    outputs = outputs_of(caller, options, dict.fromkeys(columns))
    # Where a recipe's output is just a call's, the call's declaration stands, since it follows these options.
    outputs |= {key: own for key, own in recipe.items() if key not in outputs or outputs[key].role != own.role}

    ids_keys = [key for key in columns if key in outputs and outputs[key].role == "ids"]
    lead = columns[ids_keys[0]] if ids_keys else columns.get(ENTITIES, [])
    if isinstance(inputs, Mapping) and not len(lead):
        return encoding_of(dict(inputs))
    single = (isinstance(inputs, Mapping) and not hasattr(lead[0], "__iter__")) or _is_vector(lead)
    if single:
        columns, lead = {key: [value] for key, value in columns.items()}, [lead]
    if return_tensors is None and len(lead) and hasattr(lead[0], "dtype"):
        return_tensors = "pt" if hasattr(lead[0], "device") and hasattr(lead[0], "numpy") else "np"

    labels = outputs.get("labels")
    if (
        "labels" in columns
        and not single
        and (not labels or labels.role == "labels")
        and not _are_aligned(columns["labels"], lead)
    ):
        # The caller's own, such as one value for each class: the ids' width and side are not theirs.
        outputs["labels"] = Output(pad=IGNORED)
    streams, wants_mask = caller.engine.streams, options.return_attention_mask
    if wants_mask or (wants_mask is None and streams and "attention_mask" in streams[0].settings.input_names):
        for key in (key for key in ids_keys if key.endswith("input_ids")):
            if (mask_key := key.replace("input_ids", "attention_mask")) not in columns:
                columns[mask_key] = [[1] * len(row) for row in columns[key]]
                outputs[mask_key] = outputs[key].aligned(key, "mask", 0)

    if options.pads:
        batch = flatten(pad_columns(columns, outputs, return_tensors))
    else:
        batch = dict(BatchEncoding(columns, tensor_type=return_tensors))
    padded = _WithPrimaryIds(nest({key: rows[0] for key, rows in batch.items()} if single else batch))
    padded.prefix = caller.wrapped.key_prefix(0)
    return encoding_of(padded)


class _WithPrimaryIds(dict[str, Any]):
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
