"""What the tools read: texts from any collection, and small files held whole."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.files.json_values import parse_json
from recwiz_tok.files.limits import MAX_DOCUMENT_BYTES
from recwiz_tok.files.text import reading

# Every id below the largest takes memory, whether or not it has a token.
MAX_TOKEN_ID = 10_000_000


def texts_of(dataset: Any, data_keys: Sequence[str] = ("text",)) -> Iterator[str]:
    """The strings of a `Corpus`, of an iterable of strings, or under `data_keys` in an iterable of records."""
    if isinstance(dataset, str | bytes | PathLike | Mapping):
        raise InputError(
            f"expected a Corpus or an iterable of strings or records, not one {type(dataset).__name__}; "
            "read a file first, and choose one split of a data set"
        )
    if hasattr(dataset, "iloc") and hasattr(dataset, "columns"):
        raise InputError("iterating over a DataFrame gives its column names; pass one column")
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
    values = record[key] if isinstance(record[key], list | tuple) else [record[key]]
    # A missing value is an empty text, so that a reader that stops by count sees every record go by.
    for value in values or [None]:
        if not isinstance(value, str | None):
            raise InputError(f"{key!r} of row {row} holds {type(value).__name__}, not text")
        yield value or ""


def read_whole(path: Path) -> bytes:
    with reading(path) as file:
        check_size(path, path.stat().st_size)
        return file.read()


def check_size(location: str | Path, size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{location} is over the limit of {MAX_DOCUMENT_BYTES:,} bytes, so it is no vocabulary")


def read_json_object(path: Path) -> dict[str, Any]:
    return parse_json(read_whole(path), path, dict[str, Any])
