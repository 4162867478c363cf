"""The stages, in order, written once: link, write the script, select examples, fill each field's columns."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from recwiz_tok.data.corpus import Corpus, Dialogue, Turn
from recwiz_tok.data.example_rules import WHOLE_INPUT_RULES, Examples, check_rule, select_examples
from recwiz_tok.data.markup import BOS, CLOSE, EOS, OPEN, ROLE_PREFIX, SEP, roles_of, tag
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.guard import Controls
from recwiz_tok.errors import InputError
from recwiz_tok.fields import Context, Entities
from recwiz_tok.fields import model_text as script
from recwiz_tok.fields.base import Job
from recwiz_tok.fields.entities import target_column
from recwiz_tok.files.limits import MAX_TURNS
from recwiz_tok.prepared.shard import Shard, Summary
from recwiz_tok.ragged import Array, Ragged
from recwiz_tok.recipes.recipe import Recipe, default_recipe
from recwiz_tok.tensors.columns import Column
from recwiz_tok.tensors.shaping import Options

if TYPE_CHECKING:
    from recwiz_tok.linking import Linker

Tagged = Sequence[Sequence[str]]


class Hooks(Protocol):
    """A subclass's overrides, or wrapped tokenizers that only their own call can drive."""

    def rewrite_turn(self, turn: str) -> str:
        """A tagged turn after the text hooks, still tagged."""

    def columns(self, texts: Sequence[str], options: Options) -> list[Column]:
        """The columns of a call on each text."""

    def require_text_only(self, recipe: str) -> None:
        """Refuse the overrides that need an example to be one string."""


@dataclass(frozen=True)
class Pipeline:
    """All that turns dialogues into a shard. It can be pickled, and needs transformers only for `hooks`."""

    engine: Engine
    recipe: Recipe | None = None
    linker: Linker | None = None
    hooks: Hooks | None = None
    options: Options = Options()  # noqa: RUF009 - frozen
    examples: str | None = None
    one_row_per_target: bool | None = None
    for_generation: bool = False

    def with_options(self, **given: Any) -> Pipeline:
        """With `prepare`'s arguments. A recipe truncates unless told not to."""
        own = {name: given.pop(name) for name in ("examples", "one_row_per_target", "for_generation") if name in given}
        if strange := given.keys() - Options.names():
            raise InputError(f"{min(strange)}= is not an option here; choose from {', '.join(sorted(Options.names()))}")
        for field in self.recipe.fields if self.recipe else ():
            for name in field.refuses:
                if given.get(name):
                    raise InputError(f"{name}= does not apply to this recipe's {type(field).__name__} field")
        if self.recipe and given.get("max_entities") and not any(isinstance(f, Entities) for f in self.recipe.fields):
            raise InputError(f"max_entities= does not apply: {self.recipe.name} has no such output")
        defaults: dict[str, Any] = {"truncation": True} if self.recipe else {}
        options = replace(self.options, **defaults | given)
        options.check_names([stream.settings.name for stream in self.engine.streams])
        return replace(self, options=options, **own)

    def run(self, source: Corpus | Tagged, *, live: bool = False) -> Shard:
        """With `live`, each dialogue is one example: the input for the assistant's next turn."""
        is_corpus = isinstance(source, Corpus)
        recipe = self.recipe or default_recipe(len(self.engine.streams), write_roles=is_corpus)
        rule = check_rule(self.examples or recipe.examples)
        one_row = self.one_row_per_target
        if one_row is None:
            # Under another rule, the recipe's default would drop every row that has no target.
            one_row = recipe.one_row_per_target and (rule == recipe.examples or rule.startswith("recommend"))
        if one_row and rule in WHOLE_INPUT_RULES and not (recipe.one_row_per_target and rule == recipe.examples):
            raise InputError(f"under examples={rule!r} the targets would be in the input; use a recommend rule")
        wanted = one_row or rule.startswith("recommend") or (recipe.always_targets and rule not in WHOLE_INPUT_RULES)
        has_targets = wanted and not live

        called = recipe.plain_context if self.hooks else None
        if self.hooks and not called:
            self.hooks.require_text_only(recipe.name)
        if isinstance(source, Corpus):
            source = self._own(source)
        turns: Tagged = []
        if isinstance(source, Corpus) and not self.hooks:
            text = script.from_corpus(source, self.engine)
        else:
            turns, roles = self._tagged(source, needs_roles=rule not in WHOLE_INPUT_RULES)
            text = self._parse(source, turns, roles, words_matter=has_targets or not called)

        notes = Counter(text.notes)
        if text.unknown:
            notes["mentions left as text: not in the catalogue"] = text.unknown.total()
        if self.recipe:
            notes["mentions with no span: they give ids, but are not masked or rewritten"] += int(
                (text.starts < 0).sum()
            )
        if live:
            examples = _next_turns(text)
        else:
            examples = select_examples(text, rule, items_only=recipe.items_only, distinct=recipe.distinct_targets)
            examples = _usable(examples, recipe, text, notes)
            examples = examples.one_row_per_target() if one_row else examples
            used = int(np.count_nonzero(np.diff(examples.first, prepend=-1)))
            notes[f"dropped: dialogues with no example under {rule!r}"] += len(text) - used

        generating = live or self.for_generation
        job = Job(text, examples, self.engine, self.options, recipe.distinct_entities, generating, bool(turns), notes)
        if self.hooks and called:
            columns = self.hooks.columns(_example_texts(called, turns, text, examples), self.options)
        else:
            columns = [column for field in recipe.fields for column in field.columns(job)]
        if has_targets:
            columns.append(target_column(job))
        summary = Summary(len(text), text.num_turns, text.num_mentions, dict(+notes), text.unknown)
        return Shard(len(examples), [column.compact() for column in columns], summary, self.engine.fingerprint)

    def _own(self, corpus: Corpus) -> Corpus:
        corpus = corpus.with_catalog(self.engine.tags.catalog)
        for name in list(corpus.unknown)[:1]:
            self.engine.tags.report_unknown(name, "a mention in the corpus")
        return self.linker.link(corpus) if self.linker else corpus

    def _tagged(self, source: Corpus | Tagged, *, needs_roles: bool) -> tuple[Tagged, Sequence[int] | Array]:
        """Tagged turns and their speakers. A recipe writes roles its own way, so for one the prefixes go."""
        if isinstance(source, Corpus):
            table = self.engine.tags.catalog.entity2id
            guard = script.guard_for(self.engine)
            # Hooks see the words as they were typed, unless those would read as markup.
            watched = Controls({OPEN, CLOSE, BOS, SEP, EOS}.union(*(s.controls.tokens for s in self.engine.streams)))

            def tagged(turn: Turn) -> str:
                risky = any(watched.scan(unicodedata.normalize("NFKC", turn.text)))
                return tag(turn.text, turn.mentions, table, guard if risky else str)

            return [list(map(tagged, dialogue.turns)) for dialogue in source], source.roles
        if max(map(len, source), default=0) > MAX_TURNS:
            raise InputError(f"a dialogue has over {MAX_TURNS:,} turns, which is the limit")
        if self.recipe:
            spoken = [_merged(turns) for turns in source]
            roles: Any = [role for turns in spoken for role, _ in turns]
            source = [[text for _, text in turns] for turns in spoken]
        elif needs_roles:
            roles = [role for turns in source for role in roles_of(turns)]
        else:
            roles = np.zeros(sum(map(len, source)), np.int8)
        if self.linker:
            from recwiz_tok.linking.tagged import link_turns

            source = [link_turns(turns, self.linker) for turns in source]
        return source, roles

    def _parse(
        self, source: Corpus | Tagged, turns: Tagged, roles: Sequence[int] | Array, *, words_matter: bool
    ) -> Corpus:
        if hooks := self.hooks:
            turns = [[hooks.rewrite_turn(turn) if words_matter else "" for turn in dialogue] for dialogue in turns]
        text = script.from_tagged(
            turns, roles, self.engine, spans=bool(self.recipe) or self.options.return_entity_spans
        )
        if not isinstance(source, Corpus):
            return text
        prompts = (
            script.from_corpus(source, self.engine).system_prompts
            if any(source.system_prompts)
            else text.system_prompts
        )
        marks = source.not_items if text.num_mentions == source.num_mentions else None
        return replace(
            text, not_items=marks, system_prompts=prompts, notes=source.notes, unknown=source.unknown + text.unknown
        )


def _merged(turns: Sequence[str]) -> list[tuple[int, str]]:
    spoken = zip(roles_of(turns), (ROLE_PREFIX.sub("", turn) for turn in turns), strict=True)
    return [(role, " ".join(filter(None, map(itemgetter(1), run)))) for role, run in groupby(spoken, itemgetter(0))]


def _next_turns(text: Corpus) -> Examples:
    first, end = text.turn_offsets[:-1], text.turn_offsets[1:]
    if (first == end).any():
        raise InputError("a dialogue needs at least one turn")
    return Examples("respond", first, end, end, Ragged.from_rows([]))


def _usable(examples: Examples, recipe: Recipe, text: Corpus, notes: Counter[str]) -> Examples:
    for field in recipe.fields:
        if verdict := field.usable(text, examples):
            keep, reason = verdict
            notes[reason] += int(np.count_nonzero(~keep))
            examples = examples.take(keep)
    return examples


def _example_texts(context: Context, turns: Tagged, text: Corpus, examples: Examples) -> Sequence[str]:
    flat = (turn for dialogue in turns for turn in dialogue)
    written = [context.roles[role] + turn for role, turn in zip(text.roles.tolist(), flat, strict=True)]
    bounds = zip(context.first_turns(examples).tolist(), examples.end.tolist(), strict=True)
    return [context.separator.join(written[first:end]) + context.closing for first, end in bounds]


def as_source(dialogues: Any, pipeline: Pipeline) -> Corpus | Tagged:
    """What `prepare` was given, as a corpus or as lists of tagged turns."""
    if isinstance(dialogues, Corpus):
        return dialogues
    catalog = pipeline.engine.tags.catalog
    if hasattr(dialogues, "__next__"):
        dialogues = list(dialogues)
    if isinstance(dialogues, list | tuple):
        if dialogues and all(isinstance(dialogue, Dialogue) for dialogue in dialogues):
            return Corpus.from_dialogues(dialogues, catalog)
        if {*map(type, dialogues)} <= {list, tuple} and _all_text(dialogues):
            return dialogues
    from recwiz_tok.readers import read_corpus

    return read_corpus(dialogues, catalog=catalog)


def _all_text(dialogues: Tagged) -> bool:
    try:
        for turns in dialogues:
            "".join(turns)
    except TypeError:
        return False
    return True
