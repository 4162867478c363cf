"""Saving a tokenizer. Its parts go into a folder named after their content; writing the config switches to it."""

from __future__ import annotations

import copy
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from tokenizers import Tokenizer

from recwiz_tok.encoding.definition import Definition
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import hub
from recwiz_tok.files.atomic import remove, staged, write_bytes, writing
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.pipeline import saved

if TYPE_CHECKING:
    from recwiz_tok.hf.tokenizer import BaseTokenizer

_STUB = b'''"""Lets AutoTokenizer find the class. It needs the recwiz-tok package."""

from recwiz_tok import BaseTokenizer  # noqa: F401
'''
# An earlier tokenizer's files, from which AutoTokenizer would quietly build a plain tokenizer.
_STALE = [
    "tokenizer.json", "tokenizer.model", "tekken.json", "tiktoken.model", "spiece.model", "sentencepiece.bpe.model",
    "vocab.json", "merges.txt", "vocab.txt", "added_tokens.json", "special_tokens_map.json", "chat_template.jinja",
]  # fmt: skip
# What transformers does not save, or does not always load again.
_ATTRIBUTES = (
    "padding_side", "truncation_side", "model_max_length", "model_input_names", "split_special_tokens",
    "clean_up_tokenization_spaces", "chat_template", "_pad_token_type_id",
)  # fmt: skip
OPTION_DEFAULTS = {"on_unknown": "warn", "max_entities": None, "link": False}
_MANY_ADDED_TOKENS = 1000


def class_name(value: Any) -> tuple[str, str]:
    return type(value).__module__, type(value).__qualname__


def _integer_keys(value: Any, path: list[str | int]) -> Iterator[list[str | int]]:
    if isinstance(value, dict):
        kinds = set(map(type, value))
        if int in kinds and len(kinds) > 1:
            raise InputError(
                f"get_init_kwargs mixes integer and other keys in {path[0]!r}, which JSON cannot keep apart"
            )
        if kinds == {int}:
            yield path
    if isinstance(value, dict | list | tuple):
        children = value.values() if isinstance(value, dict) else value
        if not set(map(type, children)) <= {int, str, float}:
            for key, child in value.items() if isinstance(value, dict) else enumerate(value):
                yield from _integer_keys(child, [*path, key])


def _kwargs_json(kwargs: dict[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike) or hasattr(value, "tolist"):
            return value.tolist() if hasattr(value, "tolist") else os.fspath(value)
        raise InputError(f"get_init_kwargs must return JSON values, not {type(value).__name__}")

    return msgspec.json.encode(kwargs, enc_hook=plain)


def save_kwargs(owner: BaseTokenizer, folder: str | os.PathLike[str], filename_prefix: str | None) -> Path:
    path = Path(folder, saved.prefixed(saved.KWARGS, filename_prefix))
    write_bytes(path, _kwargs_json(owner.get_init_kwargs()))
    return path


def _save_wrapped(tokenizer: Any, stream: Any, folder: Path) -> saved.Wrapped:
    definition, kind = None, class_name(tokenizer)
    if is_composite(tokenizer):
        tokenizer.save_pretrained(folder)
        return saved.Wrapped(kind, stream.settings, None, False, {})
    attributes = {name: getattr(tokenizer, name) for name in _ATTRIBUTES}
    tokenizer = copy.copy(tokenizer)
    tokenizer._auto_class = None
    # Where it came from is a path on someone's machine, and no part of the tokenizer.
    local = ("name_or_path", "is_local", "local_files_only")
    tokenizer.init_kwargs = {key: value for key, value in tokenizer.init_kwargs.items() if key not in local}
    if (backend := vars(tokenizer).get("_tokenizer")) is not None:
        definition = "tokenizer.json"
        config = Definition(exact := backend.to_str())
        if len(config.added) > _MANY_ADDED_TOKENS:
            # transformers loads added tokens one by one, so it gets a copy without most of them.
            definition, named = saved.BACKEND, set(tokenizer.all_special_tokens)
            folder.mkdir(parents=True)
            (folder / definition).write_text(exact, "utf-8")
            tokenizer._tokenizer = Tokenizer.from_str(
                config.to_json([t for t in config.added.values() if t.content in named])
            )
    tokenizer.save_pretrained(folder, save_jinja_files=False)
    return saved.Wrapped(kind, stream.settings, definition, stream.is_native, attributes)


def _files(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _digests(folder: Path) -> dict[str, str]:
    return {name: saved.digest(path.read_bytes()) for name, path in _files(folder).items()}


def save(owner: BaseTokenizer, directory: str | os.PathLike[str], filename_prefix: str | None) -> tuple[str, ...]:
    root = Path(directory)
    if root.exists() and not root.is_dir():
        raise StoreError(f"{root} is a file; name a folder")
    if filename_prefix and not re.fullmatch(r"[^/\\:]+", filename_prefix):
        raise InputError(f"filename_prefix={filename_prefix!r} must be part of a file's name, not a path")
    kwargs = owner.get_init_kwargs()
    kwargs_json, integer_keys = _kwargs_json(kwargs), list(_integer_keys(kwargs, []))
    config_path, kwargs_path = (root / saved.prefixed(name, filename_prefix) for name in (saved.CONFIG, saved.KWARGS))
    stem = saved.prefixed("recwiz-", filename_prefix)
    streams = owner._calls().engine.streams

    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", f".{stem}", root) as scratch, owner._runtime.lock:
            parts = Path(scratch, "parts")
            parts.mkdir()
            wrapped = [_save_wrapped(t, streams[n], parts / str(n)) for n, t in enumerate(owner._wrapped)]
            (parts / saved.KWARGS).write_bytes(kwargs_json)
            (parts / saved.CATALOG).write_bytes(msgspec.json.encode(owner.catalog.to_dict()))
            if owner.recipe:
                (parts / saved.RECIPE).write_bytes(msgspec.json.encode(owner.recipe))
            digests = _digests(parts)
            folder = root / (stem + saved.digest(msgspec.json.encode(digests)))
            if _digests(folder) != digests:
                remove(folder)
                try:
                    with staged(folder) as place:
                        parts.rename(place)
                except StoreError:
                    # Another rank may have just saved the same tokenizer.
                    if _digests(folder) != digests:
                        raise

        replaced = saved.digest(kwargs_path.read_bytes()) if kwargs_path.is_file() else None
        options = {name: getattr(owner, name) for name in OPTION_DEFAULTS}
        manifest = saved.TokenizerManifest(
            saved.VERSION,
            class_name(owner),
            folder.name,
            digests,
            bool(owner._wrapped.given_names),
            wrapped,
            integer_keys,
            options,
        )
        write_bytes(root / saved.STUB, _STUB)
        write_bytes(config_path, _config(recwiz_tok=msgspec.structs.replace(manifest, replaced_kwargs=replaced)))
        write_bytes(kwargs_path, kwargs_json)
        write_bytes(config_path, _config(recwiz_tok=manifest))
        if filename_prefix and not any((root / name).exists() for name in (saved.CONFIG, *_STALE)):
            # With no config of its own here, AutoTokenizer would build an empty tokenizer from a model's.
            write_bytes(root / saved.CONFIG, _config(recwiz_prefix=filename_prefix))

        for path in root.iterdir():
            is_old = re.fullmatch(re.escape(stem) + "[0-9a-f]{16}", path.name) and path != folder
            if is_old or (not filename_prefix and path.name in _STALE):
                with suppress(FileNotFoundError):
                    remove(path)
    return tuple(map(str, (config_path, kwargs_path, root / saved.STUB, *_files(folder).values())))


def _config(**entries: Any) -> bytes:
    config = {
        "tokenizer_class": "BaseTokenizer",
        "auto_map": {"AutoTokenizer": [f"{Path(saved.STUB).stem}.BaseTokenizer", None]},
        # No such file exists, so a plain tokenizer cannot be built from a `tokenizer.json` that is put here later.
        "fast_tokenizer_files": ["import_recwiz_tok_first/tokenizer.0.0.0.json"],
        **msgspec.to_builtins(entries),
    }
    return json.dumps(config, indent=1).encode()


def push(owner: BaseTokenizer, repo_id: str, **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        owner.save_pretrained(scratch)
        return hub.push(Path(scratch), repo_id, "model", ["recwiz-" + "[0-9a-f]" * 16 + "/*", *_STALE], **options)
