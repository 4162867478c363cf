"""How a recipe writes an item for the model: as a title, a marked title, one token, or a semantic-id code."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from functools import cached_property
from typing import Any

from recwiz_tok.checks import Declaration, check_choice
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.keys import as_entity_id
from recwiz_tok.errors import InputError

STYLES = ("text", "title", "bare", "marked", "token", "codes", "unknown")
_CODE_TOKEN = re.compile(r"<\S+>|\[\S+\]")
_YEAR = re.compile(r"\(\d{4}\)")


class Items(Declaration, frozen=True):
    """`text` keeps the speaker's words, `title` writes the catalogue's name, `bare` that name without its year."""

    style: str = "text"
    markers: tuple[str, str] = ("<item>", "</item>")
    # For `token`: its pattern, and the source of outside ids that number it, if the catalogue has that source.
    token: str = "<item_{}>"
    numbered_by: str | None = None
    codes: dict[int, tuple[str, ...]] = {}  # noqa: RUF012 - msgspec copies it
    # For `unknown`, and for the items whose tokens a closed word table lacks. `from_recipe` fills it in.
    unknown_token: str | None = None

    def __post_init__(self) -> None:
        check_choice("items", self.style, STYLES)
        super().__post_init__()
        if (self.style == "codes") != bool(self.codes):
            raise InputError("items='codes' and codes= (entity id to code tokens) go together")
        if not re.search(r"\{[^{}]*\}", self.token) or not all(self.markers):
            raise InputError("an item's token needs a {} for its number, and its markers must not be empty")


def distinct_codes(codes: Mapping[Any, Any]) -> dict[int, tuple[str, ...]]:
    """Semantic ids in which none is another's equal or beginning: those that were get one more token."""
    sharing: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for key, code in codes.items():
        parts = list(map(str, code.tolist() if hasattr(code, "tolist") else code)) if hasattr(code, "__iter__") else []
        tokens = [f"<{chr(ord('a') + place)}_{part}>" if part.isdecimal() else part for place, part in enumerate(parts)]
        # A token that is an ordinary string would also be split out of everyone's words.
        if isinstance(code, str) or not tokens or not all(map(_CODE_TOKEN.fullmatch, tokens)):
            raise InputError(
                f"the code of entity {key} must be a list of numbers or of tokens like <a_1>, not {code!r}"
            )
        sharing[tuple(tokens)].append(as_entity_id(key))
    beginnings = {code[:length] for code in sharing for length in range(1, len(code))}
    return {
        entity_id: code if len(ids) == 1 and code not in beginnings else (*code, f"<same_{number}>")
        for code, ids in sharing.items()
        for number, entity_id in enumerate(sorted(ids))
    }


class ItemWriter:
    """`guard` keeps a title from being read as markup or as a special token. `table` is a closed word table."""

    def __init__(
        self, items: Items, catalog: Catalog, guard: Callable[[str], str] = str, table: Container[str] | None = None
    ) -> None:
        self.items, self._catalog, self._guard, self._table = items, catalog, guard, table
        self.writes_tokens = items.style in ("token", "codes", "unknown")

    @cached_property
    def tokens(self) -> dict[int, tuple[str, ...]]:
        """For each item that has special tokens of its own, those."""
        table, wanted = self._table, self._wanted_tokens()
        return wanted if table is None else {i: own for i, own in wanted.items() if all(t in table for t in own)}

    def _wanted_tokens(self) -> dict[int, tuple[str, ...]]:
        ids = self._catalog.item_ids.tolist()
        if self.items.style == "codes":
            if missing := [entity_id for entity_id in ids if entity_id not in self.items.codes]:
                raise InputError(f"codes= has no code for {len(missing):,} items, the first being id {missing[0]}")
            return {entity_id: self.items.codes[entity_id] for entity_id in ids}
        if self.items.style != "token":
            return {}
        outside = {i: key for key, i in self._catalog.outside_ids.get(self.items.numbered_by or "", {}).items()}
        return {i: (self.items.token.format(outside.get(i, f"id{i}") if outside else i),) for i in ids}

    def special_tokens(self) -> list[str]:
        """What a tokenizer must have as single tokens."""
        if self.items.style == "marked":
            return list(self.items.markers)
        return list(dict.fromkeys(token for code in self.tokens.values() for token in code))

    @cached_property
    def item_set(self) -> frozenset[int]:
        return frozenset(self._catalog.item_ids.tolist())

    def spelling(self, entity_id: int) -> str:
        """An item's written form, without markers."""
        if self.writes_tokens:
            return "".join(self.tokens.get(entity_id, ())) or self.items.unknown_token or ""
        name = self._catalog.id2entity[entity_id]
        return name[:-6].rstrip() or name if self.items.style == "bare" and _YEAR.fullmatch(name[-6:]) else name

    def markup(self, item: int) -> str:
        """What stands for an item in the text, in any style but `text`."""
        spelling = self.spelling(item)
        if self.writes_tokens:
            # "@12" and a following "3" must not read as "@123".
            return spelling + " " * spelling[-1:].isalnum()
        title = self._guard(spelling)
        return title.join(self.items.markers) if self.items.style == "marked" else title

    def write(self, words: str, entity_id: int) -> str:
        """What stands for a mention with these words."""
        keeps_words = self.items.style == "text" or not words or entity_id not in self.item_set
        return words if keeps_words else self.markup(entity_id)
