"""The forms in which transformers lets a caller give text: one or a batch, alone or paired, whole or in words."""

from collections.abc import Mapping
from typing import Any

from recwiz_tok.errors import InputError


def samples_of(text: Any, pair: Any, *, words: bool) -> tuple[list[Any], bool]:
    """Each sample as one or two sequences, and whether they came as a batch."""

    def listed(value: Any) -> Any:
        return list(value) if hasattr(value, "__iter__") and not isinstance(value, str | Mapping) else value

    def is_sequence(value: Any) -> bool:
        if words:
            return isinstance(value, list | tuple) and all(isinstance(word, str) for word in value)
        return isinstance(value, str)

    text, pair = listed(text), listed(pair)
    batched = isinstance(text, list) and not is_sequence(text)
    if not batched:
        samples: list[Any] = [(text, pair) if pair else (text,)]
    elif pair is None:
        samples = [row if isinstance(row, list | tuple) and not is_sequence(row) else (row,) for row in text]
    elif not isinstance(pair, list) or len(pair) != len(text):
        raise InputError("text_pair must be a list as long as text")
    else:
        samples = list(zip(text, pair, strict=True))
    for row, sample in enumerate(samples):
        if len(sample) not in (1, 2) or not all(map(is_sequence, sample)):
            shown = sample[0] if len(sample) == 1 else sample
            raise InputError(f"row {row}: expected {'a list of words' if words else 'a string'}, not {shown!r:.60}")
    return samples, batched
