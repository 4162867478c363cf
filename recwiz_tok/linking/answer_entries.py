"""The title in one entry of a model's list."""

import re
from itertools import islice
from typing import NamedTuple

from recwiz_tok.linking.name_forms import YEAR

_SET_OFF = re.compile(
    r"(?:\*+([^*]+)\*+|[\"“《]([^\"”》]+)[\"”》]|_+([^_]+)_+|`([^`]+)`|<\w+>([^<]+)</\w+>|\[([^\]]+)\]\([^)]*\))"
    r"(?=$|\W\W|\W$|\s[a-z]|[（：，])"
)
_LABEL = re.compile(r"(?i)^\**(?:title|name)(?::\**|\**:) +")
_LEADING_YEAR = re.compile(rf"(?:[(\[]({YEAR})[)\]]:?|({YEAR}) [-–—|]) +(?=[^\sa-z])")
_DATING_BRACKET = re.compile(rf" ?[(\[（][^()\[\]]{{0,60}}?\b{YEAR}\b[^()\[\]]{{0,60}}[)\]）]")
_DIVIDER = re.compile(r": | [-–—|] |—|，|：|,? (?:directed |written )?by (?=[A-Z])|, (?=[a-z])| \((?=[a-z])")
# A year that stands apart dates the title. One in a sentence may as well be when the story is set.
_YEAR_APART = re.compile(rf"(?:^|[(\[（,|:–—-]|\*\*|\breleased in|\bfrom) *({YEAR})(?: film)?\** *(?:$|[)\]）,.|:–—-])")
_LOWER_CASE_WORD = re.compile(r"(?<!\S)(?!with\b|from\b|into\b)[a-z]{4,}")
_COURTESY = re.compile(
    r"(?i)(?:sure|certainly|absolutely|of course|okay|ok|no problem|enjoy|happy \w+ing|have fun|here (?:are|is|you go)"
    r"|here['’]s|(?:i )?hope (?:you|this|these|that)|let me know)\b"
)
_SPEAKS = re.compile(r"\b(?:I|[Yy]our?|[Tt]hese|[Ww]e)\b")
_DASHES = (": ", " - ", " – ", " — ", "—")
_MAX_DIVIDERS = 16


class Listed(NamedTuple):
    """An entry without its marker. `beside` is the rest of its row, or the lines under it."""

    text: str
    beside: str = ""


def is_remark(line: str) -> bool:
    """Whether a line among titles speaks to the reader."""
    line = line.strip("*_ ")
    if line.endswith((":", "：", "。")) or line.startswith("# ") or not any(map(str.isalnum, line)):
        return True
    if _COURTESY.match(line) and (not line[-1].isalnum() or _LOWER_CASE_WORD.search(line)):
        return True
    title = _split(line)[0]
    words = sum(word.islower() for word in title.split())
    is_sentence = line.endswith((".", "!", "?")) or (not line.islower() and bool(_SPEAKS.search(title)))
    return is_sentence and words > 2 and bool(_LOWER_CASE_WORD.search(title))


def title_of(entry: Listed) -> str:
    """The title, with its year if the entry states one."""
    title, rest = _split(entry.text)
    stated = _YEAR_APART.search(rest.split(" like ")[0]) or _YEAR_APART.search(entry.beside)
    return f"{title} ({stated[1]})" if stated and not _DATING_BRACKET.search(title) else title


def remark_of(entry: Listed) -> str:
    """What the entry says besides its title."""
    return f"{_split(entry.text)[1]} {entry.beside}"


def longer_readings(entry: Listed) -> list[str]:
    """Longest first, what the entry names if its comment is part of the name, as in "Hello by Adele"."""
    text, shortest = entry.text, len(_split(entry.text)[0])
    ends = [divider.start() for divider in islice(_DIVIDER.finditer(text, shortest), _MAX_DIVIDERS)]
    cuts = (text[:end].strip('*"“”') for end in [len(text), *reversed(ends)])
    return [reading for reading in (text, *cuts) if len(reading) > shortest]


def _split(text: str) -> tuple[str, str]:
    """The title, and all else."""
    text = _LABEL.sub("", text)
    if leading := _LEADING_YEAR.match(text):
        title, rest = _split(text[leading.end() :][:1000])
        return title, f"({leading[1] or leading[2]}){rest}"
    if set_off := _SET_OFF.match(text):
        return set_off[set_off.lastindex or 0].strip(' :"“”'), text[set_off.end() :]
    dated = _DATING_BRACKET.search(text, 1)
    end = dated.start() if dated else len(text)
    dividers = list(islice(_DIVIDER.finditer(text, 1, end), _MAX_DIVIDERS))
    for divider, stop in zip(dividers, [*(each.start() for each in dividers[1:]), end], strict=False):
        # A subtitle is in title case; a comment is not.
        rest = text[divider.end() : stop]
        opens_plainly = divider[0] in _DASHES and rest[:1].islower() and rest.split()[0].islower()
        is_comment = (opens_plainly or len(_LOWER_CASE_WORD.findall(rest)) > 1) and not text[
            : divider.start()
        ].islower()
        is_credit = "by " in divider[0] and (" " in rest or divider[0] != " by ")
        if is_comment or is_credit or divider[0] in (" | ", "，") or re.fullmatch(YEAR, rest):
            return text[: divider.start()], text[divider.start() :]
    return text[:end], text[end:]
