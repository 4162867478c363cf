"""The tokenizer's methods that concern its catalogue."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from recwiz_tok.hf.forwarding import Forwarding

if TYPE_CHECKING:
    pass


class EntityMethods(Forwarding):
    @property
    def entity2id(self) -> dict[str, int]:
        return self.catalog.entity2id

    @property
    def id2entity(self) -> dict[int, str]:
        return self.catalog.id2entity

    @property
    def pad_entity_id(self) -> int:
        return self.catalog.pad_id

    @property
    def num_entities(self) -> int:
        """The rows that an entity embedding needs."""
        return self.catalog.num_entities

    @property
    def vocab_size(self) -> int:
        """The number of entity names, as in RecWizard. `len(tok)` sizes a token embedding."""
        return len(self.entity2id)

    def decode_entities(self, ids: Any) -> Any:
        """Names for an id or for lists of ids of any depth, without the padding."""
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        if not hasattr(ids, "__iter__") or isinstance(ids, str):
            return self.catalog.name(ids)
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in ids]
        return [self.decode_entities(row) for row in rows if row != self.pad_entity_id]
