"""Forecasts of several times ahead, each of which is recorded at the rows of its first time."""

from typing import Any

import numpy as np

from bayescv.stats.pointwise import FIRST, MEAN, SUM, Merger, Rule


class Forecasts:
    """Merges the entries of forecasts that lie end to end, in the way that a `Merger` does.

    Parameters
    ----------
    ahead : ndarray
        How many times after its forecast's first each entry lies.
    trials, masses : ndarray
        What each entry counts for in a sum, and in a mean.

    Attributes
    ----------
    first : ndarray
        The entries at which the forecasts are recorded.
    """

    def __init__(self, ahead: np.ndarray, trials: np.ndarray, masses: np.ndarray) -> None:
        self.ahead, self.first = ahead, np.flatnonzero(ahead == 0)
        self._numbers = np.cumsum(np.diff(ahead, prepend=0) < 0)
        self._count, self._owners = self._numbers[-1] + 1, self._numbers[self.first]
        self._trials, self.masses = trials, masses

    def __call__(self, values: np.ndarray, rule: Rule, blank: Any = np.nan) -> np.ndarray:
        """Give one value for each of the `first` entries. Those of one forecast share its sum."""
        if rule is FIRST:
            return values[self.first]
        if rule is not SUM:
            return Merger(self._numbers, self.masses, self._count)(values, rule)[self._owners]
        totals = Merger(self._numbers, self._trials, self._count)(values, SUM)
        return (totals.T / np.bincount(self._owners, self._trials[self.first])).T[self._owners]

    def by_horizon(self, values: np.ndarray) -> np.ndarray:
        """Give, for each of the `first` entries, its forecast's mean at each time ahead."""
        horizon = self.ahead.max() + 1
        cells = Merger(self._numbers * horizon + self.ahead, self.masses, self._count * horizon)
        return cells(values, MEAN).reshape(self._count, horizon)[self._owners]

    @property
    def origins(self) -> np.ndarray:
        """For each entry, the one with which its forecast begins."""
        return self._numbers.searchsorted(self._numbers)
