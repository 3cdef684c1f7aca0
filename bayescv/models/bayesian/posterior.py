"""One fit's draws as they bear on some observations, scored a cache-sized block at a time."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from bayescv.data.dataset import HoldOut
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.new_rows import NewRows, as_scored, new_rows_of_draws
from bayescv.running.cores import map_blocks
from bayescv.running.seeds import derive_seed
from bayescv.stats import psis
from bayescv.stats.distributions.predictives import crps_of_draws
from bayescv.stats.draws import Draws, Need
from bayescv.stats.heldout import summarise, summarise_left_out
from bayescv.stats.mcmc.transport import efficiency, resampled
from bayescv.stats.patterns import distinct_rows
from bayescv.stats.pointwise import Pointwise
from bayescv.stats.waic import waic

if TYPE_CHECKING:
    from bayescv.models.bayesian.model import BayesianModel, PriorShift

# Evaluates some observations at every draw. Any thread may call it.
Evaluator = Callable[[np.ndarray, Need], Draws]

BLOCK_ELEMENTS = 2**18
# Draws are resampled to a nearby posterior only if they keep this share of their worth.
MIN_EFFICIENCY = 0.7
# A density whose log spans less than this over all draws is given a Pareto k of at most that.
BOUNDED_RANGE, BOUNDED_K = 0.5, 0.5


class Posterior:
    """Evaluates each distinct row once, and never holds more than a block of draws by rows.

    Parameters
    ----------
    model : BayesianModel
    chains : Chains
    training : ndarray
        The trials of each of the model's observations in the training set.
    rows : ndarray
        The model's observations that every method is about.
    class_targets : ndarray of shape (classes, outputs), optional
        What each of the model's classes stands for on the scale that is scored.

    Attributes
    ----------
    log_excess : ndarray of shape (draws,) or 0
        For the draws of a mixture, its log density over that of the training set's posterior.
    """

    log_excess: np.ndarray | float = 0.0

    def __init__(
        self,
        model: "BayesianModel",
        chains: Chains,
        training: np.ndarray,
        rows: np.ndarray,
        class_targets: np.ndarray | None = None,
    ) -> None:
        self.model, self.chains, self.training = model, chains, training
        self.rows, self.class_targets = rows, class_targets
        self._evaluate = model.evaluator(chains)
        self._fit_weights = model.weights_of(np.ones(len(training)))
        self._y_range = model.response.range

    def about(self, places: np.ndarray) -> Self:
        """Give the same draws as they bear on some of `rows`."""
        return self.about_all(self.rows[places])

    def about_all(self, rows: np.ndarray) -> Self:
        """Give the same draws as they bear on any of the model's observations."""
        part = copy(self)
        part.rows = rows
        return part

    def given(self, training: np.ndarray) -> Self:
        """Predict from the rows of another training set, which matters only to dependent rows."""
        return self

    def prepare(self, hold_outs: Iterable[HoldOut]) -> None:
        """Take notice of the hold-outs that will be asked about, in case they can share work."""

    def of_chains(self, chains: Chains) -> "Posterior":
        """Give other draws of the same model, as they bear on the same rows."""
        return self.model.bearing_on(chains, self.training, self.rows, self.class_targets)

    @property
    def flat_draws(self) -> np.ndarray:
        """The parameters, of shape (draws, parameters), if the model's draws are such."""
        return self.chains.draws.reshape(self.chains.n_draws, -1)

    @property
    def fit_weights(self) -> np.ndarray:
        """The weight that one trial of each row has in a fit."""
        return self._fit_weights[self.rows]

    def evaluate_at(self, draws: np.ndarray, needs: Need, seed: int = 0) -> Draws:
        """Evaluate all the rows at other values of `flat_draws`, valid or not."""
        chains = Chains(draws[None], len(draws), seed)
        return self.model.evaluator(chains)(self.rows, self._possible(needs))

    def terms(self) -> np.ndarray:
        """Give each row's log-likelihood at each draw."""
        return self._draws(self.rows, Need.DENSITY).log_lik

    @property
    def patterns(self) -> np.ndarray:
        """Codes that are equal for identical rows."""
        return self.model.patterns[self.rows]

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Mark the rows of units that alone inform some parameter."""
        everywhere = np.full(len(self.training), -1)
        everywhere[self.rows] = units
        return self.model.has_own_parameter(everywhere)[self.rows]

    def log_lik(self, trials: np.ndarray) -> np.ndarray:
        """Give the joint log-likelihood of so many trials of each row, at each draw."""
        kept = np.flatnonzero(trials)
        first, places = distinct_rows(self.patterns[kept])
        distinct, totals = self.rows[kept[first]], np.bincount(places, trials[kept])

        def total(block: slice) -> np.ndarray:
            terms = self._draws(distinct[block], Need.DENSITY).log_lik
            return (totals[block, None] * terms).sum(axis=0)

        return sum(map_blocks(total, self._blocks(len(distinct))), np.zeros(self.chains.n_draws))

    def likelihood_ratios(self, change: np.ndarray) -> np.ndarray:
        """Give what a change in each row's training trials adds to the log-likelihood."""
        return self.log_lik(change * self.fit_weights)

    def training_ratios(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Give the log-likelihood of one training set less that of another."""
        rows = np.flatnonzero(after != before)
        return self.given(before).about_all(rows).likelihood_ratios((after - before)[rows])

    def prior_ratios(self, change: np.ndarray) -> np.ndarray:
        """Give what that change adds to the log prior, if priors are scaled on the data."""
        if self._prior_shift is None:
            return np.zeros(self.chains.n_draws)
        changes = sparse.csr_array((change, self.rows, [0, len(change)]), (1, len(self.training)))
        return self._prior_shift(changes)[0]

    def log_lik_including(self, trials: np.ndarray) -> np.ndarray | None:
        """Give `log_lik` as a fit would that left these trials out, and then added them.

        Such a fit has the priors of the other rows, and weight 1 on these. The result is None if
        that is too far from this fit.
        """
        excess = trials * (1 - self.fit_weights)
        log_ratios = self.log_lik(excess) + self.prior_ratios(-trials)
        if efficiency(log_ratios) < MIN_EFFICIENCY:
            return None
        return self.log_lik(trials)[resampled(log_ratios, len(log_ratios))]

    def with_added(self, trials: np.ndarray, seed: int) -> "Posterior":
        """Sample again with so much of each row's likelihood added, and the priors unchanged."""
        weights = self.model.weights_of(self.training).copy()
        weights[self.rows] += trials
        weighting = Weighting(weights, self.training)
        return self.of_chains(self.model.draw(weighting, derive_seed(seed, weights)))

    def unseen(self, trials: np.ndarray, needs: Need, joint: bool) -> Pointwise:
        """Score rows that the fit left out, with the Pareto k of their density's draws."""

        def score(rows: np.ndarray, draws: Draws) -> Pointwise:
            k = psis.smooth(draws.log_lik)[1]
            # Among very many rows, some k are high by chance although the density hardly varies.
            high = np.flatnonzero(k > BOUNDED_K)
            k[high[np.ptp(draws.log_lik[high], axis=1) < BOUNDED_RANGE]] = BOUNDED_K
            return replace(self._summarise(rows, draws), pareto_k=k)

        values = self._map(needs, score)
        if joint:
            log_lik = self.log_lik(trials)[None]
            values = sharing(values, summarise(Draws(log_lik)), trials)
            values = replace(values, pareto_k=psis.smooth(log_lik)[1].repeat(len(trials)))
        return replace(values, lppd=None)

    def reweighted(
        self, log_ratios: np.ndarray, trials: np.ndarray, needs: Need, joint: bool
    ) -> Pointwise:
        """Score the rows by PSIS, under ratios that they share."""
        log_weights, k = psis.smooth(log_ratios[None])
        values = self.weighted(log_weights, trials, needs, joint)
        return replace(values, pareto_k=k.repeat(len(trials)))

    def weighted(
        self, log_weights: np.ndarray, trials: np.ndarray, needs: Need, joint: bool
    ) -> Pointwise:
        """Score the rows under weights that they share, of shape (1, draws)."""
        values = self._map(needs, lambda rows, draws: self._summarise(rows, draws, log_weights))
        if joint:
            together = summarise(Draws(self.log_lik(trials)[None]), log_weights)
            values = sharing(values, together, trials)
        return values

    def summarised(self, draws: Draws, log_weights: np.ndarray) -> Pointwise:
        """Score the rows from draws that were made elsewhere."""
        return self._in_common_terms(self._summarise(self.rows, draws, log_weights))

    def each_left_out(self, needs: Need) -> Pointwise:
        """Score each row by PSIS without one trial of it."""
        prior_shift = self._prior_shift

        def score(rows: np.ndarray, draws: Draws) -> Pointwise:
            is_plain = self.model.fit_weights is None and prior_shift is None
            if is_plain and (values := summarise_left_out(draws, self._y_range)) is not None:
                return values
            log_ratios = -draws.log_lik
            if self.model.fit_weights is not None:
                weights = self.model.fit_weights[rows, None]
                log_ratios = np.where(weights > 0, weights * log_ratios, 0.0)
            if prior_shift is not None:
                removals = (-np.ones(len(rows)), rows, np.arange(len(rows) + 1))
                log_ratios += prior_shift(
                    sparse.csr_array(removals, (len(rows), len(self.training)))
                )
            log_weights, k = psis.smooth(log_ratios)
            return replace(self._summarise(rows, draws, log_weights), pareto_k=k)

        return self._map(needs, score)

    def waic(self) -> Pointwise:
        """Give each row's WAIC."""
        weights = self._fit_weights
        return self._map(Need.DENSITY, lambda rows, draws: waic(draws.log_lik, weights[rows]))

    def as_new_rows(self) -> NewRows:
        """Predict the rows, whose responses are only placeholders."""

        def evaluate(places: np.ndarray, needs: Need) -> Draws:
            return self._evaluate(self.rows[places], needs)

        return new_rows_of_draws(evaluate, self.patterns, self.model.response, self.class_targets)

    @cached_property
    def _prior_shift(self) -> "PriorShift | None":
        return self.model.prior_shift(self.chains, self.training)

    def _blocks(self, n_rows: int) -> list[slice]:
        size = max(4, BLOCK_ELEMENTS // self.chains.n_draws)
        return [slice(start, start + size) for start in range(0, n_rows, size)]

    def _map(self, needs: Need, score: Callable[[np.ndarray, Draws], Pointwise]) -> Pointwise:
        first, places = distinct_rows(self.patterns)
        distinct, needs = self.rows[first], self._possible(needs)

        def score_block(block: slice) -> Pointwise:
            return score(distinct[block], self._draws(distinct[block], needs))

        values = Pointwise.joined(list(map_blocks(score_block, self._blocks(len(distinct)))))
        return self._in_common_terms(values.take(places) if len(distinct) < len(places) else values)

    def _possible(self, needs: Need) -> Need:
        response = self.model.response
        if response.n_classes or response.values.ndim > 1:
            needs &= ~Need.INTERVALS
        return needs & ~Need.REPLICATES if response.n_classes else needs

    def _in_common_terms(self, values: Pointwise) -> Pointwise:
        """Put predictions on the scale that is scored, and say what kind the densities are."""
        if values.prediction is not None:
            values = replace(values, prediction=as_scored(values.prediction, self.class_targets))
        if (is_mass := self.model.response.is_mass) is None:
            return values
        return replace(values, is_mass=is_mass[self.rows].astype(float))

    def _draws(self, rows: np.ndarray, needs: Need) -> Draws:
        draws = self._evaluate(rows, needs)
        if not draws.log_lik.max() < np.inf:
            broken = rows[~(draws.log_lik.max(axis=1) < np.inf)]
            raise ValueError(
                "its log-likelihood is NaN or +inf in some draws for row "
                f"{self.model.response.name_rows(broken)[0]}."
            )
        return draws

    def _summarise(
        self, rows: np.ndarray, draws: Draws, log_weights: np.ndarray | None = None
    ) -> Pointwise:
        values = summarise(draws, log_weights, self._y_range)
        if draws.replicates is None:
            return values
        errors = draws.replicates[:, 0] - self.model.response.values[rows, None]
        weights = np.ones(errors.shape[1]) if log_weights is None else np.exp(log_weights)
        return replace(values, crps=crps_of_draws(errors, weights))


def sharing(values: Pointwise, together: Pointwise, trials: np.ndarray) -> Pointwise:
    """Give each trial an equal share of a joint density."""
    size = trials.sum()
    shares = {name: np.repeat(one / size, len(trials), axis=0) for name, one in together.items()}
    return replace(values, **shares)
