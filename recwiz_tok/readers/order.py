"""The order of a dialogue's messages: by their turn numbers, else by their times, else as they stand.

Where the columns leave the order open or cast doubt on it, the dialogue is refused.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_text, plain_name
from recwiz_tok.readers.options import LOOSE_TURN_NAMES, ReadOptions, usual_keys
from recwiz_tok.readers.order_keys import NUMBER, Keys, Readings, as_times, as_turns, plainly_rise
from recwiz_tok.readers.times import CLOCK, DAY, MOMENT

# One dialogue's cells, for each of `MessageOrder.columns`.
OrderCells = Mapping[str, Sequence[Any]]

T = TypeVar("T")

# What a file is like is judged from its first dialogues, up to this many messages.
SAMPLE_MESSAGES = 2_000

_MAY_COUNT_MESSAGES = ("messageid", "msgid", "step")
_LIKE_A_TIME = re.compile(r"(?i:time|date|(?<![a-z])(?:ts|at|sent|created|when|day)(?![a-z]))|[a-z](?:At|Ts)$")
_FIX = (
    "name the column that gives the order with --turn-column (turn_column=), "
    "or pass --keep-order (keep_order=True) if the messages are in order as they stand"
)


class DisorderError(InputError):
    """`place` counts the dialogue's messages as they stand, from 0."""

    def __init__(self, cause: str, place: int, fix: str = _FIX) -> None:
        super().__init__(f"{cause}; {fix}")
        self.place = place


@dataclass(frozen=True)
class MessageOrder:
    """The columns of one source that bear on the order. Get one from `of`, then call `fitted`."""

    turn: str | None = None
    # Columns with a time's usual names. Of those, the one that the user has named needs to tell only the day.
    times: tuple[str, ...] = ()
    time_is_named: bool = False
    # Columns that may give the order or may be about something else. They never move a message.
    loose_turn: str | None = None
    loose_times: tuple[str, ...] = ()
    # Whether the messages stand in a list, which states an order as rows do not.
    listed: bool = False
    # Whether the source's first dialogues stand in order, so that messages that tie can stay as they are.
    runs_forward: bool = True

    @classmethod
    def of(cls, names: Iterable[str], options: ReadOptions, *, listed: bool = False) -> MessageOrder:
        if options.keep_order:
            return cls()
        names = list(names)
        jobs = usual_keys(names, options)
        turn = jobs.pop("turn", None)
        jobs.pop("time", None)
        free = {plain_name(name): name for name in names if name != turn and name not in jobs.values()}
        times = tuple(free.pop(name) for name in options.columns["time"] if name in free)
        is_loose = turn is not None and not options.turn_column and plain_name(turn) in LOOSE_TURN_NAMES
        order = cls(None if is_loose else turn, times, bool(options.time_column), listed=listed)
        if listed or order.turn:
            return order
        loose_turn = turn or next((free[name] for name in _MAY_COUNT_MESSAGES if name in free), None)
        return replace(order, loose_turn=loose_turn, loose_times=tuple(filter(_LIKE_A_TIME.search, free.values())))

    @cached_property
    def columns(self) -> list[str]:
        return [name for name in (self.turn, *self.times, self.loose_turn, *self.loose_times) if name is not None]

    def fitted(self, dialogues: Iterable[OrderCells]) -> MessageOrder:
        """With what the source's first dialogues show."""
        if not self.columns:
            return self
        sample, count = [], 0
        for cells in dialogues:
            sample.append(cells)
            if (count := count + len(cells[self.columns[0]])) >= SAMPLE_MESSAGES:
                break
        if self.loose_turn and all(self._counts_messages(self.loose_turn, cells) for cells in sample):
            return replace(self, turn=self.loose_turn, loose_turn=None, loose_times=()).fitted(sample)
        forward = backward = 0
        for cells in sample:
            with suppress(DisorderError):
                steps = _steps(self._turn_keys(cells) or self._time_keys(cells) or [])
                forward, backward = forward + steps[0], backward + steps[1]
        # Shuffled messages step back half of the time, and a late one seldom.
        order = replace(self, runs_forward=not backward or forward > 2 * backward)
        # A loose column that cannot be read in any of these, such as one of random ids, is not looked at again.
        if not any(self._loose_turns(cells) for cells in sample):
            order = replace(order, loose_turn=None)
        times = (name for name in self.loose_times if any(_loose_times(cells[name]) for cells in sample))
        return replace(order, loose_times=tuple(times))

    def _counts_messages(self, name: str, cells: OrderCells) -> bool:
        """Whether a column numbers the messages from 0 or 1, or gives their times, and no time contradicts it."""
        kind, (keys, *_) = as_turns(cells[name])
        if None in keys:
            return False
        with suppress(DisorderError):
            if (times := self._time_keys(cells)) and _step_back([times[at] for at in _sorting(keys)]):
                return False
        return kind == MOMENT or (min(keys) in (0, 1) and sorted(keys) == [min(keys) + n for n in range(len(keys))])

    def arranged(self, cells: OrderCells) -> list[int] | None:
        """The places of the messages in their true order, or None if they stand in it."""
        if self.runs_forward and all(map(plainly_rise, cells.values())):
            return None
        turns = self._turn_keys(cells)
        if turns and len(set(turns)) == len(turns):
            return _sorting(turns) if _step_back(turns) else None
        if len(cells[self.columns[0]]) < 2:
            return None
        times = self._time_keys(cells)
        if not turns and not self.listed and len(set(times or ())) < 2:
            self._check_loose_columns(cells)
        if not (keys := list(zip(turns, times, strict=True)) if turns and times else turns or times):
            if not self.runs_forward and not self.listed:
                raise DisorderError(f"the rows are not in order, and here {self.columns[0]!r} does not give it", 0)
            return None
        forward, backward = _steps(keys)
        if self.runs_forward and (not backward or (self.listed and not turns and forward >= backward)):
            return None
        places = _sorting(keys)
        is_settled = len(set(keys)) == len(keys)
        if turns and not (times and is_settled and not _step_back([times[at] for at in places])):
            self._check_no_restart(cells, turns)
        if not is_settled:
            name, place = self.columns[0], next(b for a, b in pairwise(places) if keys[a] == keys[b])
            raise DisorderError(
                f"the messages are not in order, and two have {_shown(name, cells, place)}, so either may be the first",
                place,
            )
        return places if backward else None

    def in_order(self, messages: list[T], getter: Callable[[str], Callable[[T], Any]]) -> list[T]:
        """`getter(name)` gives the function that takes that value from a message."""
        if not messages or not self.columns:
            return messages
        places = self.arranged({name: list(map(getter(name), messages)) for name in self.columns})
        return [messages[place] for place in places] if places else messages

    def _check_no_restart(self, cells: OrderCells, turns: Keys) -> None:
        seen = set()
        for place, turn in enumerate(turns):
            if turn in seen and turn != turns[place - 1]:
                raise DisorderError(
                    f"{_shown(self.columns[0], cells, place)} comes a second time, so these may be two dialogues",
                    place,
                    "give each its own id in the column that --dialogue-column (dialogue_column=) names, "
                    "or pass --keep-order (keep_order=True) if they are one and in order",
                )
            seen.add(turn)

    def _check_loose_columns(self, cells: OrderCells) -> None:
        doubts = [(name, as_times(cells[name]).ways) for name in self.times]
        doubts += [(name, _loose_times(cells[name])) for name in self.loose_times]
        doubts += [(self.loose_turn, self._loose_turns(cells))] if self.loose_turn else []
        for name, ways in doubts:
            if ways and all(places := list(map(_step_back, ways))):
                raise DisorderError(f"{_shown(name, cells, places[0])} is out of order", places[0])

    def _loose_turns(self, cells: OrderCells) -> list[Keys]:
        """A column with gaps, such as the number of a shop's order, is not about the order of messages."""
        ways = as_turns(cells[self.loose_turn]).ways if self.loose_turn else []
        return [keys for keys in ways if None not in keys]

    def _turn_keys(self, cells: OrderCells) -> Keys | None:
        if self.turn is None:
            return None
        readings = as_turns(cells[self.turn])
        if None in readings.ways[0] and not self.listed:
            place = readings.ways[0].index(None)
            raise DisorderError(f"the turn {_text(cells[self.turn][place])!r} is neither a number nor a time", place)
        return self._keys(self.turn, cells, readings)

    def _time_keys(self, cells: OrderCells) -> Keys | None:
        """Keys that tell the moment: from one column, or from one for the day and one for the time of day."""
        by_kind: dict[str | None, Keys] = {}
        for name in self.times:
            readings = as_times(cells[name])
            if readings.kind == CLOCK:
                by_kind.setdefault(CLOCK, readings.ways[0])
            elif readings.kind == MOMENT or (readings.kind in (DAY, NUMBER) and self.time_is_named):
                if (keys := self._keys(name, cells, readings)) and len(set(keys)) > 1:
                    return keys
                by_kind.setdefault(MOMENT, keys or [])
            elif readings.kind == DAY and len(self.times) > 1:
                by_kind.setdefault(DAY, self._keys(name, cells, readings) or [])
        days, clocks = by_kind.get(DAY) or by_kind.get(MOMENT), by_kind.get(CLOCK)
        if days and clocks and None not in clocks:
            return list(zip(days, clocks, strict=True))
        return by_kind.get(MOMENT) or None

    def _keys(self, name: str, cells: OrderCells, readings: Readings) -> Keys | None:
        """The one reading of a column that counts. None if it has gaps, but shows nothing out of order."""
        ways = readings.ways
        if len(ways) > 1 and self.runs_forward:
            ways = [keys for keys in ways if not _step_back(keys)][:1] or ways
        if None in ways[0]:
            forward, backward = _steps(ways[0])
            if backward and not (self.listed and forward >= backward):
                raise DisorderError(f"the messages are not in order, and one has no {name!r}", ways[0].index(None))
            return None
        for other in ways[1:]:
            for place, other_place in zip(_sorting(ways[0]), _sorting(other), strict=True):
                if place != other_place:
                    raise DisorderError(
                        f"{_shown(name, cells, place)} may come before or after {_text(cells[name][other_place])!r}",
                        place,
                        "write turns as whole numbers and times as in 2026-03-31T14:00",
                    )
        return ways[0]


def _loose_times(cells: Sequence[Any]) -> list[Keys]:
    kind, ways = as_times(cells)
    return ways if kind in (MOMENT, CLOCK) else []


def _sorting(keys: Keys) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)


def _steps(keys: Keys) -> tuple[int, int]:
    """How often the keys rise, and how often they fall."""
    pairs = list(pairwise(key for key in keys if key is not None))
    return sum(a < b for a, b in pairs), sum(a > b for a, b in pairs)


def _step_back(keys: Keys) -> int:
    """The first place whose key is below the one before it, or 0 if there is none."""
    known = [(key, place) for place, key in enumerate(keys) if key is not None]
    return next((place for (before, _), (key, place) in pairwise(known) if key < before), 0)


def _text(cell: Any) -> str:
    return (str(cell) if isinstance(cell, list | dict) else cell_text(cell)).strip()[:40]


def _shown(name: str, cells: OrderCells, place: int) -> str:
    return f"the {name} {_text(cells[name][place])!r}"
