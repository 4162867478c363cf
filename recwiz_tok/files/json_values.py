"""JSON with bounded nesting, and errors that give the line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.files import limits
from recwiz_tok.files.text import count_line_ends, wrong_encoding

# What decoding raises on bad input. ValueError covers InputError and UnicodeError.
BAD_JSON = (msgspec.MsgspecError, ValueError, RecursionError, OverflowError)

LINES_SUFFIXES = (".jsonl", ".ndjson")
JSON_SUFFIXES = (".json", *LINES_SUFFIXES)

_BYTE_POSITION = re.compile(r" \(byte (\d+)\)")
_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = 2**20
_OPENING = re.compile(rb'\s*(\{\s*["}]|\[\s*([\[\]{"]|\d+\s*[,\]]))')


def looks_like_json(head: bytes) -> bool:
    """Stricter than a look at the first character, since a list of titles may begin with "[REC]"."""
    return bool(_OPENING.match(head))


def _too_deep() -> str:
    return f"JSON is nested deeper than the limit of {limits.MAX_JSON_DEPTH} levels"


def check_depth(data: bytes) -> None:
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _STRUCTURE)
    depth = quoted = 0
    for start in range(0, len(marks), _STEP):
        codes = np.frombuffer(marks[start : start + _STEP], np.uint8)
        quotes = codes == ord('"')
        inside = (np.cumsum(quotes) + quoted) % 2
        depths = depth + np.cumsum(np.where(codes | 0x20 == ord("{"), 1, -1) * (~quotes & (inside == 0)))
        if depths.max() > limits.MAX_JSON_DEPTH:
            raise InputError(_too_deep())
        depth, quoted = depths[-1], inside[-1]


def check_depths(records: Sequence[bytes]) -> None:
    """`check_depth` for each record. Few have enough brackets to need it, and one pass finds those."""
    openers = np.flatnonzero(np.frombuffer(b"".join(records), np.uint8) | 0x20 == ord("{"))
    ends = np.cumsum(np.fromiter(map(len, records), np.int64, len(records)))
    for index in np.flatnonzero(np.diff(np.searchsorted(openers, ends), prepend=0) > limits.MAX_JSON_DEPTH):
        check_depth(records[int(index)])


def cause_of(error: BaseException) -> str:
    """One of `BAD_JSON` in the user's terms."""
    if isinstance(error, UnicodeDecodeError) or str(error).startswith("Invalid UTF-8"):
        return wrong_encoding()
    if isinstance(error, RecursionError):
        return _too_deep()
    return str(error).replace("Input data was truncated", "the JSON ends too early")[:400]


def parse_json(data: bytes, path: Path | str, kind: Any = Any) -> Any:
    """A whole document."""
    try:
        check_depth(data)
        return msgspec.json.decode(data, type=kind)
    except BAD_JSON as error:
        cause, place = cause_of(error), ""
        if position := _BYTE_POSITION.search(cause):
            cause, place = cause.replace(position[0], ""), f", line {count_line_ends(data[: int(position[1])]) + 1}"
        raise InputError(f"{path}{place}: {cause}") from None


def array_elements(document: bytes, path: Path) -> Iterator[tuple[int, bytes, float]]:
    """Each element of a JSON array, still encoded, with its line and the share of the document before it."""
    line, start, end = 1, 0, document.index(b"[") + 1
    for element in map(bytes, parse_json(document, path, list[msgspec.Raw])):
        found = document.index(element, end)
        line, start, end = line + count_line_ends(document[start:found]), found, found + len(element)
        yield line, element, end / len(document)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise InputError(f"a value of type {type(value).__name__} cannot be stored as JSON")


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def to_json(value: Any) -> bytes:
    """Compact JSON. NumPy values become plain ones, and NaN becomes null."""
    try:
        return _ENCODER.encode(value)
    except (*BAD_JSON, TypeError) as error:
        raise InputError(cause_of(error)) from None
