"""What the tools read: texts from any collection, and small files held whole."""

import json
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.limits import MAX_DOCUMENT_BYTES

# Every id below the largest takes memory, whether or not it has a token.
MAX_TOKEN_ID = 10_000_000


def texts_of(dataset: Any, data_keys: Sequence[str] = ("text",)) -> Iterator[str]:
    """The strings of a `Corpus`, of an iterable of strings, or under `data_keys` in an iterable of records."""
    if isinstance(dataset, str | bytes | PathLike | Mapping):
        raise InputError(
            f"expected a Corpus or an iterable of strings or records, not one {type(dataset).__name__}; "
            "read a file first, and choose one split of a data set"
        )
    keys = [data_keys] if isinstance(data_keys, str) else data_keys
    for row, record in enumerate(getattr(dataset, "texts", dataset)):
        if isinstance(record, str):
            yield record
        elif isinstance(record, Mapping):
            for key in keys:
                yield from _strings_under(record, key, row)
        else:
            raise InputError(f"row {row} is {type(record).__name__}, not a string or a record")


def _strings_under(record: Mapping[str, Any], key: str, row: int) -> Iterator[str]:
    if key not in record:
        raise InputError(f"row {row} has no {key!r}; its keys are {', '.join(map(repr, record))}")
    for value in record[key] if isinstance(record[key], list | tuple) else [record[key]]:
        if isinstance(value, str):
            yield value
        elif value is not None:
            raise InputError(f"{key!r} of row {row} holds {type(value).__name__}, not text")


def read_whole(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise InputError(f"{path} is larger than {MAX_DOCUMENT_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_json_object(path: Path) -> dict[str, Any]:
    content = read_whole(path)
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise InputError(f"{path} holds a JSON {type(value).__name__}, not an object")
    return value
