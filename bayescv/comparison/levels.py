"""Notice the levels of a factor that a training set lacks."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayescv.findings import Finding, counted, listing
from bayescv.models.protocol import Model, leaves
from bayescv.schemes.base import Plan

# The first folds of a long list show the matter well enough.
MAX_PASSES = 3


def unseen_levels(models: Mapping[str, Model], plans: Sequence[Plan]) -> Iterator[Finding]:
    """Yield the rows that a model must predict with a fixed effect of which it knows nothing."""
    for plan in plans:
        passes = _passes(plan)
        for label, model in leaves(models) if passes else ():
            marked = np.any([model.unseen_levels(plan.data, units) for units in passes], axis=0)
            if rows := plan.data.name_rows(np.flatnonzero(marked & plan.design.tested)):
                message = (
                    f"A level of a fixed effect occurs only among the held-out rows, for "
                    f"{counted(len(rows), 'row')} ({listing(rows)}). Its effect then comes from "
                    "the prior or a default, which can cost much of the score. Merge rare levels, "
                    "or give the factor varying effects."
                )
                yield Finding("unseen_level", label, message, rows, plan.label)


def _passes(plan: Plan) -> list[np.ndarray]:
    """Give the number of the hold-out that tests each observation, in each pass over the rows."""
    data, design = plan.data, plan.design
    in_use = np.where(data.trials > 0, 0, -1)
    if data.by_trial or design.in_sample or design.grows:
        return []
    if design.leaves_one_out:
        units = np.arange(len(in_use)) if data.groups is None else data.groups
        return [np.where(in_use < 0, -1, units)]
    passes = [in_use.copy()]
    for number, hold_out in enumerate(plan.hold_outs, start=1):
        if passes[-1][hold_out.test].any():
            if len(passes) == MAX_PASSES:
                break
            passes.append(in_use.copy())
        passes[-1][hold_out.test] = number
    return passes
