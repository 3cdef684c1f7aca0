"""Move a fit's draws to a unit's own posterior, and weight them to it. It takes no fit.

An outlier's density has too heavy a tail to be averaged even over exact draws. So the draws are
also moved to the posterior that has the unit, and the density is the ratio of the two constants.
"""

from dataclasses import replace
from functools import partial
from heapq import nlargest

import numpy as np

from bayescv.estimation.case import Case, Doubt, Improvement
from bayescv.estimation.fitting import score_move
from bayescv.estimation.repairs.mixing import MAX_UNITS, MIN_UNITS
from bayescv.estimation.study import Estimate
from bayescv.models.bayesian.exploring.moving import Move, Mover
from bayescv.models.bayesian.posterior import sharing
from bayescv.models.bayesian.thinned import thinned
from bayescv.models.protocol import Diagnostics
from bayescv.running.declining import attempts
from bayescv.schemes.base import RepairPolicy
from bayescv.stats.mcmc.montecarlo import as_influence, standard_error
from bayescv.stats.pointwise import REFIT, Pointwise

ACCEPTED_MCSE = 0.05
# Between two normal posteriors the weights are even, and the batches would show no error at all.
LEAST_MCSE = 1e-4
# So many of the furthest moves are searched for a second mode.
N_SURVEYED = 3
# If a total from 4,000 draws would be left with more than the first error, further densities are
# found, up to so many, until it has the second.
ROUGH_TOTAL, SHARP_TOTAL, MAX_SHARPENED = 0.35, 0.1, 200


def move(case: Case, values: Pointwise, doubt: Doubt) -> Improvement:
    """Settle the units whose moves pass their checks."""
    units = np.r_[doubt.units, doubt.suspects]
    units = (units if len(units) <= MAX_UNITS else doubt.units)[: doubt.refits_left]
    wanted = units[~doubt.cannot_share[units]].tolist()
    if case.request.policy.refit == "each" or not wanted:
        return Improvement()
    if case.move is not None:
        return _improvement(attempts(partial(_density, case, values, case.move), wanted), {})
    if (stand_in := case.stand_in) is None or not stand_in.study.may_move:
        return Improvement()

    found = attempts(partial(_on_its_training_set, case), wanted)
    moves = filter(None, (estimate.diagnostics.furthest for estimate in found.values()))
    if not all(one.surveyed() for one in nlargest(N_SURVEYED, moves, lambda one: one.distance)):
        return Improvement()
    n_left = len(set(doubt.units.tolist()) - found.keys())
    if found and not n_left and case.removes and case.request.policy.k_threshold is None:
        found |= _sharpened(case, values, doubt, found)
    far = [unit for unit, estimate in found.items() if estimate.is_far]
    # A refit that the others must share anyway takes these too, for less than their check.
    is_shared = case.can_mix and n_left >= MIN_UNITS
    unchecked = far if far and (is_shared or not stand_in.study.can_check(stand_in.label)) else []
    return _improvement(found, {unit: found.pop(unit) for unit in unchecked})


def _improvement(settled: dict[int, Estimate], rough: dict[int, Estimate]) -> Improvement:
    def values_of(estimates: dict[int, Estimate]) -> dict[int, Pointwise]:
        return {
            unit: replace(one.values, moved=np.ones(len(one.values), dtype=bool)).from_source(REFIT)
            for unit, one in estimates.items()
        }

    news = Diagnostics.total([one.diagnostics for one in settled.values()])
    carried = next((one.carried for one in settled.values()), None)
    return Improvement(values_of(settled), news, carried=carried, rough=values_of(rough))


def _on_its_training_set(case: Case, unit: int) -> Estimate | None:
    """Score a unit as a fold of its own, whose rows are then repaired in their turn."""
    assert case.stand_in is not None
    plan, movers = case.stand_in.plan, case.stand_in.movers
    hold_out, request = plan.hold_outs[case.stand_in.numbers[unit]], case.request
    places, trials = case.units.held_out(unit)
    if case.removes and (hold_out.joint or trials.sum() == 1):
        # The plain mean is heavy-tailed on just the units that were flagged.
        request = replace(request, policy=RepairPolicy(k_threshold=-np.inf), repairs=(move,))
    else:
        request = replace(request, policy=RepairPolicy())
    training = _without(case, unit) if case.removes else plan.data.training_trials(hold_out)
    moves = (mover.to(mover.weighting_of(training)) for mover in movers)
    if (found := next(filter(None, moves), None)) is None:
        return None
    estimate = score_move(found, case.posterior.about(places), plan.data, hold_out, request)
    # Only a forecast has a use for the draws, and many sets of them would fill the memory.
    return replace(estimate, carried=None) if estimate and case.removes else estimate


def _without(case: Case, unit: int) -> np.ndarray:
    (places, trials), training = case.units.held_out(unit), case.posterior.training.copy()
    training[case.posterior.rows[places]] -= trials
    return training


def _density(case: Case, values: Pointwise, without: Move, unit: int) -> Estimate | None:
    """Find a unit's density anew, and keep its prediction and its PIT."""
    places, trials = case.units.held_out(unit)
    tested, weights = case.posterior.about(places), without.weighting.weights.copy()
    weights[tested.rows] += trials
    if (including := without.mover.to(replace(without.weighting, weights=weights))) is None:
        return None
    # The sampler's terms may lack constants that the scored ones have, such as a Jacobian.
    points = without.landscape.from_draws(tested.flat_draws[[0, -1]])
    sampled = including.surface(points)[0] - without.surface(points)[0]
    constants = tested.log_lik(trials)[[0, -1]] - sampled
    (above, of_above), (below, of_below) = including.log_constant, without.log_constant
    influence = of_above - of_below + as_influence(LEAST_MCSE)
    if not (np.ptp(constants) < 0.01 and standard_error(influence) <= ACCEPTED_MCSE):
        return None
    together = Pointwise(elpd=np.array([above - below + constants[0]]), influence=influence[None])
    return Estimate(sharing(values.take(places), together, trials), Diagnostics(furthest=including))


def _sharpened(
    case: Case, values: Pointwise, doubt: Doubt, settled: dict[int, Estimate]
) -> dict[int, Estimate]:
    """Find the noisiest of the sound densities anew, from a few draws, for the sake of the total.

    Over all rows, the errors of PSIS largely cancel. Among those left after a repair they do not.
    """
    units, posterior = case.units, case.posterior
    if units.whole and not case.joint:
        return {}
    influence = units.totals(values.filled("influence"))
    influence[[*doubt.units, *settled]] = 0
    errors = np.where(doubt.cannot_share, 0, standard_error(influence))
    most = min(MAX_SHARPENED, doubt.refits_left - len(doubt.units), np.count_nonzero(errors))
    noisiest = np.argsort(-errors, kind="stable")[: max(most, 0)]
    removed = np.cumsum(np.r_[0 * influence[:1], influence[noisiest]], axis=0)
    left = standard_error(influence.sum(axis=0) - removed)
    left = left * np.sqrt(posterior.chains.n_draws / 4000)
    count = int(np.argmax(left <= max(SHARP_TOTAL, left.min())))
    if left[0] < max(ROUGH_TOTAL, 2 * left[count]):
        return {}
    mover = Mover(posterior.model, thinned(posterior.chains), posterior.training)

    before = standard_error(units.of_held_out(values.filled("influence")))

    def sharpen(unit: int) -> Estimate | None:
        without = mover.to(mover.weighting_of(_without(case, unit)))
        if without is None or (found := _density(case, values, without, unit)) is None:
            return None
        news = found.diagnostics + Diagnostics(n_moves=1, furthest=without)
        after = units.held_out(unit)[1] @ found.values.filled("influence")
        is_better = standard_error(after) < before[unit]
        return Estimate(found.values, news) if is_better else None

    return attempts(sharpen, noisiest[:count].tolist())
