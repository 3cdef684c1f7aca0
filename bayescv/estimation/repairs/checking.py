"""Check shared refits against a few refits of single units.

Without a unit, a parameter with a heavy-tailed prior can wander far. A mixture's chains seldom
follow it there, so they score every unit a little too well. No unit's own error shows that, but
the total is many times its error too high.
"""

from dataclasses import replace

import numpy as np

from bayescv.estimation.case import Case, Doubt, Improvement
from bayescv.estimation.repairs.refitting import refit
from bayescv.stats.mcmc.montecarlo import as_influence, standard_error
from bayescv.stats.pointwise import Pointwise

N_CHECKED = 5
# The shared estimates are given up if their common bias is over so many standard errors.
MAX_BIAS = 2.5


def needs_checking(case: Case) -> bool:
    """Tell whether leaving a unit out may set a heavy tail free."""
    return case.removes and case.posterior.model.traits.has_heavy_priors


def checked(case: Case, values: Pointwise, doubt: Doubt, shared: Improvement) -> Improvement:
    """Pass the units on if they are unchecked or clearly biased; else add the bias to errors."""
    units = np.array(list(shared.values), dtype=int)
    if not (needs_checking(case) and len(units)):
        return shared
    picked = units[np.unique((2 * np.arange(N_CHECKED) + 1) * len(units) // (2 * N_CHECKED))]
    alone = refit(case, values, replace(doubt, units=picked))
    news = shared.diagnostics + alone.diagnostics
    passed_on = Improvement(alone.values, news, rough=shared.rough | shared.values)
    if not alone.values:
        return passed_on
    gaps, influence = [], []
    for unit, own in alone.values.items():
        trials, other = case.units.held_out(unit)[1], shared.values[unit]
        gaps.append(trials @ (other.filled("elpd") - own.filled("elpd")))
        influence.append([trials @ one.filled("influence") for one in (other, own)])
    bias, error = np.mean(gaps), np.linalg.norm(standard_error(np.mean(influence, axis=0)))
    if not abs(bias) <= MAX_BIAS * error:
        return passed_on

    # Every unit gets the same influence, so that these errors add up in a total as a bias does.
    common = as_influence(np.sqrt(max(bias**2 - error**2, 0)))
    widened = {
        unit: replace(
            one, influence=one.filled("influence") + common / case.units.held_out(unit)[1].sum()
        )
        for unit, one in shared.values.items()
    }
    return Improvement(widened | alone.values, news, rough=shared.rough)
