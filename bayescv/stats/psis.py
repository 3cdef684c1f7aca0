"""Pareto-smoothed importance sampling for a block of rows at once.

Follows Vehtari, Simpson, Gelman, Yao and Gabry (2024), with r_eff = 1 as in R's loo.
"""

import math

import numpy as np

from bayescv.stats.buffers import unbuffered

# Ratios that vary by less than this are constant, and need no smoothing.
CONSTANT_RANGE = 1e-9
# No factor of the likelihood's profile is under 1e-4, so a product of so many cannot underflow.
QUARTICS_IN_PRODUCT = 12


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
    with np.errstate(all="ignore"):
        highest = log_ratios.max(axis=1, keepdims=True)
        with unbuffered():
            log_weights = np.subtract(log_ratios, highest, order="C", dtype=float)
        unbounded = np.flatnonzero(np.isinf(highest))
        for row in unbounded:
            log_weights[row] = np.where(log_ratios[row] == highest[row], 0.0, -np.inf)
        places, weights, k, is_smoothed = smoothed_tails(log_weights)
        k[unbounded], is_smoothed[unbounded] = np.inf, False
        log_weights.put(places[is_smoothed], np.log(weights[is_smoothed]))
    return log_weights, k


@np.errstate(all="ignore")
def smoothed_tails(log_ratios: np.ndarray) -> tuple[np.ndarray, ...]:
    """Find and smooth the largest ratios of rows whose highest log ratio is 0.

    Returns
    -------
    places : ndarray of shape (rows, tail length)
        Positions in the flattened block, which NumPy gathers much faster than pairs.
    weights : ndarray of shape (rows, tail length)
    k : ndarray of shape (rows,)
    is_smoothed : ndarray of shape (rows,)
        False where the weights are the raw ratios, since those are constant or k is undefined.
    """
    n_draws = log_ratios.shape[1]
    length = math.ceil(min(n_draws / 5, 3 * math.sqrt(n_draws)))
    places = _nearest_zero(log_ratios, length + 1)[:, ::-1]
    places = places + np.arange(0, log_ratios.size, n_draws)[:, None]
    ratios = np.exp(np.sort(log_ratios.take(places)))
    cutoff, tail = ratios[:, :1], ratios[:, 1:]
    k, scale = _fit_pareto(tail - cutoff)

    log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
    quantiles = np.expm1(-k[:, None] * log_survival) * (scale / k)[:, None]
    weights = np.minimum(quantiles + cutoff, 1)
    is_smoothed = np.isfinite(k)
    k[~is_smoothed] = np.inf
    for row in np.flatnonzero(cutoff > 1 - CONSTANT_RANGE):
        if log_ratios[row].min() > -CONSTANT_RANGE:
            k[row], is_smoothed[row] = 0.0, False
    weights[~is_smoothed] = tail[~is_smoothed]
    return places[:, 1:], weights, k, is_smoothed


def _nearest_zero(values: np.ndarray, count: int) -> np.ndarray:
    """Give the columns of each row's smallest doubles by size, the smallest first.

    Without its sign, a double sorts as its bits do. Each carries its column in place of its last
    bits, which is twice as fast as argpartition. So, of 4,000, those that agree to 12 digits tie.
    """
    column_bits = 2 ** (values.shape[1] - 1).bit_length() - 1
    keys = values.view(np.int64) & (np.iinfo(np.int64).max - column_bits)
    with unbuffered():
        keys |= np.arange(values.shape[1])
    keys.partition(count - 1)
    return np.sort(keys[:, :count]) & column_bits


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

    This is much of the work of PSIS. Four factors at a time make a quartic in the slope, so a
    matrix product does it, and a few logarithms of the quartics' products. A quartic's factors are
    drawn from all parts of the tail, which leaves at most one of them near 0.
    """
    (n_rows, length), largest = excess.shape, excess[:, -1:]
    n_products = -(-length // (4 * QUARTICS_IN_PRODUCT))
    padded = np.zeros((n_rows, 4 * QUARTICS_IN_PRODUCT * n_products))
    np.divide(excess, largest, out=padded[:, :length])
    coefficients = np.zeros((5, n_rows, QUARTICS_IN_PRODUCT * n_products))
    coefficients[0] = 1
    for factor in padded.reshape(n_rows, 4, -1).transpose(1, 0, 2).copy():
        coefficients[1:] += factor * coefficients[:-1]
    powers, scaled = np.ones((5, *slopes.shape)), slopes * largest
    for degree in range(1, 5):
        np.multiply(powers[degree - 1], scaled, out=powers[degree])
    quartics = np.empty((coefficients.shape[2], *slopes.shape))
    np.matmul(
        coefficients.transpose(1, 2, 0), powers.transpose(1, 0, 2), out=quartics.transpose(1, 0, 2)
    )
    sums = np.log(quartics.reshape(-1, n_products, *slopes.shape).prod(axis=0)).sum(axis=0)
    for row in np.flatnonzero(~np.isfinite(sums).all(axis=1)):
        sums[row] = np.log1p(slopes[row, :, None] * excess[row]).sum(axis=1)
    return sums
