"""Finding added tokens in text."""

import re
from collections.abc import Iterable, Iterator

from tokenizers import AddedToken

_WORD = re.compile(r"\w")
_SPACES = re.compile(r"\s*")


class AddedTokenFinder:
    """Leftmost, longest matches. A dictionary does the work, so 100,000 tokens cost no more than ten."""

    def __init__(self, tokens: Iterable[tuple[int, AddedToken]]) -> None:
        self._tokens = {token.content: (id, token) for id, token in tokens}
        self._lengths = sorted(set(map(len, self._tokens)), reverse=True)
        initials = sorted({re.escape(content[0]) for content in self._tokens})
        self._initial = re.compile("|".join(initials) or "(?!)")

    def find(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, end and id of each token, with the spaces that it strips."""
        done = 0
        for initial in self._initial.finditer(text):
            start = initial.start()
            if start < done:
                continue
            content = next(filter(self._tokens.__contains__, (text[start : start + n] for n in self._lengths)), None)
            if content is None:
                continue
            (id, token), end = self._tokens[content], start + len(content)
            if token.single_word and _WORD.search(text[start - 1 : start] + text[end : end + 1]):
                continue
            if token.lstrip:
                start = done + len(text[done:start].rstrip())
            done = spaces.end() if token.rstrip and (spaces := _SPACES.match(text, end)) else end
            yield start, done, id
