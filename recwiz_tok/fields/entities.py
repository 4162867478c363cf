"""The entities of the input, and the targets."""

from __future__ import annotations

from collections.abc import Sequence

from recwiz_tok.fields.base import Field, Job
from recwiz_tok.tensors.batch import Layout
from recwiz_tok.tensors.columns import Column, Scalars, Sequences, Windows


class Entities(Field, frozen=True):
    """The ids of the entities mentioned in the input, by both speakers, in order."""

    key: str = "entities"
    # A fixed number of slots, which keep the latest.
    slots: int | None = None
    multi_hot: bool = False

    def columns(self, job: Job) -> Sequence[Column]:
        catalog = job.script.catalog
        whole = job.mentions()
        whole = whole.onto(job.script.entity_ids[whole.values])
        if self.multi_hot:
            return [Sequences(self.key, whole, Layout(catalog.pad_id, hot=catalog.num_entities))]
        limits = [limit for limit in (self.slots, job.options.max_entities) if limit is not None]
        limit = min(limits, default=None)
        kept = whole.keep(limit, last=True)
        job.count(f"truncated: {self.key} over {limit} lost their earliest", kept.lengths < whole.lengths)
        layout = Layout(catalog.pad_id, width=self.slots) if self.slots else job.options.entity_layout(catalog.pad_id)
        return [Sequences(self.key, kept, layout)]


def target_column(job: Job) -> Column:
    examples = job.examples
    if examples.labels is not None:
        return Scalars("rec_labels", Layout(), examples.labels)
    targets = Windows.over(examples.targets, examples.focus, examples.focus + 1)
    return Sequences("targets", targets, Layout(job.script.catalog.pad_id))
