"""One scored variable, row by row: its share of the sampler's density, and its draws."""

import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import explicit_graph_inputs
from scipy import sparse

from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.dependent import Conditioner
from bayescv.models.bayesian.layout import Selection, from_replicates, pit_draws
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.pymc.graphs.batching import OverRows
from bayescv.models.pymc.graphs.digests import graph_digest
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.graphs.interpreter import Program
from bayescv.models.pymc.graphs.rows import select_rows
from bayescv.models.pymc.likelihoods.likelihood import Likelihood
from bayescv.models.pymc.likelihoods.simulation import RowSimulator
from bayescv.stats.draws import Draws, Need
from bayescv.stats.patterns import (
    collapse,
    collapsed_places,
    row_patterns,
    sole_users,
    sole_users_of_columns,
)

# Replicates come for all rows at once, so as many as this are kept between blocks.
MAX_REPLICATES = 20_000_000


class Part:
    """The observations of one variable.

    Attributes
    ----------
    predictors : list of ndarray
        The data that its rows read, among which a lag of y may hide.
    is_additive : bool
        Whether a row has the same term in every fit.
    """

    is_additive = True

    def __init__(
        self, likelihood: Likelihood, selection: Selection, freezer: Freezer, as_classes: bool
    ) -> None:
        self.selection, self.theta = selection, freezer.theta
        self.size = len(selection.index[0])
        outputs = dict(likelihood.outputs)
        if (class_mean := outputs.pop("class_mean", None)) is not None and not as_classes:
            outputs["mean"] = class_mean
        observed = likelihood.observed
        by_trial = observed.trials is not None
        self.y = selection.index[-1] if by_trial else observed.values[selection.index]
        self.y = self.y.reshape(self.size, -1)
        self.has_pit = self.y.shape[1] == 1 and not (by_trial or observed.n_classes)
        atoms = np.zeros(observed.values.shape) if observed.is_mass is None else observed.is_mass
        self.is_atom = atoms[selection.index].reshape(self.size, 1) if self.has_pit else atoms
        self.simulator = None if by_trial else likelihood.simulator

        self.graph = select_rows(freezer, outputs, selection.index)
        self.simulation = likelihood.simulation if self.has_pit else None
        parameters = () if likelihood.simulation is None else likelihood.simulation.names
        self.formulas = {k: v for k, v in self.graph.outputs.items() if k not in parameters}
        self.leaves = self.graph.leaves_of(list(self.formulas.values()))
        self.data = [self.graph.leaves[leaf] for leaf in self.leaves]
        self.predictors = self.data
        self.fit_patterns = row_patterns([self.y, *self.data], self.size)
        # A replicate may read data that the row's own density does not.
        self.patterns = self.fit_patterns
        if self.simulation is not None:
            others = [data for leaf, data in self.graph.leaves.items() if leaf not in self.leaves]
            self.patterns = row_patterns([self.fit_patterns, *others], self.size)
        elif "mean" not in outputs and self.simulator is not None:
            self.patterns = np.arange(self.size)

        terms = self.graph.outputs["log_lik"]
        self.fit_leaves, self.weights = self.graph.leaves_of([terms]), pt.dvector("weights")
        self.weighted_log_lik = (self.weights * terms.sum(axis=tuple(range(1, terms.ndim)))).sum()

    def describe(self) -> list[Any]:
        """List everything that the part's numbers depend on."""
        graphs = [
            *self.formulas.values(),
            *([] if self.simulator is None else [self.simulator]),
        ]
        digest = graph_digest([self.theta, *self.leaves], graphs)
        return [digest, list(self.graph.outputs), self.data, self.y, self.selection]

    def fit_data(self, weights: np.ndarray) -> list[np.ndarray]:
        """Give the values of `fit_leaves` and `weights`: each distinct kept row once."""
        rows, totals = collapse(self.fit_patterns, weights[self.selection.span])
        return [*(self.graph.leaves[leaf][rows] for leaf in self.fit_leaves), totals]

    def places(self, weights: np.ndarray, observations: np.ndarray) -> sparse.csr_array:
        """Mark, for some of the model's observations, the entry of `fit_data` that each one has."""
        kept, _ = collapse(self.fit_patterns, weights[self.selection.span])
        own = observations - self.selection.start
        is_mine = (own >= 0) & (own < self.size)
        places = collapsed_places(self.fit_patterns, kept, own[is_mine])
        return sparse.eye_array(len(own), format="csr")[:, is_mine] @ places

    def weighted_terms(self, draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Score the rows of a fit at a few draws, each times its weight in that fit."""
        rows, totals = collapse(self.fit_patterns, weights[self.selection.span])
        if not len(rows):
            return np.zeros((0, len(draws)))
        evaluate = self.evaluator(Chains(draws[None], len(draws), 0), self.size)
        return totals[:, None] * evaluate(rows, Need.DENSITY).log_lik

    def log_lik_at(self, theta: np.ndarray) -> np.ndarray:
        """Give each observation's log-likelihood at one point."""
        program = Program([self.theta, *self.leaves], [self.graph.outputs["log_lik"]])
        (terms,) = program(theta, *self.data)
        return np.broadcast_to(terms.reshape(len(terms), -1).sum(axis=1), self.size)

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Mark the observations of units that alone read some parameter."""
        marks = [sole_users(keys, units) for keys in self.graph.lookups]
        marks += [sole_users_of_columns(design, units) for design in self.graph.designs]
        return np.any([np.zeros(self.size, dtype=bool), *marks], axis=0)

    @cached_property
    def _over_rows(self) -> OverRows:
        return OverRows(self.theta, self.leaves, self.formulas)

    @cached_property
    def _row_simulator(self) -> RowSimulator:
        assert self.simulation is not None
        return RowSimulator(self.simulation, self.theta, self.graph)

    def __getstate__(self) -> dict[str, Any]:
        # Private attributes are programs, which are built again when they are needed.
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def evaluator(self, chains: Chains, n_observations: int) -> Evaluator:
        """Give the function that evaluates this variable's rows at a fit's draws."""
        draws = chains.draws.reshape(chains.n_draws, -1)
        over_rows, thinned = self._over_rows, pit_draws(n_observations, chains.n_draws)
        prepared = over_rows.prepare(draws)
        simulate = (_ByDraw if self.simulation is None else _ByBlock)(self, draws, chains.seed)

        def compute(names: tuple[str, ...], rows: np.ndarray, kept: slice) -> dict[str, np.ndarray]:
            results = over_rows.evaluate(
                names, [values[kept] for values in prepared], [data[rows] for data in self.data]
            )
            n_draws, computed = len(draws[kept]), {}
            for name, values in zip(names, results, strict=True):
                values = np.broadcast_to(values, (n_draws, len(rows), *values.shape[2:]))
                values = np.moveaxis(values, 0, -1).reshape(len(rows), -1, n_draws)
                computed[name] = np.ascontiguousarray(values, dtype=float)
            return computed

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            closed = self.formulas
            if not self.has_pit:
                needs &= ~(Need.PIT | Need.INTERVALS)
            formulas = {"mean": Need.MEAN, "sigma": Need.SIGMA}
            names = [name for name, need in formulas.items() if need in needs and name in closed]
            found = compute(("log_lik", *names), rows, slice(None))
            terms = found["log_lik"]
            log_lik = terms[:, 0] if terms.shape[1] == 1 else terms.sum(axis=1)
            result = Draws(log_lik, mean=found.get("mean"), sigma=found.get("sigma"))
            missing = needs & (Need.MEAN | Need.PIT | Need.REPLICATES)
            if result.mean is not None:
                missing &= ~Need.MEAN
            if Need.PIT in needs and "log_cdf" in closed:
                cdf = np.exp(compute(("log_cdf",), rows, thinned)["log_cdf"][:, 0])
                atom = np.exp(np.where(self.is_atom[rows], log_lik[:, thinned], -np.inf))
                result = replace(result, cdf=cdf, cdf_below=cdf - atom)
                missing &= ~Need.PIT
            # PIT values alone are not worth simulating so much.
            too_costly = missing == Need.PIT and self.size > simulate.window
            if missing and not too_costly and self.simulator is not None:
                missing |= needs & Need.INTERVALS
                return from_replicates(result, simulate(rows), self.y[rows, 0], missing, thinned)
            if Need.INTERVALS in needs and isinstance(simulate, _ByBlock):
                result = replace(result, sample=simulate(rows, thinned)[:, 0])
            return result

        return evaluate


class _ByBlock:
    """Simulates just the rows that are asked for."""

    def __init__(self, part: Part, draws: np.ndarray, seed: int) -> None:
        self.part, self.draws, self.seed = part, draws, seed
        self.window = MAX_REPLICATES // len(draws)

    @cached_property
    def _prepared(self) -> list[np.ndarray]:
        return self.part._row_simulator.over_rows.prepare(self.draws)

    def __call__(self, rows: np.ndarray, kept: slice = slice(None)) -> np.ndarray:
        simulator, n_draws = self.part._row_simulator, len(self.draws[kept])
        parameters = simulator.parameters([one[kept] for one in self._prepared], rows, n_draws)
        replicates = simulator.replicates(parameters, len(rows) * n_draws, [self.seed, rows[0]])
        return replicates.reshape(len(rows), 1, n_draws)


class _ByDraw:
    """Simulates a replicate of the data for each draw, and keeps a window of rows."""

    def __init__(self, part: Part, draws: np.ndarray, seed: int) -> None:
        self.part, self.draws, self.seed = part, draws, seed
        self.window = max(1, MAX_REPLICATES // (len(draws) * part.y.shape[1]))
        self.kept: dict[int, np.ndarray] = {}
        self.lock = threading.Lock()

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        replicates = np.empty((len(rows), self.part.y.shape[1], len(self.draws)))
        windows, places = np.divmod(rows, self.window)
        with self.lock:
            for window in np.unique(windows):
                if window not in self.kept:
                    self.kept = dict(list(self.kept.items())[-1:]) | {
                        window: self._simulate(window)
                    }
                replicates[windows == window] = self.kept[window][places[windows == window]]
        return replicates

    def _simulate(self, window: int) -> np.ndarray:
        part, rng = self.part, np.random.default_rng(self.seed)
        span = slice(window * self.window, (window + 1) * self.window)
        index = tuple(axis[span] for axis in part.selection.index)
        generators = [v for v in explicit_graph_inputs([part.simulator]) if v is not part.theta]
        program = Program([part.theta, *generators], [part.simulator])
        replicates = np.full((len(index[0]), part.y.shape[1], len(self.draws)), np.nan)
        for number, theta in enumerate(self.draws):
            try:
                (replicate,) = program(theta, *rng.spawn(len(generators)))
            except ValueError:
                # NumPy refuses the invalid parameters that a held-out row may have.
                continue
            replicates[..., number] = np.atleast_1d(replicate)[index].reshape(len(index[0]), -1)
        return replicates


class DependentPart(Part, ABC):
    """A variable whose rows depend on each other."""

    @abstractmethod
    def conditioner(self, chains: Chains) -> Conditioner:
        """Give the function that predicts rows from other rows, at a fit's draws."""
