"""The function that `encodes` gets for one wrapped tokenizer: the engine if it can serve, else the tokenizer itself."""

from __future__ import annotations

import copy
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from transformers.tokenization_utils_base import BatchEncoding

from recwiz_tok.data.markup import GUARD, WORD_GAP, unescape
from recwiz_tok.encoding.guard import renamed_definition
from recwiz_tok.encoding.packed_text import utf8
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.hf.plan import ENTITIES, Plan, SpanLists, encoding_of, unbatched
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.tensors.batch import Layout, stack
from recwiz_tok.tensors.shaping import SPANS

# For each text: itself, and the characters of each of its mentions.
Mentions = list[tuple[str, list[tuple[int, int]]]]
_COMPOSITE_ONLY = ("max_entities", "return_entity_spans")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    else:
        for inner in value or ():
            yield from _strings(inner)


def _mapped(value: Any, change: Any) -> Any:
    return value if value is None else change(value) if isinstance(value, str) else [_mapped(v, change) for v in value]


class StreamCall:
    def __init__(self, tokenizer: Any, stream: Stream, lock: threading.RLock) -> None:
        self.tokenizer, self.stream, self._lock = tokenizer, stream, lock
        self._plan = lru_cache(64)(lambda items: Plan([stream], dict(items), 0, bare_keys=True))

    def __call__(
        self,
        call: Plan,
        pair: Any,
        places: list[Mentions],
        target: bool,
        text: Any,
        text_pair: Any = None,
        **kwargs: Any,
    ) -> Any:
        pair = pair if text_pair is None else text_pair
        kwargs = {name: value for name, value in kwargs.items() if name not in _COMPOSITE_ONLY}
        if isinstance(length := kwargs.get("max_length"), Mapping):
            kwargs["max_length"] = length.get(self.stream.settings.name)
        plan = self._plan(tuple(kwargs.items()))
        if is_composite(self.tokenizer):
            encoding = self.tokenizer(text, pair, **kwargs, return_entity_spans=False)
            del encoding[ENTITIES]
            if places:
                raise InputError("entity spans cannot be given for a BaseTokenizer inside another; wrap its tokenizers")
            return encoding
        guarded = [string for string in _strings([text, pair]) if GUARD in string]
        protected = any(map(self.stream.controls.protects, guarded))
        is_simple = pair is None and not (plan.needs_own_call or places or target)
        if (text == [] and not kwargs.get("is_split_into_words")) or (
            is_simple and (self.stream.is_native or protected)
        ):
            return self._by_engine(text, plan)

        tokenizer, change = self.tokenizer, unescape
        if protected:
            if places or kwargs.get("return_offsets_mapping") or not self.stream.is_native:
                raise InputError("these options cannot keep an escaped special token as text; encode such texts alone")
            tokenizer, change = self._renamed, lambda text: self.stream.controls.unguard(text, rename=True)[0]
        texts = (_mapped(text, change), _mapped(pair, change)) if guarded else (text, pair)
        # transformers makes NumPy arrays from lists several times as fast as it makes torch tensors.
        via_numpy = plan.return_tensors == "pt"
        encoding = self._own_call(tokenizer, *texts, target, kwargs | {"return_tensors": "np"} if via_numpy else kwargs)
        if via_numpy:
            encoding.data = {key: plan.tensor(array) for key, array in encoding.items()}
        if places:
            self._add_spans(encoding, (text, pair), texts, places, kwargs, call)
        return encoding

    def _by_engine(self, text: Any, plan: Plan) -> Any:
        out: dict[str, Any] = {}
        single = isinstance(text, str)
        plan.add_ids(plan.shapes[0], self.stream.encoder.encode([text] if single else text), out)
        return encoding_of(unbatched(out) if single and not plan.return_tensors else out)

    @cached_property
    def _renamed(self) -> Any:
        """The tokenizer with its control tokens under their aliases."""
        aliases, renamed = self.stream.controls.aliases, copy.copy(self.tokenizer)
        renamed._tokenizer = Tokenizer.from_str(renamed_definition(self.stream.config, aliases))
        renamed._tokenizer.post_processor = self.tokenizer.backend_tokenizer.post_processor
        renamed._special_tokens_map = {role: aliases.get(t, t) for role, t in renamed.special_tokens_map.items()}
        return renamed

    def _own_call(self, tokenizer: Any, text: Any, pair: Any, target: bool, kwargs: dict[str, Any]) -> Any:
        utf8(list(_strings([text, pair])))
        inputs = {"text_target": text, "text_pair_target": pair} if target else {"text": text, "text_pair": pair}
        # A backend keeps a call's padding and truncation, which other threads and a cache fingerprint would see.
        with self._lock:
            try:
                return tokenizer(**inputs, **kwargs)
            finally:
                if (backend := vars(tokenizer).get("_tokenizer")) is not None:
                    backend.no_padding()
                    backend.no_truncation()

    def _located(self, texts: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """For each row, its tokens' sequence ids, word ids and offsets."""
        wanted = dict.fromkeys(("return_offsets_mapping", "return_token_type_ids", "return_special_tokens_mask"), True)
        out = self._own_call(self.tokenizer, texts[0], texts[1], False, kwargs | wanted | {"return_tensors": None})
        if out.encodings:
            return out.encodings
        if "offset_mapping" not in out or kwargs.get("is_split_into_words"):
            raise InputError(f"entity spans need token offsets, which {type(self.tokenizer).__name__} does not give")
        columns = [out[key] for key in ("token_type_ids", "special_tokens_mask", "offset_mapping")]
        single = isinstance(texts[0], str) and "overflow_to_sample_mapping" not in out
        return [
            SimpleNamespace(sequence_ids=types, word_ids=[None if m else 0 for m in mask], offsets=offsets)
            for types, mask, offsets in ([columns] if single else zip(*columns, strict=True))
        ]

    def _add_spans(
        self,
        encoding: Any,
        given: Sequence[Any],
        texts: Sequence[Any],
        places: list[Mentions],
        kwargs: dict[str, Any],
        call: Plan,
    ) -> None:
        words = bool(kwargs.get("is_split_into_words"))
        if list(_strings(given)) != [
            w for side in places for text, _ in side for w in text.split(WORD_GAP) if text or not words
        ]:
            raise InputError("entity spans cannot be given: an override of `encodes` changes the text")
        cut = encoding.encodings or self._located(texts, kwargs)
        uncut = self._located(texts, {"is_split_into_words": words, "verbose": False})
        mapping = encoding.get("overflow_to_sample_mapping")
        rows = []
        for row, source in enumerate(range(len(cut)) if mapping is None else map(int, mapping)):
            spans = []
            for side, (text, mentions) in enumerate(side[source] for side in places):
                kept, everything = (_covering(e, side, text, mentions) for e in (cut[row], uncut[source]))
                spans += [
                    [a[0], a[-1] + 1] if a and len(a) == len(b) else [-1, -1]
                    for a, b in zip(kept, everything, strict=True)
                ]
            rows.append(call.latest(spans))
        tensors = kwargs.get("return_tensors")
        if call.pads_entities or tensors:
            array = stack(rows, Layout(-1, width=call.entity_layout.width), (2,)).array
            rows = array.tolist()
        single = isinstance(given[0], str) or (words and (not given[0] or isinstance(given[0][0], str)))
        if tensors:
            encoding[SPANS] = BatchEncoding({SPANS: array}, tensor_type=tensors)[SPANS]
        else:
            encoding[SPANS] = rows[0] if single and mapping is None else SpanLists(rows)


def _covering(encoding: Any, side: int, text: str, mentions: list[tuple[int, int]]) -> list[list[int]]:
    """For each mention in one text of a pair, the positions of the tokens that overlap it."""
    plain = unescape(text)
    word_starts = [0, *accumulate(len(word) + len(WORD_GAP) for word in plain.split(WORD_GAP))]
    guards = [match.end() for match in re.finditer(GUARD, text)]
    bounds = np.array(mentions, np.int64).reshape(-1, 2)
    bounds -= len(GUARD) * np.searchsorted(guards, bounds, "right")
    covering: list[list[int]] = [[] for _ in mentions]
    tokens = zip(encoding.sequence_ids, encoding.word_ids, encoding.offsets, strict=True)
    for position, (sequence, word, (start, end)) in enumerate(tokens):
        if sequence == side and word is not None:
            base = word_starts[word] if len(word_starts) > 2 else 0
            at = int(np.searchsorted(bounds[:, 1], base + start, "right"))
            while at < len(mentions) and bounds[at, 0] < base + end:
                covering[at] += [position] * bool(bounds[at, 0] < bounds[at, 1])
                at += 1
    return covering
