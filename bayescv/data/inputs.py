"""Plain arrays from NumPy, pandas and polars input."""

from collections.abc import Sized
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayescv.errors import InputError
from bayescv.findings import listing


def read_labels(index: Any) -> pd.Index | None:
    """Give an index as flat row labels, or None where it only counts the rows."""
    if not isinstance(index, pd.Index):
        return None
    if isinstance(index, pd.MultiIndex):
        return pd.Index([", ".join(map(str, parts)) for parts in index])
    if isinstance(index, pd.CategoricalIndex) or pd.api.types.is_numeric_dtype(index):
        index = pd.Index(index.to_numpy())
    counts_rows = index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
    return None if counts_rows else index.rename(None)


def read_column(values: Any, name: str) -> np.ndarray:
    """Give one value a row as a NumPy array of numbers or labels, with none missing."""
    array = np.array(values.to_numpy() if hasattr(values, "to_numpy") else values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have one value a row, but its shape is {array.shape}.")
    missing = pd.isna(array)
    if np.ma.isMaskedArray(values):
        missing |= np.ma.getmaskarray(values).reshape(array.shape)
    if array.dtype == object and not missing.any():
        array = pd.Series(array.ravel()).infer_objects().to_numpy().reshape(array.shape)
    if array.dtype.kind == "f":
        missing |= np.isinf(array)
    if missing.any():
        rows = np.flatnonzero(missing.reshape(len(array), -1).any(axis=1))
        labels = read_labels(getattr(values, "index", None))
        named = listing(list(rows if labels is None else labels[rows]))
        raise InputError(
            f"{name} is missing or infinite in rows {named}. "
            "Drop those rows from every input, or fill them in."
        )
    return array


def read_features(X: Any) -> Any:
    """Leave data frames as they are, since pipelines pick columns by name."""
    if isinstance(X, pd.DataFrame):
        # A frame read from a file keeps each column apart, which makes taking rows slow.
        return X.copy()
    if X is None or hasattr(X, "columns"):
        return X
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, list | tuple):
        return _array_of_rows(X)
    if isinstance(X, pd.Series):
        return X
    # Asked for an array by NumPy, polars pads all texts to the longest.
    return X.to_numpy() if hasattr(X, "to_numpy") else np.asarray(X)


def _array_of_rows(rows: list | tuple) -> np.ndarray:
    """Stack rows of numbers. Others stay objects: NumPy pads texts and refuses ragged rows."""
    one_each = np.fromiter(rows, dtype=object, count=len(rows))
    if all(isinstance(row, np.ndarray) for row in rows):
        return np.asarray(rows) if len({row.shape for row in rows}) == 1 else one_each
    try:
        cells = np.array(rows, dtype=object)
    except ValueError:
        return one_each
    kinds = set(map(type, cells.flat))
    if all(issubclass(kind, Number | np.bool_ | np.datetime64) for kind in kinds):
        return np.asarray(rows)
    return one_each if kinds & {list, tuple, np.ndarray} else cells


def count_rows(values: Any) -> int | None:
    """Count the rows of X, y or groups without converting them; None if there are none to count."""
    if hasattr(values, "shape"):
        return values.shape[0] if values.shape else None
    return len(values) if isinstance(values, Sized) else None


def snapshot(X: Any) -> Any:
    """Give features that changes to the original do not reach, and whose own do not reach it."""
    if hasattr(X, "clone"):
        return X.clone()
    return None if X is None else X.copy()


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Copy rows by position."""
    if isinstance(X, pd.DataFrame | pd.Series) or (
        isinstance(X, np.ndarray) and X.flags.c_contiguous
    ):
        return X.take(rows, axis=0)
    return X[rows]


def numeric_head(X: Any, n_rows: int) -> np.ndarray:
    """Give the first rows of those columns that hold numbers."""
    head = X.iloc[:n_rows] if isinstance(X, pd.DataFrame | pd.Series) else X[:n_rows]
    if hasattr(head, "columns"):
        columns = head if isinstance(head, pd.DataFrame) else pd.DataFrame(head.to_dict())
        return columns.select_dtypes("number").to_numpy(dtype=float, na_value=np.nan)
    if isinstance(head, np.ndarray) and head.dtype.kind in "biuf":
        return head.reshape(len(head), -1)
    return np.empty((head.shape[0], 0))


def check_same_order(labelled: dict[str, pd.Index | None]) -> None:
    """Refuse inputs that hold the same row labels in different orders."""
    indexes = [(name, index) for name, index in labelled.items() if index is not None]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all():
            row = int(np.argmax(index != first))
            raise InputError(
                f"{first_name} and {name} hold the same row labels in a different order "
                f"(position {row} is {first[row]} in one and {index[row]} in the other). Rows are "
                "paired by position: put both in one order."
            )


def densified(X: Any) -> Any:
    """Fill in the zeros of a sparse matrix, such as a one-hot encoder gives."""
    return X.toarray() if sparse.issparse(X) else X
