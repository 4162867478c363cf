"""The part of a composite tokenizer that is simply its primary's: vocabulary, special tokens, sides and decoding."""

import copy
from collections.abc import Callable
from typing import Any

from tokenizers import AddedToken
from transformers.tokenization_utils_base import PreTrainedTokenizerBase

from recwiz_tok.checks import check_choice
from recwiz_tok.compat.transformers import BACKEND_ATTRIBUTES, CompositeBase, add_named_tokens
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.hf.call import Caller
from recwiz_tok.hf.old_calls import add_old_calls
from recwiz_tok.hf.state import TokenizerState, is_subclass
from recwiz_tok.hf.wrapped import Tokenizers, innermost, is_composite, is_entity_only
from recwiz_tok.recipes import Recipe

_FOR_ALL = ("model_max_length", "padding_side", "truncation_side", "split_special_tokens")
_FOR_PRIMARY = (
    "chat_template", "clean_up_tokenization_spaces", "model_input_names", "response_template",
    "chat_control_tokens", "sanitize_control_tokens", "add_bos_token", "add_eos_token", "src_lang", "tgt_lang",
)  # fmt: skip
_SPECIAL = (*PreTrainedTokenizerBase.SPECIAL_TOKENS_ATTRIBUTES, "extra_special_tokens", "additional_special_tokens")
_SETTABLE = {*_FOR_ALL, *_FOR_PRIMARY, *_SPECIAL, *(f"{name}_id" for name in _SPECIAL), "extra_special_tokens_ids"}


class MethodNameError(InputError, AttributeError):
    """An option has the name of a method. transformers raises an AttributeError for that."""


def _is_token_role(name: str) -> bool:
    """Whether it may name a special token of a model's own, such as `image_token`."""
    return name.endswith("_token") and name not in (*_SETTABLE, "use_auth_token")


def is_setting(name: str) -> bool:
    """Whether the constructor takes this option of transformers'."""
    return name in (*_FOR_ALL, *_FOR_PRIMARY, *_SPECIAL) or _is_token_role(name)


def _method(name: str, *, changes: bool = False) -> Callable[..., Any]:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(self.primary_for(name), name)(*args, **kwargs)
        finally:
            if changes:
                self.recwiz_state.changed()

    forward.__name__, forward.__doc__ = name, f"Call `{name}` of the first wrapped tokenizer, and give its result."
    return forward


def _attribute(name: str) -> property:
    return property(
        lambda self: getattr(self.recwiz_state.primary, name), doc=f"The first wrapped tokenizer's `{name}`."
    )


def _set(composite: Any, name: str, value: Any) -> None:
    state = composite.recwiz_state
    for tokenizer in state.wrapped if name in _FOR_ALL and state.wrapped else [state.primary]:
        (_set if is_composite(tokenizer) else setattr)(tokenizer, name, value)
    state.changed()


class Forwarding(CompositeBase):
    # Named so that it cannot clash with an attribute of a subclass.
    recwiz_state: TokenizerState
    catalog: Catalog
    recipe: Recipe | None

    def _configure(self, kwargs: dict[str, Any]) -> None:
        self.__dict__.update(
            init_kwargs={}, init_inputs=(), deprecation_warnings={}, name_or_path=kwargs.pop("name_or_path", "")
        )
        # What a subclass declared, in its body or before it called this constructor.
        declared = {name: self.__dict__.pop(name) for name in _SETTABLE & self.__dict__.keys()}
        for kind in type(self).__mro__[: type(self).__mro__.index(Forwarding)]:
            declared = {
                name: value for name in _FOR_ALL if isinstance(value := vars(kind).get(name), str | int)
            } | declared
        # A frame is built from the special tokens, so it comes after them.
        for name, value in sorted((declared | kwargs).items(), key=lambda setting: setting[0].startswith("add_")):
            if name in kwargs or is_setting(name):
                self._apply_setting(name, value)
            else:
                setattr(self, name, value)

    def _apply_setting(self, name: str, value: Any) -> None:
        if callable(getattr(type(self), name, None)):
            raise MethodNameError(f"{name}= is not an option of {type(self).__name__}; it is the name of a method")
        if not is_setting(name) or (_is_token_role(name) and not isinstance(value, str | AddedToken)):
            raise InputError(f"{name}= is not an option of {type(self).__name__} or its recipe")
        if name.endswith("_side"):
            check_choice(name, value, ("left", "right"))
        if _is_token_role(name) or (name in _SPECIAL and isinstance(value, dict)):
            add_named_tokens(innermost(self.primary_for(name)), value if isinstance(value, dict) else {name: value})
        elif name in _SPECIAL and self._wrapped and value is not None:
            self.add_special_tokens({name: value})
        else:
            _set(self, name, value)

    @property
    def tokenizers(self) -> Tokenizers:
        """The wrapped tokenizers, by position or name. A change to one shows in the next call."""
        self.recwiz_state.is_shared = True
        return self._wrapped

    @property
    def _wrapped(self) -> Tokenizers:
        return self.recwiz_state.wrapped

    def _caller(self) -> Caller:
        return self.recwiz_state.caller(self)

    def primary_for(self, use: str) -> Any:
        """The first wrapped tokenizer, which `use` needs."""
        if not self._wrapped:
            raise InputError(f"{use} needs a wrapped tokenizer; pass tokenizers=")
        return self._wrapped[0]

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__:
            # A subclass's constructor set it before it called this one's, and a property hides it.
            return self.__dict__[name]
        if name.startswith("__") or "recwiz_state" not in self.__dict__:
            raise AttributeError(f"{type(self).__name__} has no attribute {name}")
        self.recwiz_state.is_shared |= name in BACKEND_ATTRIBUTES
        if not self._wrapped and name.endswith("_token_id"):
            return None
        return getattr(self.recwiz_state.primary, name)

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        if "recwiz_state" not in state:
            # A subclass's constructor, before it calls this one's.
            state[name] = value
            return
        if self._is_another_streams(name, value):
            state[name] = value
        elif name in _SETTABLE:
            state.pop(name, None)
            state.pop(f"{name}_id", None)
            setattr(self.recwiz_state.primary, name, value)
        elif name == "tokenizers":
            self._wrap(Tokenizers.copied(value))
        elif name == "pad_entity_id":
            state["catalog"] = self.catalog.replace(pad_id=value)
        elif name in ("entity2id", "id2entity"):
            if value != getattr(self.catalog, name):
                old = self.catalog
                chosen = None if old.pad_id == old.ids.max(initial=-1) + 1 else old.pad_id
                state["catalog"] = Catalog.from_tables(**{name: value}, pad_id=chosen)
        else:
            object.__setattr__(self, name, value)
        self.recwiz_state.changed()

    def _is_another_streams(self, name: str, value: Any) -> bool:
        """Whether a subclass notes a later tokenizer's first or last id, which means another token to the primary."""
        if name not in ("bos_token_id", "eos_token_id") or value is None or not is_subclass(self):
            return False
        ids = [getattr(tokenizer, name) for tokenizer in self._wrapped]
        return value in ids[1:] and ids[0] != value

    def _wrap(self, tokenizers: Tokenizers) -> None:
        if is_subclass(self):
            add_old_calls(tokenizers)
        self.recwiz_state.wrapped = tokenizers

    def __copy__(self) -> Any:
        # Both hold the same wrapped tokenizers, so each must watch for the other's changes.
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, recwiz_state=copy.copy(self.recwiz_state))
        self.recwiz_state.is_shared = other.recwiz_state.is_shared = True
        return other

    def __len__(self) -> int:
        return len(self._wrapped[0]) if self._wrapped else len(self.catalog)

    def get_vocab(self) -> dict[str, int]:
        """Give the first wrapped tokenizer's mapping of tokens to ids, or `entity2id` if none is wrapped."""
        return self._wrapped[0].get_vocab() if self._wrapped else dict(self.catalog.entity2id)

    @property
    def is_fast(self) -> bool:
        """Whether tokenizers are wrapped and all are fast, so that `word_ids()` and the like work."""
        with_tokens = [tokenizer for tokenizer in self._wrapped if not is_entity_only(tokenizer)]
        return bool(with_tokens) and all(getattr(tokenizer, "is_fast", False) for tokenizer in with_tokens)

    padding_side = _attribute("padding_side")
    truncation_side = _attribute("truncation_side")
    special_tokens_map = _attribute("special_tokens_map")
    all_special_tokens = _attribute("all_special_tokens")
    all_special_ids = _attribute("all_special_ids")
    added_tokens_decoder = _attribute("added_tokens_decoder")

    decode = _method("decode")
    batch_decode = _method("batch_decode")
    convert_ids_to_tokens = _method("convert_ids_to_tokens")
    convert_tokens_to_ids = _method("convert_tokens_to_ids")
    convert_tokens_to_string = _method("convert_tokens_to_string")
    get_special_tokens_mask = _method("get_special_tokens_mask")
    num_special_tokens_to_add = _method("num_special_tokens_to_add")
    add_tokens = _method("add_tokens", changes=True)
    add_special_tokens = _method("add_special_tokens", changes=True)
