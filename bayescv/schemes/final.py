"""A final test set, which no other scheme or fit sees."""

from dataclasses import replace
from typing import Any

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.splitting import check_groups_whole
from bayescv.errors import InputError
from bayescv.schemes.base import Plan
from bayescv.schemes.folds import plan_folds
from bayescv.schemes.splits import check_meant_for_cells, read_positions


def set_aside(data: Dataset, test: Any) -> tuple[Dataset, Plan]:
    """Give the data without the test rows, and the plan that scores them."""
    final = HoldOut(data.observations_of(read_positions(test, data.labels, "test")))
    check_meant_for_cells(data, [final.test], "test")
    rest = data.training_set(final)
    if len(rest.rows) < 2 or not len(final.test):
        raise InputError("test must hold some rows with a response, and leave at least 2 others.")
    if data.groups is not None:
        check_groups_whole(data.groups, rest.rows, final.test, "test")
    plan = plan_folds(data, [final], "a final test set that took no part in any other scheme")
    design = replace(plan.design, is_final=True, repeats=None)
    return rest, replace(plan, label="test", design=design)
