"""Loading a tokenizer. No code that the files name is imported unless the caller trusts them."""

import inspect
import os
from pathlib import Path
from typing import Any

from recwiz_tok.compat import transformers as compat
from recwiz_tok.data import sample
from recwiz_tok.data.catalog import as_catalog
from recwiz_tok.data.keys import as_entity_id
from recwiz_tok.encoding.spec import DEFAULT_OPTIONS
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import hub
from recwiz_tok.files.json_values import parse_json
from recwiz_tok.files.text import read_document
from recwiz_tok.files.versioned import decode
from recwiz_tok.hf import wrapped_options
from recwiz_tok.hf.forwarding import is_setting
from recwiz_tok.hf.item_tokens import follow_assigned_catalog, follow_catalog, make_ordinary
from recwiz_tok.hf.restored import Restored
from recwiz_tok.hf.wrapped import Tokenizers, constructor_parameters, wrapped_in
from recwiz_tok.hf.wrapped_files import class_name, load_wrapped
from recwiz_tok.pipeline import saved
from recwiz_tok.pipeline.saved_templates import edited_templates
from recwiz_tok.vocab.loading import find_class

_TABLES = ("entity2id", "id2entity", "catalog")
_ATTEMPTS = 20


def _load_tokenizers(parts: saved.Saved, *, trusted: bool) -> tuple[Tokenizers, list[list[str]]]:
    """The wrapped tokenizers, and for each the parts that it lacks."""
    entries = parts.manifest.tokenizers
    loaded = [load_wrapped(entry, parts.folder / str(n), trusted=trusted) for n, entry in enumerate(entries)]
    tokenizers = Tokenizers(tokenizer for tokenizer, _ in loaded)
    tokenizers.given_names = tuple(entry.settings.name for entry in entries if parts.manifest.named)
    return tokenizers, [lacking for _, lacking in loaded]


def _restore_integer_keys(kwargs: dict[str, Any], paths: list[list[str | int]]) -> None:
    # A table comes before those inside it, so each path's integers are keys by the time it is followed.
    for *parents, last in paths:
        holder: Any = kwargs
        try:
            for key in parents:
                holder = holder[key]
            holder[last] = {int(key): value for key, value in holder[last].items()}
        except (LookupError, TypeError, ValueError, AttributeError):
            continue  # Someone edited this part away.


def load(cls: Any, source: str | os.PathLike[str], args: tuple[Any, ...], given: dict[str, Any]) -> Any:
    trusted, prefix = given.pop("trust_remote_code", None) is True, given.pop("filename_prefix", None)
    files = hub.Files.taking(source, "model", given)
    prefix = prefix or saved.default_prefix(files)
    if "max_len" in given:
        given.setdefault("model_max_length", given.pop("max_len"))
    config = files.folder / saved.prefixed(saved.CONFIG, prefix)
    # A save that comes between the reads would give half of each tokenizer. It always replaces the config.
    for _ in range(_ATTEMPTS):
        before = _version_of(config)
        try:
            tokenizer = _load(cls, files, prefix, args, dict(given), trusted=trusted)
        except OSError:
            if _version_of(config) == before:
                raise
        else:
            if _version_of(config) == before:
                tokenizer.name_or_path = os.fspath(source)
                return tokenizer
    raise StoreError(f"another run keeps saving to {files.folder}; load it when that has finished")


def _version_of(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _saved_inside(cls: Any, parts: saved.Saved) -> hub.Files | None:
    """The folder of a wrapped tokenizer of this subclass, if the one round it is of an unrelated class."""
    kinds = [entry.tokenizer_class for entry in parts.manifest.tokenizers]
    if class_name(cls) == saved.BASE_CLASS or class_name(cls) not in kinds:
        return None
    try:
        find_class(parts.manifest.tokenizer_class, cls, trusted=False)
    except StoreError:
        return hub.Files(parts.folder / str(kinds.index(class_name(cls))), "model")
    return None


def _take_stock_options(given: dict[str, Any], own: set[str], tokenizers: Tokenizers) -> dict[str, Any]:
    """Leave in `given` what is for the constructor, whose `own` names win. This gives the wrapped tokenizers'."""
    is_from_pipeline, for_wrapped = compat.is_from_pipeline(given), wrapped_options.option_names(tokenizers)
    for name in compat.LOADING_PLUMBING:
        given.pop(name, None)
    settings = {name for name in given if is_setting(name)} - set(wrapped_options.FRAME_OPTIONS)
    others = [name for name in given if name not in own | settings]
    options = {name: given.pop(name) for name in others if name in for_wrapped}
    # `pipeline` passes on all of the model's options, which may name any entry of its configuration.
    for name in others if is_from_pipeline else set(compat.MODEL_LOADING_OPTIONS) - own:
        given.pop(name, None)
    return options


def _load(
    cls: Any, files: hub.Files, prefix: str | None, args: tuple[Any, ...], given: dict[str, Any], *, trusted: bool
) -> Any:
    manifest = saved.read_manifest(files, prefix)
    parts = manifest and saved.Saved(files, manifest, prefix)
    if parts and (inner := _saved_inside(cls, parts)):
        return _load(cls, inner, None, args, given, trusted=trusted)
    path = parts.kwargs_path if parts else files.fetch(saved.prefixed(saved.KWARGS, prefix))
    kwargs = decode(path.read_bytes(), dict, path)
    if manifest is None and files.is_local and any(files.folder.glob(saved.prefixed("recwiz-*", prefix))):
        files.fetch(saved.prefixed(saved.CONFIG, prefix))
        raise StoreError(f"{files.folder / saved.CONFIG} is another tokenizer's; save this one again")
    _restore_integer_keys(kwargs, manifest.integer_keys if manifest else [["id2entity"]])
    if new_table := any(given.get(name) is not None for name in _TABLES):
        kwargs = {name: value for name, value in kwargs.items() if name not in (*_TABLES, "pad_entity_id")}

    restored, templates, update = Restored(), None, None
    if manifest and parts:
        saved_catalog = parts.catalog()
        if given.get("catalog") is not None:
            update = as_catalog(given["catalog"]), given.pop("codes", None), given.pop("embeddings", None)
            given["catalog"] = saved_catalog.continued_by(update[0])
        if manifest.tokenizer_class != saved.BASE_CLASS and cls.__qualname__ != manifest.tokenizer_class[1]:
            try:
                cls = find_class(manifest.tokenizer_class, cls, trusted=trusted)
            except StoreError:
                # Naming a subclass is the caller's choice. Falling back to the base class would drop overrides.
                if class_name(cls) == saved.BASE_CLASS:
                    raise
        tokenizers, lacking = (None, []) if "tokenizers" in given else _load_tokenizers(parts, trusted=trusted)
        if tokenizers and "chat_template" not in given:
            templates = edited_templates(files, prefix, tokenizers[0].chat_template)
        parameters = inspect.signature(cls.__init__).parameters
        own = (parameters.keys() | kwargs.keys()) - {*_TABLES, "pad_entity_id", *DEFAULT_OPTIONS}
        restored = Restored(
            None if new_table else saved_catalog,
            () if parts.kwargs_edited else tuple(map(kwargs.get, _TABLES[:2])),
            tokenizers,
            any(name in own and value != kwargs.get(name) for name, value in given.items()),
            parts.recipe(),
            lacking,
        )
        for name, value in (("tokenizers", tokenizers), ("catalog", restored.catalog)):
            wanted = name in parameters and (
                name == "tokenizers" or parameters[name].default is inspect.Parameter.empty
            )
            if wanted and value is not None:
                kwargs[name] = value

    own_names = constructor_parameters(cls) | kwargs.keys()
    for_wrapped = _take_stock_options(given, own_names, restored.tokenizers or Tokenizers.of(given.get("tokenizers")))
    try:
        tokenizer = restored.construct(cls, *args, **kwargs | given)
    except InputError as error:
        if given or args:
            raise
        raise StoreError(f"{path} cannot be used: {error}") from error
    if manifest and parts and not parts.kwargs_edited and not restored.prefers_given:
        _reapply(tokenizer, manifest, given)
    if update:
        follow_catalog(tokenizer, saved_catalog, *update)
    elif parts and tokenizer.catalog is not saved_catalog:
        follow_assigned_catalog(tokenizer, saved_catalog)
    for wrapped in wrapped_in(tokenizer) if tokenizer.recipe else ():
        make_ordinary(wrapped, tokenizer.recipe.items)
    if templates:
        tokenizer.chat_template = templates
    wrapped_options.apply_options(tokenizer, for_wrapped)
    return tokenizer


def _reapply(tokenizer: Any, manifest: saved.TokenizerManifest, given: dict[str, Any]) -> None:
    """A subclass's constructor may have set its own defaults over what was saved."""
    for name in DEFAULT_OPTIONS.keys() - given.keys():
        setattr(tokenizer, name, getattr(manifest.options, name))
    for wrapped, entry in zip(
        () if "tokenizers" in given else wrapped_in(tokenizer), manifest.tokenizers, strict=False
    ):
        for name in entry.attributes.keys() - given.keys():
            setattr(wrapped, name, entry.attributes[name])


def dataset_arguments(dataset: str | os.PathLike[str], options: dict[str, Any]) -> dict[str, Any]:
    """The constructor's arguments from a data set's entity tables."""
    if dataset == "sample" and not os.path.isdir(dataset):
        dataset = sample.sample_folder()
    elif isinstance(dataset, str) and "/" not in dataset and not os.path.isdir(dataset):
        dataset = f"recwizard/{dataset}"
    files = hub.Files.taking(dataset, "dataset", options)

    def table(path: Path) -> dict[str, int]:
        entries = parse_json(read_document(path, "utf-8"), path, dict[str, int | str])
        return {name: as_entity_id(entity_id) for name, entity_id in entries.items()}

    entity2id = table(files.fetch("entity2id.json"))
    if names := files.optional("entityName2id.json"):
        return {"entity2id": table(names), "pad_entity_id": max(entity2id.values(), default=-1) + 1} | options
    return {"entity2id": entity2id} | options
