"""The tokenizer that a command's options name, and its pipeline."""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.encoding.spec import DEFAULT_OPTIONS
from recwiz_tok.errors import InputError
from recwiz_tok.files import hub
from recwiz_tok.pipeline import saved
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.pipeline.saved_templates import edited_templates
from recwiz_tok.recipes import declare
from recwiz_tok.tensors.columns import Grid, Sequences

_RECIPE_OPTIONS = (
    "items",
    "codes",
    "words",
    "concepts",
    "system_prompt",
    "loss_on_context",
    "upstream",
    "entity_rows",
    "feedback",
    "history",
    "candidates",
    "negatives",
    "seed",
    "prompt_template",
    "item_template",
)


def _by_name(values: list[str], flag: str) -> dict[str, str] | list[str]:
    pairs = [value.split("=", 1) for value in values if "=" in value and not os.path.exists(value)]
    if pairs and len(pairs) < len(values):
        raise InputError(f"give a NAME= with every {flag}, or with none")
    return dict(pairs) or values


def _given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


@dataclass
class ChosenTokenizer:
    """The tokenizer that the options name. One that is saved and unchanged is used without transformers."""

    args: argparse.Namespace
    stored: saved.Saved | None = None
    tokenizer: Any = None
    has_edited_templates: bool = False

    @classmethod
    def of(cls, args: argparse.Namespace) -> ChosenTokenizer:
        """Reads a saved tokenizer's list of files, and refuses options that cannot apply. It builds nothing."""
        if not args.recipe and not args.tokenizer:
            raise InputError("choose a --recipe, or give a --tokenizer")
        options = _given(args, _RECIPE_OPTIONS)
        if args.recipe:
            # Every recipe takes these, and they can be checked only against the catalogue.
            options = {name: value for name, value in options.items() if name not in ("words", "items", "codes")}
            declare(args.recipe, options, Catalog())
        for name in options:
            raise InputError(
                f"--{name.replace('_', '-')} does not apply to {args.recipe or 'a tokenizer with no --recipe'}"
            )
        if not args.recipe and _by_name(args.tokenizer, "--tokenizer") == args.tokenizer[:1]:
            files = hub.Files(args.tokenizer[0], "model")
            if manifest := saved.read_manifest(files):
                as_saved = manifest.tokenizers[0].attributes.get("chat_template") if manifest.tokenizers else None
                is_edited = edited_templates(files, None, as_saved) is not None
                return cls(args, saved.Saved(files, manifest), has_edited_templates=is_edited)
        return cls(args)

    def pipeline(self, catalog: Catalog | None, train: Callable[[], Iterable[Corpus]]) -> Pipeline:
        """`catalog` and `train` serve a tokenizer that has to be built."""
        args = self.args
        changes = _given(args, DEFAULT_OPTIONS)
        is_changed = changes or args.max_length or self.has_edited_templates
        base = self.stored.pipeline() if self.stored and not is_changed else None
        if base is None:
            self.tokenizer = self._build(catalog, train, changes)
            base = self.tokenizer.pipeline()
        if args.link and not len(base.engine.catalog):
            raise InputError("--link needs --catalog, the file of entities to find")
        return base.with_options(
            examples=args.examples,
            one_row_per_target=args.one_row_per_target,
            for_generation=args.for_generation,
            return_entity_spans=args.entity_spans,
            truncation=True,
            **_given(args, ["max_entities"]),
        )

    def _build(self, catalog: Catalog | None, train: Callable[[], Iterable[Corpus]], changes: dict[str, Any]) -> Any:
        from recwiz_tok.hf.tokenizer import BaseTokenizer
        from recwiz_tok.vocab.loading import load_tokenizer

        args = self.args
        named = _by_name(args.tokenizer, "--tokenizer")
        if self.stored:
            tokenizer = BaseTokenizer.from_pretrained(args.tokenizer[0], trust_remote_code=args.trust_remote_code)
            for name, value in changes.items():
                setattr(tokenizer, name, value)
        elif args.recipe:
            options = _given(args, _RECIPE_OPTIONS) | changes
            tokenizer = BaseTokenizer.from_recipe(
                args.recipe, catalog=catalog, tokenizers=named, corpus=iter(train()), **options
            )
        else:
            loaded = (
                {k: load_tokenizer(v) for k, v in named.items()}
                if isinstance(named, dict)
                else list(map(load_tokenizer, named))
            )
            tokenizer = BaseTokenizer(catalog=catalog, tokenizers=loaded, **changes)
            for wrapped in tokenizer.tokenizers:
                # The latest turns matter most, and batches need something to pad with.
                wrapped.truncation_side, wrapped.pad_token = "left", wrapped.pad_token or wrapped.eos_token
        lengths = _by_name(args.max_length, "--max-length")
        if lengths and not tokenizer.tokenizers:
            raise InputError("--max-length counts tokens, and there is no tokenizer here to make any")
        for name, length in lengths.items() if isinstance(lengths, dict) else [("", value) for value in lengths]:
            if not length.isdecimal() or not int(length):
                raise InputError(f"--max-length takes a number of tokens, not {length!r}")
            for wrapped in [tokenizer.tokenizers[name]] if name else tokenizer.tokenizers:
                wrapped.model_max_length = int(length)
        return tokenizer

    def files(self) -> dict[str, bytes]:
        """The tokenizer's saved form, by file name."""
        if self.tokenizer is None and self.stored:
            return dict(self.stored.contents())
        with tempfile.TemporaryDirectory() as scratch:
            paths = self.tokenizer.save_pretrained(scratch)
            return {Path(path).relative_to(scratch).as_posix(): Path(path).read_bytes() for path in paths}

    def stream_lengths(self, corpora: list[Corpus], train: list[Corpus]) -> dict[str, tuple[Any, int | None]]:
        """For each input of tokens, its examples' lengths before truncation, and its limit."""
        pipeline = self.pipeline(corpora[0].catalog, lambda: train)
        shard = pipeline.with_options(truncation=False).run(Corpus.concat(corpora))
        sequences = [column.turns if isinstance(column, Grid) else column for column in shard.columns]
        inputs = [column for column in sequences if isinstance(column, Sequences) and column.output.role == "ids"]
        return {c.key: (c.sizes(), pipeline.engine.streams[c.output.stream or 0].settings.max_length) for c in inputs}
