"""Writes that appear whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recwiz_tok.errors import RecwizError, StoreError


@contextmanager
def writing(target: str | os.PathLike[str]) -> Iterator[None]:
    """Report a full disk or a refused write as one clear error."""
    try:
        yield
    except OSError as error:
        if isinstance(error, RecwizError):
            raise
        raise StoreError(f"cannot write {target}: {error.strerror or error}") from error


@contextmanager
def staged(target: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path to make a file or folder at. It becomes `target` on success and is removed otherwise.

    It replaces a file or an empty folder, never a folder with something in it.
    """
    target = Path(target).resolve()
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            for path in [scratch, *scratch.rglob("*")]:
                if path.is_file():
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
            os.replace(scratch, target)
        finally:
            remove(scratch)


def write_bytes(target: str | os.PathLike[str], content: bytes) -> None:
    with staged(target) as scratch:
        scratch.write_bytes(content)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
