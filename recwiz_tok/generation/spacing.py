"""The spaces round an added token, which SentencePiece tokenizers do not keep."""

import re
import unicodedata
from typing import Any, NamedTuple

# A straight quote or a star opens something only where no word comes just before it.
_OPENING = re.compile(r"""(?:[\s(\[{“‘«《「]|(?:^|[\s(\[])["'*_]+)\Z""")
_CLOSING = re.compile(r"""[\s.,;:!?)\]}”’»…]|['"*_]+(?:\W|s\b|$)""")


class Spacing(NamedTuple):
    """What a tokenizer does to a text. Where it cannot tell two spacings apart, the usual one is taken."""

    drops_space_before: bool = False
    adds_space_after: bool = False

    @classmethod
    def of(cls, tokenizer: Any, token: str) -> "Spacing":
        ids = tokenizer.encode(f"a {token}a", add_special_tokens=False)
        before, _, after = tokenizer.decode(ids).partition(token)
        return cls(not before.endswith(" "), after.startswith(" "))

    def restored(self, gaps: list[str]) -> list[str]:
        """The texts round some items, as they were before the tokenizer had them."""
        gaps = list(gaps)
        for number, gap in enumerate(gaps):
            if self.adds_space_after and number and gap[:1] == " " and (_CLOSING.match(gap, 1) or _is_wide(gap[1:2])):
                gap = gap[1:]
            needs_space = not (_OPENING.search(gap) or _is_wide(gap[-1:])) if gap else number > 0
            gaps[number] = gap + " " * (self.drops_space_before and number + 1 < len(gaps) and needs_space)
        return gaps


def _is_wide(character: str) -> bool:
    """Chinese and Japanese are written without spaces."""
    return bool(character) and unicodedata.east_asian_width(character) in "WF"
