"""Make an estimator's own cross-validation hold out whole groups.

Each inner ``cv`` is replaced by index pairs, which needs no metadata routing.
"""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.multioutput import ClassifierChain, RegressorChain
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import label_binarize

from bayescv.data.splitting import TargetFolds, call_splitter, check_groups_whole, k_fold
from bayescv.errors import InputError
from bayescv.models.estimators.pipelines import children, descendants, fit_transform, steps_of
from bayescv.models.estimators.weighting import weights_keyword

# These hand all their training rows, in order, to the estimators inside them.
ROW_PRESERVING = (
    Pipeline,
    FeatureUnion,
    ColumnTransformer,
    TransformedTargetRegressor,
    VotingClassifier,
    VotingRegressor,
)
# To these, cv=None means no cross-validation; to all others in scikit-learn, their default one.
CHAINS = (ClassifierChain, RegressorChain)


def fit_predictor(
    predictor: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, weights: np.ndarray | None
) -> Any:
    """Fit the last step of a pipeline, in place."""
    options = {} if weights is None else {weights_keyword(predictor): weights.copy()}
    if getattr(predictor, "takes_groups", False):
        return predictor.fit(X, y, groups=groups, **options)
    respect_groups(predictor, y, groups)
    predictor.fit(X, y, **options)
    return predictor


def fit_whole(
    estimator: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, weights: np.ndarray | None
) -> Any:
    """Fit an estimator or a pipeline, in place."""
    *transformers, predictor = steps_of(estimator)
    for step in transformers:
        respect_groups(step, y, groups)
        X = fit_transform(step, X, y)
    fit_predictor(predictor, X, y, groups, weights)
    return estimator


def respect_groups(estimator: Any, y: np.ndarray, groups: np.ndarray | None) -> None:
    """Set every ``cv`` inside an estimator to splits of these rows that keep groups whole."""
    if groups is None:
        return
    for child in children(estimator):
        if isinstance(estimator, ROW_PRESERVING) or child is getattr(
            estimator, "final_estimator", None
        ):
            respect_groups(child, y, groups)
        elif buried := [part for part in descendants(child) if _cross_validates(part)]:
            raise InputError(
                f"groups cannot reach the {type(buried[0]).__name__} inside its "
                f"{type(estimator).__name__}. Give it fixed settings; or, in place of an outer "
                "search, use Select(family(...)), which passes groups on."
            )
    if _cross_validates(estimator):
        if isinstance(estimator, RidgeCV | RidgeClassifierCV) and estimator.cv is None:
            # Leave-one-out minimises squared error; folds would switch to R² or accuracy.
            squares = _label_squares if is_classifier(estimator) else "neg_mean_squared_error"
            estimator.set_params(scoring=estimator.scoring or squares, store_cv_results=False)
        estimator.set_params(cv=_pairs(estimator, y, groups))


def _label_squares(classifier: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
    """Score a ridge classifier by its squared distance from labels coded as -1 and 1."""
    coded = label_binarize(y, classes=classifier.classes_, neg_label=-1)
    squares = (classifier.decision_function(X).reshape(coded.shape) - coded) ** 2
    return -np.average(squares.mean(axis=1), weights=sample_weight)


def _cross_validates(estimator: Any) -> bool:
    if isinstance(estimator, CHAINS) and estimator.cv is None:
        return False
    return not isinstance(estimator.get_params(deep=False).get("cv", "none"), str)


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
    if not hasattr(cv, "split"):
        raise InputError(f"{who} cannot be made to follow groups. Use an integer or a splitter.")
    pairs = list(call_splitter(cv, np.zeros((len(y), 1)), y, groups))
    for train, test in pairs:
        check_groups_whole(groups, train, test, who)
    return pairs
