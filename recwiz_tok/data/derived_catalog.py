"""The catalogue that dialogues give by themselves, where the caller has none."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import count
from operator import itemgetter
from typing import Any

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.entity_refs import FEEDBACK, IN_TEXT, MENTION, Entity
from recwiz_tok.data.keys import OWN_IDS
from recwiz_tok.data.names import name_key, redial_aliases
from recwiz_tok.errors import InputError


class DerivedCatalog(Catalog):
    """The catalogue of some entities. It depends on the set alone, and keeps it so that sets can be merged."""

    def __init__(self, entities: Iterable[Entity]) -> None:
        self._entities = frozenset(e._replace(details=()) if e.details else e for e in entities if e.source != IN_TEXT)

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
    entities = _with_one_id_for_each_key(entities)
    arguments = _of_mentions(entity for entity in entities if entity.source == MENTION)
    if unmentioned := [entity for entity in entities if entity.source == FEEDBACK]:
        written = {entity.number for entity in entities if entity.source == MENTION and entity.number is not None}
        _add_unmentioned(arguments, unmentioned, written)
    keys = arguments["outside_ids"][OWN_IDS]
    if keys:
        # Beside other keys, a bare number would no longer find its entity unless it is a key too.
        keyed = set(keys.values())
        numbers = {entity.number for entity in entities if entity.source == MENTION and entity.number is not None}
        keys |= {str(number): number for number in sorted(numbers - keyed) if str(number) not in keys}
    elif all(entity.number is None for entity in entities):
        keys |= arguments["outside_ids"]["redial"]
    return arguments


def _with_one_id_for_each_key(entities: Collection[Entity]) -> Collection[Entity]:
    """The ids beside the keys are kept if the two go together one to one. If not, the keys take their place."""
    pairs = {(entity.key, entity.number) for entity in entities if entity.key}
    keys, numbers = {key for key, _ in pairs}, {number for _, number in pairs}
    by_id_alone = (entity.id for entity in entities if entity.source == MENTION and not entity.key)
    if len(keys) == len(numbers) == len(pairs) and None not in numbers and keys.isdisjoint(by_id_alone):
        return entities
    return [entity._replace(id=entity.key) if entity.key else entity for entity in entities]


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
        key = entity.id if entity.id != entity.name or entity.id.isdecimal() else ""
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


def _differ(first: Entity, second: Entity) -> bool:
    return name_key(first.name) != name_key(second.name)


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
        elif entity.number is not None and not entity.key and entity.name and _differ(entity, group[0]):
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
            if entity.key or (entity.id and number is None):
                outside[OWN_IDS].setdefault(entity.key or entity.id, entity_id)
            if entity.redial:
                outside["redial"].setdefault(entity.redial, entity_id)
            if entity.dbpedia:
                outside["dbpedia"].setdefault(entity.dbpedia, entity_id)
        if others:
            aliases[entity_id] = sorted(set(others))
    ids = sorted(names)
    return {"names": list(map(names.get, ids)), "ids": ids, "aliases": aliases, "outside_ids": outside, "items": items}
