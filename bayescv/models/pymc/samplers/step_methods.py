"""Sampling by PyMC's own step methods, for models that NUTS alone cannot sample."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import clone_replace

from bayescv.models.bayesian.chains import Weighting
from bayescv.models.bayesian.sampling import jittered
from bayescv.models.pymc.graphs.freezing import as_tensors
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.models.pymc.samplers.mixture import FitData
from bayescv.models.pymc.samplers.nuts import Density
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
            for variables in (self.model.observed_RVs, self.model.potentials):
                if self.model[name] in variables:
                    variables.remove(self.model[name])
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
        key = (settings["target_accept"], settings["max_treedepth"])
        if key not in self._steps:
            step = chosen_steps(self.model, self._point(start), settings)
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
        chains, stats = [], []
        continuous = np.concatenate(
            [np.full(v.size, v.dtype.kind == "f") for v in self._point(start).values()]
        )
        with PYTENSOR_LOCK, warnings.catch_warnings(action="ignore"):
            for shared, values in zip(self.shared, data_of(weighting.weights).arrays, strict=True):
                shared.set_value(values)
            step, untuned = self._step(start, settings)
            for rng in np.random.default_rng(seed).spawn(settings["chains"]):
                step.sampling_state = untuned
                shifted = start + (jittered(start, int(rng.integers(2**32))) - start) / 10
                point = self._point(np.where(continuous, shifted, start))
                points, own = run_chain(step, point, rng, settings["tune"], settings["draws"])
                chains.append([np.concatenate([p[n].ravel() for n in self.shapes]) for p in points])
                stats.append(own)
        return np.array(chains, float), {n: np.array([one[n] for one in stats]) for n in stats[0]}


def needs_steps(model: Any, density: Density) -> bool:
    """Tell whether a density has no gradient, or some variable a step method of its own."""
    for rv in model.free_RVs:
        # This is how pm.sample chooses, among methods that other packages may add to.
        method = max(pm.STEP_METHODS, key=lambda method: method._competence([rv], True))
        if not method.__module__.startswith("pymc."):
            return True
    return not (density.is_compiled or has_gradient(density.logp, density.theta))


def has_gradient(logp: Any, theta: Any) -> bool:
    """Tell whether a density can be differentiated, which any operation in it may prevent."""
    try:
        pt.grad(logp, theta, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError):
        return False
    return True


def chosen_steps(model: Any, point: dict[str, np.ndarray], settings: Mapping[str, Any]) -> Any:
    """Compile the step methods that ``pm.sample`` would choose."""
    nuts = {name: settings[name] for name in ("target_accept", "max_treedepth")}
    with model:
        given, chosen = assign_step_methods(model, None, methods=pm.STEP_METHODS)
        step = instantiate_steppers(
            model,
            steps=given,
            selected_steps=chosen,
            step_kwargs={"nuts": nuts} if pm.NUTS in chosen else {},
            initial_point=point,
        )
    steps = step if isinstance(step, list) else [step]
    # NUTS goes last, so that the density it records is that of the draw.
    return pm.CompoundStep(sorted(steps, key=lambda one: isinstance(one, pm.NUTS)))


def run_chain(
    step: Any, point: dict[str, np.ndarray], rng: np.random.Generator, tune: int, n_draws: int
) -> tuple[list[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    """Give one chain's points after tuning, and their statistics."""
    points, diverging, lp = [], np.zeros(n_draws, dtype=bool), np.full(n_draws, np.nan)
    step.setup_chain(rng, tune, n_draws)
    for draw in range(-tune, n_draws):
        raise_if_stopped()
        if draw == 0:
            step.stop_tuning()
        point, stats = step.step(point)
        if draw >= 0:
            points.append({name: value.copy() for name, value in point.items()})
            diverging[draw] = any(one.get("diverging", False) for one in stats)
            lp[draw] = stats[-1].get("model_logp", np.nan)
    return points, {"diverging": diverging, "lp": lp}
