"""Ridge and least squares by Cholesky's method, for tall and well-conditioned data."""

import numpy as np
from scipy.linalg import lapack

# The method loses about as many digits as a column's variance inflation factor has.
MAX_INFLATION = 1e5
# A column's spread must be this share of its distance from 0, or centring leaves mostly rounding.
MIN_RELATIVE_SPREAD = 1e-5
# Centring a block at a time keeps it in cache, and spares a copy of X.
ROWS_AT_ONCE = 2048


class NormalEquations:
    """The products of the centred columns, which serve any penalty."""

    @np.errstate(all="ignore")
    def __init__(self, X: np.ndarray, y: np.ndarray, intercept: bool) -> None:
        self.x_mean = np.ones(len(X)) @ X / len(X) if intercept else np.zeros(X.shape[1])
        self.y_mean = y.mean() if intercept else 0.0
        self.gram, self.moments = np.zeros((X.shape[1], X.shape[1])), np.zeros(X.shape[1])
        for start in range(0, len(X), ROWS_AT_ONCE):
            centred = X[start : start + ROWS_AT_ONCE] - self.x_mean
            self.gram += centred.T @ centred
            self.moments += (y[start : start + ROWS_AT_ONCE] - self.y_mean) @ centred
        self._offsets = len(X) * self.x_mean**2

    @np.errstate(all="ignore")
    def predict(self, X: np.ndarray, alpha: float, max_condition: float) -> np.ndarray | None:
        """Predict new rows; give None if rounding could show, or the condition may be higher."""
        penalised = self.gram + alpha * np.eye(len(self.gram))
        factor, failed = lapack.dpotrf(penalised)
        if failed:
            return None
        variances, squares = np.square(lapack.dtrtri(factor)[0]).sum(axis=1), penalised.diagonal()
        sizes = np.maximum(squares / MAX_INFLATION, MIN_RELATIVE_SPREAD**2 * self._offsets)
        if not ((sizes * variances).max() < 1 and squares.sum() * variances.sum() < max_condition):
            return None
        return self.y_mean + (X - self.x_mean) @ lapack.dpotrs(factor, self.moments)[0]
