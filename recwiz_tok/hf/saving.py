"""Saving a tokenizer. Its parts go into a folder named after their content; writing the config switches to it."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from tokenizers import Tokenizer

from recwiz_tok.compat import transformers as compat
from recwiz_tok.encoding.definition import Definition
from recwiz_tok.encoding.spec import StreamSpec
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import hub
from recwiz_tok.files.atomic import remove, staged, write_bytes, writing
from recwiz_tok.hf.forwarding import Forwarding
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.pipeline import saved

_STUB = b'''"""Lets AutoTokenizer find the class. It needs the recwiz-tok package."""

from recwiz_tok import BaseTokenizer  # noqa: F401
'''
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


def save_kwargs(owner: Forwarding, folder: str | os.PathLike[str], filename_prefix: str | None) -> Path:
    path = Path(folder, saved.prefixed(saved.KWARGS, filename_prefix))
    write_bytes(path, _kwargs_json(owner.get_init_kwargs()))
    return path


def _save_wrapped(tokenizer: Any, stream: StreamSpec, folder: Path) -> saved.Wrapped:
    definition, slimmed, kind = None, None, class_name(tokenizer)
    if is_composite(tokenizer):
        tokenizer.save_pretrained(folder)
        return saved.Wrapped(kind, stream.settings, None, False, {})
    if (backend := compat.backend_of(tokenizer)) is not None:
        definition = "tokenizer.json"
        config = Definition(exact := backend.to_str())
        if len(config.added) > _MANY_ADDED_TOKENS:
            # transformers loads added tokens one by one, so it gets a copy without most of them.
            definition, named = saved.BACKEND, set(tokenizer.all_special_tokens)
            folder.mkdir(parents=True)
            (folder / definition).write_text(exact, "utf-8")
            slimmed = Tokenizer.from_str(config.to_json([t for t in config.added.values() if t.content in named]))
    compat.save_plainly(tokenizer, folder, slimmed)
    attributes = {name: getattr(tokenizer, name) for name in compat.SETTINGS}
    return saved.Wrapped(kind, stream.settings, definition, stream.definition is not None, attributes)


def _files(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _digests(folder: Path) -> dict[str, str]:
    return {name: saved.digest(path.read_bytes()) for name, path in _files(folder).items()}


def save(owner: Forwarding, directory: str | os.PathLike[str], filename_prefix: str | None) -> tuple[str, ...]:
    root = Path(directory)
    if root.exists() and not root.is_dir():
        raise StoreError(f"{root} is a file; name a folder")
    if filename_prefix and not re.fullmatch(r"[^/\\:]+", filename_prefix):
        raise InputError(f"filename_prefix={filename_prefix!r} must be part of a file's name, not a path")
    kwargs = owner.get_init_kwargs()
    kwargs_json, integer_keys = _kwargs_json(kwargs), list(_integer_keys(kwargs, []))
    config_path, kwargs_path = (root / saved.prefixed(name, filename_prefix) for name in (saved.CONFIG, saved.KWARGS))
    stem = saved.prefixed("recwiz-", filename_prefix)
    state = owner.recwiz_state
    spec = state.caller(owner).engine.spec

    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", f".{stem}", root) as scratch, state.lock:
            parts = Path(scratch, "parts")
            parts.mkdir()
            wrapped = [_save_wrapped(t, spec.streams[n], parts / str(n)) for n, t in enumerate(state.wrapped)]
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
        named = bool(state.wrapped.given_names)
        manifest = saved.TokenizerManifest(
            saved.FORMAT.version, class_name(owner), folder.name, digests, named, wrapped, integer_keys, spec.options
        )
        write_bytes(root / saved.STUB, _STUB)
        write_bytes(config_path, _config(recwiz_tok=msgspec.structs.replace(manifest, replaced_kwargs=replaced)))
        write_bytes(kwargs_path, kwargs_json)
        write_bytes(config_path, _config(recwiz_tok=manifest))
        if filename_prefix and not any((root / name).exists() for name in (saved.CONFIG, *compat.TOKENIZER_FILES)):
            # With no config of its own here, AutoTokenizer would build an empty tokenizer from a model's.
            write_bytes(root / saved.CONFIG, _config(recwiz_prefix=filename_prefix))

        # From an earlier plain tokenizer's files, AutoTokenizer would quietly build that one.
        for path in root.iterdir():
            is_old = re.fullmatch(re.escape(stem) + "[0-9a-f]{16}", path.name) and path != folder
            if is_old or (not filename_prefix and path.name in compat.TOKENIZER_FILES):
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


def push(owner: Forwarding, repo_id: str, **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        owner.save_pretrained(scratch)
        return hub.push(
            Path(scratch), repo_id, "model", ["recwiz-" + "[0-9a-f]" * 16 + "/*", *compat.TOKENIZER_FILES], **options
        )
