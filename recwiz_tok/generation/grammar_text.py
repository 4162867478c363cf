"""Grammars as text for a server: GBNF, or the Lark that llguidance reads."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

# No control is written as it is. A hex escape ends its literal, as xgrammar would read further digits into it.
_ESCAPES = {code: f'\\x{code:02x}" "' for code in (*range(32), 127)}
_ESCAPES |= {ord(character): f"\\{name}" for character, name in zip('"\\\n\r\t', '"\\nrt', strict=True)}


def literal(text: str) -> str:
    written = f'"{text.translate(_ESCAPES)}"'
    return written.removesuffix(' ""') if text and ord(text[-1]) in _ESCAPES else written


class Rules:
    """A grammar that is being written. Equal rules are written once, so titles share their ends too."""

    def __init__(self, *, lark: bool) -> None:
        self._lark = lark
        self._names: dict[str, str] = {}

    def rule(self, body: str, *, has_tokens: bool = False) -> str:
        """Its name. Lark's capitals make it one regular expression, which cannot name a token."""
        if body.isalnum():
            return body
        letter = "R" if self._lark and not has_tokens else "r"
        return self._names.setdefault(body, f"{letter}{len(self._names)}")

    def text(self, root: str) -> str:
        head, sign = ("%llguidance {}\nstart", ":") if self._lark else ("root", " ::=")
        return "".join([f"{head}{sign} {root}\n", *(f"{name}{sign} {body}\n" for body, name in self._names.items())])

    def one_of(self, texts: Iterable[str]) -> str:
        """As a prefix tree: an engine then follows a few choices at each step, and not one for each text."""
        return self.rule(self._tree(sorted(set(texts)), 0, literal, has_tokens=False))

    def one_of_tokens(self, codes: Iterable[tuple[int, ...]]) -> str:
        def spell(code: Sequence[int]) -> str:
            return " ".join(f"<[{token}]>" for token in code)

        return self.rule(self._tree(sorted(set(codes)), 0, spell, has_tokens=True), has_tokens=True)

    def _tree(self, forms: Sequence[Any], depth: int, spell: Callable[[Any], str], *, has_tokens: bool) -> str:
        """What follows the first `depth` characters or tokens, which these sorted forms share."""
        if len(forms) == 1:
            return spell(forms[0][depth:])
        first, last, end = forms[0], forms[-1], depth
        while end < len(first) and first[end] == last[end]:
            end += 1
        may_end = len(first) == end
        groups = [list(group) for _, group in groupby(forms[may_end:], itemgetter(end))]
        last_tokens = [group[0][end] for group in groups if has_tokens and len(group[-1]) == end + 1]
        branches = [_token_set(last_tokens)] if last_tokens else []
        branches += (
            self._tree(group, end, spell, has_tokens=has_tokens)
            for group in groups
            if not has_tokens or len(group[-1]) > end + 1
        )
        choice = self.rule(" | ".join(branches), has_tokens=has_tokens) + "?" * may_end
        return f"{spell(first[depth:end])} {choice}" if end > depth else choice

    def text_without(self, stems: Collection[str]) -> str:
        """Any text in which no stem begins. To keep it simple, a false start may not run into another: `<<`."""
        firsts = {stem[0] for stem in stems}
        recurs = re.compile(f"[{re.escape(''.join(firsts))}]")
        stems = {stem[: found.end()] if (found := recurs.search(stem, 1)) else stem for stem in stems}
        starts = {stem[:length] for stem in stems for length in range(1, len(stem))}
        choices = [self._any_but(firsts)]
        for start in sorted(start for start in starts if not start.startswith(tuple(stems))):
            following = {stem[len(start)] for stem in stems if stem.startswith(start)}
            choices.append(f"{literal(start)} {self._any_but(firsts | following)}")
        return self.rule(" | ".join(choices))

    def _any_but(self, characters: Collection[str]) -> str:
        # The engines share few escapes. A digit is left out of reach of a hex escape before it by coming first.
        ordered = sorted(
            characters, key=lambda character: (not character.isalnum(), not character.isascii(), character)
        )
        written = "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in ordered)
        return f"/[^{written}]/" if self._lark else f"[^{written}]"


def _token_set(tokens: Sequence[int]) -> str:
    """Sorted ids as ranges, so that 100,000 item tokens are one choice."""
    runs = [[token for _, token in run] for _, run in groupby(enumerate(tokens), lambda pair: pair[1] - pair[0])]
    return "<[" + ",".join(f"{run[0]}-{run[-1]}" for run in runs) + "]>"
