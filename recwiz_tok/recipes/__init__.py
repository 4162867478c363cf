"""Recipes: which tensors each model family needs, declared over shared fields."""

import inspect
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from recwiz_tok.checks import check_choice
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_codes import codes_by_id, distinct_codes
from recwiz_tok.data.item_styles import Items
from recwiz_tok.errors import InputError
from recwiz_tok.fields import Candidates, Feedback, History, Preference, Triplets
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


def codes_table(codes: Any) -> dict[Any, Any]:
    return _table(codes, "codes", dict[str, list[str | int]])


def _with_item_lists(recipe: Recipe, options: dict[str, Any]) -> Recipe:
    history, candidates, template = (options.pop(name, None) for name in ("history", "candidates", "prompt_template"))
    if isinstance(candidates, str):
        check_choice("candidates", candidates, ["shown"])
    drawing = {name: options.pop(name) for name in ("negatives", "seed") if name in options}
    fields = [replace(f, **drawing) if isinstance(f, Preference | Triplets) else f for f in recipe.fields]
    if drawing and candidates in (None, "shown") and not any(isinstance(f, Preference | Triplets) for f in fields):
        raise InputError(f"{min(drawing)}= applies only where negatives are drawn, as with candidates=20")
    # A trainer that takes no targets takes no other lists either.
    key: dict[str, Any] = {} if recipe.gives_targets else {"key": None}
    if history is not None:
        fields.append(History(history, **key))
    if candidates is not None:
        fields.append(Candidates(None if candidates == "shown" else candidates, **drawing, **key))
    return replace(recipe, fields=tuple(fields), prompt_template=template or recipe.prompt_template)


def declare(recipe: str | Recipe, options: dict[str, Any], catalog: Catalog) -> Recipe:
    """A recipe by name. It takes its own options out of `options`, and those that all recipes have."""
    if isinstance(recipe, str):
        if recipe not in RECIPES:
            raise InputError(f"there is no recipe {recipe!r}; choose from {', '.join(RECIPES)}")
        own = {name: options.pop(name) for name in inspect.signature(RECIPES[recipe]).parameters if name in options}
        if own.get("concepts") is not None:
            own["concepts"] = _table(own["concepts"], "concepts", dict[str, int])
        recipe = RECIPES[recipe](**own)
    if options.pop("feedback", False):
        recipe = replace(recipe, fields=(*recipe.fields, Feedback()))
    recipe = _with_item_lists(recipe, options)
    items, codes = options.pop("items", None), options.pop("codes", None)
    if codes is not None:
        if not (given := distinct_codes(codes_by_id(codes_table(codes), catalog), catalog, {})):
            raise InputError("codes= has no code for any of the catalogue's ids or keys")
        items = Items(items or "codes", codes=given, codebooks=getattr(codes, "codebooks", None))
    elif isinstance(items, str):
        items = recipe.items if items == recipe.items.style else Items(items)
    return recipe if items is None else replace(recipe, items=items)
