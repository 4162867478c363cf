"""Generated ids back to text, with the item tokens kept apart from words that only look like them."""

from collections.abc import Collection, Sequence
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.generation.written_items import Parts


class IdDecoder:
    """`copied` has the items for which the ids past the vocabulary stand, as in ReDial's `target`."""

    def __init__(
        self, tokenizer: Any, item_tokens: list[str], silent: Collection[str], copied: Sequence[int] = ()
    ) -> None:
        self._tokenizer, self._copied, self._size = tokenizer, copied, len(tokenizer)
        self._tokens = dict(zip(tokenizer.convert_tokens_to_ids(item_tokens), item_tokens, strict=True))
        self._silent = set(tokenizer.convert_tokens_to_ids(list(silent)))

    def __call__(self, ids: Sequence[int]) -> Parts:
        runs: list[list[int]] = [[]]
        apart: list[int] = []
        # Negative ids are the ignored places of `labels`.
        for token in (token for token in ids if token >= 0 and token not in self._silent):
            if token >= self._size + len(self._copied):
                raise InputError(f"token id {token} is outside the vocabulary")
            if token < self._size and token not in self._tokens:
                runs[-1].append(token)
            # A copied item is repeated for each word of its title.
            elif token < self._size or runs[-1] or apart[-1:] != [token]:
                apart.append(token)
                runs.append([])
        parts: list[str | int] = [""] * (2 * len(apart) + 1)
        parts[::2] = [self._between(run, n > 0, n < len(apart)) for n, run in enumerate(runs)]
        parts[1::2] = [self._tokens.get(token) or int(self._copied[token - self._size]) for token in apart]
        return parts

    def _between(self, run: list[int], follows_one: bool, precedes_one: bool) -> str:
        """Decoded beside a stand-in for each neighbouring item, so that the tokenizer places the spaces."""
        if not follows_one and not precedes_one:
            return self._tokenizer.decode(run)
        if not self._silent:
            raise InputError("decoding items needs a tokenizer with a pad or end token")
        stand_in = [min(self._silent)]
        text = self._tokenizer.decode(stand_in * follows_one + run + stand_in * precedes_one)
        written = self._tokenizer.decode(stand_in).strip()
        text = text.partition(written)[2] if follows_one else text
        return text.rpartition(written)[0] if precedes_one else text
