"""Tagged text: `User: I liked <entity>Up</entity><sep>System: ...`, in a text file or in JSON."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from recwiz_tok.data import markup
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.markup import BOS, EOS, OPEN, SEP
from recwiz_tok.data.roles import ROLES, prefix_roles, speakers, split_prefix
from recwiz_tok.errors import InputError
from recwiz_tok.files import limits
from recwiz_tok.files.json_values import to_json
from recwiz_tok.files.text import Lines, record_too_long
from recwiz_tok.readers.builder import DraftBuilder
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.layout import FileLayout, Sample
from recwiz_tok.readers.locate import LabelSpan
from recwiz_tok.readers.options import ReadOptions


def is_tagged(lines: Iterable[str], options: ReadOptions) -> bool:
    roles = prefix_roles(options.roles)
    return any(OPEN in line or SEP in line or split_prefix(line, roles)[0] is not None for line in lines)


def detect(sample: Sample) -> FileLayout | None:
    messages, options = sample.messages, sample.options
    is_list = isinstance(messages, list) and sample.objects is None
    if not (is_list or isinstance(messages, str)):
        return None
    matches = options.format or (is_list and sample.keys) or is_tagged(messages if is_list else [messages], options)
    return FileLayout(read, options, sample.keys) if matches else None


def text_records(lines: Lines, one_a_line: bool, options: ReadOptions) -> Iterator[tuple[int, bytes]]:
    """A text file's dialogues with their line numbers: one a line, or a turn a line with blank lines between."""
    roles = prefix_roles(options.roles)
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
        opens_turn = split_prefix(line, roles)[0] is not None
        if not turns:
            first, size, prefixed = number, 0, opens_turn
        if opens_turn or not prefixed:
            turns.append([])
        turns[-1].append(line)
        if (size := size + len(line)) > limits.MAX_RECORD_BYTES:
            raise InputError(f"{lines.path}, line {first}: {record_too_long()}; put a blank line between dialogues")
    yield from finished()


def read(records: Sequence[bytes], layout: FileLayout) -> Draft:
    builder, roles = DraftBuilder(ReadOptions()), prefix_roles(layout.options.roles)
    for record in records:
        value, dialogue_id = msgspec.json.decode(record), None
        if isinstance(value, dict):
            value, dialogue_id = map(value.get, map(layout.keys.get, ("messages", "dialogue")))
        value = msgspec.convert(value, str | list[str])
        text = (value if isinstance(value, str) else SEP.join(value)).replace(BOS, "").replace(EOS, "")
        if (count := text.count(SEP)) > limits.MAX_TURNS:
            raise InputError(f"a dialogue has {count + 1:,} turns; the limit is {limits.MAX_TURNS:,}")
        split = (split_prefix(turn.strip(), roles) for turn in markup.change_escaped(text, str).split(SEP))
        # A prompt for generation ends in a bare "System:".
        turns = [(number, named, turn) for number, (named, turn) in enumerate(split, 1) if turn]
        untagged = markup.each_text(_untagged, (turn for *_, turn in turns), lambda at: f"turn {turns[at][0]}")  # noqa: B023
        for role, (words, placed) in zip(speakers(named for _, named, _ in turns), untagged, strict=True):
            builder.say(ROLES[role], words, placed=placed)
        builder.end(dialogue_id)
    return builder.draft()


def _untagged(turn: str) -> tuple[str, list[tuple[LabelSpan, Entity]]]:
    parts, pins = markup.parse(turn)
    parts = list(map(markup.unescape, parts))
    placed: list[tuple[LabelSpan, Entity]] = []
    for words, pinned, (start, end) in zip(parts[1::2], pins, markup.mention_ranges(parts), strict=True):
        if words or pinned is not None:
            entity = Entity.named(words) if pinned is None else Entity("", str(pinned))
            placed.append(((start, end) if words else (None, None), entity))
    return "".join(parts), placed
