"""A model's answer, in any item style, as a turn or as a ranked list. Whatever scores an answer reads it here."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.dialogue import Mention, Turn
from recwiz_tok.data.item_styles import Items, ItemWriter
from recwiz_tok.data.markup import MARK
from recwiz_tok.data.messages import content_text, thought_and_speech
from recwiz_tok.errors import InputError
from recwiz_tok.generation.spacing import Spacing
from recwiz_tok.generation.titles import Meaning, TitleReader
from recwiz_tok.generation.written_items import Parts, WrittenItem, WrittenItemParser
from recwiz_tok.linking import Linker
from recwiz_tok.linking.answer_entries import Listed, title_of
from recwiz_tok.linking.answers import final_part, marked_layouts

# Holds a written item's place, by its number, while the text round it is read as a list.
_HELD = re.compile(rf"{MARK}(\d+){MARK}")


def check_readable(items: Items) -> None:
    if items.style == "unknown":
        raise InputError("items='unknown' writes every item alike, so an answer names none; choose another style")


def silent_tokens(named: Mapping[str, str]) -> set[str]:
    """Of a tokenizer's named tokens, the unknown one says something; frames, separators and padding do not."""
    return {token for role, token in named.items() if role != "unk_token"}


def last_answer(messages: Sequence[Mapping[str, Any]]) -> str:
    """The text of the assistant's last message. A tool's result is not the model's own work."""
    own = (message for message in reversed(messages) if message.get("role") == "assistant")
    return content_text(next(own, {}))


class AnswerReader:
    """`silent` has the tokens that say nothing, such as the end of a turn."""

    def __init__(
        self,
        catalog: Catalog,
        items: ItemWriter,
        linker: Linker | None = None,
        silent: Iterable[str] = (),
        spacing: Spacing | None = None,
    ) -> None:
        self._catalog, self._items, self._linker = catalog, items, linker or Linker(catalog)
        self._live = frozenset(catalog.item_ids.tolist())
        self._silent = tuple(filter(None, silent))
        self._titles = TitleReader(catalog, items, self._linker)
        self._spacing, self._parser = spacing or Spacing(), WrittenItemParser(items, self._titles.entity_of)
        self.has_plain_titles = items.items.style != "marked" and not items.writes_tokens

    def _without_frame(self, text: str) -> str:
        """Within the text, such a token can only be part of a title."""
        while (text := text.strip()).startswith(self._silent) or text.endswith(self._silent):
            for token in self._silent:
                text = text.removeprefix(token).removesuffix(token)
        return text

    # As a turn

    def turn(self, text: str) -> Turn:
        return self.turn_of(self._parser.split(self._without_frame(text)), links=self.has_plain_titles)

    def turn_of(self, parts: Parts, *, links: bool) -> Turn:
        """With `links`, the items are found in the words."""
        gaps, found = self._parser.find(parts)
        gaps = self._spacing.restored(gaps)
        gaps[0] = gaps[0].lstrip()
        text, mentions = gaps[0], []
        for (words, entity_id), gap in zip(found, gaps[1:], strict=True):
            if entity_id is not None:
                words = self._catalog.name(entity_id)
                mentions.append((len(text), len(text) + len(words), entity_id))
            text += words + gap
        text = text[: max(len(text.rstrip()), mentions[-1][1] if mentions else 0)]
        message = {"role": "assistant", "content": text}
        thought, speech = thought_and_speech(message)
        said = [Mention(a - len(thought), b - len(thought), id_) for a, b, id_ in mentions if a >= len(thought)]
        said = self._linker.find([speech])[0] if links else said
        return Turn("assistant", speech, tuple(said), logged=[message] if thought else None)

    # As a ranked list

    def ranked(self, answer: str | Sequence[str], targets: Collection[int] = ()) -> list[int | None]:
        """An item's id for each place, best first; None for what is retired or is no item. Repeats stay.

        `answer` is a text, or a text for each place. A title that several items share cannot say which it means. It
        stands for one of `targets`, if it can.
        """
        if isinstance(answer, str):
            meanings = self._meanings(answer)
        else:
            meanings = [next(iter(self._meanings(entry)), ()) for entry in answer]
        ranked: list[int | None] = []
        for meaning in meanings:
            if len(meaning) > 1:
                fresh = (entity_id for entity_id in meaning if entity_id in targets)
                meaning = (*sorted(fresh, key=ranked.__contains__), *meaning)
            ranked.append(meaning[0] if meaning else None)
        return ranked

    def _meanings(self, text: str) -> list[Meaning]:
        text = self._without_frame(text)
        if self.has_plain_titles and (exact := self._titles.exact_list(text)):
            return exact
        answer = final_part(text.replace(MARK, ""))
        gaps, found = self._parser.find(self._parser.split(answer))
        if not found:
            return self._titles.meanings_in(gaps[0])
        meanings = list(map(self._of_written_item, found))
        gaps = self._spacing.restored(gaps)
        held = gaps[0] + "".join(f"{MARK}{number}{MARK}{gap}" for number, gap in enumerate(gaps[1:]))
        entries = max(marked_layouts(held, self._titles.is_exact), key=_count_held, default=[])
        if not _count_held(entries):
            return meanings
        # As with titles, an entry takes one place whatever else it mentions, and a remark takes none.
        firsts = [_HELD.search(f"{entry.text} {entry.beside}") for entry in entries]
        return [
            meanings[int(first[1])] if first else self._titles.meaning_of(title_of(entry))
            for entry, first in zip(entries, firsts, strict=True)
        ]

    def _of_written_item(self, item: WrittenItem) -> Meaning:
        if item.entity_id is None:
            return ()
        if self._items.writes_tokens:
            return (item.entity_id,) if item.entity_id in self._live else ()
        return self._titles.meaning_of(item.words)


def _count_held(entries: list[Listed]) -> int:
    return sum(MARK in entry.text or MARK in entry.beside for entry in entries)
