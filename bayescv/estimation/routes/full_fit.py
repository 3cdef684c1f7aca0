"""Leave-one-out and WAIC from the draws of the full fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayescv.data.dataset import HoldOut
from bayescv.errors import while_fitting
from bayescv.estimation.case import Case, StandIn
from bayescv.estimation.obstacles import can_reweight
from bayescv.estimation.repairing import repaired
from bayescv.estimation.study import FULL_FIT, Answer, Estimate, Request, Study
from bayescv.estimation.units import Units
from bayescv.models.bayesian.exploring.moving import Mover
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.protocol import Diagnostics, Model, Reweighting
from bayescv.schemes.base import Plan
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import PSIS, WAIC, Pointwise


def by_waic(
    models: Mapping[str, Model], plan: Plan, request: Request, study: Study
) -> dict[str, Answer]:
    """Penalise each row's in-sample density."""
    if not plan.design.in_sample:
        return {}
    answers: dict[str, Answer] = {}
    for label, posterior, news in _full_posteriors(models, plan, study):
        with while_fitting(label, FULL_FIT):
            estimate = Estimate(posterior.waic().from_source(WAIC), news)
        answers[label] = [(plan.data.in_sample, estimate)]
    return answers


def by_psis(
    models: Mapping[str, Model], plan: Plan, request: Request, study: Study
) -> dict[str, Answer]:
    """Reweight the draws to each unit's training set, and repair where that fails."""
    if not plan.design.leaves_one_out:
        return {}
    data, needs = plan.data, request.needs | Need.DENSITY
    answers: dict[str, Answer] = {}
    for label, posterior, news in _full_posteriors(models, plan, study):
        with while_fitting(label, FULL_FIT):
            if (groups := data.groups_in_use) is None:
                units = Units(posterior.patterns, data.trials[data.rows], whole=False)
                numbers, values = units.first, posterior.each_left_out(needs)
            else:
                units = Units(groups, data.trials[data.rows], whole=True)
                numbers = np.unique(groups, return_inverse=True)[1][units.first]
                values = _each_group_left_out(posterior, units, needs, plan.design.joint)
        mover = Mover(posterior.model, posterior.chains, posterior.training)
        stand_in = StandIn(label, models[label], plan, numbers, study, [mover])
        case = Case(
            posterior, units, groups, plan.design.joint, replace(request, needs=needs), stand_in
        )
        estimate = repaired(case, _with_p_eff(values).from_source(PSIS))
        estimate = Estimate(_with_p_eff(estimate.values), news + estimate.diagnostics)
        answers[label] = [(data.in_sample, estimate)]
    return answers


def _full_posteriors(
    models: Mapping[str, Model], plan: Plan, study: Study
) -> Iterator[tuple[str, Posterior, Diagnostics]]:
    able = {label: model for label, model in models.items() if can_reweight(model, plan)}
    for label, fit in study.full_fits(able).items():
        model = able[label]
        assert isinstance(model, Reweighting)
        with while_fitting(label, FULL_FIT):
            posterior = model.posterior(fit, plan.data, plan.data.in_sample)
        if posterior is not None:
            yield label, posterior, replace(fit.diagnostics, n_fits=study.charge(label))


def _each_group_left_out(posterior: Posterior, units: Units, needs: Need, joint: bool) -> Pointwise:
    held_out, parts = [units.held_out(unit) for unit in range(len(units))], []
    posterior.prepare([HoldOut(posterior.rows[places]) for places, _ in held_out])
    for places, trials in held_out:
        group = posterior.about(places)
        log_ratios = group.likelihood_ratios(-trials) + group.prior_ratios(-trials)
        parts.append(group.reweighted(log_ratios, trials, needs, joint))
    order = np.concatenate([places for places, _ in held_out])
    return Pointwise.joined(parts).take(np.argsort(order))


def _with_p_eff(values: Pointwise) -> Pointwise:
    with np.errstate(invalid="ignore"):
        return replace(values, p_eff=values.filled("lppd") - values.filled("elpd"))
