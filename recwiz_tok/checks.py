"""Checks on options, so that each kind of mistake has one message."""

from collections.abc import Collection, Iterable
from functools import cache
from numbers import Integral
from typing import Annotated, Any

import msgspec

from recwiz_tok.errors import InputError

Index = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
_fields = cache(msgspec.structs.fields)


def check_names(given: Iterable[str], allowed: Collection[str]) -> None:
    if strange := set(given) - set(allowed):
        raise InputError(f"{min(strange)}= is not an option here; choose from {', '.join(sorted(allowed))}")


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    if value not in (choices := tuple(choices)):
        raise InputError(f"{name}={value!r} is not one of {', '.join(map(str, choices))}")


def check_whole(name: str, value: Any, least: int, *, optional: bool = False) -> None:
    if not (isinstance(value, Integral) and value >= least) and not (optional and value is None):  # type: ignore[operator]
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")


class Declaration(msgspec.Struct, frozen=True, omit_defaults=True):
    """Data that is checked against its annotations when it is made, so that it can be saved and loaded again."""

    def __post_init__(self) -> None:
        for field in _fields(type(self)):
            value = getattr(self, field.name)
            try:
                checked = msgspec.convert(value.item() if hasattr(value, "item") else value, field.type)
            except msgspec.ValidationError as error:
                raise InputError(f"{type(self).__name__}({field.name}={value!r:.60}) is not valid: {error}") from None
            msgspec.structs.force_setattr(self, field.name, checked)
