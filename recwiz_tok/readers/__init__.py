"""Dialogue files, data frames and records, read into a `Corpus`."""

from recwiz_tok.data.derived_catalog import merge_catalogs
from recwiz_tok.readers.blocks import Block, iter_blocks
from recwiz_tok.readers.discover import expand_sources
from recwiz_tok.readers.options import ReadOptions
from recwiz_tok.readers.read import read_corpora, read_corpus
from recwiz_tok.readers.registry import FORMATS, register_format
from recwiz_tok.readers.write import write_corpus

__all__ = [
    "FORMATS",
    "Block",
    "ReadOptions",
    "expand_sources",
    "iter_blocks",
    "merge_catalogs",
    "read_corpora",
    "read_corpus",
    "register_format",
    "write_corpus",
]
