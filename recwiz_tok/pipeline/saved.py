"""The files of a saved tokenizer, read without transformers. docs/formats.md describes them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import xxhash

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_styles import Items
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.stream import Settings, Stream
from recwiz_tok.encoding.tags import TagReader
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import hub
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.recipes import Recipe
from recwiz_tok.tensors.shaping import Options

VERSION = 1
CONFIG, KWARGS, STUB = "tokenizer_config.json", "tokenizer_kwargs.json", "tokenization_recwiz.py"
CATALOG, RECIPE, BACKEND = "catalog.json", "recipe.json", "backend.json"
BASE_CLASS = ("recwiz_tok.hf.tokenizer", "BaseTokenizer")
_SAFE_PATH = re.compile(r"(?!.*\.\.)[^/\\:\0][^\\:\0]*")
T = TypeVar("T")


class Wrapped(msgspec.Struct):
    """One wrapped tokenizer, whose files are in the folder named by its position."""

    tokenizer_class: tuple[str, str]
    settings: Settings
    # The file that holds its exact `tokenizers` definition, and whether that is all there is to it.
    definition: str | None
    is_native: bool
    attributes: dict[str, Any]


class TokenizerManifest(msgspec.Struct):
    version: int
    tokenizer_class: tuple[str, str]
    folder: str
    digests: dict[str, str]
    named: bool
    tokenizers: list[Wrapped]
    # Where the saved kwargs had integer keys, which JSON turns into strings.
    integer_keys: list[list[str | int]]
    # `on_unknown`, `max_entities` and `link`, which a subclass's kwargs may leave out.
    options: dict[str, Any]
    # The digest of the kwargs file that this save replaced. Finding it still there means the save was cut short.
    replaced_kwargs: str | None = None


class _Version(msgspec.Struct):
    version: int


class _Config(msgspec.Struct):
    recwiz_tok: msgspec.Raw = msgspec.Raw()
    recwiz_prefix: str | None = None


class _EngineKwargs(msgspec.Struct):
    on_unknown: str = "warn"
    max_entities: int | None = None
    link: bool | dict[str, Any] = False


def digest(content: bytes) -> str:
    # Blind to carriage returns, which git adds on Windows.
    return xxhash.xxh3_64_hexdigest(content.replace(b"\r", b""))


def decode(content: bytes | msgspec.Raw, kind: type[T], path: Path) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise StoreError(f"{path} is damaged: {error}") from None


def prefixed(name: str, filename_prefix: str | None) -> str:
    return f"{filename_prefix}-{name}" if filename_prefix else name


def default_prefix(files: hub.Files) -> str | None:
    """The `filename_prefix` of a folder whose only tokenizer was saved with one."""
    path = files.optional(CONFIG)
    prefix = path and decode(path.read_bytes(), _Config, path).recwiz_prefix
    return prefix if prefix and _SAFE_PATH.fullmatch(prefix) else None


def read_manifest(files: hub.Files, filename_prefix: str | None = None) -> TokenizerManifest | None:
    """None if the folder has no tokenizer saved by this library."""
    path = files.optional(prefixed(CONFIG, filename_prefix))
    if path is None or not (raw := decode(path.read_bytes(), _Config, path).recwiz_tok):
        return None
    if (version := decode(raw, _Version, path).version) != VERSION:
        raise StoreError(f"{path} has format version {version}, and this release reads {VERSION}; upgrade recwiz-tok")
    manifest = decode(raw, TokenizerManifest, path)
    needed = {CATALOG, KWARGS} | {f"{n}/{w.definition}" for n, w in enumerate(manifest.tokenizers) if w.definition}
    if not (needed <= manifest.digests.keys() and all(map(_SAFE_PATH.fullmatch, [manifest.folder, *manifest.digests]))):
        raise StoreError(f"{path} is damaged: its list of files is wrong")
    return manifest


class Saved:
    """A saved tokenizer whose files are all present and unaltered."""

    def __init__(self, files: hub.Files, manifest: TokenizerManifest, filename_prefix: str | None = None) -> None:
        self.manifest, self._files = manifest, files
        for name, expected in manifest.digests.items():
            path = files.fetch(f"{manifest.folder}/{name}")
            if digest(path.read_bytes()) != expected:
                raise StoreError(f"{path} is damaged: it differs from what was saved")
        self.folder = files.fetch(f"{manifest.folder}/{CATALOG}").parent
        self.kwargs_path = files.fetch(prefixed(KWARGS, filename_prefix))
        found = digest(self.kwargs_path.read_bytes())
        self.kwargs_edited = found not in (manifest.digests[KWARGS], manifest.replaced_kwargs)
        if not self.kwargs_edited:
            self.kwargs_path = self.folder / KWARGS

    def catalog(self) -> Catalog:
        path = self.folder / CATALOG
        try:
            return Catalog(**decode(path.read_bytes(), dict, path))
        except (InputError, TypeError) as error:
            raise StoreError(f"{path} is damaged: {error}") from None

    def recipe(self) -> Recipe | None:
        path = self.folder / RECIPE
        return decode(path.read_bytes(), Recipe, path) if RECIPE in self.manifest.digests else None

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """Every file's name and bytes, for a copy."""
        for name in (*(f"{self.manifest.folder}/{name}" for name in self.manifest.digests), STUB, KWARGS, CONFIG):
            yield name, self._files.fetch(name).read_bytes()

    def pipeline(self) -> Pipeline | None:
        """The tokenizer's pipeline, unless it needs a class or a wrapped tokenizer's own code."""
        wrapped = self.manifest.tokenizers
        if self.manifest.tokenizer_class != BASE_CLASS or self.kwargs_edited or not all(w.is_native for w in wrapped):
            return None
        kwargs, catalog, recipe = (
            decode(self.kwargs_path.read_bytes(), _EngineKwargs, self.kwargs_path),
            self.catalog(),
            self.recipe(),
        )
        streams = [
            Stream(w.settings, (self.folder / f"{n}/{w.definition}").read_bytes()) for n, w in enumerate(wrapped)
        ]
        engine = Engine(TagReader(catalog, kwargs.on_unknown, recipe.items if recipe else Items()), streams)
        return Pipeline(
            engine, recipe, make_linker(catalog, kwargs.link), options=Options(max_entities=kwargs.max_entities)
        )


def make_linker(catalog: Catalog, link: bool | dict[str, Any]) -> Any:
    """The linker that a tokenizer's `link=` asks for, or None."""
    if link is False:
        return None
    from recwiz_tok.linking import Linker

    try:
        return Linker(catalog, **({} if link is True else link))
    except TypeError as error:
        raise InputError(f"link= takes True or a dictionary of Linker's options: {error}") from None
