"""Ridge regression through the SVD, and its conjugate Bayesian reading.

The prior is flat on the intercept and on log sigma, and N(0, sigma^2 / alpha) on each slope.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from bayescv.stats.distributions.predictives import StudentT
from bayescv.stats.regression.evidence import Evidence
from bayescv.stats.regression.svd import graded_svd, rounding_level

# Where 1 - leverage is smaller, dividing by it loses too many digits.
MIN_SLACK = 1e-6


class RidgeFit:
    """The solution for one penalty. With `alpha` = 0 it is minimum-norm least squares.

    With `alpha` = None it takes the penalty with the highest marginal likelihood, which may be
    infinite. `weights`, which average 1, leave only the methods that concern new rows valid.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        alpha: float | None,
        intercept: bool = True,
        weights: np.ndarray | None = None,
    ) -> None:
        self.is_tuned, self.intercept, self.n = alpha is None, intercept, len(y)
        # Measured from a row, a constant column centres to exactly 0 and an offset costs no digits.
        self._origin = X[0].copy() if intercept else np.zeros(X.shape[1])
        centred = np.subtract(X, self._origin, order="F")
        self._shift = np.average(centred, 0, weights) if intercept else np.zeros(X.shape[1])
        centred -= self._shift
        self.x_mean = self._origin + self._shift
        self.y_mean = np.average(y, weights=weights) if intercept else 0.0
        response = y - self.y_mean
        if weights is not None:
            centred *= np.sqrt(weights)[:, None]
            response *= np.sqrt(weights)
        self.norms = np.sqrt(np.einsum("ij,ij->j", centred, centred))
        self.left, self.singular, self.right = graded_svd(centred, self.norms)
        self.y = y
        self.projected = self.left.T @ response
        if alpha is None:
            self._unexplained = response - self.left @ self.projected
            alpha = self._evidence().best_penalties().item()
        self.alpha = alpha
        self.shrinkage = self.singular**2 / (self.singular**2 + alpha)
        self.coef = self.coef_at(alpha)
        self.residuals = response - self.left @ (self.shrinkage * self.projected)
        self.penalised_squares = self.residuals @ self.residuals
        if alpha < np.inf:
            self.penalised_squares += alpha * self.coef @ self.coef
        self.df = self.n - intercept - (0 if alpha > 0 else len(self.singular))

    def _evidence(self) -> Evidence:
        df = self.n - self.intercept
        if len(self.singular) == df:
            # With as many directions as rows, what is left over is rounding.
            self._unexplained[:] = 0
        squares = self._unexplained @ self._unexplained
        return Evidence.of_all_rows(self.singular**2, self.projected, squares, df)

    def centred(self, X: np.ndarray) -> np.ndarray:
        """Take the training rows' means from new rows."""
        return X - self._origin - self._shift

    def coef_at(self, alpha: float) -> np.ndarray:
        """Give the slopes for any penalty."""
        return self.right.T @ (self.singular / (self.singular**2 + alpha) * self.projected)

    @cached_property
    def leverage(self) -> np.ndarray:
        """The diagonal of the hat matrix."""
        return self.left**2 @ self.shrinkage + self.intercept / self.n

    def _factor(self, X: np.ndarray) -> np.ndarray:
        """Give F such that sigma^2 F F' is the posterior covariance of the means at X."""
        centred = self.centred(X)
        inside = centred @ self.right.T
        parts = [inside / np.sqrt(self.singular**2 + self.alpha)]
        parts.append(np.full((len(X), 1), np.sqrt(self.intercept / self.n)))
        if self.alpha > 0 and len(self.singular) < X.shape[1]:
            outside = centred - inside @ self.right
            # Rounding in a large column is no direction that the training rows left open.
            sizes = (self.norms + np.abs(centred)) @ np.abs(self.right.T) @ np.abs(self.right)
            outside[np.abs(outside) < rounding_level(self.right.shape) * sizes] = 0
            outside -= outside @ self.right.T @ self.right
            parts.append(outside / np.sqrt(self.alpha))
        return np.hstack(parts)

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Predict new rows."""
        return self.y_mean + self.centred(X) @ self.coef

    def predictive(self, X: np.ndarray) -> StudentT:
        """Give each new row's posterior predictive distribution."""
        inflation = 1 + np.square(self._factor(X)).sum(axis=1)
        scale = np.sqrt(self.penalised_squares / self.df * inflation)
        return StudentT(self.mean(X), scale, self.df)

    def draws(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Draw the mean at the rows' centre, the slopes and sigma. It needs `alpha` above 0."""
        sigma = np.sqrt(self.penalised_squares / rng.chisquare(self.df, size))
        noise = rng.standard_normal((size, len(self.coef)))
        inside = noise @ self.right.T
        spread = inside / np.sqrt(self.singular**2 + self.alpha) @ self.right
        if len(self.singular) < len(self.coef):
            spread += (noise - inside @ self.right) / np.sqrt(self.alpha)
        level = self.y_mean + sigma * rng.standard_normal(size) * np.sqrt(self.intercept / self.n)
        return level, self.coef + sigma[:, None] * spread, sigma

    def joint_log_density(self, X: np.ndarray, y: np.ndarray) -> float:
        """Give the multivariate t density of new rows taken together."""
        left, singular, _ = np.linalg.svd(self._factor(X), full_matrices=False)
        errors = y - self.mean(X)
        distance = errors @ errors - (left.T @ errors) ** 2 @ (singular**2 / (1 + singular**2))
        return (
            special.gammaln((self.df + len(y)) / 2)
            - special.gammaln(self.df / 2)
            - len(y) / 2 * np.log(np.pi * self.penalised_squares)
            - np.log1p(singular**2).sum() / 2
            - (self.df + len(y)) / 2 * np.log1p(distance / self.penalised_squares)
        )

    def leave_one_out(self) -> tuple[StudentT, np.ndarray]:
        """Give each row's predictive without that row, and the rows where this is accurate."""
        slack, residuals, total = 1 - self.leverage, self.residuals, self.penalised_squares
        is_sure: np.ndarray | bool = slack > MIN_SLACK
        if self.is_tuned:
            slack, residuals, total, is_sure = self._at_own_penalties()
        with np.errstate(all="ignore"):
            squares = total - residuals**2 / slack
            scale = np.sqrt(squares / (self.df - 1) / slack)
            held_out = StudentT(self.y - residuals / slack, scale, self.df - 1)
        return held_out, is_sure & (squares > MIN_SLACK * total)

    def _at_own_penalties(self) -> tuple[np.ndarray, ...]:
        """Give what leaving out each row takes, at the penalty that the other rows choose."""
        slack = 1 - self.intercept / self.n - np.square(self.left).sum(axis=1)
        spans_all = len(self.singular) == self.df
        each = replace(
            self._evidence(),
            df=self.df - 1,
            left=self.left,
            slack=0 * slack if spans_all else slack,
            residuals=self._unexplained,
        )
        found = each.left_out(each.best_penalties())
        if spans_all:
            return *found, np.ones(self.n, dtype=bool)
        # Near a perfect fit, the penalty turns on rounding.
        with np.errstate(all="ignore"):
            remaining = each.squares - each.residuals**2 / slack
        least = MIN_SLACK * (each.squares + self.projected @ self.projected)
        return *found, (slack > MIN_SLACK) & (remaining > least)

    def in_sample_log_density(self) -> np.ndarray:
        """Give each training row's posterior predictive log density."""
        scale = np.sqrt(self.penalised_squares / self.df * (1 + self.leverage))
        return StudentT(self.y - self.residuals, scale, self.df).logpdf(self.y)

    def waic(self) -> dict[str, np.ndarray]:
        """Give WAIC exactly, from the moments of the normal-gamma posterior."""
        shape, rate = self.df / 2, self.penalised_squares / 2
        scaled, leverage = self.residuals**2 / rate, self.leverage
        penalty = (
            (special.polygamma(1, shape) + shape * scaled**2 - 2 * scaled) / 4
            + shape * scaled * leverage
            + leverage**2 / 2
        )
        return {"elpd": self.in_sample_log_density() - penalty, "p_eff": penalty}
