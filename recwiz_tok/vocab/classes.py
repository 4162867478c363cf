"""The tokenizer classes that these tools save, by the name that `tokenizer_config.json` gives."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

_MODULES = {"SentencePieceTokenizer": "sentencepiece_tokenizer", "CommandTokenizer": "command_tokenizer"}


class _LazyClasses(Mapping[str, Any]):
    """Looking a class up imports it, and transformers with it."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"{__package__}.{_MODULES[name]}"), name)

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


TOKENIZER_CLASSES: Mapping[str, Any] = _LazyClasses()


def stock_class(name: str) -> Any:
    """The tokenizer class of these tools or of transformers that has this name, or None."""
    import transformers

    found = TOKENIZER_CLASSES.get(name) or (name.isidentifier() and getattr(transformers, name, None))
    return found if transformers.PreTrainedTokenizerBase in getattr(found, "__mro__", ()) else None
