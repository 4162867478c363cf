"""A recipe: a serialisable declaration of one model's inputs."""

from __future__ import annotations

import msgspec

from recwiz_tok.data.item_styles import Items
from recwiz_tok.fields import AnyField, Context, Entities


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    """One of a recipe's tokenizers. A tokenizer that replaces it gets the same tokens, limit and sides."""

    # Its keys' prefix, if the recipe has several. A recipe names all or none.
    name: str = ""
    # The default: a hub id, or `words` for a word-level tokenizer. With neither, the caller must give one.
    model: str | None = None
    # The transformers class of `model`. Without it, AutoTokenizer finds the class, and imports torch to do so.
    model_class: str | None = None
    words: dict[str, str | bool] | None = None
    # Added only if the tokenizer has no pad token. With None, its end token pads.
    pad_token: str | None = None
    special_tokens: tuple[str, ...] = ()
    max_length: int | None = None
    truncation_side: str = "left"
    padding_side: str = "right"


class Recipe(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    tokenizers: tuple[Source, ...]
    fields: tuple[AnyField, ...]
    examples: str = "respond"
    one_row_per_target: bool = False
    # Targets are a turn's item mentions, repeats included, unless these say otherwise.
    items_only: bool = True
    distinct_targets: bool = False
    # Give `targets` under every rule, not only the recommend rules.
    always_targets: bool = False
    max_entities: int | None = None
    distinct_entities: bool = False
    items: Items = Items()
    # The tokenizer whose ids the model generates.
    output: int = 0

    @property
    def plain_context(self) -> Context | None:
        """If an example is just a call on one tagged string, the field that says how that string is written."""
        contexts = [field for field in self.fields if isinstance(field, Context)]
        forms = {msgspec.structs.replace(context, stream=0) for context in contexts}
        others = [field for field in self.fields if not isinstance(field, Context)]
        if len(forms) == 1 and others == [Entities()] and not (contexts[0].reply or self.distinct_entities):
            return contexts[0]
        return None


def default_recipe(streams: int, *, write_roles: bool) -> Recipe:
    """What a tokenizer with no recipe prepares: the call on each example's turns, joined by `<sep>`."""
    contexts = [Context(stream) if write_roles else Context(stream, roles=("", "")) for stream in range(streams)]
    return Recipe("", (), (*contexts, Entities()), examples="dialogue")
