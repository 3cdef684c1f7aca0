"""Fit and forecast a state-space model by the Kalman filter, whose terms are forward densities."""

import threading
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayescv.data.dataset import HoldOut
from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.dependent import Conditional, Conditioner
from bayescv.models.bayesian.layout import Selection
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.pymc.graphs.batching import OverDraws
from bayescv.models.pymc.graphs.digests import graph_digest
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.graphs.rows import RowGraph
from bayescv.models.pymc.likelihoods.dependent.joint import ConditionalRows
from bayescv.models.pymc.likelihoods.dependent.state_space import (
    UNKNOWN_FORM,
    StateSpaceLikelihood,
    changes_in_time,
)
from bayescv.models.pymc.likelihoods.row_terms import DependentPart
from bayescv.stats.draws import Draws, Need
from bayescv.stats.kalman import System, kalman_step


class FilteredPart(DependentPart):
    """The filter starts at a training set's first row, as a model built on that set would."""

    is_additive = False

    def __init__(
        self, likelihood: StateSpaceLikelihood, selection: Selection, freezer: Freezer
    ) -> None:
        self.selection, self.theta, self.graph = selection, freezer.theta, RowGraph()
        self.is_seen, self.series = ~np.isnan(likelihood.series), np.nan_to_num(likelihood.series)
        self.times, self.follows_data = np.flatnonzero(self.is_seen), likelihood.follows_data
        self.y, self.size = self.series[self.times, None], len(self.times)
        self.patterns = np.arange(self.size)
        self.predictors = [data[self.times] for data in likelihood.regressors]
        self.parameters = list(likelihood.outputs.values())
        self.changes = changes_in_time(System(*self.parameters[2:]))

        self.fit_leaves = [pt.lvector("times"), pt.dvector("y"), pt.dvector("is_seen")]
        self.weights = pt.dvector("weights")
        self.weighted_log_lik = (self.weights * self._terms_graph(*self.fit_leaves)).sum()
        point, reference = likelihood.probe
        own = self.log_lik_at(point).sum()
        if not np.isclose(own, reference, rtol=1e-5, atol=1e-3):
            raise InputError(UNKNOWN_FORM)

    def _terms_graph(self, times: Any, y: Any, is_seen: Any) -> Any:
        mean, covariance, *matrices = self.parameters
        changing = {
            name: matrices[number][times if self.follows_data[number] else times - times[0]]
            for number, name in enumerate(System._fields)
            if self.changes[number]
        }
        fixed = [one for one, changes in zip(matrices, self.changes, strict=True) if not changes]

        def step(response: Any, seen: Any, *inputs: Any) -> list[Any]:
            current, (mean, covariance) = inputs[: len(changing)], inputs[len(changing) :][:2]
            system = System(*matrices)._replace(**dict(zip(changing, current, strict=True)))
            return kalman_step(mean, covariance, response, seen, system)

        *_, centres, variances = pytensor.scan(
            step,
            sequences=[y, is_seen, *changing.values()],
            outputs_info=[mean, covariance, None, None],
            non_sequences=fixed,
            return_updates=False,
        )
        return -((y - centres) ** 2 / variances + pt.log(2 * np.pi * variances)) / 2

    def describe(self) -> list[Any]:
        """List everything that the part's numbers depend on."""
        return [graph_digest([self.theta], self.parameters), self.y, self.times]

    def start_of(self, first_row: int) -> int:
        """Give the time at which the filter starts. A gap before the first row belongs to it."""
        return self.times[first_row] if first_row else 0

    def fit_data(self, weights: np.ndarray) -> list[np.ndarray]:
        """Give the times from the first row with weight to the last, and what is known at each."""
        rows, by_time = np.flatnonzero(weights), np.zeros(len(self.series))
        by_time[self.times] = weights
        times = np.arange(self.start_of(rows[0]), self.times[rows[-1]] + 1)
        return [times, self.series[times], self.is_seen[times], by_time[times]]

    def weighted_terms(self, draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Score the rows of a fit at a few draws, each times its weight in that fit."""
        rows = np.flatnonzero(weights)
        found = _Filter(self, Chains(draws[None], len(draws), 0)).rows(rows[0], rows, True)
        return weights[rows, None] * found(rows, Need.DENSITY).log_lik

    def log_lik_at(self, theta: np.ndarray) -> np.ndarray:
        """Give each row's term at one point."""
        return self.weighted_terms(theta[None], np.ones(self.size))[:, 0]

    @cached_property
    def _matrices(self) -> OverDraws:
        return OverDraws([self.theta], self.parameters)

    def evaluator(self, chains: Chains, n_observations: int) -> Evaluator:
        """Evaluate each row given all the rows before it."""
        return self.conditioner(chains)([HoldOut(self.patterns, self.patterns[:0])])[0].evaluate

    def conditioner(self, chains: Chains) -> Conditioner:
        """Give the function that scores folds one step ahead, and forecasts from their origin."""
        running = _Filter(self, chains)

        def conditional(hold_out: HoldOut) -> Conditional:
            test, first = hold_out.test, np.r_[hold_out.train, hold_out.test].min()
            found = cache(partial(running.rows, first, test))

            def evaluate(reads_test_rows: bool, rows: np.ndarray, needs: Need) -> Draws:
                return found(reads_test_rows)(rows, needs)

            def log_lik() -> np.ndarray:
                return evaluate(True, test, Need.DENSITY).log_lik.sum(axis=0)

            return Conditional(log_lik, partial(evaluate, True), partial(evaluate, False))

        def condition(hold_outs: Sequence[HoldOut]) -> list[Conditional]:
            return list(map(conditional, hold_outs))

        return condition


class _Filter:
    """Runs for all draws at once. It keeps its place, since each origin follows the last."""

    def __init__(self, part: FilteredPart, chains: Chains) -> None:
        self.part, self.chains, self._lock = part, chains, threading.Lock()
        self._start = self._now = -1
        self._state: list[np.ndarray] = []

    @cached_property
    def _matrices(self) -> list[np.ndarray]:
        """Those that all draws share have one entry on their first axis."""
        return self.part._matrices.program(self.chains.draws.reshape(self.chains.n_draws, -1))

    @np.errstate(all="ignore")
    def rows(self, first_row: int, rows: np.ndarray, reads_them: bool) -> ConditionalRows:
        """Predict some rows from those since `first_row`, either up to each or up to the first."""
        part, start, times = self.part, self.part.start_of(first_row), self.part.times[rows]
        with self._lock:
            if start != self._start or self._now > times.min():
                self._start, self._now, self._state = start, start, self._matrices[:2]
            while self._now < times.min():
                self._state = self._step(self._state, self._now, start, True)[:2]
                self._now += 1
            state = self._state
        moments = np.empty((2, np.ptp(times) + 1, self.chains.n_draws))
        for place, now in enumerate(range(times.min(), times.max() + 1)):
            *state, moments[0, place], moments[1, place] = self._step(state, now, start, reads_them)
        centres, variances = moments[:, times - times.min()]
        df, seed = np.full(self.chains.n_draws, np.inf), self.chains.seed
        return ConditionalRows(rows, part.y[rows], centres, np.sqrt(variances), df, seed)

    def _step(self, state: list[np.ndarray], now: int, start: int, reads: bool) -> list[np.ndarray]:
        part = self.part
        kinds = zip(self._matrices[2:], part.changes, part.follows_data, strict=True)
        system = System(
            *(
                values[:, now if follows_data else now - start] if changes else values
                for values, changes, follows_data in kinds
            )
        )
        mean, covariance = state
        return kalman_step(mean, covariance, part.series[now], reads and part.is_seen[now], system)
