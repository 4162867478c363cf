"""Reading whole sources into memory."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from recwiz_tok.checks import check_names
from recwiz_tok.data.catalog import Catalog, as_catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.dialogue import Dialogue
from recwiz_tok.errors import InputError
from recwiz_tok.files.tables import Table
from recwiz_tok.readers.blocks import BLOCK_BYTES, file_blocks, gather
from recwiz_tok.readers.containers import memory_records, open_file, records_of
from recwiz_tok.readers.discover import PathLike, find_sources
from recwiz_tok.readers.draft import Draft, bind_all, derive_catalog
from recwiz_tok.readers.formats.tagged import is_tagged
from recwiz_tok.readers.options import ReadOptions


def read_corpus(
    source: Any, *, format: str | None = None, catalog: Catalog | PathLike | None = None, **options: Any
) -> Corpus:
    """Read dialogues, recognising their format from the content.

    Args:
        source: A file, folder or glob, a list of those, a data frame, a `datasets.Dataset`, or a list of records.
        format: One of `FORMATS`, to override what is recognised.
        catalog: A catalogue or its file. By default it is derived from the source, the same on every run.
        options: The fields of `ReadOptions`, or a whole one as `options=`. Also `allow_unknown`, to go on even if
            most mentions of items are not in the catalogue.

    Returns:
        A `Corpus`. Its `notes` and `unknown` count whatever was left out.
    """
    return read_corpora([source], format=format, catalog=catalog, **options)[0]


def read_corpora(
    sources: Iterable[Any],
    *,
    format: str | None = None,
    catalog: Catalog | PathLike | None = None,
    options: ReadOptions | None = None,
    allow_unknown: bool = False,
    **changes: Any,
) -> list[Corpus]:
    """Read several sources, such as a training and a test file, and give a `Corpus` for each.

    They share one catalogue, so their ids agree. The other arguments are those of `read_corpus`.
    """
    check_names(changes, [field.name for field in fields(ReadOptions)])
    if isinstance(sources, str | os.PathLike):
        raise InputError("read_corpora takes a list of sources; read one with read_corpus")
    options = options or ReadOptions()
    options = replace(options, format=format or options.format, **changes)
    sources = list(sources)
    if isinstance(catalog, str | os.PathLike):
        catalog = Catalog.from_file(catalog, encoding=options.encoding)
    elif catalog is not None:
        catalog = as_catalog(catalog)
    drafts = [_drafts(source, options) for source in sources]
    if catalog is None:
        catalog = derive_catalog(chain.from_iterable(drafts))
    corpora = [bind_all(parts, catalog) for parts in drafts]
    for source, corpus in zip(sources, () if allow_unknown else corpora, strict=False):
        corpus.check_mostly_known(
            str(source) if isinstance(source, str | os.PathLike) else "the dialogues", "allow_unknown=True"
        )
    return corpora


def corpora_in(source: Any, catalog: Catalog | None) -> Iterator[Corpus]:
    """A corpus, an iterable of corpora or of `Dialogue`s, or what `read_corpus` reads. Corpora pass one at a time."""
    first = None
    if isinstance(source, list | tuple | Iterator):
        first = next(rest := iter(source), None)
        source = chain([first] * (first is not None), rest)
        source = source if isinstance(first, Corpus) else list(source)
    if isinstance(first, Corpus):
        yield from source
    elif isinstance(first, Dialogue):
        yield Corpus.from_dialogues(source, catalog)
    else:
        yield source if isinstance(source, Corpus) else read_corpus(source, catalog=catalog, allow_unknown=True)


def _drafts(source: Any, options: ReadOptions) -> list[Draft]:
    def is_path(value: Any) -> bool:
        if isinstance(value, str):
            return os.path.exists(value) or not is_tagged([value], options)
        return isinstance(value, os.PathLike)

    if isinstance(source, str | os.PathLike) or (
        isinstance(source, list | tuple) and source and all(map(is_path, source))
    ):
        found = find_sources(source, options)
        drafts = [draft for path in found.files for draft in _file_drafts(path, options)]
        return [*drafts, Draft(replace(Corpus.from_dialogues([]), notes=found.notes), [])] if found.notes else drafts
    from recwiz_tok.readers.whole_tables import frame_draft

    if draft := frame_draft(source, options):
        return [draft]
    name = f"the {type(source).__name__}"
    blocks = gather(name, memory_records(source, name, options), BLOCK_BYTES)
    return [draft for block, _ in blocks for draft in block.drafts()]


def _file_drafts(path: Path, options: ReadOptions) -> list[Draft]:
    opened = open_file(path, options)
    if isinstance(opened, Table):
        # Imported here, like Arrow itself, to keep the commands' start-up short.
        from recwiz_tok.readers.whole_tables import file_draft

        if draft := file_draft(path, opened, options):
            return [draft]
    blocks = file_blocks(path, records_of(path, opened, options), options, BLOCK_BYTES)
    return [draft for block in blocks for draft in block.drafts()]
