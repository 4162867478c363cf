"""Saving a tokenizer. Its parts go into a folder named after their content; writing the config switches to it."""

import json
import os
import re
import tempfile
import warnings
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from recwiz_tok.checks import check_names
from recwiz_tok.compat import transformers as compat
from recwiz_tok.data.catalog_saved import saved_json
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import hub
from recwiz_tok.files.atomic import locked, remove, staged, write_bytes, writing
from recwiz_tok.hf.forwarding import Forwarding
from recwiz_tok.hf.python_parts import python_parts
from recwiz_tok.hf.wrapped_files import class_name, save_wrapped
from recwiz_tok.pipeline import saved, saved_templates

_STUB = b'''"""Lets AutoTokenizer find the class. It needs the recwiz-tok package."""

from recwiz_tok import BaseTokenizer  # noqa: F401
'''
_CARD = "README.md"
# What a killed save leaves: its scratch folder, or a file on its way into place.
_LEFT_OVER = re.compile(r"\.(.+-)?(recwiz-|tokenizer_|tokenization_recwiz|chat_template\.jinja).*\.partial")
# Every rank of a training run may save at once, and each waits for its turn.
_LONGEST_WAIT = 600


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


def _files(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _digests(folder: Path) -> dict[str, str]:
    return {name: saved.digest(path.read_bytes()) for name, path in _files(folder).items()}


def check_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that concern a push. The others concern a model's weights, and come when it is saved with its tokenizer."""
    check_names(options, (*hub.UPLOAD_OPTIONS, "repo_id", "tags", *compat.MODEL_SAVING_OPTIONS))
    return {name: value for name, value in options.items() if name not in compat.MODEL_SAVING_OPTIONS}


def _is_part(name: str, filename_prefix: str | None) -> bool:
    return bool(re.fullmatch(re.escape(saved.prefixed("recwiz-", filename_prefix)) + "[0-9a-f]{16}(/.*)?", name))


def _is_replaced(name: str, filename_prefix: str | None) -> bool:
    """Whether a file or folder is an earlier tokenizer's, unless this save wrote it."""
    # From a plain tokenizer's files, AutoTokenizer would quietly build that one.
    is_plain = not filename_prefix and name in compat.TOKENIZER_FILES
    return is_plain or _is_part(name, filename_prefix) or bool(saved_templates.template_name(name, filename_prefix))


def _has_main_tokenizer(names: Container[str]) -> bool:
    return any(name in names for name in (saved.CONFIG, *compat.TOKENIZER_FILES))


def _save_parts(owner: Forwarding, root: Path, stem: str) -> saved.TokenizerManifest:
    kwargs, state = owner.get_init_kwargs(), owner.recwiz_state
    spec = state.caller(owner).engine.spec
    with tempfile.TemporaryDirectory(".partial", f".{stem}", root) as scratch, state.lock:
        parts = Path(scratch, "parts")
        parts.mkdir()
        (parts / saved.KWARGS).write_bytes(_kwargs_json(kwargs))
        integer_keys = list(_integer_keys(kwargs, []))
        wrapped = [save_wrapped(t, spec.streams[n], parts / str(n)) for n, t in enumerate(state.wrapped)]
        (parts / saved.CATALOG).write_bytes(saved_json(owner.catalog))
        if owner.recipe:
            (parts / saved.RECIPE).write_bytes(msgspec.json.encode(owner.recipe))
        digests = _digests(parts)
        folder = root / (stem + saved.digest(msgspec.json.encode(digests)))
        if _digests(folder) != digests:
            remove(folder)
            with staged(folder) as place:
                parts.rename(place)
    named = bool(state.wrapped.given_names)
    return saved.TokenizerManifest(
        saved.FORMAT.version, class_name(owner), folder.name, digests, named, wrapped, integer_keys, spec.options
    )


def _switch(
    root: Path, prefix: str | None, manifest: saved.TokenizerManifest, files: dict[str, bytes], config: dict[str, Any]
) -> None:
    """Make these parts the folder's tokenizer. `files` go to the top, and `config` has further entries for there."""
    config_path, kwargs_path = (root / saved.prefixed(name, prefix) for name in (saved.CONFIG, saved.KWARGS))
    template_folder = root / saved.prefixed(saved_templates.FOLDER, prefix)
    there = {path.relative_to(root).as_posix() for path in (*root.iterdir(), *template_folder.glob("*"))}
    stale = [name for name in there - {manifest.folder, *files} if _is_replaced(name, prefix)]
    changed = {name: content for name, content in files.items() if _read(root / name) != content}
    if stale or changed:
        replaced = saved.digest(kwargs_path.read_bytes()) if kwargs_path.is_file() else None
        unfinished = msgspec.structs.replace(manifest, replaced_kwargs=replaced)
        if saved.STUB in changed:
            write_bytes(root / saved.STUB, changed.pop(saved.STUB))
        write_bytes(config_path, _config(recwiz_tok=unfinished, recwiz_unfinished=True))
    for name, content in changed.items():
        write_bytes(root / name, content)
    for name in stale:
        remove(root / name)
    with suppress(OSError):
        template_folder.rmdir()
    # A config that stays as it is lets other ranks load while this one saves the same tokenizer.
    if _read(config_path) != (final := _config(**config, recwiz_tok=manifest)):
        write_bytes(config_path, final)
    if prefix and not _has_main_tokenizer(there):
        # With no config of its own here, AutoTokenizer would build an empty tokenizer from a model's.
        write_bytes(root / saved.CONFIG, _config(recwiz_prefix=prefix))


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def save(
    owner: Forwarding, directory: str | os.PathLike[str], filename_prefix: str | None, *, save_jinja_files: bool
) -> tuple[str, ...]:
    root, wrapped = Path(directory), owner.recwiz_state.wrapped
    if root.exists() and not root.is_dir():
        raise StoreError(f"{root} is a file; name a folder")
    if filename_prefix and not re.fullmatch(r"[^/\\:]+", filename_prefix):
        raise InputError(f"filename_prefix={filename_prefix!r} must be part of a file's name, not a path")
    templates = owner.chat_template if wrapped else None
    files = saved_templates.as_files(templates, filename_prefix) if save_jinja_files else {}
    config = {} if save_jinja_files else saved_templates.as_config(templates)
    if class_name(owner) == saved.BASE_CLASS and any(map(python_parts, wrapped)):
        warnings.warn("no file can hold a part written in Python; pass tokenizers= when you load this", stacklevel=3)

    config_name, kwargs_name = (saved.prefixed(name, filename_prefix) for name in (saved.CONFIG, saved.KWARGS))
    with locked(root / ".recwiz.lock", root, _LONGEST_WAIT), writing(root):
        for path in root.iterdir():
            if _LEFT_OVER.fullmatch(path.name):
                remove(path)
        manifest = _save_parts(owner, root, saved.prefixed("recwiz-", filename_prefix))
        files |= {saved.STUB: _STUB, kwargs_name: (root / manifest.folder / saved.KWARGS).read_bytes()}
        _switch(root, filename_prefix, manifest, files, config)
    parts = (f"{manifest.folder}/{name}" for name in manifest.digests)
    return tuple(str(root / name) for name in (config_name, *files, *parts))


def _config(**entries: Any) -> bytes:
    config = {
        "tokenizer_class": "BaseTokenizer",
        "auto_map": {"AutoTokenizer": [f"{Path(saved.STUB).stem}.BaseTokenizer", None]},
        # No such file exists, so a plain tokenizer cannot be built from a `tokenizer.json` that is put here later.
        "fast_tokenizer_files": ["import_recwiz_tok_first/tokenizer.0.0.0.json"],
        **msgspec.to_builtins(entries),
    }
    return json.dumps(config, indent=1).encode()


def _tagged_card(path: Path | None, tags: list[str]) -> str:
    from huggingface_hub import ModelCard

    card: Any = ModelCard(path.read_text("utf-8") if path else "---\nlibrary_name: transformers\n---\n")
    card.data.tags = list(dict.fromkeys([*(card.data.tags or ()), *tags]))
    return str(card)


def push(owner: Forwarding, repo_id: str, options: dict[str, Any]) -> Any:
    how = {name: options.pop(name) for name in ("filename_prefix", "save_jinja_files") if name in options}
    prefix, options = how.get("filename_prefix"), check_options(options)
    tags = options.pop("tags", None)
    tags = [tags] if isinstance(tags, str) else tags
    upload = hub.Upload(repo_id, "model", options)
    with tempfile.TemporaryDirectory() as scratch:
        owner.save_pretrained(scratch, **how)
        files = _files(Path(scratch))
        parts = {name: files.pop(name) for name in list(files) if _is_part(name, prefix)}

        def entry_points(there: set[str]) -> dict[str, Path]:
            is_second = prefix and _has_main_tokenizer(there)
            chosen = {name: path for name, path in files.items() if not (is_second and name == saved.CONFIG)}
            if tags:
                card = _tagged_card(upload.fetch(_CARD) if _CARD in there else None, tags)
                write_bytes(chosen.setdefault(_CARD, Path(scratch, _CARD)), card.encode())
            return chosen

        return upload.replace(parts, entry_points, lambda name: _is_replaced(name, prefix))
