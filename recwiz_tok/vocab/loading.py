"""The one way to get a tokenizer from whatever a caller has."""

import copy
import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from recwiz_tok.errors import InputError, LoadError, StoreError
from recwiz_tok.files.remote import is_url
from recwiz_tok.vocab.classes import TOKENIZER_CLASSES, stock_class
from recwiz_tok.vocab.sources import read_json_object
from recwiz_tok.vocab.spm_convert import from_sentencepiece


def load_tokenizer(source: Any, class_name: str | None = None) -> Any:
    """A tokenizer that no one else holds, from an object, a SentencePiece model, a folder or a hub name.

    Naming its class spares importing `AutoTokenizer`, and torch with it.
    """
    import transformers

    if isinstance(source, transformers.PreTrainedTokenizerBase):
        return copy.deepcopy(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a transformers tokenizer or a path, not {type(source).__name__}")
    name = os.fspath(source)
    if is_url(name) or os.path.isfile(name) or (name.endswith(".model") and not os.path.isdir(name)):
        return from_sentencepiece(name)
    config = Path(name, "tokenizer_config.json")
    saved = str(read_json_object(config).get("tokenizer_class")) if config.is_file() else ""
    kind = stock_class(class_name) if class_name else TOKENIZER_CLASSES.get(saved) or transformers.AutoTokenizer
    if kind is None:
        raise InputError(f"{class_name} is no tokenizer class of transformers")
    try:
        return kind.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise LoadError(f"cannot load a tokenizer from {name}: {str(error).strip().splitlines()[0]}") from error


def _subclasses(base: Any) -> Iterator[type]:
    yield base
    for subclass in reversed(base.__subclasses__()):
        yield from _subclasses(subclass)


def find_class(name: tuple[str, str], base: type, *, trusted: bool) -> Any:
    """The subclass of `base` with this module and name. Only if `trusted` is anyone's module imported for it."""
    module, qualname = name
    if module.startswith(("transformers.", "recwiz_tok.vocab")):
        # Both import their classes when they are first named.
        stock_class(qualname)
    namesakes = [found for found in _subclasses(base) if found.__qualname__ == qualname]
    if exact := [found for found in namesakes if found.__module__ == module]:
        return exact[0]
    # A script's class is in `__main__` when it is run, and under the script's name when it is imported.
    if moved := [
        found for found in namesakes if "__main__" in (module, found.__module__) or module.startswith("transformers.")
    ]:
        return moved[0]
    if trusted:
        try:
            import_module(module)
        except (ImportError, ValueError, TypeError) as error:
            raise StoreError(f"this tokenizer is a {module}.{qualname}, which cannot be imported: {error}") from None
        return find_class(name, base, trusted=False)
    raise StoreError(
        f"this tokenizer is a {module}.{qualname}; import that class first, or pass trust_remote_code=True"
    )
