"""Registers the tokenizer classes with `AutoTokenizer` whenever that is imported, without importing it (and torch)."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_AUTO = "transformers.models.auto.tokenization_auto"


def _register(auto: ModuleType) -> None:
    # transformers 4 has no such table. Stores can still be opened beside it, but the tokenizers need version 5.
    if not hasattr(auto, "REGISTERED_TOKENIZER_CLASSES"):
        return
    classes = {"BaseTokenizer": import_module("recwiz_tok.hf.tokenizer").BaseTokenizer}
    # The table behind `AutoTokenizer.register`, which would also want a model configuration to tie each class to.
    auto.REGISTERED_TOKENIZER_CLASSES.update(classes | dict(import_module("recwiz_tok.vocab").TOKENIZER_CLASSES))


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _AUTO else None
        if spec is not None:
            loader: Any = spec.loader
            run = loader.exec_module

            def run_and_register(module: ModuleType) -> None:
                run(module)
                _register(module)

            loader.exec_module = run_and_register
        return spec


def install() -> None:
    if _AUTO in sys.modules:
        _register(sys.modules[_AUTO])
    else:
        sys.meta_path.insert(0, _Finder())
