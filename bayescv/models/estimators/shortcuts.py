"""Leave-one-out and WAIC of linear models in closed form."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import Normalizer, PolynomialFeatures, StandardScaler

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import take_rows
from bayescv.models.estimators.forecasts import density_columns
from bayescv.models.estimators.linear import BayesianLinear
from bayescv.models.estimators.paths import MIN_STRENGTH, is_exact_ridge, is_least_squares
from bayescv.models.estimators.pipelines import as_matrix, blind_features, children
from bayescv.stats.heldout import Columns
from bayescv.stats.linear import MIN_SLACK, RidgeFit


def _is_stateless(step: Any) -> bool:
    """Tell whether holding a row out leaves every row's features as they are."""
    if type(step) is ColumnTransformer:
        fixed_columns = not any(callable(columns) for _, _, columns in step.transformers)
        return fixed_columns and all(map(_is_stateless, children(step)))
    return type(step) in (PolynomialFeatures, Normalizer)


def leave_one_out(
    steps: list[Any], data: Dataset, wanted: frozenset[str]
) -> tuple[Columns, np.ndarray] | None:
    """Give PRESS or the conjugate predictive, where that equals refitting every step."""
    *transformers, last = steps
    least_squares = is_least_squares(last)
    if not (least_squares or is_exact_ridge(last) or type(last) is BayesianLinear):
        return None
    # Least squares with an intercept predicts the same however its columns are scaled.
    ends_scaled = bool(transformers) and type(transformers[-1]) is StandardScaler
    harmless = least_squares and last.fit_intercept and ends_scaled
    if not all(map(_is_stateless, transformers[:-1] if harmless else transformers)):
        return None
    fit = _fit(steps, data)
    if fit is None or (least_squares and not _well_conditioned(fit)):
        return None

    predictive, accurate = fit.leave_one_out()
    if type(last) is not BayesianLinear:
        return {"prediction": predictive.loc[:, None]}, 1 - fit.leverage > MIN_SLACK
    columns = density_columns(predictive, fit.y, wanted)
    return columns | {"p_eff": fit.in_sample_log_density() - columns["elpd"]}, accurate


def waic(steps: list[Any], data: Dataset) -> Columns | None:
    """Give the WAIC of a `BayesianLinear` after steps that never see y."""
    fit = _fit(steps, data) if type(steps[-1]) is BayesianLinear else None
    return None if fit is None else fit.waic() | {"is_mass": np.zeros(fit.n)}


def _fit(steps: list[Any], data: Dataset) -> RidgeFit | None:
    *transformers, last = steps
    X = take_rows(data.X, data.rows)
    X = blind_features(transformers, X, data.y[data.rows], X)
    if X is None or data.target.shape[1] > 1:
        return None
    if type(last) is BayesianLinear:
        return BayesianLinear(**last.get_params()).fit(X, data.target[data.rows, 0])._solution
    X = as_matrix(X)
    if X is None:
        return None
    return RidgeFit(X, data.target[data.rows, 0], getattr(last, "alpha", 0.0), last.fit_intercept)


def _well_conditioned(fit: RidgeFit) -> bool:
    """Tell whether every solver would agree on the rank, with any one row gone."""
    slack = 1 - fit.leverage
    weakest = fit.singular[-1:] * np.sqrt(slack[slack > MIN_SLACK].min(initial=1.0))
    return bool((weakest > MIN_STRENGTH * fit.singular[:1]).all())
