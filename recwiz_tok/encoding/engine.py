"""The stages from tagged text to ids, in order. Calls, chat and `prepare` all go through these.

    link        guard what `escape` marked, and tag the entities in untagged words
    preprocess  nothing, unless a subclass overrides it
    parse       tags to entity ids, and items to the recipe's style
    markers     `<bos>`, `<sep>` and `<eos>` to each tokenizer's own tokens
    encode      each stream's text to ids

`tensors.shape` then truncates, frames and pads. An override replaces its own stage and no other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xxhash

from recwiz_tok.caches import Once
from recwiz_tok.data import markup
from recwiz_tok.data.item_styles import ItemWriter
from recwiz_tok.data.markup import MARK, SEP, Where, each_text, mention_ranges
from recwiz_tok.encoding.backends.base import TOKEN, CharRanges
from recwiz_tok.encoding.guard import Controls, Guard
from recwiz_tok.encoding.shared_pass import SharedPass, family
from recwiz_tok.encoding.spec import EngineSpec
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.encoding.tag_linking import link_dialogues
from recwiz_tok.encoding.tags import Parsed, ParseHook, TagReader
from recwiz_tok.encoding.turn_cache import TurnCache
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, Ragged

T = TypeVar("T")
ROW: Where = "row {}".format
# Below this many characters, one shared pass encodes a turn again in less time than it takes to look it up.
_LONG_TURN = 400
_DIALOGUES_LINKED_AT_ONCE = 128


class Overrides(NamedTuple):
    """A subclass's own versions of stages. Each takes one text."""

    preprocess: Callable[[str], str] | None = None
    parse: ParseHook | None = None
    markers: Callable[[str], Sequence[str]] | None = None
    # Characters that may open the subclass's own markup, which typed text must have guarded too.
    openers: str = ""


class Written(NamedTuple):
    """One stream's texts as its tokenizer will see them and, if asked for, where the mentions lie in them."""

    texts: Sequence[str]
    mentions: CharRanges | None = None


class Encoded(NamedTuple):
    """One stream's ids with no frame and, if asked for, each mention's run of `tokens.values`."""

    tokens: Ragged
    spans: Array | None = None


class Engine:
    """Give an `earlier` engine to take over the costly parts that the spec leaves as they were."""

    def __init__(self, spec: EngineSpec, overrides: Overrides | None = None, earlier: Engine | None = None) -> None:
        self.spec, self.overrides, self.catalog = spec, overrides or Overrides(), spec.catalog
        self.parts: dict[Any, tuple[Any, Any]] = dict(earlier.parts) if earlier else {}
        # A tokenizer with code of its own has no definition to compare, so its codec is always new.
        codecs = [
            self._part(
                number,
                (own.definition or object(), own.settings.template_texts, spec.items),
                partial(own.codec, spec.items),
            )
            for number, own in enumerate(spec.streams)
        ]
        self.streams = [Stream(n, own.settings, codecs[n]) for n, own in enumerate(spec.streams)]
        openers = self.overrides.openers
        own = [Controls(openers)] if openers else []
        self.guard = self._part(
            "guard", (codecs, openers), lambda: Guard([*own, *(c for codec in codecs for c in codec.all_controls)])
        )
        self.linker = self._part("linker", (spec.catalog, spec.options.link), lambda: spec.options.linker(spec.catalog))
        self.tags = self._part(
            "tags",
            (spec.catalog, spec.options.on_unknown, spec.items, self.guard),
            lambda: TagReader(spec.catalog, spec.options.on_unknown, self._item_writer()),
        )
        # What fields build from this engine, such as a compiled prompt template.
        self.once = Once()
        self._is_plain = self.linker is None and not any(self.overrides)

    def _item_writer(self) -> ItemWriter:
        items = self.spec.items
        table = self.streams[0].codec.vocabulary if items.unknown_token and self.streams else None
        return ItemWriter(items, self.catalog, self.guard, table)

    def _part(self, name: Any, made_from: Any, make: Callable[[], T]) -> T:
        if name not in self.parts or self.parts[name][0] != made_from:
            self.parts[name] = made_from, make()
        return self.parts[name][1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.spec, self.overrides)

    @cached_property
    def fingerprint(self) -> str:
        """Of the catalogue and the start of each vocabulary, which is enough to catch a mix-up."""
        return next(self.fingerprints())

    def fingerprints(self) -> Iterator[str]:
        """Its own, then those that it had before each change of its catalogue. Data made then is still good."""
        codecs = [stream.codec for stream in self.streams if stream.codec.has_tokenizer_json]
        starts = [b"".join(codec.config.raw("vocab")[:20_000].split())[:4000] for codec in codecs]
        for ids, names in self.catalog.versions():
            yield xxhash.xxh3_64_hexdigest(b"".join([ids.tobytes(), "".join(names).encode(errors="replace"), *starts]))

    def run(
        self, texts: Sequence[str], where: Where = ROW, *, spans: bool = False, linked: bool = False
    ) -> tuple[list[Encoded], Ragged]:
        """Every stage: each stream's ids, and the entity ids. `linked` texts have been through the first."""
        texts = self.preprocess(texts if linked else self.link(texts, where))
        if not spans and (cached := self._from_cache(texts)):
            return list(map(Encoded, cached[:-1])), cached[-1]
        parsed = self.parse(texts, where, placed=spans)
        return self.encode(parsed), parsed.entities

    def read(self, texts: Sequence[str], where: Where = ROW, *, placed: bool = False, styled: bool = True) -> Parsed:
        """The stages between `link` and `markers`."""
        return self.parse(self.preprocess(texts), where, placed=placed, styled=styled)

    # The stages

    def link(
        self, texts: Sequence[str], where: Where = ROW, dialogues: Iterable[Sequence[int]] | None = None
    ) -> Sequence[str]:
        """`dialogues` lists the texts of each dialogue. By default each text is one."""
        texts = self.guard.each_escaped(texts)
        if self.linker is None:
            return texts
        parsed, linked = each_text(markup.parse, texts, where), list(texts)
        groups = iter(([row] for row in range(len(texts))) if dialogues is None else dialogues)
        while batch := list(islice(groups, _DIALOGUES_LINKED_AT_ONCE)):
            tagged = link_dialogues([[parsed[row] for row in rows] for rows in batch], self.tags, self.linker)
            for row, text in zip(chain.from_iterable(batch), tagged, strict=True):
                linked[row] = text
        return linked

    def preprocess(self, texts: Sequence[str]) -> Sequence[str]:
        hook = self.overrides.preprocess
        return self.guard.each_escaped(list(map(hook, texts))) if hook else texts

    def parse(self, texts: Sequence[str], where: Where, *, placed: bool = False, styled: bool = True) -> Parsed:
        """With `placed`, the result says where the mentions lie. Without `styled`, items may keep their words."""
        if hook := self.overrides.parse:
            parsed = self.tags.parse_by(hook, texts, where, placed=placed)
            return parsed._replace(texts=self.guard.each_escaped(parsed.texts))
        parsed = self.tags.parse(texts, where, placed=placed, styled=styled)
        for row, name in parsed.unknown[:1]:
            self.tags.report_unknown(name, where(row))
        return parsed

    def markers(self, parsed: Parsed) -> list[Written]:
        if parsed.parts is None:
            return list(map(Written, self._with_markers(parsed.texts)))
        placed = [parts for parts in parsed.parts if parts is not None]
        if len(placed) < len(parsed.parts):
            raise InputError("mentions cannot be placed: process_entities changes the text or how many there are")
        rows, written = list(map(self._with_markers, placed)), []
        for number in range(len(self.streams)):
            own = [row[number] for row in rows]
            written.append(Written(list(map("".join, own)), CharRanges.of(list(map(mention_ranges, own)))))
        if self.overrides.markers and [w.texts for w in written] != self._with_markers(parsed.texts):
            raise InputError("entity spans cannot be given: an override of the markers moves the text around")
        return written

    def _with_markers(self, texts: Sequence[str]) -> list[Sequence[str]]:
        if not (hook := self.overrides.markers):
            return [list(texts if s.codec.is_composite else map(s.rewrite, texts)) for s in self.streams]
        rows = list(map(hook, texts))
        if any(len(row) != len(self.streams) for row in rows):
            raise InputError("replace_special_tokens must return one text for each tokenizer")
        return [self.guard.each_escaped([row[number] for row in rows]) for number in range(len(self.streams))]

    def encode(self, parsed: Parsed) -> list[Encoded]:
        """`markers`, then each stream's encoder. Where nothing tells them apart, one pass does both."""
        if parsed.parts is not None or self.overrides.markers:
            return list(map(encode_written, self.streams, self.markers(parsed)))
        rows: dict[int, Ragged] = {}
        for stream in self.streams:
            if stream.number not in rows:
                rows |= self.encode_untagged(parsed.texts, stream.number)
        return [Encoded(rows[number]) for number in range(len(rows))]

    # Quicker ways through them, which give the same ids

    def encode_untagged(self, texts: Sequence[str], number: int) -> dict[int, Ragged]:
        """Texts with markers as one stream's ids, by its number, and as those of any stream that gets them free."""
        if number not in self._passes:
            return {number: self.streams[number].encode(texts)}
        numbers, shared = self._passes[number]
        return dict(zip(numbers, shared.encode(texts), strict=True))

    def run_one(self, text: str) -> tuple[list[Array], Sequence[int] | Array]:
        """`run` for one text, without the fixed cost of a batch."""
        if self._only_pass is None or self.overrides.parse or self.overrides.markers:
            streams, entities = self.run([text])
            return [stream.tokens.values for stream in streams], entities.values
        if not self._is_plain or MARK in text:
            (text,) = self.preprocess(self.link([text]))
        plain, ids = self.tags.parse_one(text, "row 0")
        return self._only_pass.encode_one(plain), ids

    @cached_property
    def _passes(self) -> dict[int, tuple[list[int], SharedPass]]:
        """For each stream that has a shared pass: the streams in it, and the pass."""

        def make() -> dict[int, tuple[list[int], SharedPass]]:
            families = defaultdict(list)
            for stream in self.streams:
                families[family(stream)].append(stream.number)
            families.pop(None, None)
            shared = [(numbers, SharedPass([self.streams[n] for n in numbers])) for numbers in families.values()]
            return {number: entry for entry in shared for number in entry[0]}

        return self._part("passes", [(stream.codec, stream.markers) for stream in self.streams], make)

    @cached_property
    def _only_pass(self) -> SharedPass | None:
        numbers, shared = self._passes.get(0, ((), None))
        return shared if len(numbers) == len(self.streams) else None

    @cached_property
    def turn_cache(self) -> TurnCache | None:
        is_overridden = self.overrides.parse or self.overrides.markers
        if is_overridden or not all(s.codec.cuts_before(s.rewrite(SEP)) for s in self.streams):
            return None
        return TurnCache(self._encode_turns, [TOKEN] * len(self.streams) + [np.int64])

    def _encode_turns(self, turns: Sequence[str]) -> list[Ragged]:
        parsed = self.tags.parse(turns, ROW)
        if parsed.unknown and self.tags.reports:
            raise InputError("an unknown name must be reported")
        return [*(stream.tokens for stream in self.encode(parsed)), parsed.entities]

    def _from_cache(self, texts: Sequence[str]) -> list[Ragged] | None:
        if not texts or (self._only_pass and len(texts[0]) < _LONG_TURN * (texts[0].count(SEP) + 1)):
            return None
        # Only whole texts give a fault's row and position, or the right result if a tag holds a `<sep>`.
        with suppress(InputError):
            return self.turn_cache.encode(texts) if self.turn_cache else None
        return None


def encode_written(stream: Stream, written: Written) -> Encoded:
    if written.mentions is None:
        return Encoded(stream.codec.encoder.encode(written.texts))
    return Encoded(*stream.codec.encoder.encode_with_spans(written.texts, written.mentions))
