"""The entities of the input, and the targets."""

from collections.abc import Sequence

from msgspec.structs import replace

from recwiz_tok.checks import Positive
from recwiz_tok.fields.base import Field, Job, register_field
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

    def columns(self, job: Job) -> Sequence[Column]:
        catalog = job.corpus.catalog
        mentions = job.mentions()
        whole = mentions.onto(job.entity_ids[mentions.values])
        if self.multi_hot:
            return [Sequences(self.key, whole, Output(pad=catalog.pad_id, hot=catalog.num_entities))]
        limit = min((limit for limit in (self.slots, job.options.max_entities) if limit is not None), default=None)
        kept = truncate(whole, limit, f"{self.key} over {limit}", job.notes, last=True)
        output = job.options.entity_output(catalog.pad_id)
        return [Sequences(self.key, kept, replace(output, width=self.slots or output.width))]


def target_column(job: Job) -> Column:
    examples, output = job.examples, Output("targets", pad=job.corpus.catalog.pad_id)
    if examples.labels is not None:
        return Scalars("rec_labels", output, examples.labels)
    return Sequences("targets", Windows.over(examples.targets, examples.focus, examples.focus + 1), output)
