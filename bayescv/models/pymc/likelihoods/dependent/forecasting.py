"""Forecast a recursion several steps ahead, along one simulated path for each draw."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.type import RandomType

from bayescv.data.dataset import HoldOut
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.dependent import Conditional, Conditioner
from bayescv.models.bayesian.layout import Selection
from bayescv.models.bayesian.tails import with_simulated_mean
from bayescv.models.pymc.graphs.batching import OverDraws
from bayescv.models.pymc.graphs.digests import graph_digest
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK, Program
from bayescv.models.pymc.graphs.rows import select_rows
from bayescv.models.pymc.likelihoods.dependent.recursion import Recursion, side_by_side
from bayescv.models.pymc.likelihoods.likelihood import Likelihood
from bayescv.models.pymc.likelihoods.moments import expectation
from bayescv.models.pymc.likelihoods.row_terms import DependentPart
from bayescv.stats.draws import Draws, Need


class RecursivePart(DependentPart):
    """Each row's term is conditioned on the observed past, so the terms of a forecast add up.

    Only its predictions differ: the later rows of a forecast cannot read the earlier ones.
    """

    def __init__(
        self, likelihood: Likelihood, selection: Selection, freezer: Freezer, as_classes: bool
    ) -> None:
        super().__init__(likelihood, selection, freezer, as_classes)
        assert likelihood.recursion is not None
        self.recursion, self.patterns = likelihood.recursion, np.arange(self.size)
        # Its lags are among the data, where they would be taken for predictors made by hand.
        steps = np.maximum(self.patterns - self.recursion.n_initial, 0)
        sequences = select_rows(freezer, self.recursion.sequences, (steps,))
        self.predictors = list(sequences.leaves.values())

    def describe(self) -> list[Any]:
        """Add the step, of which the first stage of a forecast does not show all."""
        return [*super().describe(), graph_digest([], [s.update for s in self.recursion.states])]

    @cached_property
    def _stepper(self) -> "_Stepper":
        with PYTENSOR_LOCK:
            return _Stepper(self.theta, self.recursion, "mean" in self.graph.outputs)

    def conditioner(self, chains: Chains) -> Conditioner:
        """Give the function that scores folds one step ahead, and forecasts from their origin."""
        one_step = self.evaluator(chains, self.size)

        @cache
        def observed() -> list[np.ndarray]:
            return self._stepper.observed(chains.draws.reshape(chains.n_draws, -1))

        def log_lik(rows: np.ndarray) -> np.ndarray:
            return one_step(rows, Need.DENSITY).log_lik.sum(axis=0)

        def forecast(origin: int, rows: np.ndarray, needs: Need) -> Draws:
            draws = one_step(rows, needs & ~(Need.REPLICATES | Need.INTERVALS))
            if not needs & (Need.MEAN | Need.REPLICATES | Need.INTERVALS):
                return draws
            steps = np.arange(origin, rows.max() + 1) - self.recursion.n_initial
            rng = np.random.default_rng([chains.seed, origin])
            path = self._stepper.path(observed(), steps, rng)
            ahead = {name: values[rows - origin, None] for name, values in path.items()}
            replicates = ahead["replicates"] if Need.REPLICATES in needs else None
            draws = replace(draws, replicates=replicates, sigma=ahead.get("sigma"))
            if Need.INTERVALS in needs:
                draws = replace(draws, sample=ahead["replicates"][:, 0])
            if draws.mean is None:
                return draws
            if "mean" not in ahead:
                return with_simulated_mean(draws, ahead["replicates"])
            return replace(draws, mean=np.where(np.isnan(draws.mean), np.nan, ahead["mean"]))

        def condition(hold_outs: Sequence[HoldOut]) -> list[Conditional]:
            tests = (hold_out.test for hold_out in hold_outs)
            return [
                Conditional(partial(log_lik, rows), one_step, partial(forecast, rows.min()))
                for rows in tests
            ]

        return condition


class _Stepper:
    """Runs a recursion's step for all draws at once."""

    def __init__(self, theta: Any, recursion: Recursion, has_mean: bool) -> None:
        self.states, step = recursion.states, recursion.states[0].update
        self.n_sequences = len(recursion.sequences)
        others = recursion.sequences | recursion.fixed
        self.observed = OverDraws([theta], [*(s.history for s in self.states), *others.values()])
        wanted = {"replicates": step}
        if has_mean:
            with suppress(NotImplementedError):
                wanted["mean"] = expectation(step)
        if isinstance(step.owner.op, NormalRV):
            wanted["sigma"] = step.owner.inputs[-1]
        self.names = list(wanted)
        inputs = [*(name for state in self.states for name in state.lags), *others]
        batched = {v: pt.tensor(dtype=v.type.dtype, shape=(None, *v.type.shape)) for v in inputs}
        outputs = [*wanted.values(), *(state.update for state in self.states)]
        outputs = side_by_side(outputs, batched, batched[inputs[0]].shape[0])
        self.generators = [v for v in graph_inputs(outputs) if isinstance(v.type, RandomType)]
        self.program = Program([*batched.values(), *self.generators], outputs)

    def path(
        self, observed: list[np.ndarray], steps: np.ndarray, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Simulate some steps from the observed past. Results have the shape (steps, draws)."""
        histories, others = observed[: len(self.states)], observed[len(self.states) :]
        sequences, fixed = others[: self.n_sequences], others[self.n_sequences :]
        pasts = [
            [history[:, steps[0] + back] for back in range(state.depth)]
            for state, history in zip(self.states, histories, strict=True)
        ]
        found = np.empty((len(self.names), len(steps), len(histories[0])))
        for number, step in enumerate(steps):
            pairs = zip(self.states, pasts, strict=True)
            lagged = [past[-lag] for state, past in pairs for lag in state.lags.values()]
            current = [values[:, step] for values in sequences]
            results = self.program(*lagged, *current, *fixed, *[rng] * len(self.generators))
            for values, result in zip(found, results, strict=False):
                values[number] = result
            for past, result in zip(pasts, results[len(self.names) :], strict=True):
                past.append(np.broadcast_to(result, past[0].shape) if past else result)
        return dict(zip(self.names, found, strict=True))
