"""Bridge a unit's density to a fit that has the unit, where a plain mean over draws is poor."""

from dataclasses import replace

import numpy as np

from bayescv.estimation.case import Case
from bayescv.estimation.study import Estimate
from bayescv.models.protocol import Diagnostics
from bayescv.stats.bridge import climb
from bayescv.stats.pointwise import REFIT, Pointwise


def bridge(case: Case, values: Pointwise, doubtful: np.ndarray, budget: int) -> dict[int, Estimate]:
    """Find each density anew. The prediction and the PIT already come from the right fit."""
    if case.stand_in is not None:
        return {}
    return {unit: _bridged(case, values, unit) for unit in doubtful[:budget]}


def _bridged(case: Case, values: Pointwise, unit: int) -> Estimate:
    places, trials = case.units.held_out(unit)
    posterior, news = case.posterior.about(places), []

    def sample_at(weight: float) -> np.ndarray:
        rung = posterior.with_added(weight * trials, case.request.seed)
        news.append(rung.chains.diagnostics)
        return rung.log_lik(trials)

    elpd, influence = climb(
        posterior.log_lik(trials),
        sample_at(1.0) if case.including is None else case.including,
        sample_at if posterior.model.can_temper else None,
    )
    better = replace(
        values.take(places),
        elpd=np.full(len(places), elpd / trials.sum()),
        influence=np.tile(influence / trials.sum(), (len(places), 1)),
    )
    return Estimate(better.from_source(REFIT), Diagnostics.total(news))
