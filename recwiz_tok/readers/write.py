"""A corpus written as chat JSON lines, the one form that carries all of it."""

import gzip
import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.roles import ROLES
from recwiz_tok.files.atomic import staged
from recwiz_tok.files.json_values import to_json


def write_corpus(corpus: Corpus | Iterable[Corpus], path: str | os.PathLike[str]) -> None:
    """Write one corpus, or many in turn, so that `read_corpus` gives the same dialogues. `.gz` compresses.

    The file appears whole or not at all. It names the entities that are mentioned; `Catalog.save` keeps the rest.
    """
    with staged(path) as scratch, scratch.open("wb") as file:
        packed = os.fspath(path).lower().endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if packed else file as stream:
            for part in [corpus] if isinstance(corpus, Corpus) else corpus:
                for record in _records(part):
                    stream.write(to_json(record) + b"\n")


def _records(corpus: Corpus) -> Iterator[dict[str, Any]]:
    columns = (corpus.starts, corpus.ends, corpus.entity_ids, corpus.confidences)
    starts, ends, ids, confidences = (column.tolist() for column in columns)
    is_item, names = corpus.is_item.tolist(), corpus.catalog.id2entity
    offsets, roles = corpus.mention_offsets.tolist(), corpus.roles.tolist()

    def mention(index: int) -> dict[str, Any]:
        start, end = (None, None) if starts[index] < 0 else (starts[index], ends[index])
        written = {"start": start, "end": end, "id": ids[index], "entity": names[ids[index]]}
        if confidences[index] != 1:
            written["confidence"] = confidences[index]
        return written if is_item[index] else written | {"item": False}

    def message(turn: int) -> dict[str, Any]:
        mentions = list(map(mention, range(offsets[turn], offsets[turn + 1]))) or None
        role, text = ROLES[roles[turn]], corpus.texts[turn]
        return _present(role=role, content=text, mentions=mentions, info=corpus.turn_info[turn])

    for row, (first, end) in enumerate(pairwise(corpus.turn_offsets.tolist())):
        prompt = corpus.system_prompts[row]
        lead = [] if prompt is None else [{"role": "system", "content": prompt}]
        messages = [*lead, *map(message, range(first, end))]
        yield _present(id=corpus.dialogue_ids[row], messages=messages, info=corpus.info(row))


def _present(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
