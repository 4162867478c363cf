"""The response as an output of its own, for encoder-decoder models."""

from collections.abc import Sequence

from recwiz_tok.checks import Index, check_whole
from recwiz_tok.fields.base import Field, Job, register_field
from recwiz_tok.ragged import Frame
from recwiz_tok.tensors.columns import Column, Sequences, Windows
from recwiz_tok.tensors.outputs import Output
from recwiz_tok.tensors.shape import truncate


@register_field
class Response(Field, frozen=True):
    """The response's first tokens, then the end token. `max_length` counts the start and end tokens."""

    max_length: int
    key: str = "response"
    stream: Index = 0
    start_token: bool = False
    fixed_width: bool = False
    # In place of the tokenizer's pad id, such as -100 for labels.
    pad: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("a Response's max_length", self.max_length, 2 + self.start_token)

    def columns(self, job: Job) -> Sequence[Column]:
        if job.generating:
            return []
        stream = job.stream(self.stream)
        frame = Frame((stream.special_id("bos_token"),) if self.start_token else (), (stream.special_id("eos_token"),))
        turns, places = job.responses()
        if known := job.turn_tokens.get(self.stream):
            whole = Windows(known.values, known.starts[turns[places]], known.lengths[turns[places]])
        else:
            texts = job.corpus_for(stream).texts
            tokens = stream.codec.encoder.encode([texts[turn] for turn in turns.tolist()])
            whole = Windows.over(tokens, places, places + 1)
        what = f"{self.key} over {self.max_length} tokens"
        kept = truncate(whole, self.max_length - len(frame), what, job.notes, last=False)
        pad = stream.settings.pad_id if self.pad is None else self.pad
        output = Output("response", self.stream, pad=pad, width=self.max_length * self.fixed_width)
        return [Sequences(self.key, kept, output, frame)]
