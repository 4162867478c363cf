"""The audit as one HTML page that needs no script and no network."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from recwiz_tok.audit.counts import summary_rows
from recwiz_tok.audit.render import render
from recwiz_tok.data import markup
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.dialogue import Turn
from recwiz_tok.ragged import Array

_SAMPLES, _SAMPLE_TURNS, _SHOWN_MENTIONS, _SHOWN_CHARACTERS, _BARS = 3, 30, 100, 1_000, 40


def render_page(
    report: Mapping[str, Any],
    corpora: Mapping[str, Corpus],
    streams: Mapping[str, tuple[Array, int | None]] | None = None,
) -> str:
    """`report` is `audit(corpora)`. `streams` holds each stream's untruncated example lengths and its limit."""
    summary: dict[str, dict[str, dict[str, str]]] = {}
    for name, counts in report["files"].items():
        for section, label, value in summary_rows(counts):
            summary.setdefault(section, {}).setdefault(label, {})[name] = value
    return render(
        "report.html.j2",
        _SHOWN_CHARACTERS,
        **report,
        summary=summary,
        histograms={name: _histogram(*stream) for name, stream in (streams or {}).items()},
        popularity={name: sorted(Counter(c.entity_ids[c.is_item].tolist()).values()) for name, c in corpora.items()},
        unseen={name: unseen for name, counts in report["files"].items() if (unseen := counts["unseen_in_training"])},
        samples={name: _samples(corpus) for name, corpus in corpora.items()},
    )


def _histogram(lengths: Array, limit: int | None) -> dict[str, Any] | None:
    if not len(lengths):
        return None
    longest = int(lengths.max())
    line = limit if limit is not None and limit <= 4 * longest else None
    # A few very long examples would squeeze the rest into one bar, so the last bar takes them.
    reach = max(int(np.quantile(lengths, 0.995, method="higher")), (line or 0) + 1)
    width = -(-reach // _BARS)
    # Bars hold the lengths (start, start + width], and one of them ends at the limit.
    first = (line or 0) % -width
    starts = range(first, reach, width)
    counts = np.bincount(((lengths - first - 1) // width).clip(0, len(starts) - 1), minlength=len(starts)).tolist()
    step = 400 / len(starts)
    bars = [
        {
            "x": 10 + bar * step,
            "height": max(110 * count / max(counts), 1),
            "first": max(start + 1, 0),
            "last": longest if start == starts[-1] else start + width,
            "examples": count,
            "is_cut": limit is not None and start >= limit,
        }
        for bar, (start, count) in enumerate(zip(starts, counts, strict=True))
        if count
    ]
    return {
        "bars": bars,
        "step": step,
        "top": starts[-1] + width,
        "limit": limit,
        "limit_x": None if line is None else 10 + (line - first) / width * step,
        "over": 0 if limit is None else int((lengths > limit).sum()),
        "examples": len(lengths),
        "median": int(np.median(lengths)),
        "longest": longest,
    }


def _samples(corpus: Corpus) -> Iterator[tuple[int, str | None, list[Any], int]]:
    """A few dialogues: each one's index, its id, its first turns, and how many more it has."""
    for row in np.linspace(0, len(corpus) - 1, min(_SAMPLES, len(corpus))).astype(int).tolist():
        turns = range(*corpus.turn_offsets[row : row + 2])
        shown = [_turn(corpus.turn(turn), corpus.catalog) for turn in turns[:_SAMPLE_TURNS]]
        yield row, corpus.dialogue_ids[row], shown, len(turns) - len(shown)


def _turn(turn: Turn, catalog: Catalog) -> tuple[str, list[Any], list[Any]]:
    """The speaker; each piece of text with the entity that it names, if any; and the entities that have no span."""
    spans, placed, unplaced = [], [], []
    for start, end, entity_id, _ in turn.mentions[:_SHOWN_MENTIONS]:
        kind = "item" if catalog.is_item(np.array([entity_id]))[0] else "entity"
        entity = {"id": str(entity_id), "name": catalog.name(entity_id), "kind": kind}
        if start is None or end is None:
            unplaced.append(entity)
        else:
            spans.append((start, end))
            placed += [entity, None]
    return turn.role, list(zip(markup.cut(turn.text, spans), chain([None], placed), strict=True)), unplaced
