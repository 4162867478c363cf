"""Finding whole tokens in text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator


class TokenScanner:
    """Leftmost, longest matches. A set does the work, so 100,000 tokens cost no more than ten."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = set(tokens) - {""}
        lengths: dict[str, set[int]] = defaultdict(set)
        for token in self.tokens:
            lengths[token[0]].add(len(token))
        self._lengths = {first: sorted(found, reverse=True) for first, found in lengths.items()}
        self.openers = "".join(sorted(lengths))
        self._opener = re.compile(f"[{re.escape(self.openers)}]" if self.openers else "(?!)")

    def scan(self, text: str) -> Iterator[tuple[int, str]]:
        """Each token and its position."""
        done = 0
        for match in self._opener.finditer(text):
            if (at := match.start()) >= done:
                candidates = (text[at : at + length] for length in self._lengths[match[0]])
                if found := next(filter(self.tokens.__contains__, candidates), ""):
                    done = at + len(found)
                    yield at, found
