"""Keeping typed special tokens as text. `Guard` puts guards in; one tokenizer's `Controls` take them out again."""

import re
import secrets
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse

from recwiz_tok.data.markup import (
    BOS,
    CLOSE,
    EOS,
    ESCAPE_END,
    ESCAPE_START,
    GUARD,
    MARK,
    OPEN,
    SEP,
    change_escaped,
    unescape,
)  # fmt: skip
from recwiz_tok.encoding.packed_text import containing, utf8
from recwiz_tok.encoding.token_scan import TokenScanner

_GUARD_AFTER_TEXT = re.compile(f"(?<!{MARK}){GUARD}")


def any_marked(texts: Iterable[str], mark: str = MARK) -> bool:
    return mark in "".join(filterfalse(str.isascii, texts))


class Controls:
    """The tokens that give a text structure. A tokenizer that can `normalize` may make them from other characters."""

    def __init__(self, tokens: Iterable[str], normalize: Callable[[str], str] | None = None) -> None:
        self.tokens, self.normalize = set(tokens) - {""}, normalize
        self._scanner = TokenScanner({*self.tokens, GUARD})
        self.openers = self._scanner.openers.replace(MARK, "")

    def scan(self, text: str) -> Iterator[tuple[int, str]]:
        """Each guard and each unguarded control token, with its position."""
        return (found for found in self._scanner.scan(text) if not text.startswith(GUARD, found[0] + 1))

    def tokens_in(self, text: str) -> list[tuple[int, str]]:
        """Each unguarded control token, with its position."""
        return [found for found in self.scan(text) if found[1] != GUARD]

    @cached_property
    def _normal_forms(self) -> TokenScanner:
        return TokenScanner(map(self.normalize, self.tokens) if self.normalize else ())

    @cached_property
    def _normal_openers(self) -> set[str]:
        # SentencePiece makes a word mark of every space, so the character after the mark tells more.
        starts = {(token.lstrip("▁") or token)[:2] for token in self.tokens}
        firsts = {form[:1] for form in map(self.normalize or str, starts)}
        return firsts | {unicodedata.normalize("NFD", first)[:1] for first in firsts}

    def may_open(self, character: str) -> bool:
        """Whether a control token may begin with this character, as it is or once it is normalised."""
        return character in self.openers or bool(self.normalize and self._normal_openers & {*self.normalize(character)})

    def protects(self, text: str) -> bool:
        """Whether this text would gain a control token if its guards were just left out."""
        real, typed = ([found for _, found in self.scan(form) if found != GUARD] for form in (text, unescape(text)))
        if real != typed or not self.normalize:
            return real != typed
        utf8([text])
        return any(self._normal_forms.scan(self.normalize(self.unguard(text, rename=True)[0])))

    @cached_property
    def aliases(self) -> dict[str, str]:
        """For each control token, a name that no one can type."""
        secret = secrets.token_hex(8).translate({ord(digit): 0xFDD4 + int(digit, 16) for digit in "0123456789abcdef"})
        return {token: f"\ufdd3{secret}{number}\ufdd3" for number, token in enumerate(self.tokens)}

    def unguard(self, text: str, *, rename: bool) -> tuple[str, list[int], list[int]]:
        """The text without guards, perhaps with aliases; and positions that match in it and in the original."""
        parts, new, old, done = [], [0], [0], 0
        for at, found in self.scan(text):
            if rename or found == GUARD:
                parts += [text[done:at], "" if found == GUARD else self.aliases[found]]
                new.append(new[-1] + len(parts[-2]) + len(parts[-1]))
                done = at + len(found)
                old.append(done)
        return "".join([*parts, text[done:]]), new, old


class _GuardedCharacters(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __init__(self, controls: Sequence[Controls]) -> None:
        self._controls = controls

    def __missing__(self, code: int) -> str:
        character, is_text = chr(code), not 0xD800 <= code < 0xE000
        guarded = self[code] = character + GUARD * (is_text and any(c.may_open(character) for c in self._controls))
        return guarded


class Guard:
    """Puts a guard after each character that may open a tag, a marker or a control token of any of the tokenizers."""

    def __init__(self, controls: Iterable[Controls]) -> None:
        self._controls = [Controls({OPEN, CLOSE, BOS, SEP, EOS}), *controls]
        self._table = _GuardedCharacters(self._controls)

    def __call__(self, typed: str) -> str:
        """Guard all of a text. Whatever `escape` did to it is undone first."""
        return change_escaped(typed, unescape).replace(MARK, MARK + GUARD).translate(self._table)

    def if_needed(self, typed: str) -> Callable[[str], str]:
        """What to do to the pieces of a text that hooks will see: nothing, unless it would read as markup."""
        guarded = self(typed)
        needed = MARK in typed or (guarded != typed and any(c.protects(guarded) for c in self._controls))
        return self if needed else str

    def escaped(self, tagged: str) -> str:
        """Guard the stretches that `escape` marked."""
        if ESCAPE_START not in tagged and ESCAPE_END not in tagged:
            return tagged
        return change_escaped(tagged, lambda inner: _GUARD_AFTER_TEXT.sub("", inner).translate(self._table))

    def each_escaped(self, texts: Sequence[str]) -> Sequence[str]:
        return list(map(self.escaped, texts)) if any_marked(texts) else texts

    def rows_to_guard(self, texts: Sequence[str]) -> list[int]:
        characters = {*map(chr, range(128)), *(opener for c in self._controls for opener in c.openers)}
        if any(c.normalize for c in self._controls):
            characters.update("".join(filterfalse(str.isascii, texts)))
        return containing(texts, [MARK, *(c for c in characters if self._table[ord(c)] != c)])
