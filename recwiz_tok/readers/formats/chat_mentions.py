"""A chat message's mentions and `info`, as plain records and full logs both write them."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_id, cell_list
from recwiz_tok.readers.builder import labels_of
from recwiz_tok.readers.locate import locate

_Position = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
Identity = tuple[str | None, int | str | None, bool | None, int | str | None]


class WrittenMention(msgspec.Struct, frozen=True, gc=False):
    entity: str | None = None
    name: str | None = None
    entity_id: int | str | None = None
    id: int | str | None = None
    key: int | str | None = None
    sku: int | str | None = None
    item: bool | None = None
    # Unset means "look for it"; null means that the text does not name it.
    start: _Position | msgspec.UnsetType | None = msgspec.UNSET
    end: _Position | None = None
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


def identities(mentions: Iterable[WrittenMention]) -> list[Identity]:
    return [
        (m.entity or m.name, m.id if m.entity_id is None else m.entity_id, m.item, m.sku if m.key is None else m.key)
        for m in mentions
    ]


@lru_cache(2**15)
def entity_of(name: str | None, written_id: int | str | None, item: bool | None, key: int | str | None) -> Entity:
    entity = Entity.named(name or "", item is not False)
    if written_id is not None or key is not None:
        entity = entity._replace(name=name or "", id=cell_id(written_id), key=cell_id(key))
    if not entity.label:
        raise InputError("a mention has neither an entity name nor an id or key")
    return entity


def located(text: str, mentions: list[WrittenMention], items: Any, entities: Any) -> list[WrittenMention]:
    """A message's mentions, `items` and `entities`, each with a span or null."""
    placed = [mention for mention in mentions if mention.start is not msgspec.UNSET]
    loose = [mention for mention in mentions if mention.start is msgspec.UNSET]
    listed = {mention.entity or mention.name for mention in mentions}
    labels = labels_of(cell_list(items, text), cell_list(entities, text))
    loose += [WrittenMention(label.dbpedia or name, item=label.item) for label, name in labels if name not in listed]
    names = [Entity.named(mention.entity or mention.name or "").name for mention in loose]
    taken: list[Any] = [(mention.start, mention.end) for mention in placed]
    spans = zip(loose, locate(text, names, taken), strict=True)
    return placed + [msgspec.structs.replace(mention, start=start, end=end) for mention, (start, end) in spans]


def listed_info(info: dict[str, Any]) -> dict[str, list[Any]]:
    """A turn's `info` has a list for each key, where a file may write a single value."""
    return {key: value if isinstance(value, list) else [value] for key, value in info.items()}
