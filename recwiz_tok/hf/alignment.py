"""The `tokenizers` encodings behind `word_ids()` and its kin. The engine makes none, so they are made on request."""

import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from tokenizers import Tokenizer

from recwiz_tok.compat.transformers import changed_encoding
from recwiz_tok.data.markup import MARK, unescape
from recwiz_tok.encoding.backends.guarded import renamed_definition
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.hf.results import Plan

_ALIAS = re.compile("\ufdd3[^\ufdd3]+\ufdd3")


def _backend(engine: Engine, number: int, *, renamed: bool) -> tuple[Any, threading.Lock]:
    """From the definition, not the wrapped tokenizer, which may have changed since the call."""
    codec = engine.streams[number].codec

    def make() -> tuple[Any, threading.Lock]:
        definition: Any = engine.spec.streams[number].definition
        backend = Tokenizer.from_str(definition)
        if renamed:
            frame = backend.post_processor
            backend = Tokenizer.from_str(renamed_definition(codec.config, codec.controls.aliases))
            backend.post_processor = frame
        return backend, threading.Lock()

    return codec.once(("alignment", renamed), make)


def encodings_of(engine: Engine, number: int, plan: Plan, texts: Sequence[str]) -> list[Any]:
    """For one stream's texts as its tokenizer sees them. That stream is the plan's first."""
    settings, controls, shape = engine.streams[number].settings, engine.streams[number].codec.controls, plan.shapes[0]
    renamed = any(MARK in text and controls.protects(text) for text in texts)
    texts = [controls.unguard(text, rename=True)[0] if renamed else unescape(text) for text in texts]
    backend, lock = _backend(engine, number, renamed=renamed)
    with lock:
        backend.no_truncation()
        backend.no_padding()
        if shape.max_length:
            backend.enable_truncation(shape.max_length, direction=settings.truncation_side)
        if plan.options.pads and (shape.output.width or plan.options.padding != "max_length"):
            backend.enable_padding(
                direction="left" if shape.output.left else "right",
                pad_id=settings.pad_id,
                pad_type_id=settings.pad_type,
                pad_token=settings.special_tokens["pad_token"],
                length=shape.output.width or None,
                pad_to_multiple_of=shape.output.multiple,
            )
        encodings = backend.encode_batch(texts, add_special_tokens=plan.options.add_special_tokens)
    if renamed:
        return [without_aliases(e, [text], controls.aliases) for e, text in zip(encodings, texts, strict=True)]
    return encodings


def without_aliases(encoding: Any, sides: Sequence[str | Sequence[str]], aliases: Mapping[str, str]) -> Any:
    """An encoding of text whose control tokens had aliases, as if they had their names. A side may be in words."""
    names = {alias: name for name, alias in aliases.items()}

    def shortened(text: str) -> Callable[[int], int]:
        found = [match for match in _ALIAS.finditer(text) if match[0] in names]
        ends, gains = [m.end() for m in found], [0, *accumulate(len(m[0]) - len(names[m[0]]) for m in found)]
        return lambda position: position - gains[bisect_right(ends, position)]

    moves = [shortened(side) if isinstance(side, str) else list(map(shortened, side)) for side in sides]
    offsets = list(encoding.offsets)
    for at, (side, word) in enumerate(zip(encoding.sequence_ids, encoding.word_ids, strict=True)):
        if side is not None and word is not None:
            move: Any = moves[side]
            offsets[at] = tuple(map(move if callable(move) else move[word], offsets[at]))
    tokens = [_ALIAS.sub(lambda match: names.get(match[0], match[0]), token) for token in encoding.tokens]
    return changed_encoding(encoding, tokens=tokens, offsets=offsets)
