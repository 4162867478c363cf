"""The evidence that a span names an entity, as features for the scorer. No feature names a title."""

import re

from recwiz_tok.caches import Memo
from recwiz_tok.linking.lexicon import CAPITAL, DIGITS, LOWER, UPPER, Lexicon, Word
from recwiz_tok.linking.name_forms import FULL
from recwiz_tok.linking.passage import History, Passage, Span
from recwiz_tok.linking.words import is_unspaced

_OPENING_QUOTES = tuple("\"“'‘«„*《「『〈【")
_CLOSING_QUOTES = frozenset("\"”'’»“*》」』〉】")
_LIST_WORDS = frozenset({"and", "or", "&", "then", "also"})
_BREAKS = frozenset(".,!?;\n")
_ABBREVIATIONS = frozenset({"dr", "mr", "mrs", "ms", "st", "vs", "vol", "pt", "ep", "inc", "jr", "bros"})
_WINDOW = 5
_EVERYDAY = 5
_STRONG_CUES = frozenset({"seen", "watched", "called"})
_MEDIUM = re.compile("电影|電影|映画|영화|小说|小説|소설|看过|看過")


def _mark(gap: str) -> str:
    """The punctuation that matters most in a gap."""
    for marks, mark in (("?？", "?"), (".!\n。！", "."), (",;，、", ","), (":", ":"), ("(", "("), (")", ")")):
        if any(each in gap for each in marks):
            return mark
    return "" if gap.isspace() or not gap else "hyphen" if gap == "-" else "-" if "-" in gap else "mark"


def is_quoted(passage: Passage, span: Span) -> bool:
    before, after = passage.gaps[span.first - span.has_article], passage.gaps[span.last + 1]
    return before.rstrip().endswith(_OPENING_QUOTES) and not _CLOSING_QUOTES.isdisjoint(after[:3])


def _case(words: list[Word]) -> str:
    shapes = [word.shape for word in words]
    capitals = shapes.count(CAPITAL) + shapes.count(UPPER)
    if not capitals:
        return "digits" if shapes[0] == DIGITS and len(shapes) == 1 else "lower"
    if CAPITAL not in shapes and LOWER not in shapes:
        return "upper"
    if capitals == 1 and shapes[0] != LOWER and len(shapes) > 1:
        return "first" if any(word.shape == LOWER and word.folded != "'s" for word in words) else "title"
    return (
        "some" if any(word.shape == LOWER and word.rarity > 3.2 and word.folded != "'s" for word in words) else "title"
    )


def _fit(passage: Passage, span: Span, words: list[Word]) -> str:
    entry = span.entry
    if span.approximate:
        return "near"
    if len(words) > 1:
        for word, gap in zip(words, passage.gaps[span.first + 1 : span.last + 1], strict=False):
            breaks = _BREAKS.intersection(gap).difference(*entry.gaps) if gap != " " else None
            if breaks and not (breaks == {"."} and (word.folded in _ABBREVIATIONS or len(word.folded) == 1)):
                return "broken"
    if [word.folded for word in words] == entry.folded:
        return "exact"
    if any(word.respelt for word in words):
        return "respelt"
    return "reworded" if len(words) == len(entry.folded) else "split" if len(words) > len(entry.folded) else "joined"


class Evidence:
    def __init__(self, lexicon: Lexicon, chat_levels: dict[str, int]) -> None:
        self._lexicon, self._chat_levels = lexicon, chat_levels
        self._marks = Memo(_mark)

    def _side(self, passage: Passage, word: int, step: int) -> tuple[str, str, str]:
        """Outwards from a span's edge: the first thing met, the second, and the look of an adjoining word."""
        words, gaps, marks = passage.words, passage.gaps, self._marks
        ahead = step > 0
        mark, word = marks[gaps[word + ahead]], word + step
        if not 0 <= word < len(words):
            return ("?" if ahead and mark == "?" else "."), "end", ""
        near = words[word]
        if mark and mark != "mark":
            return mark, "" if mark in ".?" else near.cue, f"{mark}{near.shape}{near.sort}" * (mark not in ".?")
        second = marks[gaps[word + ahead]] or (words[word + step].cue if 0 <= word + step < len(words) else ".")
        if near.shape == LOWER and near.rarity < 2.4 and second not in ".?,:" and 0 <= word + step < len(words):
            # "Winter" in "The Winds of Winter" is the end of some other name.
            return near.cue, second, f"{near.cue} {words[word + step].shape}"
        opens_sentence = not ahead and second in (".", "?")
        return near.cue, second, f"{mark}{near.shape}{near.sort}{'^' * opens_sentence}"

    def is_everyday(self, passage: Passage, first: int, last: int, key: str) -> bool:
        """Whether this is so plainly a common phrase in its common sense that scoring it would be wasted."""
        if self._chat_levels.get(key, 0) < _EVERYDAY:
            return False
        words, gaps = passage.words, passage.gaps
        if (
            gaps[first].endswith(_OPENING_QUOTES)
            or "(" in gaps[last + 1]
            or (last > first and words[last].shape != LOWER)
        ):
            return False
        if words[first].shape == LOWER:
            return not first or words[first - 1].cue not in _STRONG_CUES
        return not first and words[0].shape == CAPITAL and self._pair_level(passage, last, key, 1) >= _EVERYDAY

    def _pair_level(self, passage: Passage, edge: int, key: str, step: int) -> int:
        """How often chat has the phrase with its neighbour: "It is" often, "Up is" never. -1 without one."""
        if not 0 <= edge + step < len(passage.words) or self._marks[passage.gaps[edge + (step > 0)]]:
            return -1
        other = passage.words[edge + step].key
        return self._chat_levels.get(key + other if step > 0 else other + key, 0) if other else -1

    def features(self, passage: Passage, span: Span, history: History) -> list[str]:
        first, last, key, entry, has_article, _, dated = span
        words = passage.words[first : last + 1]
        edge = first - has_article
        before, before2, left = self._side(passage, edge, -1)
        after, after2, right = self._side(passage, last, 1)
        case, size = _case(words), min(len(words), 4)
        opening, style = before in (".", "?"), passage.style
        if opening and not has_article and (case == "first" or (case == "title" and size == 1)):
            case = "opening"
        elif case in ("lower", "upper") and style == case:
            case = f"all-{case}"
        # Whether capitals mark the span out changes what every other cue is worth.
        marked = "+" if case in ("title", "upper", "first", "some") else "-"
        rarity = sum([word.rarity for word in words])
        rare = int(rarity * 2) if size == 1 else min(int(rarity), 16)
        rarest = int(max([word.rarity for word in words]))
        chat = self._chat_levels.get(key, 0)
        sort = words[0].sort if size == 1 else f"{words[0].sort} {words[-1].sort}"
        fit = _fit(passage, span, words)
        article = f"{bool(entry.article)} {passage.words[edge].shape + '^' * opening if has_article else ''}"
        form = f"{marked}{size > 1}"
        features = [
            "bias",
            f"case {case} {size}",
            f"rare {size} {rare}",
            f"rarest {form} {rarest}",
            f"chat {chat}",
            f"chat {case} {(chat + 1) // 2}",
            f"sort {marked} {sort}",
            f"kind {entry.kind} {entry.in_series} {form}",
            f"fit {fit} {form}",
            f"article {article} {form}",
            f"before {before}",
            f"before {before} {marked}",
            f"before {before2} {before}",
            f"after {after}",
            f"after {after} {marked}",
            f"after {after} {after2}",
            f"between {before} {after}",
            f"left {left} {form}",
            f"right {right} {form}",
            f"style {style} {case}",
        ]
        # The words a little further off tell a plot from an opinion.
        around = passage.words[max(edge - _WINDOW, 0) : edge] + passage.words[last + 1 : last + 1 + _WINDOW]
        features += [word.topic for word in around]
        features.append(f"length {(len(passage.words) - len(words)).bit_length()} {form}")
        if chat:
            capitals = case if case == "opening" else marked
            for step, end in ((-1, first), (1, last)):
                pair = self._pair_level(passage, end, key, step)
                features.append(f"pair {step} {(chat + 1) // 3} {-1 if pair < 0 else (pair + 1) // 2} {capitals}")
        if size == 1:
            features += [f"name {sort} left {left}", f"name {sort} right {right}"]
        if entry.kind != FULL or fit != "exact":
            features.append(f"inexact {size > 1} {rarest}")
        if is_quoted(passage, span):
            features.append("quoted")
        if dated:
            features.append("dated")
        if entry.entity_id in history.entities:
            features += ["repeated", f"repeated {marked} {min(chat, 6) // 2}"]
        if history.mentions and marked == "-":
            features.append(f"habit {history.lower_case}")
        if history.last_word is not None:
            distance = edge - history.last_word
            if (distance == 1 and before == ",") or (distance == 2 and before in _LIST_WORDS):
                features.append(f"listed {marked}")
            elif distance == 1 and not opening:
                features.append("adjoining")
        return features

    def caseless_odds(self, passage: Passage, span: Span, history: History) -> float:
        """Log odds in a script without capitals, for which there is nothing to train on."""
        words = passage.words[span.first : span.last + 1]
        if is_unspaced(span.key):
            odds = self._lexicon.phrase_rarity(span.key) - 5.5
            odds = min(odds, len(words) * (1.5 if span.key >= "\u3400" else 1.0) - 2.5)
        else:
            odds = min(sum(word.rarity for word in words) - 3.0 - 2.5 * len(words), 4.0)
        around = passage.written[max(span.first - 3, 0) : span.first], passage.written[span.last + 1 : span.last + 5]
        odds += 1.5 * any(_MEDIUM.search("".join(side)) for side in around) - (span.entry.kind != FULL)
        return odds + 6.0 * (is_quoted(passage, span) or span.dated) + 1.5 * (span.entry.entity_id in history.entities)

    def attribute_odds(self, passage: Passage, span: Span) -> float:
        """Log odds for a person, genre or brand, which talk does not introduce the way it does a title."""
        words = passage.words[span.first : span.last + 1]
        if span.entry.kind != FULL or _fit(passage, span, words) == "broken":
            return -9.0
        rarest = max(word.rarity for word in words)
        as_listed = passage.written[span.first : span.last + 1] == span.entry.words
        if len(words) > 1:
            return min(rarest - (3.5 if as_listed else 4.2), 1.0) * 3 - span.approximate
        if span.entry.words[0].islower():
            return min(rarest - 3.7, 1.0) * 3
        opening = not span.first or self._marks[passage.gaps[span.first]] in (".", "?")
        in_a_name = any(self._side(passage, span.first, step)[2].startswith(CAPITAL) for step in (-1, 1))
        return 1.5 if as_listed and rarest > 3.7 and not (opening or in_a_name or words[0].shape == DIGITS) else -9.0
