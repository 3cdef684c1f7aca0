"""Refuse, before any fit, estimators that a fold cannot support."""

from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils import get_tags

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.estimators.glm import BayesianGLM
from bayescv.estimators.linear import BayesianLinear
from bayescv.estimators.noise import WithNoise
from bayescv.models.composite.grouping import respect_groups
from bayescv.models.composite.predictor import innermost
from bayescv.models.composite.walk import MAX_CHECKED_CANDIDATES, steps_of, variants_of, walk
from bayescv.models.estimators.pipelines import RESCALERS


def check_training_set(estimator: Any, data: Dataset, train: np.ndarray) -> None:
    """Raise `InputError` if the estimator cannot be trained on these observations."""
    steps = steps_of(estimator)
    # Some estimators show the method only once fitted, and a frozen one only on the instance.
    if not (hasattr(type(steps[-1]), "predict") or hasattr(steps[-1], "predict")):
        raise InputError("it has no predict method. End the pipeline with a predictor.")
    if get_tags(estimator).input_tags.pairwise:
        raise InputError("precomputed kernels are not supported. Pass the kernel as a function.")
    core = innermost(estimator).estimator
    for part in walk(estimator):
        if isinstance(own := part.estimator, BayesianGLM | BayesianLinear | WithNoise):
            if data.y.ndim > 1 and (part.gets_response or own is core):
                raise InputError(
                    f"{type(own).__name__} predicts one output, but y has {data.y.shape[1]}. Put "
                    "it inside a MultiOutputRegressor, or compare each output apart."
                )
            if part.gets_response and not isinstance(own, BayesianLinear):
                own._check_response(data.y[data.rows])
    _check_sizes(estimator, len(train), data.X.shape[1] if len(data.X.shape) == 2 else None)
    if is_classifier(estimator) and data.codes is not None and data.kind.classes is not None:
        absent = np.setdiff1d(data.codes[data.rows], data.codes[train])
        if len(absent):
            raise InputError(
                f"the class {data.kind.classes[absent[0]]} is too rare for these folds: one "
                f"training set has none of its {(data.codes == absent[0]).sum()} rows. Merge or "
                "drop it."
            )
    if data.groups is not None:
        for step in steps:
            if not getattr(type(step), "takes_groups", False):
                respect_groups(clone(step), data.y[train], data.groups[train])


def _check_sizes(estimator: Any, n_rows: int, n_features: int | None) -> None:
    for step in steps_of(estimator):
        if isinstance(step, GridSearchCV):
            _check_grid(step, n_rows, n_features)
        elif isinstance(step, WithNoise):
            _check_sizes(step.estimator, _inner_rows(step.cv, n_rows), n_features)
        elif isinstance(step, PLSRegression | PCA):
            # Centring costs one dimension.
            most = min(n_rows - 1, n_features or n_rows)
            _check_count(step, "n_components", most, n_rows, n_features)
        elif isinstance(step, KNeighborsClassifier | KNeighborsRegressor):
            _check_count(step, "n_neighbors", n_rows, n_rows, None)
        elif isinstance(step, BayesianGLM | BayesianLinear) and n_rows < 2:
            raise InputError(
                f"{type(step).__name__} needs 2 training rows or more, but one training set has "
                f"{n_rows}. Use larger training sets, such as a wider window."
            )
        if type(step) not in RESCALERS:
            n_features = None


def _check_count(step: Any, name: str, most: int, n_rows: int, n_features: int | None) -> None:
    value = getattr(step, name)
    if isinstance(value, Integral) and not 1 <= int(value) <= most:
        features = f" and {n_features} features" if n_features else ""
        raise InputError(
            f"{name}={value} does not fit a training set of {n_rows} rows{features}. "
            f"Use from 1 to {most}, or folds with larger training sets."
        )


def _check_grid(search: Any, n_rows: int, n_features: int | None) -> None:
    try:
        ParameterGrid(search.param_grid)
        candidates = list(islice(variants_of(search), MAX_CHECKED_CANDIDATES))
    except (TypeError, ValueError) as error:
        raise InputError(f"its param_grid is not valid. {error}") from error
    for candidate in candidates:
        _check_sizes(candidate, _inner_rows(search.cv, n_rows), n_features)


def _inner_rows(cv: Any, n_rows: int) -> int:
    """Give the size of an inner training set, where `cv` makes it plain."""
    k = 5 if cv is None else cv
    return n_rows * (int(k) - 1) // int(k) if isinstance(k, Integral) and int(k) > 1 else n_rows
