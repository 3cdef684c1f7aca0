"""The table of predictions for new rows."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.inputs import count_rows
from bayescv.data.response_kind import of_each_class
from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.results.decisions.choosing import choose
from bayescv.results.fits import Fits
from bayescv.results.record import Record

# A model with a smaller share than this is not worth its fit.
MIN_SHARE = 1e-6


def prediction_table(
    record: Record, fits: Fits, X: Any, model: Any, level: float, cv: str | None
) -> pd.DataFrame:
    """Read the arguments of `Result.predict`, and give its table."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, as 0.9 does, and not {level!r}.")
    columns = list(X.values()) if isinstance(X, Mapping) else [X]
    if not any(map(count_rows, columns)):
        raise InputError(
            "X has no rows. Pass a table, or a dict with a list of values under each name."
        )
    shares = _shares(record, choose(record, cv, None, None, None) if model is None else model)
    means, ends, classes = fits.predictions(shares, X, level, record.window(cv))
    indexes = [one.index for one in columns if isinstance(one, pd.DataFrame | pd.Series)]
    indexes = [index for index in indexes if len(index) == len(means)]
    if any(not index.equals(indexes[0]) for index in indexes):
        raise InputError("The columns of X have different indexes. Give them one, or pass arrays.")
    index = indexes[0] if indexes else None
    if classes is not None:
        return pd.DataFrame(of_each_class(means), index, classes)
    is_shared = means.shape[1] > 1
    tables = [
        pd.DataFrame({"mean": mean, "low": ends[:, 0], "high": ends[:, 1]}, index, copy=is_shared)
        for mean in means.T
    ]
    return tables[0] if len(tables) == 1 else pd.concat(tables, axis=1, keys=record.outputs)


def _shares(record: Record, model: Any) -> dict[str, float]:
    if not isinstance(model, str | Mapping | pd.Series):
        raise InputError("model must be a label, or a mapping from labels to weights.")
    weights = {model: 1} if isinstance(model, str) else dict(model)
    if unknown := [repr(label) for label in weights if label not in record.models]:
        raise InputError(f"There is no model {unknown[0]}. Choose from {listing(record.models)}.")
    values = np.array(list(weights.values()), dtype=float)
    if not (np.isfinite(values).all() and (values >= 0).all() and values.sum() > 0):
        raise InputError("The weights must be finite, 0 or more, and not all 0.")
    values[values <= MIN_SHARE * values.sum()] = 0
    shares = zip(weights, (values / values.sum()).tolist(), strict=True)
    return {label: share for label, share in shares if share}
