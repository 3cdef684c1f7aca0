"""One refit for a run of forecast origins: sample the mixture of their posteriors.

Its draws then replace the fit that is carried forward. Later origins reweight them as they would
any fit's, under the same checks, so a mixture that is badly balanced only ends sooner.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from bayescv.estimation.case import Case, Doubt, Improvement
from bayescv.estimation.repairs.integrating import is_integrable
from bayescv.estimation.repairs.mixing import MAX_ROWS, TARGET_MCSE, sample_mixture
from bayescv.models.bayesian.chains import Mixture
from bayescv.models.protocol import Diagnostics
from bayescv.running.budget import take_spare
from bayescv.stats import psis
from bayescv.stats.mcmc.montecarlo import standard_error
from bayescv.stats.pointwise import REFIT, Pointwise

MIN_ORIGINS, MAX_ORIGINS = 3, 8
# With less of their mass in common, chains would seldom cross from one origin to the next.
MIN_OVERLAP = 0.05
MIN_GUESSING_DRAWS = 3


def mix_ahead(case: Case, values: Pointwise, doubt: Doubt) -> Improvement:
    """Settle an origin by a refit that also serves the next ones."""
    if (stand_in := case.stand_in) is None or case.removes or not case.can_mix:
        return Improvement()
    if doubt.cannot_share[0] or not len(doubt.units):
        return Improvement()
    if np.any(case.posterior.log_excess) and _is_accurate(case, values):
        # This origin was among those of the last mixture, or near enough.
        return Improvement({0: values.from_source(REFIT)})
    data, number, model = stand_in.plan.data, stand_in.numbers[0], case.posterior.model
    origins = stand_in.plan.hold_outs[number : number + MAX_ORIGINS]
    trainings = np.array([data.training_trials(origin) for origin in (*origins, origins[-1])])
    trainings[-1, origins[-1].test] = data.test_trials(origins[-1])
    rows = np.flatnonzero((trainings != trainings[0]).any(axis=0))
    # Integration takes a plain fit further than a mixture reaches.
    if len(origins) < MIN_ORIGINS or len(rows) > MAX_ROWS or is_integrable(case):
        return Improvement()

    changes, last = sparse.csr_array(model.weights_of(trainings - trainings[0])), case.posterior
    since = last.training_ratios(trainings[0] - stand_in.change, trainings[0])
    to_origin = psis.smooth((since - last.log_excess)[None])[0]
    ratios = to_origin + changes[:, rows] @ last.about_all(rows).terms()
    if not np.isfinite(ratios).all():
        return Improvement()
    if softmax(ratios[:2], axis=1).min(axis=0).sum() < MIN_OVERLAP or not take_spare():
        return Improvement()

    case.expect_fits(1)
    offsets = -_log_constants(ratios)
    chains = sample_mixture(case, trainings[0], Mixture(changes, offsets), rows, "ahead")
    mixed = model.bearing_on(chains, trainings[0], last.rows, last.class_targets)
    ratios = changes[:, rows] @ mixed.about_all(rows).terms()
    mixed.log_excess = excess = logsumexp(ratios + offsets[:, None], axis=0)
    better = mixed.reweighted(-excess, case.units.trials, case.request.needs, case.joint)
    if chains.problem or not _is_accurate(case, better):
        return Improvement(diagnostics=Diagnostics(n_fits=chains.n_runs))
    better = replace(better, lppd=None).from_source(REFIT)
    return Improvement({0: better}, chains.diagnostics, carried=mixed)


def _is_accurate(case: Case, values: Pointwise) -> bool:
    error = standard_error(case.units.totals(values.filled("influence")))[0]
    threshold = case.request.policy.k_threshold
    if threshold is None:
        threshold = psis.k_threshold(case.posterior.chains.n_draws)
    return bool(values.filled("pareto_k")[0] <= threshold and error <= TARGET_MCSE)


def _log_constants(ratios: np.ndarray) -> np.ndarray:
    """Guess each origin's log constant, from the draws' log weights at all of them.

    Far ahead, one draw has all the weight. There, each step's density is taken given the step
    before alone, which knows most of what the others would tell.
    """
    steps = np.diff(ratios, axis=0)
    before = ratios[0] + np.vstack([np.zeros(steps.shape[1]), steps[:-1]])
    has_enough = np.square(softmax(ratios[1:], axis=1)).sum(axis=1) < 1 / MIN_GUESSING_DRAWS
    before[has_enough] = ratios[:-1][has_enough]
    return np.r_[0, np.cumsum(logsumexp(before + steps, axis=1) - logsumexp(before, axis=1))]
