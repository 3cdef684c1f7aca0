"""Pareto-smoothed importance sampling for a block of rows at once.

Follows Vehtari, Simpson, Gelman, Yao and Gabry (2024), with r_eff = 1 as in R's loo.
"""

import math

import numpy as np

# Ratios that vary by less than this are constant, and need no smoothing.
CONSTANT_RANGE = 1e-9


def k_threshold(n_draws: int) -> float:
    """Give the largest Pareto k at which an estimate from this many draws is reliable."""
    return min(1 - 1 / math.log10(n_draws), 0.7)


def smooth(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smooth the largest ratios of each row.

    Parameters
    ----------
    log_ratios : ndarray of shape (rows, draws)

    Returns
    -------
    log_weights : ndarray of shape (rows, draws)
        Not normalised; at most 0.
    k : ndarray of shape (rows,)
        0 for a constant row, and infinite wherever else it is undefined.
    """
    n_draws = log_ratios.shape[1]
    length = math.ceil(min(n_draws / 5, 3 * math.sqrt(n_draws)))
    with np.errstate(all="ignore"):
        highest = log_ratios.max(axis=1, keepdims=True)
        log_weights = np.subtract(log_ratios, highest, order="C")
        for row in np.flatnonzero(np.isinf(highest)):
            log_weights[row] = np.where(log_ratios[row] == highest[row], 0.0, -np.inf)

        # Positions in the flattened block, which NumPy gathers much faster than pairs.
        largest = np.argpartition(log_weights, -length - 1, axis=1)[:, -length - 1 :]
        largest = largest + np.arange(0, log_weights.size, n_draws)[:, None]
        largest = np.take_along_axis(largest, np.argsort(log_weights.take(largest)), axis=1)
        tail = np.exp(log_weights.take(largest))
        cutoff = tail[:, :1]
        k, scale = _fit_pareto(tail[:, 1:] - cutoff)
        k[~np.isfinite(k) | np.isinf(highest[:, 0])] = np.inf
        constant = (cutoff[:, 0] > 1 - CONSTANT_RANGE) & np.isfinite(highest[:, 0])
        constant[constant] = log_weights[constant].min(axis=1) > -CONSTANT_RANGE

        fitted = np.flatnonzero(np.isfinite(k) & ~constant)[:, None]
        log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
        quantiles = scale[fitted] * np.expm1(-k[fitted] * log_survival) / k[fitted]
        smoothed = np.minimum(np.log(quantiles + cutoff[fitted[:, 0]]), 0)
        log_weights.put(largest[fitted[:, 0], 1:], smoothed)
    k[constant] = 0.0
    return log_weights, k


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate shape and scale from sorted exceedances (Zhang and Stephens 2009)."""
    length = excess.shape[1]
    n_grid = 30 + int(math.sqrt(length))
    quartile = excess[:, int(length / 4 + 0.5) - 1, None]
    offsets = 1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))
    grid = 1 / excess[:, -1:] + offsets / (3 * quartile)

    shapes = _sum_log1p(-grid, excess) / length
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (grid * weights).sum(axis=1) / weights.sum(axis=1)

    k = np.log1p(-theta[:, None] * excess).mean(axis=1)
    shrunk_to_half = (k * length + 5) / (length + 10)
    return shrunk_to_half, -k / theta


def _sum_log1p(slopes: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Sum log(1 + slope * excess) over each row's exceedances, for each of its slopes.

    This is most of the work of PSIS. Four factors at a time make a quartic in the slope, so a
    matrix product and a quarter of the logarithms do it. The factors are drawn from all parts of
    the tail, which leaves at most one of them near 0.
    """
    largest = excess[:, -1:]
    padded = np.zeros((len(excess), -(-excess.shape[1] // 4) * 4))
    padded[:, : excess.shape[1]] = excess / largest
    coefficients = np.zeros((len(excess), 5, padded.shape[1] // 4))
    coefficients[:, 0] = 1
    for factor in np.split(padded[:, None], 4, axis=2):
        coefficients[:, 1:] += factor * coefficients[:, :-1]
    powers = np.vander((slopes * largest).ravel(), 5, increasing=True)
    products = powers.reshape(*slopes.shape, 5) @ coefficients
    sums = np.log(products, out=products).sum(axis=2)
    for row in np.flatnonzero(~np.isfinite(sums).all(axis=1)):
        sums[row] = np.log1p(slopes[row, :, None] * excess[row]).sum(axis=1)
    return sums
