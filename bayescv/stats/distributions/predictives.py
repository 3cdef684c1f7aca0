"""Predictive distributions in closed form, and the continuous ranked probability score."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special, stats


class Predictive(ABC):
    """A distribution for each row's response. Arrays have shape (rows,).

    Attributes
    ----------
    is_mass : bool
        Whether it is over counts, so that `logpdf` is of a probability.
    """

    is_mass = False

    @abstractmethod
    def mean(self) -> np.ndarray:
        """Give the mean, or NaN where there is none."""

    @abstractmethod
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """Give the log density of `y`."""

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Give the probability of a value up to `y`."""

    @abstractmethod
    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        """Give, of shape (rows, chances), the least values with those probabilities up to them."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Predictive":
        """Give the distributions of some rows."""

    @abstractmethod
    def crps(self, y: np.ndarray) -> np.ndarray:
        """Give the continuous ranked probability score of `y`."""


@dataclass(frozen=True)
class StudentT(Predictive):
    """A location-scale Student t for each row; a normal where `df` is None.

    Attributes
    ----------
    loc, scale : ndarray of shape (rows,)
    df : float, ndarray or None
    """

    loc: np.ndarray
    scale: np.ndarray
    df: float | np.ndarray | None = None

    def mean(self) -> np.ndarray:
        """Give the centre."""
        return self.loc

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

    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        """Give the quantiles, which a scale of 0 does not have."""
        df = None if self.df is None else np.reshape(self.df, (-1, 1))
        z = special.ndtri(chances) if df is None else special.stdtrit(df, chances)
        # NumPy is several times as quick with the long axis last.
        return (self.loc + np.where(self.scale > 0, self.scale, np.nan) * np.atleast_2d(z).T).T

    def take(self, rows: np.ndarray) -> "StudentT":
        """Give the distributions of some rows."""
        df = self.df[rows] if isinstance(self.df, np.ndarray) and self.df.ndim else self.df
        return StudentT(self.loc[rows], self.scale[rows], df)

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


@dataclass(frozen=True)
class Counts(Predictive):
    """A negative binomial for each row; a Poisson where `alpha` is None.

    Attributes
    ----------
    mu : ndarray of shape (rows,)
    alpha : float or None
        The variance is ``mu + mu**2 / alpha``.
    """

    mu: np.ndarray
    alpha: float | None = None
    is_mass = True

    def mean(self) -> np.ndarray:
        """Give the mean."""
        return self.mu

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """Give the log probability of `y`."""
        if self.alpha is None:
            return stats.poisson.logpmf(y, self.mu)
        return stats.nbinom.logpmf(y, self.alpha, self.alpha / (self.alpha + self.mu))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Give the probability of a value up to `y`."""
        if self.alpha is None:
            return stats.poisson.cdf(y, self.mu)
        return stats.nbinom.cdf(y, self.alpha, self.alpha / (self.alpha + self.mu))

    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        """Look each mean up among those at which a quantile steps up, since SciPy's is slow."""
        mu = np.where(self.mu >= 0, self.mu, np.nan)[:, None]
        highest = self._ppf(chances.max(), np.nanmax(mu, initial=0))
        if not highest < len(mu):
            return self._ppf(chances, mu)
        counts = np.arange(highest + 1)[:, None]
        if self.alpha is None:
            steps = special.gammainccinv(counts + 1, chances)
        else:
            shares = special.betainccinv(counts + 1, self.alpha, chances)
            steps = self.alpha * shares / (1 - shares)
        return np.hstack([np.searchsorted(column, mu) for column in steps.T]) + 0 * mu

    def _ppf(self, chances: np.ndarray, mu: np.ndarray) -> np.ndarray:
        if self.alpha is None:
            return stats.poisson.ppf(chances, mu)
        return stats.nbinom.ppf(chances, self.alpha, self.alpha / (self.alpha + mu))

    def take(self, rows: np.ndarray) -> "Counts":
        """Give the distributions of some rows."""
        return Counts(self.mu[rows], self.alpha)

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Give E|X - y| - E|X - X'| / 2, for two draws X and X'."""
        # x P(x) / mu is the probability of x - 1 under a distribution of the same family.
        biased = self
        if self.alpha is not None:
            biased = Counts(self.mu * (1 + 1 / self.alpha), self.alpha + 1)
        error = y * (2 * self.cdf(y) - 1) + self.mu * (1 - 2 * biased.cdf(y - 1))
        return error - self._mean_gap() / 2

    def _mean_gap(self) -> np.ndarray:
        """Give E|X - X'|, whose hypergeometric closed form overflows near the Poisson.

        With phi the characteristic function at 2 arctan(u), it is the integral over u > 0 of
        (1 - |phi|^2) / (pi u^2). That is summed here over a grid of log u.
        """
        step, total = 0.25, np.zeros(len(self.mu))
        for u in np.exp(np.arange(-50, 25, step)):
            decay = 4 * self.mu * u**2 / (1 + u**2)
            if self.alpha is not None:
                decay = self.alpha * np.log1p(decay * (1 + self.mu / self.alpha) / self.alpha)
            total -= np.expm1(-decay) / u
        return total * step / np.pi


def are_counts(y: np.ndarray) -> bool:
    """Tell whether all values are whole numbers, 0 or more."""
    return bool(np.all((y >= 0) & (y % 1 == 0)))


def crps_of_draws(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give each row's CRPS from weighted replicates minus the response."""
    order = np.argsort(errors, axis=1)
    errors = np.take_along_axis(errors, order, axis=1)
    weights = np.take_along_axis(np.broadcast_to(weights, errors.shape), order, axis=1)
    weights = weights / weights.sum(axis=1, keepdims=True)
    midpoints = np.cumsum(weights, axis=1) - weights / 2
    return 2 * (weights * errors * ((errors > 0) - midpoints)).sum(axis=1)
