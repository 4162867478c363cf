"""`export`: the model's tokenizer as stock files, which a server loads without this library."""

import json
from pathlib import Path
from typing import Any

import msgspec

from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files.atomic import remove, update_folder, writing
from recwiz_tok.files.json_values import parse_json
from recwiz_tok.hf.answering import Answering
from recwiz_tok.hf.served_template import served_template
from recwiz_tok.pipeline import saved

_GENERATION, _TEMPLATE, _SENTENCEPIECE = "generation_config.json", "chat_template.jinja", "tokenizer.model"
# An earlier tokenizer's files that a loader would prefer to these, or merge with them.
_RIVALS = ("special_tokens_map.json", "added_tokens.json", "chat_template.json", _TEMPLATE, "additional_chat_templates")


def export(answering: Answering, folder: Path) -> None:
    tokenizer, codec = answering.tokenizer, answering.stream.codec
    if not codec.has_tokenizer_json:
        raise InputError(f"a {type(tokenizer).__name__} runs code of its own, so no stock tokenizer gives its ids")
    _check_folder(folder, len(tokenizer))
    definition = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    # Servers leave special tokens out of the text that they return.
    item_tokens = set(answering.item_tokens) - set(tokenizer.special_tokens_map.values())
    for token in definition["added_tokens"]:
        token["special"] &= token["content"] not in item_tokens
    config = _config(answering, definition["added_tokens"])
    files = {"tokenizer.json": _as_json(definition), saved.CONFIG: _as_json(config)}
    if stops := _stops(answering, earlier := _read(folder / _GENERATION)):
        files[_GENERATION] = _as_json(earlier | {"eos_token_id": stops})
    if (model := Path(getattr(tokenizer, "vocab_file", None) or "")).suffix == ".model" and model.is_file():
        # llama.cpp's converter reads some families' vocabularies only from this.
        files[_SENTENCEPIECE] = model.read_bytes()
    update_folder(folder, files)
    with writing(folder):
        for name in _RIVALS:
            remove(folder / name)


def _check_folder(folder: Path, size: int) -> None:
    if folder.exists() and not folder.is_dir():
        raise StoreError(f"{folder} is a file; name a folder")
    if "recwiz_tok" in _read(folder / saved.CONFIG):
        raise StoreError(f"{folder} holds a saved BaseTokenizer, which an export would replace; choose another folder")
    config = _read(folder / "config.json")
    if isinstance(rows := config.get("text_config", config).get("vocab_size"), int) and rows < size:
        raise InputError(
            f"the model in {folder} has {rows:,} tokens, and this tokenizer has {size:,}; resize and save it again"
        )


def _config(answering: Answering, added: list[dict[str, Any]]) -> dict[str, Any]:
    """In the terms that transformers 4 and 5 share. The generic class takes `tokenizer.json` exactly as it is."""
    settings, tokenizer = answering.stream.settings, answering.tokenizer
    # Grammar engines and llama.cpp know one end token, and take it from here.
    end = {"eos_token": answering.end_of_turn} if answering.end_of_turn else {}
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **settings.special_tokens | end,
        "clean_up_tokenization_spaces": bool(tokenizer.clean_up_tokenization_spaces),
        "model_input_names": list(settings.input_names),
        "padding_side": "left" if answering.chat else settings.padding_side,
        "truncation_side": settings.truncation_side,
        "added_tokens_decoder": {token["id"]: {k: v for k, v in token.items() if k != "id"} for token in added},
    }
    templates = {"default": settings.chat_template, "tool_use": settings.tool_template}
    named = [{"name": name, "template": served_template(answering, text)} for name, text in templates.items() if text]
    return config | ({"chat_template": named if len(named) > 1 else named[0]["template"]} if named else {})


def _stops(answering: Answering, earlier: dict[str, Any]) -> list[int]:
    """The end of a turn, the eos token, and whatever else the model in the folder stops at."""
    tokenizer, known = answering.tokenizer, earlier.get("eos_token_id")
    own = tokenizer.convert_tokens_to_ids([token for token in (answering.end_of_turn, tokenizer.eos_token) if token])
    return list(dict.fromkeys([*own, *([known] if isinstance(known, int) else known or ())]))


def _read(path: Path) -> dict[str, Any]:
    return parse_json(path.read_bytes(), path, dict[str, Any]) if path.is_file() else {}


def _as_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))
