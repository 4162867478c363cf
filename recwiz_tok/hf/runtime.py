"""What one tokenizer builds as it is used. None of it is saved, copied or pickled."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from recwiz_tok.data.item_styles import Items
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.tags import TagReader
from recwiz_tok.hf.wrapped import signature, stream_of
from recwiz_tok.pipeline.saved import make_linker

if TYPE_CHECKING:
    from recwiz_tok.hf.call import Calls
    from recwiz_tok.hf.tokenizer import BaseTokenizer


class Runtime:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        # Once someone else holds a wrapped tokenizer it can change at any time, so every call checks.
        self.lent = False
        self.calls: Calls | None = None
        self._signatures: list[Any] = []
        self._engine: Engine | None = None
        self._linker: tuple[Any, Any] = (None, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, ()

    def current(self, owner: BaseTokenizer) -> Calls:
        calls = self.calls
        if calls is not None and not self.lent:
            return calls
        with self.lock:
            signatures = list(map(signature, owner._wrapped))
            if self.calls is None or signatures != self._signatures:
                self.calls, self._signatures = self._build(owner), signatures
            return self.calls

    def _build(self, owner: BaseTokenizer) -> Calls:
        from recwiz_tok.hf.call import Calls

        # A subclass may have kept a wrapped tokenizer since before it was pickled.
        self.lent |= type(owner).__module__ != "recwiz_tok.hf.tokenizer"
        wrapped, earlier = owner._wrapped, self._engine
        streams = [stream_of(t, wrapped.names[number], wrapped.key_prefix(number)) for number, t in enumerate(wrapped)]
        tags = TagReader(owner.catalog, owner.on_unknown, owner.recipe.items if owner.recipe else Items())
        if earlier is not None:
            tags = earlier.tags if earlier.tags.__reduce__() == tags.__reduce__() else tags
        self._engine = Engine(tags, streams)
        if earlier is not None:
            self._engine.inherit(earlier)
        if self._linker[0] != (wanted := (tags, owner.link)):
            self._linker = wanted, make_linker(owner.catalog, owner.link)
        return Calls(owner, self._engine, self._linker[1], self.lock)
