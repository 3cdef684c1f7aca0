"""Ways in which a column can be made from earlier values of a series."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg

MAX_SUMMED_LAG = 60
# Fewer changes of value than this can agree by chance.
MIN_CHANGES = 8
MANY_VALUES = 10
MIN_MEMORY = 0.35
# What one lag adds to a column, over what all leave unexplained, in standard deviations: for
# the column to count as a sum of lags, and then for each lag to count as a part of it.
MIN_SIGNAL, MIN_PART = 50, 5


def has_memory(columns: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether y or a column moves with its own last value, or with an earlier y.

    Most data fail this quick test, and are spared the searches below.
    """
    start, series = len(y) // 3, np.column_stack([y, columns])
    known = ~np.isnan(series[start:])
    means = np.sum(series[start:], axis=0, where=known) / np.maximum(known.sum(axis=0), 1)
    centred = np.nan_to_num(series - means)
    now = centred[start:] / (np.linalg.norm(centred[start:], axis=0) + 1e-300)
    padded = np.r_[np.zeros(len(y) // 2), centred[:-1, 0]]
    earlier = np.lib.stride_tricks.sliding_window_view(padded, len(now))[-(len(y) // 2) :]
    # BLAS cannot read overlapping windows.
    earlier = earlier.copy()
    links = earlier @ now / (np.sqrt(np.vecdot(earlier, earlier))[:, None] + 1e-300)
    own = (now[1:] * now[:-1]).sum(axis=0)
    return bool(max(np.abs(links).max(), np.abs(own).max()) > MIN_MEMORY)


def copied_lags(columns: np.ndarray, y: np.ndarray) -> Iterator[int]:
    """Yield lags of columns that mostly hold earlier values, as in a panel or a rolling maximum."""
    values, first, counts = np.unique(y, return_index=True, return_counts=True)
    values, rows = values[counts == 1], first[counts == 1]
    columns = columns[:, np.isin(columns[-2 * MANY_VALUES :], values).any(axis=0)]
    if len(values) < MANY_VALUES or not columns.size:
        return
    places = pd.Index(values).get_indexer(columns.ravel()).reshape(columns.shape)
    lags = np.where(places >= 0, np.arange(len(y))[:, None] - rows[places], 0)
    copies = lags > 0
    for column in np.flatnonzero(copies.sum(axis=0) > 0.75 * np.isfinite(columns).sum(axis=0)):
        if len(np.unique(places[copies[:, column], column])) >= MIN_CHANGES:
            # A filled-in first row gives a lag once.
            yield from np.flatnonzero(np.bincount(lags[copies[:, column], column]) >= 3).tolist()


def monotone_lags(columns: np.ndarray, y: np.ndarray) -> Iterator[int]:
    """Yield the lags at which some column orders the rows as y does, or in reverse."""
    lags = np.arange(min(len(y) // 2, len(y) - MANY_VALUES) + 1)
    moves = (columns[1:] > columns[:-1]).astype(np.float32) - (columns[1:] < columns[:-1])
    # Row k holds the ups and downs of y, k rows late.
    y_moves = linalg.toeplitz(np.sign(np.diff(y)), np.zeros(len(lags))).T.astype(np.float32)
    in_reach = (np.arange(len(moves)) >= lags[:, None]).astype(np.float32)
    n_moves, net = in_reach @ np.abs(moves), in_reach @ moves
    # Any two trends rise together, so the column must go both ways.
    alike = (np.abs(y_moves @ moves) == n_moves) & (n_moves - np.abs(net) >= MIN_CHANGES)
    for lag, column in np.argwhere(alike & ~alike[0]):
        if _is_monotone(y[: len(y) - lag], columns[lag:, column]):
            yield lag


def _is_monotone(x: np.ndarray, column: np.ndarray) -> bool:
    known = ~np.isnan(column)
    order = np.argsort(x[known])
    rises, steps = np.diff(x[known][order]), np.diff(column[known][order])
    if steps[rises == 0].any() or steps.min() < 0 < steps.max():
        return False
    # A flag for a season or a treatment can split y in two without being made from it.
    n_steps = np.count_nonzero(steps)
    return bool(n_steps >= MANY_VALUES or n_steps == np.count_nonzero(rises))


def averaged_lags(columns: np.ndarray, y: np.ndarray) -> Iterator[int]:
    """Yield the lags of expanding means, and of exponential ones that adjust for their start.

    Each new value moves such a mean 1 / w of the way, where w is 1 + decay * the previous w.
    """
    rows = np.arange(len(y) - 5, len(y))
    lags = np.arange(1, min(MAX_SUMMED_LAG, rows[0]) + 1)
    before = columns[rows - 1]
    with np.errstate(all="ignore"):
        weights = (y[rows - lags[:, None], None] - before) / (columns[rows] - before)
        decay = (weights[:, 1:] - 1) / weights[:, :-1]
        steady = (np.ptp(decay, axis=1) < 1e-9) & (decay[:, 0] > 0) & (decay[:, 0] < 1 + 1e-9)
    # Whole numbers can do that by chance, but the means of whole numbers are not whole.
    yield from lags[steady[:, (before % 1 != 0).any(axis=0)].any(axis=1)]


class Past:
    """Regressions on a constant and the lags of a series, over the rows that have them all."""

    def __init__(self, series: np.ndarray) -> None:
        self.start = np.clip((len(series) - MIN_CHANGES) // 3, 2, MAX_SUMMED_LAG)
        lagged = linalg.toeplitz(series[self.start - 1 : -1], series[self.start - 1 :: -1])
        self.design = lagged - lagged.mean(axis=0)
        self.inverse = np.linalg.pinv(self.design, rtol=1e-9)
        present = series[self.start :]
        self.is_deterministic = self._residuals(present).std() <= 1e-6 * present.std()

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(axis=0)
        return centred - self.design @ (self.inverse @ centred)

    def summed_lags(self, columns: np.ndarray) -> np.ndarray:
        """Give the lags that some column is a weighted sum of."""
        now, before = columns[self.start :], columns[self.start - 1 : -1]
        # Less a share of its last value, a running total or exponential mean is a sum of lags.
        left, left_before = self._residuals(now), self._residuals(before)
        with np.errstate(all="ignore"):
            decay = (left * left_before).sum(axis=0) / np.square(left_before).sum(axis=0)
        left_before[:, np.isnan(decay)] = 0
        decay = np.nan_to_num(decay).clip(0, 1)
        noise = np.linalg.norm(left - decay * left_before, axis=0)
        # Most columns end here, since most of their variance is left.
        close = MIN_SIGNAL * noise < 2 * np.linalg.norm(now - now[0], axis=0)
        new = now[:, close] - decay[close] * np.nan_to_num(before[:, close])
        noise = noise[close] + 1e-9 * np.linalg.norm(now[:, close], axis=0)
        slopes = self.inverse @ (new - new.mean(axis=0))
        with np.errstate(all="ignore"):
            signal = np.abs(slopes) / np.linalg.norm(self.inverse, axis=1)[:, None] / noise
        varies = np.count_nonzero(np.diff(now[:, close], axis=0), axis=0) >= MIN_CHANGES
        sums = varies & (signal > MIN_SIGNAL).any(axis=0)
        return 1 + np.flatnonzero((signal[:, sums] > MIN_PART).any(axis=1))
