"""Every form of every name in a catalogue, as columns."""

from collections.abc import Iterator

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.linking.model_numbers import is_distinctive
from recwiz_tok.linking.name_forms import FULL, KEY, parse_name
from recwiz_tok.linking.words import ARTICLES, keys_of, split_article

# An index into this says which article a form has.
FORM_ARTICLES = ("", *ARTICLES)


class Forms:
    """`texts` leave out the leading article. `rows` are the catalogue's, and a year of 0 means none."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.texts: list[str] = []
        numbers: list[int] = []
        for text, row, kind, year in self._each():
            article, rest = split_article(text) if kind != KEY else ("", text)
            self.texts.append(rest)
            numbers += row, kind, year, FORM_ARTICLES.index(article)
        self.rows, self.kinds, self.years, self.articles = np.array(numbers, np.int32).reshape(-1, 4).T
        is_retired = np.isin(catalog.ids, catalog.retired)
        # A retired entity is no longer among the items, but it is still talked of as one.
        self.is_item = np.isin(catalog.ids, catalog.ever_item_ids)
        popularity = np.zeros(len(catalog)) if catalog.popularity is None else catalog.popularity
        ordered = np.sort(popularity)
        # From -1 for the least popular entity to 1 for the most; 0 without popularity.
        self.fame = (ordered.searchsorted(popularity) + ordered.searchsorted(popularity, "right")) / len(catalog) - 1
        # More is better: live before retired, items before other entities, then by popularity.
        self.standing = self.fame + 4 * self.is_item - 8 * is_retired

    def names_of(self, row: int) -> tuple[str, ...]:
        return self.catalog.names[row], *self.catalog.aliases.get(int(self.catalog.ids[row]), ())

    def _each(self) -> Iterator[tuple[str, int, int, int]]:
        catalog = self.catalog
        for row, (name, entity_id) in enumerate(zip(catalog.names, catalog.ids.tolist(), strict=True)):
            own_year = None
            for each in (name, *catalog.aliases.get(entity_id, ())):
                year, forms = parse_name(each)
                own_year = own_year or year
                for text, kind in forms:
                    yield text, row, kind, year or own_year or 0
        for row, key in enumerate(catalog.keys or ()):
            if key and is_distinctive(key):
                yield key, row, KEY, 0

    def series_of(self, form: int) -> str:
        """For a subtitle, the key of what its title has before it."""
        title = form
        while self.kinds[title] != FULL:
            title -= 1
        return "".join(keys_of(self.texts[title].removesuffix(self.texts[form])))
