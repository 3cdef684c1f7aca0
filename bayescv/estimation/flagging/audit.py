"""Catch PSIS where it is biased although k is low.

When a unit alone informs some parameter, the full fit never visits that parameter's prior, so the
tail that k would measure is missing from the draws. Such units are repaired in batches, riskiest
first. With d the changes that their repairs made, and r the p_eff still unchecked over the p_eff
checked, the bias left is taken to be at most r * (|sum(d)| + sqrt(sum(d^2))).

A flexible model can also fit an outlier, in a second mode, once the neighbour that contradicts it
is left out. Other units say nothing about that bias, so such a neighbour is always repaired. It
shares no refit, because a mixture's chains spend too little time without it to find that mode.
"""

import numpy as np

from bayescv.data.dataset import HoldOut
from bayescv.estimation.case import Case
from bayescv.stats.pointwise import Pointwise

# When this share of units is flagged or has a k this high, a low k says little about the others.
MANY_DOUBTS, HIGH_K = 0.2, 0.5
BATCH = 10
# In ELPD. The audit ends once the bias left, and the noise of that bound, are under this.
TOLERATED_BIAS = 0.5
# It also ends once this many changes sum to under twice their noise, and are typically this small.
CLEAN_RUN, CLEAN_CHANGE = 30, 0.05
# A unit is an outlier if its p_eff is over this, and so many times the median.
OUTLYING_P_EFF, OUTLYING_RATIO = 3.0, 10
# A model is flexible if it has a parameter for every so many units.
UNITS_PER_PARAMETER = 5


class Audit:
    """Picks units to repair beyond those that are flagged or noisy."""

    def __init__(
        self, case: Case, values: Pointwise, flagged: np.ndarray, noisy: np.ndarray
    ) -> None:
        self.units, k = case.units, values.filled("pareto_k")[case.units.first]
        self.risk = np.maximum(case.units.totals(values.filled("p_eff")), 1e-6)
        passed = ~flagged & ~noisy
        self.neighbour = _neighbours_of_outliers(case, values)
        self.suspect = (_suspects(case, flagged | (k > HIGH_K)) | self.neighbour) & passed

    def next_batch(self, values: Pointwise, done: np.ndarray) -> np.ndarray:
        """Give the units to repair next; none once the bias left is small."""
        if (self.neighbour & ~done).any():
            return np.flatnonzero(self.neighbour & ~done)
        checked, left = self.suspect & done, np.flatnonzero(self.suspect & ~done)
        if checked.any() and len(left):
            with np.errstate(invalid="ignore"):
                changes = values.filled("elpd") - values.filled("elpd_first")
            changes = self.units.totals(changes)[checked]
            bias, noise = abs(changes.sum()), np.sqrt(np.square(changes).sum())
            bound = (bias + noise) * self.risk[left].sum() / self.risk[checked].sum()
            is_small = bound < TOLERATED_BIAS and noise < TOLERATED_BIAS
            is_clean = bias < 2 * noise and noise < CLEAN_CHANGE * np.sqrt(len(changes))
            if is_small or (is_clean and len(changes) >= CLEAN_RUN):
                return left[:0]
        return left[np.argsort(-self.risk[left], kind="stable")][:BATCH]


def _suspects(case: Case, has_high_k: np.ndarray) -> np.ndarray:
    units = case.units
    if not case.removes:
        return np.zeros(len(units), dtype=bool)
    copies = np.ones(len(units)) if units.whole else units.totals(np.ones(len(units.trials)))
    if np.average(has_high_k, weights=copies) >= MANY_DOUBTS:
        return np.ones(len(units), dtype=bool)
    own = case.posterior.has_own_parameter(units.unit_of)
    return (np.bincount(units.unit_of, own) > 0) & (copies == 1)


def _neighbours_of_outliers(case: Case, values: Pointwise) -> np.ndarray:
    """Mark, for each outlier, the unit of the row whose log-likelihood is most tied to its own."""
    units, posterior, model = case.units, case.posterior, case.posterior.model
    marked = np.zeros(len(units), dtype=bool)
    if not case.removes:
        return marked
    p_eff = units.of_held_out(values.filled("p_eff"))
    outliers = np.flatnonzero(p_eff > max(OUTLYING_P_EFF, OUTLYING_RATIO * np.median(p_eff)))
    n_parameters = model.count_parameters(posterior.chains) or 0
    is_flexible = model.conditioner is not None or n_parameters > len(units) / UNITS_PER_PARAMETER
    if not (is_flexible and len(outliers)):
        return marked

    def deviations(places: np.ndarray, trials: np.ndarray) -> np.ndarray:
        log_lik = posterior.about(places).log_lik(trials)
        return log_lik - log_lik.mean()

    # In a group's total, the other rows would drown the link of the one neighbour.
    places = np.arange(len(units.trials)) if units.whole else units.first
    posterior.prepare([HoldOut(row) for row in posterior.rows[places, None]])
    of_outliers = np.array([deviations(*units.held_out(unit)) for unit in outliers.tolist()])
    links = np.array([of_outliers @ deviations(place, np.ones(1)) for place in places[:, None]])
    # All rows share a link through the scale of the noise.
    closeness = np.abs(links - np.median(links, axis=0))
    closeness[units.unit_of[places, None] == outliers] = -1
    marked[units.unit_of[places[closeness.argmax(axis=0)]]] = True
    return marked
