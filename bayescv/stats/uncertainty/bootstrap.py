"""The Bayesian bootstrap's chance that a total has the other sign, without simulation."""

import numpy as np
from scipy import optimize, special


def chance_below_zero(values: np.ndarray, counts: np.ndarray, noise: float) -> float:
    """Give P(sum(G * values) + e < 0), for G ~ Gamma(counts) and e ~ N(0, noise), by saddlepoint.

    The total must be positive. With K the cumulant generating function and K'(t) = 0, this is
    the formula of Lugannani and Rice (1980).
    """
    scale = np.abs(values).max()
    values, variance = values / scale, (noise / scale) ** 2

    def slope(t: float) -> float:
        return counts @ (values / (1 - t * values)) + variance * t

    lowest = (1 - 1e-12) / min(values.min(), -1e-12)
    if slope(lowest) > 0:
        return 0.0
    t = optimize.brentq(slope, lowest, 0)
    w = -np.sqrt(max(0, 2 * counts @ np.log1p(-t * values) - variance * t**2))
    u = t * np.sqrt(counts @ np.square(values / (1 - t * values)) + variance)
    if w > -1e-3:
        return 0.5
    return float(special.ndtr(w) + np.exp(-(w**2) / 2) / np.sqrt(2 * np.pi) * (1 / w - 1 / u))
