"""How far a mean over some cases may be from the mean over all that are like them."""

from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from recwiz_tok.ragged import Array

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """`low` and `high` bound the 95% confidence interval."""

    mean: float
    standard_error: float
    low: float
    high: float


def estimate(sums: Array, cases: Array, groups: Array) -> Estimate:
    """For rows of cases that each earn from 0 to 1. Only rows of different `groups` count as independent.

    The interval is Wilson's, for as many coin tosses as would give this standard error. Unlike the mean plus or minus
    two errors, it stays between 0 and 1, and has a width when nothing was hit.
    """
    sums, cases = np.bincount(groups, sums), np.bincount(groups, cases)
    count, total = np.count_nonzero(cases), cases.sum()
    mean = min(float(sums.sum() / total), 1.0)
    variance = float(np.square(sums - mean * cases).sum() / total**2 * count / max(count - 1, 1))
    tosses = mean * (1 - mean) / variance if variance > 1e-15 else count
    spread = _Z**2 / tosses
    centre, half = mean + spread / 2, sqrt(spread * mean * (1 - mean) + spread**2 / 4)
    low, high = (centre - half) / (1 + spread), (centre + half) / (1 + spread)
    return Estimate(mean, sqrt(variance), min(max(low, 0.0), mean), max(min(high, 1.0), mean))
