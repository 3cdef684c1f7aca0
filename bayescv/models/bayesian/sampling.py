"""Sampler settings, and the diagnosis that every run gets."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.stats.mcmc.convergence import sampling_problem
from bayescv.stats.mcmc.montecarlo import N_BATCHES

DEFAULTS = {"draws": 1000, "tune": 500, "chains": 4, "target_accept": 0.8, "max_treedepth": 10}
OPTIONAL = ("method", "adaptation", "initvals")
CHOICES = {"method": ("auto", "nuts"), "adaptation": ("diag", "low_rank")}

# Takes settings and a seed; gives draws (chains, draws, parameters) and statistics of each draw.
Sampler = Callable[[Mapping[str, Any], int], tuple[np.ndarray, dict[str, np.ndarray]]]


def sampler_settings(*layers: Mapping[str, Any] | None) -> dict[str, Any]:
    """Lay settings over the defaults, later ones on top, and check them. Initvals are left out."""
    settings: dict[str, Any] = dict(DEFAULTS)
    for layer in layers:
        settings |= layer or {}
    for name, value in settings.items():
        if name not in (known := [*DEFAULTS, *OPTIONAL]):
            raise InputError(
                f"Unknown sampler setting {name!r}; choose from {', '.join(known)}. Seeds, "
                "cores and progress are set by compare's seed, n_jobs and progress."
            )
        if name == "initvals":
            if not isinstance(value, Mapping):
                raise InputError("initvals must be a dict from variable names to values.")
        elif name in CHOICES:
            if value not in (choices := CHOICES[name]):
                raise InputError(
                    f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}."
                )
        elif name == "target_accept":
            if not (isinstance(value, Real) and 0 < float(value) < 1):
                raise InputError(f"target_accept must lie between 0 and 1, not {value!r}.")
        elif not (isinstance(value, Integral) and int(value) > 0):
            raise InputError(f"The sampler's {name} must be a positive integer, not {value!r}.")
    check_draw_count(settings["draws"] * settings["chains"])
    settings.pop("initvals", None)
    return settings | {name: type(default)(settings[name]) for name, default in DEFAULTS.items()}


def allows_shortcuts(settings: Mapping[str, Any] | None) -> bool:
    """Tell whether moved draws and Laplace proposals may stand in for the sampler."""
    return settings is not None and settings.get("method", "auto") == "auto"


def given_initvals(
    shared: Mapping[str, Any] | None, own: Mapping[str, Any] | None, names: Sequence[str]
) -> dict[str, Any]:
    """Give a model's initial values: its own, and those of the call that name its variables."""
    sampler_settings(shared, own)
    for_all, for_this = ((settings or {}).get("initvals", {}) for settings in (shared, own))
    if unknown := [name for name in for_this if name not in names]:
        raise InputError(
            f"initvals names {unknown[0]!r}, which is none of its free variables "
            f"({listing(names)})."
        )
    return {name: value for name, value in {**for_all, **for_this}.items() if name in names}


def check_draw_count(n_draws: int) -> None:
    """Refuse too few draws to fit a tail or measure Monte Carlo error."""
    if n_draws < N_BATCHES:
        raise InputError(f"{n_draws} draws are too few. Take at least {N_BATCHES}; 4,000 is usual.")


def diagnosed_run(
    sample: Sampler,
    settings: Mapping[str, Any],
    weighting: Weighting,
    seed: int,
    judged: np.ndarray | slice = slice(None),
) -> Chains:
    """Sample once, and diagnose the draws of the parameters that are `judged`."""
    if weighting.careful:
        careful = {
            "target_accept": max(0.97, (1 + settings["target_accept"]) / 2),
            "tune": 2 * settings["tune"],
            "draws": 2 * settings["draws"],
        }
        draws, stats = sample({**settings, **careful}, seed + 1)
        n_divergent = int(np.ceil(stats["diverging"].sum() / 2))
        # Thinning keeps the number of draws the same in every fit.
        draws, stats = draws[:, ::2].copy(), {name: s[:, ::2] for name, s in stats.items()}
    else:
        draws, stats = sample(settings, seed)
        n_divergent = int(stats["diverging"].sum())
    # How well a mixture's chains mix is judged unit by unit, by whoever asked for it.
    problem = sampling_problem(draws[..., slice(0) if weighting.mixture else judged], n_divergent)
    return Chains(draws, draws.shape[0] * draws.shape[1], seed, problem, stats=stats)


def jittered(start: np.ndarray, seed: int) -> np.ndarray:
    """Give a chain's starting point. Some stay close, for models with little room to move."""
    rng = np.random.default_rng(seed)
    return start + rng.uniform(-1, 1, len(start)) * rng.choice([1, 1e-3], p=[0.9, 0.1])
