"""The options that choose a tokenizer and its examples, shared by the commands that encode."""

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
from recwiz_tok.data.example_rules import RULES
from recwiz_tok.data.item_styles import STYLES
from recwiz_tok.encoding.spec import DEFAULT_OPTIONS
from recwiz_tok.errors import InputError
from recwiz_tok.files import hub
from recwiz_tok.pipeline import saved
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.recipes import RECIPES, declare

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
)


def add_tokenizer_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tokenizer")
    add = group.add_argument
    add("--recipe", choices=RECIPES, metavar="NAME", help=f"one of: {', '.join(RECIPES)}")
    add(
        "--tokenizer",
        action="append",
        default=[],
        metavar="[NAME=]ID",
        help="a folder or hub id: a saved recwiz tokenizer, or a tokenizer to wrap or to replace the recipe's",
    )
    add("--trust-remote-code", action="store_true", help="let a saved tokenizer import the subclass that it names")
    add("--max-length", action="append", default=[], metavar="[NAME=]N", help="the limit in tokens, for all or one")
    add("--max-entities", type=int, metavar="N", help="keep the latest N mentions")
    add("--link", action="store_const", const=True, help="also find the catalogue's entities in unmarked text")
    add("--on-unknown", choices=("warn", "error"), help="for a mention outside the catalogue (default: count it)")
    add("--items", choices=STYLES, help="how items are written")
    add("--codes", metavar="FILE", help="semantic ids: a JSON table of entity id to tokens")
    add("--words", metavar="FILE", help="a JSON word table; by default the training split's words")
    add("--concepts", metavar="FILE", help="KGSF's JSON table of word to concept id")
    add("--system-prompt", metavar="TEXT", help="for chat recipes, where a dialogue has none")
    add("--loss-on-context", action="store_const", const=True, help="for unicrs-gen: learn the context too")
    add("--feedback", action="store_const", const=True, help="also give the entities that the user liked and disliked")
    add("--upstream", action="store_const", const=True, help="for KBRD and KGSF: match the published checkpoints")
    add("--entity-rows", type=int, metavar="N", help="for KGSF: the length of its multi-hot entity vectors")
    add = parser.add_argument_group("examples").add_argument
    add("--examples", choices=RULES, help="which rows a dialogue gives (default: the recipe's rule)")
    add("--one-row-per-target", action=argparse.BooleanOptionalAction, help="rec_labels in place of targets")
    add("--for-generation", action="store_true", help="inputs to continue, with no response or labels")
    add("--entity-spans", action="store_true", help="also give each mention's token range")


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

    @classmethod
    def of(cls, args: argparse.Namespace) -> ChosenTokenizer:
        """Reads a saved tokenizer's list of files, and refuses options that cannot apply. It builds nothing."""
        if not args.recipe and not args.tokenizer:
            raise InputError("choose a --recipe, or give a --tokenizer")
        options = _given(args, _RECIPE_OPTIONS)
        if args.recipe:
            options.pop("words", None)
            declare(args.recipe, options)
        for name in options:
            raise InputError(
                f"--{name.replace('_', '-')} does not apply to {args.recipe or 'a tokenizer with no --recipe'}"
            )
        if not args.recipe and _by_name(args.tokenizer, "--tokenizer") == args.tokenizer[:1]:
            files = hub.Files(args.tokenizer[0], "model")
            if manifest := saved.read_manifest(files):
                return cls(args, saved.Saved(files, manifest))
        return cls(args)

    def pipeline(self, catalog: Catalog | None, train: Callable[[], Iterable[Corpus]]) -> Pipeline:
        """`catalog` and `train` serve a tokenizer that has to be built."""
        args = self.args
        changes = _given(args, DEFAULT_OPTIONS)
        base = self.stored.pipeline() if self.stored and not changes and not args.max_length else None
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
