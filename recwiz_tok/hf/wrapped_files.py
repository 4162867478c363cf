"""One wrapped tokenizer's folder: what transformers saves and, beside it, what transformers would lose."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers.tokenization_utils_base import PreTrainedTokenizerBase

from recwiz_tok.compat import transformers as compat
from recwiz_tok.encoding.definition import Definition
from recwiz_tok.encoding.spec import StreamSpec
from recwiz_tok.errors import RecwizError, StoreError
from recwiz_tok.hf.python_parts import COMPONENTS, python_parts, without_python_parts
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.pipeline import saved
from recwiz_tok.vocab.loading import find_class

_MANY_ADDED_TOKENS = 1000
# Stands for a part that is written in Python. tokenizers refuses it, so nothing loads without that part by mistake.
_PYTHON_PART = {"type": "Python"}


def class_name(value: Any) -> tuple[str, str]:
    """Of a class, or of an object's."""
    kind = value if isinstance(value, type) else type(value)
    return kind.__module__, kind.__qualname__


def write_files(tokenizer: Any, folder: Path) -> str | None:
    """This gives the name of the file with the backend's exact definition, if it has a backend."""
    if (backend := compat.backend_of(tokenizer)) is None:
        compat.save_plainly(tokenizer, folder)
        return None
    in_python = python_parts(tokenizer)
    for_transformers = without_python_parts(tokenizer) if in_python else backend
    config = Definition(exact := for_transformers.to_str())
    if len(config.added) > _MANY_ADDED_TOKENS:
        # transformers loads added tokens one by one, so it gets a copy without most of them.
        named, frame = set(tokenizer.all_special_tokens), backend.post_processor
        for_transformers = Tokenizer.from_str(config.to_json([t for t in config.added.values() if t.content in named]))
        for_transformers.post_processor = frame
    compat.save_plainly(tokenizer, folder, for_transformers)
    if for_transformers is backend:
        return "tokenizer.json"
    if in_python:
        exact = json.dumps(json.loads(exact) | dict.fromkeys(in_python, _PYTHON_PART))
    (folder / saved.BACKEND).write_text(exact, "utf-8")
    return saved.BACKEND


def save_wrapped(tokenizer: Any, stream: StreamSpec, folder: Path) -> saved.Wrapped:
    if is_composite(tokenizer):
        tokenizer.save_pretrained(folder)
        return saved.Wrapped(class_name(tokenizer), stream.settings, None, False, {})
    definition = write_files(tokenizer, folder)
    attributes = {name: getattr(tokenizer, name) for name in compat.SETTINGS}
    return saved.Wrapped(class_name(tokenizer), stream.settings, definition, stream.definition is not None, attributes)


def _read_backend(path: Path, *, is_native: bool) -> tuple[Any, list[str]]:
    if is_native:
        return Tokenizer.from_file(str(path)), []
    definition = json.loads(path.read_bytes())
    lacking = [name for name in COMPONENTS if definition.get(name) == _PYTHON_PART]
    return Tokenizer.from_str(json.dumps(definition | dict.fromkeys(lacking))), lacking


def load_wrapped(entry: saved.Wrapped, folder: Path, *, trusted: bool) -> tuple[Any, list[str]]:
    """The tokenizer, and the names of the parts that it lacks because they were written in Python."""
    kind = find_class(entry.tokenizer_class, PreTrainedTokenizerBase, trusted=trusted)
    lacking: list[str] = []
    try:
        tokenizer = kind.from_pretrained(folder, trust_remote_code=trusted)
        if entry.definition:
            # Many classes rebuild their backend in code, and lose what was changed in it.
            backend, lacking = _read_backend(folder / entry.definition, is_native=entry.is_native)
            compat.set_backend(tokenizer, backend)
    except RecwizError:
        raise
    except Exception as error:  # tokenizers raises nothing narrower.
        raise StoreError(f"cannot load the tokenizer in {folder}: {error}") from error
    for name, value in entry.attributes.items():
        setattr(tokenizer, name, value)
    return tokenizer, lacking
