"""Structure in the rows: which are identical, which stand alone, which repeat earlier ones."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

LAGS = (*range(1, 13), 24, 52)


def row_patterns(arrays: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """Give equal codes, counted from 0, to the rows that are equal in every array."""
    codes = np.zeros(n_rows, dtype=np.int64)
    for array in arrays:
        for column in array.reshape(n_rows, -1).T:
            values, distinct = pd.factorize(column, use_na_sentinel=False)
            codes, patterns = pd.factorize(codes * len(distinct) + values)
            if len(patterns) == n_rows:
                return codes
    return codes


def distinct_rows(patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give where each pattern first appears, in row order, and each row's place in that list."""
    places = pd.factorize(patterns)[0]
    return np.unique(places, return_index=True)[1], places


def collapse(patterns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give one row for each pattern that has any weight, and the pattern's total weight."""
    kept = np.flatnonzero(weights > 0)
    first, places = distinct_rows(patterns[kept])
    return kept[first], np.bincount(places, weights[kept]).astype(float)


def sole_users(keys: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Mark the rows whose key no other unit has. Rows with a negative unit do not count."""
    used = pd.DataFrame({"key": keys, "unit": units})[units >= 0].drop_duplicates()
    return np.isin(keys, used["key"].drop_duplicates(keep=False)) & (units >= 0)


def sole_users_of_columns(design: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Mark the rows of a unit that alone departs from the usual value of some column."""
    alone = np.zeros(len(units), dtype=bool)
    for column in design.T:
        departs = (column != np.median(column)) & (units >= 0)
        if departs.any() and np.ptp(units[departs]) == 0:
            alone |= departs
    return alone


def response_lag(columns: np.ndarray, y: np.ndarray) -> int | None:
    """Find a lag at which some column is y, up to a shift and a scale."""
    columns, y = columns[:200].astype(float), y[:200]
    if np.count_nonzero(np.diff(y)) < 8:
        return None

    lags = [0, *(lag for lag in LAGS if len(y) - lag >= max(10, len(y) // 2))]
    earlier = np.stack([y[lags[-1] - lag : len(y) - lag] for lag in lags])
    later = columns[lags[-1] :]
    with np.errstate(all="ignore"):
        earlier, later = earlier - earlier.mean(axis=1)[:, None], later - later.mean(axis=0)
        spreads = np.outer(np.square(earlier).sum(axis=1), np.square(later).sum(axis=0))
        matches = np.square(earlier @ later) > (1 - 1e-9) * spreads
    lagged = (matches & ~matches[0]).any(axis=1)
    return lags[lagged.argmax()] if lagged.any() else None
