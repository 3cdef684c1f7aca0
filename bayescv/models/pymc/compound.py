"""Sampling models with discrete latent variables, by PyMC's own step methods."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pytensor.graph.replace import clone_replace

from bayescv.models.bayesian.chains import Weighting
from bayescv.models.bayesian.sampling import jittered
from bayescv.models.pymc.freezing import as_tensors
from bayescv.models.pymc.interpreter import PYTENSOR_LOCK
from bayescv.models.pymc.mixture import FitData
from bayescv.running.stopping import raise_if_stopped


class CompoundSampler:
    """Swaps the scored variables of a model's copy for a weighted potential."""

    def __init__(
        self,
        model: Any,
        scored: Sequence[str],
        shapes: dict[str, tuple[int, ...]],
        theta: Any,
        arrays: Sequence[Any],
        likelihood: Any,
    ) -> None:
        self.model, self.shapes = freeze_dims_and_data(model), shapes
        self.shared = [
            pytensor.shared(
                np.zeros([1, *array.type.shape[1:]], dtype=array.dtype), shape=array.type.shape
            )
            for array in arrays
        ]
        by_name = {variable.name: variable for variable in self.model.value_vars}
        self.variables = [by_name[name] for name in shapes]
        flat = pt.concatenate([v.ravel().astype(float) for v in as_tensors(self.variables)])
        replacements = {theta: pt.specify_shape(flat, theta.type.shape)}
        replacements |= dict(zip(arrays, self.shared, strict=True))
        for name in scored:
            self.model.observed_RVs.remove(self.model[name])
        for name in by_name.keys() - shapes.keys():
            self.model.free_RVs.remove(self.model.values_to_rvs[by_name[name]])
        self.model.potentials.append(clone_replace(likelihood, replacements))
        self._steps: dict[Any, tuple[Any, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_steps": {}}

    def _point(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        pieces = np.split(theta, np.cumsum([int(np.prod(s)) for s in self.shapes.values()]))
        return {
            variable.name: piece.reshape(self.shapes[variable.name]).astype(variable.dtype)
            for variable, piece in zip(self.variables, pieces, strict=False)
        }

    def _step(self, start: np.ndarray, settings: Mapping[str, Any]) -> tuple[Any, Any]:
        """Give the compiled step methods, and their untuned state."""
        nuts = {name: settings[name] for name in ("target_accept", "max_treedepth")}
        key = tuple(nuts.values())
        if key not in self._steps:
            with self.model:
                given, chosen = assign_step_methods(self.model, None, methods=pm.STEP_METHODS)
                step = instantiate_steppers(
                    self.model,
                    steps=given,
                    selected_steps=chosen,
                    step_kwargs={"nuts": nuts} if pm.NUTS in chosen else {},
                    initial_point=self._point(start),
                )
            steps = step if isinstance(step, list) else [step]
            # NUTS goes last, so that the density it records is that of the draw.
            step = pm.CompoundStep(sorted(steps, key=lambda one: isinstance(one, pm.NUTS)))
            self._steps[key] = step, step.sampling_state
        return self._steps[key]

    def sample(
        self,
        data_of: Callable[[np.ndarray], FitData],
        weighting: Weighting,
        start: np.ndarray,
        settings: Mapping[str, Any],
        seed: int,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Give draws of shape (chains, draws, parameters), and statistics of each draw."""
        size = (settings["chains"], settings["draws"])
        draws, diverging = np.empty((*size, len(start))), np.zeros(size, dtype=bool)
        lp = np.full(size, np.nan)
        continuous = np.concatenate(
            [np.full(v.size, v.dtype.kind == "f") for v in self._point(start).values()]
        )
        with PYTENSOR_LOCK, warnings.catch_warnings(action="ignore"):
            for shared, values in zip(self.shared, data_of(weighting.weights).arrays, strict=True):
                shared.set_value(values)
            step, untuned = self._step(start, settings)
            for chain, rng in enumerate(np.random.default_rng(seed).spawn(size[0])):
                step.sampling_state = untuned
                step.setup_chain(rng, settings["tune"], size[1])
                shifted = start + (jittered(start, int(rng.integers(2**32))) - start) / 10
                point = self._point(np.where(continuous, shifted, start))
                for draw in range(-settings["tune"], size[1]):
                    raise_if_stopped()
                    if draw == 0:
                        step.stop_tuning()
                    point, stats = step.step(point)
                    if draw >= 0:
                        draws[chain, draw] = np.concatenate([point[n].ravel() for n in self.shapes])
                        diverging[chain, draw] = any(s.get("diverging", False) for s in stats)
                        lp[chain, draw] = stats[-1].get("model_logp", np.nan)
        return draws, {"diverging": diverging, "lp": lp}
