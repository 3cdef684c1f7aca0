"""A singular value decomposition that loses no column beside a far larger one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from scipy import linalg

EPS = np.finfo(float).eps
# The usual SVD errs by EPS times the largest column, which is harmless to columns this much less.
MAX_PLAIN_RATIO = 1e6

Svd = tuple[np.ndarray, np.ndarray, np.ndarray]
# Holds the latest matrix together with its SVD, while that is being reused.
_latest: ContextVar[list[tuple[np.ndarray, Svd]] | None] = ContextVar("svd", default=None)


@contextmanager
def reusing_svd() -> Iterator[None]:
    """Decompose a matrix once if it comes several times running, as it does for each penalty."""
    token = _latest.set([])
    try:
        yield
    finally:
        _latest.reset(token)


def rounding_level(shape: tuple[int, ...]) -> float:
    """Give the share of a column that a factorisation may get wrong."""
    return 8 * np.sqrt(max(shape)) * EPS


def graded_svd(X: np.ndarray, norms: np.ndarray) -> Svd:
    """Give the thin SVD of X, whose columns have these norms, less its null directions.

    Columns of very unequal size go through a pivoted QR and the Jacobi SVD of Drmač and Veselić
    (LAPACK's dgejsv), both of which err on each column in proportion to that column.
    Neither X nor the result may be changed afterwards.
    """
    if (latest := _latest.get()) is None:
        return _decomposed(X, norms)
    for matrix, svd in latest:
        if np.array_equal(matrix, X):
            return svd
    latest.clear()
    latest[:] = [(X, svd := _decomposed(X, norms))]
    return svd


def _decomposed(X: np.ndarray, norms: np.ndarray) -> Svd:
    if norms.max() <= MAX_PLAIN_RATIO * norms[norms > 0].min(initial=np.inf):
        left, singular, right = np.linalg.svd(X, full_matrices=False)
        kept = singular > singular[0] * rounding_level(X.shape)
        return left[:, kept], singular[kept], right[kept]

    basis, triangle, order = linalg.qr(X, mode="economic", pivoting=True)
    noise = _clear_rounding(triangle, rounding_level(X.shape) * norms[order])
    used = triangle.any(axis=1)
    # joba=2 allows for the scales of rows and columns alike, and jobr=0 drops no small values.
    singular, right, left, scale, _, failed = linalg.lapack.dgejsv(
        triangle[used].T, joba=2, jobr=0, jobp=0
    )
    if failed:
        raise np.linalg.LinAlgError("SVD did not converge")
    singular *= scale[0] / scale[1]
    kept = singular > np.linalg.norm(right.T * noise, axis=1)
    return basis[:, used] @ left[:, kept], singular[kept], right[np.argsort(order)][:, kept].T


def _clear_rounding(triangle: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Zero what rounding leaves of a large, redundant column: it would pass for a feature.

    Takes each column's own rounding error, and gives it with what the column inherits.
    """
    remainders = np.sqrt(np.cumsum(triangle[::-1] ** 2, axis=0))[::-1]
    for step, row in enumerate(triangle):
        row[remainders[step] <= noise] = 0
        if row[step]:
            # A column inherits the rounding of those that it is made of.
            noise = np.maximum(noise, np.abs(row / row[step]) * noise[step])
    return noise
