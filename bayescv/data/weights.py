"""Sampling weights. Only their ratios matter, and a row of weight 0 is no row."""

from typing import Any

import numpy as np

from bayescv.data.inputs import read_column
from bayescv.errors import InputError


def read_weights(values: Any) -> np.ndarray | None:
    """Give one weight for each row of the table, as numbers."""
    if values is None:
        return None
    weights = read_column(values, "sample_weight")
    if (
        weights.ndim > 1
        or weights.dtype.kind not in "biuf"
        or weights.min() < 0
        or not weights.any()
    ):
        raise InputError("sample_weight must be one number a row, none negative and not all zero.")
    return weights.astype(float)


def check_weight_count(weights: np.ndarray, n_rows: int) -> None:
    """Refuse weights that are not those of these rows."""
    if len(weights) != n_rows:
        raise InputError(f"sample_weight has {len(weights)} values for {n_rows} rows.")


def outside_test(test: np.ndarray | None, positions: np.ndarray) -> np.ndarray:
    """Mark the rows that set the weights' scale, which a final test set must not touch."""
    is_outside = ~np.isin(positions, [] if test is None else test)
    return is_outside if is_outside.any() else ~is_outside


def scaled_weights(
    weights: np.ndarray | None, trials: np.ndarray | None = None
) -> np.ndarray | None:
    """Scale the weights above 0 to average 1, so that they add no information; None if equal."""
    if weights is None or not np.ptp(positive := weights[weights > 0]):
        return None
    return weights / np.average(positive, weights=None if trials is None else trials[weights > 0])


def weighted_rows(sample_weight: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Read the weights given to an estimator's fit: the rows that have any, and theirs, scaled."""
    if (weights := read_weights(sample_weight)) is None:
        return np.arange(n_rows), None
    check_weight_count(weights, n_rows)
    rows = np.flatnonzero(weights)
    return rows, scaled_weights(weights[rows])
