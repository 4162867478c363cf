"""What a dialogue has established so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from recwiz_tok.data.dialogue import Mention


@dataclass
class DialogueSoFar:
    # The dialogue's texts are those of the batch from this one on.
    first_text: int = 0
    # Each entity that was shown or mentioned, with a number that grows with how recently.
    entities: dict[int, int] = field(default_factory=dict)
    clock: int = 0
    # Whether the last mention was written without capitals. None before the first.
    lower_case: bool | None = None
    # The last token of the latest mention in this turn.
    last_token: int | None = None
    # The entities of the last list, until talk moves on to something else.
    listed: Sequence[int] = ()

    def add(self, entity_id: int) -> None:
        self.clock += 1
        self.entities[entity_id] = self.clock

    def show(self, entity_ids: Sequence[int]) -> None:
        """Things that are shown together are equally recent."""
        self.clock += 1
        self.entities |= dict.fromkeys(entity_ids, self.clock)
        if len(entity_ids) > 1:
            self.listed = entity_ids

    def close_turn(self, mentions: Sequence[Mention]) -> None:
        """A turn that names several things makes a new list, and one that names something else ends the old one."""
        named = list(dict.fromkeys([mention.entity_id for mention in mentions if mention.start is not None]))
        if len(named) > 1:
            self.listed = named
        elif named and named[0] not in self.listed:
            self.listed = ()
