"""Scratch folders that a later run clears away if their own run was killed."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SUFFIX = ".partial"
# The lock is held while the folder is in use. The mark is made once it is held.
_LOCK, _MARK = ".lock", ".locked"


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A new folder, which is removed afterwards. So are earlier ones with this prefix that nothing is using."""
    from filelock import FileLock

    for mark in parent.glob(f"{glob.escape(prefix)}*{_SUFFIX}/{_MARK}"):
        # A lock that is held raises an OSError too.
        with suppress(OSError):
            with FileLock(mark.with_name(_LOCK), blocking=False):
                pass
            shutil.rmtree(mark.parent)
    folder = Path(tempfile.mkdtemp(_SUFFIX, prefix, parent))
    try:
        with FileLock(folder / _LOCK):
            (folder / _MARK).touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
