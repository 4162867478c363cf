"""A corpus written as chat JSON lines, the one form that carries all of it."""

import gzip
import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.feedback import KINDS
from recwiz_tok.data.messages import Message, thought_and_speech
from recwiz_tok.data.roles import ROLES
from recwiz_tok.files.atomic import staged
from recwiz_tok.files.json_values import to_json
from recwiz_tok.readers.log_spellings import present


def write_corpus(corpus: Corpus | Iterable[Corpus], path: str | os.PathLike[str]) -> None:
    """Write one corpus, or many in turn, so that `read_corpus` gives the same dialogues. `.gz` compresses.

    The file appears whole or not at all. It names the entities that it uses; `Catalog.save` keeps the rest.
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
    is_item, catalog = corpus.is_item.tolist(), corpus.catalog

    @cache
    def identity(entity_id: int) -> dict[str, Any]:
        key = catalog.key(entity_id)
        return {"id": entity_id, "entity": catalog.name(entity_id)} | (
            {"key": key} if key not in (None, str(entity_id)) else {}
        )

    offsets, roles = corpus.mention_offsets.tolist(), corpus.roles.tolist()
    feedback: dict[int, dict[str, list[Any]]] = {}
    for turn, kind, entity_id in zip(*(column.tolist() for column in corpus.feedback), strict=True):
        feedback.setdefault(turn, {}).setdefault(KINDS[kind], []).append(identity(entity_id))

    def mention(index: int) -> dict[str, Any]:
        start, end = (None, None) if starts[index] < 0 else (starts[index], ends[index])
        written = {"start": start, "end": end} | identity(ids[index])
        if confidences[index] != 1:
            written["confidence"] = confidences[index]
        return written if is_item[index] else written | {"item": False}

    def messages(turn: int) -> list[Message]:
        mentions, logged = list(map(mention, range(offsets[turn], offsets[turn + 1]))), corpus.logged[turn]
        more = feedback.get(turn, {}) | ({"info": info} if (info := corpus.turn_info[turn]) else {})
        if logged is None:
            said = {"role": ROLES[roles[turn]], "content": corpus.texts[turn]}
            return [said | ({"mentions": mentions} if mentions else {}) | more]
        written = _with_mentions(logged, mentions)
        # An empty list too, or the results would be searched again.
        written[-1] |= ({"shown": []} if any(message["role"] == "tool" for message in logged) else {}) | more
        return written

    for row, (first, end) in enumerate(pairwise(corpus.turn_offsets.tolist())):
        prompt = corpus.system_prompts[row]
        said = [] if prompt is None else [{"role": "system", "content": prompt}]
        said += [message for turn in range(first, end) for message in messages(turn)]
        facts = {"id": corpus.dialogue_ids[row], "user": corpus.users[row], "time": corpus.times[row]}
        yield present(facts | {"tools": corpus.tools[row], "messages": said, "info": corpus.info(row)})


def _with_mentions(logged: Iterable[Message], mentions: list[dict[str, Any]]) -> list[Message]:
    """Copies of a turn's messages, each with the mentions that lie in it. The others go to the last that speaks."""
    messages, position = list(map(dict, logged)), 0
    for message in messages:
        thought, speech = thought_and_speech(message)
        end, shift = position + len(speech), len(thought) - position
        if own := [m for m in mentions if m["start"] is not None and position <= m["start"] < m["end"] <= end]:
            message["mentions"] = [m | {"start": m["start"] + shift, "end": m["end"] + shift} for m in own]
            mentions = [mention for mention in mentions if mention not in own]
        position = end + bool(speech)
    if mentions:
        last = next((message for message in reversed(messages) if message["role"] in ROLES), messages[-1])
        last["mentions"] = [*last.get("mentions", ()), *(m | {"start": None, "end": None} for m in mentions)]
    return messages
