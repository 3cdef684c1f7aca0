"""Totals of pointwise values and their standard errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

# The weights of the Newey-West correction taper, so its window is wider than the overlap.
WINDOW_PER_OVERLAP = 3


def effective_size(masses: np.ndarray, trials: np.ndarray | float = 1.0) -> float:
    """Give the equally weighted trials whose mean is as precise as that of these (Kish 1965)."""
    return float(masses.sum() ** 2 / (np.square(masses) / trials).sum())


@dataclass(frozen=True)
class Sample:
    """How the scored observations depend on each other.

    Attributes
    ----------
    trials : ndarray of shape (n,)
        How many identical observations each value stands for.
    clusters : ndarray of shape (n,), optional
        Integer codes of groups whose observations are correlated.
    overlap : int
        How many neighbours on each side share data with an observation, or with a cluster.
    weights : ndarray of shape (n,), optional
        Sampling weights. Only their ratios matter, and they add no observations.
    """

    trials: np.ndarray
    clusters: np.ndarray | None = None
    overlap: int = 0
    weights: np.ndarray | None = None

    @cached_property
    def relative_weights(self) -> np.ndarray | float:
        """The weights, scaled to average 1."""
        if self.weights is None:
            return 1.0
        with np.errstate(invalid="ignore"):
            return self.weights * self.size / (self.trials @ self.weights)

    @property
    def masses(self) -> np.ndarray:
        """What each value counts for in a total."""
        return self.trials * self.relative_weights

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Multiply values by their weights. With no weight, even an infinite one is nothing."""
        if self.weights is None:
            return values
        return np.where((self.weights > 0) | np.isnan(values), values, 0) * self.relative_weights

    @property
    def size(self) -> float:
        """The number of observations."""
        return float(self.trials.sum())

    @property
    def n_units(self) -> float:
        """The number of clusters, or else of observations."""
        if self.clusters is None:
            return self.size
        return int(np.count_nonzero(np.bincount(self.clusters)))

    @property
    def n_independent(self) -> float:
        """The number of independent units."""
        return self.n_units / (self.overlap + 1) if self.overlap else self.n_units

    @property
    def places(self) -> np.ndarray:
        """Each observation's unit, numbered in the order of the rows."""
        if self.clusters is None:
            return np.arange(len(self.trials))
        return pd.factorize(self.clusters)[0]

    @property
    def blocks(self) -> np.ndarray:
        """Codes of runs of units that are so long that their overlap hardly counts."""
        places = self.places
        n_places = places.max() + 1
        n_blocks = max(2, n_places // (WINDOW_PER_OVERLAP * self.overlap + 1))
        return places * n_blocks // n_places

    def total(self, values: np.ndarray) -> float:
        """Sum values over the observations."""
        with np.errstate(invalid="ignore"):
            return float((self.trials * self.weighted(values)).sum())

    def units(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the totals of the independent units, and how many units have each."""
        values = self.weighted(values)
        if self.clusters is None:
            return values, self.trials
        totals = np.bincount(self.clusters, self.trials * values)[np.unique(self.clusters)]
        return totals, np.ones(len(totals))

    def n_telling(self, values: np.ndarray) -> float:
        """Give how many normal values would estimate a variance as well as these units do.

        This is Satterthwaite's approximation. Where a rare class decides, it is about its size.
        """
        with np.errstate(all="ignore"):
            centred, counts = self.units(values - self.total(values) / self.size)
            return float(3 * (counts @ centred**2) ** 2 / (counts @ centred**4))

    def total_se(self, values: np.ndarray) -> float:
        """Give the standard error of `total`."""
        n = self.n_units
        if n < 2 or not np.isfinite(self.weighted(values)).all():
            return np.nan
        centred = self.weighted(values - self.total(values) / self.size)
        if self.clusters is None:
            squares = (self.trials * centred**2).sum()
        else:
            codes = self.places if self.overlap else self.clusters
            centred = np.bincount(codes, self.trials * centred)
            squares = np.square(centred).sum()
        window = WINDOW_PER_OVERLAP * self.overlap
        for lag in range(1, min(window + 1, len(centred))):
            squares += 2 * (1 - lag / (window + 1)) * (centred[lag:] * centred[:-lag]).sum()
        return float(np.sqrt(squares * n / (n - 1)))
