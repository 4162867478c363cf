"""Blocks: runs of whole dialogues that can be read apart from each other, in any process."""

import gc
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, filterfalse, starmap
from pathlib import Path
from typing import Any

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.derived_catalog import DerivedCatalog
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.errors import InputError
from recwiz_tok.files import limits
from recwiz_tok.files.json_values import BAD_JSON, cause_of, check_depths
from recwiz_tok.files.text import iter_chunks, record_too_long
from recwiz_tok.readers.builder import RowError
from recwiz_tok.readers.containers import RecordStream, file_records
from recwiz_tok.readers.draft import Draft, bind_all, derive_catalog
from recwiz_tok.readers.layout import FileLayout, Record
from recwiz_tok.readers.options import ReadOptions

# Parsing is markedly faster while a block's objects fit the processor's cache, so larger blocks are read in parts.
BLOCK_BYTES = 2**19
SKIPPED = "bad dialogues skipped"
# Trying records in runs finds a rare bad one at little more than the cost of reading.
_RUN = 32


@contextmanager
def collector_paused() -> Iterator[None]:
    """Parsing makes many objects and no cycles, so looking for cycles meanwhile would only slow it down."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@dataclass(frozen=True, repr=False)
class Block:
    """Some dialogues of one source, still unparsed. The sizes of a file's blocks add up to its size."""

    source: str
    layout: FileLayout
    unit: str
    # JSON lines and the number of the first, or records and the number of each.
    data: bytes | Sequence[bytes]
    lines: Sequence[int]
    size: int = 0

    def read(self, catalog: Catalog | None = None) -> Corpus:
        """The dialogues with `catalog`'s ids, or with ids derived from this block alone."""
        drafts = self.drafts()
        catalog = derive_catalog(drafts) if catalog is None else catalog
        return bind_all(drafts, catalog)

    @collector_paused()
    def catalog(self) -> Catalog:
        """The entities in this block, for `merge_catalogs`."""
        return DerivedCatalog(chain.from_iterable(starmap(self._entities, self._parts())))

    @collector_paused()
    def drafts(self) -> list[Draft]:
        """Parse the block, and give its dialogues as drafts, whose entities have no ids yet."""
        return list(starmap(self._draft, self._parts()))

    def _parts(self) -> Iterator[tuple[Sequence[int], Sequence[bytes]]]:
        lines, records = self.lines, self.data
        if isinstance(records, bytes):
            # readlines is the faster, but does not end a line at a lone "\r".
            records = records.splitlines(keepends=True) if b"\r" in records else io.BytesIO(records).readlines()
            lines = range(lines[0], lines[0] + len(records))
        step = len(records) // max(sum(map(len, records)) // BLOCK_BYTES, 1) + 1
        return ((lines[at : at + step], records[at : at + step]) for at in range(0, len(records), step))

    def _entities(self, lines: Sequence[int], records: Sequence[bytes]) -> Iterable[Entity]:
        quick = self.layout.entities
        # Only a full read can tell which records would be skipped.
        if quick and not self.layout.options.skip_bad:
            with suppress(*BAD_JSON):
                return quick(list(filterfalse(bytes.isspace, records)), self.layout)
        return self._draft(lines, records).entities

    def _draft(self, lines: Sequence[int], records: Sequence[bytes]) -> Draft:
        with suppress(*BAD_JSON):
            return self._parse(list(filterfalse(bytes.isspace, records)))
        numbered = [
            (line, record.rstrip()) for line, record in zip(lines, records, strict=True) if not record.isspace()
        ]
        good = [record for at in range(0, len(numbered), _RUN) for record in self._good(numbered[at : at + _RUN])]
        draft = self._parse(good)
        draft.corpus.notes[SKIPPED] += len(numbered) - len(good)
        return draft

    def _parse(self, records: Sequence[bytes]) -> Draft:
        if max(map(len, records), default=0) > limits.MAX_RECORD_BYTES:
            raise InputError(record_too_long())
        check_depths(records)
        return self.layout.read(records, self.layout)

    def _good(self, numbered: list[tuple[int, bytes]]) -> list[bytes]:
        records = [record for _, record in numbered]
        try:
            self._parse(records)
        except BAD_JSON as error:
            if len(numbered) > 1:
                return [record for one in numbered for record in self._good([one])]
            if self.layout.options.skip_bad:
                return []
            line = error.line if isinstance(error, RowError) else numbered[0][0]
            raise InputError(f"{self.source}, {self.unit} {line}: {cause_of(error)}") from None
        return records


def iter_blocks(
    path: str | os.PathLike[str], options: ReadOptions | None = None, block_bytes: int = BLOCK_BYTES
) -> Iterator[Block]:
    """One file as blocks of about `block_bytes`, the same on every run."""
    path, options = Path(path), options or ReadOptions()
    yield from file_blocks(path, file_records(path, options), options, block_bytes)


def file_blocks(path: Path, records: RecordStream, options: ReadOptions, block_bytes: int) -> Iterator[Block]:
    if records.stream is None:
        chunks = iter_chunks(path, options.encoding, block_bytes)
        blocks: Iterator[Any] = ((Block(str(path), *records[:2], c.data, [c.line]), c.done) for c in chunks)
    else:
        blocks = gather(str(path), records, block_bytes)
    size, counted = path.stat().st_size, 0
    current = next(blocks, None)
    if not current and not options.skip_bad:
        raise InputError(f"{path} holds no dialogues; if it may be empty, pass --skip-bad (skip_bad=True)")
    while current:
        (block, done), current = current, next(blocks, None)
        reached = min(round(done * size), size) if current else size
        yield replace(block, size=reached - counted)
        counted = reached


def gather(source: str, records: RecordStream, block_bytes: int) -> Iterator[tuple[Block, float]]:
    """Records in blocks, each with the share of the source that ends with it."""
    held: list[Record] = []
    size = 0

    def block() -> tuple[Block, float]:
        lines, data, done = zip(*held, strict=True)
        return Block(source, records.layout, records.unit, data, lines), done[-1]

    for record in records.stream or ():
        held.append(record)
        if (size := size + len(record[1])) >= block_bytes:
            yield block()
            held, size = [], 0
    if held:
        yield block()
