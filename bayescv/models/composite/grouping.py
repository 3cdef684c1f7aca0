"""Make an estimator's own cross-validation hold out whole groups.

Each inner ``cv`` is replaced by index pairs, which needs no metadata routing.
"""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.multioutput import ClassifierChain, RegressorChain
from sklearn.preprocessing import label_binarize

from bayescv.data.splitting import TargetFolds, call_splitter, check_groups_whole, k_fold
from bayescv.errors import InputError
from bayescv.models.composite.walk import parameters_of, steps_of, walk
from bayescv.models.composite.weighting import passing_weights

# To these, cv=None means no cross-validation; to all others in scikit-learn, their default one.
CHAINS = (ClassifierChain, RegressorChain)


def fit_step(
    step: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, weights: np.ndarray | None
) -> Any:
    """Fit a step that transforms, in place, and give its output."""
    respect_groups(step, y, groups)
    with passing_weights(step, weights, predicts=False) as options:
        return fit_transform(step, X, y, **options)


def fit_predictor(
    predictor: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, weights: np.ndarray | None
) -> Any:
    """Fit the last step of a pipeline, in place."""
    takes_groups = getattr(type(predictor), "takes_groups", False)
    respect_groups(predictor, y, None if takes_groups else groups)
    with passing_weights(predictor, weights, predicts=True) as options:
        predictor.fit(X, y, **options, **({"groups": groups} if takes_groups else {}))
    return predictor


def fit_whole(
    estimator: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, weights: np.ndarray | None
) -> Any:
    """Fit an estimator or a pipeline, in place."""
    *transformers, predictor = steps_of(estimator)
    for step in transformers:
        X = fit_step(step, X, y, groups, weights)
    fit_predictor(predictor, X, y, groups, weights)
    return estimator


def respect_groups(estimator: Any, y: np.ndarray, groups: np.ndarray | None) -> None:
    """Set every ``cv`` inside an estimator to splits of these rows that keep groups whole."""
    if groups is None:
        return
    for part in [part for part in walk(estimator) if _cross_validates(part.estimator)]:
        inner = part.estimator
        if not part.gets_all_rows:
            raise InputError(
                f"groups cannot reach the {type(inner).__name__} inside its "
                f"{type(part.outer[0]).__name__}. Give it fixed settings; or, in place of an outer "
                "search, use Select(family(...)), which passes groups on."
            )
        if isinstance(inner, RidgeCV | RidgeClassifierCV) and inner.cv is None:
            # Leave-one-out minimises squared error; folds would switch to R² or accuracy.
            squares = _label_squares if is_classifier(inner) else "neg_mean_squared_error"
            inner.set_params(scoring=inner.scoring or squares, store_cv_results=False)
        inner.set_params(cv=_pairs(inner, y, groups))


def check_copies_stay_together(estimator: Any) -> None:
    """Refuse an inner cross-validation of rows that an earlier step has copied or made up."""
    for part in walk(estimator):
        # This is how imbalanced-learn marks the samplers that only drop rows.
        kind = getattr(part.resampler, "_sampling_type", None)
        adds_rows = part.resampler is not None and kind not in ("under-sampling", "clean-sampling")
        if adds_rows and _cross_validates(part.estimator):
            sampler, inner = type(part.resampler).__name__, type(part.estimator).__name__
            raise InputError(
                f"its {sampler} comes before a {inner}, which would then train on copies of the "
                f"rows that it validates on. Put the pipeline, with its {sampler}, inside the "
                f"{inner} or inside Select(family(...))."
            )


def _label_squares(classifier: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
    """Score a ridge classifier by its squared distance from labels coded as -1 and 1."""
    coded = label_binarize(y, classes=classifier.classes_, neg_label=-1)
    squares = (classifier.decision_function(X).reshape(coded.shape) - coded) ** 2
    return -np.average(squares.mean(axis=1), weights=sample_weight)


def _cross_validates(estimator: Any) -> bool:
    if isinstance(estimator, CHAINS) and estimator.cv is None:
        return False
    return not isinstance(parameters_of(estimator).get("cv", "none"), str)


def _pairs(estimator: Any, y: np.ndarray, groups: np.ndarray) -> list:
    cv, who = estimator.cv, f"the cv of its {type(estimator).__name__}"
    if isinstance(cv, TargetFolds):
        cv = cv.n_splits
    n_groups = len(np.unique(groups))
    if cv is None or isinstance(cv, Integral):
        k = min(5, n_groups) if cv is None else int(cv)
        if not 2 <= k <= n_groups:
            raise InputError(f"{who} needs {max(k, 2)} groups, but a training set has {n_groups}.")
        cv = k_fold(k, is_classifier(estimator), grouped=True, seed=None)
        if is_classifier(estimator) and y.ndim == 1:
            # Ties between folds must not turn on the names of the classes.
            y = pd.factorize(y)[0]
    if not hasattr(cv, "split"):
        raise InputError(f"{who} cannot be made to follow groups. Use an integer or a splitter.")
    pairs = list(call_splitter(cv, np.zeros((len(y), 1)), y, groups))
    for train, test in pairs:
        check_groups_whole(groups, train, test, who)
    return pairs


def fit_transform(step: Any, X: Any, y: np.ndarray | None, **options: Any) -> Any:
    """Fit a step as a Pipeline does."""
    if hasattr(step, "fit_transform"):
        features = step.fit_transform(X, y, **options)
        # PLS and CCA also give the scores of y.
        return features[0] if isinstance(features, tuple) else features
    return step.fit(X, y, **options).transform(X)
