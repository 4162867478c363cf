"""The items' written forms as tokens."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.keys import as_entity_id
from recwiz_tok.data.markup import unescape
from recwiz_tok.encoding.backends.base import Encoder
from recwiz_tok.errors import InputError
from recwiz_tok.generation.trie import Form
from recwiz_tok.generation.written_items import shape_of
from recwiz_tok.ragged import Array

# In small batches the tokenizer's many temporary objects die young, and set off no full garbage collection.
_TEXTS_AT_ONCE = 128
# How many of a form's last tokens a following mark may change.
_TAIL = 3


class Spellings(NamedTuple):
    """The items of a `BaseTokenizer`: guarded texts, the encoder that reads guards, and the template's end of turn."""

    texts: Mapping[int, str]
    encoder: Encoder
    end_of_turn: int | None


class Speller:
    """Holds each item's text, and its tokens when it stands alone, in the order given."""

    def __init__(
        self,
        tokenizer: Any,
        spellings: Catalog | Mapping[int, str] | Spellings,
        end_token: str | int | None,
        skip_unspellable: bool,
    ) -> None:
        self.tokenizer = tokenizer
        self.added: dict[int, str] = {token: text for text, token in tokenizer.get_added_vocab().items()}
        self._encoder: Encoder | None = None
        end_of_turn = None
        if isinstance(spellings, Spellings):
            spellings, self._encoder, end_of_turn = spellings
        usual_end = tokenizer.eos_token_id if end_of_turn is None else end_of_turn
        self.end = self._end_id(usual_end if end_token is None else end_token)
        # A `generate` that does not know the end of turn goes on past it, and is then stopped with the eos token.
        self.after_end = self.end if end_token is not None or tokenizer.eos_token_id is None else tokenizer.eos_token_id
        self._unusable = {self.end, tokenizer.unk_token_id}
        self.texts = _texts(spellings)
        self.alone = dict(zip(self.texts, self.encode(list(self.texts.values())), strict=True))
        for entity_id in [entity_id for entity_id, form in self.alone.items() if not self.is_usable(form)]:
            if not skip_unspellable:
                raise InputError(
                    f"the tokenizer cannot write item {entity_id}, {unescape(self.texts[entity_id])!r}: it is blank,"
                    " or holds the unknown or end token; respell it, or pass skip_unspellable=True to leave such items"
                    " out"
                )
            del self.texts[entity_id], self.alone[entity_id]
        if not self.texts:
            raise InputError("there is no item to generate; give spellings at least one that the tokenizer can write")

    def _end_id(self, token: str | int | None) -> int:
        if token is None:
            raise InputError("the tokenizer has no eos token; pass end_token=, the token that ends an answer")
        if not isinstance(token, str):
            if not isinstance(token, int | np.integer) or not 0 <= token < len(self.tokenizer):
                raise InputError(f"end_token must be one token of the tokenizer, as text or an id, not {token!r}")
            return int(token)
        (form,) = self.encode([token])
        if len(form) != 1 or (form[0] == self.tokenizer.unk_token_id and token != self.tokenizer.unk_token):
            raise InputError(f"end_token={token!r} is not one token of the tokenizer; pass one that is, or its id")
        return form[0]

    def is_usable(self, form: Form) -> bool:
        return bool(form) and self._unusable.isdisjoint(form)

    def encode(self, texts: Sequence[str]) -> list[Form]:
        if self._encoder is not None:
            return list(map(tuple, self._encoder.encode(texts).tolist()))
        forms: list[Form] = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = texts[start : start + _TEXTS_AT_ONCE]
            encoded = self.tokenizer(batch, add_special_tokens=False, return_attention_mask=False, verbose=False)
            forms += map(tuple, encoded["input_ids"])
        return forms

    def encode_after(self, context: str, texts: Sequence[str]) -> list[Form]:
        """As they follow `context`: many tokenizers put a space before a text that stands alone."""
        head, *joined = self.encode([context, *(context + text for text in texts)])
        forms = [form[len(head) :] for form in joined]
        merged = [i for i, form in enumerate(joined) if form[: len(head)] != head]
        for i, form in zip(merged, self.encode([texts[i] for i in merged]), strict=True):
            forms[i] = form
        return forms

    def spell(
        self, entity_ids: Sequence[int], context: str, before: str, after: str, marks: str
    ) -> list[tuple[int, Form]]:
        """Each item between `before` and `after`; then again with each mark added, as it can change the last tokens."""
        texts = [before + self.texts[entity_id] + after for entity_id in entity_ids]
        if context or before or after:
            forms = self.encode_after(context, texts)
        else:
            forms = [self.alone[entity_id] for entity_id in entity_ids]
        plain = list(zip(entity_ids, forms, strict=True))
        spelled = plain.copy()
        for mark in marks:
            # Forms that end alike change alike, so one of each kind is encoded.
            examples = {form[-_TAIL:]: (form[:-_TAIL], text) for form, text in zip(forms, texts, strict=True)}
            marked = self.encode_after(context, [text + mark for _, text in examples.values()])
            tails = {
                tail: form[len(head) :]
                for (tail, (head, _)), form in zip(examples.items(), marked, strict=True)
                if form[: len(head)] == head and self.is_usable(form)
            }
            spelled += [(id_, form[:-_TAIL] + tails[form[-_TAIL:]]) for id_, form in plain if form[-_TAIL:] in tails]
        return spelled

    @cached_property
    def codes(self) -> dict[int, Form]:
        """The items that are written in added tokens alone."""
        return {entity_id: form for entity_id, form in self.alone.items() if all(map(self.added.__contains__, form))}

    @cached_property
    def spaces_a_first_word(self) -> bool:
        return self.encode(["a"]) == self.encode_after(":", [" a"])

    def code_tokens(self) -> Array:
        """The codes' tokens, and those that differ from one only in a number: `<a_17>` may be in no item's code."""
        shapes = {shape_of(self.added[token]) for token in set().union(*self.codes.values())}
        return np.array([token for token, text in self.added.items() if shape_of(text) in shapes], np.int64)


def _texts(spellings: Catalog | Mapping[int, str]) -> dict[int, str]:
    if isinstance(spellings, Catalog):
        rows = np.flatnonzero(spellings.is_item(spellings.ids))
        spellings = dict(zip(spellings.ids[rows].tolist(), (spellings.names[row] for row in rows), strict=True))
    if not isinstance(spellings, Mapping):
        raise InputError(
            f"spellings must be a Catalog or a mapping of entity id to text, not {type(spellings).__name__}"
        )
    for text in spellings.values():
        if not isinstance(text, str):
            raise InputError(f"a spelling must be one string, not {text!r}; join a code's tokens with ''.join(tokens)")
    return {as_entity_id(entity_id): text.strip() for entity_id, text in spellings.items()}
