"""torch's private names."""

import sys
from collections.abc import Callable
from typing import Any


def collate_by_default(kind: type, collate: Callable[..., Any]) -> None:
    """Have a `DataLoader` with no `collate_fn` use this one for rows of this class. It does not import torch."""
    if module := sys.modules.get("torch.utils.data._utils.collate"):
        module.default_collate_fn_map[kind] = collate
