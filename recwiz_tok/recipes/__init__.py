"""Recipes: which tensors each model family needs, declared over shared fields."""

import inspect
from collections.abc import Mapping
from typing import Any

import msgspec

from recwiz_tok.data.item_styles import Items, distinct_codes
from recwiz_tok.errors import InputError
from recwiz_tok.fields import Feedback
from recwiz_tok.recipes.builtin import RECIPES
from recwiz_tok.recipes.recipe import Recipe, Source

__all__ = ["RECIPES", "Items", "Recipe", "Source"]


def _table(value: Any, option: str, kind: Any) -> Any:
    """A mapping given as itself or as the path of a JSON file."""
    if isinstance(value, Mapping):
        return dict(value)
    try:
        with open(value, encoding="utf-8-sig") as file:
            return msgspec.json.decode(file.read(), type=kind)
    except (OSError, TypeError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"{option}: cannot read {value}: {error}") from None


def declare(recipe: str | Recipe, options: dict[str, Any]) -> Recipe:
    """A recipe by name. It takes its own options out of `options`, and those that all recipes have."""
    if isinstance(recipe, str):
        if recipe not in RECIPES:
            raise InputError(f"there is no recipe {recipe!r}; choose from {', '.join(RECIPES)}")
        own = {name: options.pop(name) for name in inspect.signature(RECIPES[recipe]).parameters if name in options}
        if own.get("concepts") is not None:
            own["concepts"] = _table(own["concepts"], "concepts", dict[str, int])
        recipe = RECIPES[recipe](**own)
    if options.pop("feedback", False):
        recipe = msgspec.structs.replace(recipe, fields=(*recipe.fields, Feedback()))
    items, codes = options.pop("items", None), options.pop("codes", None)
    if codes is not None:
        items = Items(items or "codes", codes=distinct_codes(_table(codes, "codes", dict[str, list[str | int]])))
    elif isinstance(items, str):
        items = recipe.items if items == recipe.items.style else Items(items)
    return recipe if items is None else msgspec.structs.replace(recipe, items=items)
