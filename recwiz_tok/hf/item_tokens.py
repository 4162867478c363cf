"""A recipe's item tokens in its tokenizers, and how they follow a catalogue that changes: only by growing."""

import json
from typing import Any

import numpy as np
from msgspec.structs import replace
from tokenizers import AddedToken, Tokenizer

from recwiz_tok.compat import transformers as compat
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_codes import codes_by_id, distinct_codes
from recwiz_tok.data.item_styles import Items, ItemWriter
from recwiz_tok.data.semantic_ids import SemanticIds, vectors_for, with_more_items
from recwiz_tok.errors import InputError
from recwiz_tok.hf.wrapped import Tokenizers, innermost, wrapped_in
from recwiz_tok.recipes import Recipe, codes_table


def with_item_tokens(recipe: Recipe, catalog: Catalog, tokenizers: Tokenizers) -> Recipe:
    """Append the tokens that these tokenizers lack. The recipe that this gives remembers where they start."""
    # A word table is counted from a corpus and has no fixed ids to protect, so it holds no token in reserve.
    reserves = all(source.words is None for source in recipe.tokenizers)
    wanted, sources = ItemWriter(recipe.items, catalog).own_tokens(reserves=reserves), []
    is_marker = recipe.items.style == "marked"
    for source, tokenizer in zip(recipe.tokenizers, tokenizers, strict=True):
        tokens = list(filter(tokenizer.get_vocab().__contains__, wanted)) if source.closed else wanted
        if len(tokens) < len(wanted) and (is_marker or len(tokenizers) > 1):
            raise InputError(f"the word table lacks the tokens that items={recipe.items.style!r} writes")
        size = len(tokenizer)
        make_ordinary(tokenizer, recipe.items)
        # Not listed among `all_special_tokens`, which transformers walks on every decode.
        tokenizer.add_tokens([AddedToken(t, special=is_marker, normalized=False) for t in tokens], is_marker)
        sources.append(replace(source, first_new_token=size) if len(tokenizer) > size else source)
    return replace(recipe, tokenizers=tuple(sources))


def make_ordinary(tokenizer: Any, items: Items) -> None:
    """Item tokens that are marked special, as in version 1, would be erased by `skip_special_tokens`."""
    tokenizer = innermost(tokenizer)
    if items.style not in ("token", "codes") or (backend := compat.backend_of(tokenizer)) is None:
        return
    # Listing every added token is slow, and the last one tells.
    last = len(tokenizer) - 1
    if not items.is_own_token(backend.id_to_token(last) or "") or backend.decode([last], skip_special_tokens=True):
        return
    definition = json.loads(backend.to_str())
    for token in definition["added_tokens"]:
        token["special"] &= not items.is_own_token(token["content"])
    compat.set_backend(tokenizer, Tokenizer.from_str(json.dumps(definition)))


def follow_catalog(owner: Any, old: Catalog, given: Catalog, codes: Any = None, embeddings: Any = None) -> None:
    """Fit a tokenizer's recipe and tokens to its catalogue, which was `old`.

    `codes` and `embeddings` are for the new items. They go by `given`, the new catalogue as the caller has it.
    """
    if (codes is not None or embeddings is not None) and not (owner.recipe and owner.recipe.items.style == "codes"):
        raise InputError("codes= and embeddings= apply only to a tokenizer with items='codes'")
    if owner.recipe:
        recipe = _followed(owner.recipe, old, owner.catalog, given, codes, embeddings)
        owner.recipe = with_item_tokens(recipe, owner.catalog, wrapped_in(owner))


def follow_assigned_catalog(owner: Any, old: Catalog) -> None:
    """A catalogue that is put in another's place keeps its ids, so it must not give an item's token to another."""
    if owner.recipe and (owner.recipe.items.style in ("token", "codes") or owner.recipe.items.titles):
        if old.continued_by(owner.catalog).id2entity != owner.catalog.id2entity:
            raise InputError("this tokenizer's tokens go by the ids of its catalogue; change that with `with_catalog`")
        follow_catalog(owner, old, owner.catalog)


def _followed(recipe: Recipe, old: Catalog, new: Catalog, given: Catalog, codes: Any, embeddings: Any) -> Recipe:
    """The recipe for `new`, in which each of `old`'s items is written as it was."""
    items = recipe.items
    if items.style == "codes":
        items = _with_new_codes(items, new, given, codes, embeddings)
    elif items.style in ("title", "bare", "marked"):
        former = {
            i: old.name(i) for i in np.intersect1d(old.changes(new).renamed, old.ever_item_ids).astype(int).tolist()
        }
        items = replace(items, titles=former | items.titles)

    before, after = ItemWriter(recipe.items, old).tokens, ItemWriter(items, new).tokens
    if not before.items() <= after.items():
        raise InputError("the new catalogue would change an item's token; make a new tokenizer for it")
    known = old.ever_item_ids
    if recipe.copies_items and not np.array_equal(new.ever_item_ids[: len(known)], known):
        raise InputError(
            f"{recipe.name} numbers the items in order of id, so an entity that was no item cannot become one"
        )
    return replace(recipe, items=items)


def _with_new_codes(items: Items, new: Catalog, given: Catalog, codes: Any, embeddings: Any) -> Items:
    lacking = [entity_id for entity_id in new.ever_item_ids.tolist() if entity_id not in items.codes]
    as_given = lacking if given is new else new.translate(lacking, given).tolist()
    if embeddings is not None:
        if codes is not None or (books := items.codebooks) is None:
            raise InputError("embeddings= needs a tokenizer made with semantic_ids, and no codes= beside it")
        earlier = {i: numbers for i, code in items.codes.items() if (numbers := books.numbers_in(code))}
        codes = with_more_items(SemanticIds(earlier, books), lacking, vectors_for(as_given, embeddings, given))
    elif codes is not None:
        codes = codes_by_id(codes_table(codes), given)
        if given is not new:
            codes = dict(zip(given.translate(list(codes), new).tolist(), codes.values(), strict=True))
    if missing := [entity_id for entity_id in lacking if entity_id not in (codes or ())]:
        how = "embeddings= (--embeddings)" if items.codebooks else "codes= (--codes)"
        raise InputError(
            f"{len(missing):,} new items have no code, the first being {new.name(missing[0])!r}; give {how}"
        )
    return replace(items, codes=distinct_codes(codes or {}, new, items.codes))
