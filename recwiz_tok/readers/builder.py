"""Dialogues that have been parsed but have not met a catalogue yet."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus, Dialogue, Mention, Turn
from recwiz_tok.data.entity_refs import DerivedCatalog, Entity, look_up, merge_catalogs
from recwiz_tok.data.roles import ROLES
from recwiz_tok.errors import InputError
from recwiz_tok.readers.locate import LabelSpan, locate
from recwiz_tok.readers.options import ReadOptions

NO_CATALOG = Catalog()
# A list of labels as public files have it, nulls included.
Names = list[str | None]


class RowError(InputError):
    """A fault on one line of a record that has many."""

    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


class Draft(NamedTuple):
    """A corpus whose entity ids are places in `entities`."""

    corpus: Corpus
    entities: Sequence[Entity]


def derive_catalog(drafts: Iterable[Draft]) -> Catalog:
    return merge_catalogs(DerivedCatalog(draft.entities) for draft in drafts)


def bind_all(drafts: Sequence[Draft], catalog: Catalog) -> Corpus:
    """The drafts as one corpus with the catalogue's ids. Each distinct entity is looked up once."""
    if not drafts:
        return Corpus.from_dialogues([], catalog)
    entities = list(dict.fromkeys(chain.from_iterable(draft.entities for draft in drafts)))
    place_of = dict(zip(entities, count(), strict=False))
    parts = []
    for corpus, own in drafts:
        places = np.fromiter(map(place_of.__getitem__, own), np.int64, len(own))
        parts.append(replace(corpus, catalog=NO_CATALOG, entity_ids=places[corpus.entity_ids]))
    whole = Corpus.concat(parts)
    if not all(entity.item for entity in entities):
        whole = replace(whole, not_items=np.array([not entity.item for entity in entities])[whole.entity_ids])
    return whole.with_ids(look_up(entities, catalog)[whole.entity_ids], catalog, lambda place: entities[place].label)


def role_of(speaker: object, roles: Mapping[str, str]) -> str:
    if (role := roles.get(str(speaker).strip().casefold())) is None:
        raise InputError(
            f"the speaker {str(speaker)[:40]!r} is neither a known user nor assistant name; "
            "say which with --user-role or --assistant-role (user_roles=, assistant_roles=)"
        )
    return role


def set_aside(roles: Sequence[str], texts: Sequence[str], notes: Counter[str]) -> str | None:
    """Account for a dialogue's messages that are not turns. The leading system ones are its system prompt."""
    lead = next((place for place, role in enumerate(roles) if role != "system"), len(roles))
    later = roles[lead:]
    if "system" in later and "assistant" not in later:
        raise InputError(
            "a 'system' message answers the user; if that is the assistant, "
            "say so with --assistant-role system (assistant_roles=)"
        )
    notes.update(f"{role} messages within a dialogue" for role in later if role not in ROLES)
    return "\n\n".join(texts[:lead]) if lead else None


class DraftBuilder:
    """Collects dialogues one message at a time: call `say` for each, then `end`."""

    def __init__(self, options: ReadOptions) -> None:
        self.notes: Counter[str] = Counter()
        self._roles = options.roles
        self._places: dict[Entity, int] = {}
        self._messages: list[Turn] = []
        self._dialogues: list[Dialogue] = []

    def say(
        self,
        speaker: object,
        text: str,
        labels: Iterable[tuple[Entity, str]] = (),
        placed: Sequence[tuple[LabelSpan, Entity]] = (),
        info: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        """`labels` are entities with the words to look for; `placed` are those whose spans are known."""
        mentions = [Mention(*span, self._place(entity)) for span, entity in placed]
        if labels := list(labels):
            spans = locate(text, [words for _, words in labels], [span for span, _ in placed])
            mentions += [Mention(*span, self._place(label[0])) for span, label in zip(spans, labels, strict=True)]
        info = {key: values for key, values in (info or {}).items() if values}
        self._messages.append(Turn(role_of(speaker, self._roles), text, mentions, info or None))

    def _place(self, entity: Entity) -> int:
        return self._places.setdefault(entity, len(self._places))

    def end(self, dialogue_id: object = None, info: Mapping[str, Any] | None = None) -> None:
        messages, self._messages = self._messages, []
        prompt = set_aside([message.role for message in messages], [message.text for message in messages], self.notes)
        turns = [message for message in messages if message.role in ROLES]
        self._dialogues.append(Dialogue(turns, None if dialogue_id is None else str(dialogue_id), prompt, info or None))

    def draft(self) -> Draft:
        corpus = Corpus.from_dialogues(self._dialogues, Catalog(entity.label for entity in self._places))
        return Draft(replace(corpus, notes=self.notes), list(self._places))


def labels_of(items: Iterable[str | None], entities: Iterable[str | None] = ()) -> list[tuple[Entity, str]]:
    """Names or URIs as labels. Sources list an item among the entities too; it is one mention."""
    item_names = [name for name in items if name and name.strip()]
    listed = set(item_names)
    found = [Entity.named(name) for name in item_names]
    found += [Entity.named(name, item=False) for name in entities if name and name.strip() and name not in listed]
    return [(entity, entity.name) for entity in found]
