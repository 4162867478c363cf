"""The link stage for tagged text: what the linker finds becomes tags, as if the caller had written them."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from recwiz_tok.data import markup
from recwiz_tok.data.dialogue import Mention
from recwiz_tok.data.markup import BOS, EOS, GUARD, SEP
from recwiz_tok.data.roles import split_prefix
from recwiz_tok.encoding.tags import TagReader

if TYPE_CHECKING:
    from recwiz_tok.linking import Linker

_MARKERS = re.compile(f"{BOS}|{EOS}|{SEP}")
_Parts = tuple[list[str], list[int | None]]


class _Turn:
    """One turn as the linker must see it: with no prefix or guards, and with markers and unknown names blank."""

    def __init__(self, parts: list[str], pins: list[int | None], tags: TagReader) -> None:
        self._text, self._catalog = "".join(parts), tags.catalog
        self._tags = list(zip(markup.mention_ranges(parts), pins, strict=True))
        ids, shown = list(map(tags.id_of, parts[1::2], pins)), list(parts)
        shown[1::2] = [" " * len(words) if i is None else words for words, i in zip(parts[1::2], ids, strict=True)]
        self._skipped = len(parts[0]) - len(split_prefix(parts[0])[1])
        text = _MARKERS.sub(lambda match: " " * len(match[0]), "".join(shown)[self._skipped :])
        self._guards = [match.start() for match in re.finditer(GUARD, text)]
        self._guards_shown = [at - len(GUARD) * number for number, at in enumerate(self._guards)]
        self.shown = text.replace(GUARD, "")
        self.known = [
            Mention(self._to_shown(start), self._to_shown(end), entity_id)
            for ((start, end), _), entity_id in zip(self._tags, ids, strict=True)
            if entity_id is not None and start < end
        ]

    def _to_shown(self, at: int) -> int:
        return at - self._skipped - len(GUARD) * bisect_left(self._guards, at - self._skipped)

    def _from_shown(self, at: int) -> int:
        return self._skipped + at + len(GUARD) * bisect_right(self._guards_shown, at)

    def tagged(self, mentions: Sequence[Mention]) -> str:
        tags, known = list(self._tags), set(self.known)
        starts = [start for (start, _), _ in tags]
        for mention in mentions:
            if mention not in known and mention.start is not None and mention.end is not None:
                start, end = self._from_shown(mention.start), self._from_shown(mention.end)
                # A name may reach across the blank that stands for an unknown tag.
                if bisect_left(starts, start) == bisect_left(starts, end):
                    is_named = self._catalog.id_of(self._text[start:end]) == mention.entity_id
                    tags.append(((start, end), None if is_named else mention.entity_id))
        tags.sort(key=lambda tag: tag[0])
        return markup.write(markup.cut(self._text, [span for span, _ in tags]), [pin for _, pin in tags])


def _turns(parts: list[str], pins: list[int | None]) -> list[_Parts]:
    """A text's turns. A `<sep>` inside a tag does not end one."""
    turns: list[_Parts] = [([], [])]
    for tag, text in enumerate(parts[::2]):
        first, *others = text.split(SEP)
        turns[-1][0].append(first)
        turns += [([other], []) for other in others]
        turns[-1][0].extend(parts[2 * tag + 1 : 2 * tag + 2])
        turns[-1][1].extend(pins[tag : tag + 1])
    return turns


def link_dialogues(dialogues: Sequence[Sequence[_Parts]], tags: TagReader, linker: Linker) -> list[str]:
    """The dialogues' texts, as `markup.parse` gives them, with tags round the entities in their untagged words."""
    texts = [[[_Turn(*turn, tags) for turn in _turns(*text)] for text in dialogue] for dialogue in dialogues]
    by_dialogue = [list(chain.from_iterable(dialogue)) for dialogue in texts]
    found = iter(linker.find_in_each([[(turn.shown, turn.known) for turn in turns] for turns in by_dialogue]))
    return [SEP.join(turn.tagged(next(found)) for turn in text) for text in chain.from_iterable(texts)]
