"""Entities as files name them: finding them in a catalogue, or deriving a catalogue from them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.names import OWN_IDS, dbpedia, name_key, redial_aliases
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array

# Where a file names an entity: in a mention, as feedback or in a tool's result, or perhaps somewhere in a text.
MENTION, FEEDBACK, IN_TEXT = range(3)


class Entity(NamedTuple):
    """All that a file says to identify an entity. What it does not say is empty."""

    name: str
    id: str = ""
    redial: str = ""
    dbpedia: str = ""
    item: bool = True
    source: int = MENTION

    @classmethod
    def named(cls, label: str, item: bool = True) -> Entity:
        """From a name or a DBpedia URI."""
        name, uri = dbpedia(label) or (label, "")
        return cls(name, dbpedia=uri, item=item)

    @property
    def label(self) -> str:
        return self.name or self.id

    @property
    def number(self) -> int | None:
        """The id, if it can serve as an entity id as written."""
        text = self.id
        return (
            int(text)
            if text.isdecimal() and len(text) < 19 and text.isascii() and (text[0] != "0" or text == "0")
            else None
        )


def look_up(entities: Sequence[Entity], catalog: Catalog) -> Array:
    """Each mentioned entity's id in the catalogue, or -1."""
    own, redial, uris = (catalog.outside_ids.get(source, {}) for source in (OWN_IDS, "redial", "dbpedia"))

    def find(entity: Entity) -> int:
        name, key, redial_id, uri, _, source = entity
        if source != MENTION:
            return -1
        if key:
            if key in own and entity.number is None:
                return own[key]
            for found in (own.get(key), entity.number):
                # A number may come from another catalogue, so a name beside it must agree.
                if found in catalog.id2entity and (not name or _is_called(catalog, found, name)):
                    return found
        found = redial.get(redial_id)
        if found is None:
            found = uris.get(uri)
        if found is None and uri:
            found = catalog.entity2id.get(uri)
        if found is None and (name or not key):
            found = catalog.id_of(name)
        if found is None and redial_id:
            found = next(map(catalog.id_of, redial_aliases(name)), None)
        return -1 if found is None else found

    return np.fromiter(map(find, entities), np.int64, len(entities))


def _is_called(catalog: Catalog, entity_id: int, name: str) -> bool:
    known = catalog.id2entity[entity_id]
    return known == name or name_key(known) == name_key(name) or name in catalog.aliases.get(entity_id, ())


class DerivedCatalog(Catalog):
    """The catalogue of some entities. It depends on the set alone, and keeps it so that sets can be merged."""

    def __init__(self, entities: Iterable[Entity]) -> None:
        self._entities = frozenset(entity for entity in entities if entity.source != IN_TEXT)

    def __getattr__(self, name: str) -> Any:
        # A first pass only ships and merges the sets, so the tables are built when first asked for.
        if name.startswith("_") or "names" in vars(self):
            raise AttributeError(name)
        super().__init__(**_catalog_arguments(self._entities))
        return getattr(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (list(map(tuple, self._entities)),)


def _unpickle(entities: list[tuple[Any, ...]]) -> DerivedCatalog:
    return DerivedCatalog(map(Entity._make, entities))


def merge_catalogs(catalogs: Iterable[Catalog]) -> Catalog:
    """Fold what `Block.catalog` gives into the catalogue that `read_corpus` derives from the same files."""
    entities: set[Entity] = set()
    for catalog in catalogs:
        if not isinstance(catalog, DerivedCatalog):
            raise InputError("merge_catalogs takes what Block.catalog() gives; join others with Catalog.extend")
        entities |= catalog._entities
    return Catalog(**_catalog_arguments(entities))


def _catalog_arguments(entities: Collection[Entity]) -> dict[str, Any]:
    arguments = _of_mentions(entity for entity in entities if entity.source == MENTION)
    if unmentioned := [entity for entity in entities if entity.source == FEEDBACK]:
        written = {entity.number for entity in entities if entity.source == MENTION and entity.number is not None}
        _add_unmentioned(arguments, unmentioned, written)
    return arguments


def _add_unmentioned(arguments: dict[str, Any], entities: list[Entity], written_ids: set[int]) -> None:
    """Items that are only shown or liked come last, so that they move no mentioned entity's id."""
    ids, names, keys = arguments["ids"], arguments["names"], arguments["outside_ids"][OWN_IDS]
    # A name that was mentioned alone takes the first key that comes with it. Each further key is another entity.
    keyed = {*keys.values(), *written_ids}
    by_name = {name_key(name): entity_id for name, entity_id in zip(reversed(names), reversed(ids), strict=True)}
    for entity in sorted(entities, key=lambda e: (e.id in ("", e.name), not e.name, e)):
        if entity.id in keys or entity.number in written_ids:
            continue
        # A bare string may be a key or a name. A number must be kept as a key, or it would pass for an id.
        key = entity.id if entity.id != entity.name or entity.number is not None else ""
        entity_id = by_name.get(name_key(entity.name))
        if entity_id is None or (key and entity_id in keyed):
            entity_id = ids[-1] + 1 if ids else 0
            ids.append(entity_id)
            names.append(entity.label)
            arguments["items"].append(entity_id)
            by_name.setdefault(name_key(entity.label), entity_id)
        if key:
            keys[key] = entity_id
            keyed.add(entity_id)


def _of_mentions(entities: Iterable[Entity]) -> dict[str, Any]:
    # Entities with the surest keys go first, so that a bare name joins the entity that has it.
    groups: list[list[Entity]] = []
    group_of: dict[tuple[str, str], list[Entity]] = {}
    for entity in sorted(entities, key=lambda e: (not e.id, not e.redial, not e.dbpedia, not e.name, e)):
        name, own, redial, uri, *_ = entity
        keys = [key for key in ((OWN_IDS, own), ("redial", redial), ("dbpedia", uri)) if key[1]]
        keys.append(("name", name_key(name)))
        if (group := group_of.get(keys[0])) is None:
            groups.append(group := [])
        elif entity.id and entity.name and name_key(entity.name) != name_key(group[0].name):
            raise InputError(
                f"the entity id {entity.id} is both {group[0].name!r} and {entity.name!r}, so the files come from "
                "different catalogues; name the one to use with --catalog (catalog=)"
            )
        group.append(entity)
        for key in keys:
            group_of.setdefault(key, group)

    groups.sort(key=itemgetter(0))
    numbers = [group[0].number for group in groups]
    free_ids = count(max((number for number in numbers if number is not None), default=-1) + 1)
    names: dict[int, str] = {}
    aliases, items = {}, []
    outside: dict[str, dict[str, int]] = {OWN_IDS: {}, "redial": {}, "dbpedia": {}}
    for group, number in zip(groups, numbers, strict=True):
        entity_id = next(free_ids) if number is None else number
        name = names[entity_id] = group[0].label
        others = redial_aliases(name) if group[0].redial else []
        for entity in group:
            if entity.name not in (name, ""):
                others.append(entity.name)
            if entity.item:
                items.append(entity_id)
            if entity.id and number is None:
                outside[OWN_IDS].setdefault(entity.id, entity_id)
            if entity.redial:
                outside["redial"].setdefault(entity.redial, entity_id)
            if entity.dbpedia:
                outside["dbpedia"].setdefault(entity.dbpedia, entity_id)
        if others:
            aliases[entity_id] = sorted(set(others))
    ids = sorted(names)
    return {"names": list(map(names.get, ids)), "ids": ids, "aliases": aliases, "outside_ids": outside, "items": items}
