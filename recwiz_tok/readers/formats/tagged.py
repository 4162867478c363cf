"""Tagged text: `User: I liked <entity>Up</entity><sep>System: ...`, in a text file or in JSON."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import msgspec

from recwiz_tok.data.corpus import ROLES
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.markup import BOS, EOS, OPEN, SEP, split_tags, unescape, unpin
from recwiz_tok.errors import InputError
from recwiz_tok.files import limits
from recwiz_tok.files.json_values import to_json
from recwiz_tok.files.text import Lines, record_too_long
from recwiz_tok.readers.builder import Draft, DraftBuilder, FileLayout
from recwiz_tok.readers.locate import LabelSpan
from recwiz_tok.readers.options import ReadOptions

_PREFIX = re.compile(r"\s*([^\s:<][^:<\n]{0,39}):[ \t]*")


def _speakers(options: ReadOptions) -> dict[str, str]:
    """In tagged text, "System:" is the assistant."""
    spoken = {name: role for name, role in options.roles.items() if role in ROLES}
    return {"system": "assistant"} | spoken


def _split_prefix(turn: str, speakers: dict[str, str]) -> tuple[str | None, str]:
    if (match := _PREFIX.match(turn)) and (role := speakers.get(match[1].strip().casefold())):
        return role, turn[match.end() :]
    return None, turn


def is_tagged(lines: Iterable[str], options: ReadOptions) -> bool:
    speakers = _speakers(options)
    return any(OPEN in line or SEP in line or _split_prefix(line, speakers)[0] for line in lines)


def text_records(lines: Lines, one_a_line: bool, options: ReadOptions) -> Iterator[tuple[int, bytes]]:
    """A text file's dialogues with their line numbers: one a line, or a turn a line with blank lines between."""
    speakers = _speakers(options)
    turns: list[list[str]] = []
    first = size = 0
    prefixed = False

    def finished() -> Iterator[tuple[int, bytes]]:
        if turns:
            yield first, to_json(["\n".join(turn) for turn in turns])
            turns.clear()

    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or one_a_line or SEP in line:
            yield from finished()
            if line:
                yield number, to_json(line)
            continue
        opens_turn = _split_prefix(line, speakers)[0] is not None
        if not turns:
            first, size, prefixed = number, 0, opens_turn
        if opens_turn or not prefixed:
            turns.append([])
        turns[-1].append(line)
        if (size := size + len(line)) > limits.MAX_RECORD_BYTES:
            raise InputError(f"{lines.path}, line {first}: {record_too_long()}; put a blank line between dialogues")
    yield from finished()


def read(records: Sequence[bytes], layout: FileLayout) -> Draft:
    builder, speakers = DraftBuilder(ReadOptions()), _speakers(layout.options)
    for record in records:
        value, dialogue_id = msgspec.json.decode(record), None
        if isinstance(value, dict):
            value, dialogue_id = map(value.get, map(layout.keys.get, ("messages", "dialogue")))
        value = msgspec.convert(value, str | list[str])
        text = (value if isinstance(value, str) else SEP.join(value)).replace(BOS, "").replace(EOS, "")
        if (count := text.count(SEP)) > limits.MAX_TURNS:
            raise InputError(f"a dialogue has {count + 1:,} turns; the limit is {limits.MAX_TURNS:,}")
        role = "assistant"
        for number, turn in enumerate(text.split(SEP), 1):
            named, turn = _split_prefix(turn.strip(), speakers)
            # A prompt for generation ends in a bare "System:".
            if turn:
                role = named or ROLES[role == "user"]
                words, placed = _untagged(turn, f"turn {number}")
                builder.say(role, words, placed=placed)
        builder.end(dialogue_id)
    return builder.draft()


def _untagged(turn: str, where: str) -> tuple[str, list[tuple[LabelSpan, Entity]]]:
    parts = list(map(unescape, split_tags(turn, where)))
    tags = list(map(unpin, parts[1::2]))
    parts[1::2] = [words for words, _ in tags]
    edges = list(accumulate(map(len, parts)))
    placed: list[tuple[LabelSpan, Entity]] = []
    for (words, pinned), start, end in zip(tags, edges[::2], edges[1::2], strict=False):
        if words or pinned is not None:
            entity = Entity.named(words) if pinned is None else Entity("", str(pinned))
            placed.append(((start, end) if words else (None, None), entity))
    return "".join(parts), placed
