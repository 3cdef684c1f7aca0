"""Sum or integrate a function of one variable that may be narrow, broken, singular or infinite."""

from collections.abc import Callable

import numpy as np

NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)
LADDER = np.r_[0, 4.0 ** np.arange(-12, 52), -(4.0 ** np.arange(-12, 52))]
# Whole numbers beyond this are not all floats.
LARGEST_COUNT = 1e15
MAX_ROUNDS, MAX_PIECES, MAX_PEAKS = 60, 2000, 10

LogDensity = Callable[[np.ndarray], np.ndarray]


def masses_from(
    origin: float, ends: np.ndarray, log_density: LogDensity, discrete: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give the mass between a point of positive density and each end, and its error.

    Masses add up outwards, so that an end is not spoilt by whatever lies beyond it. A discrete
    mass is that of the whole numbers from the lower of the two points to just under the upper.
    """

    def usable(*groups: np.ndarray) -> np.ndarray:
        points = np.concatenate([np.ravel(group) for group in groups])
        return np.unique(np.floor(points[np.abs(points) <= LARGEST_COUNT]) if discrete else points)

    size = max(1.0, abs(origin))
    edges = usable(ends, origin + size * LADDER)
    # The logarithm points to a peak long after the density has underflowed.
    for _ in range(MAX_ROUNDS // 2):
        peaks, is_steep = _peaks(log_density(edges))
        finer = usable(edges, np.linspace(edges[peaks - 1], edges[peaks + 1], 17)[:, is_steep])
        if len(finer) == len(edges):
            break
        edges = finer
    peaks, _ = _peaks(log_density(edges))
    steps = (edges[peaks + 1] - edges[peaks - 1])[:, None] * LADDER[np.abs(LADDER) >= 1]
    edges = usable(
        edges, (edges[peaks, None] + steps)[np.abs(steps) < size + np.abs(edges[peaks, None])]
    )
    pieces = _integrate(edges, log_density, discrete)
    middle = np.searchsorted(edges, origin)
    below, above = np.cumsum(pieces[:middle][::-1], axis=0), np.cumsum(pieces[middle:], axis=0)
    mass, error = np.vstack([below[::-1], [0, 0], above])[np.searchsorted(edges, ends)].T
    return mass, error


def _peaks(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the places of the highest local maxima, and which are too steep to be resolved yet."""
    higher, lower = np.maximum(logs[:-2], logs[2:]), np.minimum(logs[:-2], logs[2:])
    places = np.flatnonzero((logs[1:-1] >= higher) & (logs[1:-1] > lower))
    places = places[np.argsort(-logs[places + 1])[:MAX_PEAKS]]
    return places + 1, logs[places + 1] > lower[places] + 1


def _integrate(edges: np.ndarray, log_density: LogDensity, discrete: bool) -> np.ndarray:
    """Give the mass and the error between neighbouring edges, halving where they are in doubt."""

    def rule(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        points = low[:, None] + (high - low)[:, None] * (NODES + 1) / 2
        logs = log_density((np.floor(points) if discrete else points).ravel())
        # The cap keeps sums finite where the function is no density.
        return np.exp(logs.reshape(points.shape).clip(max=300)) @ WEIGHTS * (high - low) / 2

    totals = np.zeros((len(edges) - 1, 2))
    low, high, owner = edges[:-1], edges[1:], np.arange(len(edges) - 1)
    whole = rule(low, high)
    for rounds_left in reversed(range(MAX_ROUNDS)):
        middle = np.floor((low + high) / 2) if discrete else (low + high) / 2
        low, high = np.r_[low, middle], np.r_[middle, high]
        halves = rule(low, high)
        finer = halves.reshape(2, -1).sum(axis=0)
        error = np.abs(finer - whole)
        go_on = (error > 1e-8) & (np.minimum(finer, whole) < 100)
        if not rounds_left or go_on.sum() > MAX_PIECES:
            go_on[:] = False
        np.add.at(totals, owner[~go_on], np.column_stack([finer, error])[~go_on])
        if not go_on.any():
            break
        kept = np.tile(go_on, 2)
        low, high, whole, owner = low[kept], high[kept], halves[kept], np.tile(owner, 2)[kept]
    return totals
