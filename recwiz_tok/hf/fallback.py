"""The function that `encodes` gets for one wrapped tokenizer: the engine if it can serve, else the tokenizer itself."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from recwiz_tok.caches import Once
from recwiz_tok.compat import transformers as compat
from recwiz_tok.data.markup import MARK, WORD_GAP, unescape
from recwiz_tok.encoding.backends.guarded import renamed_definition
from recwiz_tok.encoding.call_inputs import samples_of
from recwiz_tok.encoding.engine import Engine, Written, encode_written
from recwiz_tok.encoding.packed_text import utf8
from recwiz_tok.errors import InputError
from recwiz_tok.hf.alignment import encodings_of, without_aliases
from recwiz_tok.hf.own_spans import LocatedRow, span_rows
from recwiz_tok.hf.results import LengthWarning, Plan
from recwiz_tok.hf.wrapped import is_entity_only
from recwiz_tok.tensors.outputs import ENTITIES, SPANS
from recwiz_tok.tensors.shape import truncation_note


class Request(NamedTuple):
    """What the composite was asked for, and in which form its texts came."""

    plan: Plan
    batched: bool = True
    words: bool = False
    as_target: bool = False

    def as_given(self, texts: Sequence[str]) -> Any:
        rows = [text.split(WORD_GAP) if text else [] for text in texts] if self.words else list(texts)
        return rows if self.batched else rows[0]


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    else:
        for inner in value or ():
            yield from strings_in(inner)


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    return value if value is None else change(value) if isinstance(value, str) else [_mapped(v, change) for v in value]


def _longest(ids: Any) -> int:
    return max(map(len, ids)) if len(ids) and hasattr(ids[0], "__len__") else len(ids)


class StreamCall:
    def __init__(self, tokenizer: Any, engine: Engine, number: int, lock: threading.RLock, warn: LengthWarning) -> None:
        self._tokenizer, self._engine, self._stream = tokenizer, engine, engine.streams[number]
        self._codec, self._guard = self._stream.codec, engine.guard
        self._lock, self._warn, self._plans = lock, warn, Once()

    def __call__(
        self,
        request: Request,
        sides: Sequence[Written],
        notes: Counter[str] | None,
        text: Any,
        text_pair: Any = None,
        **kwargs: Any,
    ) -> Any:
        """The caller binds the first three arguments, and `encodes` gives the rest."""
        if is_entity_only(self._tokenizer):
            return compat.encoding_of({})
        given = [request.as_given(side.texts) for side in sides] if len(sides) > 1 or sides[0].mentions else []
        texts = [text, given[1] if text_pair is None and len(sides) > 1 else text_pair]
        if spans := sides[0].mentions is not None:
            if self._codec.is_composite:
                raise InputError("entity spans cannot be given for a BaseTokenizer inside another; wrap its tokenizers")
            if list(strings_in(texts)) != list(strings_in(given)):
                raise InputError("entity spans cannot be given: an override of `encodes` changes the text")
        marked = [string for string in strings_in(texts) if MARK in string]
        texts = _mapped(texts, self._guard.escaped) if marked else texts
        protected = any(self._codec.controls.protects(self._guard.escaped(string)) for string in marked)

        kwargs = {name: value for name, value in kwargs.items() if name not in ("max_entities", "return_entity_spans")}
        if isinstance(length := kwargs.get("max_length"), Mapping):
            kwargs["max_length"] = length.get(self._stream.settings.name)
        own = kwargs | {"max_entities": request.plan.options.max_entities}
        plan = self._plans(tuple(own.items()), lambda: Plan([self._stream], own, 0, self._warn, bare_keys=True))
        is_simple = texts[1] is None and not (plan.needs_own_call or request.as_target or self._codec.is_composite)
        if is_simple and (self._codec.has_tokenizer_json or protected or text == []):
            return self._by_engine(texts[0], sides[0], plan, notes)

        tokenizer = self._tokenizer
        if protected and not self._codec.is_composite:
            if spans or kwargs.get("return_offsets_mapping") or not self._codec.has_tokenizer_json:
                raise InputError("these options cannot keep an escaped special token as text; encode such texts alone")
            tokenizer, texts = self._renamed, _mapped(texts, lambda s: self._codec.controls.unguard(s, rename=True)[0])
        elif marked and not self._codec.is_composite:
            texts = _mapped(texts, unescape)
        call = partial(self._own_call, tokenizer, request.as_target)
        if plan.return_tensors == "pt":
            # transformers makes NumPy arrays from lists several times as fast as it makes torch tensors.
            encoding = call(texts, kwargs | {"return_tensors": "np"})
            encoding.data = {key: plan.tensor(array) for key, array in encoding.items()}
        else:
            encoding = call(texts, kwargs)
        if tokenizer is not self._tokenizer:
            self._restore_names(encoding, texts, words=bool(kwargs.get("is_split_into_words")))
        if not self._codec.is_composite:
            plan.check_length(plan.shapes[0], _longest(encoding["input_ids"]) - len(plan.shapes[0].frame))
        if notes is not None and plan.shapes[0].max_length and not isinstance(text, str):
            self._count_truncated(partial(call, kwargs={"verbose": False}), texts, encoding, plan, notes)
        if spans:
            sources = encoding.get("overflow_to_sample_mapping")
            cut = encoding.encodings or self._located(texts, kwargs)
            uncut = self._located(texts, {"is_split_into_words": request.words, "verbose": False})
            rows = plan.spans(span_rows(sides, cut, uncut, sources))
            encoding[SPANS] = rows if request.batched or plan.return_tensors or sources is not None else rows[0]
        return encoding

    def _by_engine(self, text: Any, written: Written, plan: Plan, notes: Counter[str] | None) -> Any:
        texts, mentions = [text] if isinstance(text, str) else text, written.mentions
        offsets = mentions.rows.searchsorted(np.arange(len(texts) + 1)) if mentions else None
        out: dict[str, Any] = {}
        plan.add_stream(plan.shapes[0], encode_written(self._stream, Written(texts, mentions)), offsets, out, notes)
        source = encodings_of, self._engine, self._stream.number, plan, list(texts)
        return plan.result(out, not isinstance(text, str), source if self._codec.has_tokenizer_json else None)

    def _restore_names(self, encoding: Any, texts: Sequence[Any], *, words: bool) -> None:
        """What `tokens()` and `char_to_token()` read still has the aliases, and counts their characters."""
        samples, sources = samples_of(texts[0], texts[1], words=words)[0], encoding.get("overflow_to_sample_mapping")
        for row, own in enumerate(encoding.encodings):
            sample = samples[row if sources is None else int(sources[row])]
            encoding.encodings[row] = without_aliases(own, sample, self._codec.controls.aliases)

    @cached_property
    def _renamed(self) -> Any:
        """The tokenizer with its control tokens under their aliases."""
        aliases = self._codec.controls.aliases
        backend = Tokenizer.from_str(renamed_definition(self._codec.config, aliases))
        backend.post_processor = self._tokenizer.backend_tokenizer.post_processor
        return compat.renamed_copy(self._tokenizer, backend, aliases)

    def _own_call(self, tokenizer: Any, as_target: bool, texts: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        utf8(list(strings_in(texts)))
        names = ("text_target", "text_pair_target") if as_target else ("text", "text_pair")
        # The composite warns of a long row itself. The tokenizer would note that it has, and change its fingerprint.
        kwargs = kwargs if self._codec.is_composite else kwargs | {"verbose": False}
        # A backend keeps a call's padding and truncation, which other threads and a cache fingerprint would see.
        with self._lock:
            try:
                encoding = tokenizer(**dict(zip(names, texts, strict=True)), **kwargs)
            finally:
                if (backend := compat.backend_of(tokenizer)) is not None:
                    backend.no_padding()
                    backend.no_truncation()
        if self._codec.is_composite:
            del encoding[ENTITIES]
        return encoding

    def _count_truncated(self, call: Any, texts: Sequence[Any], encoding: Any, plan: Plan, notes: Counter[str]) -> None:
        """A tokenizer's own call does not say what it cut, so the rows that fill their limit are encoded again."""
        shape = plan.shapes[0]
        for key in (key for key in encoding if key.endswith("input_ids")):
            limit = max(map(len, encoding[key]), default=0)
            full = [row for row, ids in enumerate(encoding[key]) if len(ids) == limit]
            uncut = call([side and [side[row] for row in full] for side in texts])[key] if full else []
            what = f"{self._stream.settings.key_prefix}{key} over {limit} tokens"
            notes[truncation_note(what, last=shape.keeps_last)] += sum(len(ids) > limit for ids in uncut)

    def _located(self, texts: Sequence[Any], kwargs: dict[str, Any]) -> list[LocatedRow]:
        wanted = dict.fromkeys(("return_offsets_mapping", "return_token_type_ids", "return_special_tokens_mask"), True)
        out = self._own_call(self._tokenizer, False, texts, kwargs | wanted | {"return_tensors": None})
        if out.encodings:
            return out.encodings
        if "offset_mapping" not in out or kwargs.get("is_split_into_words"):
            raise InputError(f"entity spans need token offsets, which {type(self._tokenizer).__name__} does not give")
        columns = [out[key] for key in ("token_type_ids", "special_tokens_mask", "offset_mapping")]
        single = isinstance(texts[0], str) and "overflow_to_sample_mapping" not in out
        return [
            LocatedRow(types, [None if special else 0 for special in mask], offsets)
            for types, mask, offsets in ([columns] if single else zip(*columns, strict=True))
        ]
