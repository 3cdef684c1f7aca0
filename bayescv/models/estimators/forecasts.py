"""From a fitted estimator to pointwise scores."""

import inspect
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import take_rows
from bayescv.models.estimators.linear import BayesianLinear
from bayescv.models.estimators.naming import describe_parameters
from bayescv.models.estimators.pipelines import steps_of
from bayescv.models.estimators.sampled import SampledEstimator
from bayescv.models.protocol import Diagnostics, Fit
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise
from bayescv.stats.scores import StudentT


def has_density(estimator: Any) -> bool:
    """Tell whether an estimator, fitted or not, gives a predictive distribution."""
    if is_classifier(estimator):
        return hasattr(estimator, "predict_proba")
    if isinstance(estimator, FrozenEstimator):
        return has_density(estimator.estimator)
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
    takes_std = "return_std" in inspect.signature(getattr(kind, "predict", repr)).parameters
    return takes_std and kind.__name__ != "DummyRegressor"


@dataclass(frozen=True)
class Fitted:
    """A fitted estimator and the `y` that it saw.

    Where `features` is set, the estimator is a pipeline's last step, and those are one hold-out's
    features after the other steps.
    """

    estimator: Any
    y: np.ndarray
    features: Any = None

    def as_fit(self) -> Fit:
        """Add the news of the fit: what a search chose, and how sampling went."""
        last, inner = steps_of(self.estimator)[-1], innermost(self.estimator)[0]
        news = inner._diagnostics() if isinstance(inner, SampledEstimator) else Diagnostics(1)
        if hasattr(last, "best_params_"):
            tried = getattr(last, "cv_results_", {}).get("params", ())
            n_inner = getattr(last, "n_splits_", 0) * len(tried)
            choice = describe_parameters(last.best_params_)
            news = replace(news, n_fits=news.n_fits + n_inner, choices=(choice,))
        return Fit(self, news)

    def predictor_and_features(self, data: Dataset, hold_out: HoldOut) -> tuple[Any, Any]:
        """Give the last step, and the test observations' features as they reach it."""
        *transformers, predictor = steps_of(self.estimator)
        X = take_rows(data.X, hold_out.test) if self.features is None else self.features
        for step in transformers:
            X = step.transform(X)
        return predictor, X


def forecast(fitted: Fitted, data: Dataset, hold_out: HoldOut, needs: Need) -> Pointwise:
    """Score a hold-out's test observations."""
    predictor, X = fitted.predictor_and_features(data, hold_out)
    if data.classes is not None and is_classifier(predictor):
        return _class_values(predictor, X, data, hold_out.test, needs)
    if Need.DENSITY not in needs or data.target.shape[1] > 1 or not has_density(predictor):
        return Pointwise(prediction=checked(predictor.predict(X), data.target.shape[1]))
    predictor, X = innermost(predictor, X)
    y = data.target[hold_out.test, 0]
    values = density_values(_predictive(predictor, X, fitted.y), y, needs)
    if hold_out.joint and isinstance(predictor, BayesianLinear):
        joint = predictor._solution.joint_log_density(predictor._features(X), y)
        return replace(values, elpd=np.full(len(y), joint / len(y)))
    return values


def checked(prediction: Any, n_outputs: int) -> np.ndarray:
    """Give predictions as (rows, outputs), refusing any that are not numbers."""
    prediction = np.asarray(prediction, dtype=float).reshape(len(prediction), n_outputs)
    if not np.isfinite(prediction).all():
        raise ValueError("it predicted NaN or infinity.")
    return prediction


def density_values(predictive: StudentT, y: np.ndarray, needs: Need) -> Pointwise:
    """Score responses under a predictive distribution. A scale of 0 gives no density."""
    with np.errstate(all="ignore"):
        pit = predictive.cdf(y) if Need.PIT in needs else None
        return Pointwise(
            elpd=predictive.logpdf(y),
            prediction=predictive.loc[:, None],
            pit_low=pit,
            pit_high=pit,
            crps=predictive.crps(y) if Need.REPLICATES in needs else None,
            is_mass=np.zeros(len(y)),
        )


def _predictive(fitted: Any, X: Any, y_train: np.ndarray) -> StudentT:
    if isinstance(fitted, BayesianLinear):
        return fitted._solution.predictive(fitted._features(X))
    mean, std = fitted.predict(X, return_std=True)
    std = np.ravel(std)
    if hasattr(fitted, "kernel_") and hasattr(fitted, "normalize_y"):
        # A Gaussian process leaves its noise variance, alpha, out of the std that it returns.
        scale = np.var(y_train) if fitted.normalize_y and np.ptp(y_train * 1.0) else 1.0
        noise = np.max(fitted.alpha) if np.ptp(fitted.alpha) == 0 else np.nan
        std = np.sqrt(std**2 + noise * scale)
    return StudentT(checked(mean, 1)[:, 0], std)


def _class_values(fitted: Any, X: Any, data: Dataset, rows: np.ndarray, needs: Need) -> Pointwise:
    assert data.codes is not None
    assert data.class_targets is not None
    codes, each = data.codes[rows], np.arange(len(rows))
    probability = np.zeros((len(rows), len(data.class_targets)))
    if hasattr(fitted, "predict_proba"):
        known = data.class_codes(fitted.classes_)
        probability[:, known] = checked(fitted.predict_proba(X), len(known))
        with np.errstate(divide="ignore"):
            values = Pointwise(elpd=np.log(probability[each, codes]), is_mass=np.ones(len(rows)))
    else:
        probability[each, data.class_codes(fitted.predict(X))] = 1
        # Beside a regressor, one of many labels is a number like any other prediction.
        is_label = data.has_indicators or len(data.class_targets) == 2
        values = Pointwise(is_label=np.full(len(rows), is_label))
    if Need.DECISION in needs:
        wrong = data.class_codes(fitted.predict(X)) != codes
        values = replace(values, misclassified=wrong.astype(float))
    return replace(values, prediction=probability @ data.class_targets)


def innermost(fitted: Any, X: Any = None) -> tuple[Any, Any]:
    """Follow searches and pipelines to the estimator that predicts, and take `X` along."""
    if isinstance(fitted, FrozenEstimator):
        return innermost(fitted.estimator, X)
    if hasattr(fitted, "best_estimator_"):
        return innermost(fitted.best_estimator_, X)
    if isinstance(fitted, Pipeline):
        for _, step in fitted.steps[:-1]:
            X = step.transform(X) if X is not None and hasattr(step, "transform") else X
        return innermost(fitted[-1], X)
    return fitted, X
