"""Fit a plan's first hold-out, whose draws then serve the others."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import while_fitting
from bayescv.estimation.fitting import score_hold_out, score_move
from bayescv.estimation.study import Estimate, Request, Study, job_for
from bayescv.models.bayesian.exploring.moving import Mover
from bayescv.models.protocol import Model
from bayescv.running.declining import declining
from bayescv.schemes.base import Plan


def first_estimates(
    models: Mapping[str, Model], plan: Plan, request: Request, study: Study
) -> dict[str, Estimate]:
    """Give each model's estimate, with its fit. Moves repair it where they can."""
    moving = {label for label, model in models.items() if study.may_move and model.traits.can_move}
    first = plan.hold_outs[0]
    # Moves are made in this thread, which has their check in hand.
    unrepaired = replace(request, policy=replace(request.policy, refit=False))
    jobs = [
        job_for(
            _task, {k: m}, plan.name(0), plan.data, first, unrepaired if k in moving else request
        )
        for k, m in models.items()
    ]
    results = study.runner.run(jobs, f"Scheme {plan.label!r}", slow=True)
    estimates = {label: one for result in results for label, one in result.items()}
    for label, found in estimates.items():
        if label in moving and request.policy.refit and not found.is_settled:
            better = _repaired(label, models[label], found.fit, plan, request, study)
            estimates[label] = replace(better, fit=found.fit)
    return estimates


def _task(
    models: dict[str, Model], where: str, data: Dataset, hold_out: HoldOut, request: Request
) -> dict[str, Estimate]:
    ((label, model),) = models.items()
    with while_fitting(label, where):
        fit = model.fit(data.training_set(hold_out), request.seed)
        return {label: replace(score_hold_out(model, fit, data, hold_out, request), fit=fit)}


def _repaired(
    label: str, model: Any, fit: Any, plan: Plan, request: Request, study: Study
) -> Estimate:
    data, hold_out = plan.data, plan.hold_outs[0]
    with declining():
        posterior = model.posterior(fit, data, hold_out)
        home = Mover(posterior.model, posterior.chains, posterior.training).home
        found = home and score_move(home, posterior, data, hold_out, request)
        if found and (not found.is_far or study.can_check(label)):
            return Estimate(found.values, fit.diagnostics + replace(found.diagnostics, n_moves=0))
    with while_fitting(label, plan.name(0)):
        return score_hold_out(model, fit, data, hold_out, request)
