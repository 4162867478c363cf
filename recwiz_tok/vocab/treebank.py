"""Penn Treebank word rules, as `tokenizers` steps that each look at one whitespace-delimited word."""

import re
from collections.abc import Iterable

from tokenizers import Regex
from tokenizers.pre_tokenizers import PreTokenizer, Sequence, Split, WhitespaceSplit

_ABBREVIATIONS = ("mr", "mrs", "ms", "dr", "prof", "jr", "sr", "st", "vs", "inc", "ltd", "corp", "co", "bros")
# A word cannot know whether it ends a sentence, so only abbreviations and initials ("I" is none) keep their stop.
# Oniguruma refuses (?i) in a look-behind, since "st" has a one-letter ligature.
_KEEPS_ITS_STOP = [
    *("".join(f"[{letter}{letter.upper()}]" for letter in word) for word in _ABBREVIATIONS),
    r"\A[a-hj-zA-HJ-Z]",
    r"[a-zA-Z]\.[a-zA-Z]",
]
_FULL_STOP = r"""\.(?<=[^.]\.)(?=[\])}>"'»”’]*\z)""" + "".join(rf"(?<!\b{word}\.)" for word in _KEEPS_ITS_STOP)
# "@123" stays whole: it is how ReDial and KGSF write an item.
_PUNCTUATION = r"""\.{2,}|--|`{1,2}|''|[:,](?!\d)|@(?!\d)|[;#$%&?!*"()\[\]{}<>«»“”‘’„\x{2012}-\x{2015}]"""
_ITEM = r"@\d+"
_SINGLE_QUOTE = r"(?i)(?<!\w)'(?!(?:re|ve|ll|m|t|s|d|n)\b)(?=\w)|(?<=[^'])'\z"
_CLITIC = r"(?<=[^'])(?:'[sSmMdD]|'ll|'LL|'re|'RE|'ve|'VE|n't|N'T)\z"
_FUSED = r"(?i)\b(?:can(?=not\b)|d(?='ye\b)|gim(?=me\b)|gon(?=na\b)|got(?=ta\b)|lem(?=me\b)|wan(?=na\z))"


def treebank_splitter(special_tokens: Iterable[str]) -> PreTokenizer:
    """The rules in order. Each step sees only the pieces that the steps before it left."""
    rules = [
        f"{_FULL_STOP}|{_ITEM}|{_PUNCTUATION}",
        _SINGLE_QUOTE,
        _CLITIC,
        _FUSED,
        _first_character_of(special_tokens),
    ]
    return Sequence([WhitespaceSplit(), *(Split(Regex(rule), "isolated") for rule in rules)])


def _first_character_of(tokens: Iterable[str]) -> str:
    """Special tokens are in the word table, so one that is meant as text must be cut, or it would find its id."""
    tokens = sorted(tokens)
    initials = "".join(sorted({re.escape(token[0]) for token in tokens}))
    return rf"\A(?=[{initials}])(?=(?:{'|'.join(map(re.escape, tokens))})\z)."
