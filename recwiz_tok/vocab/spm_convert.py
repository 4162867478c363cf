"""A SentencePiece model as a transformers tokenizer."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from recwiz_tok.errors import InputError
from recwiz_tok.vocab.spm_files import BPE, CONTROL, UNIGRAM, UNKNOWN, UNUSED, USER_DEFINED, read_model

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def from_sentencepiece(
    path: str | os.PathLike[str], *, match_control_symbols: bool = False, fast: bool = False
) -> PreTrainedTokenizerBase:
    """A tokenizer with the ids of the SentencePiece model at `path`, a file or an fsspec URL, and with offsets.

    As in SentencePiece, a control symbol such as `</s>` in text stays text, unless `match_control_symbols` is set.
    The result runs SentencePiece itself. `fast=True` gives a plain `TokenizersBackend`, which may order tied
    unigram pieces differently and composes accents more eagerly; it refuses a model that it would get wrong.
    """
    from sentencepiece import SentencePieceProcessor
    from transformers import TokenizersBackend

    from recwiz_tok.vocab.sentencepiece_tokenizer import SentencePieceTokenizer

    model = read_model(os.fspath(path))
    try:
        SentencePieceProcessor(model_proto=model.SerializeToString())
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"{path} is not a usable SentencePiece model: {error}") from error
    settings = {
        **_special_tokens(model),
        "split_special_tokens": not match_control_symbols,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    if not fast:
        return SentencePieceTokenizer(model_proto=model, **settings)
    if fault := _fast_form_fault(model):
        raise InputError(f"{path} has no faithful fast form, since {fault}; convert it without `fast`")
    return TokenizersBackend(tokenizer_object=_fast_backend(model), **settings)


def _pieces(model: Any, *types: int) -> list[str]:
    return [piece.piece for piece in model.pieces if piece.type in types]


def _special_tokens(model: Any) -> dict[str, Any]:
    spec, controls = model.trainer_spec, _pieces(model, CONTROL)
    roles = {"bos": spec.bos_piece, "eos": spec.eos_piece, "pad": spec.pad_piece, "cls": "<bos>", "sep": "<sep>"}
    named = {f"{role}_token": piece for role, piece in roles.items() if piece in controls}
    others = [piece for piece in controls if piece not in named.values()]
    return {**named, "unk_token": _pieces(model, UNKNOWN)[0], "extra_special_tokens": others}


def _fast_form_fault(model: Any) -> str | None:
    spec, rules = model.trainer_spec, model.normalizer_spec
    if spec.model_type not in (UNIGRAM, BPE):
        return "it is a word or character model"
    if spec.treat_whitespace_as_suffix:
        return "it puts the word mark after a word"
    if not rules.escape_whitespaces or model.denormalizer_spec.precompiled_charsmap or _pieces(model, UNUSED):
        return "it has unescaped spaces, a denormaliser or unused pieces"
    if rules.precompiled_charsmap:
        normalize = normalizers.Precompiled(rules.precompiled_charsmap).normalize_str
        for symbol in _pieces(model, USER_DEFINED):
            if normalize(symbol) != symbol:
                return f"normalisation changes its symbol {symbol!r}"
    return None


def _fast_backend(model: Any) -> Tokenizer:
    from transformers.convert_slow_tokenizer import SpmConverter

    scored = [(piece.piece, piece.score) for piece in model.pieces]
    vocab = scored if model.trainer_spec.model_type == UNIGRAM else {piece: id for id, (piece, _) in enumerate(scored)}
    # What `TokenizersBackend.from_pretrained` calls, less its temporary folder and its added tokens.
    backend = SpmConverter.build_tokenizer_from_spm_proto(model, vocab)
    if "nfkc" in model.normalizer_spec.name:
        # The fast normaliser keeps only the first accent of a decomposed letter.
        backend.normalizer = normalizers.Sequence([normalizers.NFC(), *backend.normalizer])
    steps = list(backend.pre_tokenizer or [])
    backend.pre_tokenizer = pre_tokenizers.Sequence([*steps, _cut_reserved_pieces(model)])
    return backend


def _cut_reserved_pieces(model: Any) -> pre_tokenizers.PreTokenizer:
    """Fast models would match "<s>" or "<0x41>" in text like any piece. A cut before the last character stops it."""
    reserved = [piece for piece in _pieces(model, UNKNOWN, CONTROL) if len(piece) > 1]
    ends = [f"{re.escape(piece[-1])}(?<={re.escape(piece)})" for piece in reserved]
    return pre_tokenizers.Split(Regex("|".join([*ends, ">(?<=<0x[0-9A-F]{2}>)"])), "merged_with_next")
