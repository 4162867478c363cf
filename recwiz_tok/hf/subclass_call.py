"""A call on a subclass: through its own `encode_plus` or `batch_encode_plus`, and with hooks that may not repeat."""

from contextvars import ContextVar
from typing import Any

from recwiz_tok.compat.transformers import late_encoding
from recwiz_tok.encoding.call_inputs import samples_of
from recwiz_tok.errors import InputError
from recwiz_tok.hf.call import Caller
from recwiz_tok.hf.results import Plan

# The overrides that a call is inside, each as its owner's id and its name, and whether that call is for a target.
_entered: ContextVar[dict[tuple[int, str], bool]] = ContextVar("entered")


def _rows(ids: Any) -> list[list[int]]:
    rows = ids.tolist() if hasattr(ids, "tolist") else ids
    return [list(row) for row in rows] if rows and hasattr(rows[0], "__iter__") else [list(rows)]


class SubclassCaller(Caller):
    def __call__(self, text: Any, pair: Any, kwargs: dict[str, Any], *, as_target: bool = False) -> Any:
        if not self.own_entry_points:
            return self.encode(text, pair, kwargs, as_target=as_target)
        samples, batched = samples_of(text, pair, words=bool(kwargs.get("is_split_into_words")))
        name, entered = "batch_encode_plus" if batched else "encode_plus", _entered.get({})
        # An override may itself call the tokenizer.
        if name not in self.own_entry_points or (id(self.owner), name) in entered:
            return self.encode(text, pair, kwargs, as_target=as_target)
        token = _entered.set(entered | {(id(self.owner), name): as_target})
        try:
            if batched:
                return self.owner.batch_encode_plus([s[0] if len(s) == 1 else tuple(s) for s in samples], **kwargs)
            return self.owner.encode_plus(text, **kwargs, **({} if pair is None else {"text_pair": pair}))
        finally:
            _entered.reset(token)

    def encode(self, text: Any, pair: Any, kwargs: dict[str, Any], *, as_target: bool = False) -> Any:
        as_target |= any(target for (owner, _), target in _entered.get({}).items() if owner == id(self.owner))
        return super().encode(text, pair, kwargs, as_target=as_target)

    def direct(self, texts: list[str], plan: Plan, batched: bool) -> Any:
        data = super().direct(texts, plan, batched).data
        ids = data[plan.shapes[0].key]
        # A copy, since the caller may change the ids in place.
        kept = _rows(ids) if isinstance(ids, list) else ids + 0
        return late_encoding(data, (self._same_encodings, texts, plan, kept))

    def _same_encodings(self, texts: list[str], plan: Plan, ids: Any) -> list[Any]:
        encodings = self.encodings(texts, plan)
        if [encoding.ids for encoding in encodings] != _rows(ids):
            raise InputError("the hooks now give another text; for word_ids(), call with return_offsets_mapping=True")
        return encodings
