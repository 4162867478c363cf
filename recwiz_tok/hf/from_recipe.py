"""The tokenizers of a recipe: its defaults or the caller's, with the recipe's tokens, limits and sides."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace
from transformers.tokenization_utils_base import PreTrainedTokenizerBase

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.item_styles import Items, ItemWriter
from recwiz_tok.errors import InputError
from recwiz_tok.fields.model_text import write_items
from recwiz_tok.hf.item_tokens import with_item_tokens
from recwiz_tok.hf.python_parts import deep_copy
from recwiz_tok.hf.wrapped import Tokenizers
from recwiz_tok.recipes import Recipe, Source
from recwiz_tok.vocab.loading import load_tokenizer
from recwiz_tok.vocab.words import closed_word_tokenizer, is_table, word_tokenizer


def _word_source(corpora: Iterable[Corpus], catalog: Catalog, items: ItemWriter) -> Iterator[str]:
    """The texts as the recipe writes them, less the items that are written as special tokens."""
    spell = (lambda item: " ") if items.writes_tokens else items.spelling
    for part in corpora:
        yield from (part if items.items.style == "text" else write_items(part.with_catalog(catalog), spell)).texts


def _default(recipe: Recipe, source: Source, catalog: Catalog, corpora: Iterable[Corpus] | None, words: Any) -> Any:
    if source.model:
        return load_tokenizer(source.model, source.model_class)
    if source.words is None:
        raise InputError(f"{recipe.name} has no default tokenizer; give the model's own with tokenizers= (--tokenizer)")
    options: dict[str, Any] = source.words
    if source.closed:
        return closed_word_tokenizer(words, extra_tokens=source.special_tokens, **options)
    if words is None:
        if corpora is None:
            raise InputError(f"{recipe.name} needs a word list: give corpus= (the training split) or words= (a table)")
        words = _word_source(corpora, catalog, ItemWriter(recipe.items, catalog))
    return word_tokenizer(words, extra_tokens=source.special_tokens, **options)


def _own(given: Any) -> Any:
    return deep_copy(given) if isinstance(given, PreTrainedTokenizerBase) else load_tokenizer(given)


def _chosen(recipe: Recipe, given: Any) -> list[Any]:
    """For each of the recipe's tokenizers, the caller's replacement or None."""
    names = [source.name or f"tokenizer{number}" for number, source in enumerate(recipe.tokenizers)]
    if not isinstance(given, dict | list | tuple):
        given = [] if given is None else [given]
    by_name = isinstance(given, dict) and not len(names) == 1 == len(given)
    entries = (
        given.items() if by_name else zip(names, given.values() if isinstance(given, dict) else given, strict=False)
    )
    chosen = {name: tokenizer for name, tokenizer in entries if tokenizer is not None}
    if len(given) > len(names) or chosen.keys() - set(names):
        raise InputError(f"{recipe.name} takes these tokenizers: {', '.join(names) or 'none'}")
    return list(map(chosen.get, names))


def fitted_recipe(
    recipe: Recipe, catalog: Catalog, given: Any, corpora: Iterable[Corpus] | None, words: Any
) -> tuple[Recipe, Tokenizers]:
    """The recipe, with what it must remember of its tokenizers, and those tokenizers."""
    chosen = _chosen(recipe, given)
    builds_words = [s.words is not None and own is None for s, own in zip(recipe.tokenizers, chosen, strict=True)]
    if words is not None and not any(builds_words):
        raise InputError(f"words= does not apply: {recipe.name} builds no word-level tokenizer here")
    sources = [replace(s, closed=b and is_table(words)) for s, b in zip(recipe.tokenizers, builds_words, strict=True)]

    tokenizers = Tokenizers()
    tokenizers.given_names = tuple(source.name for source in sources if source.name)
    needs_unknown = recipe.items.style == "unknown"
    for source, own in zip(sources, chosen, strict=True):
        tokenizer = _default(recipe, source, catalog, corpora, words) if own is None else _own(own)
        needs_unknown |= source.closed and recipe.items.style in ("token", "codes")
        _fit(tokenizer, source)
        tokenizers.append(tokenizer)
    items = _with_unknown_token(recipe.items, tokenizers) if needs_unknown else recipe.items
    return with_item_tokens(replace(recipe, tokenizers=tuple(sources), items=items), catalog, tokenizers), tokenizers


def _with_unknown_token(items: Items, tokenizers: Tokenizers) -> Items:
    tokens = {tokenizer.unk_token for tokenizer in tokenizers}
    if items.style == "unknown" and (len(tokens) != 1 or None in tokens):
        raise InputError("items='unknown' needs tokenizers that all have the same unknown token")
    return replace(items, unknown_token=tokenizers[0].unk_token)


def _fit(tokenizer: Any, source: Source) -> None:
    tokenizer.split_special_tokens = False
    if tokenizer.pad_token is None and (pad := source.pad_token or tokenizer.eos_token):
        tokenizer.add_special_tokens({"pad_token": pad})
    if not source.closed and (missing := [t for t in source.special_tokens if t not in tokenizer.all_special_tokens]):
        tokenizer.add_special_tokens({"extra_special_tokens": missing}, replace_extra_special_tokens=False)
    tokenizer.truncation_side, tokenizer.padding_side = source.truncation_side, source.padding_side
    if source.max_length:
        tokenizer.model_max_length = source.max_length
