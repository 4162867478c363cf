"""The tokenizers of a recipe: its defaults or the caller's, with the recipe's tokens, limits and sides."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tokenizers import AddedToken

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.item_styles import ItemWriter
from recwiz_tok.errors import InputError
from recwiz_tok.fields.model_text import write_items
from recwiz_tok.hf.wrapped import Tokenizers
from recwiz_tok.recipes import Recipe, Source
from recwiz_tok.vocab.loading import load_tokenizer
from recwiz_tok.vocab.words import word_tokenizer


def _word_source(corpora: Iterable[Corpus], catalog: Catalog, items: ItemWriter) -> Iterator[str]:
    """The texts as the recipe writes them, less the items that get tokens of their own."""
    for part in corpora:
        if items.items.style != "text":
            part = write_items(part.with_catalog(catalog), lambda item: " " if items.tokens else items.spelling(item))
        yield from part.texts


def _default(recipe: Recipe, source: Source, words: Callable[[], Any]) -> Any:
    if source.model:
        return load_tokenizer(source.model, source.model_class)
    if source.words is None:
        raise InputError(f"{recipe.name} has no default tokenizer; give the model's own with tokenizers= (--tokenizer)")
    options: dict[str, Any] = source.words
    return word_tokenizer(words(), extra_tokens=source.special_tokens, **options)


def recipe_tokenizers(
    recipe: Recipe, catalog: Catalog, given: Any, corpora: Iterable[Corpus] | None, words: Any
) -> Tokenizers:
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
    items = ItemWriter(recipe.items, catalog)
    builds_words = any(
        s.words is not None and name not in chosen for name, s in zip(names, recipe.tokenizers, strict=True)
    )
    if words is not None and not builds_words:
        raise InputError(f"words= does not apply: {recipe.name} builds no word-level tokenizer here")

    def word_source() -> Any:
        if words is not None:
            return words
        if corpora is None:
            raise InputError(f"{recipe.name} needs a word list: give corpus= (the training split) or words= (a table)")
        return _word_source(corpora, catalog, items)

    tokenizers = Tokenizers()
    tokenizers.given_names = tuple(source.name for source in recipe.tokenizers if source.name)
    for name, source in zip(names, recipe.tokenizers, strict=True):
        tokenizer = load_tokenizer(chosen[name]) if name in chosen else _default(recipe, source, word_source)
        tokenizer.split_special_tokens = False
        _fit(tokenizer, source, items.special_tokens())
        tokenizers.append(tokenizer)
    return tokenizers


def _fit(tokenizer: Any, source: Source, item_tokens: list[str]) -> None:
    if tokenizer.pad_token is None and (pad := source.pad_token or tokenizer.eos_token):
        tokenizer.add_special_tokens({"pad_token": pad})
    if missing := [token for token in source.special_tokens if token not in tokenizer.all_special_tokens]:
        tokenizer.add_special_tokens({"extra_special_tokens": missing}, replace_extra_special_tokens=False)
    # Not listed among `all_special_tokens`, which transformers walks on every decode.
    tokenizer.add_tokens(
        [AddedToken(token, special=True, normalized=False) for token in item_tokens], special_tokens=True
    )
    tokenizer.truncation_side, tokenizer.padding_side = source.truncation_side, source.padding_side
    if source.max_length:
        tokenizer.model_max_length = source.max_length
