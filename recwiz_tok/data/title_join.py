"""Titles as different sources write them: `It (2017)` is `It (2017 film)`, and `Matrix, The (1999)` is `The Matrix`."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple
from urllib.parse import unquote

from recwiz_tok.data.entity_table import EntityTable

_YEAR = r"(?:18|19|20)\d\d"
_BRACKET = re.compile(rf"(.+?) ?\(({_YEAR})? ?([^()]*)\)")
_LATE_ARTICLE = re.compile(r"(.+), (the|an?|l[ea]s?|el|il|der|die|das)")
_APOSTROPHE = re.compile("['’]")
_NOT_WORDS = re.compile(r"[\W_]+")


class _Title(NamedTuple):
    # Without case, accents and punctuation; and with its punctuation.
    words: str
    written: str
    year: int | None
    # The last word of an encyclopaedia's note, such as "film" or "novel".
    kind: str


def _parsed(name: str) -> _Title:
    name = " ".join(unquote(name).casefold().split())
    match = _BRACKET.fullmatch(name)
    title, year, note = match.groups() if match else (name, None, "")
    if late := _LATE_ARTICLE.fullmatch(title):
        title = f"{late[2]} {late[1]}"
    letters = "".join(c for c in unicodedata.normalize("NFKD", title) if not "\u0300" <= c <= "\u036f")
    words = _NOT_WORDS.sub(" ", _APOSTROPHE.sub("", letters).replace("&", " and ")).strip() or title
    # A work that is yet to come is not the one that people talk of.
    kind = note if note.startswith("upcoming") else note.rpartition(" ")[2]
    return _Title(words, title, int(year) if year else None, kind)


class TitleIndex:
    """A catalogue's entities by title. It gives one only where no other could be meant."""

    def __init__(self, catalog: EntityTable) -> None:
        self.entries: dict[str, list[tuple[int, _Title]]] = {}
        titles = list(map(_parsed, catalog.names))
        for entity_id, title in zip(catalog.ids.tolist(), titles, strict=True):
            self.entries.setdefault(title.words, []).append((entity_id, title))
        # An encyclopaedia adds a note or a year only where titles clash, so there a bare title is a work too.
        kinds = Counter(title.kind for title in titles if title.year and title.kind)
        is_encyclopaedia = "dbpedia" in catalog.other_ids or 2 * kinds.total() > sum(bool(t.year) for t in titles)
        self.usual_kind = (kinds.most_common(1)[0][0] if kinds else "film") if is_encyclopaedia else None

    @staticmethod
    def of(catalog: EntityTable) -> "TitleIndex":
        return catalog.indexes(TitleIndex, lambda: TitleIndex(catalog))

    @staticmethod
    def find_in(catalog: EntityTable, name: str) -> int | None:
        """For a name that the catalogue lacks. The index is built only if the two could have such titles."""
        return TitleIndex.of(catalog).find(name) if name.endswith(")") or "dbpedia" in catalog.other_ids else None

    def find(self, name: str, source: "TitleIndex | None" = None) -> int | None:
        """`source` is the catalogue that the name is from, if it is known. Its other titles may be rivals."""
        title = _parsed(name)
        found, is_sure = self._best(title)
        if found is None or is_sure or source is None:
            return found
        rivals = (other for _, other in source.entries[title.words] if other.year not in (title.year, None))
        return None if any(self._best(rival)[0] == found for rival in rivals) else found

    def _best(self, title: _Title) -> tuple[int | None, bool]:
        """The entity, and whether its year vouches for it."""
        entries = self.entries.get(title.words, [])
        kind = title.kind or self.usual_kind
        if title.year and (dated := [(i, own) for i, own in entries if own.year == title.year]):
            dated = [(i, own) for i, own in dated if own.kind in (kind, "") or (len(dated) == 1 and not title.kind)]
            return _only([i for i, _ in dated]), True
        if self.usual_kind is None or (title.kind and title.kind != self.usual_kind):
            return None, False
        entries = [(i, own) for i, own in entries if own.written == title.written] or entries
        works = [(i, own) for i, own in entries if own.kind == kind]
        bare = [i for i, own in entries if not own.kind and not own.year]
        if not title.year:
            return _only([i for i, _ in works] or bare), False
        # Sources often differ by a year: a festival, then the release.
        near = [i for i, own in works if own.year and abs(own.year - title.year) == 1]
        undated = [i for i, own in works if not own.year]
        # Beside dated works of its title, the bare one is the first of them or another kind of thing.
        is_first = all(own.year and own.year > title.year for _, own in works)
        return _only(near or undated or (bare if is_first else [])), False


def _only(ids: list[int]) -> int | None:
    return ids[0] if len(ids) == 1 else None
