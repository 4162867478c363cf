"""The parse stage: entity tags to catalogue ids, under the policy for unknown names."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from recwiz_tok.data import markup
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_styles import ItemWriter
from recwiz_tok.data.markup import PIN, Where, each_text, name_in
from recwiz_tok.encoding.packed_text import BETWEEN
from recwiz_tok.encoding.tag_scan import Untagged, scan
from recwiz_tok.errors import InputError, UnknownEntityWarning
from recwiz_tok.ragged import Ragged

ParseHook = Callable[[str], tuple[str, list[int]]]
# Texts are scanned in runs that fit the processor's cache.
_RUN = 1024


class Parsed(NamedTuple):
    """Texts without their tags. They still hold markers."""

    texts: Sequence[str]
    entities: Ragged
    # Each text's parts, if they were asked for. None for a text in which an override left the mentions unplaced.
    parts: Sequence[list[str] | None] | None = None
    # Each name that the catalogue lacks, with the number of its text.
    unknown: Sequence[tuple[int, str]] = ()


class _KnownIds(dict[str | bytes, int]):
    """The tags seen so far that held exactly a name, so its size is bounded by the catalogue's."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def __missing__(self, tag: str | bytes) -> int:
        name = tag if isinstance(tag, str) else tag.decode()
        if name != name.strip(" ") or name in self._catalog.namesakes:
            raise KeyError(name)
        entity_id = self[tag] = self._catalog.entity2id[name]
        return entity_id


class TagReader:
    def __init__(self, catalog: Catalog, on_unknown: str, items: ItemWriter) -> None:
        self.catalog, self.items, self._on_unknown = catalog, items, on_unknown
        self._keeps_words = items.items.style == "text"
        # Tagged text does not say whose words it holds.
        self._write = items.keep if items.items.keeps_user_words else items.write
        self._ids = _KnownIds(catalog)
        # Whether the next unknown name will be reported. A warning comes only once.
        self.reports = on_unknown != "ignore"

    def report_unknown(self, name: str, where: str) -> None:
        message, fix = f"{where}: {name[:200]!r} is not in the catalogue", "add it"
        if self.catalog.is_ambiguous(name):
            message, fix = f"{where}: {name[:200]!r} is ambiguous, as several entities have that name", "give its key"
        if self._on_unknown == "error":
            raise InputError(f"{message}; {fix}, or set on_unknown='warn' to keep it as text")
        if self.reports:
            warnings.warn(f"{message}; it and any others stay as text, with no id", UnknownEntityWarning, stacklevel=2)
            self.reports = False

    def id_of(self, words: str, pin: int | None) -> int | None:
        return pin if pin in self.catalog.id2entity else self.catalog.id_of_label(name_in(words))

    def split(self, text: str, *, styled: bool = True) -> tuple[list[str], list[int], list[str]]:
        """A text's parts, with items in the recipe's style if `styled`; their ids; and the unknown names."""
        parts, unknown = markup.split_tags(text), []
        try:
            ids: list[Any] = list(map(self._ids.__getitem__, parts[1::2]))
        except KeyError:
            parts, pins = markup.parse(text)
            ids = list(map(self.id_of, parts[1::2], pins))
            unknown = [name_in(words) for words, entity_id in zip(parts[1::2], ids, strict=True) if entity_id is None]
            # An unknown name becomes part of the text round it.
            cuts = [-1, *(2 * tag + 1 for tag, entity_id in enumerate(ids) if entity_id is not None), len(parts)]
            parts = [part for a, b in pairwise(cuts) for part in ("".join(parts[a + 1 : b]), *parts[b : b + 1])]
            ids = [entity_id for entity_id in ids if entity_id is not None]
        if styled and not self._keeps_words:
            parts[1::2] = map(self._write, parts[1::2], ids)
        return parts, ids, unknown

    def as_assistants(self, text: str) -> str:
        """The same tagged text, with its items written as the assistant's are."""
        if "entity>" not in text:
            return text
        parts, pins = markup.parse(text)
        for tag, entity_id in enumerate(map(self.id_of, parts[1::2], list(pins))):
            if (
                entity_id is not None
                and (words := self.items.write(parts[2 * tag + 1], entity_id)) != parts[2 * tag + 1]
            ):
                parts[2 * tag + 1], pins[tag] = words, entity_id
        return markup.write(parts, pins)

    def parse_one(self, text: str, where: str) -> tuple[str, list[int]]:
        try:
            parts, ids, unknown = self.split(text)
        except InputError as error:
            raise InputError(f"{where}, {error}") from None
        if unknown:
            self.report_unknown(unknown[0], where)
        return "".join(parts), ids

    def parse(self, texts: Sequence[str], where: Where, *, placed: bool = False, styled: bool = True) -> Parsed:
        """It reports no unknown name; the result lists them."""
        if not placed and (self._keeps_words or not styled) and (parsed := self._by_scan(texts)):
            return parsed
        rows = each_text(partial(self.split, styled=styled), texts, where)
        return _collected(["".join(parts) for parts, _, _ in rows], rows, placed=placed)

    def _by_scan(self, texts: Sequence[str]) -> Parsed | None:
        """In one pass over the bytes, or None if some tag needs more than a look-up."""
        runs = []
        for start in range(0, len(texts), _RUN):
            if not (scanned := scan(texts[start : start + _RUN], self._ids)):
                return None
            runs.append(scanned)
        if len(runs) < 2:
            return Parsed(*runs[0]) if runs else None
        packed = Untagged(BETWEEN.join(plain.data for plain, _ in runs), texts)
        return Parsed(packed, Ragged.concat([ids for _, ids in runs]))

    def parse_by(self, hook: ParseHook, texts: Sequence[str], where: Where, *, placed: bool) -> Parsed:
        """Through an override, which reports unknown names for itself."""
        results = each_text(partial(_with_pins, hook), texts, where)
        rows = [
            self._explained(text, *result) if placed else (None, result[1], ())
            for text, result in zip(texts, results, strict=True)
        ]
        return _collected([plain for plain, _ in results], rows, placed=placed)

    def _explained(self, tagged: str, plain: str, ids: list[int]) -> tuple[list[str] | None, list[int], list[str]]:
        """As `split`, if an override's result is some reading of the tags. If not, it has no parts."""
        with suppress(InputError):
            for parts, _, unknown in (
                (markup.parse(tagged)[0], (), []),
                self.split(tagged),
                self.split(tagged, styled=False),
            ):
                if "".join(parts) == plain and len(parts) // 2 == len(ids):
                    return parts, ids, unknown
        return None, ids, []


def _collected(texts: list[str], rows: Sequence[Any], *, placed: bool) -> Parsed:
    unknown = [(row, name) for row, (_, _, names) in enumerate(rows) for name in names]
    parts = [parts for parts, _, _ in rows] if placed else None
    return Parsed(texts, Ragged.from_rows([ids for _, ids, _ in rows]), parts, unknown)


def _with_pins(hook: ParseHook, text: str) -> tuple[str, list[int]]:
    """An override that cannot read pinned ids is given those mentions as plain words."""
    plain, ids = hook(text)
    if PIN not in plain:
        return plain, ids
    parts, pins = markup.parse(text)
    tags = zip(parts[1::2], pins, strict=True)
    parts[1::2] = [markup.OPEN + words + markup.CLOSE if pin is None else words for words, pin in tags]
    plain, ids = hook("".join(parts))
    remaining = iter(ids)
    merged = [next(remaining, None) if pin is None else pin for pin in pins]
    return plain, [entity_id for entity_id in (*merged, *remaining) if entity_id is not None]
