"""Whether stored draws come from the posterior of the model that they were passed with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from scipy.optimize import approx_fprime

from bayescv.errors import InputError
from bayescv.models.pymc.datatrees import NOT_ITS_DRAWS, sample_stats
from bayescv.models.pymc.graphs.interpreter import Program
from bayescv.models.pymc.samplers.step_methods import has_gradient
from bayescv.models.stored.trees import DRAW_DIMS

# Gives the log posterior and its gradient at one flat vector.
LogPosterior = Callable[[np.ndarray], list[np.ndarray]]

# What Metropolis and slice steps record. Beside them, NUTS notes its density in mid-sweep.
OTHER_STEPS = {"accepted", "nstep_in"}
# A correlation can be told from chance only with more draws than a shift can.
N_FOR_SHIFTS, N_FOR_SHAPE = 200, 1000
N_BATCHES = 10
MAX_Z = 6

SAMPLE_IT = "Pass MCMC draws, as pm.sample gives them, or leave idata out."


def log_posterior(inputs: Sequence[Any], logp: Any, data: Sequence[np.ndarray]) -> LogPosterior:
    """Make a function of theta, the first input. A black box gets its gradient by differences."""
    if has_gradient(logp, inputs[0]):
        program = Program(inputs, [logp, pt.grad(logp, inputs[0], disconnected_inputs="ignore")])
        return lambda theta: program(theta, *data)
    program = Program(inputs, [logp])

    def value(theta: np.ndarray) -> np.ndarray:
        return program(theta, *data)[0]

    # A solver's own error would swamp a smaller step.
    return lambda theta: [value(theta), approx_fprime(theta, value, 1e-4)]


def check_data(idata: xr.DataTree, observed: Mapping[str, np.ndarray]) -> None:
    """Refuse draws that were fitted to other responses."""
    stored = idata["observed_data"].data_vars if "observed_data" in idata.children else {}
    for name in filter(stored.__contains__, observed):
        own, theirs = np.ravel(observed[name]), np.ravel(stored[name])
        if own.shape != theirs.shape or not np.allclose(own, theirs, rtol=1e-6):
            raise InputError(f"its idata was fitted to other values of {name!r}. {NOT_ITS_DRAWS}")


def check_posterior(
    idata: xr.DataTree,
    theta: np.ndarray,
    density: LogPosterior,
    continuous: np.ndarray,
    same_density: bool,
) -> None:
    """Refuse draws that do not follow the density."""
    flat, stats = theta.reshape(-1, theta.shape[-1]), sample_stats(idata)
    recorded = _recorded_density(stats) if same_density and continuous.all() else None
    if recorded is not None and len(recorded) == len(flat):
        picked = np.linspace(0, len(flat) - 1, 20).astype(int)
        gaps = recorded[picked] - np.array([density(point)[0] for point in flat[picked]])
        belongs = bool(np.ptp(gaps) < 1e-3 + 1e-6 * np.abs(recorded[picked]).max())
    else:
        from_sampler = len(stats) > 0
        points = flat[:: max(1, len(flat) // (N_FOR_SHIFTS if from_sampler else N_FOR_SHAPE))]
        slopes = np.array([density(point)[1] for point in points])[:, continuous]
        centred = (points - points.mean(axis=0))[:, continuous]
        belongs = _has_the_margins(slopes, centred)
        if belongs and not from_sampler and not _has_the_shape(slopes, centred):
            raise InputError(
                "its idata has about the means and variances of this model's posterior, but not "
                f"its shape, as draws from an approximation do. {SAMPLE_IT}"
            )
    if not belongs:
        raise InputError(
            "its idata does not follow this model's posterior: the priors, the predictors or the "
            f"data differ. {NOT_ITS_DRAWS}"
        )


def _recorded_density(stats: xr.Dataset) -> np.ndarray | None:
    """Give the log posterior at each draw, if the sampler noted the very one evaluated here."""
    name = next((name for name in ("lp", "logp") if name in stats), None)
    by_pymc = stats.attrs.get("inference_library") in ("pymc", "nutpie")
    if name is None or not by_pymc or OTHER_STEPS.intersection(stats):
        return None
    recorded = stats[name].transpose(*DRAW_DIMS, ...).values.ravel()
    return None if np.isnan(recorded).any() else recorded


def _has_the_margins(slopes: np.ndarray, centred: np.ndarray) -> bool:
    """Test that the gradient averages 0, and its product with the same parameter -1."""
    tests = np.hstack([slopes, slopes * centred + 1])
    limit = np.maximum(0.5 * tests.std(axis=0), MAX_Z * _standard_error(tests))
    return bool((np.abs(tests.mean(axis=0)) <= limit).all())


def _has_the_shape(slopes: np.ndarray, centred: np.ndarray) -> bool:
    """Test that the gradient's product with every other parameter averages 0 too.

    Mean-field draws pass the test of the margins by construction. There are too many pairs to
    test one by one, so half the draws find the worst direction, and the other half test it.
    """
    if not centred.size:
        return True
    spread = centred.std(axis=0)
    slopes, centred = slopes * spread, centred / spread
    directions = slopes / slopes.var(axis=0)
    first, second = slice(len(slopes) // 2), slice(len(slopes) // 2, None)
    products = (slopes[second] @ directions[first].T) * (centred[second] @ centred[first].T)
    tests = (
        products.mean(axis=1)
        + (slopes[second] * centred[second] + 1) @ (1 / slopes.var(axis=0))
        + (directions[first] * centred[first]).sum(axis=1).mean()
    )
    return bool(tests.mean() <= MAX_Z * _standard_error(tests))


def _standard_error(values: np.ndarray) -> np.ndarray:
    """Give the error of the mean down the draws, allowing for their autocorrelation."""
    batches = np.array([batch.mean(axis=0) for batch in np.array_split(values, N_BATCHES)])
    independent = values.std(axis=0) / np.sqrt(len(values))
    return np.maximum(independent, batches.std(axis=0, ddof=1) / np.sqrt(N_BATCHES))
