"""Find earlier values of the response among the features."""

from typing import Any

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import numeric_head, take_rows
from bayescv.stats.patterns import response_lag

N_SEARCHED = 200


def lag_among(X: Any, data: Dataset) -> int | None:
    """Give the nearest earlier row whose response is in some columns, which have all rows."""
    if X is None or data.by_trial:
        return None
    lag = response_lag(numeric_head(X, N_SEARCHED), data.target[:, 0])
    if lag is not None or len(data.rows) == len(data.trials):
        return lag
    # Rows that are set aside may hold forecasts in place of lags.
    rows = data.rows[:N_SEARCHED]
    return response_lag(numeric_head(take_rows(X, rows), N_SEARCHED), data.target[rows, 0])
