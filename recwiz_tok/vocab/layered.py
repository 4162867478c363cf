"""A transformers tokenizer made of added tokens over a text encoder that `tokenizers` cannot stand in for."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from tokenizers import AddedToken
from transformers.tokenization_python import PythonBackend
from transformers.tokenization_utils_base import BatchEncoding
from transformers.utils import PaddingStrategy

from recwiz_tok.compat.transformers import SUFFICIENT_FILES
from recwiz_tok.encoding.call_inputs import samples_of
from recwiz_tok.encoding.token_scan import TokenScanner
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files.atomic import write_bytes
from recwiz_tok.vocab.overflow import windows

CharSpan = tuple[int, int]
# Ids, and their character spans if those were asked for.
IdsAndSpans = tuple[list[int], list[CharSpan]]

_STUB = "tokenization_recwiz_vocab"
_WORD, _SPACES = re.compile(r"\w"), re.compile(r"\s*")


class LayeredTokenizer(PythonBackend):
    """Encodes whole batches at once and gives offsets, which `PythonBackend` does not. It adds no frame.

    A subclass supplies `vocab_size`, `_text_vocab`, `_encode_texts`, `_decode_text` and `_convert_id_to_token`.
    """

    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    def __init__(self, **kwargs: Any) -> None:
        self._finders: dict[bool, _AddedTokenFinder] = {}
        self._auto_map = {"AutoTokenizer": [f"{_STUB}.{type(self).__name__}", None]}
        super().__init__(**kwargs)

    def _text_vocab(self) -> dict[str, int]:
        raise NotImplementedError

    def _encode_texts(self, texts: list[str], with_offsets: bool, split_special_tokens: bool) -> list[IdsAndSpans]:
        raise NotImplementedError

    def _decode_text(self, ids: list[int], skip_special_tokens: bool) -> str:
        raise NotImplementedError

    def _tokens_to_find(self) -> list[tuple[int, AddedToken]]:
        return list(self._added_tokens_decoder.items())

    def get_vocab(self) -> dict[str, int]:
        return self._text_vocab() | self._added_tokens_encoder

    def _update_total_vocab_size(self) -> None:
        # Counting names would come out short where two ids have one name.
        self.total_vocab_size = max(self.vocab_size, max(self._added_tokens_decoder, default=-1) + 1)

    def _add_tokens(self, new_tokens: Sequence[str | AddedToken], special_tokens: bool = False) -> int:
        before = size = len(self)
        known, listed = self.get_vocab() if new_tokens else {}, set(self.all_special_tokens)
        for token in filter(str, new_tokens):
            content = str(token)
            special = special_tokens or content in listed or getattr(token, "special", False)
            if content not in known:
                known[content], size = size, size + 1
            settings = self._added_tokens_decoder.get(known[content], token) if isinstance(token, str) else token
            flags = {flag: getattr(settings, flag, False) is True for flag in ("lstrip", "rstrip", "single_word")}
            self._added_tokens_decoder[known[content]] = AddedToken(content, special=special, normalized=False, **flags)
            self._added_tokens_encoder[content] = known[content]
        self._finders = {}
        self._update_total_vocab_size()
        return size - before

    def _encode_rows(self, texts: list[str], with_offsets: bool, split_special_tokens: bool) -> list[IdsAndSpans]:
        """Added tokens are found first; all the text between them goes to the encoder in one call."""
        if split_special_tokens not in self._finders:
            tokens = (item for item in self._tokens_to_find() if not (split_special_tokens and item[1].special))
            self._finders[split_special_tokens] = _AddedTokenFinder(tokens)
        found = [list(self._finders[split_special_tokens].find(text)) for text in texts]
        between = []
        for text, tokens_in_text in zip(texts, found, strict=True):
            done = 0
            for start, end, _ in tokens_in_text:
                between.append(text[done:start])
                done = end
            between.append(text[done:])
        encoded = iter(self._encode_texts(between, with_offsets, split_special_tokens) if between else [])
        rows = []
        for tokens_in_text in found:
            ids, spans = next(encoded)
            for start, end, id in tokens_in_text:
                next_ids, next_spans = next(encoded)
                ids += [id, *next_ids]
                if with_offsets:
                    spans += [(start, end), *((end + left, end + right) for left, right in next_spans)]
            rows.append((ids, spans))
        return rows

    def _encode_plus(
        self,
        text: Any,
        text_pair: Any = None,
        *,
        padding_strategy: Any = PaddingStrategy.DO_NOT_PAD,
        truncation_strategy: Any = "do_not_truncate",
        max_length: int | None = None,
        stride: int = 0,
        is_split_into_words: bool = False,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_tensors: str | None = None,
        return_token_type_ids: bool | None = None,
        return_attention_mask: bool | None = None,
        return_overflowing_tokens: bool = False,
        return_special_tokens_mask: bool = False,
        return_offsets_mapping: bool = False,
        return_length: bool = False,
        split_special_tokens: bool | None = None,
        **kwargs: Any,
    ) -> BatchEncoding:
        if kwargs.get("sanitize_control_tokens"):
            raise InputError(f"{type(self).__name__} has no sanitize_control_tokens; use split_special_tokens")
        samples, batched = samples_of(text, text_pair, words=is_split_into_words)
        split = self.split_special_tokens if split_special_tokens is None else split_special_tokens
        sequences = list(chain.from_iterable(samples))
        if is_split_into_words:
            words = iter(self._encode_rows(list(chain.from_iterable(sequences)), return_offsets_mapping, split))
            encoded: Iterator[IdsAndSpans] = (_joined([next(words) for _ in sequence]) for sequence in sequences)
        else:
            encoded = iter(self._encode_rows(sequences, return_offsets_mapping, split))

        rows: list[list[IdsAndSpans]] = []
        owners: list[int] = []
        limit = None if truncation_strategy == "do_not_truncate" else max_length
        for index, sample in enumerate(samples):
            parts = [next(encoded) for _ in sample]
            lengths = [len(ids) for ids, _ in parts]
            if limit is None or sum(lengths) <= limit:
                rows.append(parts)
            else:
                side = self.truncation_side
                for cuts in windows(lengths, limit, truncation_strategy, side, stride, return_overflowing_tokens):
                    rows.append([(ids[cut], spans[cut]) for (ids, spans), cut in zip(parts, cuts, strict=True)])
            owners += [index] * (len(rows) - len(owners))

        joined = list(map(_joined, rows))
        columns: dict[str, Any] = {"input_ids": [ids for ids, _ in joined]}
        if return_token_type_ids or (return_token_type_ids is None and "token_type_ids" in self.model_input_names):
            columns["token_type_ids"] = [[n for n, (ids, _) in enumerate(parts) for _ in ids] for parts in rows]
        if return_attention_mask or (return_attention_mask is None and "attention_mask" in self.model_input_names):
            columns["attention_mask"] = [[1] * len(ids) for ids, _ in joined]
        if return_special_tokens_mask:
            columns["special_tokens_mask"] = [[0] * len(ids) for ids, _ in joined]
        if return_offsets_mapping:
            columns["offset_mapping"] = [spans for _, spans in joined]
        if padding_strategy != PaddingStrategy.DO_NOT_PAD:
            width = max_length if padding_strategy == PaddingStrategy.MAX_LENGTH else None
            self._pad_columns(columns, width, pad_to_multiple_of or 1, padding_side or self.padding_side)
        if return_length:
            columns["length"] = list(map(len, columns["input_ids"]))
        if return_overflowing_tokens:
            columns["overflow_to_sample_mapping"] = owners
        elif not batched and return_tensors is None:
            columns = {key: rows if key == "length" else rows[0] for key, rows in columns.items()}
        return BatchEncoding(columns, tensor_type=return_tensors)

    def _pad_columns(self, columns: dict[str, Any], width: int | None, multiple: int, side: str) -> None:
        if width is None:
            width = max(map(len, columns["input_ids"]), default=0)
        width += -width % multiple
        fills = {"input_ids": self.pad_token_id, "special_tokens_mask": 1, "offset_mapping": (0, 0)}
        for key, rows in columns.items():
            for row in rows:
                at = 0 if side == "left" else len(row)
                row[at:at] = [fills.get(key, 0)] * (width - len(row))

    def tokenize(self, text: str, **kwargs: Any) -> list[str]:
        return self.convert_ids_to_tokens(self._encode_plus(text, **kwargs)["input_ids"])

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self._decode(self.convert_tokens_to_ids(tokens))

    def _decode(
        self,
        token_ids: int | list[int],
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **kwargs: Any,
    ) -> str:
        ids, added = [token_ids] if isinstance(token_ids, int) else token_ids, self._added_tokens_decoder
        if ids and not 0 <= min(ids) <= max(ids) < len(self):
            raise InputError(f"ids run from 0 to {len(self) - 1}, but these run from {min(ids)} to {max(ids)}")
        if skip_special_tokens:
            ids = [id for id in ids if not (id in added and added[id].special)]
        text, anchor = "", None
        for is_added, run in groupby(ids, added.__contains__):
            if is_added:
                text += "".join(added[id].content for id in run)
            elif not text:
                text = self._decode_text(list(run), skip_special_tokens)
            else:
                # A decoder drops the space before its first word, so a later run is decoded behind another word.
                anchor = anchor or self._encode_texts(["a"], False, False)[0][0]
                skipped = len(self._decode_text(anchor, skip_special_tokens))
                text += self._decode_text([*anchor, *run], skip_special_tokens)[skipped:]
        if clean_up_tokenization_spaces is None:
            clean_up_tokenization_spaces = self.clean_up_tokenization_spaces
        return self.clean_up_tokenization(text) if clean_up_tokenization_spaces else text

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoTokenizer") -> None:
        """Does nothing: the base method makes later saves copy this module and overwrite `auto_map`."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> tuple[str, ...]:
        folder = Path(save_directory)
        for name in SUFFICIENT_FILES:
            if (folder / name).exists():
                raise StoreError(f"{folder / name} would load in place of this tokenizer; remove it or save elsewhere")
        if folder.is_file():
            raise StoreError(f"{folder} is a file, and a tokenizer is saved as a folder")
        return super().save_pretrained(save_directory, *args, **kwargs)

    def _save_pretrained(
        self, save_directory: str, file_names: tuple[str, ...], filename_prefix: str | None = None, **kwargs: Any
    ) -> tuple[str, ...]:
        stub = Path(save_directory, f"{_STUB}.py")
        write_bytes(stub, f"from {type(self).__module__} import {type(self).__name__}  # noqa: F401\n".encode())
        return (*file_names, *self.save_vocabulary(save_directory, filename_prefix), str(stub))


class _AddedTokenFinder:
    def __init__(self, tokens: Iterable[tuple[int, AddedToken]]) -> None:
        self._tokens = {token.content: (id, token) for id, token in tokens}
        self._scanner = TokenScanner(self._tokens)

    def find(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, end and id of each token, with the spaces that it strips."""
        done = 0
        for start, content in self._scanner.scan(text):
            (id, token), end = self._tokens[content], start + len(content)
            if start < done or (token.single_word and _WORD.search(text[start - 1 : start] + text[end : end + 1])):
                continue
            if token.lstrip:
                start = done + len(text[done:start].rstrip())
            done = spaces.end() if token.rstrip and (spaces := _SPACES.match(text, end)) else end
            yield start, done, id


def _joined(parts: list[IdsAndSpans]) -> IdsAndSpans:
    if len(parts) == 1:
        return parts[0]
    return [id for ids, _ in parts for id in ids], [span for _, spans in parts for span in spans]
