"""Carry draws of one density to another by an affine map, and weight them by the exact ratio.

The gradients of the log weights are regressed on the draws, and Newton steps change the map until
that regression is flat. Most of the noise in the draws is common to both densities, and cancels.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from bayescv.stats import psis
from bayescv.stats.heldout import scaled_exp

# Takes a point, or several in rows. Gives the log density, minus infinity where it or its gradient
# is undefined, and the gradient.
Surface = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

MAX_ROUNDS, MAX_HALVINGS = 30, 12
# Steps end once they gain this little, or this share of the log weights' variance. A variance past
# the limit is put down to the distance still to go, and not to noise.
SMALL_GAIN, SMALL_SHARE, NOISE_LIMIT = 1e-3, 0.03, 10.0
MIN_CURVATURE = 1e-12
# A probe counts for less if its log weight lies so many deviations, and 1, under the median. Such
# a draw only loses its weight, and bending the map to it would cost the others more.
OUTLYING = 3.0
# Pareto k says nothing of weights that are all under so many times their mean, or this share.
EVEN_RANGE, SMALL_WEIGHT = 4.0, 0.005


class Affine(NamedTuple):
    """A map of points in rows."""

    centre: np.ndarray
    axes: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Apply the map."""
        return self.centre + points @ self.axes

    @property
    def log_volume(self) -> float:
        """The log of the factor by which it multiplies volumes."""
        return np.linalg.slogdet(self.axes)[1]


def count_probes(n_parameters: int) -> int:
    """Count the draws on which a map is fitted."""
    return 64 + 4 * n_parameters


class _Sample(NamedTuple):
    points: np.ndarray
    heights: np.ndarray
    gradients: np.ndarray


class Cloud:
    """Draws of a density, in coordinates where it is about standard normal.

    Some are set aside to fit the maps on. A map favours those, so they would bias any estimate.

    Attributes
    ----------
    points : ndarray of shape (draws, parameters)
        The other draws.
    heights : ndarray of shape (draws,)
        Their log density in these coordinates.
    """

    def __init__(self, points: np.ndarray, heights: np.ndarray, gradients: np.ndarray) -> None:
        n_probes = count_probes(points.shape[1])
        picked = np.arange(n_probes) * len(points) // n_probes
        self._probes = _Sample(points[picked], heights[picked], gradients[picked])
        self.points, self.heights = np.delete(points, picked, axis=0), np.delete(heights, picked)

    @classmethod
    def standard_normal(cls, n_draws: int, n_parameters: int, seed: int) -> Self:
        """Draw so many from that distribution, beside those that are set aside."""
        shape = n_draws + count_probes(n_parameters), n_parameters
        points = np.random.default_rng(seed).normal(size=shape)
        return cls(points, -np.square(points).sum(axis=1) / 2, -points)

    @classmethod
    def of_draws(cls, draws: np.ndarray, surface: Surface) -> tuple[Self, Affine]:
        """Standardise draws, and give the map back as well."""
        centre = draws.mean(axis=0)
        points, axes = np.linalg.qr(draws - centre)
        points, axes = points * np.sqrt(len(draws)), axes / np.sqrt(len(draws))
        heights, gradients = surface(draws)
        # The gradients give a steadier centre and spread than the draws do, and exact for a normal.
        root = np.linalg.cholesky(-_symmetric(points.T @ gradients @ axes.T / len(draws)))
        axes = np.linalg.solve(root, axes)
        gradients = gradients @ axes.T
        back = Affine(centre + (offset := gradients.mean(axis=0)) @ axes, axes)
        return cls(points @ root - offset, heights + back.log_volume, gradients), back

    def log_ratios(self, surface: Surface, affine: Affine) -> np.ndarray:
        """Give the mapped draws' log weights. Their mean is a ratio of normalising constants."""
        return surface(affine(self.points))[0] + affine.log_volume - self.heights

    def map_onto(self, surface: Surface, frame: Affine) -> tuple[Affine, float] | None:
        """Shift and stretch a first guess. Give the map and roughly its log weights' variance.

        The stretch is symmetric, since a rotation would turn the skew of the draws out of line.
        The result is None if no map settles, as on a density that is flat in some direction.
        """
        probes, size = self._probes, len(frame.centre)
        design = np.c_[np.ones(len(probes.points)), probes.points]

        def tried(shift: np.ndarray, stretch: np.ndarray) -> _Trial:
            affine = Affine(frame(shift), stretch @ frame.axes)
            heights, gradients = surface(affine(probes.points))
            ratios = heights + affine.log_volume - probes.heights
            middle = np.median(ratios)
            limit = 1 + OUTLYING * np.median(np.abs(ratios - middle))
            weighted = design.T * (limit / np.maximum(middle - ratios, limit)) ** 2
            excess = gradients @ affine.axes.T - probes.gradients
            if not np.isfinite(ratios).all():
                return _Trial(shift, stretch, affine, -np.inf, np.inf, excess)
            slopes = np.linalg.solve(weighted @ design, weighted @ excess)
            ratios = np.maximum(ratios, middle - limit)
            return _Trial(shift, stretch, affine, ratios.mean(), ratios.var(), slopes)

        now = tried(np.zeros(size), np.eye(size))
        for _ in range(MAX_ROUNDS):
            if not np.isfinite(now.variance):
                return None
            shift, stretch, gain = now.newton_step()
            if gain < (small := max(SMALL_GAIN, SMALL_SHARE * min(now.variance, NOISE_LIMIT))):
                return now.affine, now.variance
            for share in 0.5 ** np.arange(MAX_HALVINGS):
                trial = tried(now.shift + share * shift, now.stretch + share * stretch)
                if trial.mean > now.mean or (share == 1 and trial.variance < now.variance / 2):
                    break
                if share < 0.3 and gain < now.variance < NOISE_LIMIT:
                    # What is left to gain is lost in the noise of the probes.
                    return now.affine, now.variance
            else:
                return None
            if trial.mean - now.mean < small and trial.variance > now.variance / 2:
                return trial.affine, trial.variance
            now = trial
        return None


class _Trial(NamedTuple):
    """A map, its log weights' moments, and the regression of their gradients, intercept first."""

    shift: np.ndarray
    stretch: np.ndarray
    affine: Affine
    mean: float
    variance: float
    slopes: np.ndarray

    def newton_step(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Give the changes to the shift and the stretch, and what they would gain on a normal."""
        pull, identity = self.slopes[0], np.eye(len(self.shift))
        strengths, directions = np.linalg.eigh(identity - _symmetric(self.slopes[1:]))
        # Far from its peak, a log density may curve upwards.
        strengths = np.maximum(np.abs(strengths), MIN_CURVATURE)
        step = directions @ (pull @ directions / strengths)
        axes = (directions / np.sqrt(strengths)).T @ self.stretch
        _, widths, turn = np.linalg.svd(axes)
        gain = pull @ step / 2 + np.square(np.log(strengths)).sum() / 4
        return step @ self.stretch, (turn.T * widths) @ turn - self.stretch, gain


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2


def efficiency(log_ratios: np.ndarray) -> float:
    """Give what weighted draws are worth, as a share. It is 0 if the weights cannot be trusted."""
    if not np.isfinite(log_ratios).all():
        return 0.0
    weights = scaled_exp(log_ratios)[0]
    is_even = max(EVEN_RANGE * weights.mean(), SMALL_WEIGHT * weights.sum()) > 1
    if not is_even and psis.smooth(log_ratios[None])[1][0] > psis.k_threshold(len(weights)):
        return 0.0
    return weights.mean() ** 2 / np.square(weights).mean()


def resampled(log_ratios: np.ndarray, size: int) -> np.ndarray:
    """Pick draws by their weights. They stay in order, so that batches still show the error."""
    totals = np.cumsum(scaled_exp(log_ratios)[0])
    return np.searchsorted(totals, (np.arange(size) + 0.5) * totals[-1] / size)
