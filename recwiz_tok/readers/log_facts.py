"""Who a logged dialogue was with, when it was, and which items were shown, liked and disliked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from recwiz_tok.data.entity_refs import FEEDBACK, IN_TEXT, Entity
from recwiz_tok.data.feedback import DISLIKED, LIKED, SHOWN
from recwiz_tok.data.messages import parsed, part_text
from recwiz_tok.files.cells import cell_id, cell_list, plain_name

_VERBS = {
    SHOWN: ("shown", "displayed", "impression"),
    LIKED: ("liked", "clicked", "click", "purchased", "purchase", "bought", "accepted", "addedtocart"),
    DISLIKED: ("disliked", "rejected", "dismissed"),
}
_THINGS = ("item", "product", "result", "movie", "track", "itemid", "productid", "id", "sku")
_ENDINGS = ("", *_THINGS, *(thing + "s" for thing in _THINGS))
# Under these, a single number may be a count and not an item.
_COUNTED = {"impressions": SHOWN, "likes": LIKED, "clicks": LIKED, "purchases": LIKED}
_COUNTED |= {"dislikes": DISLIKED, "rejections": DISLIKED}
_KIND_OF_KEY = {verb + end: kind for kind, verbs in _VERBS.items() for verb in verbs for end in _ENDINGS} | _COUNTED
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}

_ITEM_KEYS = ("sku", "itemid", "productid", "entityid", "asin", "isbn", "movieid", "trackid", "key", "id")
_ITEM_NAMES = ("title", "name", "entity", "item", "product", "movie")

_plain = lru_cache(1024)(plain_name)


def as_user(value: Any) -> str | None:
    value = value.get("id") if isinstance(value, dict) else value
    return cell_id(value) or None if isinstance(value, str | int | float) else None


def is_feedback_key(key: str) -> bool:
    return _plain(key) in _KIND_OF_KEY


def feedback_in(
    values: Mapping[str, Any], mentioned: Sequence[Entity], notes: Counter[str]
) -> Iterator[tuple[str, int, list[Entity]]]:
    """Each key that holds feedback, its kind, and its items. A flag such as `true` is about the mentioned items."""
    for key, value in values.items():
        if (kind := _KIND_OF_KEY.get(_plain(key))) is None:
            continue
        value = parsed(value)
        word = None if isinstance(value, list | dict) else cell_id(value).casefold()
        holds_ids = _plain(key).endswith(("id", "ids", "sku", "skus"))
        if word in _FLAGS and not (holds_ids and word.isdecimal()):
            if _FLAGS[word] and not mentioned:
                notes[f"{key!r} on a message with no items, left in info"] += 1
            yield key, kind, list(mentioned) if _FLAGS[word] else []
        elif word and word.isdecimal() and not holds_ids and (len(word) == 1 or _plain(key) in _COUNTED):
            notes[f"{key!r} that may be a count or a rating, left in info"] += 1
        else:
            entries = value if isinstance(value, list) else [value] if word is None else cell_list(value)
            items = list(map(_item, entries))
            if None in items:
                notes[f"{key!r} that names no items, left in info"] += 1
            else:
                yield key, kind, [item for item in items if item]


def _item(entry: Any, *, in_result: bool = False) -> Entity | None:
    if isinstance(entry, str | int | float):
        return Entity(text, text, source=FEEDBACK) if (text := cell_id(entry)) else None
    if not isinstance(entry, dict):
        return None
    values = {_plain(key): value for key, value in entry.items() if isinstance(value, str | int) and value != ""}
    key = next((str(values[name]) for name in _ITEM_KEYS if name in values), "")
    if "entity" in values and not in_result:
        # As in a mention, which is how `write_corpus` writes it.
        return Entity(str(values["entity"]), str(values.get("id", key)), key=str(values.get("key", "")))
    names = [name for name in _ITEM_NAMES if name in values] or [n for n in values if n.endswith(("name", "title"))]
    if not key:
        return (
            Entity(str(values[names[0]]), source=FEEDBACK, details=tuple(map(str, values.values()))) if names else None
        )
    return Entity(str(values[names[0]]) if names else "", key, source=FEEDBACK)


def items_in_result(content: Any) -> Iterator[Entity]:
    """What a tool's result may show: objects with a key or a name, and texts in which a catalogue may find some."""
    value = parsed(content)
    if isinstance(value, str):
        yield from [Entity(value, source=IN_TEXT)] if value.strip() else []
    elif isinstance(value, list):
        for entry in value:
            is_part = isinstance(entry, dict) and entry.get("type") == "text"
            yield from items_in_result(part_text(entry) if is_part else entry)
    elif isinstance(value, dict):
        item = _item(value, in_result=True)
        if item and item.id and item.name:
            yield item
            return
        # An object that lists items, such as a page of results or an order, is not one itself.
        in_lists = _inside(inner for inner in value.values() if isinstance(inner, list))
        listed = [entity for entity in in_lists if entity.source == FEEDBACK]
        yield from listed or ([item] if item else in_lists + _inside(v for v in value.values() if isinstance(v, dict)))


def _inside(values: Iterable[Any]) -> list[Entity]:
    return [entity for value in values for entity in items_in_result(value)]
