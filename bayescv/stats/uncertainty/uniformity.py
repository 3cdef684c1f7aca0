"""The test of uniform PIT values of Tesso and Vehtari (2026), which ArviZ calls ``pot_c``."""

from dataclasses import dataclass

import numpy as np
from scipy import special

# Neighbouring order statistics say nearly the same, so among more values only some are tested.
MAX_TESTED = 2000


@dataclass(frozen=True)
class Uniformity:
    """A test's p-value, the sorted values that it looked at, and the p-value of each."""

    p_value: float
    values: np.ndarray
    pointwise: np.ndarray


def uniformity_test(values: np.ndarray) -> Uniformity:
    """Test each order statistic against its beta distribution, and combine them by Cauchy's."""
    n = len(values)
    ranks = np.arange(1, n + 1)
    if n > MAX_TESTED:
        lower = np.geomspace(1, n / 2, MAX_TESTED // 4)
        spaced = np.r_[lower, n + 1 - lower, np.linspace(1, n, MAX_TESTED // 4)]
        ranks = np.unique(spaced.round().astype(int))
    ordered = np.sort(values)[ranks - 1]
    below = special.betainc(ranks, n + 1 - ranks, ordered)
    pointwise = 2 * np.minimum(below, 1 - below)
    terms = np.where(pointwise < 0.5, np.tan((0.5 - pointwise) * np.pi), 0)
    mean = np.average(terms, weights=np.gradient(ranks) if n > MAX_TESTED else None)
    return Uniformity(float(0.5 - np.arctan(mean) / np.pi), ordered, pointwise)


def even_quantiles(values: np.ndarray, masses: np.ndarray, size: int) -> np.ndarray:
    """Stand for weighted or dependent values by so many quantiles, for a test of plain ones."""
    order = np.argsort(values)
    middles = (np.cumsum(masses[order]) - masses[order] / 2) / masses.sum()
    return np.interp((np.arange(size) + 0.5) / size, middles, values[order])
