"""Giving a special token an id inside a BPE vocabulary, in the parsed form of `tokenizer.json`."""

import re
from typing import Any, NamedTuple

from recwiz_tok.errors import InputError

_BYTE_TOKEN = re.compile("<0x[0-9A-F]{2}>")


class Edit(NamedTuple):
    """The token's entry in `added_tokens`, its id before, and the token and merges that made way."""

    entry: dict[str, Any]
    old_id: int | None
    removed: str | None = None
    dropped_merges: int = 0


def merge_pairs(model: dict[str, Any]) -> list[list[str]]:
    return [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]


def place_token(tokenizer: dict[str, Any], token: str, limit: int) -> Edit:
    """Change `tokenizer` so that `token` is a special token with an id below `limit`."""
    model, vocab = tokenizer["model"], tokenizer["model"]["vocab"]
    added = {entry["content"]: entry for entry in tokenizer.get("added_tokens", [])}
    prefix = len(model.get("continuing_subword_prefix") or "")
    pairs = merge_pairs(model)
    products = [left + right[prefix:] for left, right in pairs]
    made, used = set(products), {part for pair in pairs for part in pair}
    ids = vocab | {content: entry["id"] for content, entry in added.items()}
    old_id = ids.get(token)
    if token in vocab and token not in added and (token in made or token in used or len(token) == 1 or _is_byte(token)):
        raise InputError(f"{token!r} is an ordinary token (id {old_id}), and text would turn into it; choose another")

    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    entry = added.get(token, {"id": old_id, "content": token, **flags}) | {"special": True}
    edit = Edit(entry, old_id)
    if old_id is None or old_id >= limit:
        last = max(ids, key=ids.__getitem__)
        if old_id is not None and last != token:
            raise InputError(f"moving {token!r} would renumber {last!r}, which was added after it; move that first")
        spare = [
            product
            for product in made - used - added.keys() - {model.get("unk_token")}
            if vocab[product] < limit and not _is_byte(product)
        ]
        if not spare:
            raise InputError(f"no token below {limit} is made by a merge and used by none")
        removed = max(spare, key=vocab.__getitem__)
        entry["id"] = vocab[removed]
        model["vocab"] = {token if name == removed else name: id for name, id in vocab.items() if name != token}
        model["merges"] = [
            merge for merge, product in zip(model["merges"], products, strict=True) if product != removed
        ]
        edit = Edit(entry, old_id, removed, len(products) - len(model["merges"]))
        _renumber(tokenizer.get("post_processor"), token, entry["id"])
        if (padding := tokenizer.get("padding")) and padding["pad_token"] == token:
            padding["pad_id"] = entry["id"]
    if added.get(token) != entry:
        tokenizer["added_tokens"] = sorted((added | {token: entry}).values(), key=lambda entry: entry["id"])
    return edit


def _is_byte(token: str) -> bool:
    return _BYTE_TOKEN.fullmatch(token) is not None


def _renumber(processor: dict[str, Any] | None, token: str, id: int) -> None:
    """Post-processors hold the ids of the tokens that they add."""
    if processor is None:
        return
    for step in processor.get("processors", []):
        _renumber(step, token, id)
    for role in ("cls", "sep"):
        if role in processor and processor[role][0] == token:
            processor[role][1] = id
    for special in processor.get("special_tokens", {}).values():
        special["ids"] = [
            id if name == token else old for name, old in zip(special["tokens"], special["ids"], strict=True)
        ]
