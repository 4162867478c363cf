"""Which split a file belongs to, by its name or its folder's."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import PurePath
from typing import TypeVar

_WORD = r"(train|valid|val|dev|test|eval)(?:ing|ation|uation)?(?:set|data)?"
_SPLIT = re.compile(rf"(?<![a-z]){_WORD}(?![a-z])")
# A name that says nothing but its split, such as "test_data", "split=test" or "test-00000-of-00002.parquet".
_FILLER = r"(?:[\W\d_]|data|set|split|part|of)*"
_ONLY_A_SPLIT = re.compile(rf"{_FILLER}{_WORD}{_FILLER}")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
P = TypeVar("P", bound=str | PurePath)


def _words(name: str) -> set[str]:
    return set(_SPLIT.findall(_HUMP.sub("_", name).lower()))


def _plain_words(name: str) -> set[str]:
    return {match[1]} if (match := _ONLY_A_SPLIT.fullmatch(name.lower())) else set()


def possible_splits(paths: Sequence[str | PurePath]) -> list[set[str]]:
    """The splits that each file's path speaks for: none, one, or several that contradict each other.

    A folder outweighs a word in a file's name, as in test/bullet_train.txt.
    """
    folders = _own_folders(paths)
    # A word within a folder's name, as in "train_part", decides only if such words place every file and part them.
    words = [frozenset().union(*map(_words, names)) for names in folders]
    read_folder = _words if all(words) and len(set(words)) > 1 else _plain_words
    return [_splits_of(PurePath(path).name, names, read_folder) for path, names in zip(paths, folders, strict=True)]


def _own_folders(paths: Sequence[str | PurePath]) -> list[Sequence[str]]:
    """Each file's folders, below the one that holds all of the files."""
    folders = [PurePath(os.path.abspath(path)).parent.parts for path in paths]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    # That one counts for the files directly in it, unless each file names its own split, as in ~/dev/train.csv.
    if all(_words(PurePath(path).name) for path in paths):
        return [names[shared:] for names in folders]
    return [names[shared:] or [PurePath(path).parent.name] for path, names in zip(paths, folders, strict=True)]


def _splits_of(name: str, folders: Sequence[str], read_folder: Callable[[str], set[str]]) -> set[str]:
    in_folders, plain = set().union(*map(read_folder, folders)), _plain_words(name.partition(".")[0])
    if folders and read_folder(folders[-1]):
        return in_folders | plain
    if plain or not _words(name):
        return in_folders | _words(name)
    # A mere word in the name is in doubt beside any other word on the path.
    return _words(name).union(*map(_words, folders))


def split_names(paths: Sequence[str | PurePath]) -> list[str | None]:
    """Each file's split, or None if its path names none or several."""
    return [min(names) if len(names) == 1 else None for names in possible_splits(paths)]


def training_files(paths: Sequence[P]) -> list[P]:
    """Those called "train"; else the first that belongs to no other split; else the first."""
    named = list(zip(paths, split_names(paths), strict=True))
    unnamed = [path for path, name in named if name is None]
    return [path for path, name in named if name == "train"] or [*unnamed, *paths][:1]
