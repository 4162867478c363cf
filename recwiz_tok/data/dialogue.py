"""One dialogue as plain values. A `Corpus` makes these on demand, and can be made from them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from recwiz_tok.data.messages import Message

# Keys of a turn's `info` that the library itself reads.
# The words that the file split the turn into: each a word, or a word and the text that stands for it.
SPLIT_WORDS = "split_words"
# In a file that has a row for each example, the rest of the row whose response this turn is.
SOURCE_ROW = "source_row"


class Mention(NamedTuple):
    """An entity in a turn. `start` and `end` count characters; both are None if the text does not name it."""

    start: int | None
    end: int | None
    entity_id: int
    confidence: float = 1.0


class Turn(NamedTuple):
    """All that one speaker does before the other speaks.

    Attributes:
        role: `"user"` or `"assistant"`.
        text: What the other side saw, without tool calls or reasoning.
        mentions: The entities that the turn refers to.
        shown: The ids of the items that were shown. `liked` and `disliked` hold the user's feedback likewise.
    """

    role: str
    text: str
    mentions: Sequence[Mention] = ()
    # What else the source knows, a list for each key.
    info: Mapping[str, Sequence[Any]] | None = None
    # Entity ids.
    shown: Sequence[int] = ()
    liked: Sequence[int] = ()
    disliked: Sequence[int] = ()
    # The messages, if they hold more than `text` does.
    logged: Sequence[Message] | None = None

    @property
    def messages(self) -> list[Message]:
        """The turn as OpenAI-style messages, with any calls, results, reasoning and weights."""
        return [{"role": self.role, "content": self.text}] if self.logged is None else list(self.logged)


class Dialogue(NamedTuple):
    """One conversation: its turns, and whatever the source says of its id, system prompt, user, time and tools.

    What the source does not say is None. `info` holds the source's other values.
    """

    turns: Sequence[Turn]
    id: str | None = None
    system_prompt: str | None = None
    info: Mapping[str, Any] | None = None
    user: str | None = None
    # With a time zone.
    time: datetime | None = None
    # The definitions of the tools that the assistant may call, in OpenAI's form.
    tools: Sequence[Mapping[str, Any]] | None = None
