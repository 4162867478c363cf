"""Entity tags to catalogue ids, under the policy for unknown names."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_styles import Items, ItemWriter
from recwiz_tok.data.markup import name_in, split_tags, unpin
from recwiz_tok.encoding.tag_scan import Untagged, scan
from recwiz_tok.errors import InputError, UnknownEntityWarning
from recwiz_tok.ragged import Ragged

POLICIES = ("warn", "ignore", "error")


class _IdsByBytes(dict[bytes, int]):
    """The names that have been tagged so far, so it is never larger than the catalogue."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def __missing__(self, name: bytes) -> int:
        if name != name.strip(b" "):
            raise KeyError(name)
        entity_id = self[name] = self._catalog.entity2id[name.decode()]
        return entity_id


class TagReader:
    def __init__(self, catalog: Catalog, on_unknown: str, items: Items) -> None:
        if on_unknown not in POLICIES:
            raise InputError(f"on_unknown={on_unknown!r} is not one of {', '.join(POLICIES)}")
        self.catalog, self.on_unknown, self.items = catalog, on_unknown, ItemWriter(items, catalog)
        self._keeps_words = items.style == "text"
        self._ids = _IdsByBytes(catalog)
        self._warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return TagReader, (self.catalog, self.on_unknown, self.items.items)

    def report_unknown(self, name: str, where: str) -> None:
        message = f"{where}: {name[:200]!r} is not in the catalogue"
        if self.on_unknown == "error":
            raise InputError(f"{message}; add it, or set on_unknown='warn' to keep it as text")
        if self.on_unknown == "warn" and not self._warned:
            warnings.warn(f"{message}; it and any others stay as text, with no id", UnknownEntityWarning, stacklevel=2)
            self._warned = True

    def split(self, text: str, where: str, unknown: Counter[str] | None = None) -> tuple[list[str], list[int]]:
        """Text and known mention in turn, with items in the recipe's style; and the mentions' ids."""
        pieces, table = split_tags(text, where), self.catalog.entity2id
        ids: list[Any] = list(map(table.get, pieces[1::2]))
        if self._keeps_words and None not in ids:
            return pieces, ids
        parts = [pieces[0]]
        known: list[int | None] = []
        for words, entity_id, after in zip(pieces[1::2], ids, pieces[2::2], strict=True):
            if entity_id is None:
                words, pinned = unpin(words)
                entity_id = pinned if pinned in self.catalog.id2entity else self.catalog.id_of(name_in(words))
            if entity_id is None:
                self.report_unknown(name_in(words), where)
                if unknown is not None:
                    unknown[name_in(words)] += 1
                parts += (words, after)
                known.append(None)
            else:
                parts += (self.items.write(words, entity_id), after)
                known.append(entity_id)
        # An unknown name becomes part of the text around it.
        cuts = [-1, *(2 * number + 1 for number, entity_id in enumerate(known) if entity_id is not None), len(parts)]
        merged = [part for a, b in pairwise(cuts) for part in ("".join(parts[a + 1 : b]), *parts[b : b + 1])]
        return merged, [entity_id for entity_id in known if entity_id is not None]

    def parts(self, tagged: str, plain: str, ids: Sequence[int]) -> list[str]:
        """`plain` as text and mention in turn, one mention for each id, when a hook made both from `tagged`."""
        parts = [unpin(part)[0] for part in split_tags(tagged)]
        if "".join(parts) != plain or len(parts) // 2 != len(ids):
            parts = self.split(tagged, "the text")[0]
        if "".join(parts) != plain or len(parts) // 2 != len(ids):
            raise InputError("mentions cannot be placed: process_entities changes the text or how many there are")
        return parts

    def strip_one(self, text: str, where: str = "row 0") -> tuple[str, list[int]]:
        parts, ids = self.split(text, where)
        return "".join(parts), ids

    def strip_known(self, texts: Sequence[str]) -> tuple[Untagged, Ragged] | None:
        """`strip` in one pass, or None if some tag needs more than a look-up."""
        if not (texts and self._keeps_words and (scanned := scan(texts))):
            return None
        try:
            ids = np.fromiter(map(self._ids.__getitem__, scanned.names), np.int64, len(scanned.names))
        except KeyError:
            return None
        return scanned.texts, Ragged(ids, scanned.offsets)

    def strip(self, texts: Sequence[str]) -> tuple[Sequence[str], Ragged]:
        """The texts without tags, and a row of entity ids for each."""
        if stripped := self.strip_known(texts):
            return stripped
        rows = [self.strip_one(text, f"row {row}") for row, text in enumerate(texts)]
        return [plain for plain, _ in rows], Ragged.from_rows([ids for _, ids in rows])
