"""Central predictive intervals."""

import numpy as np

from bayescv.stats.distributions.mixtures import Simulated

# Each held-out row has an interval at each of these levels.
LEVELS = (0.5, 0.8, 0.9, 0.95)
USUAL_LEVEL = 0.9


def ends_of(levels: tuple[float, ...]) -> np.ndarray:
    """Give the chances under the lower ends of some intervals, and then under their upper ends."""
    return np.r_[1 - np.array(levels), 1 + np.array(levels)] / 2


def quantiles_of_draws(values: np.ndarray, weights: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Give, of shape (rows, chances), the least draws with so much of the weight up to them.

    `weights` has a row for each row of `values`, or one for all. A draw that is NaN has none.
    """
    if np.ptp(weights) == 0:
        return Simulated(values).quantiles(chances)
    order = np.argsort(values, axis=1)
    weights = np.where(np.isnan(values), 0.0, weights)
    below = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    places = np.array([row.searchsorted(row[-1] * chances) for row in below])
    return np.take_along_axis(values, np.take_along_axis(order, places, axis=1), axis=1)
