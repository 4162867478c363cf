"""The methods that a subclass may override, and the stage that each one replaces."""

from collections.abc import Callable, Mapping, Sequence
from inspect import getattr_static
from typing import Any

from transformers.tokenization_utils_base import BatchEncoding

from recwiz_tok.data.markup import BOS, EOS, SEP
from recwiz_tok.encoding.engine import Overrides
from recwiz_tok.encoding.stream import key_prefix, marker_texts
from recwiz_tok.errors import InputError
from recwiz_tok.hf.wrapped import is_composite, wrapped_in

TEXT_HOOKS = {"preprocess", "process_entities"}
MARKER_HOOKS = {"replace_special_tokens", "replace_sep_token", "replace_bos_token", "replace_eos_token"}
RESULT_HOOKS = {"encodes", "mergeEncoding"}


class StreamEncoding(BatchEncoding):
    """One wrapped tokenizer's result, which knows what its keys become in a flat merge."""

    key_prefix = ""


class Hooks:
    """An override takes effect in every entry point."""

    recwiz_state: Any

    def preprocess(self, text: str) -> str:
        return text

    def process_entities(self, text: str) -> tuple[str, list[int]]:
        """The text without tags, and the ids of its entities."""
        engine = self.recwiz_state.caller(self).engine
        return engine.tags.parse_one(engine.guard.escaped(text), "the text")

    def replace_special_tokens(self, text: str) -> list[str]:
        """The text for each wrapped tokenizer. A wrapped `BaseTokenizer` replaces the markers itself."""
        bos, sep, eos = self.replace_bos_token, self.replace_sep_token, self.replace_eos_token
        return [text if is_composite(t) else eos(sep(bos(text, t), t), t) for t in wrapped_in(self)]

    def replace_bos_token(self, text: str, tokenizer: Any) -> str:
        return text.replace(BOS, marker_texts(tokenizer.special_tokens_map)[BOS])

    def replace_sep_token(self, text: str, tokenizer: Any) -> str:
        return text.replace(SEP, marker_texts(tokenizer.special_tokens_map)[SEP])

    def replace_eos_token(self, text: str, tokenizer: Any) -> str:
        return text.replace(EOS, marker_texts(tokenizer.special_tokens_map)[EOS])

    def encodes(
        self, encode_funcs: Sequence[Callable[..., Any]], texts: Sequence[Any], *args: Any, **kwargs: Any
    ) -> list[Any]:
        """Call each tokenizer's function on its text or texts."""
        return [encode(text, *args, **kwargs) for encode, text in zip(encode_funcs, texts, strict=True)]

    @staticmethod
    def mergeEncoding(encodings: Sequence[Mapping[str, Any]]) -> Any:
        """One encoding with every tokenizer's keys, each under its prefix."""
        data = {}
        for number, encoding in enumerate(encodings):
            prefix = getattr(encoding, "key_prefix", key_prefix((), number))
            for key, value in encoding.items():
                if prefix + key in data:
                    raise InputError(f"two tokenizers both give {prefix + key!r}; give them other names")
                data[prefix + key] = value
        return BatchEncoding(data, getattr(encodings[0], "encodings", None) if encodings else None)


def overrides_of(owner: Hooks) -> tuple[set[str], Overrides]:
    """The names of the hooks that it overrides, and those that replace a stage of the engine."""
    hooks = TEXT_HOOKS | MARKER_HOOKS | RESULT_HOOKS
    names = {name for name in hooks if getattr_static(owner, name) is not getattr_static(Hooks, name)}
    return names, Overrides(
        owner.preprocess if "preprocess" in names else None,
        owner.process_entities if "process_entities" in names else None,
        owner.replace_special_tokens if names & MARKER_HOOKS else None,
    )
