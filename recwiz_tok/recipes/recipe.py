"""A recipe: a serialisable declaration of one model's inputs. It is checked when it is made."""

from collections import Counter
from functools import cache
from typing import Any, Literal

import msgspec

from recwiz_tok.checks import Declaration, Index, Positive, check_choice
from recwiz_tok.data.example_rules import RULES
from recwiz_tok.data.item_styles import Items
from recwiz_tok.encoding.stream import check_name, key_prefix
from recwiz_tok.errors import InputError, LoadError
from recwiz_tok.fields import (
    Candidates,
    Chat,
    Concepts,
    Context,
    Entities,
    Feedback,
    Field,
    History,
    ItemMask,
    Messages,
    Preference,
    Triplets,
    register_field,
)
from recwiz_tok.fields.base import FIELDS
from recwiz_tok.fields.item_lists import ItemList
from recwiz_tok.fields.item_template import variables_in
from recwiz_tok.files.versioned import decode


class Source(Declaration, frozen=True):
    """One of a recipe's tokenizers. A tokenizer that replaces it gets the same tokens, limit and sides.

    Attributes:
        name: The prefix of its keys, if the recipe has several tokenizers.
        model: The hub id of the default tokenizer.
        pad_token: A pad token to add if the tokenizer has none.
        special_tokens: Further special tokens to add.
        max_length: The number of tokens at which its inputs are truncated.
    """

    # Its keys' prefix, if the recipe has several. A recipe names all or none.
    name: str = ""
    # The default: a hub id, or `words` for a word-level tokenizer. With neither, the caller must give one.
    model: str | None = None
    # The transformers class of `model`. Without it, AutoTokenizer finds the class, and imports torch to do so.
    model_class: str | None = None
    words: dict[str, str | bool | int] | None = None
    # Added only if the tokenizer has no pad token. With None, its end token pads.
    pad_token: str | None = None
    special_tokens: tuple[str, ...] = ()
    max_length: Positive | None = None
    truncation_side: Literal["left", "right"] = "left"
    padding_side: Literal["left", "right"] = "right"
    # Whether the caller gave the word table, which then may not grow. `from_recipe` fills it in.
    closed: bool = False
    # Its size before item tokens were last added, for `init_embeddings`.
    first_new_token: Index | None = None


class Recipe(Declaration, frozen=True, forbid_unknown_fields=True):
    """A description of one model's inputs, for `BaseTokenizer.from_recipe`. It is saved with the tokenizer.

    Attributes:
        name: What the recipe is called in messages.
        tokenizers: A `Source` for each tokenizer that the model needs.
        fields: The fields, each of which gives some of a batch's keys.
        examples: The default rule for cutting a dialogue into examples.
        one_row_per_target: Whether an example with n targets becomes n rows with `rec_labels`.
        max_entities: How many of the latest mentions `entities` keeps.
        items: How items are written in the text.
    """

    name: str
    tokenizers: tuple[Source, ...]
    # Each is a `Field`. They are found by tag when a recipe is loaded, so that anyone's class can be one.
    fields: tuple[Any, ...]
    examples: str = "respond"
    one_row_per_target: bool = False
    # Targets are a turn's item mentions, repeats included, unless these say otherwise.
    items_only: bool = True
    distinct_targets: bool = False
    # Give `targets` under every rule, not only the recommend rules.
    always_targets: bool = False
    max_entities: Index | None = None
    distinct_entities: bool = False
    items: Items = Items()
    # The tokenizer whose ids the model generates.
    output: Index = 0
    # An assistant's opening turn is a response too, with an empty input.
    openings: bool = False
    # A mention that KGSF's own code misses is still written, but is neither an input nor a target.
    kgsf_mentions: bool = False
    # Jinja over `history` and `candidates`. A chat has it at the end of its system prompt.
    prompt_template: str | None = None
    # Off where a trainer takes every column for an input.
    gives_targets: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("examples", self.examples, RULES)
        if not self.fields or not all(isinstance(field, Field) for field in self.fields):
            raise InputError("a recipe needs fields, such as Context() and Entities()")
        names = [check_name(source.name) for source in self.tokenizers if source.name]
        if names and len(set(names)) < len(self.tokenizers):
            raise InputError("give each of a recipe's tokenizers a name of its own, or name none")
        if self.output >= max(len(self.tokenizers), 1):
            raise InputError(f"output={self.output} names none of the recipe's {len(self.tokenizers)} tokenizers")
        self._check_fields(names)
        if self.prompt_template is not None:
            self._check_template(self.prompt_template)

    def _check_template(self, source: str) -> None:
        if not any(isinstance(field, Chat | Messages | Preference | Triplets) for field in self.fields):
            raise InputError(f"prompt_template= needs a chat or retrieval recipe; {self.name} has no prompt")
        known = {field.variable for field in self.fields if isinstance(field, ItemList)}
        for name in sorted(variables_in(source, "prompt_template") - known):
            fix = f"give {name}= too" if name in ("history", "candidates") else "it has only history and candidates"
            raise InputError(f"prompt_template uses {name!r}; {fix}")

    def _check_fields(self, names: list[str]) -> None:
        keys: Counter[str] = Counter()
        contexts = set()
        for field in self.fields:
            kind, stream = register_field(type(field)).__name__, getattr(field, "stream", 0)
            if self.tokenizers and stream >= len(self.tokenizers):
                raise InputError(f"{kind} uses stream {stream}, but the recipe has {len(self.tokenizers)} tokenizers")
            if isinstance(field, Context):
                contexts.add(stream)
            if isinstance(field, Concepts | ItemMask) and stream not in contexts:
                raise InputError(f"{kind} must follow the Context of stream {stream}")
            if isinstance(field, ItemMask) and self.items.style != "token":
                raise InputError(f"{field.key} needs items='token'")
            keys.update(field.keys(key_prefix(names, stream)))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise InputError(f"two fields both give {repeated[0]!r}; give one of them another key")

    @classmethod
    def from_json(cls, content: bytes, path: object) -> "Recipe":
        """Make a recipe from the bytes of a saved `recipe.json`. `path` names the file in error messages."""
        document = decode(content, dict, path)
        try:
            for field in document["fields"]:
                if field["type"] not in FIELDS:
                    raise LoadError(
                        f"{path} has a field called {field['type']!r}; import its class first, with @register_field"
                    )
            document["fields"] = [msgspec.convert(f, FIELDS[f["type"]], str_keys=True) for f in document["fields"]]
            return msgspec.convert(document, cls, str_keys=True)
        except (msgspec.ValidationError, LookupError, TypeError) as error:
            raise LoadError(f"{path} cannot be used: {error}") from None

    @property
    def copies_items(self) -> bool:
        """Whether ids past the vocabulary stand for items, as in ReDial's `target`."""
        return any(getattr(field, "target_key", None) for field in self.fields)

    @property
    def is_strings(self) -> bool:
        """Whether an example is just a tagged string for each stream, and so can go through any of a call's hooks."""
        others = [
            field
            for field in self.fields
            if type(field) not in (Context, Feedback, History, Candidates) or getattr(field, "reply", None)
        ]
        return (
            any(type(field) is Context for field in self.fields)
            and others == [Entities()]
            and not any(s.closed for s in self.tokenizers)
        )


@cache
def default_recipe(streams: int, *, write_roles: bool) -> Recipe:
    """What a tokenizer with no recipe prepares: the call on each example's turns, joined by `<sep>`."""
    contexts = [Context(stream) if write_roles else Context(stream, roles=("", "")) for stream in range(streams)]
    return Recipe("", (), (*contexts, Entities()), examples="dialogue")
