"""Whether two shops' titles are of one product."""

import re
from collections.abc import Callable
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from recwiz_tok.linking.model_numbers import FITS, is_code
from recwiz_tok.linking.words import fold, letters_of

# For each quantity, the spellings of its units, with their sizes in the first.
_QUANTITIES: list[dict[str, float]] = [
    {"gb": 1, "tb": 1000, "mb": 0.001},
    {"pack pk ct count pcs piece pieces": 1},
    {'inch inches in "': 1},
    {"ft foot feet": 1, "meter meters metre metres": 3.28},
    {"mm": 1, "cm": 10},
    {"oz ounce ounces": 1, "lb lbs pound pounds": 16},
    {"gram grams": 1, "kg": 1000, "mg": 0.001},
    {"ml": 1, "l liter litre": 1000},
    *(
        {units: 1.0}
        for units in ("w watt watts", "sheet sheets", "port ports", "user users", "mp", "mah", "va", "ghz", "qt")
    ),
]
_UNITS = {
    unit: (quantity, size)
    for quantity, sizes in enumerate(_QUANTITIES)
    for units, size in sizes.items()
    for unit in units.split()
}
_SIZE = re.compile(rf"(?<![\w.])(\d+(?:\.\d+)?)[ -]?({'|'.join(_UNITS)})(?![\w-])|\b(?:pack|box|set) of (\d+)")
_TERM = re.compile(r"[^\W_]+(?:[-.][^\W_]+)*")
_STEM = re.compile(r"([a-z]{2,})(\d+)")
COLOURS = frozenset(
    [
        "black",
        "white",
        "red",
        "blue",
        "green",
        "yellow",
        "pink",
        "purple",
        "orange",
        "brown",
        "gray",
        "silver",
        "gold",
        "cyan",
        "magenta",
    ]
)
# Sizes this close are one size, rounded or converted.
_SAME_SIZE = 1.05
_FITTED_WORDS = 4
_SAME_CODE, _OTHER_CODES = 0.35, -0.05


class Listing(NamedTuple):
    # All its letters and digits, in which a term is found however it is spaced.
    letters: str
    terms: set[str]
    # Terms with a digit in them that are not sizes.
    numbers: set[str]
    sizes: dict[int, list[float]]
    # The letters of what it says that it is for.
    fitted: str

    @classmethod
    def of(cls, title: str) -> "Listing":
        text = fold(title).replace("grey", "gray")
        sizes: dict[int, list[float]] = {}
        for number, unit, count in _SIZE.findall(text):
            quantity, size = _UNITS[unit or "count"]
            sizes.setdefault(quantity, []).append(float(number or count) * size)
        terms = _TERM.findall(_SIZE.sub(" ", text))
        fitted = " ".join(word for part in FITS.findall(text) for word in part.split()[:_FITTED_WORDS])
        numbers = {letters_of(term) for term in terms if re.search(r"\d", term)}
        words = {word for term in terms for word in term.split("-") if letters_of(term) not in numbers}
        return cls(letters_of(text), {*map(letters_of, words), *numbers}, numbers, sizes, letters_of(fitted))

    def has(self, term: str) -> bool:
        """A number must not go on in this listing: 1284 is not 128410."""
        if len(term) < 4 or term in self.terms:
            return term in self.terms
        if term.isalpha():
            return term.removesuffix("s") in self.letters
        longer = re.compile(rf"\d{term}|{term}\d" if term.isdigit() else rf"{term}\d" if term[-1].isdigit() else "$^")
        return term in self.letters and not any(map(longer.search, self.numbers))


def agreement(one: Listing, other: Listing, cosine: float, weight: Callable[[str], float]) -> tuple[float, bool]:
    """How alike two listings are, where about 0.6 is a match, and whether they have a model number in common.

    `cosine` is the likeness of their letters, and `weight` says how much a term tells.
    """
    shared = {term for term in one.terms | other.terms if one.has(term) and other.has(term)}
    codes = [term for term in shared & (one.numbers | other.numbers) if len(term) > 3 and is_code(term)]
    own, others = one.numbers - shared, other.numbers - shared
    if differ_in_variant(one, other) or any(_are_rivals(a, b, trusted=bool(codes)) for a in own for b in others):
        return 0.0, False
    # One shop says more than another, so it is enough that either title is within the other.
    cover = max(sum(map(weight, each.terms & shared)) / (sum(map(weight, each.terms)) or 1) for each in (one, other))
    score = (cosine + cover) / 2
    if own_codes := [code for code in codes if code not in one.fitted and code not in other.fitted]:
        return score + _SAME_CODE * min(max(map(len, own_codes)) / 5, 1), True
    # A case for a model is not that model.
    if codes and bool(one.fitted) != bool(other.fitted):
        return 0.0, False
    return score + _OTHER_CODES * (any(map(is_code, own)) and any(map(is_code, others))), False


def differ_in_variant(one: Listing, other: Listing) -> bool:
    """Whether both state a colour, or a size of one kind, and disagree."""
    colours = one.terms & COLOURS, other.terms & COLOURS
    return (all(colours) and colours[0].isdisjoint(colours[1])) or any(
        not any(max(a, b) <= _SAME_SIZE * min(a, b) for a in one.sizes[quantity] for b in other.sizes[quantity])
        for quantity in one.sizes.keys() & other.sizes.keys()
    )


def _are_rivals(one: str, other: str, *, trusted: bool) -> bool:
    """Whether two numbers are of one kind, so that they name different models.

    Titles that are `trusted` have a model number in common, and then differ in short numbers by chance.
    """
    if one.isdigit() and other.isdigit():
        return len(one) == len(other) and not trusted
    same_letters = re.sub(r"\d+", "0", one) == re.sub(r"\d+", "0", other)
    stems = [_STEM.match(number) for number in (one, other)]
    if stems[0] and stems[1] and stems[0][1] == stems[1][1] and stems[0][2] != stems[1][2] and not trusted:
        return True
    is_near = (
        Levenshtein.normalized_distance(one, other) <= (0.25 if trusted else 0.4) and min(len(one), len(other)) > 4
    )
    return is_near or (same_letters and not trusted)
