"""Seed every random part of an estimator."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from numbers import Integral
from typing import Any

from sklearn import preprocessing
from sklearn.base import clone
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

from bayescv.data.splitting import TargetFolds, seeded_splitter
from bayescv.errors import InputError
from bayescv.estimators.pretrained import check_not_trained
from bayescv.models.composite.walk import parameters_of, walk
from bayescv.running.seeds import derive_seed


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone an estimator, and seed every part whose randomness was left open.

    Parts with one seed would be copies of each other. The first gets `seed`, and the others get
    seeds from their places in line, so that pipelines which start alike are seeded alike.
    """
    if not hasattr(estimator, "__sklearn_tags__"):
        raise InputError(
            f"{type(estimator).__name__} does not say what kind of estimator it is, which "
            "scikit-learn requires. Let it inherit from RegressorMixin or ClassifierMixin, and "
            "then from BaseEstimator."
        )
    given, estimator = estimator, clone(estimator)
    check_not_trained(given, estimator)
    seeds, splitter_seeds = _seeds_from(seed), _seeds_from(seed)
    for part in (found.estimator for found in walk(estimator)):
        parameters = parameters_of(part)
        if parameters.get("random_state", 0) is None:
            part.set_params(random_state=next(seeds))
        elif _shuffles_unseeded(part):
            part.set_params(cv=TargetFolds(part.cv or 5, part.target_type, next(seeds)))
        elif parameters.get("score_func") in (mutual_info_classif, mutual_info_regression):
            part.set_params(score_func=partial(part.score_func, random_state=next(seeds)))
        if hasattr(parameters.get("cv"), "split"):
            part.set_params(cv=seeded_splitter(parameters["cv"], next(splitter_seeds)))
    return estimator


def _seeds_from(seed: int) -> Iterator[int]:
    yield seed
    for place in count(1):
        yield derive_seed(seed, f"part {place}")


def _shuffles_unseeded(part: Any) -> bool:
    """Recognise a TargetEncoder that needs a splitter, as its own random_state is deprecated."""
    return (
        isinstance(part, preprocessing.TargetEncoder)
        and isinstance(part.cv, Integral | None)
        and getattr(part, "shuffle", True)
        and getattr(part, "random_state", "deprecated") == "deprecated"
    )
