"""Generation that stays inside the catalogue, and generated ids back to text and catalogue ids."""

from typing import Any


def __getattr__(name: str) -> Any:
    # The processor needs torch, and decoding does not.
    if name != "CatalogLogitsProcessor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from recwiz_tok.generation.processor import CatalogLogitsProcessor

    return CatalogLogitsProcessor
