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
        log_weights = log_ratios - highest
        for row in np.flatnonzero(np.isinf(highest)):
            log_weights[row] = np.where(log_ratios[row] == highest[row], 0.0, -np.inf)

        rows = np.arange(len(log_weights))[:, None]
        largest = np.argpartition(log_weights, -length - 1, axis=1)[:, -length - 1 :]
        largest = largest[rows, np.argsort(log_weights[rows, largest], axis=1)]
        tail = np.exp(log_weights[rows, largest])
        cutoff = tail[:, :1]
        k, scale = _fit_pareto(tail[:, 1:] - cutoff)
        k[~np.isfinite(k) | np.isinf(highest[:, 0])] = np.inf
        constant = (log_weights.min(axis=1) > -CONSTANT_RANGE) & np.isfinite(highest[:, 0])

        fitted = np.flatnonzero(np.isfinite(k) & ~constant)[:, None]
        log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
        quantiles = scale[fitted] * np.expm1(-k[fitted] * log_survival) / k[fitted]
        smoothed = np.minimum(np.log(quantiles + cutoff[fitted[:, 0]]), 0)
        log_weights[fitted, largest[fitted[:, 0], 1:]] = smoothed
    k[constant] = 0.0
    return log_weights, k


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate shape and scale from sorted exceedances (Zhang and Stephens 2009)."""
    length = excess.shape[1]
    n_grid = 30 + int(math.sqrt(length))
    quartile = excess[:, int(length / 4 + 0.5) - 1, None]
    offsets = 1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))
    grid = 1 / excess[:, -1:] + offsets / (3 * quartile)

    terms = -grid[:, :, None] * excess[:, None, :]
    shapes = np.log1p(terms, out=terms).sum(axis=2) / length
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (grid * weights).sum(axis=1) / weights.sum(axis=1)

    k = np.log1p(-theta[:, None] * excess).mean(axis=1)
    shrunk_to_half = (k * length + 5) / (length + 10)
    return shrunk_to_half, -k / theta
