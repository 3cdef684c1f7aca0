"""The spread of a posterior under sampling weights, or where whole groups were given a level.

Weighted log-likelihoods give the right centre, but take a heavy row for many independent ones.
Its true share of the variance is the square of the shift that leaving it out would cause. This is
the sandwich correction of Williams and Savitsky (2021), with the jackknife in place of gradients.
A group can shift the mean by more than importance sampling reaches, so its share comes from the
infinitesimal jackknife (Giordano and Broderick 2023).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, softmax, stdtrit

from bayescv.stats.uncertainty.differences import effective_size

LEVEL, FAINT_PULL = 0.975, 0.05


def shifts(draws: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """Give how each row's log ratios (rows, draws) move the mean of draws (draws, quantities)."""
    return softmax(log_ratios, axis=1) @ (draws - draws.mean(axis=0))


def linear_shifts(draws: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """Give those shifts to first order from each half of the draws, as (rows, 2, quantities).

    The product of the two halves' shifts is a square that Monte Carlo error does not inflate.
    """
    halves = zip(np.array_split(draws, 2), np.array_split(log_ratios, 2, axis=1), strict=True)
    return np.stack([ratios @ (half - half.mean(axis=0)) / len(half) for half, ratios in halves], 1)


def effective_groups(pulls: np.ndarray) -> np.ndarray:
    """Count the equal groups that are worth these, from how hard each (axis 0) pulls on a mean."""
    sizes = np.abs(pulls)
    # Many pulls of mere Monte Carlo error would add up.
    sizes *= sizes > FAINT_PULL * sizes.max(axis=0)
    with np.errstate(invalid="ignore"):
        return np.apply_along_axis(effective_size, 0, sizes)


def few_groups_factors(counts: np.ndarray, share_free: float) -> np.ndarray:
    """Give what widens each mean's normal interval to Welch's, against the best other mean.

    `counts` has the groups behind each mean. `share_free` is the share of their degrees of freedom
    that covariates leave.
    """
    second, first = np.sort(counts)[-2:]
    pairs = np.stack([counts, np.where(counts < first, first, second)])
    df = share_free * (1 / pairs).sum(axis=0) ** 2 / (1 / pairs**2 / (pairs - 1)).sum(axis=0)
    unbiasing = (1 / pairs).sum(axis=0) / ((pairs - 1) / pairs**2).sum(axis=0) / share_free
    return np.sqrt(unbiasing) * stdtrit(df, LEVEL) / ndtri(LEVEL)


def with_sampling_variance(
    draws: np.ndarray, shifts: np.ndarray, weights: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    """Stretch draws about their mean, to the covariance that weighted rows leave.

    What the rows do not explain of the posterior's covariance is owed to the prior, and stays.
    """

    def covariance(whitening: np.ndarray) -> np.ndarray:
        moves = shifts @ whitening
        assumed, actual = ((moves.T * factor) @ moves for factor in (trials / weights, trials))
        return _power(np.eye(len(actual)) - assumed, 1) + actual

    return _stretched(draws, covariance)


def with_group_variance(draws: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Widen draws wherever the groups' `linear_shifts` scatter more than they do."""

    def covariance(whitening: np.ndarray) -> np.ndarray:
        product = (shifts[:, 0] @ whitening).T @ (shifts[:, 1] @ whitening)
        own = np.eye(len(product))
        return own + _power((product + product.T) / 2 - own, 1)

    return _stretched(draws, covariance)


def _stretched(draws: np.ndarray, covariance: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Give draws a new covariance, which is stated in coordinates where theirs is the identity."""
    centred = draws - draws.mean(axis=0)
    spread = np.where(centred.any(axis=0), centred.std(axis=0), 1)
    _, singular, axes = np.linalg.svd(centred / spread / np.sqrt(len(draws)), full_matrices=False)
    kept = singular > 1e-7 * singular[0]
    whitening = axes[kept].T / singular[kept] / spread[:, None]
    colouring = (singular[:, None] * axes * spread)[kept]
    stretch = whitening @ _power(covariance(whitening), 0.5) @ colouring
    return draws.mean(axis=0) + centred @ stretch


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """Raise the positive part of a symmetric matrix to a power."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0) ** exponent) @ vectors.T
