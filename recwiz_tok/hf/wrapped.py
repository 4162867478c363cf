"""The wrapped transformers tokenizers: their names, their streams, and noticing when one changes."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from transformers.tokenization_utils_base import LARGE_INTEGER, PreTrainedTokenizerBase
from transformers.tokenization_utils_tokenizers import TokenizersBackend

from recwiz_tok.encoding.backends.base import Encoder
from recwiz_tok.encoding.backends.delegated import OwnCallEncoder, PiecewiseEncoder
from recwiz_tok.encoding.guard import Controls, GuardedEncoder
from recwiz_tok.encoding.stream import Frame, Settings, Stream
from recwiz_tok.errors import InputError

_ATTRIBUTES = (
    "model_max_length", "padding_side", "truncation_side", "split_special_tokens", "chat_template", "_pad_token_type_id"
)  # fmt: skip
_FEW_ADDED_TOKENS = 500


class Tokenizers(list[Any]):
    """A list of tokenizers that can also be indexed by name."""

    # Empty unless they were given in a dictionary.
    given_names: tuple[str, ...] = ()

    @classmethod
    def copied(cls, tokenizers: Any) -> Tokenizers:
        """Copies, so that nothing done here changes the caller's objects."""
        own = cls.of(tokenizers)
        own[:] = map(copy.deepcopy, own)
        # Markers reach a tokenizer as the text of its special tokens. `escape` is what keeps typed ones as text.
        for tokenizer in own:
            tokenizer.split_special_tokens = False
        return own

    @classmethod
    def of(cls, tokenizers: Any) -> Tokenizers:
        if isinstance(tokenizers, Mapping):
            own = cls(tokenizers.values())
            own.given_names = tuple(tokenizers)
        else:
            own = cls(
                tokenizers if isinstance(tokenizers, list | tuple) else [] if tokenizers is None else [tokenizers]
            )
            own.given_names = getattr(tokenizers, "given_names", ())
        for name in own.given_names:
            if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
                raise InputError(f"a tokenizer's name must be a word, such as 'context', not {name!r}")
        for tokenizer in own:
            if not isinstance(tokenizer, PreTrainedTokenizerBase):
                raise InputError(f"tokenizers= takes transformers tokenizers, not {type(tokenizer).__name__}")
            if is_composite(tokenizer) and not tokenizer._wrapped:
                raise InputError("a BaseTokenizer with no tokenizers of its own cannot be wrapped")
        return own

    @property
    def names(self) -> list[str]:
        return [*self.given_names, *(f"tokenizer{number}" for number in range(len(self.given_names), len(self)))]

    def number(self, key: int | str) -> int:
        if key not in (*self.names, *range(len(self))):
            raise InputError(f"there is no tokenizer {key!r}; there are: {', '.join(self.names) or 'none'}")
        return self.names.index(key) if isinstance(key, str) else key

    def key_prefix(self, number: int) -> str:
        return f"{self.names[number]}_" if number or self.given_names else ""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.number(key) if isinstance(key, str) else key)


def is_composite(tokenizer: Any) -> bool:
    return "_wrapped" in vars(tokenizer)


def innermost(tokenizer: Any) -> Any:
    while is_composite(tokenizer):
        tokenizer = tokenizer._primary
    return tokenizer


def is_native(tokenizer: Any) -> bool:
    """Whether a call on this tokenizer is just a call on its `tokenizers` backend."""
    kind = type(tokenizer)
    return (
        isinstance(tokenizer, TokenizersBackend)
        and all(getattr(kind, name) is getattr(TokenizersBackend, name) for name in ("__call__", "_encode_plus"))
        and not hasattr(kind, "_switch_to_input_mode")
        and not tokenizer.split_special_tokens
        and _state(tokenizer.backend_tokenizer) is not None
    )


def _state(backend: Any) -> tuple[Any, ...] | None:
    """None if a component is written in Python, and so has no definition."""
    try:
        return tuple(
            c and c.__getstate__() for c in (backend.normalizer, backend.pre_tokenizer, backend.post_processor)
        )
    except Exception:  # tokenizers raises nothing narrower.
        return None


def signature(tokenizer: Any) -> tuple[Any, ...]:
    """Differs whenever a change to the tokenizer could change an id."""
    if is_composite(tokenizer):
        return id(tokenizer), *map(signature, tokenizer._wrapped)
    size = len(tokenizer)
    state = [id(tokenizer), size, *tokenizer._special_tokens_map.values(), *tokenizer.model_input_names]
    state += [copy.copy(getattr(tokenizer, name, None)) for name in _ATTRIBUTES]
    if (backend := vars(tokenizer).get("_tokenizer")) is not None:
        state += [id(backend), _state(backend), type(backend.model), getattr(backend.model, "dropout", None)]
        # Adding a token that is already in the vocabulary leaves the size alone. With many, listing them is slow.
        if size - tokenizer.vocab_size < _FEW_ADDED_TOKENS:
            state.append(backend.get_added_tokens_decoder())
    return tuple(state)


def settings_of(tokenizer: Any, name: str, key_prefix: str) -> Settings:
    probe, framed, types = _probe(tokenizer)
    start = next((at for at in range(len(framed)) if framed[at : at + len(probe)] == probe), 0) if probe else 0
    end = start + len(probe)
    template = tokenizer.chat_template
    return Settings(
        name=name,
        key_prefix=key_prefix,
        special_tokens=tokenizer.special_tokens_map,
        pad_id=tokenizer.pad_token_id,
        padding_side=tokenizer.padding_side,
        truncation_side=tokenizer.truncation_side,
        max_length=None if tokenizer.model_max_length > LARGE_INTEGER else int(tokenizer.model_max_length),
        input_names=tuple(tokenizer.model_input_names),
        frame=Frame(tuple(framed[:start]), tuple(framed[end:])),
        frame_types=Frame(tuple(types[:start]), tuple(types[end:])),
        text_type=types[start] if probe else 0,
        pad_type=tokenizer.pad_token_type_id,
        chat_template=template.get("default") if isinstance(template, dict) else template,
    )


def _probe(tokenizer: Any) -> tuple[Sequence[int], list[int], list[int]]:
    """Some text's ids; and with the frame, its ids and token types."""
    if isinstance(tokenizer, TokenizersBackend) and tokenizer.backend_tokenizer.post_processor is None:
        return [], [], []
    text = "a b"
    framed = tokenizer(text, return_token_type_ids=True, verbose=False)
    bare = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    return bare, framed["input_ids"], framed["token_type_ids"]


class OwnCallStream(Stream):
    """A tokenizer with code of its own. No text may be cut, and every text goes through its call."""

    is_native = False

    def __init__(self, settings: Settings, tokenizer: Any) -> None:
        super().__init__(settings, "")
        self._tokenizer = tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnCallStream, (self.settings, self._tokenizer)

    @cached_property
    def controls(self) -> Controls:
        special = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        return Controls({*special, *self._tokenizer.all_special_tokens} - {""})

    @cached_property
    def encoder(self) -> Encoder:
        inner, literal = OwnCallEncoder(self._tokenizer), PiecewiseEncoder(self._tokenizer, self.controls)
        return GuardedEncoder(inner, literal, self.controls, normalizes=False)

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self._tokenizer.get_vocab()

    @cached_property
    def _decode(self) -> Callable[[list[int]], str]:
        return self._tokenizer.decode

    def _cuts_before(self, text: str) -> bool:
        return False

    _cuts_around = _cuts_before


def stream_of(tokenizer: Any, name: str, key_prefix: str) -> Stream:
    inner = innermost(tokenizer)
    settings = settings_of(inner, name, key_prefix)
    if is_native(tokenizer):
        return Stream(settings, tokenizer.backend_tokenizer.to_str())
    return OwnCallStream(settings, inner)
