"""Generation that stays inside the catalogue. Importing this package loads torch."""

from recwiz_tok.generation.processor import CatalogLogitsProcessor

__all__ = ["CatalogLogitsProcessor"]
