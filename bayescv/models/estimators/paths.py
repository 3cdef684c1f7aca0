"""One fit for a whole path of PLS or PCR components, or of ridge penalties.

One ridge or least-squares fit is a path too, since scikit-learn's checks outlast a small solve.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge

from bayescv.running.caching.fingerprint import written_in
from bayescv.stats.regression.linear import RidgeFit
from bayescv.stats.regression.normal_equations import NormalEquations

# A component this much weaker than the first is rounding noise, which solvers treat differently.
MIN_STRENGTH = 1e-5
# The same, for a component beside the columns' distance from 0.
MIN_SPREAD = 1e-8
# Unscaled, PLSRegression compares y, and the ratio of X to y, with machine epsilon.
MIN_PLS_UNIT = 1e-10


@dataclass(frozen=True)
class Path:
    """The last steps of a pipeline, as a point on a path.

    ``solve(X, y, X_test, values, setting)`` predicts for each value, or gives None where it might
    not equal the separate fits. It is worth calling for `least` values or more.
    """

    solve: Callable[..., Sequence[np.ndarray] | None]
    n_steps: int
    setting: Any
    value: Any
    least: int = 2


def find_path(steps: Sequence[Any]) -> Path | None:
    """Recognise the estimators whose paths have a shortcut."""
    path = _path_of(steps)
    try:
        for step in steps[-path.n_steps :] if path else ():
            step._validate_params()
    except ValueError:
        # Its own fit will say what is wrong.
        return None
    return path


def _path_of(steps: Sequence[Any]) -> Path | None:
    last = steps[-1]
    if type(last) is PLSRegression and _is_count(last.n_components):
        return Path(_pls, 1, last.scale, last.n_components)
    if is_exact_ridge(last):
        least = 1 if _is_unpatched(last) else 2
        return Path(_ridge, 1, (last.fit_intercept, last.solver), last.alpha, least)
    if len(steps) > 1 and is_least_squares(last) and last.fit_intercept:
        pca = steps[-2]
        if type(pca) is PCA and _is_count(pca.n_components):
            return Path(_pcr, 2, pca.svd_solver, pca.n_components)
    if is_least_squares(last) and _is_unpatched(last):
        return Path(_least_squares, 1, last.fit_intercept, 0.0, least=1)
    return None


def _is_unpatched(step: Any) -> bool:
    """Tell whether a step's methods are still scikit-learn's own."""
    return all(
        isinstance(method, FunctionType) and written_in(method).startswith("sklearn.")
        for method in (type(step).fit, type(step).predict)
    )


def is_exact_ridge(step: Any) -> bool:
    """Tell whether a step is a ridge regression with a direct solver."""
    direct = type(step) is Ridge and step.solver in ("auto", "cholesky", "svd")
    return direct and not step.positive and isinstance(step.alpha, Real) and float(step.alpha) > 0


def is_least_squares(step: Any) -> bool:
    """Tell whether a step is ordinary least squares at its default tolerance."""
    return type(step) is LinearRegression and not step.positive and step.tol <= 1e-6


def rounds_little(fit: RidgeFit, estimator: Any) -> bool:
    """Tell whether a Ridge or LinearRegression is so well conditioned that it must equal `fit`."""
    n_features, strongest = len(fit.norms), fit.singular.max(initial=0)
    weakest = fit.singular.min(initial=np.inf)
    if type(estimator) is LinearRegression:
        return _stands_out(weakest, strongest, fit.x_mean, fit.n)
    alpha = estimator.alpha
    if estimator.solver == "svd" or n_features >= fit.n:
        spans_all = len(fit.singular) >= min(n_features, fit.n - fit.intercept)
        penalised = np.sqrt(weakest**2 + alpha if spans_all else alpha)
        return _stands_out(penalised, strongest, fit.x_mean, fit.n)
    # A Cholesky solver is blind to the columns' units, so each column is judged by its own size.
    shares = fit.right.T**2
    variances = shares @ (1 / (fit.singular**2 + alpha)) + np.abs(1 - shares.sum(axis=1)) / alpha
    limits = np.maximum(MIN_STRENGTH * fit.norms, MIN_SPREAD * np.sqrt(fit.n) * np.abs(fit.x_mean))
    return bool((limits**2 * variances < 1).all())


def _stands_out(weakest: float, strongest: float, x_mean: np.ndarray, n_rows: int) -> bool:
    offset = np.sqrt(n_rows) * np.linalg.norm(x_mean)
    return bool(weakest > max(MIN_STRENGTH * strongest, MIN_SPREAD * offset))


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0


def _pls(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, counts: list, scale: bool) -> Any:
    from ikpls.numpy import PLS

    if max(counts) > min(len(X) - 1, X.shape[1]):
        return None
    # ikpls takes whatever is under machine epsilon for 0, so it gets data in units near 1.
    x_mean, y_mean, y_unit = X.mean(axis=0), y.mean(), y.std()
    X = X - x_mean
    spread = np.sqrt(np.einsum("ij,ij->j", X, X) / (len(X) - 1))
    units = spread if scale else np.full_like(spread, spread.max())
    units[units == 0] = 1
    if y_unit == 0 or (not scale and min(y_unit, units[0] / y_unit) < MIN_PLS_UNIT):
        return None
    X /= units
    with warnings.catch_warnings(action="ignore"):
        fit = PLS(center_X=False, center_Y=False, scale_X=False, scale_Y=False, copy=False)
        fit.fit(X, (y - y_mean) / y_unit, max(counts))
    strength = np.linalg.norm(fit.T, axis=0)
    if not _stands_out(strength.min(), strength.max(), x_mean / units, len(X)):
        return None
    return y_mean + y_unit * (fit.B[np.subtract(counts, 1), :, 0] @ ((X_test - x_mean) / units).T)


def _pcr(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, counts: list, solver: str) -> Any:
    n, p = X.shape
    # These are the rules of PCA's "auto", which otherwise turns to a randomised approximation.
    if solver == "auto" and p <= 1000 and n >= 10 * p:
        solver = "covariance_eigh"
    elif solver == "auto" and max(n, p) <= 500:
        solver = "full"
    if solver not in ("full", "covariance_eigh"):
        return None
    fit = RidgeFit(X, y, 0.0)
    most, last = max(counts), np.subtract(counts, 1)
    if most > len(fit.singular) or fit.singular[most - 1] < MIN_STRENGTH * fit.singular[0]:
        return None
    # Where a count falls between tied components, rounding decides which of them PCA keeps.
    power = 1 if solver == "full" else 2
    gaps = -np.diff(fit.singular**power, append=0)[last]
    uncentred = np.hypot(fit.singular[0], np.sqrt(n) * np.linalg.norm(fit.x_mean))
    if gaps.min() < MIN_STRENGTH**2 * uncentred**power:
        return None
    scores = fit.centred(X_test) @ fit.right[:most].T
    path = fit.y_mean + np.cumsum(scores * (fit.projected / fit.singular)[:most], axis=1)
    return path.T[last]


def _ridge(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, alphas: list, setting: Any) -> Any:
    intercept, solver = setting
    # An SVD errs by a share of the largest column, so only on like columns must it agree.
    condition = MIN_STRENGTH**-2 if solver == "svd" else np.inf
    if (found := _by_cholesky(X, y, X_test, alphas, intercept, condition)) or len(alphas) == 1:
        return found
    fit = RidgeFit(X, y, alphas[0], intercept)
    centred = fit.centred(X_test)
    ridges = (Ridge(alpha, fit_intercept=intercept, solver=solver) for alpha in alphas)
    return [
        fit.y_mean + centred @ fit.coef_at(ridge.alpha)
        if rounds_little(fit, ridge)
        else ridge.fit(X, y).predict(X_test)
        for ridge in ridges
    ]


def _least_squares(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, alphas: list, intercept: bool
) -> Any:
    # LinearRegression drops the directions that are much weaker than the strongest.
    return _by_cholesky(X, y, X_test, alphas, intercept, MIN_STRENGTH**-2)


def _by_cholesky(
    X: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray,
    alphas: list,
    intercept: bool,
    max_condition: float,
) -> list[np.ndarray] | None:
    n, p = X.shape
    # Past this many penalties, one SVD costs less than a factorisation for each.
    if not 0 < p < n or len(alphas) * p > 10 * n:
        return None
    equations, predictions = NormalEquations(X, y, intercept), []
    for alpha in alphas:
        if (prediction := equations.predict(X_test, float(alpha), max_condition)) is None:
            return None
        predictions.append(prediction)
    return predictions
