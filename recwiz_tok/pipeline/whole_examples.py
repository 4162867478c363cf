"""Examples that go through the stages as one string each, as a subclass's overrides expect."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import structs

from recwiz_tok.encoding.engine import Encoded, Written
from recwiz_tok.errors import InputError
from recwiz_tok.fields import Context, Job
from recwiz_tok.fields.base import WholeExamples, columns_of
from recwiz_tok.pipeline.turns import LinkedTurns
from recwiz_tok.ragged import Array, Ragged, ranges
from recwiz_tok.recipes.recipe import Recipe
from recwiz_tok.tensors.columns import Column
from recwiz_tok.tensors.options import Options

# The encode stage of a subclass that overrides `encodes` or `mergeEncoding`, or of tokenizers with their own code.
OwnCall = Callable[[Sequence[Written], Options, Counter[str]], list[Column]]


def whole_columns(job: Job, turns: LinkedTurns, recipe: Recipe, own_call: OwnCall | None) -> list[Column]:
    """There is a string for each form that the recipe's contexts have."""
    engine, examples, spans = job.engine, job.examples, job.options.return_entity_spans

    def through_stages(form: Context) -> tuple[list[Any], Ragged]:
        strings, where = turns.strings(form, form.first_turns(examples), examples.end)
        if not own_call:
            return engine.run(strings, where, spans=spans, linked=True)
        parsed = engine.read(strings, where, placed=spans)
        return engine.markers(parsed), parsed.entities

    forms = {f.stream: structs.replace(f, stream=0) for f in recipe.fields if isinstance(f, Context)}
    results = {form: through_stages(form) for form in dict.fromkeys(forms.values())}
    (first_form, (defaults, entities)), *others = results.items()
    if spans and any(found.tolist() != entities.tolist() for _, (_, found) in others):
        raise InputError("entity spans cannot be given: under these overrides the streams hold other mentions")
    streams = dict(enumerate(defaults)) | {number: results[form][0][number] for number, form in forms.items()}
    if examples.hides_focus:
        earlier = engine.read(*turns.strings(first_form, first_form.first_turns(examples), examples.focus)).entities
        if spans:
            places = _places_of_start(earlier, entities)
            streams = {number: _only(stream, places) for number, stream in streams.items()}
        entities = earlier
    job.whole = WholeExamples(entities, streams)
    if not own_call:
        return columns_of(job, recipe.fields)

    kept = job.latest_mentions()
    chosen = kept.values[ranges(kept.starts, kept.lengths)]
    written = [_only(stream, chosen) for stream in streams.values()]
    return own_call(written, job.options, job.notes) + columns_of(
        job, [field for field in recipe.fields if not isinstance(field, Context)]
    )


def _places_of_start(start: Ragged, rows: Ragged) -> Array:
    """Where the values of `start` lie in `rows`, each of whose rows must begin with them."""
    places = ranges(rows.offsets[:-1], start.lengths)
    if (start.lengths > rows.lengths).any() or (rows.values[places] != start.values).any():
        raise InputError("entity spans cannot be given: these overrides move the mentions of earlier turns")
    return places


def _only(stream: Encoded | Written, mentions: Array) -> Any:
    if isinstance(stream, Written):
        return Written(stream.texts, stream.mentions and stream.mentions.take(mentions))
    return Encoded(stream.tokens, None if stream.spans is None else stream.spans[mentions])
