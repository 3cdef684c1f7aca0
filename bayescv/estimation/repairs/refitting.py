"""Fit a unit's own training set, where another fit stood in for it."""

from dataclasses import replace

import numpy as np

from bayescv.estimation.case import Case, Doubt, Improvement
from bayescv.estimation.fitting import hold_out_task
from bayescv.estimation.study import job_for
from bayescv.models.protocol import Diagnostics
from bayescv.running.budget import take_spare
from bayescv.schemes.base import RepairPolicy
from bayescv.stats.pointwise import REFIT, Pointwise


def refit(case: Case, values: Pointwise, doubt: Doubt) -> Improvement:
    """Score each unit as a fold of its own, which is then repaired in its turn."""
    if (stand_in := case.stand_in) is None:
        return Improvement()
    label, plan, jobs = stand_in.label, stand_in.plan, {}
    units = doubt.units[: doubt.refits_left]
    case.expect_fits(len(units))
    for unit in units[: take_spare(len(units))]:
        number = stand_in.numbers[unit]
        hold_out, (places, trials) = plan.hold_outs[number], case.units.held_out(unit)
        policy, including = RepairPolicy(case.request.policy.refit), None
        if case.removes and (hold_out.joint or trials.sum() == 1):
            # The plain mean is heavy-tailed on just the units that were flagged, and the full
            # fit gives the other end of a bridge for free. So one is always built.
            policy = RepairPolicy("each", k_threshold=-np.inf)
            including = case.posterior.about(places).log_lik_including(trials)
        arguments = (hold_out, replace(case.request, policy=policy), including, plan.design.grows)
        models = {label: stand_in.model}
        jobs[unit] = job_for(hold_out_task, models, plan.name(number), plan.data, *arguments)
    results = stand_in.study.runner.run(list(jobs.values()), f"Refitting {label!r}", slow=True)
    estimates = dict(zip(jobs, (result[label] for result in results), strict=True))
    return Improvement(
        {unit: estimate.values.from_source(REFIT) for unit, estimate in estimates.items()},
        Diagnostics.total([estimate.diagnostics for estimate in estimates.values()]),
        next((estimate.fit for estimate in estimates.values()), None),
    )
