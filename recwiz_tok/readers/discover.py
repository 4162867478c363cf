"""Files, folders and globs, as the dialogue files that they hold. What is passed over is counted."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from recwiz_tok.errors import InputError
from recwiz_tok.files.json_values import JSON_SUFFIXES
from recwiz_tok.files.text import suffix_of
from recwiz_tok.readers.options import ReadOptions
from recwiz_tok.readers.registry import own_format
from recwiz_tok.readers.side_files import is_side_file

# The last four cannot be read, but may well hold dialogues, so they are reported and not passed over.
_DATA_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".zst", ".bz2", ".xz")
# Whole names, so that license-questions.csv is none of them: documents, and what other programs leave in a folder.
_NEVER_DATA = re.compile(
    r"(readme|licen[cs]e|notice|changelog)(([._-][a-z]{2})?[.](txt|rst|md))?|dataset_(infos?|dict)[.]json|(~\$|[.]_|[.]~lock[.]).*"
    r"|[.](git[a-z]*|ds_store)|_success|thumbs[.]db|desktop[.]ini|.*[.]crc",
    re.IGNORECASE,
)
_NAMES_SHOWN = 3

PathLike = str | os.PathLike[str]


class Sources(NamedTuple):
    """The dialogue files, and the other files that a folder or a glob held."""

    files: list[Path]
    passed_over: list[Path]

    @property
    def notes(self) -> Counter[str]:
        """For a corpus's `notes`."""
        names = [path.name for path in self.passed_over]
        shown = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if names[_NAMES_SHOWN:] else "")
        return +Counter({f"files passed over ({shown}); to read one as dialogues, give it by name": len(names)})


def expand_sources(paths: PathLike | Iterable[PathLike], options: ReadOptions | None = None) -> list[Path]:
    """Each file once, in the order given, with the files of a folder or glob sorted by path.

    A folder or glob passes over catalogues, graphs, READMEs and hidden files. A file given by name never is.
    """
    return find_sources(paths, options).files


def find_sources(paths: PathLike | Iterable[PathLike], options: ReadOptions | None = None) -> Sources:
    """As `expand_sources`, with the files that were passed over."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return joined_sources([_expand(os.fspath(path), options or ReadOptions()) for path in given])


def joined_sources(parts: Iterable[Sources]) -> Sources:
    files: dict[Path, Path] = {}
    others: dict[Path, Path] = {}
    for part in parts:
        for paths, distinct in zip(part, (files, others), strict=True):
            for path in paths:
                distinct.setdefault(Path(os.path.realpath(path)), path)
    return Sources(list(files.values()), [path for real, path in others.items() if real not in files])


def _expand(given: str, options: ReadOptions) -> Sources:
    path = Path(os.path.expanduser(given))
    if not given or "\0" in given or not (os.path.exists(path) or glob.escape(given) != given):
        raise InputError(f"{given[:200]!r} does not exist")
    if os.path.exists(path) and not path.is_dir():
        return Sources([path], [])
    matches = [path] if os.path.isdir(path) else list(map(Path, glob.glob(str(path), recursive=True)))
    matched = {match for match in matches if not match.is_dir()}
    found = matched.union(*map(_files_under, filter(Path.is_dir, matches)))

    def is_dialogues(file: Path) -> bool:
        suffix = suffix_of(file)
        if file.name.startswith(".") or suffix == ".md":
            return False
        if suffix in _DATA_SUFFIXES or file in matched:
            return bool(own_format(file, options.format)) or not is_side_file(file, options)
        return bool(own_format(file, None))

    verdicts = {file: is_dialogues(file) for file in sorted(found) if not _NEVER_DATA.fullmatch(file.name)}
    files, others = ([file for file in verdicts if verdicts[file] is wanted] for wanted in (True, False))
    if not files:
        hint = f"; to see why {others[0].name} is not one, give it by name" if others else ""
        raise InputError(f"{given} holds no dialogue files{hint}")
    return Sources(files, others)


def _files_under(folder: Path) -> Iterator[Path]:
    """At every depth. Hidden folders belong to other programs, such as git."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        # A link may lead back to a folder above it.
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        yield from (Path(parent, name) for name in names)
