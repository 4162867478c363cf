"""What the model sees: one example's streams, token by token, for a terminal or a notebook."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, zip_longest
from typing import Any

from recwiz_tok.audit.render import render
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.markup import SEP
from recwiz_tok.data.roles import ASSISTANT, roles_of
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.errors import InputError
from recwiz_tok.files.display import printable
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.prepared import Prepared
from recwiz_tok.ragged import IGNORED
from recwiz_tok.tensors.batch import flatten
from recwiz_tok.tensors.outputs import Output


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

    def heading(self, key: str) -> str:
        cut = sum(token.cut for token in self.streams[key])
        return f"{key} ({len(self.streams[key]) - cut} tokens{f', {cut} cut' if cut else ''})"

    def fact_lines(self) -> list[str]:
        return [printable(f"{key}: {value}") for key, value in self.facts.items()]

    def brief(self) -> str:
        """Each stream as one line of text, with what is learnt in «»."""
        lines = []
        for key, tokens in self.streams.items():
            runs = groupby((token for token in tokens if not token.cut), lambda token: token.learnt)
            text = "".join(("«{}»" if learnt else "{}").format("".join(t.text for t in run)) for learnt, run in runs)
            lines.append(
                printable(f"{self.heading(key)}: {text if len(text) <= 600 else f'{text[:300]} … {text[-300:]}'}")
            )
        return "\n".join(lines + self.fact_lines())

    def __repr__(self) -> str:
        def cell(token: Token) -> str:
            marks = " ".join(f"entity {token.entity}" if mark == "entity" else mark for mark in token.marks)
            return f"{token.id:>6} |{printable(token.text)}| {marks}".rstrip()

        columns = [[printable(self.heading(key)), *map(cell, tokens)] for key, tokens in self.streams.items()]
        widths = [max(map(_width, column)) + 3 for column in columns]
        rows = (
            "".join(text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)).rstrip()
            for row in zip_longest(*columns, fillvalue="")
        )
        return "\n".join([*rows, *self.fact_lines()])

    def html(self, *, is_page: bool = False) -> str:
        return render("tokens.html.j2", view=self, is_page=is_page)

    _repr_html_ = html


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text)


def _leaves(value: Any) -> list[Any]:
    return [leaf for inner in value for leaf in _leaves(inner)] if isinstance(value, list) else [value]


def _mark_by_name(tokens: list[Token], ids: Sequence[int], engine: Engine) -> None:
    """Where no spans were stored, find each entity's written form in the tokens."""
    items, letters = engine.tags.items, [re.sub(r"\s", "", token.text).lower() for token in tokens]
    text, ends = "".join(letters), list(accumulate(map(len, letters)))
    for entity_id in dict.fromkeys(ids):
        name = items.spelling(entity_id) if entity_id in items.item_set else engine.catalog.id2entity.get(entity_id, "")
        for match in re.finditer(re.escape(re.sub(r"\s", "", name).lower()) or "(?!)", text):
            for token, end, own in zip(tokens, ends, letters, strict=True):
                if end > match.start() and end - len(own) < match.end():
                    token.entity = entity_id


def view_of(pipeline: Pipeline, data: Prepared, index: int) -> View:
    engine, outputs = pipeline.engine, data.outputs
    if data.made_by not in engine.fingerprints():
        raise InputError("these examples were made with another catalogue or vocabulary; give their own tokenizer")
    row, cuts = flatten(data[index]), data.truncated(index)
    entities = [i for key in row if outputs[key].role == "entities" for i in row[key] if i != outputs[key].pad]
    view = View({}, {}, engine.catalog)
    for key, value in row.items():
        output = outputs[key]
        if output.role in ("entities", "targets", "listed"):
            names = (f"{i} {engine.catalog.id2entity.get(i, '?')}" for i in _leaves(value) if i != output.pad)
            view.facts[key] = ", ".join(names) or "none"
        elif output.role == "text":
            view.facts[key] = value
        elif output.role == "messages":
            view.facts[key] = " | ".join(f"{message.get('role')}: {message.get('content')}" for message in value)
        elif output.role in ("ids", "response") and output.stream is not None:
            beside = {outputs[other].role: row[other] for other in row if outputs[other].follows == key}
            view.streams[key] = _tokens(value, output, beside, cuts.get(key, (0, [])), entities, engine)
    return view


def _tokens(
    value: list[Any],
    output: Output,
    beside: dict[Any, Any],
    cut: tuple[int, list[int]],
    entities: list[int],
    engine: Engine,
) -> list[Token]:
    """`beside` has the outputs that follow these ids, by role. `cut` is where truncation took ids from, and those."""
    codec, is_response = engine.streams[output.stream or 0].codec, output.role == "response"
    # A grid's turns follow one another. They and responses have no mask of their own, so their padding is left out.
    is_padded = is_response or (bool(value) and isinstance(value[0], list))
    ids, (place, lost) = [i for i in _leaves(value) if not is_padded or i != output.pad], cut
    ids[place:place] = lost
    tokens = list(map(Token, ids, codec.pieces(ids)))
    # In a response, an id past the vocabulary stands for an item.
    size = max(codec.vocabulary.values()) + 1 if is_response else 0
    for token in (token for token in tokens if size and token.id >= size):
        token.entity = int(engine.catalog.ever_item_ids[token.id - size])
        token.text = f" [item {token.entity}]"
    for token in tokens[place : place + len(lost)]:
        token.cut = True
    kept = [token for token in tokens if not token.cut]
    for token, label in zip(kept, beside.get("labels") or [0 if is_response else IGNORED] * len(kept), strict=False):
        token.learnt = label != IGNORED
    if "spans" not in beside:
        _mark_by_name(tokens, entities, engine)
    for entity_id, (start, end) in zip(entities, beside.get("spans", ()), strict=False):
        for token in kept[max(start, 0) : max(end, 0)]:
            token.entity = entity_id
    return tokens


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
