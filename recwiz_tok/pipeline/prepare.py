"""`prepare`: dialogues through the engine's stages, then the example rule, then each field's columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recwiz_tok.checks import check_choice, check_names
from recwiz_tok.data.background import Background
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.example_rules import RULES, TARGET_RULES, WHOLE_INPUT_RULES, Examples, select_examples
from recwiz_tok.data.unknown import AMBIGUOUS, UNKNOWN, ambiguous_among
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.errors import InputError
from recwiz_tok.fields import Context, Entities, Job, model_text
from recwiz_tok.fields.base import Unfit, columns_of
from recwiz_tok.fields.chat_turns import with_gaps, without_gaps
from recwiz_tok.fields.entities import target_column
from recwiz_tok.fields.split_text import as_split
from recwiz_tok.pipeline.kgsf_mentions import found_by_kgsf, with_only
from recwiz_tok.pipeline.speech import without_silent_turns
from recwiz_tok.pipeline.turns import LinkedTurns, Tagged
from recwiz_tok.pipeline.whole_examples import OwnCall, whole_columns
from recwiz_tok.prepared.origins import Origins
from recwiz_tok.prepared.shard import Shard, Summary
from recwiz_tok.ragged import Ragged
from recwiz_tok.recipes.recipe import Recipe, default_recipe
from recwiz_tok.tensors.columns import Column
from recwiz_tok.tensors.options import Options

_EXAMPLE_OPTIONS = ("examples", "one_row_per_target", "for_generation")


@dataclass(frozen=True)
class Pipeline:
    """All that turns dialogues into a shard. It can be pickled, and needs transformers only for overrides."""

    engine: Engine
    recipe: Recipe | None
    options: Options
    own_call: OwnCall | None = None
    examples: str | None = None
    one_row_per_target: bool | None = None
    for_generation: bool = False
    # What is known of the whole data set, for a recipe that needs it, when `run` is given only a part.
    background: Background | None = None

    @classmethod
    def of(cls, engine: Engine, recipe: Recipe | None, own_call: OwnCall | None = None) -> Pipeline:
        """With the default options. A recipe truncates unless it is told not to."""
        options = Options(truncation=True if recipe else None, max_entities=engine.spec.options.max_entities)
        return cls(engine, recipe, options, own_call)

    def with_options(self, **given: Any) -> Pipeline:
        """With some of `prepare`'s arguments. The others stay as they are."""
        check_names(given, {*Options.names(), *_EXAMPLE_OPTIONS})
        for field in self.recipe.fields if self.recipe else ():
            for name in filter(given.get, field.refuses):
                raise InputError(f"{name}= does not apply to this recipe's {type(field).__name__} field")
        if self.recipe and given.get("max_entities") and not any(isinstance(f, Entities) for f in self.recipe.fields):
            raise InputError(f"max_entities= does not apply: {self.recipe.name} has no such output")
        own = {name: given.pop(name) for name in _EXAMPLE_OPTIONS if name in given}
        options = replace(self.options, **given)
        options.check_names([stream.settings.name for stream in self.engine.streams])
        return replace(self, options=options, **own)

    def source_of(self, dialogues: Any) -> Corpus | Tagged:
        """What `prepare` was given, as a corpus or as lists of tagged turns."""
        dialogues = list(dialogues) if hasattr(dialogues, "__next__") else dialogues
        if isinstance(dialogues, list | tuple) and {*map(type, dialogues)} <= {list, tuple} and _all_text(dialogues):
            return dialogues
        from recwiz_tok.readers.read import corpora_in  # Inspecting a store needs no reader.

        catalog = self.engine.catalog
        return Corpus.concat([corpus.with_catalog(catalog) for corpus in corpora_in(dialogues, catalog)])

    @property
    def needs_background(self) -> bool:
        return self.recipe is not None and any(
            field.needs_background(self.engine.catalog) for field in self.recipe.fields
        )

    def run(
        self, source: Corpus | Tagged, *, live: bool = False, lists: Mapping[str, list[int]] | None = None
    ) -> Shard:
        """With `live`, each dialogue is one example: the input for the assistant's next turn, with these `lists`."""
        engine = self.engine
        recipe = self.recipe or default_recipe(len(engine.streams), write_roles=isinstance(source, Corpus))
        rule, one_row, has_targets = self._rule(recipe)
        has_targets &= recipe.gives_targets and not live
        as_strings = recipe.is_strings and bool(self.own_call or any(engine.overrides))

        notes: Counter[str] = Counter()
        given, turn_numbers, has_gaps = source, None, False
        if isinstance(source, Corpus) and any(source.logged):
            if has_gaps := any(field.reads_messages for field in recipe.fields):
                source = with_gaps(source)
            else:
                notes["turns of which this recipe reads only the speech"] = sum(map(bool, source.logged))
                source, turn_numbers = without_silent_turns(source)
        turns = LinkedTurns(source, engine, merges=bool(self.recipe), needs_roles=rule not in WHOLE_INPUT_RULES)
        # Hooks that are given whole examples may not expect a single turn, so they get one only to find targets.
        placed = bool(self.recipe) or self.options.return_entity_spans
        plain = turns.parsed(placed=placed, with_hooks=has_targets or not as_strings)
        notes += plain.notes
        corpus, split = _as_the_model_reads(plain, recipe, engine, notes)
        job = Job(
            without_gaps(corpus) if has_gaps else corpus,
            _next_turns(corpus) if live else _examples(corpus, recipe, rule, one_row, notes),
            engine,
            self.options,
            distinct_entities=recipe.distinct_entities,
            generating=live or self.for_generation,
            may_have_markers=turns.was_tagged or any(engine.overrides),
            notes=notes,
            split_corpora=split,
            message_texts=corpus.texts,
            fields=recipe.fields,
            prompt_template=recipe.prompt_template,
            source=given if isinstance(given, Corpus) else plain,
            turn_numbers=turn_numbers,
            whole_background=self.background,
            given=lists or {},
            placed_streams={field.stream for field in recipe.fields if field.needs_places},
        )
        columns = whole_columns(job, turns, recipe, self.own_call) if as_strings else _fitting_columns(job, recipe)
        columns += [target_column(job)] if has_targets else []

        notes = job.notes
        mentions, unknown = corpus.num_mentions, corpus.unknown
        if turns.was_tagged and plain is turns.corpus:
            mentions, unknown = turns.counts(next(f for f in recipe.fields if isinstance(f, Context)))
        notes[AMBIGUOUS] = ambiguous_among(unknown, engine.catalog)
        notes[UNKNOWN] = unknown.total() - notes[AMBIGUOUS]
        if self.recipe:
            job.count("mentions with no span: they give ids, but are not masked or rewritten", corpus.starts < 0)
        logged = sum(map(bool, corpus.logged)) if has_gaps else 0
        summary = Summary(len(corpus), corpus.num_turns, mentions, dict(+notes), unknown, logged)
        origins = None if live else Origins.of(job.given_corpus.dialogue_ids, job.dialogues, job.origin_turns)
        return Shard(len(job.examples), [column.compact() for column in columns], summary, engine.fingerprint, origins)

    def _rule(self, recipe: Recipe) -> tuple[str, bool, bool]:
        """The example rule, whether each target gets a row, and whether there are targets."""
        rule, one_row = self.examples or recipe.examples, self.one_row_per_target
        check_choice("examples", rule, RULES)
        recommends, sees_all = rule in TARGET_RULES, rule in WHOLE_INPUT_RULES
        is_own = recipe.one_row_per_target and rule == recipe.examples
        if one_row is None:
            # Under another rule, the recipe's default would drop every row that has no target.
            one_row = is_own or (recipe.one_row_per_target and recommends)
        if one_row and sees_all and not is_own:
            raise InputError(f"under examples={rule!r} the targets would be in the input; use a recommend rule")
        return rule, one_row, one_row or recommends or (recipe.always_targets and not sees_all)


def _as_the_model_reads(
    plain: Corpus, recipe: Recipe, engine: Engine, notes: Counter[str]
) -> tuple[Corpus, dict[int, Corpus]]:
    """The corpus with its items in the recipe's style; and, by stream, as each closed word table reads it."""
    corpus = model_text.styled(plain, engine)
    split = {n: as_split(plain, corpus, engine) for n, source in enumerate(recipe.tokenizers) if source.closed}
    if not recipe.kgsf_mentions:
        return corpus, split
    found = found_by_kgsf(plain, notes)
    return with_only(corpus, found), {number: with_only(own, found) for number, own in split.items()}


def _fitting_columns(job: Job, recipe: Recipe) -> list[Column]:
    """The fields' columns. This takes out of the job any examples that a field can make no row of."""
    while True:
        notes = job.notes.copy()
        try:
            return columns_of(job, recipe.fields)
        except Unfit as unfit:
            job.examples, job.notes = job.examples.take(~unfit.examples), notes
            job.count(unfit.reason, unfit.examples)


def _next_turns(corpus: Corpus) -> Examples:
    first, end = corpus.turn_offsets[:-1], corpus.turn_offsets[1:]
    if (first == end).any():
        raise InputError("a dialogue needs at least one turn")
    return Examples("respond", first, end, end, Ragged.from_rows([]))


def _examples(corpus: Corpus, recipe: Recipe, rule: str, one_row: bool, notes: Counter[str]) -> Examples:
    examples = select_examples(
        corpus, rule, items_only=recipe.items_only, distinct=recipe.distinct_targets, openings=recipe.openings
    )
    examples = examples.one_row_per_target() if one_row else examples
    for field in recipe.fields:
        if verdict := field.usable(corpus, examples):
            keep, reason = verdict
            notes[reason] += int(np.count_nonzero(~keep))
            examples = examples.take(keep)
    used = int(np.count_nonzero(np.diff(examples.first, prepend=-1)))
    notes[f"dropped: dialogues with no example under {rule!r}"] += len(corpus) - used
    return examples


def _all_text(dialogues: Tagged) -> bool:
    try:
        for turns in dialogues:
            "".join(turns)
    except TypeError:
        return False
    return True
