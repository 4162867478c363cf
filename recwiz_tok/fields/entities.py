"""The entities of the input, and the targets."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from recwiz_tok.checks import Positive
from recwiz_tok.data.feedback import DISLIKED, LIKED
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Field, Job, register_field
from recwiz_tok.ragged import first_occurrences, owners
from recwiz_tok.tensors.columns import Column, Scalars, Sequences, Windows
from recwiz_tok.tensors.outputs import Output
from recwiz_tok.tensors.shape import truncate


@register_field
class Entities(Field, frozen=True):
    """The ids of the entities mentioned in the input, by both speakers, in order."""

    key: str = "entities"
    # A fixed number of slots, which keep the latest.
    slots: Positive | None = None
    multi_hot: bool = False
    # In place of the catalogue's pad id, and of its number of entities as a multi-hot vector's length.
    pad: int | None = None
    rows: Positive | None = None

    def columns(self, job: Job) -> Sequence[Column]:
        mentions = job.mentions()
        whole = mentions.onto(job.entity_ids[mentions.values])
        if self.multi_hot:
            return [multi_hot(self.key, whole, job, self.rows)]
        limit = min((limit for limit in (self.slots, job.options.max_entities) if limit is not None), default=None)
        kept = truncate(whole, limit, f"{self.key} over {limit}", job.notes, last=True)
        output = job.options.entity_output(job.corpus.catalog.pad_id if self.pad is None else self.pad)
        return [Sequences(self.key, kept, replace(output, width=self.slots or output.width))]


def multi_hot(key: str, ids: Windows, job: Job, rows: int | None) -> Sequences:
    catalog = job.corpus.catalog
    if rows is not None and catalog.ids.max(initial=-1) >= rows:
        raise InputError(f"{key} has {rows:,} rows, but the catalogue has ids up to {catalog.ids.max():,}")
    return Sequences(key, ids, Output(pad=catalog.pad_id, hot=rows or catalog.num_entities))


@register_field
class Feedback(Field, frozen=True):
    """The ids of the entities that the user has liked and disliked in the input's turns, in order."""

    liked_key: str = "liked"
    disliked_key: str = "disliked"

    def columns(self, job: Job) -> Sequence[Column]:
        corpus, columns = job.corpus, list[Column]()
        for key, kind in ((self.liked_key, LIKED), (self.disliked_key, DISLIKED)):
            by_turn = corpus.feedback.by_turn(kind, corpus.num_turns)
            dialogues = owners(by_turn.offsets[corpus.turn_offsets])
            windows = job.over_input(by_turn.where(first_occurrences(dialogues, by_turn.values)))
            columns.append(Sequences(key, windows, Output("entities", pad=corpus.catalog.pad_id)))
        return columns


@register_field
class HasTarget(Field, frozen=True):
    """1 if the response has a target, else 0. Where targets get no rows, also `rec_labels`: the first, else 0."""

    key: str = "rec"

    def columns(self, job: Job) -> Sequence[Column]:
        if job.generating:
            return []
        targets = job.examples.targets.take(job.examples.focus)
        has_one = (targets.lengths > 0).astype(np.int64)
        columns = [Scalars(self.key, Output(), has_one)]
        if job.examples.labels is None:
            first = np.append(targets.values, 0)[targets.offsets[:-1]] * has_one
            columns.append(Scalars("rec_labels", Output("targets"), first))
        return columns


def target_column(job: Job) -> Column:
    examples, output = job.examples, Output("targets", pad=job.corpus.catalog.pad_id)
    if examples.labels is not None:
        return Scalars("rec_labels", output, examples.labels)
    return Sequences("targets", Windows.over(examples.targets, examples.focus, examples.focus + 1), output)
