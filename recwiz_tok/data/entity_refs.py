"""Entities as files name them, and finding them in a catalogue: by key, else by an outside id, else by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.keys import OWN_IDS, is_small_number, number_in
from recwiz_tok.data.names import dbpedia, name_key, redial_aliases
from recwiz_tok.data.title_join import TitleIndex
from recwiz_tok.ragged import Array

# Where a file names an entity: in a mention, as feedback or in a tool's result, or perhaps somewhere in a text.
MENTION, FEEDBACK, IN_TEXT = range(3)


class Entity(NamedTuple):
    """All that a file says to identify an entity. What it does not say is empty."""

    name: str
    # A key or an entity id: files write both under `id`.
    id: str = ""
    redial: str = ""
    dbpedia: str = ""
    item: bool = True
    source: int = MENTION
    # What the file itself calls a key, as under `sku`.
    key: str = ""
    # The other values of an object in a tool's result, which may tell namesakes apart.
    details: tuple[str, ...] = ()

    @classmethod
    def named(cls, label: str, item: bool = True) -> Entity:
        """From a name or a DBpedia URI."""
        name, uri = dbpedia(label) or (label, "")
        return cls(name, dbpedia=uri, item=item)

    @property
    def label(self) -> str:
        return self.name or self.key or self.id

    @property
    def number(self) -> int | None:
        """The id, if it can serve as an entity id as written."""
        return int(self.id) if is_small_number(self.id) else None

    def label_in(self, catalog: Catalog) -> str:
        """How to report that the catalogue lacks this. Where it has the name, the key is what it lacks."""
        key = self.key or self.id
        return f"{self.name} ({key})" if key and self.name and catalog.id_of(self.name) is not None else self.label


def look_up(entities: Sequence[Entity], catalog: Catalog) -> Array:
    """Each mentioned entity's id in the catalogue, or -1."""
    found = (find(entity, catalog) if entity.source == MENTION else None for entity in entities)
    ids = np.fromiter((-1 if entity_id is None else entity_id for entity_id in found), np.int64, len(entities))
    if TitleIndex in catalog.indexes and (pages := TitleIndex.of(catalog)).usual_kind:
        # An original and its remake may both fit a page that has no year. Then neither can be trusted to be that page.
        titles = TitleIndex(Catalog(dict.fromkeys(entity.name for entity in entities if entity.source != IN_TEXT)))
        for place in np.flatnonzero(ids >= 0).tolist():
            name = entities[place].name
            has_rival = name.endswith(")") and not catalog.ids_named(name) and pages.find(name, titles) is None
            if has_rival and find(entities[place]._replace(name=""), catalog) is None:
                ids[place] = -1
    return ids


def find(entity: Entity, catalog: Catalog) -> int | None:
    if entity.key and catalog.keys:
        found = catalog.id_of_key(entity.key)
        return _if_it_has_no_key(_by_name(entity, catalog), catalog) if found is None else found
    return _by_written_id(entity, catalog) if entity.id else _by_name(entity, catalog)


def _by_written_id(entity: Entity, catalog: Catalog) -> int | None:
    written, name = entity.id, "" if entity.name == entity.id else entity.name
    same_number = number if (number := number_in(written)) in catalog.id2entity else None
    # Only where there are no keys is a number an entity id.
    owners = _owners_of(written, catalog) or ([] if catalog.keys or same_number is None else [same_number])
    owner = owners[0] if len(owners) == 1 else None
    if not name:
        # A bare string may be a name as well.
        return owner if owners else _by_name(entity, catalog)
    for candidate in (*owners, same_number):
        if candidate is not None and _is_called(catalog, candidate, name):
            return candidate
    is_firm = bool(catalog.keys) and catalog.is_firm(written)
    if owner is not None and (is_firm or (entity.source == FEEDBACK and not _may_be_a_row(written, owner, catalog))):
        return owner

    # A small number may come from another catalogue, so the name beside it has a say.
    if (named := _by_name(entity, catalog)) is None:
        return owner if owner is not None and catalog.keys and _is_a_form_of(catalog, owner, name) else None
    key = catalog.key(named)
    has_another_key = key and catalog.is_firm(key) and is_small_number(key) == is_small_number(written)
    return None if has_another_key else named


def _owners_of(written: str, catalog: Catalog) -> list[int]:
    """The entities that have this as their key, or in another column of ids."""
    sources = (OWN_IDS,) if is_small_number(written) else catalog.other_ids
    found = (catalog.id_of_key(written), *(catalog.other_ids.get(source, {}).get(written) for source in sources))
    return [entity_id for entity_id in dict.fromkeys(found) if entity_id is not None]


def _by_name(entity: Entity, catalog: Catalog) -> int | None:
    name, _, redial_id, uri, *_ = entity
    found = catalog.other_ids.get("redial", {}).get(redial_id) if redial_id else None
    if found is None and uri:
        found = catalog.other_ids.get("dbpedia", {}).get(uri, catalog.entity2id.get(uri))
    if found is not None or (entity.id and not name):
        return found
    found = catalog.id_of_label(name)
    if found is None and entity.details:
        found = _best_described(catalog.ids_named(name), entity.details, catalog)
    if found is None and redial_id:
        found = next(map(catalog.id_of, redial_aliases(name)), None)
    # A URI that a table of URIs lacks is another page, however like its title is.
    may_join = entity.item and not (uri and "dbpedia" in catalog.other_ids)
    if found is None and may_join and not catalog.ids_named(name):
        found = TitleIndex.find_in(catalog, name)
    return found


def _best_described(ids: list[int], details: tuple[str, ...], catalog: Catalog) -> int | None:
    """The one of these entities that has the most of the details among its attributes, if one has."""
    said = {detail.casefold() for detail in details}
    fits = [sum(str(value).casefold() in said for value in catalog.attributes(i).values() if value) for i in ids]
    return ids[fits.index(best)] if (best := max(fits, default=0)) and fits.count(best) == 1 else None


def _if_it_has_no_key(entity_id: int | None, catalog: Catalog) -> int | None:
    return None if entity_id is None or catalog.key(entity_id) else entity_id


def _may_be_a_row(written: str, entity_id: int, catalog: Catalog) -> bool:
    """Whether this is the entity's id in a catalogue whose ids just count from 0."""
    return written == str(entity_id) and catalog.num_entities <= len(catalog) + 1


def _is_called(catalog: Catalog, entity_id: int, name: str) -> bool:
    known = catalog.id2entity[entity_id]
    return known == name or name_key(known) == name_key(name) or name in catalog.aliases.get(entity_id, ())


def _is_a_form_of(catalog: Catalog, entity_id: int, name: str) -> bool:
    """Whether a name could be a shorter or older form of this entity's."""
    ours, theirs = ({w for w in text.casefold().split() if w.isalnum()} for text in (catalog.name(entity_id), name))
    return bool(ours and theirs) and (ours <= theirs or theirs <= ours)
