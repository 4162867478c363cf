"""What the model sees: one example's streams, token by token, for a terminal or a notebook."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, zip_longest
from typing import Any

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import ASSISTANT
from recwiz_tok.data.markup import SEP, roles_of
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.prepared import Prepared
from recwiz_tok.tensors.batch import flatten
from recwiz_tok.tensors.shaping import IGNORED, SPANS
from recwiz_tok.terminal import printable

_ENTITY_KEYS = ("entities", "entity_vector", "targets", "rec_labels")
_OUTPUT_KEYS = ("response", "dialogue", "target")
_STYLE = (
    "<style>.recwiz td,.recwiz th{text-align:left;vertical-align:top}.recwiz span{white-space:pre-wrap;"
    "font-family:monospace;border-right:1px solid #8886}.recwiz .entity{background:#fc06}"
    ".recwiz .learnt{border-bottom:2px solid #2a7}.recwiz .cut{opacity:.45;text-decoration:line-through}</style>"
)


@dataclass
class Token:
    id: int
    text: str
    entity: int | None = None
    learnt: bool = False
    cut: bool = False

    @property
    def marks(self) -> list[str]:
        return ["cut"] * self.cut + ["learnt"] * self.learnt + ["entity"] * (self.entity is not None)


@dataclass
class View:
    """`print` it, or leave it as a notebook cell's value."""

    streams: dict[str, list[Token]]
    # Everything that is not tokens, in words.
    facts: dict[str, str]
    catalog: Catalog

    def _heading(self, key: str) -> str:
        cut = sum(token.cut for token in self.streams[key])
        return f"{key} ({len(self.streams[key]) - cut} tokens{f', {cut} cut' if cut else ''})"

    def _fact_lines(self) -> list[str]:
        return [printable(f"{key}: {value}") for key, value in self.facts.items()]

    def brief(self) -> str:
        """Each stream as one line of text, with what is learnt in «»."""
        lines = []
        for key, tokens in self.streams.items():
            runs = groupby((token for token in tokens if not token.cut), lambda token: token.learnt)
            text = "".join(("«{}»" if learnt else "{}").format("".join(t.text for t in run)) for learnt, run in runs)
            lines.append(
                printable(f"{self._heading(key)}: {text if len(text) <= 600 else f'{text[:300]} … {text[-300:]}'}")
            )
        return "\n".join(lines + self._fact_lines())

    def __repr__(self) -> str:
        def cell(token: Token) -> str:
            marks = " ".join(f"entity {token.entity}" if mark == "entity" else mark for mark in token.marks)
            return f"{token.id:>6} |{printable(token.text)}| {marks}".rstrip()

        columns = [[printable(self._heading(key)), *map(cell, tokens)] for key, tokens in self.streams.items()]
        widths = [max(map(_width, column)) + 3 for column in columns]
        rows = (
            "".join(text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)).rstrip()
            for row in zip_longest(*columns, fillvalue="")
        )
        return "\n".join([*rows, *self._fact_lines()])

    def _repr_html_(self) -> str:
        def span(token: Token) -> str:
            name = self.catalog.id2entity.get(token.entity) if token.entity is not None else None
            title = html.escape(f"{token.id}, {printable(name)}" if name else str(token.id))
            return f'<span class="{" ".join(token.marks)}" title="{title}">{html.escape(printable(token.text))}</span>'

        heads = "".join(f"<th>{html.escape(self._heading(key))}</th>" for key in self.streams)
        cells = "".join(f"<td>{'<wbr>'.join(map(span, tokens))}</td>" for tokens in self.streams.values())
        legend = " ".join(f'<span class="{mark}">{mark}</span>' for mark in ("entity", "learnt", "cut"))
        facts = "".join(f"<div>{html.escape(line)}</div>" for line in self._fact_lines())
        # tex2jax_ignore keeps a notebook from reading "$" in a message as mathematics.
        table = f"<table><tr>{heads}</tr><tr>{cells}</tr></table>"
        return f'<div class="recwiz tex2jax_ignore mathjax_ignore">{_STYLE}{table}{facts}<div>{legend}</div></div>'


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text)


def _leaves(value: Any) -> list[Any]:
    return [leaf for inner in value for leaf in _leaves(inner)] if isinstance(value, list) else [value]


def _stream_for(key: str, number: int, pipeline: Pipeline) -> Stream | None:
    streams = pipeline.engine.streams
    if not streams or not (key.endswith("input_ids") or key in _OUTPUT_KEYS):
        return None
    if key in _OUTPUT_KEYS:
        return streams[pipeline.recipe.output if pipeline.recipe else 0]
    by_key = {f"{stream.settings.key_prefix}input_ids": stream for stream in streams}
    return by_key.get(key, streams[min(number, len(streams) - 1)])


def _mark_by_name(tokens: list[Token], ids: Sequence[int], pipeline: Pipeline) -> None:
    """Where no spans were stored, find each entity's written form in the tokens."""
    items, letters = pipeline.engine.tags.items, [re.sub(r"\s", "", token.text).lower() for token in tokens]
    text, ends = "".join(letters), list(accumulate(map(len, letters)))
    for entity_id in dict.fromkeys(ids):
        name = (
            items.spelling(entity_id) if entity_id in items.item_set else pipeline.engine.tags.catalog.name(entity_id)
        )
        for match in re.finditer(re.escape(re.sub(r"\s", "", name).lower()) or "(?!)", text):
            for token, end, own in zip(tokens, ends, letters, strict=True):
                if end > match.start() and end - len(own) < match.end():
                    token.entity = entity_id


def view_of(pipeline: Pipeline, data: Prepared, index: int) -> View:
    if data.made_by != pipeline.engine.fingerprint:
        raise InputError("these examples were made with another catalogue or vocabulary; give their own tokenizer")
    row, catalog = flatten(data[index]), pipeline.engine.tags.catalog
    cuts = data.truncated(index)
    entities = [i for key in _ENTITY_KEYS[:2] for i in row.get(key, ()) if i in catalog.id2entity]
    streams: dict[str, list[Token]] = {}
    facts: dict[str, str] = {}
    for key, value in row.items():
        if (stream := _stream_for(key, len(streams), pipeline)) is None:
            if (fact := _fact(key, value, catalog)) is not None:
                facts[key] = fact
            continue
        # A grid's turns follow one another. Outputs with no attention mask are shown without their padding.
        padded = key in _OUTPUT_KEYS or (bool(value) and isinstance(value[0], list))
        ids = [i for i in _leaves(value) if not padded or i != stream.settings.pad_id]
        place, lost = cuts.get(key, (0, []))
        ids[place:place] = lost
        tokens = [Token(i, text) for i, text in zip(ids, stream.pieces(ids), strict=True)]
        if key == "target":
            size = max(stream.vocabulary.values()) + 1
            for token in (token for token in tokens if token.id >= size):
                token.entity = int(catalog.item_ids[token.id - size])
                token.text = f" [item {token.entity}]"
        kept = tokens[:place] + tokens[place + len(lost) :]
        for token in tokens[place : place + len(lost)]:
            token.cut = True
        labels = row.get("labels") if not streams else None
        for at, token in enumerate(kept):
            token.learnt = key in ("response", "target") or bool(labels and at < len(labels) and labels[at] != IGNORED)
        if (spans := row.get(key.replace("input_ids", SPANS))) is not None and key.endswith("input_ids"):
            for entity_id, (start, end) in zip(entities, spans, strict=False):
                for token in kept[max(start, 0) : max(end, 0)]:
                    token.entity = entity_id
        else:
            _mark_by_name(tokens, entities, pipeline)
        streams[key] = tokens
    return View(streams, facts, catalog)


def view_of_text(pipeline: Pipeline, text: str) -> View:
    """A tagged string: as a call gives it; or under a recipe, as a dialogue's example."""
    if pipeline.recipe is None:
        whole = replace(pipeline, examples="dialogue", one_row_per_target=False)
        return view_of(pipeline, Prepared.of(whole.run([[text]])), 0)
    turns = text.removesuffix(SEP).split(SEP)
    # A dialogue that ends with the assistant's turn is shown as a training example, if it gives one.
    shard = pipeline.run([turns]) if roles_of(turns)[-1] == ASSISTANT else None
    shard = shard if shard and shard.rows else pipeline.run([turns], live=True)
    return view_of(pipeline, Prepared.of(shard), shard.rows - 1)


def _fact(key: str, value: Any, catalog: Catalog) -> str | None:
    if key in _ENTITY_KEYS:
        ids = [i for i in _leaves(value) if i != catalog.pad_id]
        return ", ".join(f"{i} {catalog.id2entity.get(i, '?')}" for i in ids) or "none"
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        return " | ".join(f"{message.get('role')}: {message.get('content')}" for message in value)
    return None
