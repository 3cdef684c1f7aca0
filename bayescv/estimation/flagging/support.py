"""Find the units that alone rule out some values of the parameters.

The largest y under a uniform likelihood is one. Without it the posterior reaches where no draw has
been, however even the importance weights look, and a mixture that keeps it cannot go there either.
"""

import numpy as np

from bayescv.estimation.units import Units
from bayescv.models.bayesian.posterior import Posterior
from bayescv.stats.draws import Need

# Some draws are moved this many times as far from their mean.
N_PROBES, SPREAD = 64, 3.0
ROWS_AT_ONCE = 8192


def sole_objectors(posterior: Posterior, units: Units) -> np.ndarray:
    """Mark each unit that is the only one to have no density at some point near the draws."""
    draws = posterior.flat_draws[:: max(1, posterior.chains.n_draws // N_PROBES)]
    draws = draws + (SPREAD - 1) * (draws - draws.mean(axis=0))
    places = np.arange(len(units.trials)) if units.whole else units.first
    objects = np.zeros((len(units), len(draws)), dtype=bool)
    for some in np.array_split(places, 1 + len(places) // ROWS_AT_ONCE):
        with np.errstate(all="ignore"):
            terms = posterior.about(some).evaluate_at(draws, Need.DENSITY).log_lik
        row, draw = np.nonzero(~np.isfinite(terms))
        objects[units.unit_of[some[row]], draw] = True
    # A row that has a twin in the training set takes no limit with it.
    is_single = units.whole | (units.totals(np.ones(len(units.trials))) == 1)
    return objects[:, objects.sum(axis=0) == 1].any(axis=1) & is_single
