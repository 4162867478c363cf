"""Items drawn at random for each row. A row's draws depend on its own seed alone, and not on the rows beside it."""

from typing import NamedTuple

import numpy as np

from recwiz_tok.ragged import Array, Ragged, first_occurrences, owners

_ROWS_AT_ONCE = 4096


def scrambled(seeds: Array, step: Array | int) -> Array:
    """A new random number from each seed and step, by SplitMix64."""
    value = seeds + (np.atleast_1d(step).astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        value = (value ^ (value >> np.uint64(shift))) * np.uint64(factor)
    return value ^ (value >> np.uint64(31))


def _fractions(seeds: Array, count: int) -> Array:
    """[seeds, count], each at least 0 and under 1."""
    return (scrambled(seeds[:, None], np.arange(count)) >> np.uint64(11)) / 2.0**53


def shuffled(rows: Ragged, seeds: Array) -> Ragged:
    row = owners(rows.offsets)
    lots = scrambled(scrambled(seeds, 2**40)[row], rows.values)
    return Ragged(rows.values[np.lexsort((lots, row))], rows.offsets)


class Pool(NamedTuple):
    """The items to draw from, and their weights if they are not all as likely."""

    items: Array
    weights: Array | None = None

    def draw(self, seeds: Array, counts: Array, most: int, barred: Ragged, avoided: Ragged) -> Ragged:
        """For each row, so many distinct items; fewer if no more are left. `most` is the limit of any count.

        A row never gets its `barred` items, and gets its `avoided` ones only for lack of others.
        """
        if not len(self.items) or not len(seeds):
            return Ragged.from_rows([[]] * len(seeds))
        bounds = None if self.weights is None else np.cumsum(self.weights) / self.weights.sum()
        parts = []
        for start in range(0, len(seeds), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(seeds)))
            run = _Run(seeds[rows], counts[rows], barred.take(rows), avoided.take(rows))
            found = self._by_trial(run, bounds, 2 * most + 8)
            if len(short := np.flatnonzero(found.lengths < run.counts)):
                lists = found.tolist()
                for row in short.tolist():
                    lists[row] = self._one_row(run.take(np.array([row])), bounds, most)
                found = Ragged.from_rows(lists)
            parts.append(found)
        return Ragged.concat(parts)

    def _by_trial(self, run: "_Run", bounds: Array | None, trials: int) -> Ragged:
        """The first draws that are allowed and are no repeats."""
        fractions = _fractions(run.seeds, trials).ravel()
        places = (
            (fractions * len(self.items)).astype(np.int64)
            if bounds is None
            else bounds.searchsorted(fractions, "right")
        )
        drawn = Ragged(self.items[places.clip(max=len(self.items) - 1)], np.arange(len(run.seeds) + 1) * trials)
        row = owners(drawn.offsets)
        drawn = drawn.where(first_occurrences(row, drawn.values) & ~drawn.is_among(run.barred.beside(run.avoided)))
        row = owners(drawn.offsets)
        return drawn.where(np.arange(len(row)) - drawn.offsets[row] < run.counts[row])

    def _one_row(self, run: "_Run", bounds: Array | None, most: int) -> list[int]:
        """For a small or lopsided pool: more trials, and then a race between all its items."""
        if (
            len(self.items) > (trials := 100 * most)
            and len((found := self._by_trial(run, bounds, trials)).values) == run.counts[0]
        ):
            return found.values.tolist()
        times = -np.log1p(-_fractions(run.seeds, len(self.items))[0]) / (1 if self.weights is None else self.weights)
        order = self.items[np.lexsort((times, np.isin(self.items, run.avoided.values)))]
        return order[~np.isin(order, run.barred.values)][: run.counts[0]].tolist()


class _Run(NamedTuple):
    seeds: Array
    counts: Array
    barred: Ragged
    avoided: Ragged

    def take(self, rows: Array) -> "_Run":
        return _Run(self.seeds[rows], self.counts[rows], self.barred.take(rows), self.avoided.take(rows))
