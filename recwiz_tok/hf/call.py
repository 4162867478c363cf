"""A call: transformers' arguments in, the engine's stages, and a `BatchEncoding` out."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from transformers.tokenization_utils_base import BatchEncoding

from recwiz_tok.caches import Once
from recwiz_tok.compat.transformers import late_encoding
from recwiz_tok.data.markup import WORD_GAP
from recwiz_tok.encoding.call_inputs import samples_of
from recwiz_tok.encoding.engine import Engine, Written
from recwiz_tok.encoding.stream import key_prefix
from recwiz_tok.errors import InputError
from recwiz_tok.hf.alignment import encodings_of
from recwiz_tok.hf.fallback import Request, StreamCall
from recwiz_tok.hf.hooks import RESULT_HOOKS, StreamEncoding, own_entry_points
from recwiz_tok.hf.results import LANGUAGES, OPTIONS, LengthWarning, NoIds, Plan, unbatched
from recwiz_tok.hf.wrapped import Tokenizers, is_entity_only
from recwiz_tok.ragged import Ragged
from recwiz_tok.tensors.outputs import ENTITIES


def sides_of(samples: Sequence[Any]) -> list[list[Any]]:
    """The samples' texts and, if they are pairs, their second halves."""
    if len({*map(len, samples)}) > 1:
        raise InputError("a batch cannot mix pairs and single texts")
    return list(map(list, zip(*samples, strict=True))) or [[]]


class Caller:
    """Valid until the owner or one of its wrapped tokenizers changes."""

    def __init__(
        self, owner: Any, engine: Engine, wrapped: Tokenizers, overridden: set[str], lock: threading.RLock
    ) -> None:
        self.owner, self.engine, self.wrapped, self.overridden = owner, engine, wrapped, overridden
        self.own_entry_points, self.warn = own_entry_points(owner), LengthWarning()
        self._streams = [StreamCall(t, engine, number, lock, self.warn) for number, t in enumerate(wrapped)]
        has_own_code = any(map(is_entity_only, wrapped)) or not all(s.codec.has_tokenizer_json for s in engine.streams)
        # Whether every text must go through `encodes` and `mergeEncoding`, to each tokenizer's own function.
        self.is_opaque = has_own_code or bool(overridden & RESULT_HOOKS)
        self._is_direct = bool(wrapped) and not self.is_opaque
        self._plans, self.once = Once(), Once()

    def plan(self, kwargs: dict[str, Any]) -> Plan:
        try:
            return self._plans[tuple(kwargs.items())]
        except KeyError:
            key: Any = tuple(kwargs.items())
        except TypeError:
            key = repr(kwargs)
        return self._plans(key, partial(self._new_plan, kwargs))

    def _new_plan(self, kwargs: dict[str, Any]) -> Plan:
        if "encodes" in self.overridden:
            # The override may have options of its own. What it passes on is checked there.
            kwargs = {name: value for name, value in kwargs.items() if name in OPTIONS}
        for name in (name for name in LANGUAGES if kwargs.get(name)):
            if any(getattr(tokenizer, name, kwargs[name]) != kwargs[name] for tokenizer in self.wrapped):
                raise InputError(f"a call cannot change the language; set `tok.{name} = {kwargs[name]!r}` first")
        spec = self.engine.spec
        kwargs = {"max_entities": spec.options.max_entities} | kwargs
        plan = Plan(self.engine.streams, kwargs, spec.catalog.pad_id, self.warn)
        plan.options.check_names(self.wrapped.names)
        return plan

    def in_any_form(self, encode: Callable[..., Any], text: Any, pair: Any, kwargs: dict[str, Any]) -> Any:
        """`encode` for a data set's rows too, and for a `text_target`, whose ids under the primary become `labels`."""
        if type(text) is not str and isinstance(text, Mapping):
            # A batch or a row, as `datasets.map(tok)` passes it.
            if "text" not in text:
                raise InputError("there is no column called 'text'; name yours, as in map(tok, input_columns='...')")
            text = text["text"]
        kwargs = (kwargs.pop("tokenizer_kwargs", None) or {}) | kwargs
        target, target_pair = kwargs.pop("text_target", None), kwargs.pop("text_pair_target", None)
        length = kwargs.pop("max_target_length", None)
        if target is None:
            return encode(text, pair, kwargs)
        targets = encode(target, target_pair, kwargs | ({"max_length": length} if length else {}), as_target=True)
        if text is None:
            return targets
        encoding = encode(text, pair, kwargs)
        encoding["labels"] = self.owner.model_inputs(targets)["input_ids"]
        return encoding

    def encode(self, text: Any, pair: Any, kwargs: dict[str, Any], *, as_target: bool = False) -> Any:
        plan = self.plan(kwargs)
        if self._is_direct and pair is None and not plan.needs_own_call and not as_target:
            if type(text) is str:
                return self.direct([text], plan, False)
            if type(text) is list and {*map(type, text)} == {str}:
                # A copy, which `word_ids()` can still read when the caller has changed the list.
                return self.direct(text.copy(), plan, True)
        words = bool(kwargs.get("is_split_into_words"))
        samples, batched = samples_of(text, pair, words=words)
        sides = [list(map(WORD_GAP.join if words else str, side)) for side in sides_of(samples)]
        return self._by_stream(sides, Request(plan, batched, words, as_target), kwargs)

    __call__ = encode

    def direct(self, texts: list[str], plan: Plan, batched: bool) -> Any:
        if len(texts) == 1 and plan.takes_one_row:
            out = plan.one_row(*self.engine.run_one(texts[0]))
        else:
            streams, entities = self.engine.run(texts, spans=plan.options.return_entity_spans)
            out = {}
            for shape, encoded in zip(plan.shapes, streams, strict=True):
                plan.add_stream(shape, encoded, entities.offsets, out)
            out[ENTITIES] = plan.entities(entities)
        return late_encoding(out if batched or plan.return_tensors else unbatched(out), (self.encodings, texts, plan))

    def encodings(self, texts: list[str], plan: Plan) -> list[Any]:
        """The primary's `tokenizers` encodings for a direct call."""
        written = self.engine.markers(self.engine.read(self.engine.link(texts)))
        return encodings_of(self.engine, 0, plan, written[0].texts)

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
        results = self.owner.encodes(functions, [request.as_given(own[0].texts) for own in written], **kwargs)
        names = self.wrapped.given_names if len(results) == len(self.wrapped) else ()
        encodings = [StreamEncoding(dict(result)) for result in results]
        for number, encoding in enumerate(encodings):
            encoding.align_like(results[number])
            encoding.key_prefix = key_prefix(names, number)
        return encodings

    def merge(self, encodings: list[StreamEncoding]) -> Any:
        merged = self.owner.mergeEncoding(encodings)
        return merged if isinstance(merged, BatchEncoding) else BatchEncoding(dict(merged))
