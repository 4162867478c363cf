"""Generated ids back to text and catalogue ids, whichever way the recipe writes items."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from recwiz_tok.data.dialogue import Mention, Turn
from recwiz_tok.encoding.tags import TagReader
from recwiz_tok.errors import InputError
from recwiz_tok.linking import Linker


class TurnDecoder:
    def __init__(self, tokenizer: Any, tags: TagReader, linker: Linker | None, *, copies_items: bool) -> None:
        self._tokenizer, self._catalog, self._items = tokenizer, tags.catalog, tags.items
        self._linker = linker or Linker(tags.catalog)
        # Whether ids past the vocabulary stand for items, as in ReDial's `target`.
        self._copies_items = copies_items
        self._size = len(tokenizer)
        # `<movie>` and the unknown token say something; frames, separators and padding do not.
        named = tokenizer.special_tokens_map
        self._silent = set(tokenizer.convert_tokens_to_ids([named[role] for role in named.keys() - {"unk_token"}]))
        self._stand_in = min(self._silent, default=None)

    @cached_property
    def _codes(self) -> dict[tuple[int, ...], int]:
        return {tuple(self._tokenizer.convert_tokens_to_ids(list(code))): i for i, code in self._items.tokens.items()}

    @cached_property
    def _longest_code(self) -> int:
        return max(map(len, self._codes), default=0)

    def _pieces(self, ids: list[int]) -> Iterator[tuple[int | None, Sequence[int]]]:
        """Runs of ids, each with the item that it writes, if any."""
        style, at = self._items.items.style, 0
        opener, closer = (
            self._tokenizer.convert_tokens_to_ids(list(self._items.items.markers))
            if style == "marked"
            else (None, None)
        )
        while at < len(ids):
            end, item = at + 1, None
            if ids[at] >= self._size:
                if not self._copies_items or ids[at] - self._size >= len(self._catalog.item_ids):
                    raise InputError(f"token id {ids[at]} is outside the vocabulary")
                item = int(self._catalog.item_ids[ids[at] - self._size])
                while ids[end : end + 1] == [ids[at]]:
                    end += 1
            elif ids[at] == opener:
                end = ids.index(closer, at) + 1 if closer in ids[at:] else len(ids)
                words = [token for token in ids[at:end] if token not in (opener, closer)]
                title = self._tokenizer.decode(words).strip()
                item = self._catalog.id_of(title)
                # A title that was cut short names nothing.
                item = None if ids[end - 1] != closer else self._linker.resolve(title) if item is None else item
                yield item, words
                at = end
                continue
            else:
                for length in range(1, self._longest_code + 1):
                    if (code := tuple(ids[at : at + length])) in self._codes:
                        end, item = at + length, self._codes[code]
                        break
            yield item, ids[at:end]
            at = end

    def __call__(self, ids: Sequence[int]) -> Turn:
        # Negative ids are the ignored places of `labels`.
        pieces = list(self._pieces([token for token in ids if token >= 0 and token not in self._silent]))
        items = [item for item, _ in pieces if item is not None]
        if self._items.items.style in ("text", "title", "bare") and not self._copies_items:
            text = self._tokenizer.decode([token for _, run in pieces for token in run]).strip()
            return Turn("assistant", text, tuple(self._linker.find([text])[0]))
        if self._stand_in is None:
            raise InputError("decoding items needs a tokenizer with a pad or end token")
        # Decoded in one go, so that the tokenizer places the spaces.
        stood = [token for item, run in pieces for token in (run if item is None else [self._stand_in])]
        gaps = self._tokenizer.decode(stood).strip().split(self._tokenizer.decode([self._stand_in]).strip(), len(items))
        text, mentions = gaps[0], []
        for item, gap in zip(items, gaps[1:], strict=True):
            name = self._catalog.name(item)
            mentions.append(Mention(len(text), len(text) + len(name), item))
            text += name + gap
        return Turn("assistant", text, tuple(mentions))
