"""A call on tagged text: straight through the engine where it can be, else step by step through the hooks."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from transformers.tokenization_utils_base import BatchEncoding

from recwiz_tok.data.markup import CLOSE, OPEN, PIN, SEP, WORD_GAP, mention_ranges, split_tags, unpin
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.errors import InputError
from recwiz_tok.hf.fallback import Mentions, StreamCall
from recwiz_tok.hf.plan import ENTITIES, OPTIONS, NoIds, Plan, encoding_of, unbatched
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.ragged import Ragged

if TYPE_CHECKING:
    from recwiz_tok.hf.tokenizer import BaseTokenizer

MARKER_HOOKS = ("replace_special_tokens", "replace_sep_token", "replace_bos_token", "replace_eos_token")
HOOKS = ("preprocess", "process_entities", *MARKER_HOOKS, "encodes", "mergeEncoding")
_MOST_PLANS = 64


class StreamEncoding(BatchEncoding):
    """One wrapped tokenizer's result, which knows what its keys become in a flat merge."""

    key_prefix = ""


def merge_flat(encodings: Sequence[Any]) -> Any:
    data = {}
    for number, encoding in enumerate(encodings):
        prefix = getattr(encoding, "key_prefix", f"tokenizer{number}_" if number else "")
        for key, value in encoding.items():
            if prefix + key in data:
                raise InputError(f"two tokenizers both give {prefix + key!r}; give them other names")
            data[prefix + key] = value
    return BatchEncoding(data, getattr(encodings[0], "encodings", None) if encodings else None)


class Calls:
    """Valid until the owner or one of its wrapped tokenizers changes."""

    def __init__(self, owner: BaseTokenizer, engine: Engine, linker: Any, lock: threading.RLock) -> None:
        self.owner, self.engine, self.linker = owner, engine, linker
        self.overridden = {name for name in HOOKS if owner._overrides(name)}
        self.streams = [StreamCall(t, stream, lock) for t, stream in zip(owner._wrapped, engine.streams, strict=True)]
        self.is_native = all(stream.is_native for stream in engine.streams)
        self._is_direct = bool(engine.streams) and self.is_native and self.overridden <= {"preprocess"}
        self._rewrites = bool(self.overridden) or linker is not None
        self._plans: dict[Any, Plan] = {}
        self._derived: dict[str, Any] = {}

    def plan(self, kwargs: dict[str, Any]) -> Plan:
        key = tuple(kwargs.items())
        try:
            return self._plans[key]
        except KeyError:
            pass
        except TypeError:
            key = (("options", repr(kwargs)),)
            if key in self._plans:
                return self._plans[key]
        if "encodes" in self.overridden:
            # The override may have options of its own. What it passes on is checked there.
            kwargs = {name: value for name, value in kwargs.items() if name in OPTIONS}
        plan = Plan(self.engine.streams, {"max_entities": self.owner.max_entities} | kwargs, self.owner.pad_entity_id)
        plan.options.check_names(self.owner._wrapped.names)
        if len(self._plans) >= _MOST_PLANS:
            self._plans = {}
        self._plans[key] = plan
        return plan

    def __call__(self, text: Any, pair: Any, kwargs: dict[str, Any]) -> Any:
        plan = self.plan(kwargs)
        if self._is_direct and pair is None and not plan.needs_own_call:
            batched = type(text) is not str
            if not batched or (type(text) is list and {*map(type, text)} == {str}):
                data = self._direct(text if batched else [text], plan)
                return encoding_of(data if batched or plan.return_tensors else unbatched(data))
        texts, pairs, batched = _rows(text, pair, words=bool(kwargs.get("is_split_into_words")))
        return self.stepwise(texts, pairs, kwargs, batched=batched)[0]

    def with_targets(self, text: Any, pair: Any, kwargs: dict[str, Any]) -> Any:
        """A call that may have a `text_target`, whose ids under the primary become `labels`."""
        target, target_pair = kwargs.pop("text_target", None), kwargs.pop("text_pair_target", None)
        length = kwargs.pop("max_target_length", None)
        if target is None:
            return self(text, pair, kwargs)
        texts, pairs, batched = _rows(target, target_pair, words=bool(kwargs.get("is_split_into_words")))
        own = kwargs if length is None else kwargs | {"max_length": length}
        targets = self.stepwise(texts, pairs, own, batched=batched, target=True)[0]
        if text is None:
            return targets
        encoding = self(text, pair, kwargs)
        encoding["labels"] = self.owner.model_inputs(targets)["input_ids"]
        return encoding

    def derived(self, name: str, make: Callable[[], Any]) -> Any:
        if name not in self._derived:
            self._derived[name] = make()
        return self._derived[name]

    def prepared_text(self, text: str) -> str:
        """A text after linking and `preprocess`."""
        if self.linker is not None:
            from recwiz_tok.linking.tagged import link_turns

            text = SEP.join(link_turns(text.split(SEP), self.linker))
        return self.owner.preprocess(text)

    def _direct(self, texts: list[str], plan: Plan) -> dict[str, Any]:
        if self._rewrites:
            texts = list(map(self.prepared_text, texts))
        if plan.options.return_entity_spans:
            return self._with_spans(texts, plan)
        if len(texts) == 1 and plan.one_row_is_unpadded:
            return plan.one_row(*self.engine.encode_one(texts[0]))
        *streams, entities = self.engine.encode(texts)
        out: dict[str, Any] = {}
        for shape, rows in zip(plan.shapes, streams, strict=True):
            plan.add_ids(shape, rows, out)
        out[ENTITIES] = plan.entities(entities)
        return out

    def _with_spans(self, texts: list[str], plan: Plan) -> dict[str, Any]:
        parsed = [self.engine.tags.split(text, f"row {row}") for row, text in enumerate(texts)]
        out: dict[str, Any] = {}
        for stream, shape in zip(self.engine.streams, plan.shapes, strict=True):
            written = [[stream.rewrite(part) if "<" in part else part for part in parts] for parts, _ in parsed]
            places = CharRanges.of([plan.latest(mention_ranges(parts)) for parts in written])
            plan.add_ids_and_spans(
                shape, *stream.encoder.encode_with_spans(list(map("".join, written)), places), places.rows, out
            )
        out[ENTITIES] = plan.entities(Ragged.from_rows([ids for _, ids in parsed]))
        return out

    def stepwise(
        self, texts: list[str], pairs: list[str] | None, kwargs: dict[str, Any], *, batched: bool, target: bool = False
    ) -> tuple[Any, list[Any]]:
        """The result, and the encodings that were merged into it."""
        owner, plan = self.owner, self.plan(kwargs)
        sides = [list(map(self.prepared_text, side)) for side in (texts, pairs) if side is not None]
        processed = [self._entities(side) for side in sides]
        entities = Ragged.from_rows([[i for _, ids in row for i in ids] for row in zip(*processed, strict=True)])

        def shaped(rows: Sequence[str]) -> Any:
            split = (
                [row.split(WORD_GAP) if row else [] for row in rows]
                if kwargs.get("is_split_into_words")
                else list(rows)
            )
            return split if batched else split[0]

        encodings = []
        if self.streams:
            written = [self._markers([text for text, _ in side]) for side in processed]
            places = (
                [self._places(*side) for side in zip(sides, processed, written, strict=True)]
                if plan.options.return_entity_spans
                else []
            )
            functions = [
                partial(
                    call,
                    plan,
                    shaped(written[1][n]) if pairs is not None else None,
                    [side[n] for side in places],
                    target,
                )
                for n, call in enumerate(self.streams)
            ]
            results = owner.encodes(functions, [shaped(rows) for rows in written[0]], **kwargs)
            encodings = [self._named(result, number, len(results)) for number, result in enumerate(results)]
            rows = self._overflow_rows(encodings, entities, plan)
            merged = owner.mergeEncoding(encodings)
            merged = merged if isinstance(merged, BatchEncoding) else BatchEncoding(dict(merged))
        else:
            if plan.options.return_entity_spans or kwargs.get("return_offsets_mapping"):
                raise InputError("spans and offsets count tokens, so they need tokenizers=")
            raw = {
                key: shaped([text for text, _ in side])
                for key, side in zip(("raw_text", "raw_text_pair"), processed, strict=False)
            }
            merged, rows = BatchEncoding(raw), None
        padded = plan.entities(entities if rows is None else entities.take(rows))
        merged[ENTITIES] = padded if batched or plan.return_tensors or rows is not None else padded[0] or NoIds()
        return merged, encodings

    def _entities(self, texts: list[str]) -> list[tuple[str, list[int]]]:
        if "process_entities" in self.overridden:
            return list(map(self.processed, texts))
        plain, ids = self.engine.tags.strip(texts)
        return list(zip(plain, ids.tolist(), strict=True))

    def processed(self, text: str) -> tuple[str, list[int]]:
        """`process_entities`. An override that cannot read pinned ids is given those mentions as plain words."""
        plain, ids = self.owner.process_entities(text)
        if PIN not in plain:
            return plain, ids
        parts = split_tags(text)
        tags = list(map(unpin, parts[1::2]))
        parts[1::2] = [OPEN + words + CLOSE if pinned is None else words for words, pinned in tags]
        plain, ids = self.owner.process_entities("".join(parts))
        remaining = iter(ids)
        merged = [next(remaining, None) if pinned is None else pinned for _, pinned in tags]
        return plain, [entity_id for entity_id in (*merged, *remaining) if entity_id is not None]

    def _markers(self, texts: list[str]) -> list[Sequence[str]]:
        """For each tokenizer, its texts."""
        if self.overridden.isdisjoint(MARKER_HOOKS):
            return [
                texts if is_composite(call.tokenizer) else list(map(call.stream.rewrite, texts))
                for call in self.streams
            ]
        rows = list(map(self.owner.replace_special_tokens, texts))
        if any(len(row) != len(self.streams) for row in rows):
            raise InputError("replace_special_tokens must return one text for each tokenizer")
        return list(zip(*rows, strict=True)) or [[] for _ in self.streams]

    def _places(
        self, tagged: list[str], processed: list[tuple[str, list[int]]], written: list[Sequence[str]]
    ) -> list[Mentions]:
        """For each tokenizer and text, the characters of each mention."""
        places: list[Mentions] = [[] for _ in self.streams]
        for row, (text, (plain, ids)) in enumerate(zip(tagged, processed, strict=True)):
            parts = self.engine.tags.parts(text, plain, ids)
            for number, rewritten in enumerate(self._markers(parts)):
                if "".join(rewritten) != written[number][row]:
                    raise InputError("entity spans cannot be given: an override of the markers moves the text around")
                places[number].append((written[number][row], mention_ranges(rewritten)))
        return places

    def _named(self, result: Mapping[str, Any], number: int, count: int) -> StreamEncoding:
        encoding = StreamEncoding(dict(result), getattr(result, "encodings", None))
        matched = count == len(self.streams)
        encoding.key_prefix = (
            self.engine.streams[number].settings.key_prefix if matched else f"tokenizer{number}_" * bool(number)
        )
        return encoding

    @staticmethod
    def _overflow_rows(encodings: list[Any], entities: Ragged, plan: Plan) -> Any:
        """The text of each of the primary's rows, if texts overflow. Other streams get entities of their own."""
        mappings = [encoding.get("overflow_to_sample_mapping") for encoding in encodings]
        rows = [None if mapping is None else np.asarray(mapping, np.int64) for mapping in mappings]
        for encoding, own in zip(encodings[1:], rows[1:], strict=True):
            if own is not None:
                encoding[ENTITIES] = plan.entities(entities.take(own))
        return rows[0] if rows else None


def _rows(text: Any, pair: Any, *, words: bool) -> tuple[list[str], list[str] | None, bool]:
    """Texts and their pairs as strings, and whether they came as a batch."""

    def one(value: Any) -> str:
        if words and isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
            return WORD_GAP.join(value)
        if words or not isinstance(value, str):
            raise InputError(f"expected {'a list of words' if words else 'a string'}, not {value!r:.60}")
        return str(value)

    def listed(value: Any) -> Any:
        return (
            value
            if value is None or isinstance(value, str | Mapping) or not hasattr(value, "__iter__")
            else list(value)
        )

    text, pair = listed(text), listed(pair)
    batched = isinstance(text, list) and (not words or (bool(text) and not isinstance(text[0], str)))
    if not batched:
        return [one(text)], [one(pair)] if pair else None, False
    is_pair = [
        isinstance(row, list | tuple) and len(row) == 2 and not (words and isinstance(row[0], str)) for row in text
    ]
    if pair is None and text and all(is_pair):
        text, pair = map(list, zip(*text, strict=True))
    if pair is not None and (not isinstance(pair, list) or len(pair) != len(text)):
        raise InputError("text_pair must be a list as long as text")
    return list(map(one, text)), None if pair is None else list(map(one, pair)), True
