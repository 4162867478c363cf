"""A transformers tokenizer with named command tokens above another tokenizer's ids."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath
from typing import Any

from tokenizers import AddedToken
from transformers.utils import cached_file

from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.vocab.classes import stock_class
from recwiz_tok.vocab.command_layout import TYPE_TOKENS, CommandToken, TokenTable
from recwiz_tok.vocab.layered import IdsAndSpans, LayeredTokenizer
from recwiz_tok.vocab.sources import read_json_object

_TEXT_FOLDER = "text"
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "token")
_ROLES = {"pad": "pad", "eos": "eos", "sep": "sep", "cls": "ENC", "mask": "MASK", "unk": "unk"}


class CommandTokenizer(LayeredTokenizer):
    """Made by `with_command_tokens`. `commands` and `types` are `TokenTable`s; `vocab_size` counts text ids.

    `tokenizers` cannot hold this layout: it allows no shared id, and no second id for a token of the text vocabulary.
    """

    def __init__(self, text_tokenizer: Any, command_tokens: list[Any], **kwargs: Any) -> None:
        self.text_tokenizer = text_tokenizer
        self._num_text_ids = count_ids(text_tokenizer)
        self.commands = TokenTable(map(CommandToken._make, command_tokens))
        self.types = TokenTable(TYPE_TOKENS)
        self._added_tokens_decoder = {
            id: _added_token(self.commands.by_id.get(id) or CommandToken("", f"<|unused{id}|>"))
            for id in range(self._num_text_ids, max(self.commands.by_id) + 1)
        }
        text_specials = [token.content for token in text_tokenizer.added_tokens_decoder.values() if token.special]
        named = {f"{role}_token": self.commands.by_name[name].token for role, name in _ROLES.items()}
        tokens = [*self.commands.by_token, *map(str, self._added_tokens_decoder.values()), *text_specials]
        others = [token for token in dict.fromkeys(tokens) if token not in named.values()]
        self._hidden = {command.token: command.id for command, _ in self.commands.collisions}
        # The text tokenizer finds its own special tokens, if it is set to.
        self._never_added = self._hidden.keys() | (set(text_specials) - self.commands.by_token.keys())
        defaults = {**named, "extra_special_tokens": others}
        super().__init__(command_tokens=list(map(list, self.commands)), **(defaults | kwargs))

    @property
    def vocab_size(self) -> int:
        return self._num_text_ids

    @property
    def added_tokens_encoder(self) -> dict[str, int]:
        return dict(self._added_tokens_encoder)

    def _add_tokens(self, new_tokens: Any, special_tokens: bool = False) -> int:
        # A token whose id decodes as another has no place in the id-to-token table that the base class keeps.
        self._added_tokens_encoder.update(self._hidden)
        return super()._add_tokens(
            [token for token in new_tokens if str(token) not in self._never_added], special_tokens
        )

    def _tokens_to_find(self) -> list[tuple[int, AddedToken]]:
        hidden = [(command.id, _added_token(command)) for command, _ in self.commands.collisions]
        return super()._tokens_to_find() + hidden

    def _text_vocab(self) -> dict[str, int]:
        return self.text_tokenizer.get_vocab()

    def _encode_texts(self, texts: list[str], with_offsets: bool, split_special_tokens: bool) -> list[IdsAndSpans]:
        encoded = self.text_tokenizer(
            texts,
            add_special_tokens=False,
            return_attention_mask=False,
            return_token_type_ids=False,
            return_offsets_mapping=with_offsets,
            split_special_tokens=split_special_tokens or self.text_tokenizer.split_special_tokens,
            verbose=False,
        )
        if not with_offsets:
            return [(ids, []) for ids in encoded["input_ids"]]
        if "offset_mapping" not in encoded:
            raise InputError(f"the text tokenizer, a {type(self.text_tokenizer).__name__}, gives no offsets")
        return list(zip(encoded["input_ids"], encoded["offset_mapping"], strict=True))

    def _decode_text(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.text_tokenizer.decode(ids, skip_special_tokens, clean_up_tokenization_spaces=False)

    def _convert_token_to_id(self, token: str) -> int:
        id = self.text_tokenizer.convert_tokens_to_ids(token)
        known = id is not None and self._convert_id_to_token(id) == token
        return id if known else self.commands.by_name["unk"].id

    def _convert_id_to_token(self, index: int) -> str:
        return self.text_tokenizer.convert_ids_to_tokens(index)

    def save_vocabulary(self, save_directory: str, filename_prefix: str | None = None) -> tuple[str, ...]:
        return self.text_tokenizer.save_pretrained(Path(save_directory, _TEXT_FOLDER), save_jinja_files=False)

    @classmethod
    def from_pretrained(cls, name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> CommandTokenizer:
        where = {key: kwargs[key] for key in _HUB_OPTIONS if key in kwargs}
        where["subfolder"] = str(PurePosixPath(kwargs.get("subfolder") or "", _TEXT_FOLDER))
        config = cached_file(name_or_path, "tokenizer_config.json", **where)
        name = str(read_json_object(Path(config)).get("tokenizer_class"))
        if (text_class := stock_class(name)) is None:
            raise StoreError(f"{config} names the class {name}, which is no tokenizer of transformers or recwiz_tok")
        text_tokenizer = text_class.from_pretrained(name_or_path, **where)
        return super().from_pretrained(name_or_path, *args, text_tokenizer=text_tokenizer, **kwargs)


def count_ids(tokenizer: Any) -> int:
    """One more than the largest id, which `len` is not when a vocabulary has gaps."""
    return max(len(tokenizer), max(tokenizer.get_vocab().values()) + 1)


def _added_token(command: CommandToken) -> AddedToken:
    return AddedToken(command.token, lstrip=command.lstrip, special=True, normalized=False)
