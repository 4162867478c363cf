"""Which split a file belongs to, by its name or its folder's."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import TypeVar

_SPLIT = re.compile(r"(?<![a-z])(train|valid|val|dev|test|eval)(?:ing|ation|uation)?(?:set|data)?(?![a-z])")
P = TypeVar("P", bound=str | PurePath)


def split_names(paths: Sequence[str | PurePath]) -> list[str | None]:
    folders = [PurePath(path).parent.name.lower() for path in paths]
    found = [
        _SPLIT.search(PurePath(p).name.lower()) or _SPLIT.fullmatch(f) for p, f in zip(paths, folders, strict=True)
    ]
    # A word within a folder's name, as in "train_part", counts only if such words place every file and part them.
    loose = [match or _SPLIT.search(folder) for match, folder in zip(found, folders, strict=True)]
    names = [match[1] if match else None for match in loose]
    return names if all(names) and len(set(names)) > 1 else [match[1] if match else None for match in found]


def training_files(paths: Sequence[P]) -> list[P]:
    """Those called "train"; else the first that belongs to no other split; else the first."""
    named = list(zip(paths, split_names(paths), strict=True))
    unnamed = [path for path, name in named if name is None]
    return [path for path, name in named if name == "train"] or [*unnamed, *paths][:1]
