"""One fit for a whole path of PLS or PCR components, or of ridge penalties."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge

from bayescv.stats.linear import RidgeFit

# A component this much weaker than the first is rounding noise, which solvers treat differently.
MIN_STRENGTH = 1e-5


@dataclass(frozen=True)
class Path:
    """The last steps of a pipeline, as a point on a path.

    ``solve(X, y, X_test, values, setting)`` predicts for each value, or gives None where it might
    not equal the separate fits.
    """

    solve: Callable[..., Sequence[np.ndarray] | None]
    n_steps: int
    setting: Any
    value: Any


def find_path(steps: Sequence[Any]) -> Path | None:
    """Recognise the estimators whose paths have a shortcut."""
    last = steps[-1]
    if type(last) is PLSRegression and _is_count(last.n_components):
        return Path(_pls, 1, last.scale, last.n_components)
    if is_exact_ridge(last):
        return Path(_ridge, 1, last.fit_intercept, last.alpha)
    if len(steps) > 1 and is_least_squares(last) and last.fit_intercept:
        pca = steps[-2]
        if type(pca) is PCA and _is_count(pca.n_components):
            return Path(_pcr, 2, pca.svd_solver, pca.n_components)
    return None


def is_exact_ridge(step: Any) -> bool:
    """Tell whether a step is a ridge regression with a direct solver."""
    direct = type(step) is Ridge and step.solver in ("auto", "cholesky", "svd")
    return direct and not step.positive and isinstance(step.alpha, Real) and float(step.alpha) > 0


def is_least_squares(step: Any) -> bool:
    """Tell whether a step is ordinary least squares at its default tolerance."""
    return type(step) is LinearRegression and not step.positive and step.tol <= 1e-6


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0


def _pls(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, counts: list, scale: bool) -> Any:
    from ikpls.numpy import PLS

    if max(counts) > min(len(X) - 1, X.shape[1]):
        return None
    with warnings.catch_warnings(action="ignore"):
        fit = PLS(scale_X=scale, scale_Y=False, ddof=1).fit(X, y, max(counts))
    strength = np.linalg.norm(fit.T, axis=0)
    if not strength.min() > MIN_STRENGTH * strength.max():
        return None
    return fit.predict(X_test)[np.subtract(counts, 1), :, 0]


def _pcr(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, counts: list, solver: str) -> Any:
    n, p = X.shape
    # Past these sizes, PCA's "auto" turns to a randomised approximation.
    exact_by_default = max(n, p) <= 500 or (p <= 1000 and n >= 10 * p)
    if solver not in ("full", "covariance_eigh") and not (solver == "auto" and exact_by_default):
        return None
    fit = RidgeFit(X, y, 0.0)
    most = max(counts)
    if most > len(fit.singular) or fit.singular[most - 1] < MIN_STRENGTH * fit.singular[0]:
        return None
    scores = (X_test - fit.x_mean) @ fit.right[:most].T
    path = fit.y_mean + np.cumsum(scores * (fit.projected / fit.singular)[:most], axis=1)
    return path.T[np.subtract(counts, 1)]


def _ridge(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, alphas: list, intercept: bool) -> Any:
    fit = RidgeFit(X, y, alphas[0], intercept)
    centred = X_test - fit.x_mean
    return [fit.y_mean + centred @ fit.coef_at(alpha) for alpha in alphas]
