"""A transformers tokenizer that runs SentencePiece itself."""

from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken

from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files.atomic import write_bytes
from recwiz_tok.vocab.layered import CharSpan, IdsAndSpans, LayeredTokenizer
from recwiz_tok.vocab.spm_files import USER_DEFINED, read_model

# Not "tokenizer.model", which transformers would convert by itself.
_MODEL_FILE = "pieces.spm"
# Below this, starting SentencePiece's threads costs more than they save.
_THREADED_BATCH = 64


class SentencePieceTokenizer(LayeredTokenizer):
    """Made by `from_sentencepiece`. `sp_model` is the `SentencePieceProcessor`."""

    vocab_files_names = {"pieces_file": _MODEL_FILE}  # noqa: RUF012

    def __init__(self, pieces_file: str | None = None, *, model_proto: Any = None, **kwargs: Any) -> None:
        if model_proto is None:
            if pieces_file is None:
                raise StoreError(f"{kwargs.get('name_or_path')} has no {_MODEL_FILE}")
            model_proto = read_model(pieces_file)
        self.sp_model: Any = SentencePieceProcessor(model_proto=model_proto.SerializeToString())
        self._user_symbols = {piece.piece for piece in model_proto.pieces if piece.type == USER_DEFINED}
        self._byte_fallback = model_proto.trainer_spec.byte_fallback
        super().__init__(**kwargs)

    @property
    def vocab_size(self) -> int:
        return self.sp_model.GetPieceSize()

    def _text_vocab(self) -> dict[str, int]:
        return {piece: id for id, piece in enumerate(self.sp_model.IdToPiece(list(range(self.vocab_size))))}

    def _tokens_to_find(self) -> list[tuple[int, AddedToken]]:
        # Cutting the text at a user-defined symbol would put a word mark after it. SentencePiece finds those.
        return [item for item in super()._tokens_to_find() if item[1].content not in self._user_symbols]

    def _encode_texts(self, texts: list[str], with_offsets: bool, split_special_tokens: bool) -> list[IdsAndSpans]:
        form = "offset_mapping" if with_offsets else int
        try:
            if len(texts) < _THREADED_BATCH:
                rows = [self.sp_model.Encode(text, return_type=form) for text in texts]
            else:
                rows = self.sp_model.Encode(texts, return_type=form)
        except (TypeError, RuntimeError, UnicodeError) as error:
            raise InputError("SentencePiece cannot encode this text; it may hold a lone surrogate") from error
        if with_offsets:
            return [(row["ids"], self._spread_over_bytes(row["ids"], row["offsets"])) for row in rows]
        return [(ids, []) for ids in rows]

    def _spread_over_bytes(self, ids: list[int], spans: list[CharSpan]) -> list[CharSpan]:
        """SentencePiece gives a character's span to its last byte alone; `tokenizers` gives it to each."""
        if self._byte_fallback:
            for index in reversed(range(len(ids) - 1)):
                if spans[index][0] == spans[index][1] and self.sp_model.IsByte(ids[index]):
                    spans[index] = spans[index + 1]
        return spans

    def _decode_text(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.sp_model.DecodeIds(ids)

    def _convert_token_to_id(self, token: str) -> int:
        return self.sp_model.PieceToId(token)

    def _convert_id_to_token(self, index: int) -> str:
        return self.sp_model.IdToPiece(index)

    def save_vocabulary(self, save_directory: str, filename_prefix: str | None = None) -> tuple[str, ...]:
        path = Path(save_directory, f"{filename_prefix}-{_MODEL_FILE}" if filename_prefix else _MODEL_FILE)
        write_bytes(path, self.sp_model.serialized_model_proto())
        return (str(path),)
