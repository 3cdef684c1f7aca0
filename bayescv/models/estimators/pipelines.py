"""Looking inside pipelines and other composite estimators."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import impute, preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import snapshot, take_rows
from bayescv.data.splitting import TargetFolds, seeded_splitter
from bayescv.errors import InputError
from bayescv.models.estimators.pretrained import check_not_trained
from bayescv.models.estimators.walk import inside, is_estimator, steps_of, walk
from bayescv.running.seeds import derive_seed
from bayescv.stats.patterns import sole_users

# Steps are matched by exact type, since a subclass may learn anything.
COMPOSITES = (Pipeline, FeatureUnion, ColumnTransformer)
ROW_BY_ROW = (preprocessing.Binarizer, preprocessing.Normalizer, preprocessing.PolynomialFeatures)
ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder)
COLUMN_SUMMARIES = (
    *ENCODERS,
    impute.MissingIndicator,
    impute.SimpleImputer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
)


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
        parameters = part.get_params(deep=False)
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


def fit_transform(step: Any, X: Any, y: np.ndarray | None, **options: Any) -> Any:
    """Fit a step as a Pipeline does."""
    if hasattr(step, "fit_transform"):
        features = step.fit_transform(X, y, **options)
        # PLS and CCA also give the scores of y.
        return features[0] if isinstance(features, tuple) else features
    return step.fit(X, y, **options).transform(X)


def densified(X: Any) -> Any:
    """Fill in the zeros of a sparse matrix, such as a one-hot encoder gives."""
    return X.toarray() if sparse.issparse(X) else X


def as_matrix(X: Any) -> np.ndarray | None:
    """Give X as finite doubles, or None if an estimator would not compute with just those."""
    if sparse.issparse(X) or len(X.shape) != 2:
        return None
    types = X.dtypes.unique() if isinstance(X, pd.DataFrame) else []
    if len(types) and all(dtype.kind in "biuf" for dtype in types):
        # Beside booleans or small integers, single precision stays single.
        common = np.result_type(*{getattr(dtype, "numpy_dtype", dtype) for dtype in types})
        X = X.to_numpy(dtype=common if common.kind == "f" else float, na_value=np.nan)
    array = np.asarray(X)
    if array.dtype.kind not in "biu" and array.dtype != float:
        return None
    array = array.astype(float, copy=False)
    return array if np.isfinite(array).all() else None


def changes_features(transformers: list[Any], data: Dataset) -> np.ndarray:
    """Mark the rows without whose unit the features of other rows might be different."""
    parts = _parts_of(transformers)
    if not all(_learns_nothing(part) or _learns_only_levels(part) for part in parts):
        return np.ones(len(data.rows), dtype=bool)
    units = np.arange(len(data.rows)) if data.groups is None else data.groups[data.rows]
    X = take_rows(data.X, data.rows) if any(type(part) in ENCODERS for part in parts) else None
    return has_own_level(transformers, X, units)


def suits_waic(transformers: list[Any]) -> bool:
    """Tell whether steps learn at most a few summaries of each column, and nothing from y.

    WAIC pays no penalty for what they learn, so after a step such as PCA it is too kind.
    """
    parts = _parts_of(transformers)
    return all(_learns_nothing(part) or type(part) in COLUMN_SUMMARIES for part in parts)


def _parts_of(steps: list[Any]) -> list[Any]:
    return [part.estimator for step in steps for part in walk(step)]


def _learns_nothing(step: Any) -> bool:
    """Judge a step apart from the estimators inside it."""
    if type(step) is ColumnTransformer:
        # A function could pick columns by their values; this selector reads names and types.
        choices = (columns for _, _, columns in step.transformers)
        return all(not callable(c) or type(c) is make_column_selector for c in choices)
    if type(step) is preprocessing.FunctionTransformer:
        # Any other function sees all the rows at once, and could centre or rank them.
        return step.func is None or (isinstance(step.func, np.ufunc) and not step.func.signature)
    if type(step) is preprocessing.SplineTransformer:
        return not isinstance(step.knots, str)
    return type(step) in COMPOSITES + ROW_BY_ROW


def _learns_only_levels(step: Any) -> bool:
    return type(step) in ENCODERS and step.min_frequency is None and step.max_categories is None


def has_own_level(steps: list[Any], X: Any, units: np.ndarray) -> np.ndarray:
    """Mark the rows with a level that an encoder learns from no other unit."""
    marked = np.zeros(len(units), dtype=bool)
    if not any(type(part) in ENCODERS for part in _parts_of(steps)):
        return marked
    step, *later = steps
    if type(step) is Pipeline:
        return has_own_level(steps_of(step) + later, X, units)
    fitted = clone(step).fit(snapshot(X))
    if type(step) in ENCODERS and isinstance(step.categories, str):
        codes = preprocessing.OrdinalEncoder(encoded_missing_value=-1).fit_transform(X)
        for column in np.asarray(codes).T:
            marked |= sole_users(column, units)
    branches = [(part, X) for _, part in inside(step)]
    if type(step) is ColumnTransformer:
        branches = [
            (part, _safe_indexing(X, columns, axis=1))
            for _, part, columns in fitted.transformers_
            if is_estimator(part) and np.size(columns)
        ]
    for part, own in branches:
        if own.shape[1:] != (0,):
            marked |= has_own_level([part], own, units)
    return marked | has_own_level(later, fitted.transform(snapshot(X)), units)
