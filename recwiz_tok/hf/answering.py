"""What a tokenizer knows of its model's answers: how they are written, how they end, and how to read them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from recwiz_tok.caches import Once
from recwiz_tok.chat.template import ChatTemplate
from recwiz_tok.chat.writer import ChatWriter
from recwiz_tok.data.dialogue import Turn
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.fields import Chat
from recwiz_tok.generation.answer_frame import AnswerFrame
from recwiz_tok.generation.decoding import IdDecoder
from recwiz_tok.generation.reading import AnswerReader, check_readable, silent_tokens
from recwiz_tok.generation.spacing import Spacing
from recwiz_tok.generation.speller import Spellings
from recwiz_tok.hf.forwarding import Forwarding
from recwiz_tok.hf.wrapped import Tokenizers, innermost
from recwiz_tok.ragged import IGNORED
from recwiz_tok.recipes import Recipe


class Answering:
    """It lasts until the tokenizer changes, and holds nothing of any one answer."""

    def __init__(self, engine: Engine, recipe: Recipe | None, wrapped: Tokenizers) -> None:
        self.engine, self.catalog, self.items = engine, engine.catalog, engine.tags.items
        self._wrapped, self._recipe, self._fields = wrapped, recipe, recipe.fields if recipe else ()
        # The number of the tokenizer whose ids the model generates.
        self.output = recipe.output if recipe else 0
        self.once = Once()

    @classmethod
    def of(cls, tok: Any) -> "Answering":
        if not isinstance(tok, Forwarding):
            raise InputError(f"this needs a BaseTokenizer, which knows the catalogue, not a {type(tok).__name__}")
        state = tok.recwiz_state
        caller = state.caller(tok)
        return caller.once("answering", lambda: cls(caller.engine, tok.recipe, state.wrapped))

    @property
    def has_tokenizer(self) -> bool:
        return bool(self._wrapped)

    @property
    def tokenizer(self) -> Any:
        if not self._wrapped:
            raise InputError("token ids need a wrapped tokenizer; pass the model's with tokenizers=")
        return innermost(self._wrapped[self.output])

    @property
    def stream(self) -> Stream:
        return self.engine.streams[self.output]

    @cached_property
    def chat(self) -> Chat | None:
        """The settings under which prompts are written, if a chat template writes them."""
        if not self._wrapped or not self.stream.settings.chat_template:
            return None
        return next((field for field in self._fields if isinstance(field, Chat)), None if self._recipe else Chat())

    @cached_property
    def template(self) -> ChatTemplate | None:
        if self.chat is None:
            return None
        settings = self.stream.settings
        variables = settings.special_tokens | (self.chat.template_options or {})
        return ChatTemplate(settings.chat_template or "", variables, self.stream.codec.controls)

    @cached_property
    def frame(self) -> AnswerFrame | None:
        # A template under which no answer can be marked has taught none, so the eos token ends an answer.
        with suppress(InputError):
            if self.chat and self.template:
                return AnswerFrame.of(ChatWriter(self.template, self.chat.system_prompt, None))
        return None

    @property
    def end_of_turn(self) -> str | None:
        return self.frame.stop if self.frame else None

    @cached_property
    def nameable(self) -> frozenset[int]:
        """The items that an answer can name. None is retired."""
        items, live = self.items, frozenset(self.catalog.item_ids.tolist())
        check_readable(items.items)
        return live.intersection(items.tokens) if items.writes_tokens else live

    @cached_property
    def item_tokens(self) -> list[str]:
        return self.items.own_tokens(reserves=False)

    def nameable_among(self, ids: Iterable[int], option: str) -> frozenset[int]:
        """Padding and what is no item are left out. An id that the catalogue lacks is a mistake."""
        given, catalog = frozenset(ids), self.catalog
        for id_ in sorted(given - self.nameable - {catalog.pad_id, IGNORED}):
            if id_ not in catalog.id2entity:
                raise InputError(f"{option} has {id_}, which is no entity's id; for a key, use catalog.id_of_key")
        return given & self.nameable

    def spellings(self, entity_ids: Iterable[int], *, with_markers: bool) -> Spellings:
        """Items as training wrote them, so a special token in a title stays text."""
        items, tokenizer = self.items, self.tokenizer
        spell = (
            items.markup if with_markers or items.writes_tokens else lambda id_: self.engine.guard(items.spelling(id_))
        )
        end = None if self.end_of_turn is None else tokenizer.convert_tokens_to_ids(self.end_of_turn)
        return Spellings({id_: spell(id_) for id_ in entity_ids}, self.stream.codec.encoder, end)

    @cached_property
    def spacing(self) -> Spacing:
        tokens = self.item_tokens if self._wrapped else []
        return Spacing.of(self.tokenizer, tokens[0]) if tokens else Spacing()

    @cached_property
    def _silent(self) -> set[str]:
        named = self.tokenizer.special_tokens_map if self._wrapped else {}
        return silent_tokens(named | ({"end_of_turn": self.end_of_turn} if self.end_of_turn else {}))

    @cached_property
    def reader(self) -> AnswerReader:
        return AnswerReader(self.catalog, self.items, self.engine.linker, self._silent, self.spacing)

    @cached_property
    def _copied(self) -> list[int]:
        return self.catalog.ever_item_ids.tolist() if self._recipe and self._recipe.copies_items else []

    @cached_property
    def _decoder(self) -> IdDecoder:
        return IdDecoder(self.tokenizer, self.item_tokens, self._silent, self._copied)

    def turn_of(self, ids: list[int]) -> Turn:
        return self.reader.turn_of(self._decoder(ids), links=self.reader.has_plain_titles and not self._copied)
