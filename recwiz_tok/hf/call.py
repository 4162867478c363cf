"""A call: transformers' arguments in, the engine's stages, and a `BatchEncoding` out."""

import threading
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from transformers.tokenization_utils_base import BatchEncoding

from recwiz_tok.caches import Once
from recwiz_tok.data.markup import WORD_GAP
from recwiz_tok.encoding.call_inputs import samples_of
from recwiz_tok.encoding.engine import Engine, Written
from recwiz_tok.encoding.stream import key_prefix
from recwiz_tok.errors import InputError
from recwiz_tok.hf.fallback import Request, StreamCall
from recwiz_tok.hf.hooks import RESULT_HOOKS, Hooks, StreamEncoding
from recwiz_tok.hf.results import OPTIONS, NoIds, Plan
from recwiz_tok.hf.wrapped import Tokenizers
from recwiz_tok.ragged import Ragged
from recwiz_tok.tensors.outputs import ENTITIES


class Caller:
    """Valid until the owner or one of its wrapped tokenizers changes."""

    def __init__(
        self, owner: Hooks, engine: Engine, wrapped: Tokenizers, overridden: set[str], lock: threading.RLock
    ) -> None:
        self._owner, self.engine, self.wrapped, self.overridden = owner, engine, wrapped, overridden
        self._streams = [
            StreamCall(t, stream, engine.guard, lock) for t, stream in zip(wrapped, engine.streams, strict=True)
        ]
        # Whether every text must go through `encodes` and `mergeEncoding`, to each tokenizer's own function.
        self.is_opaque = bool(overridden & RESULT_HOOKS) or not all(s.codec.has_tokenizer_json for s in engine.streams)
        self._is_direct = bool(wrapped) and not self.is_opaque
        self._plans, self.once = Once(), Once()

    def plan(self, kwargs: dict[str, Any]) -> Plan:
        try:
            key: Any = tuple(kwargs.items())
            plan = self._plans.get(key)
        except TypeError:
            key, plan = repr(kwargs), None
        return plan or self._plans(key, partial(self._new_plan, kwargs))

    def _new_plan(self, kwargs: dict[str, Any]) -> Plan:
        if "encodes" in self.overridden:
            # The override may have options of its own. What it passes on is checked there.
            kwargs = {name: value for name, value in kwargs.items() if name in OPTIONS}
        spec = self.engine.spec
        plan = Plan(self.engine.streams, {"max_entities": spec.options.max_entities} | kwargs, spec.catalog.pad_id)
        plan.options.check_names(self.wrapped.names)
        return plan

    def __call__(self, text: Any, pair: Any, kwargs: dict[str, Any], *, as_target: bool = False) -> Any:
        plan = self.plan(kwargs)
        is_simple = self._is_direct and pair is None and not plan.needs_own_call and not as_target
        if is_simple and type(text) is str:
            return plan.result(self._direct([text], plan), batched=False)
        if is_simple and type(text) is list and {*map(type, text)} == {str}:
            return plan.result(self._direct(text, plan), batched=True)
        words = bool(kwargs.get("is_split_into_words"))
        samples, batched = samples_of(text, pair, words=words)
        if len({*map(len, samples)}) > 1:
            raise InputError("a batch cannot mix pairs and single texts")
        sides = [list(map(WORD_GAP.join if words else str, side)) for side in zip(*samples, strict=True)] or [[]]
        return self._by_stream(sides, Request(plan, batched, words, as_target), kwargs)

    def _direct(self, texts: list[str], plan: Plan) -> dict[str, Any]:
        if len(texts) == 1 and plan.takes_one_row:
            return plan.one_row(*self.engine.run_one(texts[0]))
        streams, entities = self.engine.run(texts, spans=plan.options.return_entity_spans)
        out: dict[str, Any] = {}
        for shape, encoded in zip(plan.shapes, streams, strict=True):
            plan.add_stream(shape, encoded, entities.offsets, out)
        out[ENTITIES] = plan.entities(entities)
        return out

    def _by_stream(self, sides: list[list[str]], request: Request, kwargs: dict[str, Any]) -> Any:
        """The same stages, with each tokenizer's own function as the last. `sides` are the texts and their pairs."""
        engine, plan = self.engine, request.plan
        parsed = [engine.read(engine.link(side), placed=plan.options.return_entity_spans) for side in sides]
        entities = parsed[0].entities
        if len(parsed) > 1:
            entities = Ragged.from_rows([a + b for a, b in zip(*(p.entities.tolist() for p in parsed), strict=True)])
        if self._streams:
            encodings = self.encodes(list(zip(*map(engine.markers, parsed), strict=True)), request, kwargs)
            # Where texts overflow, each stream has rows of its own, and so needs entities of its own.
            rows, *others = (encoding.get("overflow_to_sample_mapping") for encoding in encodings)
            for encoding, own in zip(encodings[1:], others, strict=True):
                if own is not None:
                    encoding[ENTITIES] = plan.entities(entities.take(np.asarray(own, np.int64)))
            merged = self.merge(encodings)
        elif plan.options.return_entity_spans or kwargs.get("return_offsets_mapping"):
            raise InputError("spans and offsets count tokens, so they need tokenizers=")
        else:
            texts = (request.as_given(side.texts) for side in parsed)
            merged, rows = BatchEncoding(dict(zip(("raw_text", "raw_text_pair"), texts, strict=False))), None
        padded = plan.entities(entities if rows is None else entities.take(np.asarray(rows, np.int64)))
        merged[ENTITIES] = (
            padded if request.batched or plan.return_tensors or rows is not None else padded[0] or NoIds()
        )
        return merged

    def encodes(
        self,
        written: Sequence[Sequence[Written]],
        request: Request,
        kwargs: dict[str, Any],
        notes: Counter[str] | None = None,
    ) -> list[StreamEncoding]:
        """`written` has each stream's texts and, if there are pairs, their second halves."""
        functions = [partial(call, request, own, notes) for call, own in zip(self._streams, written, strict=True)]
        results = self._owner.encodes(functions, [request.as_given(own[0].texts) for own in written], **kwargs)
        names = self.wrapped.given_names if len(results) == len(self.wrapped) else ()
        encodings = [StreamEncoding(dict(result), getattr(result, "encodings", None)) for result in results]
        for number, encoding in enumerate(encodings):
            encoding.key_prefix = key_prefix(names, number)
        return encodings

    def merge(self, encodings: list[StreamEncoding]) -> Any:
        merged = self._owner.mergeEncoding(encodings)
        return merged if isinstance(merged, BatchEncoding) else BatchEncoding(dict(merged))
