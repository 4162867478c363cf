"""The primary's chat templates at the top of a saved folder, where transformers puts them and people edit them."""

import re
from typing import Any

import msgspec

from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import hub
from recwiz_tok.files.versioned import decode
from recwiz_tok.pipeline.saved import CONFIG, prefixed

DEFAULT_FILE, FOLDER = "chat_template.jinja", "additional_chat_templates"
# As a tokenizer holds them: none, one, or several by name.
Templates = str | dict[str, str] | None


class _NamedTemplate(msgspec.Struct):
    name: str
    template: str


class _TemplateEntries(msgspec.Struct):
    chat_template: str | list[_NamedTemplate] | None = None
    # Set while a save is under way, when the template files may still be the last tokenizer's.
    recwiz_unfinished: bool = False


def _by_name(templates: Templates) -> dict[str, str]:
    return {"default": templates} if isinstance(templates, str) else templates or {}


def template_name(file: str, filename_prefix: str | None) -> str | None:
    """The template that a file of this name holds, if it holds one."""
    match = re.fullmatch(rf"{re.escape(prefixed(FOLDER, filename_prefix))}/([^/]+)\.jinja", file)
    return match[1] if match else "default" if file == prefixed(DEFAULT_FILE, filename_prefix) else None


def as_files(templates: Templates, filename_prefix: str | None) -> dict[str, bytes]:
    files = {}
    for name, template in _by_name(templates).items():
        if not re.fullmatch(r"[^/\\:\0]+", name):
            raise InputError(f"no file can be named after the template {name!r}; pass save_jinja_files=False")
        file = DEFAULT_FILE if name == "default" else f"{FOLDER}/{name}.jinja"
        files[prefixed(file, filename_prefix)] = template.encode()
    return files


def as_config(templates: Templates) -> dict[str, Any]:
    if isinstance(templates, dict):
        return {"chat_template": [_NamedTemplate(*entry) for entry in templates.items()]}
    return {"chat_template": templates} if templates else {}


def edited_templates(files: hub.Files, filename_prefix: str | None, as_saved: Templates) -> Templates:
    """The saved templates with the edits that were made at the top of the folder, or None if there are none."""
    path = files.fetch(prefixed(CONFIG, filename_prefix))
    config = decode(path.read_bytes(), _TemplateEntries, path)
    if config.recwiz_unfinished:
        return None
    listed = config.chat_template
    found = {entry.name: entry.template for entry in listed} if isinstance(listed, list) else _by_name(listed)
    for file in files.beside(path, prefixed(FOLDER, filename_prefix)):
        if name := template_name(file, filename_prefix):
            try:
                found[name] = files.fetch(file).read_text("utf-8")
            except UnicodeDecodeError:
                raise StoreError(f"{path.parent / file} is not UTF-8 text") from None
    old = _by_name(as_saved)
    # Reading a file, and git on Windows, change the ends of its lines.
    edits = {name: text for name, text in found.items() if name not in old or _lines(text) != _lines(old[name])}
    if not edits:
        return None
    return edits["default"] if (old | edits).keys() == {"default"} else old | edits


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)
