"""The audit as one HTML page that needs no script and no network."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from recwiz_tok.audit.counts import summary_rows
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus, Turn
from recwiz_tok.ragged import Array

_SAMPLES, _SAMPLE_TURNS, _SHOWN_CHARACTERS, _BARS = 3, 30, 1_000, 40
# Controls and lone surrogates cannot stand in a page, and direction overrides would reorder what is around them.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLE = """
:root { color-scheme: light dark; --bar: #4c84c4; --cut: #d1495b; --faint: #8883; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin: 2.2rem 0 .3rem; border-bottom: 1px solid var(--faint); }
h3 { font-size: 1rem; margin: .8rem 0 .3rem; }
h3, td, th, p, summary { overflow-wrap: anywhere; }
table { border-collapse: collapse; }
td, th { padding: .15rem .9rem .15rem 0; text-align: left; font-weight: normal; min-width: 4rem; }
thead th, th[colspan] { font-weight: 600; }
th[colspan] { padding-top: .7rem; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
td.number { white-space: nowrap; }
.wide { overflow-x: auto; }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 0 2rem; }
.bar { height: .7rem; background: var(--bar); }
.note, svg text { color: #777; fill: #777; font-size: 13px; }
svg { width: 100%; } svg rect { fill: var(--bar); } svg rect.cut { fill: var(--cut); }
svg .axis { stroke: #888; } svg .limit { stroke: var(--cut); stroke-dasharray: 4 3; }
.turn { margin: .3rem 0; padding: .3rem .6rem; border-radius: .4rem; white-space: pre-wrap; }
.assistant { background: var(--faint); }
mark { background: #f5c54266; color: inherit; border-radius: .2rem; } mark.entity { background: #4c84c444; }
mark.unplaced { background: none; outline: 1px dashed #888; margin-left: .4rem; }
"""


def render_page(
    report: Mapping[str, Any],
    corpora: Mapping[str, Corpus],
    streams: Mapping[str, tuple[Array, int | None]] | None = None,
) -> str:
    """`report` is `audit(corpora)`. `streams` holds each stream's untruncated example lengths and its limit."""
    files, catalog = report["files"], report["catalog"]
    sections = {
        "Summary": _summary(files),
        "Example lengths": _grid((name, _lengths(*stream)) for name, stream in (streams or {}).items()),
        "Item popularity": _grid((name, _popularity(corpora[name], counts)) for name, counts in files.items()),
        "Dialogues in more than one file": _shared(report["shared_dialogues"]),
        "Targets unseen in training": _grid(
            (name, _ranking(unseen["commonest"]))
            for name, counts in files.items()
            if (unseen := counts["unseen_in_training"])
        ),
        "Unknown mentions": _grid((name, _ranking(counts["commonest_unknown"])) for name, counts in files.items()),
        "Sample dialogues": "".join(_samples(name, corpus) for name, corpus in corpora.items()),
    }
    body = "\n".join(f"<section><h2>{title}</h2>{content}</section>" for title, content in sections.items() if content)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Dialogue audit</title><style>{_STYLE}</style></head><body><h1>Dialogue audit</h1>"
        f"<p>The catalogue has {catalog['entities']:,} entities, of which {catalog['items']:,} are items. "
        f"Taken as training data: {_text(', '.join(report['train']))}.</p>\n{body}\n</body></html>\n"
    )


def _text(value: object) -> str:
    """Every string from a user's file reaches the page through here."""
    text = str(value)
    text = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
    return html.escape(_UNSHOWABLE.sub("\ufffd", text))


def _grid(cells: Iterable[tuple[str, str]]) -> str:
    content = "".join(f"<div><h3>{_text(name)}</h3>{cell}</div>" for name, cell in cells)
    return content and f'<div class="grid">{content}</div>'


def _summary(files: Mapping[str, Any]) -> str:
    sections: dict[str, dict[str, dict[str, str]]] = {}
    for name, counts in files.items():
        for section, label, value in summary_rows(counts):
            sections.setdefault(section, {}).setdefault(label, {})[name] = value
    rows = []
    for section, labels in sections.items():
        rows.append(f'<tr><th colspan="{len(files) + 1}">{section}</th></tr>')
        for label, values in labels.items():
            cells = "".join(f'<td class="number">{values.get(name, "–")}</td>' for name in files)
            rows.append(f"<tr><th>{_text(label)}</th>{cells}</tr>")
    head = "".join(f'<th class="number">{_text(name)}</th>' for name in files)
    return f'<div class="wide"><table><thead><tr><th></th>{head}</tr></thead>{"".join(rows)}</table></div>'


def _lengths(lengths: Array, limit: int | None) -> str:
    if not len(lengths):
        return '<p class="note">No examples.</p>'
    median, longest = int(np.median(lengths)), int(lengths.max())
    # A few very long examples would squeeze the rest into one bar, so the last bar takes them.
    reach = max(int(np.quantile(lengths, 0.995, method="higher")), 1)
    drawn = limit is not None and limit <= 4 * longest
    reach = max(reach, limit + 1) if limit is not None and drawn else reach
    width = -(-reach // _BARS)
    # Bars hold the lengths (start, start + width], and one of them ends at the limit.
    first = (limit % width - width) % -width if limit is not None and drawn else 0
    bars = -(-(reach - first) // width)
    counts = np.bincount(((lengths - first - 1) // width).clip(0, bars - 1), minlength=bars)
    step, shapes = 400 / bars, []
    for bar, count in enumerate(counts.tolist()):
        start, height = first + bar * width, max(110 * count / counts.max(), 1)
        end = longest if bar == bars - 1 else start + width
        cut = ' class="cut"' if limit is not None and start >= limit else ""
        shapes += [
            f'<rect{cut} x="{10 + bar * step:.1f}" y="{130 - height:.1f}" width="{step - 1:.1f}" height="{height:.1f}">'
            f"<title>{max(start + 1, 0):,} to {end:,} tokens: {count:,}</title></rect>"
        ] * bool(count)
    if limit is not None and drawn:
        x = 10 + (limit - first) / width * step
        shapes.append(
            f'<line class="limit" x1="{x:.1f}" x2="{x:.1f}" y1="16" y2="130"/>'
            f'<text x="{min(max(x, 40), 380):.1f}" y="12" text-anchor="middle">limit {limit:,}</text>'
        )
    top = first + bars * width
    over = 0 if limit is None else int((lengths > limit).sum())
    verdict = "No limit." if limit is None else f"{over:,} ({over / len(lengths):.1%}) are cut at {limit:,}."
    return (
        f'<svg viewBox="0 0 420 150" role="img" aria-label="Histogram of example lengths">{"".join(shapes)}'
        '<line class="axis" x1="10" x2="410" y1="130" y2="130"/><text x="10" y="146">0</text>'
        f'<text x="410" y="146" text-anchor="end">{top:,}{"+" * (longest > top)} tokens</text></svg>'
        f'<p class="note">{len(lengths):,} examples; median {median:,} tokens, longest {longest:,}. {verdict}</p>'
    )


def _ranking(entries: Sequence[Mapping[str, Any]]) -> str:
    rows = (
        f'<tr><th><bdi>{_text(entry["name"])}</bdi></th><td class="number">{entry["count"]:,}</td>'
        f'<td><div class="bar" style="width:{7 * entry["count"] / entries[0]["count"]:.2f}rem"></div></td></tr>'
        for entry in entries
    )
    return f"<table>{''.join(rows)}</table>" if entries else '<p class="note">None.</p>'


def _popularity(corpus: Corpus, counts: Mapping[str, Any]) -> str:
    mentions = sorted(Counter(corpus.entity_ids[corpus.is_item].tolist()).values())
    if not mentions:
        return '<p class="note">No item is mentioned.</p>'
    head = -(-len(mentions) // 10)
    return (
        f'<p class="note">The top {head:,} of {len(mentions):,} items have {sum(mentions[-head:]) / sum(mentions):.0%} '
        f"of the mentions; {mentions.count(1):,} are mentioned once.</p>{_ranking(counts['commonest_items'])}"
    )


def _shared(shared: Mapping[str, Any]) -> str:
    if not shared["count"]:
        return '<p class="note">None.</p>'
    lines = (
        "; ".join(f"{_text(copy['file'])}, {_dialogue_name(copy['id'], copy['index'])}" for copy in copies)
        for copies in shared["first"]
    )
    return (
        f'<p class="note">{len(shared["first"]):,} of {shared["count"]:,} are listed.</p>'
        f"<ul>{''.join(f'<li>{line}</li>' for line in lines)}</ul>"
    )


def _dialogue_name(dialogue_id: str | None, index: int) -> str:
    return f"dialogue at index {index:,}" if dialogue_id is None else f"dialogue <bdi>{_text(dialogue_id)}</bdi>"


def _samples(name: str, corpus: Corpus) -> str:
    parts = [f"<h3>{_text(name)}</h3>"]
    for row in np.linspace(0, len(corpus) - 1, min(_SAMPLES, len(corpus))).astype(int).tolist():
        turns = range(*corpus.turn_offsets[row : row + 2])
        shown = "".join(_turn(corpus.turn(turn), corpus.catalog) for turn in turns[:_SAMPLE_TURNS])
        more = f'<p class="note">{len(turns[_SAMPLE_TURNS:]):,} more turns.</p>' * (len(turns) > _SAMPLE_TURNS)
        title = _dialogue_name(corpus.dialogue_ids[row], row)
        parts.append(f"<details{' open' * (row == 0)}><summary>{title}</summary>{shown}{more}</details>")
    return "".join(parts)


def _turn(turn: Turn, catalog: Catalog) -> str:
    parts, unplaced, done = [], [], 0
    for start, end, entity_id, _ in turn.mentions[:100]:
        name = _text(catalog.name(entity_id))
        if start is None or end is None:
            unplaced.append(f'<mark class="unplaced" title="id {entity_id}, not found in the text">{name}</mark>')
            continue
        kind = "item" if catalog.is_item(np.array([entity_id]))[0] else "entity"
        mark = f'<mark class="{kind}" title="{name}, id {entity_id}">{_text(turn.text[start:end])}</mark>'
        parts += [_text(turn.text[done:start]), mark]
        done = end
    words = "".join([*parts, _text(turn.text[done:])])
    return f'<p class="turn {turn.role}"><b>{turn.role}</b> <bdi>{words}</bdi>{"".join(unplaced)}</p>'
