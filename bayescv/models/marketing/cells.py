"""Between the rows of a table and a media-mix model's grid of dates and other dimensions."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc_marketing.mmm.data_conversion import to_mmm_dataset

from bayescv.data.new_features import as_frame, check_columns
from bayescv.errors import InputError


def has_cells(X: Any, spec: Any) -> bool:
    """Tell whether a table says which date, and which level of any dimension, each row is of."""
    names = [*getattr(X, "columns", ()), *getattr(getattr(X, "index", None), "names", ())]
    return all(name in names for name in (spec.date_column, *spec.dims))


def frame_of(X: Any, spec: Any, may_lack_numbers: bool = False) -> pd.DataFrame:
    """Give a table as the library takes it, refusing gaps that it would fill with zeros."""
    frame, keys = as_frame(X), [spec.date_column, *spec.dims]
    in_index = [name for name in keys if name in frame.index.names and name not in frame]
    frame = frame.reset_index(in_index or None, drop=not in_index).reset_index(drop=True)
    numbers = [*spec.channel_columns, *(spec.control_columns or ())]
    numbers = [name for name in numbers if name in frame or not may_lack_numbers]
    check_columns(frame, [*keys, *numbers])
    if frame[[*keys, *numbers]].isna().any(axis=None):
        raise InputError("X has missing values, which would count as 0. Fill them in.")
    frame = frame.drop(columns=spec.target_column, errors="ignore")
    dates = frame[spec.date_column]
    dates = dates.dt.to_timestamp() if isinstance(dates.dtype, pd.PeriodDtype) else dates
    frame[spec.date_column] = pd.to_datetime(dates).dt.tz_localize(None)
    return frame.astype(dict.fromkeys(numbers, float))


def check_same_rows(frame: pd.DataFrame, spec: Any, cells: np.ndarray) -> None:
    """Refuse a table whose dates, spending or controls are not those of a built model."""
    data = spec.xarray_dataset
    if not np.array_equal(np.sort(cells), np.arange(data["_target"].size)):
        raise InputError(
            f"X has {len(cells)} rows, but the model has {data['_target'].size}: one for each "
            f"{' and '.join(('date', *spec.dims))}. Give X each of them once."
        )
    for kind, names in {"channel": spec.channel_columns, "control": spec.control_columns}.items():
        for name in frame.columns.intersection(names or []):
            own = data[f"_{kind}"].sel({kind: name}).transpose(*data["_target"].dims)
            if not np.allclose(frame[name], own.values.ravel()[cells], atol=0):
                raise InputError(
                    f"it was built on other values of {name!r} than X has. Pass it unbuilt."
                )


def cells_of(frame: pd.DataFrame, spec: Any) -> np.ndarray:
    """Give each row's place in the flat target of a built model, or -1 if it has none."""
    target = spec.xarray_dataset["_target"]
    grid = pd.MultiIndex.from_product([target.indexes[dim] for dim in target.dims])
    return grid.get_indexer(pd.MultiIndex.from_frame(frame[[spec.date_column, *spec.dims]]))


def with_rows(spec: Any, frame: pd.DataFrame) -> xr.Dataset:
    """Put new rows into a model's data, so that earlier spending carries over into them."""
    old = spec.xarray_dataset
    new = to_mmm_dataset(
        frame,
        date_column=spec.date_column,
        dims=spec.dims,
        channel_columns=spec.channel_columns,
        control_columns=spec.control_columns,
    )
    is_full = len(frame) == np.prod([new.sizes[dim] for dim in ("date", *spec.dims)])
    if not is_full or any(set(new.indexes[dim]) != set(old.indexes[dim]) for dim in spec.dims):
        raise InputError(
            f"X must have one row for each {' and '.join(('date', *spec.dims))}, and no new level."
        )
    others = {dim: index for dim, index in old.indexes.items() if dim != "date"}
    both = new.combine_first(old).reindex(others)
    steps, usual = np.diff(both["date"].values), np.diff(old["date"].values)
    # Months differ in length, so the dates need only be about as far apart as before.
    if steps.max() > 1.2 * usual.max() or steps.min() < 0.8 * usual.min():
        raise InputError(
            "its adstock carries spending over from one date to the next, so the new dates must "
            "follow on from its own, at the same pace and with no gap."
        )
    # No prediction reads the target.
    return both.assign(_target=both["_target"].fillna(old["_target"].median("date")))
