"""The tokenizer's methods that serve a model's output."""

from __future__ import annotations

import operator
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recwiz_tok.data.dialogue import Turn
from recwiz_tok.errors import InputError
from recwiz_tok.hf.forwarding import Forwarding

if TYPE_CHECKING:
    from recwiz_tok.generation.processor import CatalogLogitsProcessor
    from recwiz_tok.hf.answering import Answering


class GenerationMethods(Forwarding):
    def decode_turn(self, ids: Any) -> Turn:
        """Read one generated answer, given as token ids or as a server's text.

        Returns:
            A `Turn` whose `text` has each item under its name, and whose `mentions` have the entity ids.
        """
        if isinstance(ids, str):
            return self._answering().reader.turn(ids)
        try:
            tokens = list(map(operator.index, ids.tolist() if hasattr(ids, "tolist") else ids))
        except TypeError:
            raise InputError("decode_turn takes one answer: its text, or one row of token ids") from None
        return self._answering().turn_of(tokens)

    def logits_processor(self, **options: Any) -> CatalogLogitsProcessor:
        """Give a `CatalogLogitsProcessor` for this tokenizer's catalogue and item style.

        It keeps `generate` inside the catalogue. `options` are that class's, such as `max_new_tokens`.
        """
        from recwiz_tok.generation.processor import CatalogLogitsProcessor

        answering = self._answering()
        items = answering.items
        defaults = (
            {"markers": items.items.markers} if items.items.style == "marked" else {"free_text": bool(items.tokens)}
        )
        spellings = answering.spellings(sorted(answering.nameable), with_markers=False)
        return CatalogLogitsProcessor(answering.tokenizer, spellings, **defaults | options)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the model's tokenizer, chat template and stop tokens as stock files, which load without recwiz_tok."""
        from recwiz_tok.hf.export import export

        export(self._answering(), Path(folder))

    def _answering(self) -> Answering:
        from recwiz_tok.hf.answering import Answering  # Encoding alone needs no linker.

        return Answering.of(self)
