"""Recommendation dialogues to model-ready tensors, and model output back to catalogue ids."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recwiz_tok.compat import autoregister

__version__ = "0.1.0"

if TYPE_CHECKING:
    from recwiz_tok import fields as fields
    from recwiz_tok import vocab as vocab
    from recwiz_tok.data.catalog import Catalog as Catalog
    from recwiz_tok.data.corpus import Corpus as Corpus
    from recwiz_tok.data.dialogue import Dialogue as Dialogue
    from recwiz_tok.data.dialogue import Mention as Mention
    from recwiz_tok.data.dialogue import Turn as Turn
    from recwiz_tok.data.graph import Graph as Graph
    from recwiz_tok.data.item_styles import Items as Items
    from recwiz_tok.data.markup import escape as escape
    from recwiz_tok.data.sample import sample_folder as sample_folder
    from recwiz_tok.data.semantic_ids import semantic_ids as semantic_ids
    from recwiz_tok.errors import InputError as InputError
    from recwiz_tok.errors import RecwizError as RecwizError
    from recwiz_tok.errors import StoreError as StoreError
    from recwiz_tok.errors import UnknownEntityWarning as UnknownEntityWarning
    from recwiz_tok.generation.processor import CatalogLogitsProcessor as CatalogLogitsProcessor
    from recwiz_tok.hf.embeddings import init_embeddings as init_embeddings
    from recwiz_tok.hf.grammar import grammar as grammar
    from recwiz_tok.hf.recommend import recommend as recommend
    from recwiz_tok.hf.reward import reward as reward
    from recwiz_tok.hf.tokenizer import BaseTokenizer as BaseTokenizer
    from recwiz_tok.linking import Linker as Linker
    from recwiz_tok.metrics import RankingMetrics as RankingMetrics
    from recwiz_tok.metrics import ResponseMetrics as ResponseMetrics
    from recwiz_tok.prepared import Prepared as Prepared
    from recwiz_tok.prepared import load_prepared as load_prepared
    from recwiz_tok.readers import read_corpora as read_corpora
    from recwiz_tok.readers import read_corpus as read_corpus
    from recwiz_tok.readers import write_corpus as write_corpus
    from recwiz_tok.recipes import Recipe as Recipe
    from recwiz_tok.recipes import Source as Source

# Each is imported on first use, so that the command starts without NumPy, transformers or torch.
_MODULES = {
    "data.catalog": ["Catalog"],
    "data.corpus": ["Corpus"],
    "data.dialogue": ["Dialogue", "Mention", "Turn"],
    "errors": ["InputError", "RecwizError", "StoreError", "UnknownEntityWarning"],
    "generation.processor": ["CatalogLogitsProcessor"],
    "data.graph": ["Graph"],
    "hf.grammar": ["grammar"],
    "hf.recommend": ["recommend"],
    "hf.reward": ["reward"],
    "hf.tokenizer": ["BaseTokenizer"],
    "data.item_styles": ["Items"],
    "linking": ["Linker"],
    "data.markup": ["escape"],
    "metrics": ["RankingMetrics", "ResponseMetrics"],
    "prepared": ["Prepared", "load_prepared"],
    "readers": ["read_corpora", "read_corpus", "write_corpus"],
    "recipes": ["Recipe", "Source"],
    "data.sample": ["sample_folder"],
    "data.semantic_ids": ["semantic_ids"],
    "hf.embeddings": ["init_embeddings"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
# The processor needs torch, which `import *` must not.
__all__ = sorted(_HOMES.keys() - {"CatalogLogitsProcessor"})


def __getattr__(name: str) -> Any:
    if name in ("fields", "vocab"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*_HOMES, "fields", "vocab"]


autoregister.install()
