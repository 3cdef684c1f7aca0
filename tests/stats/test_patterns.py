"""Identical rows, and columns that repeat the response."""

import numpy as np

from bayescv.stats.patterns import collapse, response_lag, row_patterns


def test_identical_rows_collapse_in_order_of_appearance():
    patterns = row_patterns([np.array([[5, 1], [2, 1], [5, 1], [5, 2], [2, 1]])], 5)
    rows, totals = collapse(patterns, np.array([0, 1, 0.5, 1, 2]))
    assert (rows.tolist(), totals.tolist()) == ([1, 2, 3], [3, 0.5, 1])


def test_a_rescaled_lag_is_found_but_a_trend_is_not():
    y = np.random.default_rng(0).normal(size=50)
    assert response_lag(3 * np.roll(y, 2)[:, None] + 1, y) == 2
    assert response_lag(np.arange(50.0)[:, None], 2 * np.arange(50.0)) is None
