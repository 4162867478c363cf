"""A word-level tokenizer, counted from texts or taken from a table."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import AddedToken, Tokenizer, models, normalizers

from recwiz_tok.errors import InputError
from recwiz_tok.vocab.sources import MAX_TOKEN_ID, read_json_object, texts_of
from recwiz_tok.vocab.treebank import treebank_splitter

if TYPE_CHECKING:
    from transformers import TokenizersBackend


def word_tokenizer(
    source: Any,
    *,
    lowercase: bool = False,
    pad_token: str = "__null__",
    bos_token: str = "__start__",
    eos_token: str = "__end__",
    unk_token: str = "__unk__",
    extra_tokens: Sequence[str] = (),
    min_count: int = 1,
    max_size: int | None = None,
) -> TokenizersBackend:
    """A tokenizer with one id for each word, split by Treebank rules.

    `source` is a `Corpus` or an iterable of strings, whose words are numbered by falling count and then by
    spelling, or a word-to-id mapping or the path of one in JSON, whose ids are kept. `max_size` counts the
    special tokens too.
    """
    from transformers import TokenizersBackend

    if isinstance(extra_tokens, str):
        raise InputError(f"extra_tokens takes a list of tokens, such as [{extra_tokens!r}]")
    named = {"pad_token": pad_token, "bos_token": bos_token, "eos_token": eos_token, "unk_token": unk_token}
    specials = list(dict.fromkeys([*named.values(), *extra_tokens]))
    for token in specials:
        if not isinstance(token, str) or token.split() != [token]:
            raise InputError(f"a special token must be a string with no spaces, not {token!r}")

    backend = Tokenizer(models.WordLevel())
    backend.pre_tokenizer = treebank_splitter(specials)
    if lowercase:
        backend.normalizer = normalizers.Lowercase()
    if isinstance(source, Mapping | str | os.PathLike):
        if min_count != 1 or max_size is not None:
            raise InputError("min_count and max_size need texts to count; a table is kept whole")
        table = _with_specials(_checked_table(source), specials, len(set(named.values())))
    else:
        table = _ranked_table(_count_words(texts_of(source), backend), specials, min_count, max_size)
    backend.model = models.WordLevel(table, unk_token=unk_token)
    backend.add_special_tokens([AddedToken(token, special=True, normalized=False) for token in specials])
    return TokenizersBackend(
        tokenizer_object=backend,
        extra_special_tokens=specials[len(set(named.values())) :],
        model_input_names=["input_ids", "attention_mask"],
        clean_up_tokenization_spaces=False,
        **named,
    )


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
    where, table = (
        ("the word table", source) if isinstance(source, Mapping) else (source, read_json_object(Path(source)))
    )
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
