"""Tagged text: `<entity>` tags, the `<bos>`, `<sep>` and `<eos>` markers, and how to keep text from being either.

A text with mentions is handled as its *parts*: text and mention in turn, starting and ending with text.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from recwiz_tok.errors import InputError

OPEN, CLOSE = "<entity>", "</entity>"
BOS, SEP, EOS = "<bos>", "<sep>", "<eos>"

# Each mark below is a pair of Unicode noncharacters, which exist for a program's own use. No model sees one.
MARK = "\ufdd0"
# After its first character, GUARD turns a tag, marker or special token into text.
GUARD = MARK + "\ufde7"
# `escape` cannot know a tokenizer's special tokens, so it puts these round its text for the tokenizer to guard.
ESCAPE_START, ESCAPE_END = MARK + "\ufde5", MARK + "\ufde6"
# Inside a tag, PIN and a number give the id outright, for a mention that its words do not identify.
PIN = MARK + "\ufde9"
# Stands between pre-split words while they are handled as one string.
WORD_GAP = MARK + "\ufdeb"
# Stands before and after such words, where a word table must take them as they are.
SPLIT = MARK + "\ufdec"

# Guarded at once, so that a piece cut out of an escaped text is still safe with the usual tokenizers.
_USUAL_OPENERS = re.compile(rf"[<\[{{|_#@{MARK}]")
_ESCAPE_MARKS = re.compile(f"{GUARD}|{ESCAPE_START}|{ESCAPE_END}")
_PLAIN_TAG = re.compile(f"{OPEN}([^<]*+){CLOSE}")
ANY_TAG = re.compile(f"({OPEN}|{CLOSE})")

T = TypeVar("T")
# From a text's number to the words that name it in a message, such as "row 3".
Where = Callable[[int], str]


def escape(text: str) -> str:
    """Protect someone's words inside a tagged string: any tag, marker or special token in them stays text."""
    return text and ESCAPE_START + _USUAL_OPENERS.sub(rf"\g<0>{GUARD}", text) + ESCAPE_END


def unescape(text: str) -> str:
    return _ESCAPE_MARKS.sub("", text) if MARK in text else text


def change_escaped(text: str, change: Callable[[str], str]) -> str:
    """The text with `change` applied to each stretch that `escape` marked, and without the marks round those."""
    first, *rest = text.split(ESCAPE_START)
    pieces = [piece.partition(ESCAPE_END) for piece in rest]
    changed = [change(inner) + after if end else inner for inner, end, after in pieces]
    return "".join([first, *changed]).replace(ESCAPE_END, "")


def each_text(function: Callable[[str], T], texts: Iterable[str], where: Where) -> list[T]:
    """The function's result for each text. A refusal says which text it was."""
    results: list[T] = []
    try:
        for text in texts:
            results.append(function(text))
    except InputError as error:
        raise InputError(f"{where(len(results))}, {error}") from None
    return results


def split_tags(text: str) -> list[str]:
    """A tagged text's parts, with what each tag holds exactly as it is written."""
    parts = _PLAIN_TAG.split(text)
    if text.count("entity>") == len(parts) - 1:
        return parts
    pieces = ANY_TAG.split(text)
    _check_nesting(pieces)
    return pieces[::2]


def parse(text: str) -> tuple[list[str], list[int | None]]:
    """A tagged text's parts, and for each tag the id that it gives outright. Names lose the spaces round them."""
    parts = split_tags(text)
    parts[1::2] = [name.strip(" ") for name in parts[1::2]]
    pins: list[int | None] = [None] * (len(parts) // 2)
    if PIN in text:
        for tag, name in enumerate(parts[1::2]):
            words, pin, number = name.rpartition(PIN)
            if pin and number.isdecimal() and len(number) < 19:
                parts[2 * tag + 1], pins[tag] = words, int(number)
    return parts, pins


def _check_nesting(pieces: list[str]) -> None:
    def fail(piece: int, problem: str) -> InputError:
        return InputError(f"position {sum(map(len, pieces[:piece]))}: {problem}; use escape() if it is meant as text")

    for piece in range(1, len(pieces), 2):
        inside = piece % 4 == 3
        if (pieces[piece] == CLOSE) != inside:
            raise fail(piece, f"{OPEN} inside another {OPEN}" if inside else f"{CLOSE} closes nothing")
    if len(pieces) % 4 == 3:
        raise fail(len(pieces) - 2, f"{OPEN} is never closed")


def write(parts: Sequence[str], pins: Sequence[int | None]) -> str:
    """The tagged text that `parse` reads as these parts and pins."""
    written = list(parts)
    for tag, (words, pin) in enumerate(zip(parts[1::2], pins, strict=True)):
        # A tag drops the spaces round its name, so they go outside it.
        name = words.strip(" ")
        before, _, after = words.partition(name) if name else (words, "", "")
        written[2 * tag + 1] = f"{before}{OPEN}{name}{'' if pin is None else f'{PIN}{pin}'}{CLOSE}{after}"
    return "".join(written)


def cut(text: str, ranges: Iterable[tuple[int, int]]) -> list[str]:
    """The parts of a text whose mentions have these ranges of characters."""
    return [text[start:end] for start, end in pairwise([0, *(edge for pair in ranges for edge in pair), len(text)])]


def mention_ranges(parts: Sequence[str]) -> list[tuple[int, int]]:
    """The reverse of `cut`."""
    bounds = list(accumulate(map(len, parts)))
    return list(zip(bounds[:-1:2], bounds[1::2], strict=True))


def name_in(words: str) -> str:
    """The catalogue name that a tag's words give."""
    return unescape(words).replace(WORD_GAP, " ").strip(" ")
