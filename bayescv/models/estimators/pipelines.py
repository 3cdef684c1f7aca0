"""What a pipeline's steps learn from the rows, which decides whether a shortcut is exact."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import impute, preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import snapshot, take_rows
from bayescv.estimators.noise import WithNoise
from bayescv.models.composite.walk import inside, is_estimator, steps_of, walk
from bayescv.stats.patterns import sole_users

# Steps are matched by exact type, since a subclass may learn anything.
COMPOSITES = (Pipeline, FeatureUnion, ColumnTransformer)
ROW_BY_ROW = (preprocessing.Binarizer, preprocessing.Normalizer, preprocessing.PolynomialFeatures)
ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder)
RESCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
COLUMN_SUMMARIES = (
    *ENCODERS,
    *RESCALERS,
    impute.MissingIndicator,
    impute.SimpleImputer,
    preprocessing.KBinsDiscretizer,
    preprocessing.PowerTransformer,
    preprocessing.SplineTransformer,
)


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


def columns_read(estimator: Any, X: Any) -> list[Any]:
    """Give the parts of X that an estimator reads: all of it, unless it names some columns."""
    first = steps_of(estimator)[0]
    if type(first) in (DummyClassifier, DummyRegressor):
        return []
    if type(first) in (TransformedTargetRegressor, WithNoise):
        return columns_read(inside(first)[0][1], X)
    if type(first) is ColumnTransformer and first.remainder == "drop":
        lists = [columns for _, step, columns in first.transformers if step != "drop"]
        if all(isinstance(columns, list) for columns in lists):
            # The fit will say what is wrong with a column.
            with suppress(ValueError, LookupError):
                return [_safe_indexing(X, columns, axis=1) for columns in lists]
    return [X]


def changes_features(transformers: list[Any], data: Dataset) -> np.ndarray:
    """Mark the rows without whose unit the features of other rows might be different."""
    parts = _parts_of(transformers)
    if not all(_learns_nothing(part) or _learns_only_levels(part) for part in parts):
        return np.ones(len(data.rows), dtype=bool)
    units = np.arange(len(data.rows)) if data.groups is None else data.groups[data.rows]
    X = take_rows(data.X, data.rows) if any(type(part) in ENCODERS for part in parts) else None
    return has_own_level(transformers, X, units)


def learn_nothing(transformers: list[Any]) -> bool:
    """Tell whether steps give each row the same features, whichever rows they are fitted to."""
    return all(map(_learns_nothing, _parts_of(transformers)))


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
