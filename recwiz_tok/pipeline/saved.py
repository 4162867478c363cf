"""The files of a saved tokenizer, read without transformers. docs/formats.md describes them."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import xxhash

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.catalog_saved import saved_arguments
from recwiz_tok.data.item_styles import Items
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.spec import EngineSpec, StreamSpec, TokenizerOptions
from recwiz_tok.encoding.stream import Settings
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import hub
from recwiz_tok.files.versioned import VersionedFormat, decode
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.recipes import Recipe

CONFIG, KWARGS, STUB = "tokenizer_config.json", "tokenizer_kwargs.json", "tokenization_recwiz.py"
CATALOG, RECIPE, BACKEND = "catalog.json", "recipe.json", "backend.json"
BASE_CLASS = ("recwiz_tok.hf.tokenizer", "BaseTokenizer")
_SAFE_PATH = re.compile(r"(?!.*\.\.)[^/\\:\0][^\\:\0]*")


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
    options: TokenizerOptions
    # The digest of the kwargs file that this save replaced. Finding it still there means the save was cut short.
    replaced_kwargs: str | None = None


# Version 2 only lets a recipe hold more, which a reader of version 1 must not pass over.
FORMAT = VersionedFormat(TokenizerManifest, {1: lambda manifest: None})


class _Config(msgspec.Struct):
    recwiz_tok: msgspec.Raw = msgspec.Raw()
    recwiz_prefix: str | None = None


def digest(content: bytes) -> str:
    # Blind to carriage returns, which git adds on Windows.
    return xxhash.xxh3_64_hexdigest(content.replace(b"\r", b""))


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
    manifest = FORMAT.read(raw, path)
    needed = {CATALOG, KWARGS} | {f"{n}/{w.definition}" for n, w in enumerate(manifest.tokenizers) if w.definition}
    if not (needed <= manifest.digests.keys() and all(map(_SAFE_PATH.fullmatch, [manifest.folder, *manifest.digests]))):
        raise StoreError(f"{path} is damaged: its list of files is wrong")
    return manifest


class Saved:
    """A saved tokenizer whose files are all present and unaltered."""

    def __init__(self, files: hub.Files, manifest: TokenizerManifest, filename_prefix: str | None = None) -> None:
        self.manifest, self._files = manifest, files
        for name in manifest.digests:
            if name != CATALOG:
                self._unaltered(name)
        # The largest file is read only once.
        self._catalog_json = self._unaltered(CATALOG)
        self.folder = files.fetch(f"{manifest.folder}/{CATALOG}").parent
        self.kwargs_path = files.fetch(prefixed(KWARGS, filename_prefix))
        found = digest(self.kwargs_path.read_bytes())
        self.kwargs_edited = found not in (manifest.digests[KWARGS], manifest.replaced_kwargs)
        if not self.kwargs_edited:
            self.kwargs_path = self.folder / KWARGS

    def _unaltered(self, name: str) -> bytes:
        path = self._files.fetch(f"{self.manifest.folder}/{name}")
        if digest(content := path.read_bytes()) != self.manifest.digests[name]:
            raise StoreError(f"{path} is damaged: it differs from what was saved")
        return content

    def catalog(self) -> Catalog:
        path = self.folder / CATALOG
        try:
            return Catalog(**saved_arguments(self._catalog_json, path))
        except InputError as error:
            raise StoreError(f"{path} is damaged: {error}") from None

    def recipe(self) -> Recipe | None:
        path = self.folder / RECIPE
        return Recipe.from_json(path.read_bytes(), path) if RECIPE in self.manifest.digests else None

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """Every file's name and bytes, for a copy."""
        for name in (*(f"{self.manifest.folder}/{name}" for name in self.manifest.digests), STUB, KWARGS, CONFIG):
            yield name, self._files.fetch(name).read_bytes()

    def pipeline(self) -> Pipeline | None:
        """The tokenizer's pipeline, unless it needs a class or a wrapped tokenizer's own code."""
        wrapped = self.manifest.tokenizers
        if self.manifest.tokenizer_class != BASE_CLASS or self.kwargs_edited or not all(w.is_native for w in wrapped):
            return None
        streams = [
            StreamSpec(w.settings, (self.folder / f"{n}/{w.definition}").read_bytes()) for n, w in enumerate(wrapped)
        ]
        recipe = self.recipe()
        spec = EngineSpec(self.catalog(), tuple(streams), self.manifest.options, recipe.items if recipe else Items())
        return Pipeline.of(Engine(spec), recipe)
