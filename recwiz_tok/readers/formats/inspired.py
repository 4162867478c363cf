"""INSPIRED: its table, and UniCRS's JSON form with links."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.names import one_spaced
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_list, cell_text, find_columns, plain_name
from recwiz_tok.readers.builder import DraftBuilder, Names, labels_of
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.formats.table import read_rows
from recwiz_tok.readers.layout import FileLayout, Sample

_INSPIRED_COLUMNS = {
    name: (plain_name(name),)
    for name in ("expert_label", "second_label", "genres", "people_names", "fine_label", "coarse_label", "movie_id")
}


def detect(sample: Sample) -> FileLayout | None:
    return (
        FileLayout(read_unicrs_inspired, sample.options) if not sample.keys and "entity_link" in sample.names else None
    )


def detect_table(layout: FileLayout) -> FileLayout:
    """A table's layout, with this reader if its columns are INSPIRED's."""
    named, has_columns = layout.options.format, {"expertlabel", "moviedict"} <= set(map(plain_name, layout.header))
    return replace(layout, read=read_inspired) if named == "inspired" or (not named and has_columns) else layout


def inspired_text(text: str) -> str:
    return one_spaced(text.replace("QUOTATION_MARK", '"'))


class _UnicrsTurn(msgspec.Struct):
    role: str
    text: str
    entity_link: list[str] = []
    entity_name: list[str] = []
    movie_link: list[str] = []
    movie_name: list[str] = []
    movie: Names = []


def read_unicrs_inspired(records: Sequence[bytes], layout: FileLayout) -> Draft:
    builder = DraftBuilder(layout.options)
    for record in records:
        for turn in msgspec.json.decode(record, type=list[_UnicrsTurn]):
            if (len(turn.movie_link), len(turn.entity_link)) != (len(turn.movie_name), len(turn.entity_name)):
                raise InputError("a turn's lists of links and of names differ in length")
            labels = list(zip(map(Entity.named, turn.movie_link), turn.movie_name, strict=True))
            films = set(turn.movie_link)
            others = zip(turn.entity_link, turn.entity_name, strict=True)
            labels += [(Entity.named(uri, item=False), words) for uri, words in others if uri not in films]
            builder.say(turn.role, inspired_text(turn.text), labels, info={"movie": turn.movie})
        builder.end()
    return builder.draft()


def read_inspired(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Films are the items, genres and people the other entities, and the expert labels the strategies."""
    columns = dict(layout.keys) | find_columns(layout.header, _INSPIRED_COLUMNS)

    def say(builder: DraftBuilder, cells: list[Any]) -> dict[str, Any]:
        def values(*fields: str) -> list[str]:
            return [value for field in fields if field in columns for value in cell_list(cells[columns[field]])]

        labels = labels_of(values("items"), values("genres", "people_names"))
        text = inspired_text(cell_text(cells[columns["text"]]))
        builder.say(cells[columns["role"]], text, labels, info={"strategy": values("expert_label", "second_label")})
        return {field: value for field in ("fine_label", "coarse_label", "movie_id") for value in values(field)}

    return read_rows(records, layout, say)
