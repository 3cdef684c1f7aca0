"""A posterior as a function that can be climbed, for work that needs no sampler."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from bayescv.running.stopping import raise_if_stopped
from bayescv.stats.draws import Draws, Need
from bayescv.stats.mcmc.transport import Surface

FULL_STEPS, ROWS_AT_ONCE = 200, 8192
# A start may be twice as deep as the usual one, and this much more.
SPARE_DEPTH, MAX_HALVINGS = 100.0, 40
# Each parameter is tried alone, which takes too long for more than so many.
MAX_REINED = 500


def _unchanged(points: np.ndarray) -> np.ndarray:
    return points


@dataclass(frozen=True)
class Landscape:
    """A model's log posterior, with one training set's priors, in the sampler's coordinates.

    Attributes
    ----------
    surface : callable
        Takes a weight for each observation.
    terms : callable
        Takes points, and gives log-likelihoods of shape (observations, points).
    start : ndarray
        Where chains start by default.
    can_write_off : bool
        Whether the likelihood can explain some rows and write the others off, in several ways.
    to_draws, from_draws : callable
        The affine maps between points in rows and the model's draws.
    """

    surface: Callable[[np.ndarray], Surface]
    terms: Callable[[np.ndarray], np.ndarray]
    start: np.ndarray
    can_write_off: bool
    to_draws: Callable[[np.ndarray], np.ndarray] = _unchanged
    from_draws: Callable[[np.ndarray], np.ndarray] = _unchanged


def all_terms(evaluate: Callable[[np.ndarray, Need], Draws], n_rows: int) -> np.ndarray:
    """Give every row's log-likelihood at a few points. Blocks keep the workings small."""
    blocks = np.array_split(np.arange(n_rows), 1 + n_rows // ROWS_AT_ONCE)
    return np.concatenate([evaluate(rows, Need.DENSITY).log_lik for rows in blocks])


def reined_in(surface: Surface, start: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Step away from the usual start, but less far in the parameters that then ruin the density.

    A step of 1 in the slope of an unscaled predictor can saturate a link, where chains get stuck.
    """
    height, offset = surface(start)[0], offset.copy()
    lowest = height - abs(height) - SPARE_DEPTH
    if len(start) > MAX_REINED or not surface(start + offset)[0] < lowest:
        return start + offset
    wild = np.arange(len(start))
    for _ in range(MAX_HALVINGS):
        wild = wild[surface(start + np.diag(offset)[wild])[0] < lowest]
        if not len(wild):
            break
        offset[wild] /= 2
    return start + offset


def climb(
    surface: Surface, start: np.ndarray, scales: np.ndarray | float, n_steps: int = FULL_STEPS
) -> np.ndarray:
    """Go uphill, in steps that are measured in `scales`."""
    raise_if_stopped()
    # A finite wall makes the line search step back, where an infinite one would end it.
    wall = 1e3 - np.nan_to_num(surface(start)[0], neginf=0)

    def depth(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, gradient = surface(start + scales * step)
        return (-height, -gradient * scales) if height > -np.inf else (wall, 0 * step)

    options = {"maxiter": n_steps, "gtol": 1e-3, "ftol": 1e-12}
    found = optimize.minimize(depth, 0 * start, jac=True, method="L-BFGS-B", options=options)
    return start + scales * found.x
