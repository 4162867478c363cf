"""The wrapped transformers tokenizers: their names, their specs, and noticing when one changes."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from tokenizers import Tokenizer, models
from transformers.tokenization_utils_base import LARGE_INTEGER, PreTrainedTokenizerBase
from transformers.tokenization_utils_tokenizers import TokenizersBackend

from recwiz_tok.compat import transformers as compat
from recwiz_tok.encoding.spec import StreamSpec
from recwiz_tok.encoding.stream import Settings, check_name, key_prefix
from recwiz_tok.errors import InputError
from recwiz_tok.hf.python_parts import deep_copy, python_parts
from recwiz_tok.ragged import Frame

_FEW_ADDED_TOKENS = 500


class Tokenizers(list[Any]):
    """A list of tokenizers that can also be indexed by name."""

    # Empty unless they were given in a dictionary.
    given_names: tuple[str, ...] = ()

    @classmethod
    def copied(cls, tokenizers: Any) -> Tokenizers:
        """Copies, so that nothing done here changes the caller's objects."""
        own = cls.of(tokenizers)
        own[:] = map(deep_copy, own)
        # Markers reach a tokenizer as the text of its special tokens. `escape` is what keeps typed ones as text.
        # Those of another composite have the setting only if it was asked for.
        for tokenizer in () if isinstance(tokenizers, cls) else own:
            tokenizer.split_special_tokens = False
        return own

    @classmethod
    def of(cls, tokenizers: Any) -> Tokenizers:
        if isinstance(tokenizers, Mapping):
            own = cls(tokenizers.values())
            own.given_names = tuple(map(check_name, tokenizers))
        else:
            own = cls(
                tokenizers if isinstance(tokenizers, list | tuple) else [] if tokenizers is None else [tokenizers]
            )
            own.given_names = getattr(tokenizers, "given_names", ())
        for tokenizer in own:
            if not isinstance(tokenizer, PreTrainedTokenizerBase):
                raise InputError(f"tokenizers= takes transformers tokenizers, not {type(tokenizer).__name__}")
        return own

    @property
    def names(self) -> list[str]:
        return [*self.given_names, *(f"tokenizer{number}" for number in range(len(self.given_names), len(self)))]

    def number(self, key: int | str) -> int:
        if key not in (*self.names, *range(len(self))):
            raise InputError(f"there is no tokenizer {key!r}; there are: {', '.join(self.names) or 'none'}")
        return self.names.index(key) if isinstance(key, str) else key

    def key_prefix(self, number: int) -> str:
        return key_prefix(self.given_names, number)

    def specs(self) -> tuple[StreamSpec, ...]:
        specs = []
        for number, tokenizer in enumerate(self):
            inner = innermost(tokenizer)
            definition = _definition(inner if is_entity_only(tokenizer) else tokenizer)
            settings = _settings(inner, self.names[number], self.key_prefix(number))
            inside = wrapped_in(tokenizer).specs() if is_composite(tokenizer) else ()
            specs.append(StreamSpec(settings, definition, None if definition else inner, inside))
        return tuple(specs)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tokenizers:
        own = Tokenizers.of(self)
        own[:] = (deep_copy(tokenizer, memo) for tokenizer in self)
        return own

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.number(key) if isinstance(key, str) else key)


def is_composite(tokenizer: Any) -> bool:
    return isinstance(tokenizer, compat.CompositeBase)


def is_entity_only(tokenizer: Any) -> bool:
    return is_composite(tokenizer) and not wrapped_in(tokenizer)


def wrapped_in(composite: Any) -> Tokenizers:
    return composite.recwiz_state.wrapped


def constructor_parameters(kind: type) -> set[str]:
    """Those that a class or any of its bases names."""
    constructors = (vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base))
    parameters = (
        p for constructor in constructors for p in list(inspect.signature(constructor).parameters.values())[1:]
    )
    return {p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def innermost(tokenizer: Any) -> Any:
    while is_composite(tokenizer):
        tokenizer = wrapped_in(tokenizer)[0] if wrapped_in(tokenizer) else _without_tokens()
    return tokenizer


def _without_tokens() -> Any:
    """The stream of a composite that has only entities. Every text is no ids."""
    return TokenizersBackend(tokenizer_object=Tokenizer(models.BPE()), pad_token="<pad>")


def _definition(tokenizer: Any) -> str | None:
    """Its `tokenizer.json`, if a call on it is just a call on its `tokenizers` backend."""
    is_plain = compat.calls_only_its_backend(type(tokenizer)) and not tokenizer.split_special_tokens
    return tokenizer.backend_tokenizer.to_str() if is_plain and not python_parts(tokenizer) else None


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
        return id(tokenizer), *map(signature, wrapped_in(tokenizer))
    size = len(tokenizer)
    state = [id(tokenizer), size, *compat.named_tokens(tokenizer)]
    state += [copy.copy(getattr(tokenizer, name, None)) for name in compat.SETTINGS]
    if (backend := compat.backend_of(tokenizer)) is not None:
        state += [id(backend), _state(backend), type(backend.model), getattr(backend.model, "dropout", None)]
        # Adding a token that is already in the vocabulary leaves the size alone. With many, listing them is slow.
        if size - tokenizer.vocab_size < _FEW_ADDED_TOKENS:
            state.append(backend.get_added_tokens_decoder())
    return tuple(state)


def _settings(tokenizer: Any, name: str, prefix: str) -> Settings:
    probe, framed, types = _probe(tokenizer)
    start = next((at for at in range(len(framed)) if framed[at : at + len(probe)] == probe), 0) if probe else 0
    end = start + len(probe)
    template = tokenizer.chat_template
    return Settings(
        name=name,
        key_prefix=prefix,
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
        tool_template=template.get("tool_use") if isinstance(template, dict) else None,
    )


def _probe(tokenizer: Any) -> tuple[Sequence[int], list[int], list[int]]:
    """Some text's ids; and with the frame, its ids and token types."""
    if (backend := compat.backend_of(tokenizer)) is not None and backend.post_processor is None:
        return [], [], []
    text = "a b"
    framed = tokenizer(text, return_token_type_ids=True, verbose=False)
    bare = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    return bare, framed["input_ids"], framed["token_type_ids"]
