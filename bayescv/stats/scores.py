"""Predictive distributions in closed form, and the continuous ranked probability score."""

from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class StudentT:
    """A location-scale Student t for each row; a normal where `df` is None.

    Attributes
    ----------
    loc, scale : ndarray of shape (rows,)
    df : float, ndarray or None
    """

    loc: np.ndarray
    scale: np.ndarray
    df: float | np.ndarray | None = None

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """Give the log density of `y`."""
        z, df = (y - self.loc) / self.scale, self.df
        if df is None:
            return -0.5 * (z**2 + np.log(2 * np.pi)) - np.log(self.scale)
        kernel = -(df + 1) / 2 * np.log1p(z**2 / df)
        return kernel - special.betaln(0.5, df / 2) - 0.5 * np.log(df) - np.log(self.scale)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Give the probability of a value up to `y`."""
        z = (y - self.loc) / self.scale
        return special.ndtr(z) if self.df is None else special.stdtr(self.df, z)

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Give the continuous ranked probability score of `y`."""
        z, df = (y - self.loc) / self.scale, self.df
        twice_pdf = 2 * self.scale * np.exp(self.logpdf(y))
        if df is None:
            rest = twice_pdf - 1 / np.sqrt(np.pi)
        else:
            betas = np.exp(special.betaln(0.5, df - 0.5) - 2 * special.betaln(0.5, df / 2))
            rest = (twice_pdf * (df + z**2) - 2 * np.sqrt(df) * betas) / (df - 1)
        return self.scale * (z * (2 * self.cdf(y) - 1) + rest)


def crps_of_draws(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give each row's CRPS from weighted replicates minus the response."""
    order = np.argsort(errors, axis=1)
    errors = np.take_along_axis(errors, order, axis=1)
    weights = np.take_along_axis(np.broadcast_to(weights, errors.shape), order, axis=1)
    weights = weights / weights.sum(axis=1, keepdims=True)
    midpoints = np.cumsum(weights, axis=1) - weights / 2
    return 2 * (weights * errors * ((errors > 0) - midpoints)).sum(axis=1)
