"""The tokenizer's methods that serve a model's output."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from recwiz_tok.data.dialogue import Turn
from recwiz_tok.hf.forwarding import Forwarding

if TYPE_CHECKING:
    from recwiz_tok.generation.processor import CatalogLogitsProcessor


class GenerationMethods(Forwarding):
    def decode_turn(self, ids: Any) -> Turn:
        """One generated answer as text with titles, and the catalogue ids that it mentions."""
        from recwiz_tok.generation.decoding import TurnDecoder

        caller, recipe = self._caller(), self.recipe
        copies = any(getattr(field, "target_key", None) for field in recipe.fields) if recipe else False
        tags, linker = caller.engine.tags, caller.engine.linker
        decoder = caller.once("decoder", lambda: TurnDecoder(self._output(), tags, linker, copies_items=copies))
        return decoder(ids.tolist() if hasattr(ids, "tolist") else ids)

    def logits_processor(self, **options: Any) -> CatalogLogitsProcessor:
        """A processor that keeps `generate` inside the catalogue, with items written as the recipe writes them."""
        from recwiz_tok.generation.processor import CatalogLogitsProcessor

        items = self._caller().engine.tags.items
        defaults = (
            {"markers": items.items.markers} if items.items.style == "marked" else {"free_text": bool(items.tokens)}
        )
        writable = items.tokens if items.writes_tokens else self.catalog.item_ids.tolist()
        spellings = {entity_id: items.spelling(entity_id) for entity_id in writable}
        return CatalogLogitsProcessor(self._output(), spellings, **defaults | options)

    def _output(self) -> Any:
        self.primary_for("generation")
        return self._wrapped[self.recipe.output if self.recipe else 0]
