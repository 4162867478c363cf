"""Tagged text: `<entity>` tags, the `<bos>`, `<sep>` and `<eos>` markers, and how to keep text from being either."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from recwiz_tok.data.corpus import Mention
from recwiz_tok.errors import InputError

OPEN, CLOSE = "<entity>", "</entity>"
BOS, SEP, EOS = "<bos>", "<sep>", "<eos>"
ROLE_PREFIX = re.compile(r"\A(?:(user|seeker)|system|assistant|recommender): ?", re.IGNORECASE)

# These are pairs of Unicode noncharacters, which exist for a program's own use.
# After its first character, GUARD turns a tag, marker or special token into text. No model sees it.
GUARD = "\ufdd0\ufde7"
# Inside a tag, PIN and a number give the id outright, for a mention that its words do not identify.
PIN = "\ufdd0\ufde9"
# Stands between pre-split words while they are handled as one string.
WORD_GAP = "\ufdd0\ufdeb"

_OPENERS = re.compile(r"[<\[{|_#@\ufdd0]")
_PLAIN_TAG = re.compile(f"{OPEN}([^<]*+){CLOSE}")
_ANY_TAG = re.compile(f"({OPEN}|{CLOSE})")


def guarded(opener: re.Match[str]) -> str:
    return opener[0] + GUARD


def escape(text: str) -> str:
    """Protect someone's words inside a tagged string: `<sep>`, `<entity>` or `</s>` in them stays text."""
    return _OPENERS.sub(guarded, text)


def unescape(text: str) -> str:
    return text.replace(GUARD, "")


def split_tags(text: str, where: str = "the text") -> list[str]:
    """Text and entity names in turn: `[text, name, text, ...]`. Names lose the spaces around them."""
    parts = _PLAIN_TAG.split(text)
    if text.count("entity>") != len(parts) - 1:
        pieces = _ANY_TAG.split(text)
        _check_nesting(pieces, where)
        parts = pieces[::2]
    parts[1::2] = [name.strip(" ") for name in parts[1::2]]
    return parts


def mention_ranges(parts: Sequence[str]) -> list[tuple[int, int]]:
    """Where the mentions lie, given text and mention in turn."""
    bounds = list(accumulate(map(len, parts)))
    return list(zip(bounds[:-1:2], bounds[1::2], strict=True))


def _check_nesting(pieces: list[str], where: str) -> None:
    def fail(piece: int, problem: str) -> InputError:
        position = sum(map(len, pieces[:piece]))
        return InputError(f"{where}, position {position}: {problem}; use escape() if it is meant as text")

    for piece in range(1, len(pieces), 2):
        inside = piece % 4 == 3
        if (pieces[piece] == CLOSE) != inside:
            raise fail(piece, f"{OPEN} inside another {OPEN}" if inside else f"{CLOSE} closes nothing")
    if len(pieces) % 4 == 3:
        raise fail(len(pieces) - 2, f"{OPEN} is never closed")


def name_in(words: str) -> str:
    """The catalogue name that a tag's words give."""
    return unescape(words).replace(WORD_GAP, " ").strip(" ")


def unpin(name: str) -> tuple[str, int | None]:
    """A tag's words, and its id if it gives one outright."""
    words, pin, number = name.rpartition(PIN)
    return (words, int(number)) if pin and number.isdecimal() and len(number) < 19 else (name, None)


def tag(text: str, mentions: Iterable[Mention], entity2id: dict[str, int], words: Callable[[str], str]) -> str:
    """A text and its mentions as a tagged string that gives both back."""
    parts, done = [], 0
    for start, end, entity_id, _ in mentions:
        if start is None or end is None:
            start = end = len(text)
        name = text[start:end]
        # A tag drops the spaces around its name, so they go outside it.
        start += len(name) - len(name.lstrip(" "))
        name = name.strip(" ")
        pin = "" if entity2id.get(name) == entity_id else f"{PIN}{entity_id}"
        parts += [words(text[done:start]), OPEN, words(name), pin, CLOSE]
        done = start + len(name)
    return "".join([*parts, words(text[done:])])


def roles_of(turns: Iterable[str]) -> list[int]:
    """Who speaks each tagged turn: by its `User:` or `System:` prefix, else whoever did not speak last."""
    roles, role = [], 1
    for turn in turns:
        prefix = ROLE_PREFIX.match(turn)
        role = 1 - role if prefix is None else 0 if prefix[1] else 1
        roles.append(role)
    return roles
