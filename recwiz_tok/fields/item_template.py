"""A user's Jinja template over items. Whatever it writes stays text, except each item's own tokens and markers."""

import re
import secrets
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta

from recwiz_tok.chat.sandbox import compile_template
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.errors import InputError

# Noncharacters, which no change of case touches. With a secret between them, no title can hold the same.
_OPEN, _CLOSE = "\ufdd1", "\ufdd2"
_SECRET = "".join(chr(0xFDD4 + secrets.randbelow(16)) for _ in range(12))
_HELD = re.compile(rf"{_OPEN}{_SECRET}(\d+){_CLOSE}")
_REMEMBERED_ITEMS = 100_000


class _Item(dict[str, Any]):
    """It prints as the recipe writes it, and has the catalogue's columns as attributes."""

    written: str

    def __str__(self) -> str:
        return self.written

    __repr__ = __str__


def variables_in(source: str, option: str) -> set[str]:
    return meta.find_undeclared_variables(compile_template(source, option)[0])


class ItemTemplate:
    """`option` names the template in messages."""

    def __init__(self, source: str, engine: Engine, option: str) -> None:
        self._template = compile_template(source, option, strict=True)[1]
        self._engine, self._writer, self._option = engine, engine.tags.items, option
        self._has_tokens = self._writer.writes_tokens or self._writer.items.style == "marked"
        self.item = lru_cache(_REMEMBERED_ITEMS)(self._item)

    @staticmethod
    def of(source: str, engine: Engine, option: str) -> "ItemTemplate":
        return engine.once((option, source), lambda: ItemTemplate(source, engine, option))

    def _item(self, entity_id: int) -> _Item:
        catalog, name = self._engine.catalog, self._engine.catalog.name(entity_id)
        values = {"id": entity_id, "key": catalog.key(entity_id), "name": name, "title": name}
        item = _Item({key: "" if v is None else v for key, v in (catalog.attributes(entity_id) | values).items()})
        if entity_id not in self._writer.item_set:
            item.written = name
        else:
            item.written = (
                f"{_OPEN}{_SECRET}{entity_id}{_CLOSE}" if self._has_tokens else self._writer.spelling(entity_id)
            )
        return item

    def render(self, lists: Mapping[str, Sequence[int]], **others: Any) -> str:
        """Guarded text, without the spaces round it."""
        try:
            text = self._template.render({name: list(map(self.item, ids)) for name, ids in lists.items()} | others)
        except jinja2.UndefinedError as error:
            known = ", ".join(["id", "key", "name", "title", *self._engine.catalog.attribute_names])
            cause = str(error).replace(f"'{__name__}._Item object'", "an item")
            raise InputError(f"{self._option}: {cause}; an item has: {known}") from None
        except Exception as error:  # A template can make any error of Python's.
            raise InputError(f"{self._option} failed: {error}") from None
        parts = _HELD.split(text.strip())
        if _SECRET[:4] in "".join(parts[::2]):
            raise InputError(f"{self._option} cuts an item's tokens apart; shorten its `name` instead")
        parts[::2] = map(self._engine.guard, parts[::2])
        parts[1::2] = [self._writer.markup(int(number)) for number in parts[1::2]]
        return "".join(parts).strip()
