"""Refuse to forecast from rows that are not in time order."""

from collections.abc import Sequence

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.data.times import COLUMN, GROUPS, INDEX, Clock
from bayescv.errors import InputError


def check_time_order(data: Dataset, scheme: str, groups_are_times: bool = False) -> None:
    """Check the times in the index and the groups or, without any, those in columns."""
    index, groups, columns = _clocks_by_source(data)
    remedy = " If that is not their time, index them by the one that is."
    _check_one_rises(columns, data.rows, scheme, remedy)
    if groups_are_times and data.groups is not None and data.group_names is not None:
        is_numbered = data.group_names.dtype.kind in "iuf"
        groups = groups or [Clock(GROUPS, "their groups", data.groups)] * is_numbered
    _check_one_rises(index, data.rows, scheme)
    _check_one_rises(groups, data.rows, scheme)


def share_a_time(data: Dataset, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Mark the pairs of observations that none of the clocks which run in order tells apart."""
    clocks = [clock for clocks in _clocks_by_source(data) for clock in clocks]
    ties = [one.ticks[earlier] == one.ticks[later] for one in clocks if _rises(one, data.rows)]
    return np.all(ties, axis=0) if ties else np.zeros(len(later), dtype=bool)


def _clocks_by_source(data: Dataset) -> tuple[list[Clock], list[Clock], list[Clock]]:
    # A date that all rows have, such as that of an export, says nothing of their order.
    running = [clock for clock in data.clocks if np.ptp(clock.ticks[data.rows])]
    index, groups, columns = (
        [clock for clock in running if clock.source == source] for source in (INDEX, GROUPS, COLUMN)
    )
    return index, groups, [] if index or groups else columns


def _rises(clock: Clock, rows: np.ndarray) -> bool:
    return bool((np.diff(clock.ticks[rows]) >= 0).all())


def _check_one_rises(
    clocks: Sequence[Clock], rows: np.ndarray, scheme: str, remedy: str = ""
) -> None:
    if clocks and not any(_rises(clock, rows) for clock in clocks):
        raise InputError(
            f"{scheme} needs the rows in time order, or it would train on the future. Sort them "
            f"by {clocks[0].name}, earliest first.{remedy}"
        )
