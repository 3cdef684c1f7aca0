"""Folds for the metrics that rank rows, where a scheme's own folds will not do.

Leaving out a row moves the fit away from that row's class. Ranked across fits, even a constant
model then orders every pair wrongly. So rows are ranked only against others from the same fit,
which must then have rows of each class to predict.
"""

from dataclasses import replace

import numpy as np

from bayescv.schemes.base import Plan
from bayescv.schemes.folds import Folds
from bayescv.schemes.resolving import DEFAULT_FOLDS
from bayescv.stats.patterns import row_patterns


def rank_folds(plan: Plan, seed: int) -> Plan | None:
    """Give stratified folds to stand in for a plan; None where order in time forbids it."""
    data = plan.data
    if not plan.design.looks_ahead:
        return None
    codes = row_patterns([data.target], len(data.target))
    sizes: np.ndarray = np.bincount(codes, data.trials)
    if data.groups is not None:
        sizes = np.bincount(np.unique([codes[data.rows], data.groups[data.rows]], axis=1)[0])
    n_folds = int(np.clip(min(sizes[sizes > 0].min(), data.n_units), 2, DEFAULT_FOLDS))
    folds = Folds(n_folds).plan(replace(data, strata=codes), seed)
    label = f"{plan.label} (folds for ranks)"
    return replace(folds, label=label, data=data, policy=plan.policy, is_dealt=False)
