"""One wrapped tokenizer as the engine sees it: plain settings and an encoder, with no need of transformers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import msgspec
from tokenizers import Tokenizer

from recwiz_tok.data.markup import BOS, EOS, SEP
from recwiz_tok.encoding.backends import giga
from recwiz_tok.encoding.backends.base import Encoder
from recwiz_tok.encoding.backends.by_word import WordEncoder
from recwiz_tok.encoding.backends.reference import ReferenceEncoder
from recwiz_tok.encoding.definition import Definition
from recwiz_tok.encoding.guard import Controls, GuardedEncoder, renamed_definition
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Ragged


class Frame(msgspec.Struct, frozen=True):
    """The ids around a text, such as RoBERTa's `<s>` and `</s>`."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.before) + len(self.after)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    key_prefix: str
    special_tokens: dict[str, str]
    pad_id: int | None
    padding_side: str
    truncation_side: str
    max_length: int | None
    input_names: tuple[str, ...]
    frame: Frame
    # Token type ids: of the frame, of the text and of padding.
    frame_types: Frame
    text_type: int
    pad_type: int
    chat_template: str | None


def marker_texts(special_tokens: dict[str, str]) -> dict[str, str]:
    """What each marker becomes for a tokenizer with these special tokens, in the order of replacement."""
    eos = special_tokens.get("eos_token")
    return {
        # Gemma's own start token is spelled like the marker, and its chat template writes it.
        BOS: special_tokens.get("cls_token") or (BOS if special_tokens.get("bos_token") == BOS else ""),
        SEP: special_tokens.get("sep_token") or eos or "\n",
        EOS: eos or " ",
    }


class Stream:
    """A tokenizer defined by a `tokenizer.json`. Subclasses serve those that have none."""

    is_native = True

    def __init__(self, settings: Settings, definition: str | bytes) -> None:
        self.settings, self.definition = settings, definition
        self.markers = marker_texts(settings.special_tokens)
        self.cuts_before = cache(self._cuts_before)
        self.cuts_around = cache(self._cuts_around)
        # `derived(make, *arguments)` is `make(self, *arguments)`, made once and dropped with the stream.
        self.derived: Callable[..., Any] = cache(lambda make, *arguments: make(self, *arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.settings, self.definition)

    def inherit(self, earlier: Stream) -> bool:
        """Take over a stream's built parts, if only its sides or limits have changed."""
        same_template = self.settings.chat_template == earlier.settings.chat_template
        if unchanged := self.is_native and self.definition == earlier.definition and same_template:
            vars(self).update({name: vars(earlier)[name] for name in vars(earlier).keys() - vars(self).keys()})
        return unchanged

    @cached_property
    def uses_gigatoken(self) -> bool:
        """Whether gigatoken serves."""
        return self.is_native and giga.suits(self.config)

    @cached_property
    def config(self) -> Definition:
        return Definition(self.definition)

    @cached_property
    def controls(self) -> Controls:
        template = self.settings.chat_template or ""
        added = self.config.added.items()
        return Controls([text for text, token in added if token.special or (text.strip() and text in template)])

    @cached_property
    def encoder(self) -> Encoder:
        config = self.config
        backend = ReferenceEncoder(config.to_json)
        inner: Encoder = backend
        if self.uses_gigatoken:
            inner = giga.GigaEncoder(config, backend)
        elif config.cuts_at_spaces:
            inner = WordEncoder(backend, reads_graphemes=any(s["type"] == "Precompiled" for s in config.normalizers))
        literal = ReferenceEncoder(lambda: renamed_definition(config, self.controls.aliases))
        return GuardedEncoder(inner, literal, self.controls, normalizes=bool(config.normalizers))

    def _cuts_before(self, text: str) -> bool:
        return self.config.cuts_before(text)

    def _cuts_around(self, text: str) -> bool:
        return self.config.cuts_around(text)

    def rewrite(self, text: str) -> str:
        """Replace the markers with this tokenizer's own tokens."""
        for marker, replacement in self.markers.items():
            text = text.replace(marker, replacement)
        return text

    def encode(self, texts: Sequence[str]) -> Ragged:
        """The ids of texts with markers."""
        joined = "".join(texts)
        return self.encoder.encode(
            list(map(self.rewrite, texts)) if any(map(joined.__contains__, self.markers)) else texts
        )

    def ids(self, text: str) -> tuple[int, ...]:
        if self.cuts_around(text) and text in self.config.added:
            return (self.config.added[text].id,)
        return tuple(self.encoder.encode([text]).values.tolist())

    @cached_property
    def _decode(self) -> Callable[[list[int]], str]:
        return partial(Tokenizer.from_str(self.config.to_json()).decode, skip_special_tokens=False)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Each token's text. A character of several tokens goes to the last of them."""
        pieces, done = [], 0
        for at in range(len(ids)):
            # Decoders place spaces by what came before.
            start = max(done - 1, 0)
            text = self._decode(list(ids[start : at + 1]))
            if text.endswith("\ufffd") and at - done < 3 and at + 1 < len(ids):
                pieces.append("")
                continue
            before = self._decode(list(ids[start:done]))
            pieces.append(text[len(before) :] if text.startswith(before) else self._decode(list(ids[done : at + 1])))
            done = at + 1
        return pieces

    def special_id(self, role: str) -> int:
        """The id of the `"bos_token"`, `"eos_token"` and so on."""
        if role not in self.settings.special_tokens:
            raise InputError(f"this recipe needs the {self.settings.name} tokenizer to have a {role}")
        return self.ids(self.settings.special_tokens[role])[-1]

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self.config.vocabulary | {text: token.id for text, token in self.config.added.items()}
