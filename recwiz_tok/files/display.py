"""Showing users' text so that it cannot take over a terminal or a page."""

import re

# Controls, which terminals obey, direction overrides, which reorder what is shown, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with control characters spelled out."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def showable(text: str) -> str:
    """The text with its lines and tabs, and a replacement character for every other control."""
    return _UNSAFE.sub(lambda match: match[0] if match[0] in "\t\n" else "\ufffd", text)
