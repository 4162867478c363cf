"""The entries of a model's ranked list, in each layout that the answer could have."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from recwiz_tok.data.messages import END_THINK, THINK
from recwiz_tok.linking.answer_entries import Listed, is_remark, title_of

_REASONING_END = re.compile(
    rf"{END_THINK}|</(?:thinking|thought|reasoning)>|\[/THINK\]|<\|channel\|>final<\|message\|>"
)
_REASONING_START = re.compile(rf"\s*(?:{THINK}|<(?:thinking|thought|reasoning)>|\[THINK\])")
_TAGGED_ANSWER = re.compile(r"<answer>(.*?)(?:</answer>|$)", re.DOTALL)
_ANSWER_HEADING = re.compile(
    r"(?im)^[#* ]*(?:(?:(?:my|the) )?final (?:answer|list|ranking|recommendations?|picks)|answer)\**(?::\**| *$)"
)
_FENCE_OR_RULE = re.compile(r"(?:```|~~~)\w*|[-*_=]{3,}")
_JSON_START = re.compile(r"(?m)(?:^|:)[ \t]*(?=[\[{]\s*[\[{\"'\]])")
_MAX_JSON_TRIES = 100
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*--)[-|: ]+")
_TITLE_COLUMN = re.compile(r"(?i)title|name")

# A number counts only with its punctuation, and not in "2001: A Space Odyssey", "3:10 to Yuma" or "2.0".
_NUMBERING = re.compile(
    r"(?:#+ )?(?:\*\*)?(?:[(#]?\d{1,3}(?:[.)](?!\d)|[、．）]|\.(?=\d+\s+\w))|#\d{1,3}:?\s|\[\d{1,3}\])\s*"
)
_HEADING = re.compile(r"#{1,6} +")
_BOLD_OPENING = re.compile(r"(?=\*\*[^*]+(?<!:)\*\*(?!:$))")
_BULLET = re.compile(r"[-*•+–]\s+")
_FIELD = re.compile(r"\**\w+\**:")
_WEAK_NUMBERING = re.compile(r"(\d{1,3})(?::| [-–—])?\s+")
_INLINE_NUMBER = re.compile(r"(?<!\S)(\d{1,3})[.)] ")

IsName = Callable[[str], bool]


def listed_titles(answer: str) -> list[str]:
    """One title for each entry of a model's list, without its numbering, emphasis or comment.

    Reasoning and remarks are left out. With no catalogue to ask, this takes the likeliest layout.
    """
    answer = final_part(answer)
    entries = next(marked_layouts(answer, lambda _: False), None) or plain_lines(answer, lambda _: False)
    return list(map(title_of, entries))


def final_part(answer: str) -> str:
    """What follows the model's reasoning. Reasoning that was cut short is followed by nothing."""
    answer = _REASONING_END.split(answer)[-1]
    if _REASONING_START.match(answer):
        return ""
    if tagged := _TAGGED_ANSWER.findall(answer):
        return tagged[-1]
    last = _ANSWER_HEADING.split(answer)[-1]
    return last if last.strip() else answer


def marked_layouts(answer: str, is_name: IsName) -> Iterator[list[Listed]]:
    """The lists that JSON, a table, numbers, headings or bullets mark, likeliest first.

    There may be several, since a heading over bullets is as often a title as a genre.
    """
    lines = _lines(answer)
    yield from _columns(_json_rows(answer))
    yield from _columns(_table_rows([line.strip() for line in lines]))
    if len(lines) == 1 and len(inline := _inline_entries(lines[0])) > 1:
        yield inline
    lines = [line for line in lines if not is_name(line.strip())]
    numbered, headings, bold, bullets = (
        _marked(lines, marker) for marker in (_NUMBERING, _HEADING, _BOLD_OPENING, _BULLET)
    )
    # A single heading is that of the whole answer, unless nothing else is marked.
    sections = [levels for levels in (headings, bold) if levels and len(levels[-1]) > 1]
    for levels in (numbered, *(levels[::-1] for levels in sections), bullets, headings[::-1]):
        yield from levels
    # Bare numbers are numbering only when they count up from 1: "12 Angry Men" keeps its digits.
    counted = [found for line in lines if (found := _WEAK_NUMBERING.match(line.strip()))]
    if len(counted) > 1 and [int(found[1]) for found in counted] == list(range(1, len(counted) + 1)):
        yield [Listed(found.string[found.end() :]) for found in counted]


def plain_lines(answer: str, is_name: IsName) -> list[Listed]:
    """An entry for each line that is no remark."""
    lines = map(str.strip, _lines(answer))
    return [Listed(line) for line in lines if is_name(line) or not is_remark(line)]


def _lines(answer: str) -> list[str]:
    return [line for line in answer.splitlines() if line.strip() and not _FENCE_OR_RULE.fullmatch(line.strip())]


def _marked(lines: list[str], marker: re.Pattern[str]) -> list[list[Listed]]:
    """The entries that the marker opens, for each depth from the outermost. Each has the lines under it beside it."""
    levels: dict[tuple[int, int], list[Listed]] = {}
    found = [(n, mark) for n, line in enumerate(lines) if (mark := marker.match(line.strip()))]
    for (n, mark), end in zip(found, [*(n for n, _ in found[1:]), len(lines)], strict=False):
        # Numbers are often aligned on their last digit, so only a bullet's indent says anything.
        indent = (len(lines[n]) - len(lines[n].lstrip())) // 2 if marker is _BULLET else 0
        if text := mark.string[mark.end() :]:
            entry = Listed("**" * ("**" in mark[0]) + text, " ".join(takewhile(_is_detail, lines[n + 1 : end])))
            levels.setdefault((indent, mark[0].count("#") if marker is _HEADING else 0), []).append(entry)
    return [levels[depth] for depth in sorted(levels)]


def _is_detail(line: str) -> bool:
    return line[0].isspace() or bool(_BULLET.match(line) or _FIELD.match(line))


def _inline_entries(line: str) -> list[Listed]:
    marks: list[re.Match[str]] = []
    for mark in _INLINE_NUMBER.finditer(line):
        if int(mark[1]) == len(marks) + 1:
            marks.append(mark)
    ends = [mark.start() for mark in marks[1:]] + [len(line)]
    return [Listed(line[mark.end() : end].strip(" ,;")) for mark, end in zip(marks, ends, strict=False)]


def _json_rows(answer: str) -> list[dict[str, str]]:
    """The rows of the JSON in the answer: one list, or an object on each line."""
    values, done = [], 0
    for start in [found.end() for found in _JSON_START.finditer(answer)][:_MAX_JSON_TRIES]:
        if start >= done:
            try:
                value, done = json.JSONDecoder().raw_decode(answer, start)
                values.append(value)
            except json.JSONDecodeError as error:
                values, done = [*values, _salvaged(answer[start:], error.pos - start)], error.pos
            except (ValueError, RecursionError):
                break
    return [row for value in values for row in _rows_of(value)]


def _salvaged(text: str, error_at: int) -> Any:
    """A list in Python's quotes, or the entries that came before the model ran out of tokens."""
    listed = text[text.find("[") : error_at]
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if text.startswith("'", error_at):
            return ast.literal_eval(text[text.find("[") : text.rfind("]") + 1])
        return json.loads(listed[: listed.rfind("}" if "{" in listed else '"') + 1] + "]")
    return []


def _rows_of(value: Any) -> list[dict[str, str]]:
    if isinstance(value, dict) and not any(_TITLE_COLUMN.fullmatch(key) for key in value):
        lists = [inner for inner in value.values() if isinstance(inner, list) and inner]
        if lists or all(map(str.isdigit, value)):
            value = max(lists, key=len) if lists else list(value.values())
    return list(map(_cells, value if isinstance(value, list) else [value]))


def _cells(row: Any) -> dict[str, str]:
    if not isinstance(row, dict):
        return {"name": str(row)}
    inner = [cell for cell in row.values() if isinstance(cell, dict)]
    return {str(key): str(cell) for part in (*inner, row) for key, cell in part.items() if not isinstance(cell, dict)}


def _table_rows(lines: list[str]) -> list[dict[str, str]]:
    rows: list[dict[str, str]] = []
    header: list[str] = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        cells = [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line.strip("|"))]
        if _TABLE_RULE.fullmatch(following):
            header = cells
        elif header and "|" in line and not _TABLE_RULE.fullmatch(line):
            rows.append(dict(zip(header, cells, strict=False)))
    return rows


def _columns(rows: list[dict[str, str]]) -> Iterator[list[Listed]]:
    """The rows by each column that may hold their titles. One of ranks or years does not."""
    keys = list(rows[0]) if rows else []
    worded = [key for key in keys if not all(row.get(key, "").strip("#.*").isdigit() for row in rows)]
    for key in dict.fromkeys([*filter(_TITLE_COLUMN.search, keys), *worded]):
        yield [Listed(row.get(key, ""), " | ".join(cell for k, cell in row.items() if k != key)) for row in rows]
