"""A SentencePiece model's bytes, at a local path or an fsspec URL."""

import posixpath
import secrets
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.files.atomic import write_bytes, writing
from recwiz_tok.files.remote import locate
from recwiz_tok.vocab.sources import check_size, read_whole

# The types of piece and of model in sentencepiece_model.proto.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
UNIGRAM, BPE = 1, 2


def parse_model(content: bytes) -> Any:
    return import_module("sentencepiece.sentencepiece_model_pb2").ModelProto.FromString(content)


def read_model(location: str) -> Any:
    """The model as a `ModelProto`."""
    from google.protobuf.message import DecodeError

    system, path = locate(location)
    try:
        if system:
            check_size(location, system.size(path))
        model = parse_model(system.cat_file(path) if system else read_whole(Path(path)))
    except OSError as error:
        raise InputError(f"cannot read {location}: {error.strerror or type(error).__name__}") from error
    except DecodeError as error:
        raise InputError(f"{location} is not a SentencePiece model, or is cut short") from error
    if not model.pieces:
        raise InputError(f"{location} is not a SentencePiece model: it has no pieces")
    return model


def publish_model(location: str, model: Any) -> None:
    """Readers see the old model or the whole new one."""
    system, path = locate(location)
    if system is None:
        write_bytes(path, model.SerializeToString())
        return
    # Not named after the model: fsspec would read brackets in that name as a pattern.
    scratch = posixpath.join(posixpath.dirname(path), f".{secrets.token_hex(8)}.partial")
    with writing(location):
        try:
            system.pipe_file(scratch, model.SerializeToString())
            system.mv(scratch, path)
        finally:
            with suppress(FileNotFoundError):
                system.rm_file(scratch)
