"""A turn as words, and what the dialogue before it has established."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from recwiz_tok.linking.index import Entry
from recwiz_tok.linking.lexicon import Word


class Passage(NamedTuple):
    """`gaps[i]` stands before `words[i]`, and the last gap ends the text."""

    text: str
    written: list[str]
    words: list[Word]
    gaps: list[str]
    # "lower" or "upper" when the writer's case says nothing, else "mixed".
    style: str


class Span(NamedTuple):
    """The words `first` to `last`, inclusive, read as `entry`. Its article, if written, is the word before."""

    first: int
    last: int
    key: str
    entry: Entry
    has_article: bool
    # The words are a near spelling of the key.
    approximate: bool
    dated: bool


@dataclass
class History:
    # Each entity mentioned, with a number that grows with how recently.
    entities: dict[int, int] = field(default_factory=dict)
    mentions: int = 0
    # Whether the last title was written without capitals.
    lower_case: bool = False
    # The last word of the latest mention in this turn.
    last_word: int | None = None

    def add(self, entity_id: int) -> None:
        self.mentions += 1
        self.entities[entity_id] = self.mentions
