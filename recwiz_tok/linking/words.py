"""Text as words, and words as keys that ignore case, accents, spacing, plurals and how a number is written."""

import re
import unicodedata

from recwiz_tok.caches import Memo

# Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul, whose particles attach to names. Each character is a word.
_UNSPACED = (
    "\u0e01-\u0edf\u1000-\u1049\u1780-\u17d3\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff"
    "\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9d\U00020000-\U000323af"
)
# Accents and vowel signs, which `\w` leaves out.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0df3"
_LETTERS = rf"(?:[a-zA-Z]++|[^\W\d_{_UNSPACED}]|[{_MARKS}])++"
_WORD = (
    rf"{_LETTERS}(?:['’](?![sS]\b){_LETTERS})*+|\d++(?:,\d{{3}}\b)*+|(?<=\w)['’][sS]\b|&|(?<=\w)\++(?!\w)"
    rf"|[{_UNSPACED}][\u3099\u309a\uff9e\uff9f]?"
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})

ARTICLES = ("the", "a", "an")

_CARDINALS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_TENS = "thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth"
_ROMAN = "ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi"
_SAME_AS = {
    **{word: f"{n}" for n, word in enumerate(_CARDINALS.split())},
    **{word: f"{n}0" for n, word in enumerate(_TENS.split(), 3)},
    **{word: f"{n}th" for n, word in enumerate(_ORDINALS.split(), 4)},
    # X is far more often a letter.
    **{word: f"{n}" for n, word in enumerate(_ROMAN.split(), 2) if word != "x"},
    **{"first": "1st", "second": "2nd", "third": "3rd", "&": "and", "+": "plus", "versus": "vs"},
    **{"the": "", "'s": ""},
    **{"dr": "doctor", "mr": "mister", "vol": "volume", "pt": "part", "ep": "episode", "bros": "brothers"},
}

_TOKEN = re.compile(rf"[^\S\n]*+(?:{_WORD}|\S|\n)|\s+")
# The full stop of these ends no sentence, and counts as a blank.
_ABBREVIATION = re.compile(r"(?i)\b(dr|mrs?|ms|st|vs?|vol|pt|ep)\.")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_ARTICLES_AS_WRITTEN = tuple(f"{case(word)} " for word in ARTICLES for case in (str, str.title, str.upper))
_LAST_ARTICLE = re.compile(r"(?i)(?<![^\W_])(?:the|an?) $")
_ARTICLE = re.compile(r"(?i)\W*(the|an?) +(?=\W*\w)")

words_of = re.compile(_WORD).findall
is_unspaced = re.compile(f"[{_UNSPACED}]").match


def tokens_of(text: str) -> list[str]:
    """Each word, mark or line break with the blanks before it, and any blanks at the end."""
    return _TOKEN.findall(_ABBREVIATION.sub(r"\1 ", text) if "." in text else text)


def fold(word: str) -> str:
    """The word in lower case, without accents."""
    if word.isascii():
        return word.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", word)).casefold()
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def word_key(folded: str) -> str:
    if folded[:1].isdigit():
        return folded.replace(",", "")
    key = _SAME_AS.get(folded, folded).replace("'", "")
    return key[:-1] if is_plural(key) else key


_KEYS = Memo(lambda word: word_key(fold(word)))


def is_plural(word: str) -> bool:
    return len(word) > 3 and word[-1] == "s" and word[-2] != "s"


def keys_of(text: str) -> list[str]:
    """The key of each word that has one."""
    return list(filter(None, map(_KEYS.__getitem__, words_of(text))))


def letters_of(text: str) -> str:
    """The letters and digits, folded."""
    return _NOT_A_LETTER.sub("", fold(text))


def article_before(text: str, start: int) -> str:
    """The article that ends at `start`, as written and with its space, or ""."""
    if not text.endswith(_ARTICLES_AS_WRITTEN, 0, start):
        return ""
    found = _LAST_ARTICLE.search(text, max(start - len("the "), 0), start)
    return found[0] if found else ""


def split_article(name: str) -> tuple[str, str]:
    """The leading article in lower case, if there is one, and the rest. The A of "A.I." is not one."""
    found = _ARTICLE.match(name)
    return (found[1].lower(), name[found.end() :]) if found else ("", name)
