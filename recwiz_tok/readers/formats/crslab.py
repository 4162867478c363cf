"""CRSLab's form of any corpus."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from recwiz_tok.errors import InputError
from recwiz_tok.readers.builder import Draft, DraftBuilder, Names, labels_of
from recwiz_tok.readers.layout import FileLayout, Sample


def detect(sample: Sample) -> FileLayout | None:
    has_words = "word" in sample.names or any(isinstance(m.get("text"), list) for m in sample.objects or ())
    return (
        FileLayout(read_crslab, sample.options)
        if sample.has_objects_under_a_key and (sample.options.format or has_words)
        else None
    )


class _CrslabTurn(msgspec.Struct):
    role: str
    text: list[str] | str
    movies: Names = []
    item: Names | str | None = None
    movie: Names = []
    entity: Names = []
    word: list[str] = []
    target: list[Any] = []


class _Crslab(msgspec.Struct):
    dialog: list[_CrslabTurn] | None = None
    messages: list[_CrslabTurn] | None = None
    conv_id: int | str | None = None
    dialog_id: int | str | None = None


_PLACEHOLDER = re.compile(r"@\d+")


def read_crslab(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Tokens are joined by spaces. `@id` tokens become titles when a turn has one for each of its items."""
    builder = DraftBuilder(layout.options)
    for record in records:
        row = msgspec.json.decode(record, type=_Crslab, strict=False)
        if (turns := row.messages if row.dialog is None else row.dialog) is None:
            raise InputError("the record has no 'dialog'")
        for turn in turns:
            items = [*turn.movies, *turn.movie, *([turn.item] if isinstance(turn.item, str) else turn.item or ())]
            text = turn.text if isinstance(turn.text, str) else " ".join(turn.text)
            titles = [entity.name for entity, _ in labels_of(items)]
            if len(prose := _PLACEHOLDER.split(text)) == len(titles) + 1:
                text = "".join(piece + title for piece, title in zip(prose, [*titles, ""], strict=True))
            builder.say(turn.role, text, labels_of(items, turn.entity), info={"word": turn.word, "goal": turn.target})
        builder.end(row.dialog_id if row.conv_id is None else row.conv_id)
    return builder.draft()
