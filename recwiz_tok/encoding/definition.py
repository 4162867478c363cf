"""What a `tokenizer.json` says about where a text can be cut without changing an id."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import msgspec
from tokenizers import Tokenizer

_CHARACTER_WISE = {"BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "StripAccents", "Precompiled"}
_DROPS_SPACES = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}


class AddedToken(msgspec.Struct):
    id: int
    content: str
    single_word: bool
    lstrip: bool
    rstrip: bool
    normalized: bool
    special: bool


class _Document(msgspec.Struct, kw_only=True):
    version: str = "1.0"
    added_tokens: list[AddedToken]
    normalizer: dict[str, Any] | None = None
    pre_tokenizer: dict[str, Any] | None = None
    decoder: dict[str, Any] | None = None
    # Left unparsed: the vocabulary and merges are megabytes.
    model: dict[str, msgspec.Raw]


def _steps(component: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    if component and component["type"] == "Sequence":
        for step in component.get("normalizers") or component.get("pretokenizers") or ():
            yield from _steps(step)
    elif component:
        yield component


def _can_overlap(first: str, second: str) -> bool:
    """Whether `second` can start inside `first`, after its first character."""
    return second[0] in first[1:] and any(
        second.startswith(first[at:]) or first.startswith(second, at) for at in range(1, len(first))
    )


def _compete(first: str, second: str) -> bool:
    """Whether two added tokens can claim the same character."""
    nested = first != second and (first.startswith(second) or second.startswith(first))
    return nested or _can_overlap(first, second) or _can_overlap(second, first)


class Definition:
    """A tokenizer's definition, less its frame, padding and truncation."""

    def __init__(self, definition: str | bytes) -> None:
        self._document = msgspec.json.decode(definition, type=_Document)
        self.added = {token.content: token for token in self._document.added_tokens}
        self.normalizers = list(_steps(self._document.normalizer))
        self.pre_tokenizers = list(_steps(self._document.pre_tokenizer))

    def raw(self, key: str) -> bytes:
        return bytes(self._document.model.get(key, b"null"))

    def model(self, key: str) -> Any:
        return msgspec.json.decode(self.raw(key))

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """The model's own, without the tokens that were added to it."""
        table = self.model("vocab")
        return table if isinstance(table, dict) else {text: number for number, (text, _) in enumerate(table)}

    def to_json(self, added: list[AddedToken] | None = None, **model_changes: Any) -> str:
        model = self._document.model | {key: msgspec.Raw(msgspec.json.encode(v)) for key, v in model_changes.items()}
        tokens = self._document.added_tokens if added is None else added
        return msgspec.json.encode(msgspec.structs.replace(self._document, added_tokens=tokens, model=model)).decode()

    @cached_property
    def normalize(self) -> Callable[[str], str] | None:
        """What the normaliser makes of characters in the middle of a text."""
        steps = [step for step in self.normalizers if step["type"] not in ("Prepend", "Strip")]
        if not steps:
            return None
        empty = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
        document = {"normalizer": {"type": "Sequence", "normalizers": steps}, "model": empty}
        return Tokenizer.from_buffer(msgspec.json.encode(document)).normalizer.normalize_str

    @cached_property
    def is_random(self) -> bool:
        return bool(self.model("dropout"))

    @cached_property
    def _marks_the_start(self) -> bool:
        return any(step.get("prepend_scheme") == "first" for step in self.pre_tokenizers)

    @cached_property
    def has_single_word_tokens(self) -> bool:
        return any(token.single_word for token in self.added.values())

    @cached_property
    def strips_other_tokens(self) -> bool:
        """Whether a token that swallows the spaces beside it can meet a token that starts or ends in a space."""
        strips = any(token.lstrip or token.rstrip for token in self.added.values())
        return strips and any(text != text.strip() for text in self.added)

    @cached_property
    def has_rival_tokens(self) -> bool:
        """Whether it can matter that some added tokens are matched before normalising and some after."""
        late = [text for text, token in self.added.items() if token.normalized]
        early = [text for text, token in self.added.items() if not token.normalized]
        if self.normalizers and not all(map(str.isascii, late)):
            return True
        return len(late) * len(early) > 10**6 or any(_compete(a, b) for a in late for b in early)

    @cached_property
    def cuts_at_spaces(self) -> bool:
        """Whether a text's ids are its space-separated words' ids, one after another."""
        return (
            bool(self.pre_tokenizers)
            and self.pre_tokenizers[0]["type"] in _DROPS_SPACES
            and all(step["type"] in _CHARACTER_WISE for step in self.normalizers)
            and not (self.is_random or self._marks_the_start)
            and not any(
                " " in text or (token.normalized and not (text.isascii() and text.isprintable()))
                for text, token in self.added.items()
            )
        )

    def cuts_before(self, text: str) -> bool:
        """Whether `a + text + b` always encodes as `a`, then `text + b`."""
        if text.startswith(" ") and self.cuts_at_spaces:
            return True
        token = self.added.get(text)
        return (
            token is not None
            and not (token.lstrip or (token.normalized and self.normalizers) or text != text.strip())
            and not (self.is_random or self.has_single_word_tokens)
            and not any(_compete(text, other) for other in self.added)
        )

    def cuts_around(self, text: str) -> bool:
        """Whether `a + text + b` always encodes as `a`, `text`, then `b`."""
        if text.startswith(" ") and text.endswith(" ") and self.cuts_at_spaces:
            return True
        return text in self.added and self.cuts_before(text) and not (self.added[text].rstrip or self._marks_the_start)
