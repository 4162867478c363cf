"""A special token for a BPE tokenizer whose model has no spare embedding row."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from recwiz_tok.errors import InputError
from recwiz_tok.files import hub
from recwiz_tok.files.atomic import update_folder
from recwiz_tok.files.json_values import parse_json
from recwiz_tok.vocab.bpe_edit import Edit, merge_pairs, place_token
from recwiz_tok.vocab.loading import load_tokenizer
from recwiz_tok.vocab.sources import read_whole

# tokenizer.json is last. The others follow from it, so a run that is killed between two renames can be run again.
_FILES = (
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
    "merges.txt",
    "vocab.json",
    "tokenizer.json",
)


class Replacement(NamedTuple):
    """What `replace_last_token` did. `removed` is None if the token needed no room; `files` are those written."""

    token: str
    id: int
    removed: str | None
    dropped_merges: int
    files: tuple[str, ...]

    @property
    def changed(self) -> bool:
        return bool(self.files)


def replace_last_token(
    source: str | os.PathLike[str], token: str, out: str | os.PathLike[str], *, dry_run: bool = False
) -> Replacement:
    """Make `token` a special token of the BPE tokenizer in `source`, a folder or a hub name, at no cost in size.

    It takes the highest id below the model's `vocab_size` that a merge makes and no merge uses. The tokenizer's and
    the model's settings, but no weights, are written to the folder `out`, which may be `source`.
    """
    if token.strip() != token or not token or not token.isprintable():
        raise InputError(f"the token must be printable, with no space at either end, not {token!r}")
    before = _read_files(os.fspath(source))
    files, edit = _edited(before, os.fspath(source), token)
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; the output is a folder")
    present = _read_files(str(out)) if out.exists() else {}
    for name, content in present.items():
        if content not in (before.get(name), files.get(name)):
            raise InputError(f"{out / name} belongs to another tokenizer; write to a new folder")
    changes = {name: files[name] for name in _FILES if name in files and files[name] != present.get(name)}
    if changes and (out / "tokenizer.model").exists():
        raise InputError(f"{out / 'tokenizer.model'} would keep the old token; write to a new folder")
    if changes and not dry_run:
        update_folder(out, changes)
    return Replacement(token, edit.entry["id"], edit.removed, edit.dropped_merges, tuple(changes))


def _read_files(source: str) -> dict[str, bytes]:
    if os.path.isdir(source):
        return {name: read_whole(Path(source, name)) for name in _FILES if Path(source, name).exists()}
    if os.path.exists(source):
        raise InputError(f"{source} is a file; give the folder that holds the tokenizer")
    try:
        paths = dict(zip(_FILES, map(hub.Files(source, "model").optional, _FILES), strict=True))
    except (OSError, ValueError) as error:
        raise InputError(f"{source} is no folder, and no model on the hub that can be reached") from error
    return {name: read_whole(path) for name, path in paths.items() if path}


def _edited(files: dict[str, bytes], source: str, token: str) -> tuple[dict[str, bytes], Edit]:
    """The files with the token in place. One whose meaning stays keeps its bytes."""
    if "tokenizer.json" not in files:
        if "merges.txt" not in files:
            raise InputError(f"{source} has neither tokenizer.json nor merges.txt")
        files = files | {"tokenizer.json": load_tokenizer(source).backend_tokenizer.to_str().encode()}
    files = dict(files)
    originals, parsed = (
        {name: parse_json(files[name], f"{source}/{name}", dict) for name in files if name.endswith(".json")}
        for _ in range(2)
    )
    tokenizer = parsed["tokenizer.json"]
    ids = _load(files["tokenizer.json"], source).get_vocab()
    if "merges" not in tokenizer["model"]:
        raise InputError(f"{source} is not a BPE tokenizer")
    edit = place_token(tokenizer, token, _embedding_rows(parsed.get("config.json", {}), tokenizer, source))
    if tokenizer == originals["tokenizer.json"]:
        return files, edit
    _update_settings(parsed, edit)
    if "vocab.json" in parsed and edit.removed:
        parsed["vocab.json"] = tokenizer["model"]["vocab"]
    for name, value in parsed.items():
        if value != originals.get(name):
            # Indenting takes json's slow path, and no one reads a vocabulary by eye.
            indent = None if name in ("tokenizer.json", "vocab.json") else 2
            files[name] = (json.dumps(value, ensure_ascii=False, indent=indent) + "\n").encode()
    if "merges.txt" in files and edit.removed:
        files["merges.txt"] = "\n".join(["#version: 0.2", *map(" ".join, merge_pairs(tokenizer["model"])), ""]).encode()

    ids.pop(edit.removed, None)
    if _load(files["tokenizer.json"], source).get_vocab() != ids | {token: edit.entry["id"]}:
        raise InputError(f"{source}: placing {token!r} would renumber other tokens")
    return files, edit


def _load(content: bytes, source: str) -> Tokenizer:
    try:
        return Tokenizer.from_buffer(content)
    except ValueError as error:
        raise InputError(f"{source}/tokenizer.json is not a tokenizer: {error}") from error


def _embedding_rows(config: dict[str, Any], tokenizer: dict[str, Any], source: str) -> int:
    rows = config.get("vocab_size", (config.get("text_config") or {}).get("vocab_size"))
    if rows is None:
        # With no model to ask, the table is taken to end where the BPE vocabulary does.
        return max(tokenizer["model"]["vocab"].values(), default=0) + 1
    if not isinstance(rows, int):
        raise InputError(f"{source}/config.json: vocab_size is {rows!r}, not an integer")
    return rows


def _update_settings(parsed: dict[str, dict[str, Any]], edit: Edit) -> None:
    token, id = edit.entry["content"], edit.entry["id"]
    config, token_map = parsed.setdefault("tokenizer_config.json", {}), parsed.get("special_tokens_map.json", {})
    if edit.removed and edit.old_id is not None:
        parsed.get("added_tokens.json", {}).pop(token, None)
        config.get("added_tokens_decoder", {}).pop(str(edit.old_id), None)
        for name in ("config.json", "generation_config.json"):
            _renumber(parsed.get(name, {}), edit.old_id, id)
    if "added_tokens_decoder" in config:
        config["added_tokens_decoder"][str(id)] = {key: value for key, value in edit.entry.items() if key != "id"}

    def is_token(value: Any) -> bool:
        return (value.get("content") if isinstance(value, dict) else value) == token

    if any(is_token(value) for key, value in (token_map | config).items() if key.endswith("_token")):
        return
    extra = config.get("extra_special_tokens")
    key = "extra_special_tokens" if extra and isinstance(extra, list) else "additional_special_tokens"
    # The list in tokenizer_config.json hides the one in special_tokens_map.json, so it starts from that.
    config[key] = config.get(key) or list(token_map.get(key) or [])
    for tokens in (config[key], token_map.get(key)):
        if isinstance(tokens, list) and not any(map(is_token, tokens)):
            tokens.append(token)


def _renumber(config: dict[str, Any], old_id: int, new_id: int) -> None:
    for key, value in config.items():
        if isinstance(value, dict):
            _renumber(value, old_id, new_id)
        elif key.endswith("_token_id") and isinstance(value, list):
            config[key] = [new_id if id == old_id else id for id in value]
        elif key.endswith("_token_id") and value == old_id:
            config[key] = new_id
