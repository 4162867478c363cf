"""A stream: one wrapped tokenizer as the engine sees it."""

import re
from collections.abc import Sequence

import msgspec

from recwiz_tok.data.markup import BOS, EOS, SEP
from recwiz_tok.encoding.codec import Codec
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Frame, Ragged


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    key_prefix: str
    special_tokens: dict[str, str]
    pad_id: int | None
    padding_side: str
    truncation_side: str
    max_length: int | None
    input_names: tuple[str, ...]
    frame: Frame
    # Token type ids: of the frame, of the text and of padding.
    frame_types: Frame
    text_type: int
    pad_type: int
    chat_template: str | None
    # Where the tokenizer has another template for conversations with tools.
    tool_template: str | None = None

    @property
    def template_texts(self) -> str:
        return (self.chat_template or "") + (self.tool_template or "")


def check_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise InputError(f"a tokenizer's name must be a word, such as 'context', not {name!r}")
    return name


def key_prefix(given_names: Sequence[str], number: int) -> str:
    """What a stream's keys begin with: its name or, for an unnamed one but the first, its number."""
    if number < len(given_names):
        return f"{given_names[number]}_"
    return f"tokenizer{number}_" if number else ""


def marker_texts(special_tokens: dict[str, str]) -> dict[str, str]:
    """What each marker becomes for a tokenizer with these special tokens, in the order of replacement."""
    eos = special_tokens.get("eos_token")
    return {
        # Gemma's own start token is spelled like the marker, and its chat template writes it.
        BOS: special_tokens.get("cls_token") or (BOS if special_tokens.get("bos_token") == BOS else ""),
        SEP: special_tokens.get("sep_token") or eos or "\n",
        EOS: eos or " ",
    }


class Stream:
    def __init__(self, number: int, settings: Settings, codec: Codec) -> None:
        self.number, self.settings, self.codec = number, settings, codec
        self.markers = marker_texts(settings.special_tokens)

    def rewrite(self, text: str) -> str:
        """Replace the markers with this tokenizer's own tokens."""
        if "<" in text:
            for marker, replacement in self.markers.items():
                text = text.replace(marker, replacement)
        return text

    def encode(self, texts: Sequence[str]) -> Ragged:
        """The ids of texts with markers."""
        return self.codec.encoder.encode(list(map(self.rewrite, texts)))

    def special_id(self, role: str) -> int:
        """The id of the `"bos_token"`, `"eos_token"` and so on."""
        if role not in self.settings.special_tokens:
            raise InputError(f"this recipe needs the {self.settings.name} tokenizer to have a {role}")
        return self.codec.ids(self.settings.special_tokens[role])[-1]
