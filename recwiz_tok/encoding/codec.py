"""Codecs: the costly part of a wrapped tokenizer, which outlives changes to its sides, limits and names."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from tokenizers import Tokenizer

from recwiz_tok.caches import Once
from recwiz_tok.data.item_styles import Items
from recwiz_tok.encoding.backends import giga
from recwiz_tok.encoding.backends.base import Encoder
from recwiz_tok.encoding.backends.by_word import WordEncoder
from recwiz_tok.encoding.backends.delegated import OwnCallEncoder, PiecewiseEncoder
from recwiz_tok.encoding.backends.guarded import GuardedEncoder, renamed_definition
from recwiz_tok.encoding.backends.reference import ReferenceEncoder
from recwiz_tok.encoding.backends.split_words import SplitWordsEncoder
from recwiz_tok.encoding.definition import Definition
from recwiz_tok.encoding.guard import Controls


class Codec:
    """A tokenizer that its `tokenizer.json` defines completely. It needs no transformers."""

    has_tokenizer_json = True
    # A composite inside another replaces the markers itself.
    is_composite = False

    def __init__(self, definition: str | bytes, chat_template: str | None, items: Items) -> None:
        self._definition, self._chat_template, self._items = definition, chat_template or "", items
        self.cuts_before = lru_cache(64)(lambda text: self.has_tokenizer_json and self.config.cuts_before(text))
        self.cuts_around = lru_cache(64)(lambda text: self.has_tokenizer_json and self.config.cuts_around(text))
        # What fields build from this tokenizer, such as a compiled chat template.
        self.once = Once()

    @cached_property
    def config(self) -> Definition:
        return Definition(self._definition)

    @cached_property
    def is_word_table(self) -> bool:
        return self.has_tokenizer_json and self.config.model("type") == "WordLevel"

    @cached_property
    def uses_gigatoken(self) -> bool:
        return self.has_tokenizer_json and giga.suits(self.config)

    @cached_property
    def controls(self) -> Controls:
        added, template = self.config.added.items(), self._chat_template
        is_item = self._items.is_own_token
        tokens = [
            text for text, token in added if token.special or is_item(text) or (text.strip() and text in template)
        ]
        return Controls(tokens, self.config.normalize)

    @property
    def all_controls(self) -> list[Controls]:
        """Those of every tokenizer that will see this one's text."""
        return [self.controls]

    @cached_property
    def encoder(self) -> Encoder:
        config = self.config
        reference = ReferenceEncoder(config.to_json)
        inner: Encoder = reference
        if self.uses_gigatoken:
            inner = giga.GigaEncoder(config, reference)
        elif config.cuts_at_spaces:
            inner = WordEncoder(reference, reads_graphemes=any(s["type"] == "Precompiled" for s in config.normalizers))
        literal = ReferenceEncoder(lambda: renamed_definition(config, self.controls.aliases))
        guarded = GuardedEncoder(inner, literal, self.controls)
        return SplitWordsEncoder(guarded, config) if self.is_word_table else guarded

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self.config.vocabulary | {text: token.id for text, token in self.config.added.items()}

    def ids(self, text: str) -> tuple[int, ...]:
        if self.cuts_around(text) and text in self.config.added:
            return (self.config.added[text].id,)
        return tuple(self.encoder.encode([text]).values.tolist())

    @cached_property
    def _decoder(self) -> Any:
        return Tokenizer.from_str(self.config.to_json())

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Each token's text. A character of several tokens goes to the last of them."""

        def decode(start: int, end: int) -> str:
            return self._decoder.decode(list(ids[start:end]), skip_special_tokens=False)

        pieces, done = [], 0
        for at in range(len(ids)):
            # Decoders place spaces by what came before.
            start = max(done - 1, 0)
            text, before = decode(start, at + 1), decode(start, done)
            if text.endswith("\ufffd") and at - done < 3 and at + 1 < len(ids):
                pieces.append("")
            else:
                pieces.append(text[len(before) :] if text.startswith(before) else decode(done, at + 1))
                done = at + 1
        return pieces


class OwnCallCodec(Codec):
    """A tokenizer with code of its own. No text may be cut, and every text goes through its call.

    For a composite, `tokenizer` is its primary, and `inside` has the codecs of all that it wraps.
    """

    has_tokenizer_json = False

    def __init__(self, tokenizer: Any, items: Items, inside: Sequence[Codec] = ()) -> None:
        super().__init__("", None, items)
        self._decoder = self._tokenizer = tokenizer
        self._inside, self.is_composite = inside, bool(inside)

    @cached_property
    def controls(self) -> Controls:
        added = self._tokenizer.added_tokens_decoder.values()
        special = [token.content for token in added if token.special or self._items.is_own_token(token.content)]
        # Its own normalising cannot be seen, so this assumes the most that tokenizers usually do.
        return Controls(
            {*special, *self._tokenizer.all_special_tokens}, lambda text: unicodedata.normalize("NFKC", text).lower()
        )

    @property
    def all_controls(self) -> list[Controls]:
        return [self.controls, *(controls for codec in self._inside for controls in codec.all_controls)]

    @cached_property
    def encoder(self) -> Encoder:
        literal = PiecewiseEncoder(self._tokenizer, self.controls)
        return GuardedEncoder(OwnCallEncoder(self._tokenizer), literal, self.controls)

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self._tokenizer.get_vocab()
