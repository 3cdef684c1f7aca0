"""Many small integrals at once, each on nodes that are centred on its own peak.

Points have the shape (integrands, draws, dimensions), and a log density maps them to
(integrands, draws).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy import special
from scipy.stats import qmc

LogDensity = Callable[[np.ndarray], np.ndarray]

MAX_STEPS = 30
# Gauss-Hermite orders, tried until two in a row agree. The first two are exact for a normal.
ORDERS = (2, 3, 9, 15, 27)
MAX_NODES = 750
# The mean and the largest change in a log integral, over the draws, that count as agreement.
MEAN_ERROR, WORST_ERROR = 0.003, 0.05
# Nodes are stretched from z to STRETCH * sinh(z / STRETCH), to reach tails heavier than normal.
STRETCH = 3.0


@dataclass(frozen=True)
class Peak:
    """Each integrand's centre, and axes along which it is about standard normal."""

    centre: np.ndarray
    axes: np.ndarray

    def at(self, z: np.ndarray) -> np.ndarray:
        """Give the points that lie at `z` in standard units."""
        return self.centre + (self.axes * z[..., None, :]).sum(axis=-1)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Give how far points lie from the centre, in standard units."""
        z = np.linalg.solve(self.axes, (points - self.centre)[..., None])
        return np.linalg.norm(z, axis=(-2, -1))

    def of_draws(self, draws: np.ndarray) -> "Peak":
        """Give the peaks of some of the draws."""
        return Peak(self.centre[:, draws], self.axes[:, draws])

    @property
    def log_volume(self) -> np.ndarray:
        """The log Jacobian of `at`."""
        return np.linalg.slogdet(self.axes)[1]


def find_peak(log_density: LogDensity, start: np.ndarray, scales: np.ndarray) -> Peak:
    """Climb by Newton's method, with differences taken one standard unit apart."""
    unit = np.eye(start.shape[-1])
    peak = Peak(start, np.broadcast_to(scales[..., None] * unit, (*start.shape, len(unit))))
    height, damping = log_density(start), np.ones(start.shape[:-1])
    for _ in range(MAX_STEPS):
        slope, curvature = _differences(log_density, peak, height)
        # Where the density is undefined nearby, stay put and look closer.
        defined = np.isfinite(curvature).all(axis=(-2, -1))
        slope[~defined], curvature[~defined] = 0, 16 * unit
        strengths, directions = np.linalg.eigh(curvature)
        strengths = np.maximum(strengths, 1 / 9)
        along = (directions * slope[..., None]).sum(axis=-2) / strengths
        moved = peak.at((directions * along[..., None, :]).sum(axis=-1) * damping[..., None])
        moved_height = log_density(moved)
        better = moved_height > height - 0.5
        widths = np.minimum(strengths, 100) ** -0.5
        axes = peak.axes @ (directions * widths[..., None, :])
        peak = Peak(np.where(better[..., None], moved, peak.centre), axes)
        height = np.where(better, moved_height, height)
        damping = np.where(better, np.minimum(2 * damping, 1), damping / 4)
        if np.abs(along / widths).max() < 0.5 and np.abs(np.log(strengths)).max() < 0.7:
            break
    return peak


def _differences(
    log_density: LogDensity, peak: Peak, height: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    unit = np.eye(peak.centre.shape[-1])
    slope, curvature = np.empty(peak.centre.shape), np.empty(peak.axes.shape)
    for i, step in enumerate(unit):
        up, down = log_density(peak.at(step)), log_density(peak.at(-step))
        slope[..., i], curvature[..., i, i] = (up - down) / 2, 2 * height - up - down
    for i, j in combinations(range(len(unit)), 2):
        step = unit[i] + unit[j]
        both = 2 * height - log_density(peak.at(step)) - log_density(peak.at(-step))
        mixed = (both - curvature[..., i, i] - curvature[..., j, j]) / 2
        curvature[..., i, j] = curvature[..., j, i] = mixed
    return slope, curvature


def integrate(log_density: LogDensity, peak: Peak) -> tuple[np.ndarray, np.ndarray, float]:
    """Give the log integrals, which integrands converged, and how far out the nodes reached."""
    n_dimensions, log_volume = peak.centre.shape[-1], peak.log_volume
    previous = np.full(log_volume.shape, np.nan)
    for order in (order for order in ORDERS if order**n_dimensions <= MAX_NODES):
        nodes, weights = np.polynomial.hermite_e.hermegauss(order)
        log_weights = np.log(weights) + nodes**2 / 2
        if order > ORDERS[1]:
            nodes, log_slopes = _stretched(nodes)
            log_weights += log_slopes
        total = np.full(log_volume.shape, -np.inf)
        for node in map(list, product(range(order), repeat=n_dimensions)):
            total = np.logaddexp(total, log_density(peak.at(nodes[node])) + log_weights[node].sum())
        change, previous = np.abs(total - previous), total
        converged = (change.mean(axis=1) < MEAN_ERROR) & (change.max(axis=1) < WORST_ERROR)
        if converged.all():
            break
    return total + log_volume, converged, nodes.max()


def scatter(
    peak: Peak, n_points: int, width: float, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield points spread evenly around each peak, and the log of the volume each stands for.

    The points of each draw are shifted at random, so a sum over them is an unbiased integral.
    """
    shift, log_volume = rng.random(peak.centre.shape), peak.log_volume - np.log(n_points)
    for point in qmc.Sobol(peak.centre.shape[-1], scramble=False).random(n_points):
        normal = special.ndtri(((point + shift) % 1).clip(1e-12))
        z, log_slopes = _stretched(width * normal)
        spacing = log_slopes + normal**2 / 2 + np.log(width * np.sqrt(2 * np.pi))
        yield peak.at(z), log_volume + spacing.sum(axis=-1)


def _stretched(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return STRETCH * np.sinh(z / STRETCH), np.log(np.cosh(z / STRETCH))
