"""Totals of pointwise values and their standard errors."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sample:
    """How the scored observations depend on each other.

    Attributes
    ----------
    counts : ndarray of shape (n,)
        How many identical observations each value stands for.
    clusters : ndarray of shape (n,), optional
        Integer codes of groups whose observations are correlated.
    overlap : int
        How many neighbours on each side share data with an observation.
    """

    counts: np.ndarray
    clusters: np.ndarray | None = None
    overlap: int = 0

    @property
    def size(self) -> float:
        """The number of observations."""
        return float(self.counts.sum())

    @property
    def n_independent(self) -> float:
        """The number of independent units."""
        if self.clusters is not None:
            return int(np.count_nonzero(np.bincount(self.clusters)))
        return self.size / (self.overlap + 1)

    def total(self, values: np.ndarray) -> float:
        """Sum values over the observations."""
        with np.errstate(invalid="ignore"):
            return float((self.counts * values).sum())

    def total_se(self, values: np.ndarray) -> float:
        """Give the standard error of `total`."""
        n = self.size if self.clusters is None else self.n_independent
        if n < 2 or not np.isfinite(values).all():
            return np.nan
        centred = values - self.total(values) / self.size
        if self.clusters is not None:
            squares = np.square(np.bincount(self.clusters, self.counts * centred)).sum()
        else:
            squares = (self.counts * centred**2).sum()
            # Newey-West; its weights taper, so the window is wider than the overlap.
            window = 3 * self.overlap
            for lag in range(1, min(window + 1, len(values))):
                squares += 2 * (1 - lag / (window + 1)) * (centred[lag:] * centred[:-lag]).sum()
        return float(np.sqrt(squares * n / (n - 1)))
