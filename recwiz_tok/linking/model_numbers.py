"""The model numbers in a product's title, and which of an owner's keys can be told from ordinary text."""

import re

from recwiz_tok.linking.words import split_article

# A run of letters and digits, perhaps hyphenated, with a digit in it. Capitals may stand apart before it: "TN 450".
_CODE = re.compile(
    r"(?<![\w.-])(?:[A-Z]{2}[A-Za-z]{0,2} (?=\d{2}))?(?=[A-Za-z-]{0,20}\d)[A-Za-z\d]++(?:-[A-Za-z\d]++)*+"
)
# "64GB", "12-Pack", "2nd", "3-in-1", "8x10", "Size-10" and years say how much or when, and not which.
_MEASURE = re.compile(r"(?i)\d+(?:-?(?:x|in|to|by)-?\d+)*(?:-?[a-z]+)*|(?:19|20)\d\d(?:-\d+)?|[a-z]{4,}-\d{1,2}")
_LONG_NUMBER = re.compile(r"(?i)\d{5,}[a-z]*|(?!19|20)\d{3,4}")
# What follows these is some other product, up to any brackets at the end.
FITS = re.compile(r"(?i)\b(?:for|fits|compatible|replaces)\b.*?(?=\([^()]*\)$|$)")
# Words that make another model of the one before them.
TIERS = ("pro", "max", "plus", "ultra", "mini", "lite", "air")
_TIER = rf" (?i:{'|'.join(TIERS)})\b"
# After the brand, a product line with its number or tier: "iPhone 15 Pro", "Galaxy S24", "AirPods Pro".
_LINE = re.compile(
    rf"\S+ ((?:[A-Za-z]{{3,}} ){{1,2}}(?:[A-Z]\d{{1,4}}\b|\d{{1,4}}(?=,|{_TIER}))(?:{_TIER})*"
    rf"|[A-Za-z][a-z]*[A-Z][a-z]+(?:{_TIER})+)"
)
_HAS_DIGIT = re.compile(r"\d").search
_MAX_NUMBERS = 6
_LISTING_SPACES = 4
MAX_TITLE_LENGTH = 1000


def own_codes(title: str) -> list[str]:
    """The codes that say which product this is."""
    if len(title) > MAX_TITLE_LENGTH or not _HAS_DIGIT(title):
        return []
    return [code for code in _CODE.findall(FITS.sub("", title)) if is_code(code)][:_MAX_NUMBERS]


def is_code(word: str) -> bool:
    return bool(_LONG_NUMBER.fullmatch(word) or not _MEASURE.fullmatch(word))


def model_numbers(title: str) -> list[str]:
    """Each code after the brand, which is the first word or two, and alone if it is long enough to be no accident."""
    line = _LINE.match(title) if title.count(" ") >= _LISTING_SPACES else None
    forms = [line[1]] if line else []
    for code in own_codes(title):
        first = split_article(title)[1].split(None, 2)[:2]
        brands = (" ".join(first[:size]) for size in (1, 2))
        forms += [f"{brand} {code}" for brand in brands if not _HAS_DIGIT(brand)]
        # People drop a prefix: "1000XM5" for WH-1000XM5.
        for part in dict.fromkeys((code, re.sub(r"^[A-Za-z]+[- ]", "", code))):
            letters = re.sub(r"\W", "", part)
            if len(letters) >= (6 if letters.isdigit() else 5 if part == code else 7) and is_code(part):
                forms.append(part)
    return forms


def is_distinctive(key: str) -> bool:
    """Whether a key can be nothing else where it stands in a text. A row number or a plain word could."""
    if key.isdigit():
        return len(key) >= 6
    return len(key) >= 4 and " " not in key and ("_" in key or key.count("-") > 1 or bool(_HAS_DIGIT(key)))
