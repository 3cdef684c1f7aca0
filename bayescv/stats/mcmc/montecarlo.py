"""Monte Carlo error by batches of draws.

An estimate's *influence* is its first-order error split over `N_BATCHES` runs of consecutive
draws. Influences add when estimates do, so the error of a total counts both the chains'
autocorrelation and the correlation between rows that share draws.
"""

import numpy as np

N_BATCHES = 40


def batch_sums(terms: np.ndarray) -> np.ndarray:
    """Sum each batch along the last axis."""
    length, n_left = divmod(terms.shape[-1], N_BATCHES)
    if not n_left:
        # Unlike reduceat, this lets other threads run.
        return np.einsum("...s->...", terms.reshape(*terms.shape[:-1], N_BATCHES, length))
    return np.add.reduceat(terms, np.arange(N_BATCHES) * terms.shape[-1] // N_BATCHES, axis=-1)


def log_mean_influence(terms: np.ndarray) -> np.ndarray:
    """Give the influence of the log of the mean of positive terms."""
    sums, sizes = batch_sums(terms), batch_sums(np.ones(terms.shape[-1]))
    return sums / sums.sum(axis=-1, keepdims=True) - sizes / sizes.sum()


def as_influence(error: float) -> np.ndarray:
    """Give an influence with this standard error, for an error that no batch shows."""
    return error * np.resize([1, -1], N_BATCHES) * np.sqrt(N_BATCHES - 1) / N_BATCHES


def standard_error(influence: np.ndarray) -> np.ndarray:
    """Turn an influence into a Monte Carlo standard error."""
    squares = np.einsum("...b,...b->...", influence, influence, dtype=float)
    return np.sqrt(squares * N_BATCHES / (N_BATCHES - 1))
