"""How rank 0 of a distributed launch tells the other ranks what became of work that it does for all."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from recwiz_tok.errors import StoreError

T = TypeVar("T")
_POLL_SECONDS = 0.2


def current_rank() -> int:
    return int(os.environ.get("RANK", "0")) if int(os.environ.get("WORLD_SIZE", "1")) > 1 else 0


def wait_for(probe: Callable[[], T], deadline: float, complaint: str) -> T:
    """The first true value of `probe`, before `deadline` on the monotonic clock."""
    while not (value := probe()):
        if time.monotonic() >= deadline:
            raise StoreError(complaint)
        time.sleep(_POLL_SECONDS)
    return value


class Mailbox:
    """One message in torchrun's own key-value store, which no earlier launch has written to."""

    def __init__(self, topic: str, timeout: float) -> None:
        from torch.distributed import TCPStore

        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        self._store = TCPStore(*address, is_master=False, timeout=timedelta(seconds=timeout))
        # The store outlives a restart of the workers, and one script may do the same work twice.
        prefix = f"recwiz_tok/{os.environ['TORCHELASTIC_RESTART_COUNT']}/{topic}"
        self._key = f"{prefix}/{self._store.add(f'{prefix}/calls of {current_rank()}', 1)}"

    @classmethod
    def open(cls, topic: str, timeout: float) -> Mailbox | None:
        """None if this process is alone, or its launcher has no store."""
        shared = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and os.environ.get("WORLD_SIZE", "1") != "1"
        return cls(topic, timeout) if shared else None

    def send(self, **message: str) -> None:
        self._store.set(self._key, json.dumps(message))

    def peek(self) -> dict[str, str]:
        """The message, which is empty until it is sent."""
        return json.loads(self._store.get(self._key)) if self._store.check([self._key]) else {}
