"""Taking turns at a remote folder, which has no locks.

A run writes a claim and then lists the folder. It goes ahead only if it sees no other claim, so of two runs that claim
at once, at least one sees the other and steps back.
"""

import posixpath
import random
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from recwiz_tok.errors import StoreError

CLAIM = re.compile(r"\.claim-[0-9a-f]+")
# A claim that has not been renewed for this long belongs to a run that was killed.
_ABANDONED_SECONDS = 30.0


@contextmanager
def claimed(files: Any, folder: str) -> Iterator[Callable[[], None]]:
    """Wait to be the only holder of a folder on an fsspec file system. Call what this gives before each change."""
    own, renewed = f"{folder}/.claim-{secrets.token_hex(8)}", 0.0

    def write() -> None:
        nonlocal renewed
        renewed = time.monotonic()
        files.pipe_file(own, secrets.token_bytes(8))

    def renew() -> None:
        if time.monotonic() - renewed > _ABANDONED_SECONDS / 6:
            if own not in _claims(files, folder):
                raise StoreError(f"another run took over {folder} while this one was held up; run this one again")
            write()

    files.makedirs(folder, exist_ok=True)
    try:
        while True:
            _wait_for_others(files, folder)
            write()
            if _claims(files, folder) == [own]:
                break
            _withdraw(files, own)
            _pause()
        yield renew
    finally:
        _withdraw(files, own)


def _claims(files: Any, folder: str) -> list[str]:
    files.invalidate_cache()
    try:
        names = map(posixpath.basename, files.ls(folder, detail=False))
    except FileNotFoundError:
        return []
    return [f"{folder}/{name}" for name in names if CLAIM.fullmatch(name)]


def _wait_for_others(files: Any, folder: str) -> None:
    """Machines' clocks differ, so a claim's age is the time for which this run has seen it unchanged."""
    first_seen: dict[tuple[str, bytes], float] = {}
    while claims := _claims(files, folder):
        for claim in claims:
            with suppress(FileNotFoundError):
                since = first_seen.setdefault((claim, files.cat_file(claim)), time.monotonic())
                if time.monotonic() - since > _ABANDONED_SECONDS:
                    _withdraw(files, claim)
        _pause()


def _withdraw(files: Any, claim: str) -> None:
    with suppress(FileNotFoundError):
        files.rm_file(claim)


def _pause() -> None:
    # Runs that share a seed must not keep in step.
    time.sleep(random.SystemRandom().uniform(0.05, 0.5))
