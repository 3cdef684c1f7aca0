"""Bring the features of new rows into the form that the models were fitted to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import read_features
from bayescv.errors import InputError
from bayescv.findings import listing

CONTENTS = {"string": "text", "integer": "numbers", "floating": "numbers", "boolean": "numbers"}


def as_frame(X: Any) -> pd.DataFrame:
    """Read a table with named columns: a frame of pandas or polars, or a dict."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "columns"):
        return pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
    if not isinstance(X, Mapping):
        raise InputError("it reads its columns by name, so X must be a DataFrame or a dict.")
    return pd.DataFrame(dict(X))


def check_columns(present: Any, needed: Any) -> None:
    """Refuse new rows that lack some columns."""
    if missing := [repr(name) for name in needed if name not in present]:
        raise InputError(f"X lacks {listing(missing)}, which it reads. Give every such column.")


def like_types(new: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """Give categories and booleans their types in the fit, and refuse text for numbers."""
    new, types = new.copy(deep=False), new.dtypes.to_dict()
    # Only the other columns are read, since spectra have thousands of floats.
    for name, kind in old.dtypes.items():
        if kind.kind == types[name].kind == "f":
            continue
        before, given = old[name], new[name].infer_objects()
        held, holds = _content(before), _content(given)
        if {held, holds} == {"text", "numbers"} and before.notna().any() and given.notna().any():
            raise InputError(
                f"{name!r} held {held} in the fit, but X gives {holds}. Give it the type it had."
            )
        if kind.kind == "b" and given.isin([0, 1]).all():
            new[name] = given.astype(bool)
        elif kind.kind in "biuf":
            new[name] = given
        elif isinstance(kind, pd.CategoricalDtype):
            values = given.astype(object)
            unseen = values[values.notna() & ~values.isin(kind.categories)].unique()
            levels = kind.categories.append(pd.Index(unseen)) if len(unseen) else kind.categories
            new[name] = pd.Categorical(values, levels, kind.ordered)
    return new


def _content(values: pd.Series) -> str | None:
    is_coded = isinstance(values.dtype, pd.CategoricalDtype)
    return CONTENTS.get(pd.api.types.infer_dtype(values.cat.categories if is_coded else values))


def like_features(X: Any, fitted_on: Any) -> Any:
    """Give the columns that the fit had, in their order and in the same kind of table."""
    if hasattr(fitted_on, "columns"):
        if not (hasattr(X, "columns") or isinstance(X, Mapping)):
            raise InputError(
                f"it was fitted to a frame with the columns {listing(list(fitted_on.columns))}, so "
                "X must be a frame with those names."
            )
        check_columns(getattr(X, "columns", X), names := list(fitted_on.columns))
        if isinstance(fitted_on, pd.DataFrame):
            return like_types(as_frame(X)[names], fitted_on)
        if type(X) is not type(fitted_on):
            X = type(fitted_on)({k: v.to_numpy() for k, v in as_frame(X)[names].items()})
        # A polars column has one type, which a few rows show.
        like_types(as_frame(X[names].head()), as_frame(fitted_on.head()))
        return X[names]
    if isinstance(X, Mapping):
        raise InputError("it was fitted to an array, whose columns have no names. Pass an array.")
    X = X.to_numpy() if hasattr(X, "columns") else read_features(X)
    if X.shape[1:] != fitted_on.shape[1:]:
        raise InputError(
            f"X has the shape {X.shape}, but the fit had {fitted_on.shape}. Give the same columns."
        )
    return X


def of_new_rows(data: Dataset, X: Any) -> Dataset:
    """Give a data set of new rows. Each has the first response as a placeholder."""
    rows = np.arange(X.shape[0])

    def repeated(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values[data.rows[:1]], (len(rows), *values.shape[1:]))

    return Dataset(
        X,
        repeated(data.y),
        repeated(data.target),
        labels=pd.RangeIndex(len(rows)),
        positions=rows,
        trials=np.broadcast_to(1.0, len(rows)),
        rows=rows,
        kind=data.kind,
        codes=None if data.codes is None else repeated(data.codes),
    )
