"""Looking inside pipelines and other composite estimators."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from bayescv.data.inputs import snapshot
from bayescv.data.splitting import seeded_splitter


def steps_of(estimator: Any) -> list[Any]:
    """List the steps that run, the predictor last. A subclass of Pipeline is one step."""
    if type(estimator) is not Pipeline:
        return [estimator]
    running = (step for _, step in estimator.steps if step is not None and step != "passthrough")
    return [inner for step in running for inner in steps_of(step)]


def is_estimator(value: Any) -> bool:
    """Tell an estimator from any other parameter value."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def children(estimator: Any) -> Iterator[Any]:
    """Give the estimators directly inside another, those in a search's grid included."""

    def inside(value: Any) -> Iterator[Any]:
        if is_estimator(value):
            yield value
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from inside(item)

    return inside(estimator.get_params(deep=False))


def descendants(estimator: Any) -> Iterator[Any]:
    """Give an estimator and all estimators inside it."""
    yield estimator
    for child in children(estimator):
        yield from descendants(child)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone an estimator, giving `seed` to every part whose random state was left open."""
    estimator = clone(estimator)
    for part in descendants(estimator):
        parameters = part.get_params(deep=False)
        if parameters.get("random_state", 0) is None:
            part.set_params(random_state=seed)
        if hasattr(parameters.get("cv"), "split"):
            part.set_params(cv=seeded_splitter(parameters["cv"], seed))
    return estimator


def fit_transform(step: Any, X: Any, y: np.ndarray | None) -> Any:
    """Fit a step as a Pipeline does."""
    if hasattr(step, "fit_transform"):
        return step.fit_transform(X, y)
    return step.fit(X, y).transform(X)


def as_matrix(X: Any) -> np.ndarray | None:
    """Give X as finite doubles, or None if an estimator would not compute with just those."""
    if sparse.issparse(X) or len(X.shape) != 2:
        return None
    if isinstance(X, pd.DataFrame) and all(dtype.kind in "biuf" for dtype in X.dtypes):
        single = all(dtype == np.float32 for dtype in X.dtypes)
        X = X.to_numpy(dtype=np.float32 if single else float, na_value=np.nan)
    array = np.asarray(X)
    if array.dtype.kind not in "biu" and array.dtype != float:
        return None
    array = array.astype(float, copy=False)
    return array if np.isfinite(array).all() else None


def blind_features(steps: list[Any], X_train: Any, y_train: np.ndarray, X: Any) -> Any:
    """Transform X by steps fitted to the training rows; None if any of them learns from y.

    A step's tags cannot be trusted to say so. It is blind if it does the same without y.
    """
    X = snapshot(X)
    for step in steps:
        fitted = clone(step)
        with_y = fit_transform(fitted, snapshot(X_train), y_train)
        try:
            without_y = fit_transform(clone(step), snapshot(X_train), None)
        except Exception:
            return None
        if not _dense_frame(with_y).equals(_dense_frame(without_y)):
            return None
        X_train, X = with_y, fitted.transform(X)
    return X


def _dense_frame(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else np.asarray(X))
