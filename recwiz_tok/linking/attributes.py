"""Which of several entities a text means, going by an attribute or by the part of a name that it left out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.linking.words import keys_of

# A longer value is a description, which no one repeats.
_MAX_LENGTH = 60
_MAX_WORDS = 6
_MIN_KEY_LENGTH = 2


class AttributeKeys:
    """A catalogue's short attribute values, as keys."""

    def __init__(self, catalog: Catalog) -> None:
        self._columns = [catalog.attribute_column(name) for name in catalog.attribute_names]
        # Each distinct value's key, by column.
        self._keys = [{text: _key(text) for text in set(map(_text, column))} for column in self._columns]
        self._key_sets = [set(keys.values()) - {""} for keys in self._keys]
        self.keys: set[str] = set().union(*self._key_sets)

    def of(self, row: int) -> list[str]:
        """An entity's key in each column, or "" for none."""
        return [keys[_text(column[row])] for keys, column in zip(self._keys, self._columns, strict=True)]

    def contradict(self, row: int, said: str) -> bool:
        """Whether `said` opens with another entity's value of an attribute, and has none of this entity's."""
        own, keys = self.of(row), keys_of(said)
        if not set(own).isdisjoint(phrases(keys)):
            return False
        openings = {"".join(keys[:size]) for size in range(1, _MAX_WORDS + 1)}
        return any(key and not others.isdisjoint(openings) for key, others in zip(own, self._key_sets, strict=True))


def _text(value: object) -> str:
    return value if isinstance(value, str) and len(value) <= _MAX_LENGTH else ""


def _key(text: str) -> str:
    """A bare number is as likely to be a time or a count as a price."""
    key = "".join(keys_of(text))
    return key if len(key) >= _MIN_KEY_LENGTH and not key.isdigit() else ""


def phrases(keys: list[str], *, backwards: bool = False) -> Iterator[str]:
    """The key of each run of a few words, from one end to the other. A run comes before the runs inside it."""
    for at in range(len(keys)):
        for size in range(min(_MAX_WORDS, len(keys) - at), 0, -1):
            start = len(keys) - at - size if backwards else at
            yield "".join(keys[start : start + size])


def holders_of(clues: Iterable[tuple[int, Iterable[str]]]) -> dict[str, set[int]]:
    """From each row's clues, each clue's rows."""
    holders = defaultdict(set)
    for row, keys in clues:
        for key in filter(None, keys):
            holders[key].add(row)
    return dict(holders)


def narrowed(rows: set[int], holders: Mapping[str, set[int]], said: Iterable[str]) -> set[int]:
    """The rows that fit what was said, nearest first. A clue that fits none of those still left is passed over."""
    for key in filter(holders.__contains__, said):
        if len(rows := rows & holders[key] or rows) == 1:
            break
    return rows
