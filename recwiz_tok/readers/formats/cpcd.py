"""CPCD: dialogues that build a playlist. One record of a turn holds both speakers, and the tracks between them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec

from recwiz_tok.data.entity_refs import FEEDBACK, Entity
from recwiz_tok.data.feedback import DISLIKED, LIKED, SHOWN
from recwiz_tok.readers.builder import DraftBuilder
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.layout import FileLayout, Sample


def detect(sample: Sample) -> FileLayout | None:
    is_cpcd = sample.has_objects_under_a_key and {"user_query", "system_response"} <= sample.names.keys()
    return FileLayout(read, sample.options) if is_cpcd else None


class _Exchange(msgspec.Struct):
    user_query: str
    system_response: str
    search_queries: list[str] = []
    search_results: list[list[str]] = []
    liked_results: list[str] = []
    disliked_results: list[str] = []


class _Track(msgspec.Struct):
    track_titles: str = ""


def read(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """The tracks that the searches found are shown, liked and disliked at the assistant's turn."""
    builder = DraftBuilder(layout.options)
    for record in records:
        rest = msgspec.json.decode(record, type=dict[str, Any])
        tracks = msgspec.convert(rest.get("tracks", {}), dict[str, _Track])
        for turn in msgspec.convert(rest.pop("turns", None), list[_Exchange]):
            builder.say("user", turn.user_query)
            info: dict[str, Any] = {"search_queries": turn.search_queries, "search_results": turn.search_results}
            builder.say("assistant", turn.system_response, info=info)
            found = chain.from_iterable(turn.search_results)
            for kind, keys in ((SHOWN, found), (LIKED, turn.liked_results), (DISLIKED, turn.disliked_results)):
                items = [Entity(tracks.get(key, _Track()).track_titles, key, source=FEEDBACK) for key in keys]
                builder.add_feedback(kind, items)
        builder.end(rest.pop("id", None), rest)
    return builder.draft()
