"""From a fitted estimator to pointwise scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import densified, take_rows
from bayescv.data.new_features import like_features, of_new_rows
from bayescv.data.response_kind import MULTILABEL
from bayescv.errors import InputError
from bayescv.estimators.linear import BayesianLinear
from bayescv.estimators.sampled import SampledEstimator
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.bayesian.wrappers.transformed import EXPLODES, Transformed
from bayescv.models.composite.naming import describe_parameters
from bayescv.models.composite.predictor import Core, innermost
from bayescv.models.composite.walk import steps_of
from bayescv.models.estimators.predictives import checked, kind_of
from bayescv.models.new_rows import NewRows, known_rows
from bayescv.models.protocol import Diagnostics, Fit
from bayescv.stats.distributions.predictives import Predictive, StudentT, are_counts
from bayescv.stats.distributions.warping import Warped
from bayescv.stats.draws import Need
from bayescv.stats.intervals import LEVELS, ends_of
from bayescv.stats.pointwise import Pointwise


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
        last, inner = steps_of(self.estimator)[-1], innermost(self.estimator).estimator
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
    if is_classifier(predictor):
        read = _multilabel_values if data.kind.holds == MULTILABEL else _class_values
        return read(predictor, X, data, hold_out.test, needs)
    y, predictive = data.target[hold_out.test, 0], None
    # Under a transform of y, the mean too comes from the distribution.
    if data.target.shape[1] == 1 and (Need.DENSITY in needs or innermost(predictor).transformers):
        predictive = _predictive(predictor, X, fitted.y)
    if predictive is None:
        return Pointwise(prediction=checked(predictor.predict(X), data.target.shape[1]))
    if predictive.is_mass and not (are_counts(fitted.y) and are_counts(y)):
        return Pointwise(prediction=predictive.mean()[:, None], is_mass=np.ones(len(y)))
    values = density_values(predictive, y, needs)
    if hold_out.joint and isinstance(innermost(predictor).estimator, BayesianLinear):
        joint = _joint_log_density(innermost(predictor, X), predictive, y)
        return replace(values, elpd=np.full(len(y), joint / len(y)))
    return values


def estimator_rows(fitted: Fitted, data: Dataset, X: Any) -> NewRows:
    """Predict new rows, with a distribution if the estimator has one."""
    new = of_new_rows(data, like_features(X, data.X))
    rows = HoldOut(new.rows)
    if (posterior := posterior_of(fitted, new, rows)) is not None:
        return posterior.as_new_rows()
    if len(steps_of(fitted.estimator)) == 1:
        # No step could change the user's rows, so they need no copy.
        fitted = replace(fitted, features=new.X)
    predictor, features = fitted.predictor_and_features(new, rows)
    if new.target.shape[1] == 1 and not is_classifier(predictor):
        with np.errstate(all="ignore"):
            if (predictive := _predictive(predictor, features, fitted.y)) is not None:
                return known_rows(predictive.mean()[:, None], predictive)
    passed_on = Fitted(predictor, fitted.y, features)
    return known_rows(forecast(passed_on, new, rows, Need.MEAN).filled("prediction"))


def _predictive(predictor: Any, X: Any, y_train: np.ndarray) -> Predictive | None:
    """Give the distribution of y, if the predictor has one in closed form."""
    kind = kind_of(innermost(predictor))
    if kind is None or kind.read is None:
        return None
    core = innermost(predictor, X)
    predictive = kind.read(core.estimator, core.X)
    if not core.transformers:
        return predictive
    warp = core.warp(y_train)
    return Warped(predictive, warp) if warp.is_monotone else None


def density_values(predictive: Predictive, y: np.ndarray, needs: Need) -> Pointwise:
    """Score responses under a predictive distribution. A scale of 0 gives no density."""
    with np.errstate(all="ignore"):
        pit_low = pit_high = predictive.cdf(y) if Need.PIT in needs else None
        if Need.PIT in needs and predictive.is_mass:
            pit_low = predictive.cdf(y - 1)
        values = Pointwise(
            elpd=predictive.logpdf(y),
            prediction=predictive.mean()[:, None],
            pit_low=pit_low,
            pit_high=pit_high,
            crps=predictive.crps(y) if Need.REPLICATES in needs else None,
            is_mass=np.full(len(y), float(predictive.is_mass)),
        )
        if Need.INTERVALS in needs:
            values = values.with_intervals(predictive.quantiles(ends_of(LEVELS)))
    return values


def _joint_log_density(core: Core, predictive: Predictive, y: np.ndarray) -> float:
    linear, log_jacobian = core.estimator, 0.0
    if isinstance(predictive, Warped):
        with np.errstate(all="ignore"):
            y, log_jacobian = predictive.warp.forward(y), predictive.warp.log_jacobian(y).sum()
    return linear._solution.joint_log_density(linear._features(core.X), y) + log_jacobian


def posterior_of(fitted: Fitted, data: Dataset, hold_out: HoldOut) -> Posterior | None:
    """Give the draws of the estimator that predicts, on the scale of y, if it has any."""
    core = innermost(fitted.estimator)
    if not isinstance(core.estimator, SampledEstimator) or kind_of(core) is None:
        return None
    core = innermost(*fitted.predictor_and_features(data, hold_out))
    if not core.transformers:
        return core.estimator._posterior(core.X, data, hold_out)

    warp, z = core.warp(fitted.y), np.full(len(data.y), np.nan)
    z[hold_out.test] = warp.forward(data.target[hold_out.test, 0])
    if not (warp.is_monotone and np.isfinite(z[hold_out.test]).all()):
        return None
    inner = core.estimator._posterior(core.X, replace(data, y=z), hold_out)
    try:
        model = Transformed(inner.model, warp)
    except InputError:
        # It has no slope at some y. Like any other regressor, it still has its own predictions.
        return None
    # Replicates seldom show a pole or an exploding tail, so try a distribution of the same spread.
    stand_in = StudentT(*core.estimator.predict(core.X, return_std=True))
    with np.errstate(all="ignore"):
        if np.isnan(Warped(stand_in, warp).mean()).any():
            model.traits = replace(model.traits, no_mean=EXPLODES)
    return model.bearing_on(inner.chains, inner.training, inner.rows)


def _class_values(fitted: Any, X: Any, data: Dataset, rows: np.ndarray, needs: Need) -> Pointwise:
    kind, targets = data.kind, data.kind.targets
    assert data.codes is not None
    assert targets is not None
    codes, each = data.codes[rows], np.arange(len(rows))
    probability = np.zeros((len(rows), len(targets)))
    if hasattr(fitted, "predict_proba"):
        known = kind.codes_of(fitted.classes_)
        probability[:, known] = checked(fitted.predict_proba(X), len(known))
        with np.errstate(divide="ignore"):
            values = Pointwise(elpd=np.log(probability[each, codes]), is_mass=np.ones(len(rows)))
    else:
        probability[each, kind.codes_of(fitted.predict(X))] = 1
        # Scored as a number, one of many labels is like any other prediction.
        values = Pointwise(is_label=np.full(len(rows), kind.has_indicators or len(targets) == 2))
    if Need.DECISION in needs:
        values = replace(values, decision=kind.codes_of(fitted.predict(X)).astype(float))
    if Need.MARGIN in needs and hasattr(fitted, "decision_function"):
        values = replace(values, margin=_margin(fitted, X, data))
    return replace(values, prediction=probability @ targets)


def _multilabel_values(
    fitted: Any, X: Any, data: Dataset, rows: np.ndarray, needs: Need
) -> Pointwise:
    """Give each label's probability. A row's density takes its labels to be independent."""
    decision = checked(densified(fitted.predict(X)), data.target.shape[1])
    if not hasattr(fitted, "predict_proba"):
        values = Pointwise(prediction=decision, is_label=np.ones(len(rows), dtype=bool))
    else:
        if isinstance(chances := fitted.predict_proba(X), list):
            pairs = zip(chances, fitted.classes_, strict=True)
            chances = np.transpose([one @ np.asarray(labels, float) for one, labels in pairs])
        chances = checked(chances, data.target.shape[1])
        with np.errstate(divide="ignore"):
            elpd = np.log(np.where(data.target[rows] > 0, chances, 1 - chances)).sum(axis=1)
        values = Pointwise(elpd=elpd, prediction=chances, is_mass=np.ones(len(rows)))
    has_margin = Need.MARGIN in needs and hasattr(fitted, "decision_function")
    return replace(
        values, decision=decision, margin=_margin(fitted, X, data) if has_margin else None
    )


def _margin(fitted: Any, X: Any, data: Dataset) -> np.ndarray | None:
    margin = np.asarray(fitted.decision_function(X), dtype=float)
    margin = margin.reshape(len(margin), -1)
    return margin if margin.shape[1] == data.target.shape[1] else None
