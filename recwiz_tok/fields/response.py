"""The response as an output of its own, for encoder-decoder models."""

from __future__ import annotations

from collections.abc import Sequence

from recwiz_tok.encoding.stream import Frame
from recwiz_tok.fields.base import Field, Job
from recwiz_tok.tensors.batch import Layout
from recwiz_tok.tensors.columns import Column, Sequences, Windows


class Response(Field, frozen=True):
    """The response's first tokens, then the end token. `max_length` counts the start and end tokens."""

    max_length: int
    key: str = "response"
    stream: int = 0
    start_token: bool = False
    fixed_width: bool = False
    # In place of the tokenizer's pad id, such as -100 for labels.
    pad: int | None = None

    def columns(self, job: Job) -> Sequence[Column]:
        if job.generating:
            return []
        stream = job.stream(self.stream)
        frame = Frame((stream.special_id("bos_token"),) if self.start_token else (), (stream.special_id("eos_token"),))
        turns, places = job.responses()
        texts = job.script_for(stream).texts
        whole = Windows.over(stream.encoder.encode([texts[turn] for turn in turns.tolist()]), places, places + 1)
        kept = whole.keep(self.max_length - len(frame), last=False)
        job.count(f"truncated: {self.key} over {self.max_length} tokens lost their end", kept.lengths < whole.lengths)
        pad = stream.settings.pad_id if self.pad is None else self.pad
        layout = Layout(pad, width=self.max_length if self.fixed_width else 0)
        return [Sequences(self.key, kept, layout, frame)]
