"""What each key of a call's result is, also where composites are nested or an override has moved the keys."""

import dataclasses
from collections.abc import Mapping

from msgspec.structs import replace

from recwiz_tok.hf.call import Caller
from recwiz_tok.hf.wrapped import is_composite, is_entity_only
from recwiz_tok.tensors.batch import NESTED
from recwiz_tok.tensors.options import Options
from recwiz_tok.tensors.outputs import ENTITIES, Output
from recwiz_tok.tensors.shape import call_outputs


def _of_stream(caller: Caller, number: int, options: Options) -> dict[str, Output]:
    """By key, without the stream's prefix."""
    tokenizer, stream = caller.wrapped[number], caller.engine.streams[number]
    if not is_composite(tokenizer) or is_entity_only(tokenizer):
        return call_outputs(stream, options, caller.engine.catalog.pad_id)
    own = dataclasses.replace(options, max_length=options.length_for(stream.settings.name))
    inner = outputs_of(tokenizer.recwiz_state.caller(tokenizer), own, {})
    return {key: replace(output, stream=number) for key, output in inner.items()}


def _moved(output: Output, prefix: str) -> Output:
    return replace(output, follows=prefix + output.follows) if output.follows else output


def outputs_of(caller: Caller, options: Options, origins: Mapping[str, tuple[int, str] | None]) -> dict[str, Output]:
    """Every key that a call can give, and those of `origins`, which has the stream and key that each came from.

    Where that is not known, a nested key goes to the stream that its parent names, else by order.
    """
    names, pad_id = caller.wrapped.names, caller.engine.catalog.pad_id
    streams = [_of_stream(caller, number, options) for number in range(len(names))]
    outputs = {ENTITIES: options.entity_output(pad_id), "targets": Output("targets", pad=pad_id)}
    for number, own in enumerate(streams):
        prefix = caller.wrapped.key_prefix(number)
        # These two are the primary's under their plain names too.
        plain = ("labels", "assistant_masks") if number == 0 else ()
        outputs = {key: _moved(own[key], prefix) for key in plain} | outputs
        outputs = {prefix + key: _moved(output, prefix) for key, output in own.items()} | outputs
    parents = list(dict.fromkeys(key.rpartition(NESTED)[0] for key in origins if NESTED in key))
    for key, origin in origins.items():
        parent, _, leaf = key.rpartition(NESTED)
        if origin is None and parent:
            origin = names.index(parent) if parent in names else parents.index(parent), leaf
        if origin and origin[0] < len(streams) and (output := streams[origin[0]].get(origin[1])):
            outputs[key] = _moved(output, key.removesuffix(origin[1]))
    return outputs
