"""Bridge a unit's density to a fit that has the unit, where a plain mean over draws is poor."""

from functools import partial

import numpy as np

from bayescv.estimation.case import Case, Doubt, Improvement
from bayescv.models.bayesian.posterior import Posterior, sharing
from bayescv.models.protocol import Diagnostics
from bayescv.running.budget import take_spare
from bayescv.running.declining import declining
from bayescv.stats.mcmc.bridge import climb
from bayescv.stats.pointwise import REFIT, Pointwise


def bridge(case: Case, values: Pointwise, doubt: Doubt) -> Improvement:
    """Find each density anew. The prediction and the PIT already come from the right fit."""
    if case.stand_in is not None or not case.posterior.model.traits.can_bridge:
        return Improvement()
    better = {}
    news: list[Diagnostics] = []
    for unit in doubt.units[: doubt.refits_left]:
        places, trials = case.units.held_out(unit)
        posterior = case.posterior.about(places)
        sample_at = partial(_sample_at, posterior, trials, case.request.seed, news)
        if (including := sample_at(1.0) if case.including is None else case.including) is None:
            continue
        tempered = sample_at if posterior.model.traits.can_temper else None
        with declining():
            elpd, influence = climb(posterior.log_lik(trials), including, tempered)
            together = Pointwise(elpd=np.array([elpd]), influence=influence[None])
            better[unit] = sharing(values.take(places), together, trials).from_source(REFIT)
    return Improvement(better, Diagnostics.total(news))


def _sample_at(
    posterior: Posterior, trials: np.ndarray, seed: int, news: list[Diagnostics], weight: float
) -> np.ndarray | None:
    """Give the unit's log-likelihood in a fit with this weight on it, if one can be had."""
    if take_spare():
        with declining():
            rung = posterior.with_added(weight * trials, seed)
            news.append(rung.chains.diagnostics)
            return rung.log_lik(trials)
    return None
