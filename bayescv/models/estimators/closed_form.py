"""Leave-one-out and WAIC of linear models in closed form."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import take_rows
from bayescv.estimators.linear import BayesianLinear
from bayescv.models.composite.grouping import fit_transform
from bayescv.models.estimators.paths import (
    MIN_STRENGTH,
    is_exact_ridge,
    is_least_squares,
    rounds_little,
)
from bayescv.models.estimators.pipelines import as_matrix, changes_features, suits_waic
from bayescv.models.estimators.predictions import density_values
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise
from bayescv.stats.regression.linear import MIN_SLACK, RidgeFit

N_CHECKED_ROWS = 6
# Predictions this close, in standard deviations of y, count as equal.
AGREEMENT = 1e-7


def has_formula(steps: list[Any]) -> bool:
    """Tell whether the last step has a closed form for leave-one-out."""
    last = steps[-1]
    return is_least_squares(last) or is_exact_ridge(last) or type(last) is BayesianLinear


def leave_one_out(
    steps: list[Any], data: Dataset, needs: Need
) -> tuple[Pointwise, np.ndarray] | None:
    """Give PRESS or the conjugate predictive, where that equals refitting every step."""
    *transformers, last = steps
    if not has_formula(steps) or data.target.shape[1] > 1:
        return None
    least_squares = is_least_squares(last)
    # Least squares with an intercept predicts the same however its columns are scaled.
    ends_scaled = bool(transformers) and type(transformers[-1]) is StandardScaler
    harmless = least_squares and last.fit_intercept and ends_scaled
    keeps_features = ~changes_features(transformers[:-1] if harmless else transformers, data)
    if not keeps_features.any():
        return None
    X, y = _features(transformers, data), data.target[data.rows, 0]

    if type(last) is BayesianLinear:
        fit = clone(last).fit(X, y)._solution
        predictive, accurate = fit.leave_one_out()
        values = density_values(predictive, y, needs)
        p_eff = fit.in_sample_log_density() - values.filled("elpd")
        return replace(values, p_eff=p_eff), accurate & keeps_features

    X = as_matrix(X)
    if X is None:
        return None
    fit = RidgeFit(X, y, getattr(last, "alpha", 0.0), last.fit_intercept)
    if least_squares and not _has_clear_rank(fit, last.tol):
        return None
    prediction = fit.leave_one_out()[0].loc
    accurate = (1 - fit.leverage > MIN_SLACK) & keeps_features
    if not rounds_little(fit, last):
        # The two routes would part first at the rows of highest leverage.
        by_leverage = np.argsort(-fit.leverage)
        rows = by_leverage[accurate[by_leverage]][:N_CHECKED_ROWS]
        if not _refits_agree(last, X, y, rows, prediction):
            return None
    return Pointwise(prediction=prediction[:, None]), accurate


def waic(steps: list[Any], data: Dataset) -> Pointwise | None:
    """Give the WAIC of a `BayesianLinear` after steps that learn little from the rows."""
    *transformers, last = steps
    if type(last) is not BayesianLinear or not suits_waic(transformers) or data.target.shape[1] > 1:
        return None
    fit = clone(last).fit(_features(transformers, data), data.target[data.rows, 0])._solution
    return Pointwise(**fit.waic(), is_mass=np.zeros(fit.n))


def _features(transformers: list[Any], data: Dataset) -> Any:
    X = take_rows(data.X, data.rows)
    for step in transformers:
        X = fit_transform(clone(step), X, None)
    return X


def _refits_agree(
    estimator: Any, X: np.ndarray, y: np.ndarray, rows: np.ndarray, prediction: np.ndarray
) -> bool:
    """Tell whether the long way gives these predictions for a few rows."""
    trials = [(clone(estimator), row) for row in rows]
    if is_exact_ridge(estimator):
        # Ridge turns to this solver on whichever training sets its Cholesky solver fails for.
        trials += [(clone(estimator).set_params(solver="svd"), row) for row in rows[:1]]
    for refit, row in trials:
        others = np.arange(len(y)) != row
        own = refit.fit(X[others], y[others]).predict(X[[row]])
        if not np.allclose(own, prediction[row], rtol=1e-13, atol=AGREEMENT * y.std()):
            return False
    return True


def _has_clear_rank(fit: RidgeFit, tolerance: float) -> bool:
    """Tell whether every solver would agree on the rank, with any one row gone."""
    if tolerance < MIN_STRENGTH**2 and len(fit.singular) < len(fit.norms):
        return False
    slack = 1 - fit.leverage
    weakest = fit.singular[-1:] * np.sqrt(slack[slack > MIN_SLACK].min(initial=1.0))
    return bool((weakest > MIN_STRENGTH * fit.singular[:1]).all())
