"""The spec: plain data from which every engine is built, for a live tokenizer, a saved one or a worker's copy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from recwiz_tok.checks import check_choice, check_whole
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_styles import Items
from recwiz_tok.encoding.codec import Codec, OwnCallCodec
from recwiz_tok.encoding.stream import Settings
from recwiz_tok.errors import InputError

if TYPE_CHECKING:
    from recwiz_tok.linking import Linker


class TokenizerOptions(msgspec.Struct, frozen=True):
    """The options of `BaseTokenizer` that are its own, with their defaults."""

    on_unknown: str = "warn"
    max_entities: int | None = None
    link: bool | dict[str, Any] = False

    def __post_init__(self) -> None:
        check_choice("on_unknown", self.on_unknown, ("warn", "ignore", "error"))
        check_whole("max_entities", self.max_entities, 0, optional=True)
        self.linker(Catalog())

    def linker(self, catalog: Catalog) -> Linker | None:
        if self.link is False:
            return None
        from recwiz_tok.linking import Linker

        try:
            return Linker(catalog, **({} if self.link is True else self.link))
        except TypeError as error:
            raise InputError(f"link= takes True or a dictionary of Linker's options: {error}") from None


DEFAULT_OPTIONS: dict[str, Any] = msgspec.structs.asdict(TokenizerOptions())


class StreamSpec(NamedTuple):
    """One wrapped tokenizer: its `tokenizer.json` or, if it has code of its own, the object itself."""

    settings: Settings
    definition: str | bytes | None
    tokenizer: Any = None
    # For a composite, all that it wraps. `tokenizer` is then the first of those.
    inside: tuple[StreamSpec, ...] = ()

    def codec(self, items: Items) -> Codec:
        if self.definition is None:
            return OwnCallCodec(self.tokenizer, items, [stream.codec(items) for stream in self.inside])
        return Codec(self.definition, self.settings.template_texts, items)


class EngineSpec(NamedTuple):
    catalog: Catalog
    streams: tuple[StreamSpec, ...]
    options: TokenizerOptions
    items: Items
