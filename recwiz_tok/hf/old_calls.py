"""transformers 4's `encode_plus` and `batch_encode_plus` for wrapped tokenizers, which RecWizard's subclasses call."""

import threading
from collections.abc import Sequence
from typing import Any

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_styles import Items
from recwiz_tok.encoding.call_inputs import samples_of
from recwiz_tok.encoding.engine import Engine, Written
from recwiz_tok.encoding.guard import any_marked
from recwiz_tok.encoding.spec import EngineSpec, TokenizerOptions
from recwiz_tok.hf.call import sides_of
from recwiz_tok.hf.fallback import Request, StreamCall, strings_in
from recwiz_tok.hf.hooks import POSITIONAL
from recwiz_tok.hf.results import LengthWarning, Plan
from recwiz_tok.hf.wrapped import Tokenizers, signature


class _OldCalls:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._built: tuple[Any, StreamCall] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _OldCalls, (self._tokenizer,)

    def encode_plus(self, text: Any, text_pair: Any = None, *args: Any, **kwargs: Any) -> Any:
        kwargs = dict(zip(POSITIONAL[2:], args, strict=False)) | kwargs
        if not any_marked(strings_in([text, text_pair])):
            return self._tokenizer(text, text_pair, **kwargs)
        # The tokenizer's own call would encode the marks of escaped text, and obey the special tokens in it.
        if self._built is None or self._built[0] != signature(self._tokenizer):
            engine = Engine(EngineSpec(Catalog(), Tokenizers([self._tokenizer]).specs(), TokenizerOptions(), Items()))
            call = StreamCall(self._tokenizer, engine, 0, threading.RLock(), LengthWarning())
            self._built = signature(self._tokenizer), call
        return self._built[1](Request(Plan([], {}, 0)), [Written([])], None, text, text_pair, **kwargs)

    def batch_encode_plus(self, batch_text_or_text_pairs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        samples, _ = samples_of(batch_text_or_text_pairs, None, words=bool(kwargs.get("is_split_into_words")))
        texts, *pairs = sides_of(samples)
        return self.encode_plus(texts, pairs[0] if pairs else None, *args, **kwargs)


def add_old_calls(tokenizers: Tokenizers) -> None:
    for tokenizer in tokenizers:
        if not hasattr(tokenizer, "batch_encode_plus"):
            calls = _OldCalls(tokenizer)
            vars(tokenizer).update(encode_plus=calls.encode_plus, batch_encode_plus=calls.batch_encode_plus)
