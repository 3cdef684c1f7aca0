"""Means and standard deviations of a training set, and of many sets that differ little from it."""

import numpy as np
from scipy import sparse

# A variance that fell by this factor has lost its digits to cancellation.
CANCELLED = 1e-6


def moments(columns: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each column's mean and standard deviation, which is exactly 0 for a constant."""
    kept = trials > 0
    offsets = columns[kept] - columns[kept][0]
    shift = np.average(offsets, axis=0, weights=trials[kept])
    variance = np.average((offsets - shift) ** 2, axis=0, weights=trials[kept])
    return columns[kept][0] + shift, np.sqrt(variance)


class NearbyMoments:
    """Updates `moments` for the rows that each of many sets adds or lacks.

    Parameters
    ----------
    columns : ndarray of shape (n, columns)
    trials : ndarray of shape (n,)
        The trials of each row in the training set.
    """

    def __init__(self, columns: np.ndarray, trials: np.ndarray) -> None:
        self.columns, self.trials, self.size = columns, trials, trials.sum()
        self.mean, self.std = moments(columns, trials)

    def __call__(self, changes: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Give means and deviations of shape (sets, columns), from changes of shape (sets, n)."""
        touched = np.unique(changes.indices)
        amounts, centred = changes[:, touched], self.columns[touched] - self.mean
        sizes = self.size + amounts.sum(axis=1)[:, None]
        shift = amounts @ centred / sizes
        variance = (self.size * self.std**2 + amounts @ centred**2) / sizes - shift**2
        mean, std = self.mean + shift, np.sqrt(variance.clip(0))
        for number in np.flatnonzero((variance < CANCELLED * self.std**2).any(axis=1)):
            trials = self.trials + changes[[number]].toarray()[0]
            mean[number], std[number] = moments(self.columns, trials)
        return mean, std
