"""Many small integrals at once, on lattices that are centred on each integrand's peaks.

Points have the shape (integrands, draws, dimensions), and a log density maps them to
(integrands, draws).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]

MAX_STEPS = 20
# The climb ends when no integrand is off its peak in more than this share of the draws.
UNSETTLED_SHARE = 0.1
# Point j of a lattice lies at j * GENERATOR / N_POINTS in the unit cube, which it covers evenly.
N_POINTS, GENERATOR = 13, np.array([1, 5, 3])


@dataclass(frozen=True)
class Peak:
    """Each integrand's centre, and axes along which it is about standard normal."""

    centre: np.ndarray
    axes: np.ndarray

    def at(self, z: np.ndarray) -> np.ndarray:
        """Give the points that lie at `z` in standard units."""
        return self.centre + _times(self.axes, z)

    def standardised(self, points: np.ndarray) -> np.ndarray:
        """Undo `at`."""
        return _times(self._inverse[0], points - self.centre)

    def log_cauchy(self, points: np.ndarray) -> np.ndarray:
        """Give the log density of points that are standard Cauchy along each axis."""
        spacing = np.pi * (1 + np.square(self.standardised(points)))
        return self._inverse[1] - np.log(np.einsum("...i->i...", spacing).prod(axis=0))

    def of_draws(self, draws: np.ndarray | slice) -> "Peak":
        """Give the peaks of some of the draws."""
        return Peak(self.centre[:, draws], self.axes[:, draws])

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of the axes, and the log of its determinant."""
        if self.axes.shape[-1] == 1:
            return 1 / self.axes, -np.log(np.abs(self.axes[..., 0, 0]))
        return np.linalg.inv(self.axes), -np.linalg.slogdet(self.axes)[1]


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    # Column by column, since NumPy is slow to sum along so short an axis.
    total = matrices[..., 0] * vectors[..., :1]
    for column in range(1, matrices.shape[-1]):
        total += matrices[..., column] * vectors[..., column, None]
    return total


def find_peak(log_density: LogDensity, start: np.ndarray, scales: np.ndarray) -> Peak:
    """Climb by Newton's method, with differences taken one standard unit apart."""
    unit = np.eye(start.shape[-1])
    peak = Peak(start, np.broadcast_to(scales[..., None] * unit, (*start.shape, len(unit))))
    height, damping = log_density(start), np.ones(start.shape[:-1])
    is_settled = np.zeros(height.shape, dtype=bool)
    for _ in range(MAX_STEPS):
        slope, curvature = _differences(log_density, peak, height)
        # Where the density is undefined nearby, stay put and look closer.
        defined = np.isfinite(curvature).all(axis=(-2, -1))
        slope[~defined], curvature[~defined] = 0, 16 * unit
        strengths, directions = np.linalg.eigh(curvature)
        strengths = np.maximum(strengths, 1 / 9)
        along = _times(directions.swapaxes(-2, -1), slope) / strengths
        moved = peak.at(_times(directions, along) * damping[..., None])
        moved_height = log_density(moved)
        better = (moved_height > height - 0.5) & ~is_settled
        widths = np.minimum(strengths, 100) ** -0.5
        axes = peak.axes @ (directions * widths[..., None, :])
        axes[is_settled] = peak.axes[is_settled]
        peak = Peak(np.where(better[..., None], moved, peak.centre), axes)
        height = np.where(better, moved_height, height)
        damping = np.where(better, np.minimum(2 * damping, 1), damping / 4)
        is_settled |= ((np.abs(along / widths) < 1) & (np.abs(np.log(strengths)) < 1)).all(axis=-1)
        if is_settled.mean(axis=1).min() > 1 - UNSETTLED_SHARE:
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


def scatter(
    peaks: Sequence[Peak], rng: np.random.Generator, through: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield points spread around all the peaks, and the log of the volume each stands for.

    Each peak has a lattice of Cauchy quantiles, which reach any tail. It is shifted at random in
    each draw, so a sum over the points is an unbiased integral.

    With `through`, one lattice is shifted to hold that point instead. If the point was drawn from
    the integrand, it is then the *reciprocal* of the sum that is unbiased, however rough the sum.
    """
    shape = peaks[0].centre.shape
    shifts = rng.random((len(peaks), *shape))
    if through is not None:
        # Gumbel noise picks each lattice by its chance of having given the point.
        chances = np.array([peak.log_cauchy(through) for peak in peaks])
        holder = np.argmax(chances + rng.gumbel(size=chances.shape), axis=0)
        for number, peak in enumerate(peaks):
            quantiles = 0.5 + np.arctan(peak.standardised(through)) / np.pi
            shifts[number][holder == number] = quantiles[holder == number]
    for peak, shift in zip(peaks, shifts, strict=True):
        for step in np.outer(np.arange(N_POINTS), GENERATOR[: shape[-1]]) % N_POINTS / N_POINTS:
            points = peak.at(np.tan(np.pi * (shift + step - 0.5)))
            density = sum(np.exp(one.log_cauchy(points)) for one in peaks)
            yield points, -np.log(N_POINTS * density)
