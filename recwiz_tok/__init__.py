"""Recommendation dialogues to model-ready tensors, and model output back to catalogue ids."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recwiz_tok.catalog import Catalog as Catalog

# Loaded on first use, so that the command starts without NumPy, transformers or torch.
_HOMES = {
    "Catalog": "catalog",
    "Corpus": "corpus",
    "Dialogue": "corpus",
    "Turn": "corpus",
    "Mention": "corpus",
    "RecwizError": "errors",
    "InputError": "errors",
    "StoreError": "errors",
    "UnknownEntityWarning": "errors",
    "escape": "markup",
    "read_corpus": "readers",
    "read_corpora": "readers",
    "Graph": "graph",
    "Linker": "linking",
    "BaseTokenizer": "hf.tokenizer",
    "Prepared": "prepared",
    "load_prepared": "prepared",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "vocab":
        return import_module(f"{__name__}.vocab")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "vocab"]
