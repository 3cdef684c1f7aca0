"""A final test set, which no other scheme or fit sees."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.lags import lag_among
from bayescv.data.splitting import check_groups_whole
from bayescv.errors import InputError
from bayescv.findings import counted
from bayescv.schemes.base import Plan
from bayescv.schemes.folds import plan_folds
from bayescv.schemes.splits import check_meant_for_cells, read_positions


def set_aside(data: Dataset, test: Any) -> tuple[Dataset, np.ndarray]:
    """Give the data without the test rows, and those observations."""
    final = HoldOut(data.observations_of(read_positions(test, data.labels, "test")))
    check_meant_for_cells(data, [final.test], "test")
    rest = data.training_set(final)
    if len(rest.rows) < 2 or not len(final.test):
        raise InputError("test must hold some rows with a response, and leave at least 2 others.")
    if data.groups is not None:
        check_groups_whole(data.groups, rest.rows, final.test, "test")
    if rest.weights is not None and not np.ptp(rest.weights[rest.rows]):
        rest = replace(rest, weights=None)
    return replace(rest, lag=lag_among(rest.X, rest)), final.test


def final_plan(data: Dataset, rest: Dataset, tested: np.ndarray, window: int | None) -> Plan:
    """Score the test rows from the others, or from their last window."""
    final = HoldOut(tested, None if window is None else rest.latest(window).rows)
    description = "a final test set that took no part in any other scheme"
    if window is not None:
        description += f", predicted from the last {counted(window, rest.unit)}"
    plan = plan_folds(data, [final], description)
    design = replace(plan.design, is_final=True, repeats=None, window=window)
    return replace(plan, label="test", design=design)
