"""Each row's influence on a statistic that is known only by calling it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

# Takes what each row counts for, and gives NaN where it is undefined.
Statistic = Callable[[np.ndarray], float]


def by_kind(
    statistic: Statistic, masses: np.ndarray, trials: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """Leave out one trial of each kind of row, which stands for all rows of that kind."""
    whole, influence = statistic(masses), np.zeros(len(masses))
    for members in pd.Series(kinds).groupby(kinds).indices.values():
        row, less = members[len(members) // 2], masses.copy()
        less[row] -= (one := masses[row] / trials[row])
        influence[members] = (whole - statistic(less)) * less.sum() / one
    return _centred(influence, masses)


def by_block(
    statistic: Statistic, masses: np.ndarray, blocks: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Leave out blocks of independent units, and put each one's influence on its first row.

    Sums of squares over the units then give the grouped jackknife's variance, at a cost that does
    not grow with their number. `blocks` count from 0, and a row may occur several times in `rows`.
    """
    whole, totals = statistic(masses), np.bincount(blocks, masses)
    changes = np.array([whole - statistic(masses * (blocks != n)) for n in range(len(totals))])
    of_blocks = _centred(changes * (totals.sum() / totals - 1), totals)
    carries = np.isin(rows, rows[np.unique(blocks, return_index=True)[1]])
    return carries * (of_blocks * totals / np.bincount(blocks, masses * carries))[blocks]


def _centred(influence: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Give no influence to rows without which the statistic is undefined."""
    influence = np.where(np.isfinite(influence), influence, 0.0)
    return influence - np.average(influence, weights=masses)
