"""A turn as words, and what the dialogue before it has established."""

from dataclasses import dataclass, field
from typing import NamedTuple

from recwiz_tok.linking.index import Entry
from recwiz_tok.linking.lexicon import LOWER, Word

_STYLE_SAMPLE = 400

# Words that spell a name: the last of them, the name's key, and whether they only come near it.
Match = tuple[int, str, bool]


class Passage(NamedTuple):
    """`gaps[i]` stands before `words[i]`, and the last gap ends the text."""

    text: str
    written: list[str]
    words: list[Word]
    gaps: list[str]

    @property
    def style(self) -> str:
        """How carefully the turn is typed, which says how much a missing capital means."""
        opening = self.text[:_STYLE_SAMPLE]
        if opening.islower() or opening.isupper():
            return "lower" if opening.islower() else "upper"
        if (self.words[0].shape == LOWER and self.written[0][0] != "I") or " i " in opening:
            return "loose"
        return "careful" if self.gaps[-1][:4].strip() else "unpunctuated"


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
