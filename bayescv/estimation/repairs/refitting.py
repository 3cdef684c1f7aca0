"""Fit a unit's own training set, where another fit stood in for it."""

from dataclasses import replace

import numpy as np

from bayescv.estimation.case import Case
from bayescv.estimation.fitting import hold_out_task
from bayescv.estimation.study import Estimate, job_for
from bayescv.schemes.base import RepairPolicy
from bayescv.stats.pointwise import REFIT, Pointwise

CHEAPER = "K-fold (cv=10) needs fewer, and LOO(max_refits=...) sets a cap."


def refit(case: Case, values: Pointwise, doubtful: np.ndarray, budget: int) -> dict[int, Estimate]:
    """Score each unit as a fold of its own, which is then repaired in its turn."""
    if (stand_in := case.stand_in) is None:
        return {}
    label, plan, jobs = stand_in.label, stand_in.plan, {}
    for unit in doubtful[:budget]:
        number = stand_in.numbers[unit]
        hold_out, (places, trials) = plan.hold_outs[number], case.units.held_out(unit)
        policy, including = RepairPolicy(), None
        if plan.design.leaves_one_out and (hold_out.joint or trials.sum() == 1):
            # The plain mean is heavy-tailed on just the units that were flagged, and the full
            # fit gives the other end of a bridge for free. So one is always built.
            policy = RepairPolicy(k_threshold=-np.inf)
            including = case.posterior.about(places).log_lik_including(trials)
        arguments = (hold_out, replace(case.request, policy=policy), including, plan.design.grows)
        models = {label: stand_in.model}
        jobs[unit] = job_for(hold_out_task, models, plan.name(number), plan.data, *arguments)
    results = stand_in.study.runner.run(
        list(jobs.values()), f"Refitting {label!r}", CHEAPER, slow=True
    )
    return {
        unit: replace(result[label], values=result[label].values.from_source(REFIT))
        for unit, result in zip(jobs, results, strict=True)
    }
