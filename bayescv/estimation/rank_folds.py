"""Folds for the metrics that rank rows, under a scheme that holds out one row at a time.

Leaving out a row moves the fit away from that row's class. Ranked across fits, even a constant
model then orders every pair wrongly. So rows are ranked only against others from the same fit.
"""

from dataclasses import replace

import numpy as np

from bayescv.schemes.base import Plan
from bayescv.schemes.folds import Folds
from bayescv.schemes.resolving import DEFAULT_FOLDS


def rank_folds(plan: Plan, seed: int) -> Plan | None:
    """Give stratified folds to stand in for leave-one-out; None where order in time forbids it."""
    data = plan.data
    if not plan.design.looks_ahead:
        return None
    _, codes = np.unique(data.target, axis=0, return_inverse=True)
    sizes = np.bincount(codes, data.trials)
    n_folds = int(np.clip(min(sizes[sizes > 0].min(), data.n_units), 2, DEFAULT_FOLDS))
    folds = Folds(n_folds).plan(replace(data, codes=codes) if data.codes is None else data, seed)
    return replace(folds, label=f"{plan.label} (folds for ranks)", data=data, policy=plan.policy)
