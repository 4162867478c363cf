"""What a field is, and what it is given."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec
import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.example_rules import Examples
from recwiz_tok.data.markup import BOS, EOS, SEP
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.fields.model_text import containing, edit
from recwiz_tok.ragged import Array, Ragged, first_occurrences, owners, ranges
from recwiz_tok.tensors.columns import Column, Sequences, Windows
from recwiz_tok.tensors.shaping import IGNORED, Options

T = TypeVar("T")


class Encoded(NamedTuple):
    """A context field's work, for the fields that are aligned with its tokens."""

    texts: Sequence[str]
    tokens: Ragged
    column: Sequences


@dataclass
class Job:
    script: Corpus
    examples: Examples
    engine: Engine
    options: Options
    distinct_entities: bool = False
    # Inputs for the model to continue: no response and no labels.
    generating: bool = False
    may_have_markers: bool = True
    notes: Counter[str] = field(default_factory=Counter)
    # Work that fields share: by the form in which turns were written, each stream's ids; and anything else.
    encoded: dict[object, dict[int, Ragged]] = field(default_factory=dict)
    _made: dict[object, Any] = field(default_factory=dict)
    contexts: dict[int, Encoded] = field(default_factory=dict)

    def once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def stream(self, number: int) -> Stream:
        if number >= len(self.engine.streams):
            raise InputError(f"the recipe needs {number + 1} tokenizers, but has {len(self.engine.streams)}")
        return self.engine.streams[number]

    @cached_property
    def _turns_with_markers(self) -> list[int]:
        return containing(self.script.texts, (BOS, SEP, EOS)) if self.may_have_markers else []

    def script_for(self, stream: Stream) -> Corpus:
        marked = self._turns_with_markers
        return edit(self.script, marked, stream.rewrite) if marked else self.script

    def mentions(self) -> Windows:
        """For each example, the numbers of the mentions in its input."""
        script = self.script
        rows = Ragged(np.arange(script.num_mentions), script.mention_offsets)
        if self.distinct_entities:
            rows = rows.where(first_occurrences(owners(script.mention_offsets[script.turn_offsets]), script.entity_ids))
        return Windows.over(rows, self.examples.first, self.examples.end)

    def responses(self) -> tuple[Array, Array]:
        """The turns that are responses, and each example's place among them."""
        if not self.examples.has_response:
            raise InputError(f"this recipe needs a response, which examples={self.examples.rule!r} does not leave")
        turns, places = np.unique(self.examples.focus, return_inverse=True)
        return turns, places

    def count(self, note: str, mask: Array) -> None:
        if number := int(np.count_nonzero(mask)):
            self.notes[note] += number


class Field(msgspec.Struct, frozen=True, tag=str.lower, omit_defaults=True, forbid_unknown_fields=True):
    # The call options that the field cannot honour.
    refuses: ClassVar[tuple[str, ...]] = ()

    def usable(self, script: Corpus, examples: Examples) -> tuple[Array, str] | None:
        """If the field cannot make a row of every example: those that it can, and why not the others."""
        return None

    def columns(self, job: Job) -> Sequence[Column]:
        raise NotImplementedError


def constant(values: Sequence[int], rows: int) -> Windows:
    """The same ids in every example."""
    return Windows(np.array(values, np.int64), np.zeros(rows, np.int64), np.full(rows, len(values)))


def ignored(like: Windows) -> Windows:
    """Labels that leave these windows out of the loss."""
    return Windows(np.full(like.lengths.max(initial=0), IGNORED), np.zeros_like(like.starts), like.lengths)


def covered(spans: Array, size: int, marks: Any = 1) -> Array:
    """An array of `size` zeros with a mark over each span. Where spans overlap, the later one wins."""
    lengths = np.maximum(spans[:, 1] - spans[:, 0], 0)
    out = np.zeros(size, np.int32)
    out[ranges(spans[:, 0], lengths)] = np.repeat(np.broadcast_to(marks, len(spans)), lengths)
    return out
