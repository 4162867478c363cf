"""`BaseTokenizer`: the composite Hugging Face tokenizer, and the face of everything in this package."""

from __future__ import annotations

import copy
import os
from collections import ChainMap
from collections.abc import Iterable, Mapping
from inspect import signature
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace
from transformers.tokenization_utils_base import PreTrainedTokenizerBase

from recwiz_tok.compat.transformers import SETTINGS, encoding_of, plain_messages
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.markup import unescape
from recwiz_tok.data.messages import with_strings_changed
from recwiz_tok.encoding.spec import DEFAULT_OPTIONS, TokenizerOptions
from recwiz_tok.errors import InputError
from recwiz_tok.hf import chat, loading, saving
from recwiz_tok.hf.dialogue_methods import DialogueMethods
from recwiz_tok.hf.entity_methods import EntityMethods
from recwiz_tok.hf.from_recipe import fitted_recipe
from recwiz_tok.hf.generation_methods import GenerationMethods
from recwiz_tok.hf.hooks import POSITIONAL, RESULT_HOOKS, Hooks
from recwiz_tok.hf.padding import pad_inputs
from recwiz_tok.hf.restored import Restored, catalog_from, lent_catalog
from recwiz_tok.hf.state import TokenizerState
from recwiz_tok.hf.wrapped import Tokenizers, innermost, is_composite
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.pipeline.saved import KWARGS
from recwiz_tok.readers.read import corpora_in
from recwiz_tok.recipes import Recipe, declare
from recwiz_tok.recipes.recipe import default_recipe
from recwiz_tok.tensors.options import Options
from recwiz_tok.tensors.outputs import ENTITIES

if TYPE_CHECKING:
    pass

# transformers' own order, for callers that pass options by position.
_CHAT_POSITIONAL = list(signature(PreTrainedTokenizerBase.apply_chat_template).parameters)[2:]
_TABLES = ("entity2id", "id2entity", "pad_entity_id")
_OTHER_ARGUMENTS = ("tokenizers", "catalog", "recipe", *DEFAULT_OPTIONS)
_USUAL_INPUTS = {str, list}
_MODEL_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class BaseTokenizer(Hooks, EntityMethods, DialogueMethods, GenerationMethods):
    """Extracts `<entity>` tags as ids, and encodes the text with each wrapped tokenizer.

    Args:
        entity2id: Names to ids. Give it, `id2entity`, both, or `catalog`.
        pad_entity_id: By default the largest id + 1.
        tokenizers: One, a list or a dictionary. They are copied; the first is the primary.
        on_unknown: For a name that the catalogue lacks: `"warn"` (once), `"ignore"` or `"error"`.
        max_entities: Keep only the latest mentions.
        link: Also find entities in untagged text: True, or a dictionary of `Linker`'s options.
        kwargs: Limits and sides for every wrapped tokenizer; special tokens or a chat template for the primary.
    """

    init_kwargs_file = KWARGS
    on_unknown: str
    max_entities: int | None
    link: bool | dict[str, Any]

    def __init__(
        self,
        entity2id: Mapping[str, int] | None = None,
        id2entity: Mapping[int, str] | None = None,
        pad_entity_id: int | None = None,
        tokenizers: Any = None,
        *,
        catalog: Catalog | str | os.PathLike[str] | None = None,
        recipe: Recipe | None = None,
        on_unknown: str = DEFAULT_OPTIONS["on_unknown"],
        max_entities: int | None = DEFAULT_OPTIONS["max_entities"],
        link: bool | dict[str, Any] = DEFAULT_OPTIONS["link"],
        **kwargs: Any,
    ) -> None:
        restored: Restored = self.__dict__.pop("recwiz_restored", Restored())
        # What a subclass set before it called this constructor serves where it passes nothing.
        early = {name: self.__dict__.pop(name, None) for name in (*_TABLES, *_OTHER_ARGUMENTS)}
        if entity2id is None and id2entity is None and catalog is None:
            entity2id, id2entity, catalog = early["entity2id"], early["id2entity"], early["catalog"]
        self.recwiz_state = TokenizerState(Tokenizers())
        self._wrap(restored.tokenizers_for(early["tokenizers"] if tokenizers is None else tokenizers))
        if entity2id is None and id2entity is None and catalog is None and restored.catalog is None:
            catalog = lent_catalog(self._wrapped)
        pad_entity_id = early["pad_entity_id"] if pad_entity_id is None else pad_entity_id
        self.catalog = catalog_from(entity2id, id2entity, catalog, pad_entity_id, restored)
        self.recipe = recipe or early["recipe"] or restored.recipe
        for name, value in {"on_unknown": on_unknown, "max_entities": max_entities, "link": link}.items():
            setattr(self, name, early[name] if value == DEFAULT_OPTIONS[name] and early[name] is not None else value)
        TokenizerOptions(self.on_unknown, self.max_entities, self.link)  # Refuses a bad value at once.
        if self.recipe and self.max_entities is None:
            self.max_entities = self.recipe.max_entities
        self._configure(kwargs)

    @classmethod
    def from_recipe(
        cls,
        recipe: str | Recipe,
        *,
        catalog: Catalog | str | os.PathLike[str] | None = None,
        tokenizers: Any = None,
        corpus: Any = None,
        words: Mapping[str, int] | str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Self:
        """Make the tokenizer for one kind of model, from a recipe.

        Args:
            recipe: The name of a built-in recipe, such as `"unicrs-rec"` or `"chat-sft"`, or a `Recipe`.
            catalog: A `Catalog` or its file. By default it is that of `corpus`.
            tokenizers: Objects or hub ids that replace the recipe's defaults, in order or by name.
            corpus: The training split, whose words a word-level recipe counts.
            words: A word table to use in place of counted words. Nothing is ever added to it.
            options: `items=` or `codes=`, the recipe's own options, and the constructor's.
        """
        tables = [options.pop(name, None) for name in ("entity2id", "id2entity")]
        pad_id = options.pop("pad_entity_id", None)
        is_given = catalog is not None or tables != [None, None]
        catalog = catalog_from(tables[0], tables[1], catalog, pad_id, Restored())
        corpora = None if corpus is None else corpora_in(corpus, catalog if is_given else None)
        if corpora and not is_given:
            parts = list(corpora)
            if any(part.catalog != parts[0].catalog for part in parts):
                raise InputError("these corpora have different catalogues; say which to use with catalog=")
            catalog, corpora = catalog_from(None, None, parts[0].catalog, pad_id, Restored()), iter(parts)
        declared, fitted = fitted_recipe(declare(recipe, options, catalog), catalog, tokenizers, corpora, words)
        return Restored(catalog, (), fitted, recipe=declared).construct(cls, **options)

    @classmethod
    def load_from_dataset(cls, dataset: str | os.PathLike[str] = "redial_unicrs", **kwargs: Any) -> Self:
        """Make a tokenizer from the `entity2id.json` of a data set.

        Args:
            dataset: A folder, `"sample"`, or a data set on the hub. A bare name means `recwizard/<name>`.
            kwargs: The constructor's arguments, such as `tokenizers`.
        """
        return cls(**loading.dataset_arguments(dataset, kwargs))

    def get_init_kwargs(self) -> dict[str, Any]:
        """What `from_pretrained` passes to the constructor. The catalogue, recipe and tokenizers are saved besides."""
        kwargs: dict[str, Any] = {"entity2id": self.entity2id, "pad_entity_id": self.pad_entity_id}
        return kwargs | {
            name: getattr(self, name) for name, value in DEFAULT_OPTIONS.items() if getattr(self, name) != value
        }

    @property
    def init_kwargs(self) -> ChainMap[str, Any]:
        """The base constructor's arguments for a tokenizer like this one, under any that were stored here."""
        current = {name: getattr(self, name) for name in _OTHER_ARGUMENTS}
        return ChainMap(self.__dict__["init_kwargs"], dict.fromkeys(_TABLES) | current)

    @init_kwargs.setter
    def init_kwargs(self, value: dict[str, Any]) -> None:
        self.__dict__["init_kwargs"] = value

    # Encoding

    def __call__(self, text: Any = None, text_pair: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Encode a tagged text, a pair of texts, or a list of either.

        It takes transformers' options, and also `max_entities` and `return_entity_spans`.

        Returns:
            A `BatchEncoding` with each wrapped tokenizer's keys, and the ids of the tagged entities in `entities`.
        """
        if type(text) not in _USUAL_INPUTS or args or "text_target" in kwargs or "tokenizer_kwargs" in kwargs:
            caller = self._caller()
            return caller.in_any_form(caller, text, text_pair, dict(zip(POSITIONAL, args, strict=False)) | kwargs)
        return self.recwiz_state.caller(self)(text, text_pair, kwargs)

    def encode(self, text: Any, text_pair: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Give the first wrapped tokenizer's ids for a tagged text. The options are those of a call."""
        self.primary_for("encode")
        kwargs = dict(zip(POSITIONAL[2:], args, strict=False)) | kwargs
        return self.model_inputs(BaseTokenizer.__call__(self, text, text_pair, **kwargs))["input_ids"]

    def tokenize(
        self, text: str, pair: str | None = None, add_special_tokens: bool = False, **kwargs: Any
    ) -> list[str]:
        """Give the first wrapped tokenizer's tokens, as strings, for a tagged text."""
        self.primary_for("tokenize")
        encoding = Hooks.encode_plus(self, text, pair, add_special_tokens=add_special_tokens, **kwargs)
        return self.convert_ids_to_tokens(self.model_inputs(encoding)["input_ids"])

    def pipeline(self, **options: Any) -> Pipeline:
        """The stages of `prepare` with these options, as an object that can be sent to other processes."""
        for name in sorted(self._caller().own_entry_points):
            raise InputError(
                f"only a call can honour an override of {name}; use datasets' map(tok), or override a hook instead"
            )
        return super().pipeline(**options)

    def train_new_from_iterator(self, text_iterator: Iterable[Any], *args: Any, **kwargs: Any) -> Self:
        """Give a copy whose first wrapped tokenizer is trained anew on these texts.

        The texts may have tags, which are removed first. The other arguments are transformers' own.
        """
        primary, engine = self.primary_for("train_new_from_iterator"), self._caller().engine

        def as_seen(texts: Any) -> list[str]:
            parsed = engine.read(engine.link([texts] if isinstance(texts, str) else list(texts)))
            return list(map(unescape, engine.markers(parsed)[0].texts))

        trained = primary.train_new_from_iterator(map(as_seen, text_iterator), *args, **kwargs)
        for name in () if is_composite(primary) else SETTINGS:
            setattr(trained, name, copy.copy(getattr(primary, name)))
        other, tokenizers = copy.copy(self), Tokenizers.of(self._wrapped)
        tokenizers[0] = trained
        other.tokenizers = tokenizers  # type: ignore[misc]
        return other

    def apply_chat_template(self, conversation: Any, *args: Any, **kwargs: Any) -> Any:
        """Apply the first wrapped tokenizer's chat template to messages that may hold tags.

        The options and the result are as in transformers. With `tokenize=False`, the tags stay in the text, so that a
        later call can read them.
        """
        primary = self.primary_for("apply_chat_template")
        kwargs = dict(zip(_CHAT_POSITIONAL, args, strict=False)) | kwargs
        if is_composite(primary):
            primary.primary_for("apply_chat_template")
        caller, conversation = self._caller(), plain_messages(conversation)
        if kwargs.pop("tokenize", True):
            return chat.apply_chat_template(caller, innermost(primary), conversation, **kwargs)
        conversation = with_strings_changed(conversation, caller.engine.guard.escaped)
        return primary.apply_chat_template(conversation, tokenize=False, **kwargs)

    def model_inputs(self, batch: Mapping[str, Any], stream: int | str = 0) -> Any:
        """Give one stream of a batch under the plain keys that a model's `forward` or `generate` takes.

        Args:
            batch: The result of a call, or a batch of prepared examples.
            stream: The wrapped tokenizer's name or position. By default it is the first.
        """
        number = self._wrapped.number(stream)
        prefix, tokenizer = self._wrapped.key_prefix(number), self._wrapped[number]
        if nested := [value for value in batch.values() if isinstance(value, Mapping)]:
            batch, prefix = batch.get(self._wrapped.names[number]) or nested[number], ""
        own = {key.removeprefix(prefix): value for key, value in batch.items() if key.startswith(prefix)}
        own = tokenizer.model_inputs(own) if is_composite(tokenizer) else own
        if "input_ids" not in own:
            raise InputError(f"this batch has no {prefix}input_ids; its keys are {', '.join(batch)}")
        labels = {"labels": batch["labels"]} if "labels" in batch and number == 0 else {}
        return encoding_of({key: own[key] for key in _MODEL_INPUTS if key in own} | labels)

    def stream(self, name: int | str = 0) -> BaseTokenizer:
        """Give a `BaseTokenizer` that wraps only the tokenizer called `name`.

        Its keys have no prefix, which suits tools such as `pipeline` that need `input_ids`.
        """
        if others := self._caller().overridden & {"replace_special_tokens", *RESULT_HOOKS}:
            raise InputError(f"an override of {min(others)} expects every tokenizer; use model_inputs on its result")
        alone = copy.copy(self)
        alone.recwiz_state.wrapped = Tokenizers.copied(Tokenizers([self._wrapped[name]]))
        alone.recipe = self.recipe and replace(default_recipe(1, write_roles=True), items=self.recipe.items)
        return alone

    @property
    def model_input_names(self) -> list[str]:
        """Each wrapped tokenizer's input keys, with their prefixes, and then `entities`."""
        wrapped = self._wrapped
        names = [
            wrapped.key_prefix(n) + name
            for n, t in enumerate(wrapped)
            for name in t.model_input_names
            if name != ENTITIES
        ]
        return [*names, ENTITIES]

    def pad(
        self,
        encoded_inputs: Any,
        padding: Any = True,
        max_length: Any = None,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_attention_mask: bool | None = None,
        return_tensors: Any = None,
        verbose: bool = True,
    ) -> Any:
        """Pad encoded rows into a batch, with transformers' options.

        Every stream is padded, and so are `entities`, spans and `labels`.
        """
        options = Options(
            padding=getattr(padding, "value", padding),
            max_length=max_length,
            pad_to_multiple_of=pad_to_multiple_of,
            padding_side=padding_side,
            return_attention_mask=return_attention_mask,
            max_entities=self.max_entities,
        )
        caller = self._caller()
        recipe = caller.once("outputs", lambda: DialogueMethods.pipeline(self).run([]).outputs()) if self.recipe else {}
        return pad_inputs(caller, recipe, encoded_inputs, options, getattr(return_tensors, "value", return_tensors))

    # Saving

    def save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        legacy_format: bool | None = None,
        filename_prefix: str | None = None,
        push_to_hub: bool = False,
        *,
        save_jinja_files: bool = True,
        **options: Any,
    ) -> tuple[str, ...]:
        """Write everything that loading needs, and give the paths. Other files, such as a model's, are left alone.

        Args:
            legacy_format: Means nothing since transformers 5, which has one format.
            save_jinja_files: Whether the chat templates that you may edit are files or entries of the config.
            options: For `push_to_hub`: its own, and `repo_id`, which is by default the folder's name.
        """
        options = saving.check_options(options)
        if not push_to_hub and options.get("subfolder"):
            raise InputError("subfolder= applies only to a push; name the whole folder to save to")
        files = saving.save(self, save_directory, filename_prefix, save_jinja_files=save_jinja_files)
        if push_to_hub:
            repo_id = options.pop("repo_id", None) or os.path.basename(os.path.abspath(save_directory))
            self.push_to_hub(repo_id, filename_prefix=filename_prefix, save_jinja_files=save_jinja_files, **options)
        return files

    def save_vocabulary(self, save_directory: str | os.PathLike[str], filename_prefix: str | None = None) -> tuple[str]:
        """Write only the result of `get_init_kwargs()` to a folder. To save all, use `save_pretrained`."""
        return (str(saving.save_kwargs(self, save_directory, filename_prefix)),)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """Save into a model repository, in one commit.

        Args:
            options: `save_pretrained`'s; `tags` for the model card; and `token`, `private`, `revision`, `subfolder`,
                `commit_message`, `commit_description`, `create_pr` and `parent_commit`.
        """
        return saving.push(self, repo_id, options)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Self:
        """Load a saved tokenizer from a folder or a hub id.

        It takes transformers' loading options and the constructor's arguments, which replace the saved ones.
        """
        return loading.load(cls, pretrained_model_name_or_path, args, kwargs)

    def __repr__(self) -> str:
        wrapped = ", ".join(
            f"{name}={type(t).__name__}" for name, t in zip(self._wrapped.names, self._wrapped, strict=True)
        )
        recipe = f", recipe={self.recipe.name!r}" if self.recipe else ""
        return f"{type(self).__name__}({self.catalog!r}{recipe}, tokenizers=[{wrapped}])"
