"""The tokenizer's methods that concern its catalogue."""

from __future__ import annotations

import copy
import os
from typing import Any, Self

from recwiz_tok.data.catalog import Catalog, as_catalog
from recwiz_tok.errors import InputError
from recwiz_tok.hf.forwarding import Forwarding
from recwiz_tok.hf.item_tokens import follow_assigned_catalog, follow_catalog
from recwiz_tok.hf.wrapped import Tokenizers


class EntityMethods(Forwarding):
    @property
    def entity2id(self) -> dict[str, int]:
        """A mapping from each name and alias in the catalogue to its entity id."""
        return self.catalog.entity2id

    @property
    def id2entity(self) -> dict[int, str]:
        """A mapping from each entity id to its name."""
        return self.catalog.id2entity

    @property
    def pad_entity_id(self) -> int:
        """The id that pads `entities` and other lists of entity ids. No entity has it."""
        return self.catalog.pad_id

    @property
    def num_entities(self) -> int:
        """The rows that an entity embedding needs."""
        return self.catalog.num_entities

    @property
    def vocab_size(self) -> int:
        """The number of entity names, as in RecWizard. `len(tok)` sizes a token embedding."""
        return len(self.entity2id)

    def with_catalog(
        self, catalog: Catalog | str | os.PathLike[str], *, codes: Any = None, embeddings: Any = None
    ) -> Self:
        """A copy for a newer catalogue. Every token id, and the way that each old item is written, stays.

        Args:
            catalog: What `update` or `extend` made of this one's catalogue; or any other, which then updates it.
            codes: Under `items="codes"`, the new items' codes, by key or by their ids in `catalog`.
            embeddings: In place of `codes`, for codes from `semantic_ids`: as that takes them, for `catalog`.
        """
        given = as_catalog(catalog)
        copies = Tokenizers.copied(self._wrapped)
        ready: list[Any] = [(self.catalog, self.catalog.continued_by(given)), (self.recipe, self.recipe)]
        ready += zip(self._wrapped, copies, strict=True)
        newer = copy.deepcopy(self, {id(part): its_copy for part, its_copy in ready})
        follow_catalog(newer, self.catalog, given, codes, embeddings)
        return newer

    def __setattr__(self, name: str, value: Any) -> None:
        old, recipe = vars(self).get("catalog"), vars(self).get("recipe")
        super().__setattr__(name, value)
        if name in ("catalog", "entity2id", "id2entity") and old and recipe and self.catalog is not old:
            try:
                follow_assigned_catalog(self, old)
            except InputError:
                super().__setattr__("catalog", old)
                raise

    def decode_entities(self, ids: Any) -> Any:
        """Give the name of an entity id, or the names for lists or tensors of ids. Padding is left out."""
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        if not hasattr(ids, "__iter__") or isinstance(ids, str):
            return self.catalog.name(ids)
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in ids]
        return [self.decode_entities(row) for row in rows if row != self.pad_entity_id]
