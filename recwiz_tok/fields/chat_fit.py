"""The most of a chat that fits a limit. Whole turns go, so a call is never parted from its result."""

from collections import Counter

import numpy as np

from recwiz_tok.chat.pieces import WHOLE
from recwiz_tok.data.roles import ASSISTANT
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Unfit
from recwiz_tok.fields.chat_rows import ChatRows, Rows
from recwiz_tok.ragged import IGNORED, Array, offsets_of


def no_room(limit: int) -> InputError:
    return InputError(f"max_length={limit} leaves no room for a turn beside the chat template, system prompt and tools")


def fit(rows: ChatRows, numbers: Array, first: Array, end: Array, limit: int) -> Array:
    """These rows' new first turns, each a user's. If not even a row's last exchange fits, that is its last turn."""
    last = rows.last_question(end)
    # Bisect on how many exchanges stay before the last; -1 if not even that fits.
    low, high = np.full(len(first), -1), np.maximum(last - first + 1, 0) // 2
    while len(open_ := np.flatnonzero(low < high)):
        middle = (low[open_] + high[open_] + 1) // 2
        fits = (
            rows.encode(np.maximum(first[open_], last[open_] - 2 * middle), end[open_], numbers[open_]).ids.totals()
            <= limit
        )
        low[open_[fits]], high[open_[~fits]] = middle[fits], middle[~fits] - 1
    return np.where(low < 0, end - 1, np.maximum(first, last - 2 * low))


def shortened_question(rows: ChatRows, row: int, turn: int, limit: int, notes: Counter[str]) -> int:
    """Add a turn that is as much of the end of this one as fits a prompt, and give its number."""
    notes[f"truncated: last turns over {limit} tokens lost their start"] += 1
    said = rows.turns[turn]
    if rows.roles[turn] == ASSISTANT:
        raise InputError(f"the last tool calls and results do not fit in max_length={limit}; shorten the results")
    own = rows.add_turn(text := said if isinstance(said, str) else "\n\n".join(m["content"] for m in said), turn)
    while (prompt := rows.write(WHOLE, own, own + 1, row)) and (
        excess := len(rows.encoder.encode([prompt.text]).values) - limit
    ) > 0:
        starts = rows.encoder.locate([text]).values[:, 1]
        if excess >= len(starts):
            raise no_room(limit)
        rows.turns[own] = text = text[max(starts[excess], 1) :]
    return own


def cut_answers(rows: ChatRows, encoded: Rows, end: Array, limit: int) -> Array:
    """Cut the end off each row that is still too long, and so is a single answer. This gives how much each lost."""
    ids, labels, _ = encoded
    assert labels is not None
    excess = np.maximum(ids.totals() - limit, 0)
    for row in np.flatnonzero(excess).tolist():
        said = rows.turns[end[row] - 1]
        if not isinstance(said, str) and any(
            message.get("tool_calls") or message["role"] == "tool" for message in said
        ):
            excess[row] = -1
    if (excess < 0).any():
        raise Unfit(excess < 0, f"dropped: turns whose tool calls and results are over {limit} tokens")
    ids.lengths[:, -1] -= excess
    labels.lengths[:, -1] -= excess
    learnable, starts = offsets_of(labels.values != IGNORED), labels.starts[:, -1]
    if (labels.lengths < 0).any() or (learnable[starts + labels.lengths[:, -1]] == learnable[starts])[excess > 0].any():
        raise no_room(limit)
    return excess
