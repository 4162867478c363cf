"""The items that a model's titles may mean: exactly as the recipe writes them, or else as the linker reads them."""

from collections import defaultdict
from functools import cached_property

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_styles import ItemWriter
from recwiz_tok.data.names import name_key
from recwiz_tok.linking import Linker
from recwiz_tok.linking.answers import marked_layouts, plain_lines

# The items that one place in a list may mean: several if they are written alike, none if it names no item.
Meaning = tuple[int, ...]


class TitleReader:
    def __init__(self, catalog: Catalog, items: ItemWriter, linker: Linker) -> None:
        self._catalog, self._items, self._linker = catalog, items, linker

    @cached_property
    def _exact(self) -> dict[str, Meaning]:
        """What each name and each spelling of a title means. A retired entity's means nothing."""
        spell = self._catalog.name if self._items.writes_tokens else self._items.spelling
        table: dict[str, Meaning] = defaultdict(tuple)
        for entity_id in self._catalog.retired.tolist():
            table[name_key(self._catalog.name(entity_id))] = table[name_key(spell(entity_id))] = ()
        for entity_id in self._catalog.item_ids.tolist():
            for text in {name_key(self._catalog.name(entity_id)), name_key(spell(entity_id))}:
                table[text] += (entity_id,)
        return {text: meaning for text, meaning in table.items() if text}

    def is_exact(self, text: str) -> bool:
        return name_key(text) in self._exact

    def entity_of(self, title: str) -> int | None:
        """One entity, which may be retired or no item. Of those that share the title, an item comes first."""
        found, items = self._catalog.id_of(title), self._exact.get(name_key(title))
        if items and found not in items:
            return items[0]
        return self._linker.resolve(title) if found is None else found

    def meaning_of(self, title: str) -> Meaning:
        exact = self._exact.get(name_key(title))
        return self._called_as(self.entity_of(title)) if exact is None else exact

    def _called_as(self, entity_id: int | None) -> Meaning:
        """The items that have this entity's name, itself first."""
        if entity_id is None:
            return ()
        name = name_key(self._catalog.name(entity_id))
        namesakes = (item for item in self._exact.get(name, ()) if name_key(self._catalog.name(item)) == name)
        return tuple(sorted(namesakes, key=lambda item: item != entity_id))

    def exact_list(self, text: str) -> list[Meaning] | None:
        """A title on each line, as a grammar has a model write them, needs no search for a layout."""
        meanings, exact = [], self._exact
        for number, line in enumerate(text.split("\n"), 1):
            title = line.removeprefix(f"{number}. ")
            if (meaning := exact.get(title) or exact.get(name_key(title))) is None:
                return None
            meanings.append(meaning)
        return meanings

    def meanings_in(self, text: str) -> list[Meaning]:
        """For each entry of a list in any layout, or each mention in prose."""
        if self.is_exact(text):
            return [self.meaning_of(text)]
        marked, ids = list(marked_layouts(text, self.is_exact)), self._linker.resolve_answer(text)
        if not marked and len(ids) == 1 and ids[0] is not None:
            # A sentence that opens with a title may go on to others.
            mentioned = [mention.entity_id for mention in self._linker.find([text])[0]]
            ids = [*mentioned] if mentioned[:1] == ids else ids
        meanings = list(map(self._called_as, ids))
        # The linker does not know the recipe's spellings, nor choose between namesakes.
        layouts = [*marked, plain_lines(text, self.is_exact)]
        readings = ([self._exact.get(name_key(entry.text)) for entry in entries] for entries in layouts)
        exact = max(readings, key=lambda reading: len(reading) - reading.count(None))
        if len(ids) == len(exact) and any(exact):
            return [linked if own is None else own for own, linked in zip(exact, meanings, strict=True)]
        # In prose, a genre or an actor is no recommendation, and takes no place.
        pairs = zip(ids, meanings, strict=True)
        return [meaning for id_, meaning in pairs if meaning or marked or id_ is None or id_ in self._catalog.retired]
