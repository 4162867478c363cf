"""ReDial: the original lines, the hub's lists of records, and iEvaLM's and UniCRS's annotated forms."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.names import one_spaced
from recwiz_tok.data.roles import ROLES
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners
from recwiz_tok.readers.builder import DraftBuilder
from recwiz_tok.readers.draft import NO_CATALOG, Draft
from recwiz_tok.readers.formats.redial_answers import Questionnaires, with_answers
from recwiz_tok.readers.layout import FileLayout, Sample

_MENTION = re.compile(r"@([0-9]+)")
_SPACE = ord(" ")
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


_FILMS = msgspec.json.Decoder(_Films, strict=False)
_PLAIN = msgspec.json.Decoder(_Record[_Message], strict=False)
_ANNOTATED = msgspec.json.Decoder(_Record[_AnnotatedMessage], strict=False)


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


def _joined(texts: list[str], opens: Array) -> tuple[Array, str]:
    """All turns as one run of UTF-8 with whitespace collapsed, and the character, of one byte, that parts them."""
    pieces = [""] * (2 * len(texts))
    pieces[1::2] = texts
    # Decoded JSON never holds a lone surrogate, but one would widen the whole string, so it is the second choice.
    for between, byte in (("\0", 0), ("\udcff", 0xFF)):
        pieces[::2] = np.array([" ", between], object)[opens.view(np.int8)].tolist()
        text = "".join(pieces) + between
        for space in _OTHER_SPACES:
            if space in text:
                text = text.replace(space, " ")
        codes = np.frombuffer(text.encode(errors="surrogateescape"), np.uint8)
        if np.count_nonzero(codes == byte) == np.count_nonzero(opens) + 1:
            break
    # A space goes if another or a turn's end follows it; then, if it follows a turn's start.
    codes = codes[:-1][(codes[:-1] != _SPACE) | ((codes[1:] != _SPACE) & (codes[1:] != byte))]
    return codes[1:][(codes[1:] != _SPACE) | (codes[:-1] != byte)], between


def _split(codes: Array, between: str) -> tuple[list[str], Array]:
    """Prose and the digits of an `@id` in turn, with HTML unescaped; and the turn that each `@id` is in."""
    parts = _MENTION.split(codes.tobytes().decode(errors="surrogateescape"))
    signs = np.flatnonzero(codes[:-1] == ord("@"))
    signs = signs[(codes[signs + 1] >= ord("0")) & (codes[signs + 1] <= ord("9"))]
    for piece in np.unique(2 * np.searchsorted(signs, np.flatnonzero(codes == ord("&")))).tolist():
        parts[piece] = html.unescape(parts[piece])
    return parts, np.searchsorted(np.flatnonzero(codes == ord(between) % 256), signs)


def _draft(records: Sequence[_Record[Any]], merge: bool) -> Draft:
    """Every step works on the whole block. Without `merge`, each message is a row and no row is checked."""
    if any(r.messages and type(r.messages[0].sender_worker_id) is not type(r.initiator_worker_id) for r in records):
        raise InputError("senderWorkerId and initiatorWorkerId must both be numbers or both be strings")
    conversations = [record.messages for record in records]
    message_offsets = offsets_of(lengths_of(conversations))
    speakers = [m.sender_worker_id != r.initiator_worker_id for r in records for m in r.messages]
    roles = np.frombuffer(bytearray(speakers), np.int8)
    opens = np.ones(len(roles) + 1, bool)
    if merge:
        opens[1:-1] = roles[1:] != roles[:-1]
        opens[message_offsets] = True
    turn_offsets, opens = offsets_of(opens)[message_offsets], opens[:-1]
    codes, between = _joined([message.text for messages in conversations for message in messages], opens)

    parts, turn = _split(codes, between)
    keys = parts[1::2]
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
    parts[1::2] = names
    texts = "".join(parts).split(between) if len(roles) else []

    known = found >= 0
    edges, turn = np.cumsum(lengths_of(parts)), turn[known]
    turn_starts = offsets_of(lengths_of(texts) + 1)[turn]
    corpus = Corpus.from_columns(
        NO_CATALOG,
        turn_offsets,
        texts,
        roles[opens],
        dialogue_ids=[None if r.conversation_id is None else str(r.conversation_id) for r in records],
        dialogue_info=[Questionnaires(bytes(r.initiator_questions), bytes(r.respondent_questions)) for r in records],
        mention_offsets=offsets_of(np.bincount(turn, minlength=len(texts))),
        starts=edges[:-1:2][known] - turn_starts,
        ends=edges[1::2][known] - turn_starts,
        users=[str(record.initiator_worker_id) for record in records],
        entity_ids=found[known],
        notes=notes,
    )
    return Draft(corpus, list(films.values()))


def detect(sample: Sample) -> FileLayout | None:
    if not sample.has_objects_under_a_key or "movieMentions" not in sample.record:
        return None
    if "entity" in sample.names:
        return FileLayout(read_annotated, sample.options)
    return FileLayout(read_plain, sample.options, entities=plain_entities)


def read_plain(records: Sequence[bytes], layout: FileLayout) -> Draft:
    decoded = list(map(_PLAIN.decode, records))
    corpus, entities = _draft(decoded, merge=True)
    return with_answers(Draft(corpus.merged(), entities), [record.initiator_questions for record in decoded])


def plain_entities(records: Sequence[bytes], layout: FileLayout) -> Iterable[Entity]:
    return _films(_titles(map(_FILMS.decode, records))).values()


def _uris(message: _AnnotatedMessage, titles: list[str]) -> dict[str, str]:
    """UniCRS's URI for each title: by the name beside it, or in order if the names are spelled another way."""
    uris = [Entity.named(uri or "").dbpedia for uri in message.movie]
    named = {one_spaced(name or ""): uri for name, uri in zip(message.movie_name, uris, strict=False)}
    in_order = len(uris) == len(titles) and named.keys().isdisjoint(titles)
    return dict(zip(titles, uris, strict=True)) if in_order else named


def read_annotated(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Films come from the `@id`s, as in the original; the annotations add other entities and DBpedia URIs."""
    decoded = list(map(_ANNOTATED.decode, records))
    plain, films = _draft(decoded, merge=False)
    builder = DraftBuilder(replace(layout.options, user_roles=(), assistant_roles=()))
    spans = list(zip(plain.starts.tolist(), plain.ends.tolist(), strict=True))
    mentioned = list(zip(spans, map(films.__getitem__, plain.entity_ids.tolist()), strict=True))
    offsets, row = plain.mention_offsets.tolist(), 0
    for record, dialogue_id in zip(decoded, plain.dialogue_ids, strict=True):
        for message in record.messages:
            placed = mentioned[offsets[row] : offsets[row + 1]]
            uris = _uris(message, [film.name for _, film in placed])
            placed = [(span, film._replace(dbpedia=uris.get(film.name, ""))) for span, film in placed]
            seen = {key for _, film in placed for key in (film.name, film.dbpedia)}
            words = message.entity_name if len(message.entity_name) == len(message.entity) else repeat(None)
            named = [(Entity.named(e, item=False), w) for e, w in zip(message.entity, words, strict=False) if e]
            labels = [(entity, w or entity.name) for entity, w in named if (entity.dbpedia or entity.name) not in seen]
            builder.say(ROLES[plain.roles[row]], plain.texts[row], labels, placed, {"word": message.word})
            row += 1
        builder.end(dialogue_id)
    corpus, entities = builder.draft()
    corpus = replace(corpus, dialogue_info=plain.dialogue_info, users=plain.users, notes=plain.notes)
    return with_answers(Draft(corpus, entities), [record.initiator_questions for record in decoded])
