"""What a field is, what it is given, and the table by which saved fields are found again."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from recwiz_tok.caches import Once
from recwiz_tok.checks import Declaration
from recwiz_tok.data.background import Background, dialogue_marks
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.example_rules import Examples
from recwiz_tok.data.markup import BOS, EOS, SEP
from recwiz_tok.encoding.engine import Encoded, Engine
from recwiz_tok.encoding.packed_text import containing
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.fields.model_text import edit
from recwiz_tok.ragged import IGNORED, Array, Ragged, first_occurrences, owners, ranges
from recwiz_tok.tensors.columns import Column, Sequences, Windows
from recwiz_tok.tensors.options import Options


class Placed(NamedTuple):
    """Mentions by their numbers, and each one's run of some flat array of tokens: [mentions, 2], or -1."""

    mentions: Array
    spans: Array


class EncodedContext(NamedTuple):
    """A context field's work, for the fields that are aligned with its tokens."""

    texts: Sequence[str]
    tokens: Ragged
    column: Sequences
    placed: Placed | None


class WholeExamples(NamedTuple):
    """The examples after each went through the stages as one string, as a subclass's overrides need."""

    entities: Ragged
    streams: dict[int, Encoded]


class Unfit(Exception):
    """A field found that it can make no row of some examples. The job runs again without them."""

    def __init__(self, examples: Array, reason: str) -> None:
        self.examples, self.reason = examples, reason


@dataclass
class Job:
    """What a field works from. In `corpus`, typed special tokens are guarded and items are in the recipe's style."""

    corpus: Corpus
    examples: Examples
    engine: Engine
    options: Options
    distinct_entities: bool = False
    # Inputs for the model to continue: no response and no labels.
    generating: bool = False
    may_have_markers: bool = True
    notes: Counter[str] = field(default_factory=Counter)
    whole: WholeExamples | None = None
    # For each stream that has a closed word table, the corpus with the words that its file split it into.
    split_corpora: dict[int, Corpus] = field(default_factory=dict)
    # For fields that read messages: each turn's text with the gaps between its messages marked.
    message_texts: Sequence[str] = ()
    # The streams whose `Context` must say where each mention lies.
    placed_streams: set[int] = field(default_factory=set)
    # The recipe's.
    fields: Sequence[Any] = ()
    prompt_template: str | None = None
    # The corpus as it was given, and each turn's number in it, if `corpus` has fewer.
    source: Corpus | None = None
    turn_numbers: Array | None = None
    # What is known of the whole data set, if this corpus is only a part of it.
    whole_background: Background | None = None
    # For a live dialogue, the lists of items that the caller gave, such as `history`.
    given: Mapping[str, list[int]] = field(default_factory=dict)
    # Work that fields share.
    once: Once = field(default_factory=Once)
    contexts: dict[int, EncodedContext] = field(default_factory=dict)
    # By stream, each turn's own ids, where a context had them anyway.
    turn_tokens: dict[int, Windows] = field(default_factory=dict)

    def stream(self, number: int) -> Stream:
        """Give the wrapped tokenizer's stream with this number, or raise `InputError` if there is none."""
        if number >= len(self.engine.streams):
            raise InputError(f"the recipe needs {number + 1} tokenizers, but has {len(self.engine.streams)}")
        return self.engine.streams[number]

    @property
    def dialogues(self) -> Array:
        """For each example, its dialogue's number."""
        return self.corpus.turn_offsets.searchsorted(self.examples.first, "right") - 1

    @property
    def origin_turns(self) -> Array:
        """For each example, the number of its focus turn in its dialogue as that was given."""
        focus = self.examples.focus
        turns = focus if self.turn_numbers is None else self.turn_numbers[focus.clip(max=len(self.turn_numbers) - 1)]
        return turns - self.given_corpus.turn_offsets[self.dialogues]

    @property
    def given_corpus(self) -> Corpus:
        """The corpus as the caller gave it, before its text was rewritten for the model."""
        return self.corpus if self.source is None else self.source

    @cached_property
    def dialogue_marks(self) -> Array:
        """For each dialogue, a value that identifies it in whichever shard it lies."""
        return dialogue_marks(self.given_corpus)

    @cached_property
    def background(self) -> Background:
        """What is known of the whole data set: users' histories and items' popularity."""
        return self.whole_background or Background.of(self.given_corpus)

    @cached_property
    def _turns_with_markers(self) -> list[int]:
        return containing(self.corpus.texts, (BOS, SEP, EOS)) if self.may_have_markers else []

    def corpus_for(self, stream: Stream) -> Corpus:
        """With that stream's tokens in place of the markers."""
        corpus, marked = self.split_corpora.get(stream.number, self.corpus), self._turns_with_markers
        return edit(corpus, marked, stream.rewrite) if marked else corpus

    @property
    def entity_ids(self) -> Array:
        """By the number of the mention."""
        return self.whole.entities.values if self.whole else self.corpus.entity_ids

    def mentions(self) -> Windows:
        """For each example, the numbers of the mentions in its input."""
        offsets = self.whole.entities.offsets if self.whole else self.corpus.mention_offsets
        rows = Ragged(np.arange(offsets[-1]), offsets)
        if self.distinct_entities:
            groups = owners(offsets if self.whole else offsets[self.corpus.turn_offsets])
            rows = rows.where(first_occurrences(groups, self.entity_ids))
        return Windows.of(rows) if self.whole else self.over_input(rows)

    def over_input(self, by_turn: Ragged) -> Windows:
        """For each example, the entities of its input's turns."""
        examples = self.examples
        return Windows.over(by_turn, examples.first, examples.focus if examples.hides_focus else examples.end)

    def latest_mentions(self) -> Windows:
        """Those that `max_entities` keeps."""
        return self.mentions().keep(self.options.max_entities, last=True)

    def responses(self) -> tuple[Array, Array]:
        """The turns that are responses, and each example's place among them."""
        if not self.examples.has_response:
            raise InputError(f"this recipe needs a response, which examples={self.examples.rule!r} does not leave")
        turns, places = np.unique(self.examples.focus, return_inverse=True)
        return turns, places

    def count(self, note: str, mask: Array) -> None:
        """Add the number of true values in `mask` to the summary, under the words `note`."""
        if number := int(np.count_nonzero(mask)):
            self.notes[note] += number


class Field(Declaration, frozen=True, tag=str.lower, forbid_unknown_fields=True):
    """A part of a recipe. Its attributes are its options, which are checked and saved; `columns` does its work."""

    # The call options that the field cannot honour.
    refuses: ClassVar[tuple[str, ...]] = ()
    # Whether it needs to know which tokens of its stream's `Context` each mention is.
    needs_places: ClassVar[bool] = False

    @property
    def reads_messages(self) -> bool:
        """Whether it reads a turn's calls, results and reasoning, and not only its text."""
        return False

    def needs_background(self, catalog: Catalog) -> bool:
        """Whether it reads `job.background`, for which the command makes a pass of its own."""
        return False

    def keys(self, prefix: str) -> list[str]:
        """The keys that it is sure to give, so that a recipe can refuse a clash. `prefix` is its stream's."""
        return [key for name in self.__struct_fields__ if name.endswith("key") and (key := getattr(self, name))]

    def usable(self, corpus: Corpus, examples: Examples) -> tuple[Array, str] | None:
        """If the field cannot make a row of every example: those that it can, and why not the others."""
        return None

    def columns(self, job: Job) -> Sequence[Column]:
        """Take a `Job`, which holds the corpus and its examples, and give this field's columns for them."""
        raise NotImplementedError


F = TypeVar("F", bound=Field)
FIELDS: dict[Any, type[Field]] = {}


def register_field(kind: type[F]) -> type[F]:
    """Let saved recipes name this class, by its own name in lower case. Use it as a decorator."""
    tag = kind.__struct_config__.tag
    known = FIELDS.setdefault(tag, kind)
    # A notebook cell that is run again, or a script that is also imported, defines the same class twice.
    if known.__module__ != kind.__module__ and (
        known.__module__.startswith("recwiz_tok.") or "__main__" not in (known.__module__, kind.__module__)
    ):
        raise InputError(f"{known.__module__} already has a field called {tag!r}; give yours another name")
    FIELDS[tag] = kind
    return kind


def columns_of(job: Job, fields: Sequence[Field]) -> list[Column]:
    return [column for own in fields for column in own.columns(job)]


def constant(values: Sequence[int], rows: int, dtype: Any = np.int64) -> Windows:
    """The same ids in every example."""
    return Windows(np.array(list(values), dtype), np.zeros(rows, np.int64), np.full(rows, len(values)))


def ignored(like: Windows) -> Windows:
    """Labels that leave these windows out of the loss."""
    return Windows(np.full(like.lengths.max(initial=0), IGNORED), np.zeros_like(like.starts), like.lengths)


def covered(spans: Array, size: int, marks: Any = 1) -> Array:
    """An array of `size` zeros with a mark over each span. Where spans overlap, the later one wins."""
    lengths = np.maximum(spans[:, 1] - spans[:, 0], 0)
    out = np.zeros(size, np.int32)
    out[ranges(spans[:, 0], lengths)] = np.repeat(np.broadcast_to(marks, len(spans)), lengths)
    return out
