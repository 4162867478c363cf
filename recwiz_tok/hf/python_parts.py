"""Parts of a `tokenizers` backend that are written in Python. No file can hold one, and it cannot be copied."""

import copy
from typing import Any

from tokenizers import Tokenizer

from recwiz_tok.compat import transformers as compat

# All but the model, whose vocabulary they work on.
COMPONENTS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")


def _is_python(component: Any) -> bool:
    try:
        return component is not None and not component.__getstate__()
    except Exception:  # tokenizers raises nothing narrower.
        return True


def python_parts(tokenizer: Any) -> list[str]:
    backend = compat.backend_of(tokenizer)
    return [name for name in COMPONENTS if _is_python(getattr(backend, name, None))]


def without_python_parts(tokenizer: Any) -> Any:
    """A copy of its backend."""
    backend, left_out = compat.backend_of(tokenizer), python_parts(tokenizer)
    bare = Tokenizer(backend.model)
    for name in COMPONENTS:
        if name not in left_out:
            setattr(bare, name, getattr(backend, name))
    bare.add_tokens([token for _, token in sorted(backend.get_added_tokens_decoder().items())])
    return copy.deepcopy(bare)


def lend_python_parts(lender: Any, backend: Any) -> None:
    for name in python_parts(lender):
        setattr(backend, name, getattr(compat.backend_of(lender), name))


def deep_copy(tokenizer: Any, memo: dict[int, Any] | None = None) -> Any:
    """A copy that shares only its Python parts with the original."""
    memo = {} if memo is None else memo
    if python_parts(tokenizer) and (key := id(compat.backend_of(tokenizer))) not in memo:
        memo[key] = without_python_parts(tokenizer)
        lend_python_parts(tokenizer, memo[key])
    return copy.deepcopy(tokenizer, memo)
