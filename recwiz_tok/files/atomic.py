"""Writes that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recwiz_tok.errors import RecwizError, StoreError
from recwiz_tok.files.scratch import scratch_folder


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
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent, f".{target.name}.") as folder:
            scratch = folder / "new"
            yield scratch
            for path in [scratch, *scratch.rglob("*")]:
                if path.is_file():
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
            os.replace(scratch, target)


def write_bytes(target: str | os.PathLike[str], content: bytes) -> None:
    with staged(target) as scratch:
        scratch.write_bytes(content)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def update_folder(folder: Path, files: dict[str, bytes]) -> None:
    """All of `files` are written, or none. In a folder that exists, they are renamed into place in order."""
    if not folder.exists():
        with staged(folder) as new_folder:
            new_folder.mkdir()
            for name, content in files.items():
                (new_folder / name).write_bytes(content)
        return
    with writing(folder), scratch_folder(folder, ".update.") as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        old.mkdir()
        for name, content in files.items():
            write_bytes(new / name, content)
            if (folder / name).exists():
                shutil.copymode(folder / name, new / name)
                # A link is replaced and its target left alone: in the hub's cache, other revisions share it.
                shutil.copy2(folder / name, old / name, follow_symlinks=False)
        try:
            for name in files:
                os.replace(new / name, folder / name)
        except BaseException:
            for name in files:
                if (new / name).exists():
                    break
                if os.path.lexists(old / name):
                    os.replace(old / name, folder / name)
                else:
                    (folder / name).unlink()
            raise


@contextmanager
def locked(lock_file: Path, target: str | os.PathLike[str], seconds: float) -> Iterator[None]:
    """Be the only writer of `target`, after waiting this long at most. A killed process holds no lock."""
    from filelock import FileLock, Timeout

    with writing(target):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file)
        try:
            lock.acquire(timeout=seconds)
        except Timeout:
            raise StoreError(f"another run is writing {target}; wait for it, or choose another folder") from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


@contextmanager
def replacing_folder(target: str | os.PathLike[str]) -> Iterator[Path]:
    """A hidden folder beside `target`, which takes its place on success. A failed run leaves it for the next."""
    final = Path(target).resolve()
    work, old, lock_file = (final.with_name(f".{final.name}.{suffix}") for suffix in ("partial", "old", "lock"))
    # A short wait covers the workers of a run that was just killed.
    with locked(lock_file, target, seconds=1):
        with writing(target):
            if old.exists() and not final.exists():
                old.rename(final)
            work.mkdir(exist_ok=True)
        yield work
        with writing(target):
            remove(old)
            if final.exists():
                final.rename(old)
            work.rename(final)
            remove(old)
