"""The one map from a model's scale to that of y, for densities, means and distributions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayescv.stats.distributions.predictives import Predictive, StudentT, crps_of_draws

# Means are sums over quantiles, which lie at these evenly spaced normal scores.
PER_UNIT, WIDE, NARROW = 16, 12, 6
SCORES = np.arange(-WIDE * PER_UNIT, WIDE * PER_UNIT + 1) / PER_UNIT
WEIGHTS = special.softmax(-(SCORES**2) / 2)
# A mean stands if it is settled to this share of the spread of y.
TOLERANCE = 1e-3
BLOCK_ROWS = 2048
# A smooth map needs few quantiles. They stand if so many interleaved sums agree this closely.
N_INTERLEAVED, SMOOTH_TOLERANCE = 3, 1e-7
FEW_SCORES = np.arange(-WIDE * N_INTERLEAVED, WIDE * N_INTERLEAVED + 1) / N_INTERLEAVED
FEW_WEIGHTS = special.softmax(-(FEW_SCORES**2) / 2)
# For the mean in each posterior draw, where so many quantiles would take too long.
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)

Function = Callable[[np.ndarray], np.ndarray]


class Warp:
    """A change of scale from y to z, known only by two elementwise functions.

    Parameters
    ----------
    forward, inverse : callable
        They give NaN outside their domains.
    y : ndarray
        Typical responses.

    Attributes
    ----------
    is_monotone : bool
        Whether it keeps or reverses the order of those responses, and `inverse` undoes it there.
    """

    def __init__(self, forward: Function, inverse: Function, y: np.ndarray) -> None:
        self.forward, self._inverse = forward, inverse
        self._is_log = (forward, inverse) == (np.log, np.exp)
        y = np.sort(y, axis=None)
        z = forward(y)
        self.z_centre, self.y_centre = z[len(z) // 2], y[len(y) // 2]
        self.z_spread = np.abs(z - self.z_centre).mean() or 1.0
        self.y_spread = np.abs(y - self.y_centre).mean() or 1.0
        self.is_increasing = bool(z[-1] >= z[0])
        rises = np.diff(z if self.is_increasing else -z)
        self.is_monotone = bool((rises > -1e-9 * self.z_spread).all() and self._undoes(y, z).all())

    def _undoes(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.isclose(self._inverse(z), y, rtol=1e-9, atol=1e-6 * self.y_spread)

    def log_jacobian(self, y: np.ndarray) -> np.ndarray:
        """Give log |dz/dy|, or NaN where the slope is 0, infinite or undefined."""
        if self._is_log:
            return np.log(1 / y)
        z = self.forward(y)[:, None]
        # Long steps may leave the domain and short ones round, so take the two that agree best.
        steps = self.z_spread * np.exp(-np.arange(2, 26, 1.5))
        above, below = z + steps, z - steps
        slopes = (self._inverse(above) - self._inverse(below)) / (above - below)
        gaps = np.nan_to_num(np.abs(slopes[:, :-1] / slopes[:, 1:] - 1), nan=np.inf)
        slope = slopes[np.arange(len(y)), gaps.argmin(axis=1) + 1]
        is_sound = (gaps.min(axis=1) < 1e-4) & self._undoes(y, z[:, 0])
        return np.where(is_sound, -np.log(np.abs(slope)), np.nan)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        """Give y. Where z is beyond the range of `forward`, give the limit of y at that end."""
        y = self._inverse(z)
        if not np.isnan(y).any():
            return y
        for side in (z < self.z_centre, z > self.z_centre):
            if (beyond := side & np.isnan(y)).any():
                y[beyond] = self._limit(z[beyond][np.abs(z[beyond] - self.z_centre).argmin()])
        return y

    def inverse_in_order(self, z: np.ndarray) -> np.ndarray:
        """Give y, but stop where the inverse turns back, as a square does at 0."""
        if self._is_log:
            return self._inverse(z)
        ends = np.r_[z[np.isfinite(z)], self.z_centre + np.array([-1, 1]) * self.z_spread]
        return self.inverse(z.clip(self._turn(ends.min()), self._turn(ends.max())))

    def _turn(self, outside: float) -> float:
        """Find where y first turns back, on the way from the centre. It is infinite if nowhere."""
        inside, direction = self.z_centre, 1 if outside > self.z_centre else -1
        turn, rise = direction * np.inf, direction if self.is_increasing else -direction
        for _ in range(3):
            grid = np.linspace(inside, outside, 256)
            is_back = rise * np.diff(self._inverse(grid)) < -1e-12 * self.y_spread
            if not is_back.any():
                break
            first = int(is_back.argmax())
            inside, turn, outside = grid[[max(first - 1, 0), first, first + 1]]
        # A response of exactly 0 must lie inside an interval that starts there.
        return np.copysign(0, self.z_centre) if abs(turn) < 1e-4 * self.z_spread else turn

    @cached_property
    def is_affine(self) -> bool:
        """Whether it only shifts and scales, so that it takes any mean to the mean of y."""
        z = np.array([0, 1e6, -1e6, -30, -1, 0.3, 1, 30])
        with np.errstate(all="ignore"):
            y = self._inverse(z)
            line = y[0] + (y[1] - y[0]) / z[1] * z
        return bool(np.isfinite(y).all() and np.allclose(y, line, rtol=1e-9, atol=0))

    def mean(self, mean_of_z: np.ndarray, sigma: np.ndarray | None) -> np.ndarray:
        """Give the mean of y. Unless the map is affine, z must be normal, with this `sigma`."""
        if self.is_affine:
            return self._inverse(mean_of_z)
        assert sigma is not None
        if self._is_log:
            return np.exp(mean_of_z + sigma**2 / 2)
        total = np.zeros(np.broadcast_shapes(mean_of_z.shape, sigma.shape))
        for node, weight in zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum(), strict=True):
            total += weight * self.inverse(mean_of_z + node * sigma)
        return total

    def _limit(self, outside: float) -> float:
        """Find the end of the range. Box-Cox has y = 0 there, or for a negative power infinity."""
        inside = self.z_centre
        for _ in range(8):
            grid = np.linspace(inside, outside, 256)
            first = np.isnan(self._inverse(grid)).argmax()
            inside, outside = grid[first - 1], grid[first]
        last, near = self._inverse(inside + np.array([0, 1e-10]) * (self.z_centre - inside))
        return last if abs(last - near) < 10 * TOLERANCE * self.y_spread else np.inf

    def outgrows(self, df: float) -> bool:
        """Tell whether y grows so fast that it has no mean if z is a Student t."""
        far = max(self.z_spread, 1.0) * np.array([[-1e5, 1e5], [-1e6, 1e6]])
        nearer, further = np.abs(self.inverse(self.z_centre + far) - self.y_centre) + self.y_spread
        return not (np.log10(further / nearer) < df).all()


@dataclass(frozen=True)
class Warped(Predictive):
    """The distribution of y, where `base` is that of ``warp.forward(y)``."""

    base: StudentT
    warp: Warp

    def mean(self) -> np.ndarray:
        """Give the mean, or NaN where there is none."""
        means = np.full(len(self.base.loc), np.nan)
        if self._has_no_mean:
            return means
        for rows, z in self._at_scores(FEW_SCORES):
            means[rows] = self._smooth_mean(z)
            if np.isnan(means[rows]).mean() > 0.5:
                # The few quantiles would only add to the work of the other blocks.
                break
        if (rough := np.isnan(means)).any():
            loc, scale = np.broadcast_arrays(self.base.loc, self.base.scale)
            base = replace(self.base, loc=loc[rough], scale=scale[rough])
            blocks = Warped(base, self.warp)._quantiles()
            means[rough] = np.concatenate([quantiles @ WEIGHTS for _, quantiles in blocks])
        return means

    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        """Take the quantiles of z back to y."""
        z = self.base.quantiles(chances if self.warp.is_increasing else 1 - chances)
        return self.warp.inverse_in_order(z)

    def take(self, rows: np.ndarray) -> "Warped":
        """Give the distributions of some rows."""
        return Warped(self.base.take(rows), self.warp)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """Give the log density of `y`, with the Jacobian."""
        return self.base.logpdf(self.warp.forward(y)) + self.warp.log_jacobian(y)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Give the probability of a value up to `y`."""
        below = self.base.cdf(self.warp.forward(y))
        return below if self.warp.is_increasing else 1 - below

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Give the continuous ranked probability score of `y`, where there is a mean."""
        errors = (quantiles - y[rows, None] for rows, quantiles in self._quantiles())
        return np.concatenate([crps_of_draws(block, WEIGHTS) for block in errors])

    @property
    def _has_no_mean(self) -> bool:
        return self.base.df is not None and self.warp.outgrows(float(self.base.df))

    def _at_scores(self, scores: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Give blocks of rows with the quantiles of z that lie at some normal scores."""
        base, standard = self.base, scores
        if base.df is not None:
            standard = -np.sign(scores) * special.stdtrit(base.df, special.ndtr(-np.abs(scores)))
        for start in range(0, len(base.loc), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            yield rows, base.loc[rows, None] + base.scale[rows, None] * standard

    def _smooth_mean(self, z: np.ndarray) -> np.ndarray:
        """Give the mean from few quantiles, or NaN where a kink, a pole or a long tail may tell."""
        quantiles = self.warp._inverse(z)
        median = quantiles[:, len(FEW_SCORES) // 2]
        terms = (quantiles - median[:, None]) * FEW_WEIGHTS
        sums = np.array([terms[:, at::N_INTERLEAVED].sum(axis=1) for at in range(N_INTERLEAVED)])
        doubt = np.ptp(sums, axis=0) + np.abs(terms[:, [0, -1]]).sum(axis=1)
        is_smooth = doubt < SMOOTH_TOLERANCE * np.abs(terms).sum(axis=1)
        lower, upper = quantiles[:, :-1], quantiles[:, 1:]
        is_ordered = (upper >= lower if self.warp.is_increasing else upper <= lower).all(axis=1)
        return np.where(is_smooth & is_ordered, median + sums.sum(axis=0), np.nan)

    def _quantiles(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Give blocks of rows with their quantiles of y, which are NaN if they have no mean."""
        if self._has_no_mean:
            yield slice(None), np.full((len(self.base.loc), len(SCORES)), np.nan)
            return
        for rows, z in self._at_scores(SCORES):
            wide = self.warp.inverse(z)
            # A fitted power often has a pole far out, where nothing is ever predicted.
            margin = (WIDE - NARROW) * PER_UNIT
            narrow = np.pad(wide[:, margin:-margin], [(0, 0), (margin, margin)], mode="edge")
            fallback = np.where(self._is_settled(narrow, margin), narrow, np.nan)
            yield rows, np.where(self._is_settled(wide, 0), wide, fallback)

    def _is_settled(self, quantiles: np.ndarray, margin: int) -> np.ndarray:
        """Tell whether the ends add nothing to a mean, and the odd and even points agree on it."""
        terms = (quantiles - quantiles[:, [len(SCORES) // 2]]) * WEIGHTS
        ends = PER_UNIT * np.abs(terms[:, [margin, -1 - margin]]).sum(axis=1)
        doubt = ends + np.abs(terms[:, ::2].sum(axis=1) - terms[:, 1::2].sum(axis=1))
        return (doubt < TOLERANCE * (np.abs(terms).sum(axis=1) + self.warp.y_spread))[:, None]
