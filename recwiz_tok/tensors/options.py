"""Padding and truncation options, with transformers' meanings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from recwiz_tok.checks import check_choice, check_whole
from recwiz_tok.errors import InputError
from recwiz_tok.tensors.outputs import Output

_CHOICES: dict[str, tuple[Any, ...]] = {
    "padding": (False, True, "longest", "max_length", "do_not_pad"),
    "truncation": (None, False, True, "longest_first", "only_first", "only_second", "do_not_truncate"),
    "padding_side": (None, "left", "right"),
}


@dataclass(frozen=True)
class Options:
    """The options that calls and `prepare` share."""

    add_special_tokens: bool = True
    padding: bool | str = False
    truncation: bool | str | None = None
    max_length: int | Mapping[str, int] | None = None
    pad_to_multiple_of: int | None = None
    padding_side: str | None = None
    return_token_type_ids: bool | None = None
    return_attention_mask: bool | None = None
    max_entities: int | None = None
    return_entity_spans: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        check_whole("max_entities", self.max_entities, 0, optional=True)
        check_whole("pad_to_multiple_of", self.pad_to_multiple_of, 1, optional=True)
        for length in self.max_length.values() if isinstance(self.max_length, Mapping) else [self.max_length]:
            check_whole("max_length", length, 1, optional=True)

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in fields(cls)}

    @property
    def pads(self) -> bool:
        return self.padding not in (False, "do_not_pad")

    def check_names(self, streams: Sequence[str]) -> None:
        if isinstance(self.max_length, Mapping) and (strange := set(self.max_length) - set(streams)):
            raise InputError(f"max_length names {strange.pop()!r}, but the tokenizers are {', '.join(streams)}")

    def length_for(self, name: str) -> int | None:
        return self.max_length.get(name) if isinstance(self.max_length, Mapping) else self.max_length

    def entity_output(self, pad_id: int) -> Output:
        return Output("entities", pad=pad_id, width=(self.max_entities or 0) if self.padding == "max_length" else 0)
