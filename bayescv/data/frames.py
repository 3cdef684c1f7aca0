"""A frame of plain numbers, for estimators that would only turn it into an array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class BareColumns:
    """A frame's values, of shape (columns, rows), without its labels.

    scikit-learn inspects every column of a frame in each fit and each prediction, which can take
    longer than the fit itself.
    """

    values: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The frame's shape."""
        return self.values.shape[::-1]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        if isinstance(rows, slice):
            return self.values[:, rows].T
        # Rows lie in memory as a frame's do, so that sums round alike and ties break alike.
        return self.values.take(rows, axis=1).T


def without_labels(X: Any) -> Any:
    """Strip a frame of numbers, unless an estimator would refuse its names. Leave all else."""
    if type(X) is not pd.DataFrame or not X.shape[1] or not X.columns.is_unique:
        return X
    types = X.dtypes.unique()
    # Booleans take another way through scikit-learn, which rounds differently.
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in types)
    if not is_numeric or len(set(map(type, X.columns.tolist()))) > 1:
        return X
    return BareColumns(np.ascontiguousarray(X.to_numpy(np.result_type(*types)).T))
