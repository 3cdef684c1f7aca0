"""Structure in the rows: which are identical, which stand alone, which repeat earlier ones."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from bayescv.stats import lags

N_HEAD_ROWS = 200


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
    if np.all(patterns[1:] > patterns[:-1]):
        return (places := np.arange(len(patterns))), places
    places = pd.factorize(patterns)[0]
    return np.unique(places, return_index=True)[1], places


def collapse(patterns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give one row for each pattern that has any weight, and the pattern's total weight."""
    kept = np.flatnonzero(weights > 0)
    first, places = distinct_rows(patterns[kept])
    return kept[first], np.bincount(places, weights[kept]).astype(float)


def collapsed_places(patterns: np.ndarray, kept: np.ndarray, rows: np.ndarray) -> sparse.csr_array:
    """Mark, for each of `rows`, which of the rows that `collapse` kept stands for it."""
    places = pd.Index(patterns[kept]).get_indexer(patterns[rows])
    entries = (np.ones(len(rows)), (np.arange(len(rows)), places))
    return sparse.csr_array(entries, (len(rows), len(kept)))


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
    """Give the nearest earlier y that some column is made from, if there is one.

    It finds copies and monotone functions of a lag or of its growth, sums of lags of y or log y
    (differences, rolling means), and running means. A column's first rows may hold anything.
    """
    columns, y = columns[:N_HEAD_ROWS].astype(float), y[:N_HEAD_ROWS].astype(float)
    if not np.isfinite(y).all():
        return None
    if len(y) <= lags.MANY_VALUES or np.count_nonzero(np.diff(y)) < lags.MIN_CHANGES:
        return None
    columns[~np.isfinite(columns)] = np.nan
    columns = columns[:, (np.abs(np.diff(columns, axis=0)) > 0).sum(axis=0) >= lags.MIN_CHANGES]
    if not columns.size:
        return None
    found = [*lags.copied_lags(columns, y)]
    if not (found or lags.has_memory(columns, y)):
        return None
    pasts = [lags.Past(y), lags.Past(np.log(y))] if y.min() > 0 else [lags.Past(y)]
    # Whatever follows a line or a wave with no noise is a function of its lags.
    if any(past.is_deterministic for past in pasts):
        return None
    found += [lag for past in pasts for lag in past.summed_lags(columns)]
    found += [*lags.monotone_lags(columns, y), *lags.averaged_lags(columns, y)]
    if y.all():
        found += lags.monotone_lags(columns[1:], y[1:] / y[:-1])
    return int(min(found)) if found else None
