"""Lists of items that go with a row: what its user liked before, and the candidates to choose from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from recwiz_tok.checks import Index, Positive
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.example_rules import Examples
from recwiz_tok.data.feedback import LIKED, SHOWN
from recwiz_tok.data.negatives import Pool, scrambled, shuffled
from recwiz_tok.data.roles import ASSISTANT
from recwiz_tok.fields.base import Field, Job, register_field
from recwiz_tok.ragged import Array, Ragged, owners
from recwiz_tok.tensors.columns import Column, Sequences, Windows
from recwiz_tok.tensors.outputs import Output

Negatives = Literal["uniform", "popularity"]
# The weight of an item that no one mentions. It is drawn only when no other is left.
_UNPOPULAR = 1e-9


class ItemList(Field, frozen=True):
    """A list of entity ids for each row. A recipe's `prompt_template` knows it by `variable`."""

    variable: ClassVar[str]

    def lists(self, job: Job) -> Ragged:
        """What the caller gave, or else what `find` gives."""
        if (given := job.given.get(self.variable)) is not None:
            return Ragged.from_rows([self.from_caller(given)] * len(job.examples))
        return job.once((self.variable, len(job.examples)), lambda: self.find(job))

    def from_caller(self, ids: list[int]) -> list[int]:
        """Give the list to use when the caller supplies these entity ids for a live dialogue."""
        return ids

    def find(self, job: Job) -> Ragged:
        """Work out each example's list of entity ids from the job's data."""
        raise NotImplementedError

    def columns(self, job: Job) -> Sequence[Column]:
        lists, output = self.lists(job), Output("listed", pad=job.corpus.catalog.pad_id)
        return [Sequences(key, Windows.of(lists), output) for key in self.keys("")]


@register_field
class History(ItemList, frozen=True):
    """The last `limit` items that the user liked in dialogues before this one, oldest first."""

    variable: ClassVar[str] = "history"

    limit: Positive
    key: str | None = "history"

    def needs_background(self, catalog: Catalog) -> bool:
        return True

    def from_caller(self, ids: list[int]) -> list[int]:
        return ids[-self.limit :]

    def find(self, job: Job) -> Ragged:
        return job.background.histories(job.corpus, job.dialogue_marks, self.limit, job.notes).take(job.dialogues)


@register_field
class Candidates(ItemList, frozen=True):
    """The row's targets among negatives, `count` in all, in random order; with no `count`, the items shown."""

    variable: ClassVar[str] = "candidates"

    count: Positive | None = None
    negatives: Negatives = "uniform"
    seed: Index = 0
    key: str | None = "candidates"

    def needs_background(self, catalog: Catalog) -> bool:
        return self.count is not None and counts_mentions(self.negatives, catalog)

    def usable(self, corpus: Corpus, examples: Examples) -> tuple[Array, str] | None:
        return None if self.count is None else has_no_retired_target(corpus, examples)

    def find(self, job: Job) -> Ragged:
        targets = row_targets(job.corpus, job.examples)
        if self.count is None:
            shown = _shown(job)
            job.count("targets that are not among the items shown", ~targets.is_among(shown))
            return shown
        job.count(
            f"rows with more targets than {self.count} candidates, which keep them all", targets.lengths > self.count
        )
        wanted = (self.count - targets.lengths).clip(0)
        negatives = draw_negatives(job, wanted, self.count, self.negatives, self.seed)
        job.count(
            f"rows with fewer than {self.count} candidates: the catalogue has no more", negatives.lengths < wanted
        )
        return shuffled(targets.beside(negatives), row_seeds(job, self.seed))


def row_targets(corpus: Corpus, examples: Examples) -> Ragged:
    """The distinct items that each row is to predict. In a whole dialogue, those are all the assistant's."""
    if examples.labels is not None:
        return Ragged(examples.labels, np.arange(len(examples) + 1))
    if examples.rule != "dialogue":
        # The next turn of a live dialogue lies past the table.
        return examples.targets.take(examples.focus).distinct() if len(examples.targets.values) else _empty(examples)
    said = examples.targets.where(corpus.roles[owners(examples.targets.offsets)] == ASSISTANT)
    return _over(said, examples.first, examples.end).distinct()


def has_no_retired_target(corpus: Corpus, examples: Examples) -> tuple[Array, str] | None:
    if not len(corpus.catalog.retired):
        return None
    targets = row_targets(corpus, examples)
    return targets.where(np.isin(targets.values, corpus.catalog.retired)).lengths == 0, "dropped: a target is retired"


def _empty(examples: Examples) -> Ragged:
    return Ragged.from_rows([[]] * len(examples))


def _over(by_turn: Ragged, first: Array, end: Array) -> Ragged:
    return Ragged.gather(*Windows.over(by_turn, first, end).select(slice(None)))


def in_dialogue(job: Job, by_turn: Ragged) -> Ragged:
    """For each row, the values of all its dialogue's turns."""
    return Ragged(by_turn.values, by_turn.offsets[job.corpus.turn_offsets]).distinct().take(job.dialogues)


def _shown(job: Job) -> Ragged:
    """The latest list up to the turn to predict. A whole dialogue has all its lists."""
    corpus, examples = job.corpus, job.examples
    shown = corpus.feedback.by_turn(SHOWN, corpus.num_turns)
    if examples.rule == "dialogue":
        return in_dialogue(job, shown)
    last = np.minimum(examples.focus, corpus.turn_offsets[job.dialogues + 1] - 1)
    latest = np.maximum.accumulate(np.where(shown.lengths > 0, np.arange(corpus.num_turns), -1))[last]
    is_own = latest >= examples.first
    return _over(shown, latest * is_own, (latest + 1) * is_own)


def row_seeds(job: Job, seed: int) -> Array:
    """From each row's origin, and its target if each has a row, so that shards and workers do not matter."""
    seeds = scrambled(scrambled(job.dialogue_marks[job.dialogues], seed), job.origin_turns)
    return seeds if job.examples.labels is None else scrambled(seeds, job.examples.labels)


def draw_negatives(job: Job, counts: Array, most: int, kind: Negatives, seed: int) -> Ragged:
    """For each row, live items that are not its turn's, nor those items' namesakes.

    What the assistant names elsewhere in the dialogue, or the user likes there, comes only for lack of others.
    """
    corpus = job.corpus
    liked, targets = corpus.feedback.by_turn(LIKED, corpus.num_turns), job.examples.targets
    avoided = in_dialogue(job, liked.beside(targets) if len(targets.values) else liked)
    return _pool(job, kind).draw(row_seeds(job, seed), counts, most, barred_items(job), avoided)


def barred_items(job: Job) -> Ragged:
    """What can be no negative for each row: its turn's targets and mentions, and their namesakes."""
    corpus, examples = job.corpus, job.examples
    barred = row_targets(corpus, replace(examples, labels=None))
    if len(examples.targets.values):
        barred = barred.beside(Ragged(corpus.entity_ids, corpus.mention_offsets).take(examples.focus))
    return with_namesakes(barred, corpus.catalog)


def with_namesakes(rows: Ragged, catalog: Catalog) -> Ragged:
    if not catalog.namesakes:
        return rows
    ids, places = np.unique(rows.values, return_inverse=True)
    more = Ragged.from_rows([catalog.ids_named(catalog.name(i)) for i in ids.tolist()]).take(places)
    return Ragged(more.values, more.offsets[rows.offsets])


def counts_mentions(kind: Negatives, catalog: Catalog) -> bool:
    """Whether negatives are drawn by a popularity that the catalogue does not give."""
    return kind == "popularity" and (catalog.popularity is None or not catalog.popularity.any())


def _pool(job: Job, kind: Negatives) -> Pool:
    catalog = job.corpus.catalog
    if kind == "uniform":
        return Pool(catalog.item_ids)
    if catalog.popularity is not None and not counts_mentions(kind, catalog):
        return Pool(catalog.item_ids, catalog.popularity[catalog.rows(catalog.item_ids)] + _UNPOPULAR)
    counts, weights = job.background.mentions, np.full(len(catalog), _UNPOPULAR)
    weights[catalog.rows(np.array(list(counts), np.int64))] += list(counts.values())
    return Pool(catalog.item_ids, weights[catalog.rows(catalog.item_ids)])
