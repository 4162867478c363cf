"""The methods that a subclass may override, and the stage that each one replaces."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import getattr_static, signature
from typing import Any

from transformers.tokenization_utils_base import PreTrainedTokenizerBase

from recwiz_tok.compat.transformers import LateEncoding
from recwiz_tok.data.markup import BOS, CLOSE, EOS, OPEN, SEP
from recwiz_tok.encoding.engine import Overrides
from recwiz_tok.encoding.stream import key_prefix, marker_texts
from recwiz_tok.errors import InputError
from recwiz_tok.hf import own_patterns
from recwiz_tok.hf.wrapped import is_composite, wrapped_in

# transformers' own order, for callers that pass options by position.
POSITIONAL = list(signature(PreTrainedTokenizerBase.__call__).parameters)[3:]
TEXT_HOOKS = {"preprocess", "process_entities"}
MARKER_HOOKS = {"replace_special_tokens", "replace_sep_token", "replace_bos_token", "replace_eos_token"}
RESULT_HOOKS = {"encodes", "mergeEncoding"}
_PATTERNS = ("entity_pattern", "pattern_bos_token", "pattern_sep_token", "pattern_eos_token")


class StreamEncoding(LateEncoding):
    """One wrapped tokenizer's result, which knows what its keys become in a flat merge."""

    key_prefix = ""


class Hooks:
    """An override takes effect in every entry point."""

    recwiz_state: Any
    # Other patterns are read as well as the usual tags and markers. An entity's name is its pattern's first group.
    entity_pattern = re.compile(f"{OPEN}(.*?){CLOSE}", re.DOTALL)
    pattern_bos_token = re.compile(BOS)
    pattern_sep_token = re.compile(SEP)
    pattern_eos_token = re.compile(EOS)

    def encode_plus(self, text: Any, text_pair: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Encode one text or pair, with a call's options. An override also changes calls on one text."""
        caller = self.recwiz_state.caller(self)
        return caller.in_any_form(
            caller.encode, text, text_pair, dict(zip(POSITIONAL[2:], args, strict=False)) | kwargs
        )

    def batch_encode_plus(self, batch_text_or_text_pairs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        """Encode a list of texts or pairs, with a call's options. An override also changes calls on a list."""
        if isinstance(batch_text_or_text_pairs, str):
            raise InputError("batch_encode_plus takes a list of texts; for one, use encode_plus")
        return Hooks.encode_plus(self, batch_text_or_text_pairs, None, *args, **kwargs)

    def preprocess(self, text: str) -> str:
        """Give the text to encode in place of `text`. Override it to edit texts before their tags are read."""
        return text

    def process_entities(self, text: str) -> tuple[str, list[int]]:
        """Take a tagged text, and give the text without its tags and the ids of its entities."""
        engine = self.recwiz_state.caller(self).engine
        text = engine.guard.escaped(text)
        if _has_own(self, "entity_pattern"):
            text = own_patterns.with_tags(text, self.entity_pattern)
        return engine.tags.parse_one(text, "the text")

    def replace_special_tokens(self, text: str) -> list[str]:
        """The text for each wrapped tokenizer. A wrapped `BaseTokenizer` replaces the markers itself."""
        bos, sep, eos = self.replace_bos_token, self.replace_sep_token, self.replace_eos_token
        return [text if is_composite(t) else eos(sep(bos(text, t), t), t) for t in wrapped_in(self)]

    def replace_bos_token(self, text: str, tokenizer: Any) -> str:
        """Give `text` with each `<bos>` replaced by the cls token of `tokenizer`, or removed if it has none."""
        return _with_marker(text, BOS, self.pattern_bos_token, tokenizer)

    def replace_sep_token(self, text: str, tokenizer: Any) -> str:
        """Give `text` with each `<sep>` replaced by the sep token of `tokenizer`, else its eos, else a newline."""
        return _with_marker(text, SEP, self.pattern_sep_token, tokenizer)

    def replace_eos_token(self, text: str, tokenizer: Any) -> str:
        """Give `text` with each `<eos>` replaced by the eos token of `tokenizer`, or by a space if it has none."""
        return _with_marker(text, EOS, self.pattern_eos_token, tokenizer)

    def encodes(
        self, encode_funcs: Sequence[Callable[..., Any]], texts: Sequence[Any], *args: Any, **kwargs: Any
    ) -> list[Any]:
        """Call each of `encode_funcs` on the matching entry of `texts`, and give the list of encodings."""
        return [encode(text, *args, **kwargs) for encode, text in zip(encode_funcs, texts, strict=True)]

    @staticmethod
    def mergeEncoding(encodings: Sequence[Mapping[str, Any]]) -> Any:
        """Merge the wrapped tokenizers' encodings into one, with each tokenizer's keys under its prefix."""
        data = {}
        for number, encoding in enumerate(encodings):
            prefix = getattr(encoding, "key_prefix", key_prefix((), number))
            for key, value in encoding.items():
                if prefix + key in data:
                    raise InputError(f"two tokenizers both give {prefix + key!r}; give them other names")
                data[prefix + key] = value
        merged = LateEncoding(data)
        merged.align_like(encodings[0] if encodings else None)
        return merged


def _with_marker(text: str, marker: str, pattern: own_patterns.Pattern, tokenizer: Any) -> str:
    text = own_patterns.with_marker(text, pattern, marker)
    return text.replace(marker, marker_texts(tokenizer.special_tokens_map)[marker])


def _has_own(owner: Hooks, pattern_name: str) -> bool:
    return own_patterns.differ(getattr(owner, pattern_name), getattr(Hooks, pattern_name))


def _overridden(owner: Hooks, names: set[str]) -> set[str]:
    return {name for name in names if getattr_static(owner, name) is not getattr_static(Hooks, name)}


def own_entry_points(owner: Hooks) -> set[str]:
    return _overridden(owner, {"encode_plus", "batch_encode_plus"})


def _preprocess_and_tag(owner: Hooks, text: str) -> str:
    guard = owner.recwiz_state.caller(owner).engine.guard
    return own_patterns.with_tags(guard.escaped(owner.preprocess(text)), owner.entity_pattern)


def overrides_of(owner: Hooks) -> tuple[set[str], Overrides]:
    """The names of the hooks that it overrides, and those that replace a stage of the engine."""
    names = _overridden(owner, TEXT_HOOKS | MARKER_HOOKS | RESULT_HOOKS)
    patterns = [name for name in _PATTERNS if _has_own(owner, name)]
    names |= {name.replace("pattern", "replace") for name in patterns} & MARKER_HOOKS
    preprocess: Any = owner.preprocess if "preprocess" in names else None
    if "entity_pattern" in patterns and "process_entities" not in names:
        # Made tags beforehand, such mentions have spans, and a recipe can write them in its style.
        names, preprocess = names | {"preprocess"}, partial(_preprocess_and_tag, owner)
    return names, Overrides(
        preprocess,
        owner.process_entities if "process_entities" in names else None,
        owner.replace_special_tokens if names & MARKER_HOOKS else None,
        "".join(sorted({opener for name in patterns for opener in own_patterns.openers(getattr(owner, name))})),
    )
