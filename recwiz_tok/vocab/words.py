"""A word-level tokenizer, counted from texts or taken from a table."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import AddedToken, Tokenizer, models, normalizers

from recwiz_tok.errors import InputError
from recwiz_tok.files.json_values import parse_json
from recwiz_tok.files.text import read_document
from recwiz_tok.vocab.sources import MAX_TOKEN_ID, texts_of
from recwiz_tok.vocab.treebank import treebank_splitter

if TYPE_CHECKING:
    from transformers import TokenizersBackend

# Each special token's name in a counted table, and the other names that published tables give it.
_SPECIALS = {
    "pad_token": ("__null__", "pad|padding"),
    "bos_token": ("__start__", "s|start|bos|sos|go|cls"),
    "eos_token": ("__end__", "/s|end|eos|sep"),
    "unk_token": ("__unk__", "unk|unknown|oov"),
}
_MARKED = re.compile(r"<\S+>|\[[A-Z0-9_]+\]|__\w+__")


def is_table(source: Any) -> bool:
    return isinstance(source, Mapping | str | os.PathLike)


def word_tokenizer(
    source: Any,
    *,
    lowercase: bool | None = None,
    pad_token: str | None = None,
    bos_token: str | None = None,
    eos_token: str | None = None,
    unk_token: str | None = None,
    extra_tokens: Sequence[str] = (),
    min_count: int = 1,
    max_size: int | None = None,
) -> TokenizersBackend:
    """A tokenizer with one id for each word, split by Treebank rules.

    `source` is a `Corpus` or an iterable of strings, whose words are numbered by falling count and then by
    spelling, or a word-to-id mapping or the path of one in JSON, plain or gzipped, whose ids are kept. A table also
    decides the options that are left as None. `max_size` counts the special tokens too.
    """
    from transformers import TokenizersBackend

    if isinstance(extra_tokens, str):
        raise InputError(f"extra_tokens takes a list of tokens, such as [{extra_tokens!r}]")
    table = _checked_table(source) if is_table(source) else {}
    given = {"pad_token": pad_token, "bos_token": bos_token, "eos_token": eos_token, "unk_token": unk_token}
    named = {role: usual for role, (usual, _) in _SPECIALS.items()} | _specials_in(table)
    named |= {role: token for role, token in given.items() if token is not None}
    specials = list(dict.fromkeys([*named.values(), *extra_tokens]))
    for token in specials:
        if not isinstance(token, str) or token.split() != [token]:
            raise InputError(f"a special token must be a string with no spaces, not {token!r}")

    backend = Tokenizer(models.WordLevel())
    backend.pre_tokenizer = treebank_splitter(specials)
    if lowercase or (lowercase is None and table and _is_lower_case(table, specials)):
        backend.normalizer = normalizers.Lowercase()
    if table:
        if min_count != 1 or max_size is not None:
            raise InputError("min_count and max_size need texts to count; a table is kept whole")
        table = _with_specials(table, specials, len(set(named.values())))
    else:
        table = _ranked_table(_count_words(texts_of(source), backend), specials, min_count, max_size)
    backend.model = models.WordLevel(table, unk_token=named["unk_token"])
    backend.add_special_tokens([AddedToken(token, special=True, normalized=False) for token in specials])
    return TokenizersBackend(
        tokenizer_object=backend,
        extra_special_tokens=specials[len(set(named.values())) :],
        model_input_names=["input_ids", "attention_mask"],
        clean_up_tokenization_spaces=False,
        **named,
    )


def closed_word_tokenizer(source: Any, extra_tokens: Sequence[str] = (), **wishes: Any) -> TokenizersBackend:
    """A tokenizer with no id beyond the table's, as a trained model needs. The table overrules `wishes`."""
    table = _checked_table(source)
    own = _specials_in(table)
    named = {role: token for role, token in wishes.items() if role in _SPECIALS and (token in table or role not in own)}
    tokenizer = word_tokenizer(table, extra_tokens=[token for token in extra_tokens if token in table], **named)
    for role in _SPECIALS:
        if getattr(tokenizer, f"{role}_id") > max(table.values()):
            raise InputError(
                f"the word table has no {role}, such as {getattr(tokenizer, role)!r}, and ids 0 to 3 are not free; "
                "add the model's special tokens to it"
            )
    return tokenizer


def _specials_in(table: Mapping[str, int]) -> dict[str, str]:
    """For each role, the table's token. Of several, the lowest id wins, since tables put their own first."""
    # Elsewhere in a table, "GO" or "_end_" is a word that someone typed.
    marked = [word for word, id in table.items() if _MARKED.fullmatch(word) or (id < 4 and not word.isalpha())]
    marked += [word for word, id in table.items() if id < 4 and word.isupper()]
    found: dict[str, str] = {}
    for word in sorted(marked, key=table.__getitem__):
        for role, (usual, others) in _SPECIALS.items():
            if word == usual or word.strip("<>[]_").lower() in others.split("|"):
                found.setdefault(role, word)
    return found


def _is_lower_case(table: Mapping[str, int], specials: Sequence[str]) -> bool:
    return all(word == word.lower() or word in specials or _MARKED.fullmatch(word) for word in table)


def _count_words(texts: Iterable[str], backend: Tokenizer) -> Counter[str]:
    """The rules never look across a space, so each distinct chunk between spaces is split only once."""
    words: Counter[str] = Counter()
    normalizer, split = backend.normalizer, backend.pre_tokenizer.pre_tokenize_str
    for chunk, times in Counter(chain.from_iterable(text.split(" ") for text in texts)).items():
        try:
            pieces = split(normalizer.normalize_str(chunk) if normalizer else chunk)
        except UnicodeEncodeError as error:
            raise InputError(f"the word {chunk!r} is not valid Unicode") from error
        for word, _ in pieces:
            words[word] += times
    return words


def _ranked_table(counts: Counter[str], specials: list[str], min_count: int, max_size: int | None) -> dict[str, int]:
    if not counts:
        raise InputError("the source has no words to count")
    if max_size is not None and max_size <= len(specials):
        raise InputError(f"max_size={max_size} leaves no room for words beside {len(specials)} special tokens")
    words = sorted((word for word in counts if counts[word] >= min_count), key=lambda word: (-counts[word], word))
    return dict(zip(list(dict.fromkeys(specials + words))[:max_size], count()))


def _checked_table(source: Mapping[str, int] | str | os.PathLike[str]) -> dict[str, int]:
    if isinstance(source, Mapping):
        where, table = "the word table", source
    else:
        where, table = str(source), parse_json(read_document(Path(source), "utf-8"), str(source), dict[str, Any])
    words: dict[int, str] = {}
    for word, id in table.items():
        if not isinstance(word, str) or isinstance(id, bool) or not isinstance(id, Integral):
            raise InputError(f"{where}: expected a word and an integer id, not {word!r}: {id!r:.40}")
        if not 0 <= int(id) <= MAX_TOKEN_ID:
            raise InputError(f"{where}: the id of {word!r} is {id}, outside 0 to {MAX_TOKEN_ID:,}")
        if words.setdefault(int(id), word) != word:
            raise InputError(f"{where}: {words[int(id)]!r} and {word!r} share the id {id}")
    if not words:
        raise InputError(f"{where} is empty")
    return {word: id for id, word in words.items()}


def _with_specials(table: dict[str, int], specials: list[str], num_named: int) -> dict[str, int]:
    """Give ids to the special tokens that have none, and names to unused ids, so that `len` is above every id."""
    first_ids = {token: id for id, token in enumerate(specials[:num_named]) if token not in table}
    if set(first_ids.values()).isdisjoint(table.values()):
        table = table | first_ids
    table = table | dict(zip([token for token in specials if token not in table], count(max(table.values()) + 1)))
    used = set(table.values())
    # The space keeps any text from encoding to these.
    return table | {f"<unused {id}>": id for id in range(max(used)) if id not in used}
