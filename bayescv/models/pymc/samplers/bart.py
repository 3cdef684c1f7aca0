"""Sample a model with pymc-bart's trees on its training rows, and predict the other rows.

The trees' sampler reads the X and Y that it was given, beside the likelihood. So a weight of 0
would not hide a held-out row, and each fit gets trees of its own.
"""

import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Weighting
from bayescv.models.pymc.graphs.freezing import Freezer, current_values
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.models.pymc.samplers.mixture import FitData
from bayescv.models.pymc.samplers.nuts import Density
from bayescv.models.pymc.samplers.step_methods import chosen_steps, run_chain

SETTINGS = ("m", "response", "alpha", "beta", "split_prior", "split_rules")
N_SPLITS = 4


@dataclass(frozen=True)
class Forest:
    """One BART variable. `entries` are its places in theta, with the rows on the last axis."""

    X: np.ndarray
    Y: np.ndarray
    settings: dict[str, Any]
    entries: np.ndarray

    def grown_on(self, rows: np.ndarray) -> Any:
        """Give a new variable on some rows. pymc-bart keeps its data and trees on the class."""
        from pymc_bart.bart import BARTRV

        state = {"X": self.X[rows], "Y": self.Y[rows], "all_trees": []} | self.settings
        data = [pytensor.shared(state[name]) for name in ("X", "Y")]
        prior = [state[name] for name in ("m", "alpha", "beta")]
        op = type("BART", (BARTRV,), state)()
        return op(*data, *prior, size=self.entries.shape[:-1] or None)

    def predict(self, op: Any, n_draws: int) -> np.ndarray:
        """Give the sum of each draw's trees in all rows."""
        from pymc_bart.pymc_bart import PosteriorSampler

        ((baseline, changes),) = op.all_trees
        trees = PosteriorSampler.from_history(changes, baseline, op.m, op.n_outputs)
        sums = trees.sample_posterior(self.X, list(range(n_draws)), None)
        return sums.reshape(n_draws, *self.entries.shape)


def find_forests(model: Any, freezer: Freezer) -> list[Forest]:
    """Give a model's BART variables. If it has any, their package is imported."""
    kind = getattr(sys.modules.get("pymc_bart.bart"), "BARTRV", ())
    forests = []
    for rv in model.free_RVs:
        if isinstance(op := rv.owner.op, kind):
            X, Y = current_values([pt.as_tensor(op.X), pt.as_tensor(op.Y)])
            settings = {name: getattr(op, name) for name in SETTINGS}
            entries = freezer.entries[model.rvs_to_values[rv]]
            forests.append(Forest(np.array(X, order="C"), np.array(Y), settings, entries))
    return forests


class TreeSampler:
    """Gives each chain trees and a tuning of its own, since the draws depend on that tuning.

    `positions` gives each observation's row, and `terms` the log-likelihoods at a point.
    """

    def __init__(
        self,
        forests: list[Forest],
        density: Density,
        freezer: Freezer,
        positions: np.ndarray,
        terms: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.forests, self.density, self.positions = forests, density, positions
        in_trees = np.concatenate([forest.entries.ravel() for forest in forests])
        self.others = np.setdiff1d(np.arange(len(freezer.start)), in_trees)
        if not freezer.continuous.all():
            raise InputError("BART cannot be refitted beside discrete parameters. Sum those out.")
        if not all(self._goes_by_row(forest, freezer, terms) for forest in forests):
            raise InputError(
                "its rows do not each read their own row of its BART variable, so the trees cannot "
                "be kept from held-out rows. Give BART one row of X and Y for each observed row."
            )

    def _goes_by_row(
        self, forest: Forest, freezer: Freezer, terms: Callable[[np.ndarray], np.ndarray]
    ) -> bool:
        if len(forest.X) <= self.positions.max():
            return False
        before, rng = terms(freezer.start), np.random.default_rng(0)
        for is_moved in rng.random((N_SPLITS, len(forest.X))) < 0.5:
            theta, others = freezer.start.copy(), ~is_moved[self.positions]
            theta[forest.entries[..., is_moved]] += 0.1
            if not np.array_equal(terms(theta)[others], before[others], equal_nan=True):
                return False
        return True

    def _model_on(self, rows: np.ndarray, data: FitData) -> Any:
        density = self.density
        with pm.Model(model=None) as model:
            theta = pt.zeros(density.theta.type.shape)
            if len(self.others):
                theta = theta[self.others].set(pm.Flat("others", shape=len(self.others)))
            for number, forest in enumerate(self.forests):
                sums = model.register_rv(forest.grown_on(rows), f"trees {number}")
                theta = theta[pytensor.shared(forest.entries[..., rows].ravel())].set(sums.ravel())
            pairs = zip(density.arrays, data.arrays, strict=True)
            given = {v: pytensor.shared(a.astype(v.dtype), shape=v.type.shape) for v, a in pairs}
            given[density.theta] = theta
            pm.Potential("all", graph_replace(density.logp, given, strict=False))
        return model

    def sample(
        self,
        data_of: Callable[[np.ndarray], FitData],
        weighting: Weighting,
        start: np.ndarray,
        settings: Mapping[str, Any],
        seed: int,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Give draws of shape (chains, draws, parameters), and statistics of each draw."""
        rows, data = np.unique(self.positions[weighting.weights > 0]), data_of(weighting.weights)
        generators = np.random.default_rng(seed).spawn(settings["chains"])
        draws, stats = zip(
            *(self._chain(rows, data, start, settings, rng) for rng in generators), strict=True
        )
        return np.array(draws), {name: np.array([one[name] for one in stats]) for name in stats[0]}

    def _chain(
        self,
        rows: np.ndarray,
        data: FitData,
        start: np.ndarray,
        settings: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        with PYTENSOR_LOCK, warnings.catch_warnings(action="ignore"):
            model = self._model_on(rows, data)
            point = model.initial_point()
            if len(self.others):
                point["others"] = start[self.others]
            step = chosen_steps(model, point, settings)
            points, stats = run_chain(step, point, rng, settings["tune"], settings["draws"])
        draws = np.empty((len(points), len(start)))
        draws[:, self.others] = [point.get("others", ()) for point in points]
        for number, forest in enumerate(self.forests):
            name = f"trees {number}"
            draws[:, forest.entries] = sums = forest.predict(model[name].owner.op, len(points))
            if not np.allclose(sums[..., rows], [point[name] for point in points], atol=1e-6):
                raise ValueError("pymc-bart's stored trees do not give the values that it sampled.")
        return draws, stats
