"""Quantiles of simulated distributions, and of weighted averages of distributions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

N_HALVINGS = 52


class Distribution(Protocol):
    """What an interval needs of some rows' distributions. See `Predictive`."""

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Give the probability of a value up to each row's `y`."""

    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        """Give quantiles of shape (rows, chances)."""


class Simulated:
    """The distribution of each row's replicates, which have the shape (rows, draws)."""

    def __init__(self, replicates: np.ndarray) -> None:
        self.ordered = np.sort(replicates, axis=1)
        self._n_valid = self._count_up_to(np.full(len(replicates), np.inf))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Give the share of the valid replicates up to `y`."""
        return self._count_up_to(y) / self._n_valid

    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        """Give the least replicates with those shares up to them."""
        places = np.ceil(self._n_valid[:, None] * chances).astype(int) - 1
        return np.take_along_axis(self.ordered, places, axis=1)

    def _count_up_to(self, y: np.ndarray) -> np.ndarray:
        """Search all the rows at once, a binary digit at a time."""
        (n_rows, size), counts = self.ordered.shape, np.zeros(len(y), dtype=int)
        for step in 2 ** np.arange(size.bit_length())[::-1]:
            more = np.minimum(counts + step, size)
            counts = np.where(self.ordered[np.arange(n_rows), more - 1] <= y, more, counts)
        return counts


@dataclass(frozen=True)
class Mixed:
    """A weighted average of distributions. The weights sum to 1."""

    parts: Sequence[Distribution]
    weights: Sequence[float]

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Give the probability of a value up to `y`."""
        return np.asarray(self.weights) @ np.array([part.cdf(y) for part in self.parts])

    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        """Bisect between the parts' own quantiles, which also finds the steps of a count."""
        own = np.array([part.quantiles(chances) for part in self.parts])
        ends = zip(chances, own.min(axis=0).T, own.max(axis=0).T, strict=True)
        return np.column_stack([self._quantile(*one) for one in ends])

    def _quantile(self, chance: float, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        tolerance = 1e-9 * (high - low)
        high = np.where(self.cdf(low) >= chance, low, high)
        for _ in range(N_HALVINGS):
            middle = (low + high) / 2
            is_under = self.cdf(middle) < chance
            low, high = np.where(is_under, middle, low), np.where(is_under, high, middle)
        return np.where(np.abs(high - high.round()) <= tolerance, high.round() + 0.0, high)
