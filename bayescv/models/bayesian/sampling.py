"""Sampler settings, and the rule that every chains is diagnosed and retried once."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayescv.errors import InputError
from bayescv.models.bayesian.model import Chains
from bayescv.stats.convergence import sampling_problem
from bayescv.stats.montecarlo import N_BATCHES

DEFAULTS = {"draws": 1000, "tune": 500, "chains": 4, "target_accept": 0.8, "max_treedepth": 10}

# Takes settings and a seed; gives draws (chains, draws, parameters) and statistics of each draw.
Sampler = Callable[[Mapping[str, Any], int], tuple[np.ndarray, dict[str, np.ndarray]]]


def sampler_settings(*layers: Mapping[str, Any] | None) -> dict[str, Any]:
    """Lay settings over the defaults, later ones on top, and check them."""
    settings: dict[str, Any] = dict(DEFAULTS)
    for layer in layers:
        settings |= layer or {}
    for name, value in settings.items():
        if name not in DEFAULTS:
            raise InputError(
                f"Unknown sampler setting {name!r}; choose from {', '.join(DEFAULTS)}. Seeds, "
                "cores and progress are set by compare's seed, n_jobs and progress."
            )
        if name == "target_accept":
            if not (isinstance(value, Real) and 0 < float(value) < 1):
                raise InputError(f"target_accept must lie between 0 and 1, not {value!r}.")
        elif not (isinstance(value, Integral) and int(value) > 0):
            raise InputError(f"The sampler's {name} must be a positive integer, not {value!r}.")
    check_draw_count(settings["draws"] * settings["chains"])
    return {name: type(DEFAULTS[name])(value) for name, value in settings.items()}


def check_draw_count(n_draws: int) -> None:
    """Refuse too few draws to fit a tail or measure Monte Carlo error."""
    if n_draws < N_BATCHES:
        raise InputError(f"{n_draws} draws are too few. Take at least {N_BATCHES}; 4,000 is usual.")


def diagnosed_fit(sample: Sampler, settings: Mapping[str, Any], seed: int) -> Chains:
    """Sample, and if the draws are poor, sample once more with care."""
    draws, stats = sample(settings, seed)
    problem = sampling_problem(draws, int(stats["diverging"].sum()))
    retried = problem is not None
    if retried:
        careful = {
            "target_accept": max(0.97, (1 + settings["target_accept"]) / 2),
            "tune": 2 * settings["tune"],
            "draws": 2 * settings["draws"],
        }
        draws, stats = sample({**settings, **careful}, seed + 1)
        n_divergent = int(np.ceil(stats["diverging"].sum() / 2))
        # Thinning keeps the number of draws the same in every fit.
        draws, stats = draws[:, ::2].copy(), {name: s[:, ::2] for name, s in stats.items()}
        problem = sampling_problem(draws, n_divergent)
    return Chains(draws, draws.shape[0] * draws.shape[1], seed, problem, retried, stats)


def jittered(start: np.ndarray, seed: int) -> np.ndarray:
    """Give a chain's starting point. Some stay close, for models with little room to move."""
    rng = np.random.default_rng(seed)
    return start + rng.uniform(-1, 1, len(start)) * rng.choice([1, 1e-3], p=[0.9, 0.1])
