"""Files, folders and globs, as the dialogue files that they hold."""

import glob
import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from recwiz_tok.data.catalog_files import CATALOG_COLUMNS
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import Wanted, find_columns
from recwiz_tok.files.json_values import JSON_SUFFIXES, looks_like_json, parse_json
from recwiz_tok.files.tables import binary_kind, open_table
from recwiz_tok.files.text import read_document, read_head, suffix_of
from recwiz_tok.readers.formats.tagged import is_tagged
from recwiz_tok.readers.options import ReadOptions
from recwiz_tok.readers.registry import own_format

# The last four cannot be read, but may well hold dialogues, so they are reported and not passed over.
_DATA_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".zst", ".bz2", ".xz")
_NOT_DATA = re.compile(r"[.]|~\$|__|(readme|licen[cs]e|notice|changelog|dataset_infos?)\b", re.IGNORECASE)
_JSON_KEY = re.compile(r'"([^"\\]{1,40})"\s*:')
_SIDE_COLUMNS = {**CATALOG_COLUMNS, "relation": ("relation", "predicate")}

PathLike = str | os.PathLike[str]


def expand_sources(paths: PathLike | Iterable[PathLike], options: ReadOptions | None = None) -> list[Path]:
    """Each file once, in the order given, with the files of a folder or glob sorted by path.

    A folder or glob passes over catalogues, graphs, READMEs and hidden files. A file given by name never is.
    """
    files: dict[Path, Path] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for path in _expand(os.fspath(given), options or ReadOptions()):
            files.setdefault(path.resolve(), path)
    return list(files.values())


def _expand(given: str, options: ReadOptions) -> list[Path]:
    path = Path(os.path.expanduser(given))
    if not given or "\0" in given or not (os.path.exists(path) or glob.escape(given) != given):
        raise InputError(f"{given[:200]!r} does not exist")
    if os.path.exists(path) and not path.is_dir():
        return [path]
    matches = [path] if os.path.isdir(path) else list(map(Path, glob.glob(str(path), recursive=True)))
    found = {match for match in matches if not match.is_dir() and suffix_of(match) != ".md"}
    for folder in filter(Path.is_dir, matches):
        for name in glob.glob("**", root_dir=folder, recursive=True):
            file = folder / name
            if file.is_dir() or "__MACOSX" in file.parts:
                continue
            if suffix_of(file) in _DATA_SUFFIXES or own_format(file, None):
                found.add(file)
    candidates = sorted(file for file in found if not _NOT_DATA.match(file.name))
    if files := [file for file in candidates if own_format(file, options.format) or not _is_side_file(file, options)]:
        return files
    hint = f"; to see why {candidates[0].name} is not one, give it by name" if candidates else ""
    raise InputError(f"{given} holds no dialogue files{hint}")


def _is_side_file(path: Path, options: ReadOptions) -> bool:
    """Whether this is plainly a catalogue, graph or word list. A doubtful file is read, so that it is reported."""
    speech = {field: options.columns[field] for field in ("role", "text", "messages")}
    try:
        head = b"" if binary_kind(path) else read_head(path, options.encoding)[: 2**17]
        if looks_like_json(head) or suffix_of(path) in JSON_SUFFIXES:
            return looks_like_json(head) and _is_side_json(path, head, speech, options)
        table = open_table(path, {**speech, **_SIDE_COLUMNS}, options.encoding)
        found = table.columns.keys()
        lines = head.decode(errors="replace").splitlines()
        # One title such as "Agent: The Movie" does not make a list of titles a dialogue.
        if "messages" in found or sum(is_tagged([line], options) for line in lines) * 20 > len(lines):
            return False
        if len(found) < 2 and suffix_of(path) == ".txt":
            return options.format != "tagged" and not found & speech.keys()
        # A catalogue of books has an author and may have a text, but no column of users and assistants.
        rows, roles = [cells for _, cells, _ in islice(table.rows, 50)], options.roles
    except InputError:
        return False
    for column in zip(*rows, strict=True):
        if sum(str(cell).strip().casefold() in roles for cell in column) * 2 > len(column):
            return False
    if "text" in found:
        return {"id", "name"} <= found
    # Triples often come with no header.
    return bool(found - speech.keys()) or (len(table.header) == 3 and not find_columns(table.header, options.columns))


def _is_side_json(path: Path, head: bytes, speech: Wanted, options: ReadOptions) -> bool:
    if suffix_of(path) == ".json" and head.lstrip().startswith(b"{"):
        return _is_lookup_table(parse_json(read_document(path, options.encoding), path))
    text = head.decode(errors="replace")
    if keys := _JSON_KEY.findall(text):
        return not find_columns(keys, speech) and "name" in find_columns(keys, _SIDE_COLUMNS)
    return options.format != "tagged" and not is_tagged(text.split('"'), options)


def _is_lookup_table(value: dict[str, Any]) -> bool:
    """Names to ids, ids to names or to edges, or a saved catalogue."""
    if isinstance(value.get("names"), list):
        return True
    return all(
        not isinstance(entry, list | dict) or (key.isdecimal() and all(isinstance(edge, list) for edge in entry))
        for key, entry in value.items()
    ) and not any(isinstance(entry, str) and "<sep>" in entry for entry in value.values())
