"""Dialogues that have been parsed but have not met a catalogue yet."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.derived_catalog import DerivedCatalog, merge_catalogs
from recwiz_tok.data.entity_refs import Entity, look_up
from recwiz_tok.data.feedback import feedback_note
from recwiz_tok.data.feedback_refs import ItemFinder
from recwiz_tok.ragged import Array, lengths_of

NO_CATALOG = Catalog()


class Draft(NamedTuple):
    """A corpus whose entity ids are places in `entities`."""

    corpus: Corpus
    entities: Sequence[Entity]


def derive_catalog(drafts: Iterable[Draft]) -> Catalog:
    return merge_catalogs(DerivedCatalog(draft.entities) for draft in drafts)


def joined(drafts: Sequence[Draft]) -> Draft:
    entities = list(dict.fromkeys(chain.from_iterable(draft.entities for draft in drafts)))
    place_of = dict(zip(entities, count(), strict=False))
    parts = []
    for corpus, own in drafts:
        places = np.fromiter(map(place_of.__getitem__, own), np.int64, len(own))
        feedback = corpus.feedback._replace(ids=places[corpus.feedback.ids])
        parts.append(replace(corpus, catalog=NO_CATALOG, entity_ids=places[corpus.entity_ids], feedback=feedback))
    return Draft(Corpus.concat(parts), entities)


def bind_all(drafts: Sequence[Draft], catalog: Catalog) -> Corpus:
    """The drafts as one corpus with the catalogue's ids. Each distinct entity is looked up once."""
    if not drafts:
        return Corpus.from_dialogues([], catalog)
    whole, entities = joined(drafts)
    is_item = np.array([entity.item for entity in entities], bool)[whole.entity_ids]
    if not all(entity.item for entity in entities):
        whole = replace(whole, not_items=~is_item)
    ids = look_up(entities, catalog)
    whole = whole.with_ids(ids[whole.entity_ids], catalog, lambda place: entities[place].label_in(catalog), is_item)
    return _with_feedback_found(whole, entities, ids) if len(whole.feedback.ids) else whole


def _with_feedback_found(corpus: Corpus, entities: Sequence[Entity], as_mentions: Array) -> Corpus:
    feedback, finder = corpus.feedback, corpus.catalog.indexes(ItemFinder, lambda: ItemFinder(corpus.catalog))
    found, causes = finder.find(entities, as_mentions.tolist())
    lost = feedback.take(lengths_of(causes)[feedback.ids] > 0)
    places = zip(lost.kinds.tolist(), lost.ids.tolist(), strict=True)
    notes = Counter(feedback_note(kind, cause) for kind, place in places for cause in causes[place])
    return replace(corpus, feedback=feedback.with_ids(found.take(feedback.ids)), notes=corpus.notes + notes)
