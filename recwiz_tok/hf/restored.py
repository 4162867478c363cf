"""Parts that are already built, on their way to the constructor."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recwiz_tok.compat.transformers import backend_of
from recwiz_tok.data.catalog import Catalog, as_catalog
from recwiz_tok.data.keys import as_entity_id
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.hf.python_parts import lend_python_parts, python_parts
from recwiz_tok.hf.wrapped import Tokenizers, is_entity_only
from recwiz_tok.recipes import Recipe


class Restored(NamedTuple):
    """They pass by a subclass's own constructor, which need not know of them."""

    catalog: Catalog | None = None
    # The saved tables that `catalog` stands for.
    tables: tuple[Any, ...] = ()
    tokenizers: Tokenizers | None = None
    # Whether the caller changed an argument from which a subclass may build its tokenizers.
    prefers_given: bool = False
    recipe: Recipe | None = None
    # For each tokenizer, the parts that no file could hold because they are written in Python.
    lacking: Sequence[list[str]] = ()

    def tokenizers_for(self, given: Any) -> Tokenizers:
        """What a constructor that was given these tokenizers wraps."""
        if self.tokenizers is None or (given is not None and self.prefers_given and given is not self.tokenizers):
            return Tokenizers.copied(given)
        lenders = Tokenizers.of(given)
        for number, names in enumerate(self.lacking):
            if names and (number >= len(lenders) or python_parts(lenders[number]) != names):
                raise StoreError(
                    f"the {names[0]} of {self.tokenizers.names[number]} is written in Python, so it was not saved; "
                    "pass the tokenizers with tokenizers="
                )
            if names:
                lend_python_parts(lenders[number], backend_of(self.tokenizers[number]))
        return self.tokenizers

    def construct(self, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        tokenizer = kind.__new__(kind)
        tokenizer.recwiz_restored = self
        tokenizer.__init__(*args, **kwargs)
        return tokenizer


def lent_catalog(tokenizers: Tokenizers) -> Catalog | None:
    """That of the entity-only composites among them, for a tokenizer that has none of its own."""
    catalogs = [tokenizer.catalog for tokenizer in tokenizers if is_entity_only(tokenizer)]
    if any(catalog != catalogs[0] for catalog in catalogs[1:]):
        raise InputError("these tokenizers have different catalogues; say which gives `entities` with catalog=")
    return catalogs[0] if catalogs else None


def _named(entity2id: Any, id2entity: Any, pad_id: int | None) -> Catalog:
    """KBRD's and KGSF's tables have None for a film with no name. No tag can hold that, and its id stays unused."""
    entity2id, id2entity = entity2id or {}, id2entity or {}
    if None in entity2id or None in id2entity.values():
        pad_id = max(map(as_entity_id, [*entity2id.values(), *id2entity])) + 1 if pad_id is None else pad_id
        entity2id = {name: entity_id for name, entity_id in entity2id.items() if name is not None}
        id2entity = {entity_id: name for entity_id, name in id2entity.items() if name is not None}
    return Catalog.from_tables(entity2id, id2entity, pad_id)


def catalog_from(entity2id: Any, id2entity: Any, catalog: Any, pad_id: int | None, restored: Restored) -> Catalog:
    """The catalogue that the constructor's arguments give. Saved tables stand for the whole saved catalogue."""
    tables = [table for table in (entity2id, id2entity) if table is not None]
    if any(not isinstance(table, Mapping) for table in tables):
        raise InputError("entity2id and id2entity must be dictionaries; give a Catalog or a file as catalog=")
    if catalog is not None and tables and catalog is not restored.catalog:
        raise InputError("give catalog= or the tables entity2id and id2entity, not both")
    if catalog is None:
        catalog = restored.catalog
        unchanged = all(any(table is saved for saved in restored.tables) for table in tables)
        if catalog is None or not (
            unchanged or (entity2id == catalog.entity2id and id2entity in (None, catalog.id2entity))
        ):
            return _named(entity2id, id2entity, pad_id)
    catalog = as_catalog(catalog)
    return catalog if pad_id in (None, catalog.pad_id) else catalog.replace(pad_id=pad_id)
