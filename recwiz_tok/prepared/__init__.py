"""Prepared data: encoded examples, in memory or in a store on disk."""

from recwiz_tok.prepared.collator import Collator
from recwiz_tok.prepared.dataset import Prepared, load_prepared

__all__ = ["Collator", "Prepared", "load_prepared"]
