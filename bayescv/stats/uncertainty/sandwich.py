"""The spread of a posterior under sampling weights.

Weighted log-likelihoods give the right centre, but take a heavy row for many independent ones.
Its true share of the variance is the square of the shift that leaving it out would cause. This is
the sandwich correction of Williams and Savitsky (2021), with the jackknife in place of gradients.
"""

import numpy as np
from scipy.special import softmax


def shifts(draws: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """Give how each row's log ratios (rows, draws) move the mean of draws (draws, quantities)."""
    return softmax(log_ratios, axis=1) @ (draws - draws.mean(axis=0))


def with_sampling_variance(
    draws: np.ndarray, shifts: np.ndarray, weights: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    """Stretch draws about their mean, to the covariance that weighted rows leave.

    What the rows do not explain of the posterior's covariance is owed to the prior, and stays.
    """
    centred = draws - draws.mean(axis=0)
    spread = np.where(centred.any(axis=0), centred.std(axis=0), 1)
    _, singular, axes = np.linalg.svd(centred / spread / np.sqrt(len(draws)), full_matrices=False)
    kept = singular > 1e-7 * singular[0]
    # In these coordinates, the posterior's covariance is the identity.
    whitening = axes[kept].T / singular[kept] / spread[:, None]
    moves = shifts @ whitening
    assumed, actual = ((moves.T * factor) @ moves for factor in (trials / weights, trials))
    of_prior = _power(np.eye(kept.sum()) - assumed, 1)
    stretch = whitening @ _power(of_prior + actual, 0.5) @ (singular[:, None] * axes * spread)[kept]
    return draws.mean(axis=0) + centred @ stretch


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """Raise the positive part of a symmetric matrix to a power."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0) ** exponent) @ vectors.T
