"""From a fitted estimator to pointwise scores."""

import inspect
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from bayescv.data.dataset import Dataset
from bayescv.models.estimators.glm import BayesianGLM
from bayescv.models.estimators.linear import BayesianLinear
from bayescv.models.protocol import Sampled, Scored
from bayescv.stats.heldout import Columns
from bayescv.stats.scores import StudentT


def has_density(estimator: Any) -> bool:
    """Tell whether an estimator, fitted or not, gives a predictive distribution."""
    if is_classifier(estimator):
        return hasattr(estimator, "predict_proba")
    if isinstance(estimator, Pipeline):
        return has_density(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return has_density(estimator.best_estimator_)
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return has_density(estimator.estimator)
    return _gives_std(estimator.__class__)


@lru_cache
def _gives_std(kind: Any) -> bool:
    # DummyRegressor accepts return_std only to answer with zeros.
    takes_std = "return_std" in inspect.signature(kind.predict).parameters
    return takes_std and kind.__name__ != "DummyRegressor"


def forecast(
    fitted: Any, X: Any, data: Dataset, rows: np.ndarray, wanted: frozenset[str]
) -> Scored | Sampled:
    """Score the observations `rows`, whose features are `X`."""
    scored = Scored({}, choice=_choice(fitted))
    if "log_lik" in wanted and has_density(fitted):
        fitted, X = _innermost(fitted, X)
        if isinstance(fitted, BayesianGLM):
            return fitted._held_out(X, data, rows, scored)
        if not is_classifier(fitted) and data.target.shape[1] == 1:
            y = data.target[rows, 0]
            scored.columns = density_columns(_predictive(fitted, X), y, wanted)
            if "joint" in wanted and isinstance(fitted, BayesianLinear):
                joint = fitted._solution.joint_log_density(fitted._features(X), y)
                scored.columns["elpd"] = np.full(len(y), joint / len(y))
            return scored
    if is_classifier(fitted):
        scored.columns = _class_columns(fitted, X, data, rows, wanted)
    else:
        scored.columns = {"prediction": checked(fitted.predict(X), data.target.shape[1])}
    return scored


def checked(prediction: Any, n_outputs: int) -> np.ndarray:
    """Give predictions as (rows, outputs), refusing any that are not numbers."""
    prediction = np.asarray(prediction, dtype=float).reshape(len(prediction), n_outputs)
    if not np.isfinite(prediction).all():
        raise ValueError("it predicted NaN or infinity.")
    return prediction


def density_columns(predictive: StudentT, y: np.ndarray, wanted: frozenset[str]) -> Columns:
    """Score responses under a predictive distribution. A scale of 0 gives no density."""
    columns = {"prediction": predictive.loc[:, None], "is_mass": np.zeros(len(y))}
    with np.errstate(all="ignore"):
        columns["elpd"] = predictive.logpdf(y)
        if "cdf" in wanted:
            columns["pit_low"] = columns["pit_high"] = predictive.cdf(y)
        if "crps" in wanted:
            columns["crps"] = predictive.crps(y)
    return columns


def _predictive(fitted: Any, X: Any) -> StudentT:
    if isinstance(fitted, BayesianLinear):
        return fitted._solution.predictive(fitted._features(X))
    mean, std = fitted.predict(X, return_std=True)
    std = np.ravel(std)
    if hasattr(fitted, "kernel_") and np.ndim(getattr(fitted, "alpha", ())) == 0:
        # A Gaussian process leaves its noise variance, alpha, out of the std that it returns.
        std = np.sqrt(std**2 + fitted.alpha * np.square(fitted._y_train_std))
    return StudentT(checked(mean, 1)[:, 0], std)


def _class_columns(
    fitted: Any, X: Any, data: Dataset, rows: np.ndarray, wanted: frozenset[str]
) -> Columns:
    assert data.codes is not None
    assert data.class_targets is not None
    codes, columns = data.codes[rows], {}
    probability = np.zeros((len(rows), len(data.class_targets)))
    if hasattr(fitted, "predict_proba"):
        known = data.class_codes(fitted.classes_)
        probability[:, known] = checked(fitted.predict_proba(X), len(known))
        with np.errstate(divide="ignore"):
            columns["elpd"] = np.log(probability[np.arange(len(rows)), codes])
        columns["is_mass"] = np.ones(len(rows))
    else:
        probability[np.arange(len(rows)), data.class_codes(fitted.predict(X))] = 1
    if "error_rate" in wanted:
        # The estimator's own decision, which need not be its most probable class.
        columns["error_rate"] = (data.class_codes(fitted.predict(X)) != codes).astype(float)
    return columns | {"prediction": probability @ data.class_targets}


def _innermost(fitted: Any, X: Any) -> tuple[Any, Any]:
    """Follow searches and pipelines to the estimator that predicts, since they hide its std."""
    if hasattr(fitted, "best_estimator_"):
        return _innermost(fitted.best_estimator_, X)
    if isinstance(fitted, Pipeline):
        for _, step in fitted.steps[:-1]:
            X = step.transform(X) if hasattr(step, "transform") else X
        return _innermost(fitted[-1], X)
    return fitted, X


def _choice(fitted: Any) -> str | None:
    if hasattr(fitted, "best_label_"):
        return fitted.best_label_
    if hasattr(fitted, "best_params_"):
        return describe_parameters(fitted.best_params_)
    return None


def describe_value(value: Any) -> str:
    """Write a parameter's value briefly."""
    if isinstance(value, float | np.floating) and len(str(value)) > 10:
        return f"{value:.6g}"
    return getattr(value, "__name__", None) or " ".join(str(value).split())


def describe_parameters(parameters: dict[str, Any]) -> str:
    """Write parameters as they appear in a candidate's label."""
    return ", ".join(f"{name}={describe_value(value)}" for name, value in parameters.items())
