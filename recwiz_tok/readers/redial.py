"""ReDial: the original lines, the hub's lists of records, and iEvaLM's and UniCRS's annotated forms."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, repeat
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from recwiz_tok.corpus import ROLES, Corpus
from recwiz_tok.files.json_values import parse_json
from recwiz_tok.files.names import one_spaced
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners
from recwiz_tok.readers.draft import NO_CATALOG, Draft, DraftBuilder, Layout
from recwiz_tok.readers.entities import Entity

_MENTION = re.compile(r"@(\d+)")
_OTHER_SPACES = [space for space in map(chr, range(0x3001)) if space.isspace() and space != " "]
_NO_ANSWERS = msgspec.Raw(b"{}")


class _Film(msgspec.Struct, rename="camel", gc=False):
    movie_id: str | int
    movie_name: str | None = None


class _Films(msgspec.Struct, rename="camel", gc=False):
    movie_mentions: dict[str, str | None] | list[_Film] | None


class _Message(msgspec.Struct, rename="camel", gc=False):
    text: str
    sender_worker_id: int | str


class _AnnotatedMessage(_Message, rename={"sender_worker_id": "senderWorkerId"}, gc=False):
    entity: list[str | None] = []
    entity_name: list[str | None] = []
    movie: list[str | None] = []
    movie_name: list[str | None] = []
    word: list[str] = []


M = TypeVar("M", bound=_Message)


class _Record(_Films, Generic[M], gc=False):
    messages: list[M]
    initiator_worker_id: int | str
    conversation_id: int | str | None = None
    initiator_questions: msgspec.Raw = _NO_ANSWERS
    respondent_questions: msgspec.Raw = _NO_ANSWERS


_FILMS = msgspec.json.Decoder(_Films)
_PLAIN = msgspec.json.Decoder(_Record[_Message])
_ANNOTATED = msgspec.json.Decoder(_Record[_AnnotatedMessage])


def _titles(records: Iterable[_Films]) -> list[dict[str, str | None]]:
    return [
        films if type(films := record.movie_mentions) is dict else {str(f.movie_id): f.movie_name for f in films or ()}  # type: ignore[union-attr]
        for record in records
    ]


@lru_cache(2**15)
def _film(key: str, title: str) -> Entity:
    return Entity(html.unescape(one_spaced(title)) or f"@{key}", redial=key)


def _films(titles: Iterable[dict[str, str | None]]) -> dict[tuple[str, str | None], Entity]:
    pairs = dict.fromkeys(chain.from_iterable(map(dict.items, titles)))
    return {pair: _film(*pair) for pair in pairs if pair[1] and not pair[1].isspace()}


def _answers(initiator: bytes, respondent: bytes) -> dict[str, Any]:
    """Each side's suggested, seen and liked answers, by ReDial id."""
    info = {}
    for key, written in (("initiatorQuestions", initiator), ("respondentQuestions", respondent)):
        answers = parse_json(written, key)
        if isinstance(answers, list):
            answers = {str(row.pop("movieId", "")): row for row in answers if isinstance(row, dict)}
        info[key] = answers or {}
    return info


def _joined(texts: list[str], opens: Array) -> tuple[str, str]:
    """All turns as one string with whitespace collapsed, and the character that parts them."""
    pieces = [" "] * (2 * len(texts))
    pieces[1::2] = texts
    # Decoded JSON never holds a lone surrogate, but one would widen the whole string, so it is the second choice.
    for between in "\0\ud800":
        pieces[::2] = map((" ", between).__getitem__, opens.tolist())
        text = "".join(pieces)
        if text.count(between) == np.count_nonzero(opens):
            break
    for space in _OTHER_SPACES:
        if space in text:
            text = text.replace(space, " ")
    return _SPARE_SPACES[between].sub("", text + between)[1:-1], between


# A space is spare before another space or a turn's end, and after a turn's start.
_SPARE_SPACES = {mark: re.compile(f" (?:(?<={mark} ) *|(?=[ {mark}]))") for mark in "\0\ud800"}


def _draft(records: Sequence[_Record[Any]], merge: bool) -> Draft:
    """Every step works on the whole block. Without `merge`, each message is a row and no row is checked."""
    conversations = [record.messages for record in records]
    message_offsets = offsets_of(lengths_of(conversations))
    speakers = [m.sender_worker_id != r.initiator_worker_id for r in records for m in r.messages]
    roles = np.frombuffer(bytes(speakers), np.int8)
    opens = np.ones(len(roles) + 1, bool)
    if merge:
        opens[1:-1] = roles[1:] != roles[:-1]
        opens[message_offsets] = True
    turn_offsets, opens = offsets_of(opens)[message_offsets], opens[:-1]
    text, between = _joined([message.text for message in chain.from_iterable(conversations)], opens)

    parts = _MENTION.split(text)
    keys, prose = parts[1::2], [html.unescape(piece) if "&" in piece else piece for piece in parts[::2]]
    turn = np.cumsum(np.fromiter(map(str.count, prose, repeat(between)), np.int64, len(keys)))
    titles = _titles(records)
    listed = list(map(titles.__getitem__, owners(turn_offsets)[turn].tolist()))
    films = _films(titles)
    places = dict(zip(films, range(len(films)), strict=True))
    pairs = zip(keys, map(dict.get, listed, keys), strict=True)
    found = np.fromiter(map(places.get, pairs, repeat(-1)), np.int64, len(keys))
    # A title may hold anything, so one that holds the parting character loses it.
    names = list(map([*(film.name.replace(between, " ") for film in films.values()), ""].__getitem__, found.tolist()))
    notes = Counter(
        "null titles in movieMentions" for t in titles if None in t.values() for title in t.values() if title is None
    )
    for place in np.flatnonzero(found < 0).tolist():
        names[place] = f"@{keys[place]}"
        notes["@ids with no title" if keys[place] in listed[place] else "@ids that movieMentions lacks"] += 1
    parts[::2], parts[1::2] = prose, names
    texts = "".join(parts).split(between) if len(roles) else []

    known = found >= 0
    edges, turn = np.cumsum(lengths_of(parts)), turn[known]
    turn_starts = offsets_of(lengths_of(texts) + 1)[turn]
    corpus = Corpus(
        NO_CATALOG,
        turn_offsets=turn_offsets,
        dialogue_ids=[None if r.conversation_id is None else str(r.conversation_id) for r in records],
        system_prompts=[None] * len(records),
        dialogue_info=[partial(_answers, bytes(r.initiator_questions), bytes(r.respondent_questions)) for r in records],
        texts=texts,
        roles=roles[opens],
        turn_info=[None] * len(texts),
        mention_offsets=offsets_of(np.bincount(turn, minlength=len(texts))),
        starts=edges[:-1:2][known] - turn_starts,
        ends=edges[1::2][known] - turn_starts,
        entity_ids=found[known],
        confidences=np.ones(len(turn)),
        notes=notes,
    )
    return Draft(corpus, list(films.values()))


def read_plain(records: Sequence[bytes], layout: Layout) -> Draft:
    corpus, entities = _draft(list(map(_PLAIN.decode, records)), merge=True)
    return Draft(corpus.merged(), entities)


def plain_entities(records: Sequence[bytes], layout: Layout) -> Iterable[Entity]:
    return _films(_titles(map(_FILMS.decode, records))).values()


def read_annotated(records: Sequence[bytes], layout: Layout) -> Draft:
    """Films come from the `@id`s, as in the original; the annotations add other entities and DBpedia URIs."""
    decoded = list(map(_ANNOTATED.decode, records))
    plain, films = _draft(decoded, merge=False)
    builder = DraftBuilder(replace(layout.options, user_roles=(), assistant_roles=()))
    spans = list(zip(plain.starts.tolist(), plain.ends.tolist(), strict=True))
    mentioned = list(zip(spans, map(films.__getitem__, plain.entity_ids.tolist()), strict=True))
    offsets, row = plain.mention_offsets.tolist(), 0
    for record, dialogue_id in zip(decoded, plain.dialogue_ids, strict=True):
        for message in record.messages:
            linked = zip(message.movie_name, message.movie, strict=False)
            uris = {one_spaced(name): Entity.named(uri).dbpedia for name, uri in linked if name and uri}
            placed = mentioned[offsets[row] : offsets[row + 1]]
            placed = [(span, film._replace(dbpedia=uris.get(film.name, ""))) for span, film in placed]
            seen = {key for _, film in placed for key in (film.name, film.dbpedia)}
            words = message.entity_name if len(message.entity_name) == len(message.entity) else repeat(None)
            named = [(Entity.named(e, item=False), w) for e, w in zip(message.entity, words, strict=False) if e]
            labels = [(entity, w or entity.name) for entity, w in named if (entity.dbpedia or entity.name) not in seen]
            builder.say(ROLES[plain.roles[row]], plain.texts[row], labels, placed, {"word": message.word})
            row += 1
        builder.end(dialogue_id)
    corpus, entities = builder.draft()
    return Draft(replace(corpus, dialogue_info=plain.dialogue_info, notes=plain.notes), entities)
