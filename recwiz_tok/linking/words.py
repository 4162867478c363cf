"""Text as words, and words as keys that ignore case, accents, spacing and how a number is written."""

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
_WORD = re.compile(
    rf"({_LETTERS}(?:['’](?![sS]\b){_LETTERS})*+|\d++(?:,\d{{3}}\b)*+|(?<=\w)['’][sS]\b|&|(?<=\w)\++(?!\w)"
    rf"|[{_UNSPACED}][\u3099\u309a\uff9e\uff9f]?)"
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})

# Ends each number in a key, so that "2 1" is not "21".
NUMBER_END = "#"
ARTICLES = frozenset({"the", "a", "an"})

_CARDINALS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_TENS = "thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth"
_ROMAN = "ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi"
_SAME_AS = {
    **{word: f"{n}#" for n, word in enumerate(_CARDINALS.split())},
    **{word: f"{n}0#" for n, word in enumerate(_TENS.split(), 3)},
    **{word: f"{n}#th" for n, word in enumerate(_ORDINALS.split(), 4)},
    # X is far more often a letter.
    **{word: f"{n}#" for n, word in enumerate(_ROMAN.split(), 2) if word != "x"},
    **{"first": "1#st", "second": "2#nd", "third": "3#rd", "&": "and", "+": "plus", "versus": "vs", "the": ""},
    **{"dr": "doctor", "mr": "mister", "vol": "volume", "pt": "part", "ep": "episode", "bros": "brothers"},
}

split_words = _WORD.split  # [gap, word, gap, ..., word, gap]
words_of = _WORD.findall
is_unspaced = re.compile(f"[{_UNSPACED}]").match


def fold(word: str) -> str:
    """The word in lower case, without accents."""
    if word.isascii():
        return word.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", word)).casefold()
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def word_key(folded: str) -> str:
    if folded[:1].isdigit():
        return folded.replace(",", "") + NUMBER_END
    return _SAME_AS.get(folded, folded).replace("'", "")


def word_keys() -> Memo[str]:
    """Each word's key, by the word as written."""
    return Memo(lambda word: word_key(fold(word)))
