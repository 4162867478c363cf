"""Training a SentencePiece model, in one process or once for a whole distributed launch."""

import hashlib
import io
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files.remote import locate
from recwiz_tok.vocab.ranks import Mailbox, current_rank, wait_for
from recwiz_tok.vocab.sources import MAX_TOKEN_ID, texts_of
from recwiz_tok.vocab.spm_files import parse_model, publish_model, read_model
from recwiz_tok.vocab.spm_sentences import leading_sentences

MODEL_TYPES = ("unigram", "bpe", "char", "word")
_OWN_OPTIONS = {"input", "input_format", "sentence_iterator", "model_prefix", "model_writer", "max_sentence_length"}
_ID_OPTIONS = {"unk_id", "bos_id", "eos_id", "pad_id"}


def train_sentencepiece(
    dataset: Any,
    *,
    vocab_size: int,
    model_path: str | os.PathLike[str],
    maxchars: int = 10_000_000,
    model_type: str = "unigram",
    character_coverage: float = 1.0,
    data_keys: Sequence[str] = ("text",),
    user_defined_symbols: Sequence[str] = (),
    control_symbols: Sequence[str] = (),
    byte_fallback: bool = False,
    timeout: float = 3600,
    **trainer_options: Any,
) -> str:
    """Train on the first `maxchars` characters of `dataset`, publish the model at `model_path` and return that.

    `dataset` is a `Corpus`, or an iterable of strings or of records with text under `data_keys`. `model_path` may
    be an fsspec URL. In a distributed launch rank 0 trains, and the others wait up to `timeout` seconds for it.
    `trainer_options` go to SentencePiece's trainer.
    """
    if model_type not in MODEL_TYPES:
        raise InputError(f"model_type must be one of {', '.join(MODEL_TYPES)}, not {model_type!r}")
    if not 0 < vocab_size <= MAX_TOKEN_ID:
        raise InputError(f"vocab_size must be from 1 to {MAX_TOKEN_ID:,}")
    if not (maxchars > 0 and timeout > 0):
        raise InputError("maxchars and timeout must be positive")
    if taken := _OWN_OPTIONS & trainer_options.keys():
        raise InputError(f"train_sentencepiece sets {min(taken)} itself")
    _check_symbols(user_defined_symbols, control_symbols)
    options = {
        "vocab_size": vocab_size,
        "model_type": model_type,
        "character_coverage": character_coverage,
        "user_defined_symbols": list(user_defined_symbols),
        "control_symbols": list(control_symbols),
        "byte_fallback": byte_fallback,
        "minloglevel": 2,
        # SentencePiece has no pad piece by default, and batches need one.
        **({} if _ID_OPTIONS & trainer_options.keys() else {"pad_id": 3}),
        **trainer_options,
    }
    location, texts = os.fspath(model_path), texts_of(dataset, data_keys)
    deadline = time.monotonic() + timeout
    mailbox = Mailbox.open(_fingerprint([location.encode()], options), timeout)

    if current_rank() != 0:
        late = f"rank 0 published no model for these inputs at {location} within {timeout:g} s; every rank must see it"
        if mailbox is None:
            outcome = {"stamp": _fingerprint(leading_sentences(texts, int(maxchars)), options)}
        else:
            outcome = wait_for(mailbox.peek, deadline, late)
        if "error" in outcome:
            raise StoreError(f"rank 0 could not train {location}: {outcome['error']}")
        wait_for(lambda: _has_stamp(location, outcome["stamp"]), deadline, late)
        return location

    try:
        stamp = _train_and_publish(leading_sentences(texts, int(maxchars)), options, location)
    except BaseException as error:
        if mailbox:
            mailbox.send(error=f"{type(error).__name__}: {error}")
        raise
    if mailbox:
        mailbox.send(stamp=stamp)
    return location


def _check_symbols(*groups: Sequence[str]) -> None:
    for group in groups:
        if isinstance(group, str):
            raise InputError(f"symbols are given as a list, such as [{group!r}]")
    for symbol, times in Counter(symbol for group in groups for symbol in group).items():
        if not symbol or " " in symbol:
            raise InputError(f"the symbol {symbol!r} could never match; SentencePiece writes a space as \u2581")
        if times > 1:
            raise InputError(f"the symbol {symbol!r} is given twice")


def _fingerprint(sentences: list[bytes], options: dict[str, Any]) -> str:
    # An object's repr holds its address, which differs between ranks.
    plain = sorted(item for item in options.items() if isinstance(item[1], str | int | float | list))
    # No UTF-8 text holds the byte FF.
    return "sha256:" + hashlib.sha256(b"\xff".join([repr(plain).encode(), *sentences])).hexdigest()


def _has_stamp(location: str, stamp: str) -> bool:
    if system := locate(location)[0]:
        system.invalidate_cache()
    try:
        return list(read_model(location).trainer_spec.input) == [stamp]
    except InputError:
        return False


def _train_and_publish(sentences: list[bytes], options: dict[str, Any], location: str) -> str:
    from sentencepiece import SentencePieceTrainer

    system, path = locate(location)
    if (system or os.path).isdir(path):
        raise InputError(f"{location} is a folder; model_path names the file to write")
    written = io.BytesIO()
    try:
        SentencePieceTrainer.Train(sentence_iterator=iter(sentences), model_writer=written, **options)
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(_explain(str(error), options["vocab_size"])) from error
    model = parse_model(written.getvalue())
    # The model names its own inputs, so one rename publishes both and no second file can fall out of step.
    stamp = _fingerprint(sentences, options)
    model.trainer_spec.input[:] = [stamp]
    publish_model(location, model)
    return stamp


def _explain(message: str, vocab_size: int) -> str:
    if most := re.search(r"set it to a value <= (\d+)", message):
        return f"vocab_size={vocab_size} is too large for this text; the most it can fill is {most[1]}"
    if least := re.search(r"smaller than required_chars\. \d+ vs (\d+)", message):
        return f"vocab_size={vocab_size} is too small; the characters and symbols alone need {least[1]}"
    if "insert_id(" in message:
        return f"the ids of unk, bos, eos and pad must differ, and lie below vocab_size={vocab_size}"
    return f"SentencePiece refused to train: {' '.join(message.split())}"
