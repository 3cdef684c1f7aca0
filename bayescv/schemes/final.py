"""A final test set, which no other scheme or fit sees."""

from typing import Any

from bayescv.data.dataset import Dataset, Fold
from bayescv.data.splitting import check_groups_whole
from bayescv.errors import InputError
from bayescv.schemes.base import Plan, task_of
from bayescv.schemes.folds import FoldPlan
from bayescv.schemes.refitting import Repairs
from bayescv.schemes.splits import read_positions


def set_aside(data: Dataset, test: Any) -> tuple[Dataset, Plan]:
    """Give the data without the test rows, and the plan that scores them."""
    fold = Fold(data.observations_of(read_positions(test, len(data.labels), "test")))
    rest = data.training_set(fold)
    if len(rest.rows) < 2 or not len(fold.test):
        raise InputError("test must hold some rows with a response, and leave at least 2 others.")
    if data.groups is not None:
        check_groups_whole(data.groups, rest.rows, fold.test, "test")
    description = "a final test set that took no part in any other scheme"
    return rest, FoldPlan(data, [fold], Repairs(), "test", description, task_of(data), data.groups)
