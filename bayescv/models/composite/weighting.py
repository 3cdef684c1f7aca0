"""How sample weights reach each fit and each score inside an estimator."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
import sklearn
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
)
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from bayescv.errors import InputError
from bayescv.metrics.scorers import is_scorer, takes_weights
from bayescv.models.composite.walk import Part, Role, inside, is_search, walk

# These pass weights on only by scikit-learn's metadata routing, which boosting cannot take part in.
NEED_ROUTING = (
    Pipeline,
    ClassifierChain,
    FixedThresholdClassifier,
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
    RFECV,
    SelfTrainingClassifier,
    TunedThresholdClassifierCV,
)
BOOSTING = (AdaBoostClassifier, AdaBoostRegressor)
# These draw rows by their weights, so that their members need not take any.
BAGGING = (BaggingClassifier, BaggingRegressor)


def check_takes_weights(predictor: Any) -> None:
    """Refuse an estimator in which some fit or score would go without the weights."""
    parts = list(walk(predictor))
    for part in parts:
        if reason := _obstacle(part, _needs_routing(parts)):
            raise InputError(f"{reason} Use an estimator that can, or leave out the weights.")


@contextmanager
def passing_weights(
    estimator: Any, weights: np.ndarray | None, predicts: bool
) -> Iterator[dict[str, np.ndarray]]:
    """Prepare an estimator in place, and give the arguments for its fit.

    Whatever predicts gets the weights. A step that transforms gets them if it has asked, with
    ``set_fit_request``.
    """
    parts = [] if weights is None else list(walk(estimator))
    is_wanted = _request(estimator) is not False and (
        predicts or any(_request(part.estimator) for part in parts)
    )
    if weights is None or not is_wanted:
        yield {}
        return
    with sklearn.config_context(enable_metadata_routing=_needs_routing(parts)):
        for part in parts if _needs_routing(parts) else ():
            _make_requests(part.estimator, predicts and part.predicts)
        yield {"sample_weight": weights.copy()}


def _needs_routing(parts: list[Part]) -> bool:
    return any(
        isinstance(part.estimator, NEED_ROUTING) or _request(part.estimator) is not None
        for part in parts
    )


def _request(estimator: Any, method: str = "fit") -> Any:
    """Give what the user has said with ``set_fit_request`` or its like, if anything."""
    said = vars(estimator).get("_metadata_request")
    return None if said is None else getattr(said, method).requests.get("sample_weight")


def _make_requests(estimator: Any, is_weighted: bool) -> None:
    for method in ("fit", "score"):
        if hasattr(type(estimator), f"set_{method}_request") and _names_weights(estimator, method):
            said = _request(estimator, method)
            ask = getattr(estimator, f"set_{method}_request")
            ask(sample_weight=is_weighted if said is None else bool(said))
    if is_scorer(scorer := _scorer_of(estimator)) and takes_weights(scorer):
        weighted = copy(scorer).set_score_request(sample_weight=is_weighted)
        # Of several scorers, the one that decides is enough.
        is_named = isinstance(deciding := getattr(estimator, "refit", None), str)
        estimator.scoring = {deciding: weighted} if is_named else weighted


def _obstacle(part: Part, is_routed: bool) -> str | None:
    estimator, name = part.estimator, type(part.estimator).__name__
    if part.resampler is not None:
        return f"{type(part.resampler).__name__} cannot resample sample_weight with its rows."
    is_bagged = any(isinstance(outer, BAGGING) for outer in part.outer)
    if not part.predicts or is_bagged or isinstance(estimator, FrozenEstimator):
        return None
    if is_routed and isinstance(estimator, BOOSTING):
        return f"{name} cannot be given sample_weight inside or around a pipeline of another model."
    has_members = any(role in (Role.DELEGATE, Role.MEMBER) for role, _ in inside(estimator))
    is_known = type(estimator).__module__.startswith("sklearn.") or isinstance(estimator, Pipeline)
    passes_on = has_members and (is_known or is_search(estimator))
    if not (passes_on or _names_weights(estimator, "fit")):
        return f"{name} cannot be fitted with sample_weight."
    if not _scores_with_weights(estimator, is_routed):
        return f"{name} cannot give sample_weight to its scoring."
    return None


def _scores_with_weights(estimator: Any, is_routed: bool) -> bool:
    if (scorer := _scorer_of(estimator)) is None:
        return not is_search(estimator) or _names_weights(estimator.estimator, "score")
    if is_scorer(scorer):
        return takes_weights(scorer)
    return not is_routed and callable(scorer) and _names_weights(scorer, "__call__")


def _scorer_of(estimator: Any) -> Any:
    """Give what an inner cross-validation chooses by, if that is not an estimator's own score."""
    parameters = estimator.get_params(deep=False)
    scoring, deciding = parameters.get("scoring"), parameters.get("refit")
    if "cv" not in parameters or scoring is None:
        return None
    if isinstance(scoring, dict | list | tuple | set) and isinstance(deciding, str):
        scoring = scoring[deciding] if isinstance(scoring, dict) else deciding
    return get_scorer(scoring) if isinstance(scoring, str) else scoring


def _names_weights(owner: Any, method: str) -> bool:
    function = owner if method == "__call__" else getattr(owner, method, None)
    return function is not None and "sample_weight" in inspect.signature(function).parameters
