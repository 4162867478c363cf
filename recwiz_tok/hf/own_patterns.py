"""A subclass's own patterns for entities and markers, which become the usual tags and markers."""

import re

from recwiz_tok.data.markup import ANY_TAG, CLOSE, GUARD, OPEN

Pattern = re.Pattern[str] | str


def differ(own: Pattern, usual: re.Pattern[str]) -> bool:
    own = re.compile(own)
    return (own.pattern, own.flags | re.DOTALL) != (usual.pattern, usual.flags | re.DOTALL)


def openers(pattern: Pattern) -> set[str]:
    """The characters with which a match may begin, and for simplicity all other punctuation in the pattern."""
    source = re.compile(pattern).pattern
    return {*re.findall(r"^\w|[^\w\s]|_", source)}


def _is_typed(match: re.Match[str]) -> bool:
    first = match.end() - len(match[0].lstrip())
    return match.string.startswith(GUARD, first + 1)


def with_marker(text: str, pattern: Pattern, marker: str) -> str:
    return re.sub(pattern, lambda match: match[0] if _is_typed(match) else marker, text)


def with_tags(text: str, pattern: Pattern) -> str:
    def tag(match: re.Match[str]) -> str:
        if _is_typed(match) or text.rfind(OPEN, 0, match.start()) > text.rfind(CLOSE, 0, match.start()):
            return match[0]
        # The linker may have tagged the name already.
        return OPEN + ANY_TAG.sub("", match[min(match.re.groups, 1)] or "") + CLOSE

    return re.sub(pattern, tag, text)
