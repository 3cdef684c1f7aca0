"""The one repair loop: find the units in doubt, and offer them to each repair in turn."""

from dataclasses import replace

import numpy as np

from bayescv.estimation.case import Case, Doubt, Improvement, Repair
from bayescv.estimation.flagging.audit import Audit
from bayescv.estimation.study import Estimate
from bayescv.estimation.units import Units
from bayescv.models.protocol import Diagnostics
from bayescv.running.budget import spare_fits
from bayescv.running.declining import declining
from bayescv.stats import psis
from bayescv.stats.mcmc.montecarlo import standard_error
from bayescv.stats.pointwise import REFIT, Pointwise

# A unit that passes k is still in doubt past either of these. Importance sampling understates
# its own error when the draws miss the tail, so the limit is half of what a refit may have.
NOISY_MCSE = 0.05
NOISY_P_EFF = 1.5
# Past this k the ratios have no finite variance, so their error is understated further.
UNSTEADY_K = 0.5


def repaired(case: Case, values: Pointwise, offers_all: bool = False) -> Estimate:
    """Replace the estimates that cannot be trusted, as far as the policy allows.

    With `offers_all`, a repair may also take sound units, if they cost it no fit.
    """
    units, policy = case.units, case.request.policy
    by_k_alone, threshold = policy.k_threshold is not None, policy.k_threshold
    if threshold is None:
        threshold = psis.k_threshold(case.posterior.chains.n_draws)
    # Weights cannot show mass that no draw reaches.
    k = np.where(case.out_of_reach[units.unit_of], np.inf, values.filled("pareto_k"))
    values, k = replace(values, pareto_k=k, moved=values.filled("moved")), k[units.first]
    flagged = k > threshold
    noisy = _noisy(case, values) & ~flagged & (not by_k_alone)
    audit = Audit(case, values, flagged, noisy)

    refits_left = len(units) if policy.max_refits is None else policy.max_refits
    if not case.posterior.model.traits.can_refit:
        refits_left = 0
    worst_first = np.argsort(-k, kind="stable")
    doubtful, done = worst_first[(flagged | noisy)[worst_first]], np.zeros(len(units), dtype=bool)
    news, fit, carried, cleared = Diagnostics(k_threshold=threshold), None, None, False
    rough: dict[int, Pointwise] = {}
    is_offered = (audit.suspect | (offers_all & ~flagged & ~noisy)) & (not by_k_alone)
    suspects = worst_first[is_offered[worst_first]]
    while not cleared:
        for repair in case.request.repairs if policy.refit else ():
            doubtful, suspects = doubtful[~done[doubtful]], suspects[~done[suspects]]
            doubt = Doubt(doubtful, suspects, refits_left, audit.neighbour | case.out_of_reach)
            if len(doubt.units) or len(doubt.suspects):
                found = _attempt(repair, case, values, doubt)
                values, done[list(found.values)] = _with_better(values, found.values, units), True
                rough |= found.rough
                news += found.diagnostics
                fit, carried = found.fit or fit, found.carried or carried
                refits_left -= sum(
                    one.filled("source")[0] == REFIT for one in found.values.values()
                )
        if by_k_alone or not done[doubtful].all():
            break
        # The audit's batches are those suspects that no repair could take along.
        doubtful, suspects = audit.next_batch(values, done), suspects[:0]
        cleared = not len(doubtful)

    left = {unit: better for unit, better in rough.items() if flagged[unit] and not done[unit]}
    values = _with_better(values, left, units)
    marks = {
        "flagged": flagged,
        "unrepaired": flagged & ~done,
        "noisy": done & ~flagged & ~audit.suspect,
        "audited": audit.suspect & done,
        "unaudited": audit.suspect & ~done & (not cleared),
    }
    n_left = np.count_nonzero((flagged | noisy | marks["unaudited"]) & ~done)
    if policy.refit and refits_left and not spare_fits():
        news += Diagnostics(fits_short=case.fits_for(int(n_left)))
    by_row = {name: marked[units.unit_of] for name, marked in marks.items()}
    return Estimate(replace(values, **by_row), news, fit, carried, is_settled=not n_left)


def _attempt(repair: Repair, case: Case, values: Pointwise, doubt: Doubt) -> Improvement:
    """Run a repair. One that fails settles nothing, so its units go on to the next."""
    with declining():
        return repair(case, values, doubt)
    return Improvement()


def _noisy(case: Case, values: Pointwise) -> np.ndarray:
    """Mark the units whose estimates are too rough to keep."""
    limit = NOISY_MCSE * np.clip(np.sqrt(4000 / case.posterior.chains.n_draws), 1, 2)
    limit = limit / np.where(values.filled("pareto_k")[case.units.first] > UNSTEADY_K, 2, 1)
    rough = standard_error(case.units.of_held_out(values.filled("influence"))) > limit
    return rough | (case.units.of_held_out(values.filled("p_eff")) > NOISY_P_EFF)


def _with_better(values: Pointwise, better: dict[int, Pointwise], units: Units) -> Pointwise:
    if not better:
        return values
    places, parts = [units.members(unit) for unit in better], list(better.values())
    if not units.whole:
        parts = [part.take(np.zeros_like(at)) for part, at in zip(parts, places, strict=True)]
    return values.repaired_at(np.concatenate(places), Pointwise.joined(parts))
