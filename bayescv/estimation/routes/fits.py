"""The long way: a fit for each hold-out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bayescv.estimation.fitting import hold_out_task
from bayescv.estimation.obstacles import NO_POSTERIOR
from bayescv.estimation.study import Answer, Request, Study, job_for
from bayescv.models.protocol import Model, SharedFits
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
    bundles: dict[Any, dict[str, Model]] = defaultdict(dict)
    for label, model in models.items():
        shared = model.bundle if isinstance(model, SharedFits) else None
        bundles[(label,) if shared is None else shared][label] = model
    named = [(plan.name(number), plan.hold_outs[number]) for number in numbers]
    jobs = []
    for bundle in bundles.values():
        # An inner loop has no use for the count, which is costly for a selector.
        n_fits = sum(m.cost(plan.data) for m in bundle.values()) if study.runner.outermost else 1
        job = job_for(hold_out_task, bundle, "", plan.data, n_fits=n_fits)
        jobs += [replace(job, where=at, args=(*job.args, one, request)) for at, one in named]

    slow = any(model.sampler is not None for model in models.values())
    results = study.runner.run(jobs, f"Scheme {plan.label!r}", _cheaper(plan), slow)
    answers: dict[str, Any] = {label: [] for label in models}
    for job, result in zip(jobs, results, strict=True):
        for label, estimate in result.items():
            if plan.design.leaves_one_out:
                estimate = replace(estimate, values=estimate.values.from_source(REFIT))
            answers[label].append((job.args[1], estimate))
    return answers


def _cheaper(plan: Plan) -> str:
    if plan.design.leaves_one_out:
        return "K-fold (cv=10) answers nearly the same question with 10 training sets."
    if plan.design.grows:
        return "TimeSeriesSplit(10) also forecasts forward, from 10 origins."
    return "Fewer folds, repeats or candidates would cost less."
