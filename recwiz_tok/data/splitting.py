"""Dividing a corpus's dialogues into parts, in a way that does not depend on their order."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from recwiz_tok.checks import check_choice
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array


def parts_by_lot(marks: Sequence[bytes], shares: Sequence[float], seed: int) -> Array:
    """The part of each dialogue. Those with one mark stay together."""
    lots = [hashlib.blake2b(b"%d:%b" % (seed, mark), digest_size=8).digest() for mark in marks]
    return _parts_in_order(np.frombuffer(b"".join(lots), ">u8"), shares)


def user_marks(users: Sequence[str | None], fingerprints: Sequence[bytes]) -> list[bytes]:
    """A dialogue with no user counts as a user of its own."""
    if users and not any(users):
        raise InputError("no dialogue has a user; name the key or column with --user-column (user_column=)")
    return [b"user:" + user.encode() if user else mark for user, mark in zip(users, fingerprints, strict=True)]


def parts_by_time(times: Sequence[datetime | None], shares: Sequence[float]) -> Array:
    """The earliest dialogues go to the first part. Those of one moment stay together."""
    known = [time.timestamp() for time in times if time is not None]
    if len(known) < len(times):
        raise InputError(
            f"{len(times) - len(known):,} of {len(times):,} dialogues have no time; write times as in "
            "2026-03-31T14:00:00Z, or name their key or column with --time-column (time_column=)"
        )
    return _parts_in_order(np.array(known), shares)


def check_split(shares: Sequence[float], by: str) -> None:
    check_choice("by", by, ("dialogue", "user", "time"))
    if len(shares) < 2 or not all(share > 0 for share in shares) or abs(sum(shares) - 1) > 1e-6:
        raise InputError(f"give two or more shares above 0 that add up to 1, such as 0.9, 0.1; not {shares}")


def _parts_in_order(numbers: Array, shares: Sequence[float]) -> Array:
    ranks = np.searchsorted(np.sort(numbers), numbers)
    return np.searchsorted(np.round(np.cumsum(shares[:-1]) * len(numbers)), ranks, side="right")
