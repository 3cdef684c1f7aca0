"""Single columns of NumPy, pandas and polars features."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayescv.errors import InputError

# Numbers with more distinct values are a measurement, and not a set of levels.
MAX_NUMERIC_LEVELS = 20
N_BINS = 5


def column_of(X: Any, name: Hashable) -> pd.Series | None:
    """Give a frame's column by name or an array's by position, if it has that column."""
    if isinstance(X, np.ndarray):
        is_there = X.ndim == 2 and isinstance(name, Integral) and 0 <= int(name) < X.shape[1]
        return pd.Series(X.T[name], name=name) if is_there else None  # type: ignore[call-overload]
    if name not in list(getattr(X, "columns", ())):
        return None
    values = X[name] if isinstance(X, pd.DataFrame) else X[name].to_pandas()
    return values.reset_index(drop=True)


def with_value_of(X: Any, name: Any, row: int) -> Any:
    """Give a copy in which every row has one row's value in a column, whose type is kept."""
    repeated = np.full(X.shape[0], row)
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        X[name] = X[name].take(repeated).set_axis(X.index)
    elif isinstance(X, np.ndarray):
        X = X.copy()
        X[:, name] = X[row, name]
    else:
        X = X.with_columns(X[name].gather(repeated))
    return X


def is_continuous(values: pd.Series) -> bool:
    """Tell whether a column holds a measurement."""
    return values.dtype.kind in "iuf" and values.nunique() > MAX_NUMERIC_LEVELS


def binned(values: pd.Series, bins: Any) -> pd.Series:
    """Cut numbers at given edges, or into bins of about equal counts. Levels stay as they are."""
    if bins is None and not is_continuous(values):
        return values
    if values.dtype.kind not in "iuf":
        raise InputError(f"bins needs a column of numbers, not of {values.dtype}. Leave it out.")
    values = values.astype(float)
    if np.ndim(bins):
        return pd.cut(values, bins, include_lowest=True)
    if bins is not None and not (isinstance(bins, Integral) and int(bins) > 0):
        raise InputError(f"bins must be a positive whole number or a list of edges, not {bins!r}.")
    shares = np.linspace(0, 1, int(bins or N_BINS) + 1)[1:]
    # A value that fills several bins, as a spend of 0 does, gets one to itself.
    edges = np.unique(np.nanquantile(values, shares, method="lower"))
    return pd.cut(values, np.unique([-np.inf, *edges]))
