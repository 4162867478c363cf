"""Bringing the manifest of an earlier store up to date. Shards are read as they are."""

from typing import Any

_ROLE_BY_ENDING = {
    "input_ids": "ids",
    "attention_mask": "mask",
    "token_type_ids": "per_token",
    "entity_spans": "spans",
    "labels": "labels",
}
_ROLE_BY_KEY = {
    **dict.fromkeys(("entities", "entity_vector"), "entities"),
    **dict.fromkeys(("targets", "rec_labels"), "targets"),
    **dict.fromkeys(("response", "target"), "response"),
    **dict.fromkeys(("messages", "completion"), "messages"),
    "dialogue": "ids",
}


def declare_outputs(manifest: dict[str, Any]) -> None:
    """Version 1 said only how each key is padded, so what the key is must be inferred, once, from its name."""
    outputs = manifest["outputs"] = manifest.pop("layouts")
    streams = [key for key in outputs if key.endswith("input_ids") or key == "dialogue"]
    before = None
    for key, output in outputs.items():
        ending = next(filter(key.endswith, _ROLE_BY_ENDING), "")
        role = _ROLE_BY_KEY.get(key) or _ROLE_BY_ENDING.get(ending, "values")
        if role == "ids":
            before, output["stream"] = key, streams.index(key)
        elif role == "response":
            output["stream"] = max(len(streams) - 1, 0)
        elif role in ("mask", "per_token", "spans", "labels"):
            ids = key.removesuffix(ending) + "input_ids"
            output["follows"] = ids if ids in outputs else before
        output["role"] = role
