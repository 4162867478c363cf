"""The table of formats, and how to add one from outside."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from recwiz_tok.errors import InputError


class OwnFormat(NamedTuple):
    detect: Callable[[Path], bool]
    read: Callable[[Path], Iterable[Any]]


# By name: a user's own format, or a built-in one's function from a `Sample` to the layout that reads it, if any.
FORMATS: dict[str, OwnFormat | Callable[[Any], Any]] = {}


def register_format(name: str, *, detect: Callable[[Path], bool], read: Callable[[Path], Iterable[Any]]) -> None:
    """Teach `read_corpus` and the commands a file format. It is tried before the built-in ones.

    Args:
        detect: Whether a file is in this format.
        read: The file's dialogues, as records in any form that `read_corpus` takes, such as `{"messages": [...]}`.
    """
    if not isinstance(FORMATS.get(name), OwnFormat | None):
        raise InputError(f"{name!r} is a built-in format; give yours another name")
    FORMATS[name] = OwnFormat(detect, read)


def own_format(path: Path, name: str | None) -> OwnFormat | None:
    """The registered format of this name or, with no name, the first that claims the file."""
    own = {key: entry for key, entry in FORMATS.items() if isinstance(entry, OwnFormat)}
    return own.get(name) if name else next((entry for entry in own.values() if entry.detect(path)), None)
