"""Conjugate Bayesian linear regression as a scikit-learn estimator."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayescv.data.inputs import densified
from bayescv.data.weights import weighted_rows
from bayescv.errors import InputError
from bayescv.stats.regression.linear import RidgeFit


class BayesianLinear(RegressorMixin, BaseEstimator):
    """Normal linear regression with unknown noise, in closed form.

    Each slope has the prior N(0, sigma^2 / alpha); the intercept and log sigma have flat priors.
    The posterior mean is that of ``Ridge(alpha)``, and the predictive distribution is a Student t.
    There may be more features than rows.

    Parameters
    ----------
    alpha : float or "evidence", default 1.0
        The precision of the slopes' prior relative to the noise. Must be positive. With
        ``"evidence"``, each fit takes the value that maximises its marginal likelihood.

    Attributes
    ----------
    alpha_ : float
        The penalty that was used. It is infinite if the evidence favours slopes of 0.
    coef_ : ndarray of shape (n_features,)
        The slopes' posterior mean.
    intercept_ : float
        The intercept's posterior mean.
    """

    _solution: RidgeFit

    def __init__(self, alpha: float | str = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Compute the posterior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Sampling weights. Rows of weight 0 are left out, and the other weights are scaled to
            average 1. The mean is that of `Ridge` with those.

        Returns
        -------
        self
        """
        is_positive = isinstance(self.alpha, Real) and 0 < float(self.alpha) < np.inf
        if not (is_positive or self._is_tuned):
            raise InputError(f"alpha must be a positive number or 'evidence', not {self.alpha!r}.")
        X, y = validate_data(
            self, densified(X), y, y_numeric=True, dtype=float, ensure_min_samples=2
        )
        rows, weights = weighted_rows(sample_weight, len(y))
        if len(rows) < len(y):
            X, y = X[rows], y[rows]
        alpha = None if self._is_tuned else float(self.alpha)
        self._solution = RidgeFit(X, y.astype(float), alpha, weights=weights)
        self.alpha_, self.coef_ = self._solution.alpha, self._solution.coef
        self.intercept_ = self._solution.y_mean - self._solution.x_mean @ self.coef_
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Give the posterior predictive mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default False
            Also give the predictive standard deviation, noise included.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only with `return_std`.
        """
        X = self._features(X)
        if not return_std:
            return self._solution.mean(X)
        predictive, df = self._solution.predictive(X), self._solution.df
        return predictive.loc, predictive.scale * (np.sqrt(df / (df - 2)) if df > 2 else np.inf)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _is_tuned(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "evidence"

    def _features(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, densified(X), reset=False, dtype=float)
