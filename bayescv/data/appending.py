"""A test set that comes as tables of its own, put at the end of the others."""

from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.alignment import Inputs
from bayescv.data.inputs import check_same_order, count_rows, read_column, read_features
from bayescv.data.stacking import stack_rows
from bayescv.data.weights import read_weights
from bayescv.errors import InputError


def is_table(test: Any) -> bool:
    """Tell ``(X_test, y_test)`` from row positions."""
    return (
        isinstance(test, tuple | list) and len(test) in (2, 3) and count_rows(test[0]) is not None
    )


def append_test_set(inputs: Inputs, test: Any) -> tuple[Inputs, np.ndarray]:
    """Give the inputs of all rows, and the positions of the test rows."""
    X, y, groups, weights = inputs.X, inputs.y, inputs.groups, inputs.sample_weight
    X_test, y_test, *test_groups = test
    if X is None or y is None:
        raise InputError("test=(X_test, y_test) needs X and y. Or pass the test rows' positions.")
    if (groups is None) != (not test_groups):
        raise InputError(
            "Groups are needed for both sets or for neither. Pass groups= together with "
            "test=(X_test, y_test, groups_test)."
        )
    sets = [
        _checked({"y": y, "X": X, "groups": groups, "sample_weight": weights}),
        _checked(
            {"y_test": y_test, "X_test": X_test, "groups_test": next(iter(test_groups), None)}
        ),
    ]
    X, X_test, (n, n_test) = read_features(X), read_features(X_test), map(len, sets)
    columns = [list(getattr(one, "columns", ())) for one in (X, X_test)]
    if type(X) is not type(X_test) or X.shape[1:] != X_test.shape[1:] or columns[0] != columns[1]:
        raise InputError(
            "X_test must be the same kind of table as X, with the same columns in the same order."
        )
    labels = sets[0].append(sets[1])
    if not labels.is_unique:
        is_numbered = sets[0].equals(pd.RangeIndex(n))
        names = [*map(str, sets[0]), *(f"test {label}" for label in sets[1])]
        labels = pd.RangeIndex(n + n_test) if is_numbered else pd.Index(names)
    X = stack_rows(X, X_test)
    X = X.set_axis(labels) if isinstance(X, pd.DataFrame | pd.Series) else X
    values = np.concatenate([read_column(y, "y"), read_column(y_test, "y_test")])
    if values.ndim == 1:
        y = pd.Series(values, labels, name=getattr(y, "name", None))
    else:
        y = pd.DataFrame(values, labels, getattr(y, "columns", None))
    if groups is not None:
        groups = np.concatenate(
            [read_column(groups, "groups"), read_column(test[2], "groups_test")]
        )
    if (weights := read_weights(weights)) is not None:
        weights = np.r_[weights, np.full(n_test, weights[weights > 0].mean())]
    return Inputs(X, y, groups, weights, inputs.response), np.arange(n, n + n_test)


def _checked(tables: dict[str, Any]) -> pd.Index:
    """Give the row labels of one set, refusing tables that do not describe the same rows."""
    given = {name: table for name, table in tables.items() if table is not None}
    if len(lengths := {count_rows(table) for table in given.values()}) > 1:
        raise InputError(f"{', '.join(given)} must have the same rows, but have {lengths}.")
    indexes = {name: getattr(table, "index", None) for name, table in given.items()}
    indexes = {name: index for name, index in indexes.items() if isinstance(index, pd.Index)}
    check_same_order(indexes)
    return next(iter(indexes.values()), pd.RangeIndex(lengths.pop()))
