"""Finding where a labelled name stands in its message."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from recwiz_tok.data.names import one_spaced
from recwiz_tok.errors import InputError
from recwiz_tok.files import limits

LabelSpan = tuple[int | None, int | None]

_QUALIFIER = re.compile(r" ?\([^()]*\)$")
# Letters and digits of the scripts that put spaces between words.
_WORD = r"[^\W_\u0e00-\u0eff\u2e80-\U0010ffff]"
_INSIDE_WORD = re.compile(f"(?<={_WORD}){_WORD}")


def _folded(text: str) -> str:
    """Lower case, with every character in its place."""
    return text.replace("İ", "i").lower().replace("’", "'").replace("ς", "σ").replace("\xa0", " ").replace("\n", " ")


def _occurrences(form: str, text: str) -> Iterator[int]:
    start = text.find(form)
    if start < 0:
        return
    if not _INSIDE_WORD.match(text, start) and not _INSIDE_WORD.match(text, start + len(form)):
        yield start
    # Compiling costs more than the rest of a message, so it waits until the first place will not do.
    edge = f"(?!{_INSIDE_WORD.pattern})"
    for match in re.compile(f"{edge}{re.escape(form)}{edge}").finditer(text, start + 1):
        yield match.start()


def locate(text: str, names: Sequence[str], taken: Sequence[LabelSpan] = ()) -> list[LabelSpan]:
    """A span of whole words for each name, ignoring case and a final "(year)"; (None, None) if there is none.

    Spans overlap neither each other nor `taken`, and longer names choose first.
    """
    if len(names) > limits.MAX_LABELS:
        raise InputError(f"a message has {len(names):,} labels without a position; the limit is {limits.MAX_LABELS:,}")
    text, used = _folded(text), bytearray(len(text))
    for first, end in taken:
        if first is not None and end is not None and 0 <= first < end <= len(text):
            used[first:end] = b"\1" * (end - first)
    wanted = []
    for place, name in enumerate(names):
        form = _folded(one_spaced(name))
        forms = [form, _QUALIFIER.sub("", form)]
        if not form.isascii():
            forms += [unicodedata.normalize(way, words) for way in ("NFC", "NFD") for words in forms]
        wanted += [(words, place) for words in dict.fromkeys(forms) if words]
    spans: list[LabelSpan] = [(None, None)] * len(names)
    searches = {form: _occurrences(form, text) for form, _ in wanted}
    for form, place in sorted(wanted, key=lambda pair: -len(pair[0])):
        if spans[place][0] is None:
            for start in searches[form]:
                if used.find(1, start, start + len(form)) < 0:
                    used[start : start + len(form)] = b"\1" * len(form)
                    spans[place] = start, start + len(form)
                    break
    return spans
