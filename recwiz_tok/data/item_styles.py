"""How a recipe writes an item for the model: as a title, a marked title, one token, or a semantic-id code."""

import re
from collections.abc import Callable, Container
from functools import cached_property
from itertools import chain

import numpy as np

from recwiz_tok.checks import Declaration, check_choice
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_codes import Code, Codebooks
from recwiz_tok.data.markup import name_in
from recwiz_tok.errors import InputError

STYLES = ("text", "title", "bare", "marked", "token", "codes", "unknown")
_YEAR = re.compile(r"\(\d{4}\)")


class Items(Declaration, frozen=True, dict=True):
    """How a recipe writes items in a model's text. Pass it to `from_recipe` as `items=`.

    Attributes:
        style: `"text"` keeps the speaker's words, `"title"` writes the catalogue's name, and `"bare"` that name without
            its year. `"marked"` puts the name between `markers`, `"token"` writes one token, `"codes"` the item's code,
            and `"unknown"` the unknown token.
        markers: The opening and closing text for `"marked"`.
        token: The pattern for `"token"`, with `{}` for the item's number.
        keeps_user_words: Whether only the assistant's items are written in this style.
    """

    style: str = "text"
    markers: tuple[str, str] = ("<item>", "</item>")
    # For `token`: its pattern, and the source of outside ids that number it, if the catalogue has that source.
    token: str = "<item_{}>"
    numbered_by: str | None = None
    codes: dict[int, tuple[str, ...]] = {}  # noqa: RUF012 - msgspec copies it
    # For `unknown`, and for the items whose tokens a closed word table lacks. `from_recipe` fills it in.
    unknown_token: str | None = None
    # Write only the assistant's items in this style.
    keeps_user_words: bool = False
    # What `semantic_ids` fitted, from which new items get their codes.
    codebooks: Codebooks | None = None
    # By id, the title by which a model knows an item that was renamed since. `with_catalog` fills it in.
    titles: dict[int, str] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        check_choice("items", self.style, STYLES)
        super().__post_init__()
        if (self.style == "codes") != bool(self.codes):
            raise InputError("items='codes' and codes= (entity id to code tokens) go together")
        if not re.search(r"\{[^{}]*\}", self.token) or not all(self.markers):
            raise InputError("an item's token needs a {} for its number, and its markers must not be empty")

    @cached_property
    def _code_tokens(self) -> dict[str, None]:
        """In an order that no later item changes."""
        used = (token for entity_id in sorted(self.codes) for token in self.codes[entity_id])
        return dict.fromkeys(chain(self.codebooks.tokens() if self.codebooks else (), used))

    @cached_property
    def _token_pattern(self) -> re.Pattern[str]:
        return re.compile(r"\S+".join(map(re.escape, re.split(r"\{[^{}]*\}", self.token))))

    def code_tokens(self) -> list[str]:
        """Give every token that the codes may use, in an order that no later item changes."""
        return list(self._code_tokens)

    def is_own_token(self, token: str) -> bool:
        """Whether an added token is an item's, or part of a code."""
        return token in self._code_tokens or (self.style == "token" and bool(self._token_pattern.fullmatch(token)))


class ItemWriter:
    """`guard` keeps a title from being read as markup or as a special token. `table` is a closed word table."""

    def __init__(
        self, items: Items, catalog: Catalog, guard: Callable[[str], str] = str, table: Container[str] | None = None
    ) -> None:
        self.items, self._catalog, self._guard, self._table = items, catalog, guard, table
        self.writes_tokens = items.style in ("token", "codes", "unknown")

    @cached_property
    def tokens(self) -> dict[int, Code]:
        """For each item that has tokens of its own, those. Retired items are among them."""
        ids, table = self._catalog.ever_item_ids.tolist(), self._table
        if self.items.style == "codes" and (missing := [i for i in ids if i not in self.items.codes]):
            raise InputError(f"codes= has no code for {len(missing):,} items, the first being id {missing[0]}")
        wanted = self._tokens_of(ids)
        return wanted if table is None else {i: own for i, own in wanted.items() if all(t in table for t in own)}

    @property
    def tokens_of_all(self) -> dict[int, Code]:
        """Also for the entities that are not items, whose tokens are held in reserve."""
        return self._tokens_of(np.sort(self._catalog.ids).tolist())

    def _tokens_of(self, ids: list[int]) -> dict[int, Code]:
        if self.items.style != "token":
            return {i: self.items.codes[i] for i in ids if i in self.items.codes}
        outside = (
            {i: key for key, i in self._catalog.outside_ids.get(self.items.numbered_by, {}).items()}
            if self.items.numbered_by
            else {}
        )
        return {i: (self.items.token.format(outside.get(i, f"id{i}") if outside else i),) for i in ids}

    def own_tokens(self, *, reserves: bool) -> list[str]:
        """What a tokenizer must have as single tokens.

        With `reserves`, every entity has its place, so that no token's id depends on which entities are items.
        """
        if self.items.style == "marked":
            return list(self.items.markers)
        if self.items.style == "codes":
            return self.items.code_tokens() if self.tokens else []
        return [token for (token,) in (self.tokens_of_all if reserves else self.tokens).values()]

    @cached_property
    def item_set(self) -> frozenset[int]:
        return frozenset(self._catalog.ever_item_ids.tolist())

    def spelling(self, entity_id: int) -> str:
        """An item's written form, without markers."""
        if self.writes_tokens:
            return "".join(self.tokens.get(entity_id, ())) or self.items.unknown_token or ""
        name = self.items.titles.get(entity_id) or self._catalog.id2entity[entity_id]
        return name[:-6].rstrip() or name if self.items.style == "bare" and _YEAR.fullmatch(name[-6:]) else name

    def markup(self, item: int) -> str:
        """What stands for an item in the text, in any style but `text`."""
        spelling = self.spelling(item)
        if self.writes_tokens:
            # "@12" and a following "3" must not read as "@123".
            return spelling + " " * spelling[-1:].isalnum()
        title = self._guard(spelling)
        return title.join(self.items.markers) if self.items.style == "marked" else title

    def keep(self, words: str, entity_id: int) -> str:
        """A mention's own words. An item's are guarded, as its title would be."""
        return self._guard(name_in(words)) if entity_id in self.item_set else words

    def write(self, words: str, entity_id: int) -> str:
        """What stands for a mention with these words."""
        keeps_words = self.items.style == "text" or not words or entity_id not in self.item_set
        return words if keeps_words else self.markup(entity_id)
