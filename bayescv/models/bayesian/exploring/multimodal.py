"""Sample a posterior that may have several modes.

Chains seldom cross between modes, so their shares of the draws say nothing about the modes' masses.
A run that misses a mode counts as poor. Its retry starts chains in each mode, finds each one's mass
by bridge sampling, and takes draws from the modes in those proportions.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special, stats

from bayescv.models.bayesian.chains import Chains, Mode, Weighting
from bayescv.models.bayesian.exploring.landscape import Landscape
from bayescv.models.bayesian.exploring.modes import survey
from bayescv.models.bayesian.sampling import diagnosed_run
from bayescv.running.declining import declining
from bayescv.stats.heldout import log_mean_exp
from bayescv.stats.mcmc.bridge import bridge
from bayescv.stats.mcmc.convergence import sampling_problem
from bayescv.stats.mcmc.montecarlo import N_BATCHES, standard_error
from bayescv.stats.mcmc.transport import Surface

LogDensity = Callable[[np.ndarray], np.ndarray]

N_STARTS, N_BRIDGED, PROPOSAL_NU = 64, 2000, 5
# The error that a mode's share of the mass may have.
MAX_ERROR = 0.02


class _Part(NamedTuple):
    """Draws from one mode, the log of its mass, and the error of that."""

    draws: np.ndarray
    log_mass: float
    error: float


def run_over_modes(
    sample_from: Callable[..., tuple[np.ndarray, dict[str, np.ndarray]]],
    landscape: Landscape,
    settings: Mapping[str, Any],
    weighting: Weighting,
    seed: int,
) -> Chains:
    """Do as `diagnosed_run`, and look for other modes. `sample_from` takes a start first."""
    rng = np.random.default_rng(seed)
    modes = weighting.modes[: weighting.n_runs]
    # Starts lie well inside a mode, and off its peak, where there is no gradient to scale steps by.
    starts = [
        mode.peak + rng.normal(0, 0.5, (N_STARTS, len(mode.peak))) @ mode.axes.T for mode in modes
    ]
    runs = [
        diagnosed_run(partial(sample_from, start), settings, weighting, seed + 2 * number)
        for number, start in enumerate(starts or [landscape.start])
    ]
    chains = runs[0]
    if len(runs) > 1:
        pooled = replace(chains, problem="its modes could not be weighed")
        with declining():
            pooled = _pooled(runs, modes, landscape.surface(weighting.weights), rng)
        # Where chains cross freely, the first run is good as it is.
        disagree = sampling_problem(np.concatenate([run.draws for run in runs]), 0)
        if disagree or chains.problem or not pooled.problem:
            chains = pooled
    with declining():
        chains = replace(chains, survey=survey(landscape, weighting.weights, chains.draws, seed))
    return with_missed_modes(chains)


def with_missed_modes(chains: Chains) -> Chains:
    """Count it as a problem if the survey found a mode that the draws should have reached."""
    if chains.survey is None or not chains.survey.missed:
        return chains
    missed = f"the chains missed a mode with about {chains.survey.missed:.1%} of the mass"
    return replace(chains, problem=", ".join(filter(None, [chains.problem, missed])))


def _pooled(
    runs: Sequence[Chains], modes: Sequence[Mode], surface: Surface, rng: np.random.Generator
) -> Chains:
    """Divide the space among the modes, and draw from each part as often as its mass asks."""
    draws = np.concatenate([run.draws.reshape(run.n_draws, -1) for run in runs])
    nearest, shape = _nearest(modes, draws), runs[0].draws.shape[:2]

    def log_density(number: int, points: np.ndarray) -> np.ndarray:
        return np.where(_nearest(modes, points) == number, surface(points)[0], -np.inf)

    parts = []
    for number, mode in enumerate(modes):
        own, within = draws[nearest == number], partial(log_density, number)
        if len(own) >= max(4 * N_BATCHES, runs[0].n_draws // 4):
            parts.append(_bridged(within, own, rng))
        else:
            # Chains soon fall out of a shallow mode.
            parts.append(_resampled(within, mode, runs[0].n_draws, rng))
    masses = special.softmax([part.log_mass for part in parts])
    source, pooled = rng.choice(len(modes), shape, p=masses), np.empty(runs[0].draws.shape)
    for number, part in enumerate(parts):
        # In their order, so that batches and chains still show how well they mixed.
        count = int(np.count_nonzero(source == number))
        pooled[source == number] = part.draws[np.arange(count) * len(part.draws) // max(count, 1)]
    problem = sampling_problem(pooled, max(int(run.stats["diverging"].sum()) for run in runs))
    if not masses * (1 - masses) @ [part.error for part in parts] < MAX_ERROR:
        problem = "the masses of its modes are uncertain"
    heights = np.array([surface(chain)[0] for chain in pooled])
    recorded = {"lp": heights, "diverging": runs[0].stats["diverging"]}
    return replace(runs[0], draws=pooled, stats=recorded, problem=problem)


def _nearest(modes: Sequence[Mode], points: np.ndarray) -> np.ndarray:
    """Give each point to the mode whose normal approximation is highest there."""
    heights = [mode.log_mass + _log_normal(points, mode.peak, mode.axes) for mode in modes]
    return np.argmax(heights, axis=0)


def _log_normal(points: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    standard = np.linalg.solve(axes, (points - centre).T)
    return stats.norm.logpdf(standard).sum(axis=0) - np.linalg.slogdet(axes)[1]


def _bridged(log_density: LogDensity, draws: np.ndarray, rng: np.random.Generator) -> _Part:
    """Bridge from a normal that is fitted to half the draws, to the other half."""
    fitted, kept = np.array_split(draws, 2)
    centre, kept = fitted.mean(axis=0), kept[:: -(-len(kept) // N_BRIDGED)]
    axes = linalg.cholesky(np.atleast_2d(np.cov(fitted.T)), lower=True)
    proposed = centre + rng.normal(size=kept.shape) @ axes.T
    log_mass, influence = bridge(
        *(log_density(points) - _log_normal(points, centre, axes) for points in (proposed, kept))
    )
    return _Part(draws, log_mass, float(standard_error(influence)))


def _resampled(log_density: LogDensity, mode: Mode, size: int, rng: np.random.Generator) -> _Part:
    """Draw by importance sampling, from a Student t in the shape of the mode."""
    standard = rng.standard_t(PROPOSAL_NU, (size, len(mode.peak)))
    points = mode.peak + standard @ mode.axes.T
    log_ratios = log_density(points) - stats.t.logpdf(standard, PROPOSAL_NU).sum(axis=1)
    log_mass = float(log_mean_exp(log_ratios)) + np.linalg.slogdet(mode.axes)[1]
    weights = special.softmax(log_ratios)
    return _Part(rng.choice(points, size, p=weights), log_mass, float(np.linalg.norm(weights)))
