"""Some entries of a normal or Student t vector, given others (Bürkner, Gabry and Vehtari 2021).

Scale matrices have the shape (draws, n, n), and residuals (draws, n). Blocks are the entries to
predict, as arrays of shape (blocks, size). One factorisation of each matrix serves all blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Predictive:
    """The distribution of blocks of one size, each given the entries that it is predicted from.

    Attributes
    ----------
    errors, scales : ndarray of shape (draws, blocks, size)
        Each entry less its conditional centre, and its conditional scale.
    df : ndarray of shape (draws, blocks)
        Infinite for a normal.
    log_density : ndarray of shape (draws, blocks)
        Of a block's entries together.
    """

    errors: np.ndarray
    scales: np.ndarray
    df: np.ndarray
    log_density: np.ndarray


def given_the_others(
    scale: np.ndarray, residuals: np.ndarray, nu: np.ndarray, blocks: Sequence[np.ndarray]
) -> list[Predictive]:
    """Predict each block from all other entries.

    With precision P, block B has the scale matrix inv(P[B, B]), and that times (P r)[B] as errors.
    """
    precision = np.linalg.inv(scale)
    pulls = _times(precision, residuals)
    total, found = (pulls * residuals).sum(axis=1, keepdims=True), []
    for block in blocks:
        spread = np.linalg.inv(precision[:, block[:, :, None], block[:, None, :]])
        errors = _times(spread, pulls[:, block])
        own = (errors * pulls[:, block]).sum(axis=2)
        n_given = residuals.shape[1] - block.shape[1]
        found.append(_predictive(errors, np.linalg.cholesky(spread), nu, own, total - own, n_given))
    return found


def given_the_earlier(
    scale: np.ndarray, residuals: np.ndarray, nu: np.ndarray, blocks: Sequence[np.ndarray]
) -> list[Predictive]:
    """Predict each block, which is a run of neighbours, from the entries before it.

    With Cholesky factor L and shocks z = inv(L) r, block B has the factor L[B, B].
    """
    factor = np.linalg.cholesky(scale)
    shocks = np.empty(residuals.shape)
    # Row by row over all draws is quicker than a triangular solver called for each draw.
    for row in range(shocks.shape[1]):
        explained = np.einsum("dj,dj->d", factor[:, row, :row], shocks[:, :row])
        shocks[:, row] = (residuals[:, row] - explained) / factor[:, row, row]
    squares, found = np.square(shocks), []
    before = np.cumsum(squares, axis=1) - squares
    for block in blocks:
        own_factor = factor[:, block[:, :, None], block[:, None, :]]
        errors, own = _times(own_factor, shocks[:, block]), squares[:, block].sum(axis=2)
        found.append(_predictive(errors, own_factor, nu, own, before[:, block[:, 0]], block[:, 0]))
    return found


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _predictive(
    errors: np.ndarray,
    factor: np.ndarray,
    nu: np.ndarray,
    own: np.ndarray,
    given: np.ndarray,
    n_given: np.ndarray | int,
) -> Predictive:
    """Finish, from the squared distances of a block (`own`) and of the entries that are given."""
    size, df = errors.shape[2], nu[:, None] + n_given + np.zeros(own.shape)
    scales = np.linalg.norm(factor, axis=3)
    log_volume = np.log(np.diagonal(factor, axis1=2, axis2=3)).sum(axis=2)
    if np.isinf(nu).all():
        return Predictive(errors, scales, df, -(own + size * np.log(2 * np.pi)) / 2 - log_volume)
    spread = nu[:, None] + given
    constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2) - log_volume
    kernel = size * np.log(np.pi * spread) + (df + size) * np.log1p(own / spread)
    return Predictive(errors, scales * np.sqrt(spread / df)[..., None], df, constant - kernel / 2)
