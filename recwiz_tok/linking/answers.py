"""The titles in a model's ranked list."""

import re

from recwiz_tok.linking.name_forms import YEAR

# A number counts only with its punctuation, and not in "2001: A Space Odyssey", "3:10 to Yuma" or "2.0".
_NUMBERING = re.compile(
    r"(?:#+ |\*\*)?(?:[(#]?\d{1,3}(?:[.)](?!\d)|[、．）]|\.(?=\d+\s+\w))|#\d{1,3}:?\s|\[\d{1,3}\])\s*"
)
_WEAK_NUMBERING = re.compile(r"(\d{1,3})(?::| [-–—])?\s+")
_BULLET = re.compile(r"[-*•+–]\s+")
_INLINE_NUMBER = re.compile(r"(?<!\S)(\d{1,3})[.)] ")
_SET_OFF = re.compile(
    rf"(?:\*+([^*]+)\*+|[\"“《]([^\"”》]+)[\"”》]|_+([^_]+)_+)(?:\s*(\({YEAR}\))|(?=$|\W\W|\W$|\s[a-z]))"
)
_THROUGH_YEAR = re.compile(rf".+?\({YEAR}\)")
_BEFORE_COMMENT = re.compile(r": | [-–—] |—| (?:directed )?by (?=[A-Z]\S* [A-Z])")
_LOWER_CASE_WORD = re.compile(r"(?<!\S)(?!with\b|from\b|into\b)[a-z]{4,}")


def listed_titles(answer: str) -> list[str]:
    """One title for each entry of a list, without its numbering, emphasis or comment.

    Where some lines are numbered or bulleted, the others are taken for remarks and left out.
    """
    return [_title_of(entry) for entry in list_entries(answer)[0]]


def list_entries(answer: str) -> tuple[list[str], bool]:
    """The entries, and whether numbers or bullets mark them as such."""
    lines = [line for line in map(str.strip, answer.splitlines()) if line]
    if len(lines) == 1 and len(inline := _inline_entries(lines[0])) > 1:
        return inline, True
    for marker in (_NUMBERING, _BULLET):
        entries = ["**" * ("**" in found[0]) + line[found.end() :] for line in lines if (found := marker.match(line))]
        if entries:
            return [entry for entry in entries if entry], True
    lines = [line for line in lines if not line.endswith(":")]
    # Bare numbers are numbering only when they count up from 1: "12 Angry Men" keeps its digits.
    counted = [found for line in lines if (found := _WEAK_NUMBERING.match(line))]
    if len(counted) > 1 and [int(found[1]) for found in counted] == list(range(1, len(counted) + 1)):
        return [found.string[found.end() :] for found in counted], True
    return lines, False


def _inline_entries(line: str) -> list[str]:
    marks: list[re.Match[str]] = []
    for mark in _INLINE_NUMBER.finditer(line):
        if int(mark[1]) == len(marks) + 1:
            marks.append(mark)
    ends = [mark.start() for mark in marks[1:]] + [len(line)]
    return [line[mark.end() : end].strip(" ,;") for mark, end in zip(marks, ends, strict=False)]


def _title_of(entry: str) -> str:
    if set_off := _SET_OFF.match(entry):
        return " ".join(part.strip(' :"“”') for part in set_off.groups() if part)
    if dated := _THROUGH_YEAR.match(entry):
        return dated[0]
    dividers = list(_BEFORE_COMMENT.finditer(entry))
    for divider, following in zip(dividers, [*dividers[1:], None], strict=False):
        # A subtitle is in title case; a comment is not.
        rest = entry[divider.end() : following.start() if following else None]
        if "by " in divider[0] or (len(_LOWER_CASE_WORD.findall(rest)) > 1 and not entry.islower()):
            return entry[: divider.start()]
    return entry
