"""Lists that were printed into a cell: by JSON, Python, pandas, NumPy, R or PostgreSQL."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from recwiz_tok.errors import InputError
from recwiz_tok.files.json_values import BAD_JSON

_EMPTY = ("()", "set()", "character(0)", "list()")
_CALLED = re.compile(r"(?:array|frozenset|list)\(([\[{].*[\]}])(?:,\s*dtype=[^()]*)?\)|c(\(.*\))", re.DOTALL)
_CLOSING = {"[": "]", "(": ")", "{": "}"}
# A title may begin with a bracket, as "(500) Days of Summer" does, but not with any of these.
_OPENS_A_LIST = re.compile(r"""[\[({]\s*+(?:[ub]?['"]|np\.|[\[{])|\(\s*+\d++(?:\.\d++)?,[\d\s,.]*+\)$""")
_QUOTED = r"""[ub]?(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_NUMBER = r"-?\d++(?:\.\d*+)?(?:[eE][+-]?\d++)?"
_NOTHING = "None|null|NULL|nan|NaN|<NA>|NA"
# NumPy puts only spaces between values, and since version 2 it names their type.
_VALUE = re.compile(rf"(?:np\.\w++\()?(?:({_QUOTED})|({_NUMBER})|{_NOTHING})\)?(?:\s*+,\s*+|\s++|$)", re.DOTALL)
_POSTGRES_VALUE = re.compile(r"""(?:("(?:[^"\\]|\\.)*+")|NULL|([^\s,"'{}][^,"{}]*+))(?:,|$)""", re.DOTALL)
_MAX_PRINTED = 2**20
_JSON_LIST = msgspec.json.Decoder(list[str | int | float | None])


def written_list(text: str, *, may_be_a_name: bool = False) -> list[Any] | None:
    """The values of a printed list, or None if the text is not one. A list that cannot be read is refused.

    With `may_be_a_name`, words in brackets with no comma, such as "[REC]", are not a list.
    """
    if text in _EMPTY:
        return []
    called = _CALLED.fullmatch(text)
    listed = called[1] or called[2] if called else text
    if listed[:1] not in _CLOSING:
        return None
    with suppress(*BAD_JSON):
        return _JSON_LIST.decode(listed)
    opens, closed = bool(called or _OPENS_A_LIST.match(listed)), listed.endswith(_CLOSING[listed[0]])
    inside = listed[1:-1].strip()
    if not opens and (not closed or listed[0] == "(" or listed[-1] in inside):
        return None
    for pattern in (_VALUE, _POSTGRES_VALUE) if listed[0] == "{" else (_VALUE,):
        if closed and (values := _values(inside, pattern)) is not None:
            return values
    if may_be_a_name and not opens and "," not in inside and "..." not in inside:
        return None
    raise InputError(
        f'{text[:60]!r} begins like a list of names but is not a whole one; write it as ["one name", "another"]'
    )


def printed_records(text: str) -> list[Any] | None:
    """A list of dictionaries as Python prints it, or as NumPy does, with a line end and no comma between two."""
    import ast

    # The parser needs far more memory than the text.
    if len(text) > _MAX_PRINTED:
        return None
    try:
        return ast.literal_eval(re.sub(r"}\r?\n {", "}, {", text))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None


def _values(inside: str, pattern: re.Pattern[str]) -> list[Any] | None:
    import ast

    values, place = [], 0
    while place < len(inside):
        if not (match := pattern.match(inside, place)):
            return None
        quoted, bare, place = *match.groups(), match.end()
        if quoted and "\\" in quoted:
            try:
                value = ast.literal_eval(quoted)
                values.append(value.decode() if isinstance(value, bytes) else value)
            except (SyntaxError, ValueError):
                return None
        elif quoted:
            values.append(quoted.lstrip("ub")[1:-1])
        elif bare:
            values.append(bare.removesuffix(".0").removesuffix(".") if pattern is _VALUE else bare)
    return values
