"""Carry a fit forward from one origin to the next (Bürkner, Gabry and Vehtari 2020)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bayescv.data.dataset import HoldOut
from bayescv.errors import while_fitting
from bayescv.estimation.case import Case, StandIn
from bayescv.estimation.flagging.support import sole_objectors
from bayescv.estimation.obstacles import can_reweight
from bayescv.estimation.repairing import repaired
from bayescv.estimation.routes.first_fit import first_estimates
from bayescv.estimation.study import Answer, Estimate, Request, Study
from bayescv.estimation.units import Units
from bayescv.models.bayesian.exploring.moving import Mover
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.protocol import Model
from bayescv.running.progress import progress_bar
from bayescv.schemes.base import Plan
from bayescv.stats.draws import Need
from bayescv.stats.mcmc.transport import efficiency
from bayescv.stats.pointwise import PSIS, REFIT

# Origins that share worn draws share their errors too, which add up. So moved draws are moved
# afresh once they keep less than this share of their worth.
WORN = 0.5


def by_carrying_forward(
    models: Mapping[str, Model], plan: Plan, request: Request, study: Study
) -> dict[str, Answer]:
    """Reweight the last fit by the rows that came and went since. A refit becomes the last fit."""
    answers: dict[str, Answer] = {}
    request = replace(request, needs=request.needs | Need.DENSITY)
    for label, model in models.items():
        if plan.design.grows and can_reweight(model, plan):
            answers[label] = parts = []
            title, total = f"Forecasting {label!r}", len(plan.hold_outs)
            with progress_bar(study.runner.progress, title, total, slow=True) as bar:
                estimates = _estimates(label, model, plan, request, study.quietly())
                for hold_out, estimate in zip(plan.hold_outs, estimates, strict=True):
                    parts.append((hold_out, replace(estimate, fit=None, carried=None)))
                    bar.update()
    return answers


def _estimates(
    label: str, model: Any, plan: Plan, request: Request, study: Study
) -> Iterator[Estimate]:
    data, previous = plan.data, plan.hold_outs[0]
    estimate = first_estimates({label: model}, plan, request, study)[label]
    yield replace(estimate, values=estimate.values.from_source(REFIT))
    for number, hold_out in enumerate(plan.hold_outs[1:], start=1):
        with while_fitting(label, plan.name(number)):
            if estimate.fit or estimate.carried:
                last = estimate.carried or model.posterior(estimate.fit, data, previous)
                if estimate.fit:
                    moved = (last.model, last.chains, last.training)
                    movers = [Mover(*moved), Mover(*moved, as_normal=True)]
                may_refresh = estimate.diagnostics.n_moves > 0
                posterior = last.about_all(np.arange(len(data.trials)))
                if plan.design.window is None:
                    posterior.prepare(_still_to_ask(plan.hold_outs[number - 1 :]))
                trained, likelihood_ratios = data.training_trials(previous), -posterior.log_excess
            training, trials = data.training_trials(hold_out), data.test_trials(hold_out)
            before = data.training_trials(previous)
            likelihood_ratios += posterior.training_ratios(before, training)
            log_ratios = likelihood_ratios + posterior.prior_ratios(training - trained)
            ahead = posterior.given(training).about(hold_out.test)
            values = ahead.reweighted(log_ratios, trials, request.needs, hold_out.joint)
            if _loses_sole_informants(posterior, trained, training):
                values = replace(values, pareto_k=np.full(len(trials), np.inf))
        units = Units(np.zeros(len(trials)), trials, whole=True)
        stand_in = StandIn(
            label, model, plan, np.array([number]), study, movers, training - trained
        )
        groups = None if data.groups is None else data.groups[hold_out.test]
        case = Case(ahead, units, groups, hold_out.joint, request, stand_in)
        first = replace(values, lppd=None).from_source(PSIS)
        is_worn = may_refresh and efficiency(log_ratios) < WORN
        estimate, previous = repaired(case, first, offers_all=is_worn), hold_out
        # A move that failed would fail again.
        may_refresh &= not is_worn
        yield estimate


def _loses_sole_informants(posterior: Posterior, trained: np.ndarray, training: np.ndarray) -> bool:
    """Tell whether rows have left a window that alone informed or bounded some parameter.

    The posterior then spreads to where no draw has been, which Pareto k cannot show.
    """
    is_lost = (trained > 0) & (training == 0)
    if not is_lost.any():
        return False
    rows = np.flatnonzero(is_lost | (training > 0))
    fitted, codes = posterior.about_all(rows), 1 - is_lost[rows]
    if fitted.has_own_parameter(codes)[codes == 0].any():
        return True
    if posterior.model.prior_terms is None:
        return False
    units = Units(codes, np.ones(len(rows)), whole=True)
    return bool(sole_objectors(fitted, units)[units.unit_of[codes == 0]].any())


def _still_to_ask(hold_outs: Sequence[HoldOut]) -> Iterator[HoldOut]:
    """Yield, for each origin after the first, the rows that it gains and those that it tests."""
    for previous, hold_out in pairwise(hold_outs):
        assert previous.train is not None
        assert hold_out.train is not None
        yield HoldOut(hold_out.train[len(previous.train) :], previous.train)
        yield hold_out
