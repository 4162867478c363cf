"""A text file, plain or gzipped, as bounded runs of UTF-8 lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.files import limits

_PIECE_BYTES = 2**16


class Chunk(NamedTuple):
    """Whole lines, the number of the first, and the share of the file that has been read."""

    data: bytes
    line: int
    done: float


@contextmanager
def reading(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, and report a missing, unreadable or badly compressed one as bad input."""
    try:
        if path.exists() and not path.is_file():
            # A pipe would lose the part that is read to recognise the format.
            raise InputError(f"{path} is not a regular file")
        with path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def check_growth(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(limits.MAX_RECORD_BYTES, packed * limits.MAX_COMPRESSION_RATIO):
        raise InputError(
            f"{path} unpacks to over {limits.MAX_COMPRESSION_RATIO} times its size, which is the limit; "
            "if you trust it, save it uncompressed"
        )


def check_document_size(path: Path, size: int) -> None:
    if size > limits.MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path} must be held whole, and is over the limit of {limits.MAX_DOCUMENT_BYTES:,} bytes; "
            "save it as JSON lines or CSV, or split it"
        )


def record_too_long() -> str:
    return f"the record is over the limit of {limits.MAX_RECORD_BYTES:,} bytes"


def wrong_encoding(encoding: str = "UTF-8") -> str:
    return f"the text is not {encoding}; name its encoding with --encoding (encoding=), such as cp1252 or utf-16"


def count_line_ends(data: bytes) -> int:
    feeds = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return feeds + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InputError(f"{encoding!r} is not a text encoding; try utf-8, cp1252 or utf-16") from None


def _pieces(path: Path, encoding: str, size: int) -> Iterator[tuple[bytes, float]]:
    """UTF-8 bytes with no byte-order mark. A UTF-8 file passes unchecked: whoever decodes it knows the line."""
    decoder = None if _codec(encoding).startswith("utf-8") else codecs.getincrementaldecoder(encoding)()
    with reading(path) as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        file_size, total = max(path.stat().st_size, 1), 0
        try:
            while piece := stream.read(max(size, 4)):
                first, total = not total, total + len(piece)
                check_growth(path, file.tell(), total)
                if decoder:
                    piece = decoder.decode(piece).encode()
                yield piece.removeprefix(codecs.BOM_UTF8) if first else piece, min(file.tell() / file_size, 1)
            if decoder:
                yield decoder.decode(b"", final=True).encode(), 1
        except UnicodeError:
            raise InputError(f"{path}: {wrong_encoding(encoding)}") from None


def iter_chunks(path: Path, encoding: str, size: int = _PIECE_BYTES) -> Iterator[Chunk]:
    """The file in runs of about `size` bytes, cut at line ends."""
    held: list[bytes | memoryview] = []
    held_bytes, line = 0, 1
    for piece, done in _pieces(path, encoding, min(size, limits.MAX_RECORD_BYTES)):
        # A last "\r" may be half of "\r\n".
        if cut := piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1:
            data = b"".join([*held, memoryview(piece)[:cut]])
            yield Chunk(data, line, done)
            held, held_bytes, line = [], 0, line + count_line_ends(data)
        held.append(piece[cut:])
        held_bytes += len(piece) - cut
        if held_bytes > limits.MAX_RECORD_BYTES:
            raise InputError(f"{path}, line {line}: {record_too_long()}")
    if held_bytes:
        yield Chunk(b"".join(held), line, 1)


def decode(data: bytes, path: Path, line: int = 1) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}, line {line + count_line_ends(data[: error.start])}: {wrong_encoding()}") from None


class Lines:
    """A file's lines with their ends. `done` is the share of the file read so far."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding, self.done = path, encoding, 0.0

    def __iter__(self) -> Iterator[str]:
        for data, line, self.done in iter_chunks(self.path, self.encoding):  # noqa: B020
            yield from io.StringIO(decode(data, self.path, line), newline="")


def read_head(path: Path, encoding: str) -> bytes:
    """The start of a file, to recognise it by: past the end of its first line, if that is within the record limit."""
    head = bytearray()
    ended = False
    for piece, _ in _pieces(path, encoding, _PIECE_BYTES):
        head += piece
        if (ended and piece.strip()) or len(head) > limits.MAX_RECORD_BYTES:
            break
        ended = ended or (bool(piece.strip()) and (b"\n" in piece or b"\r" in piece))
    if b"\0" in head[:4] or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path}: {wrong_encoding()}")
    return bytes(head)


def _document_pieces(path: Path, encoding: str) -> Iterator[bytes]:
    total = 0
    for piece, _ in _pieces(path, encoding, 2**20):
        check_document_size(path, max(path.stat().st_size, total := total + len(piece)))
        yield piece


def read_document(path: Path, encoding: str) -> bytes:
    """A whole file as UTF-8 bytes."""
    return b"".join(_document_pieces(path, encoding))


def check_can_be_held(path: Path) -> None:
    """For a file that is read as a stream but ends up in memory whole."""
    for _ in _document_pieces(path, "utf-8"):
        pass


def suffix_of(path: Path) -> str:
    """The lower-case suffix, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
