"""The long way: a fit for each hold-out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.data.dataset import HoldOut
from bayescv.data.frames import without_labels
from bayescv.errors import while_fitting
from bayescv.estimation.fitting import hold_out_task, score_hold_out
from bayescv.estimation.obstacles import NO_POSTERIOR
from bayescv.estimation.study import Answer, Estimate, Request, Study, job_for
from bayescv.models.protocol import Model, SharedFits
from bayescv.running.budget import spare_fits
from bayescv.schemes.base import Plan
from bayescv.schemes.splits import check_fold_count
from bayescv.stats.pointwise import REFIT


def by_fits(
    models: Mapping[str, Model], plan: Plan, request: Request, study: Study
) -> dict[str, Answer]:
    """Fit every model on every hold-out."""
    n_fits = len(plan.hold_outs)
    if plan.design.in_sample:
        return dict.fromkeys(models, NO_POSTERIOR)
    if plan.most_fits is not None and n_fits > plan.most_fits:
        reason = (
            f"It has no exact shortcut, and {n_fits:,} fits are more than the default cv starts "
            f"unasked ({plan.most_fits}). Pass cv=LOO() to make them."
        )
        return dict.fromkeys(models, reason)
    check_fold_count(n_fits)
    return fit_hold_outs(models, range(n_fits), plan, request, study)


def fit_hold_outs(
    models: Mapping[str, Model], numbers: Iterable[int], plan: Plan, request: Request, study: Study
) -> dict[str, Any]:
    """Give each model's estimates for some of a plan's hold-outs."""
    named = [(plan.name(number), plan.hold_outs[number]) for number in numbers]
    if spare_fits() < np.inf:
        answers = {k: _worst_first(k, model, named, plan, request) for k, model in models.items()}
    else:
        answers = _side_by_side(models, named, plan, request, study)
    if not plan.design.leaves_one_out:
        return answers
    return {
        label: [(at, replace(one, values=one.values.from_source(REFIT))) for at, one in parts]
        for label, parts in answers.items()
    }


def _side_by_side(
    models: Mapping[str, Model],
    named: list[tuple[str, HoldOut]],
    plan: Plan,
    request: Request,
    study: Study,
) -> dict[str, list[tuple[HoldOut, Estimate]]]:
    bundles: dict[Any, dict[str, Model]] = defaultdict(dict)
    for label, model in models.items():
        shared = model.bundle if isinstance(model, SharedFits) else None
        bundles[(label,) if shared is None else shared][label] = model
    jobs, bare = [], plan.data
    if any(model.traits.ignores_labels for model in models.values()):
        # No user sees these fits, so they need not know their columns' names.
        bare = replace(bare, X=without_labels(bare.X))
    for bundle in bundles.values():
        is_blind = all(model.traits.ignores_labels for model in bundle.values())
        job = job_for(hold_out_task, bundle, "", bare if is_blind else plan.data)
        # An inner loop has no use for the count, which is costly for a selector.
        if study.runner.outermost:
            job = replace(job, n_fits=next(iter(bundle.values())).cost(plan.data) or 1)
        jobs += [replace(job, where=at, args=(*job.args, one, request)) for at, one in named]
    slow = any(model.is_sampled for model in models.values())
    answers: dict[str, list] = {label: [] for label in models}
    results = study.runner.run(jobs, f"Scheme {plan.label!r}", slow)
    for job, result in zip(jobs, results, strict=True):
        for label, estimate in result.items():
            answers[label].append((job.args[1], estimate))
    return answers


def _worst_first(
    label: str, model: Model, named: list[tuple[str, HoldOut]], plan: Plan, request: Request
) -> list[tuple[HoldOut, Estimate]]:
    """Make every fit before any repair, so that a budget goes to the worst errors."""
    unrepaired = replace(request, policy=replace(request.policy, refit=False))
    estimates = [
        hold_out_task({label: model}, where, plan.data, one, unrepaired, keep_fit=True)[label]
        for where, one in named
    ]
    errors = [np.nansum(np.square(one.values.filled("influence"))) for one in estimates]
    for number in np.argsort(np.negative(errors), kind="stable"):
        (where, hold_out), fit = named[number], estimates[number].fit
        assert fit is not None
        with while_fitting(label, where):
            estimates[number] = score_hold_out(model, fit, plan.data, hold_out, request)
    return [(hold_out, one) for (_, hold_out), one in zip(named, estimates, strict=True)]
