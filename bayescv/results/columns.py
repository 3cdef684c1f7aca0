"""The columns that scores and plots can be broken down by."""

from typing import Any

import pandas as pd

from bayescv.errors import InputError
from bayescv.results.fits import Fits
from bayescv.results.record import Record


class Columns:
    """Finds a column in X or in a model's own data, and spreads it over the observations."""

    def __init__(self, record: Record, fits: Fits | None, X: Any) -> None:
        self._record, self._fits = record, fits
        frame = X if hasattr(X, "columns") else None
        self._frame = frame.copy(deep=False) if isinstance(frame, pd.DataFrame) else frame

    def __call__(self, column: Any) -> pd.Series:
        """Give each observation's value, from a column's name or from one value for each row."""
        if not pd.api.types.is_scalar(column):
            return self._record.by_observation(column)
        if self._frame is None or column not in self._frame.columns:
            if self._fits is not None and (carried := self._fits.column(column)) is not None:
                return carried
            raise InputError(
                f"This result holds no column {column!r} of X or of a model's data. Pass its "
                "values instead."
            )
        values = self._frame[column]
        if isinstance(values, pd.Series):
            values = values.set_axis(self._record.labels)
        return self._record.by_observation(values)
