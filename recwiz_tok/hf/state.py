"""A composite's wrapped tokenizers, and what it builds from them as it is used."""

import threading
from typing import Any

from transformers.tokenization_utils_base import PreTrainedTokenizerBase

from recwiz_tok.data.item_styles import Items
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.spec import DEFAULT_OPTIONS, EngineSpec, TokenizerOptions
from recwiz_tok.hf.call import Caller
from recwiz_tok.hf.hooks import overrides_of, own_entry_points
from recwiz_tok.hf.subclass_call import SubclassCaller
from recwiz_tok.hf.wrapped import Tokenizers, signature


class _NoTokenizer(PreTrainedTokenizerBase):
    """Holds the settings of a composite that wraps none."""

    __repr__ = object.__repr__


def is_subclass(owner: Any) -> bool:
    return type(owner).__module__ != "recwiz_tok.hf.tokenizer"


class TokenizerState:
    """Only the tokenizers are copied or pickled, so use does not change a data set's cache fingerprint."""

    def __init__(self, wrapped: Tokenizers, stand_in: Any = None) -> None:
        self.wrapped, self._stand_in = wrapped, _NoTokenizer() if stand_in is None else stand_in
        self.lock = threading.RLock()
        # Once someone else holds a wrapped tokenizer it can change at any time, so every call checks.
        self.is_shared = False
        self._caller: Caller | None = None
        self._engine: Engine | None = None
        self._signatures: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenizerState, (self.wrapped, self._stand_in)

    @property
    def primary(self) -> Any:
        return self.wrapped[0] if self.wrapped else self._stand_in

    def changed(self) -> None:
        self._caller = None

    def caller(self, owner: Any) -> Caller:
        """The one for the owner as it is now."""
        caller = self._caller
        if caller is not None and not self.is_shared:
            return caller
        with self.lock:
            signatures = list(map(signature, self.wrapped))
            if self._caller is None or signatures != self._signatures:
                self._caller, self._signatures = self._build(owner), signatures
            return self._caller

    def _build(self, owner: Any) -> Caller:
        # A subclass may have kept a wrapped tokenizer since before it was pickled.
        self.is_shared |= is_subclass(owner)
        options = TokenizerOptions(**{name: getattr(owner, name) for name in DEFAULT_OPTIONS})
        spec = EngineSpec(owner.catalog, self.wrapped.specs(), options, owner.recipe.items if owner.recipe else Items())
        overridden, overrides = overrides_of(owner)
        self._engine = Engine(spec, overrides, self._engine)
        kind = SubclassCaller if overridden or own_entry_points(owner) else Caller
        return kind(owner, self._engine, self.wrapped, overridden, self.lock)
