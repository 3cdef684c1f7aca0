"""The times of the rows, wherever they are given: in an index, as groups or in a column."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.columns import column_of

INDEX, GROUPS, COLUMN = "index", "groups", "column"
TIME_TYPES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")


@dataclass(frozen=True)
class Clock:
    """Times as ranks, with one for each row. `source` is where they were given."""

    source: str
    name: str
    ticks: np.ndarray


def clocks_of_index(index: Any) -> Iterator[Clock]:
    """Yield the levels of an index that hold times."""
    if isinstance(index, pd.Index):
        for level in range(index.nlevels):
            if (ticks := _ticks(index.get_level_values(level))) is not None:
                yield Clock(INDEX, "their index", ticks)


def clocks_of_columns(table: Any) -> Iterator[Clock]:
    """Yield the columns of a pandas or polars frame that hold times."""
    columns: Iterable[tuple[Any, Any]] = ()
    if isinstance(table, pd.DataFrame):
        columns = table.select_dtypes(exclude=["number", "bool"]).items()
    elif hasattr(table, "schema"):
        names = [name for name, dtype in table.schema.items() if not dtype.is_numeric()]
        columns = ((name, column_of(table, name)) for name in names)
    for name, values in columns:
        # A duration in a column is how long something took, and not when.
        if values.dtype.kind != "m" and (ticks := _ticks(pd.Index(values))) is not None:
            yield Clock(COLUMN, f"the column {name!r}", ticks)


def clocks_of_groups(groups: Any, values: np.ndarray) -> Iterator[Clock]:
    """Yield the groups if they are times, or categories with an order. `values` is their array."""
    dtype = getattr(groups, "dtype", None)
    is_ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    ticks = pd.Categorical(groups).codes if is_ordered else _ticks(pd.Index(values))
    if ticks is not None:
        yield Clock(GROUPS, "their groups", ticks)


def _ticks(values: pd.Index) -> np.ndarray | None:
    """Rank dates, periods and durations, and text that starts as 2024-01 does."""
    if isinstance(values, pd.CategoricalIndex):
        values = values.astype(values.categories.dtype if not values.hasnans else object)
    if values.inferred_type == "string" and re.match(r"\d{4}-\d\d\b", str(values[0])):
        values = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True)
        if values.hasnans:
            return None
    return pd.factorize(values, sort=True)[0] if values.inferred_type in TIME_TYPES else None
