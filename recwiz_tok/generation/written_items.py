"""The items in an answer's text that markers or tokens set apart from its words."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from recwiz_tok.data.item_styles import ItemWriter

_NUMBER = re.compile(r"\d+")
# Text and token in turn, starting and ending with text. A number stands for an item that a model copied.
Parts = Sequence[str | int]


def shape_of(token: str) -> str:
    """Equal for tokens that differ only in a number, such as `<a_7>` and `<a_17>`."""
    return _NUMBER.sub("0", token)


class WrittenItem(NamedTuple):
    """`entity_id` is None if the catalogue lacks it or it was cut short."""

    words: str
    entity_id: int | None


class WrittenItemParser:
    """`resolve` gives the id of a title that stands between markers."""

    def __init__(self, items: ItemWriter, resolve: Callable[[str], int | None]) -> None:
        self._resolve = resolve
        self._markers: tuple[str, ...] = items.items.markers if items.items.style == "marked" else ()
        self._codes = {code: entity_id for entity_id, code in items.tokens.items()}
        self._longest = max(map(len, self._codes), default=0)
        self._first_shapes = {shape_of(code[0]) for code in self._codes}
        self._tokens = items.own_tokens(reserves=False)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # By shape, so that a token which a model made up is found too, and uses up its rank.
        shapes = {re.escape(token) if self._markers else re.escape(shape_of(token)) for token in self._tokens}
        choices = "|".join(sorted(shapes, key=len, reverse=True)) or "(?!)"
        return re.compile("(" + (choices if self._markers else choices.replace("0", r"\d+")) + ")")

    def split(self, text: str) -> Parts:
        return self._pattern.split(text)

    def find(self, parts: Parts) -> tuple[list[str], list[WrittenItem]]:
        """The texts round the items, and the items."""
        gaps, found, at = [str(parts[0])], [], 1
        while at < len(parts):
            token = parts[at]
            item, end = (WrittenItem("", token), at + 1) if isinstance(token, int) else self._item_at(parts, at)
            if item is None:
                gaps[-1] += str(parts[end])
            else:
                found.append(item)
                gaps.append(str(parts[end]) if end % 2 == 0 else "")
            at = end + 1 - end % 2
        return gaps, found

    def _item_at(self, parts: Parts, at: int) -> tuple[WrittenItem | None, int]:
        """The item that a token begins, if any, and the number of the first part after it."""
        return self._marked_at(parts, at) if self._markers else self._code_at(parts, at)

    def _marked_at(self, parts: Parts, at: int) -> tuple[WrittenItem | None, int]:
        opening, closing = self._markers
        if parts[at] != opening:
            return None, at + 1
        title = str(parts[at + 1])
        if list(parts[at + 2 : at + 3]) == [closing]:
            return WrittenItem(title.strip(), self._resolve(title.strip())), at + 3
        return WrittenItem(title, None), at + 2

    def _code_at(self, parts: Parts, at: int) -> tuple[WrittenItem, int]:
        run = [str(parts[at])]
        for later in range(at + 2, min(at + 2 * self._longest, len(parts)), 2):
            if tuple(run) in self._codes or str(parts[later - 1]).strip(" "):
                break
            run.append(str(parts[later]))
        if (entity_id := self._codes.get(tuple(run))) is None:
            # A code that went wrong ends where the next may begin.
            del run[next((n for n in range(1, len(run)) if shape_of(run[n]) in self._first_shapes), len(run)) :]
        return WrittenItem("".join(run), entity_id), at + 2 * len(run) - 1
