"""Look for the modes that a fit's chains missed, by climbing from dispersed starts.

A likelihood with heavy tails can explain some rows and write the others off, in several ways. So
most starts are the peaks of fits that favour some rows: the worst explained, all but the most
influential, or a random few. The search takes about a thousand gradients, and no sampler run.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayescv.models.bayesian.chains import Mode, Survey
from bayescv.models.bayesian.exploring.landscape import FULL_STEPS, Landscape, climb
from bayescv.stats.mcmc.transport import Surface

N_DRAWS, N_WORST, N_SIZES, N_RANDOM = 32, 3, 3, 4
ROUGH_STEPS = 20
# The share of all weight that the favoured rows get.
FAVOUR = 0.9
# A parameter is held still if the peak lies this many deviations from its draws, as in a funnel.
RUNAWAY, MAX_HELD = 5.0, 6
# Two points predict alike if no row's log-likelihood differs by more than this.
SAME_TERMS = 0.1
# Pareto k speaks for points whose log density is within this of the lowest draws'.
PROBE_DEPTH = 8.0
# A fit must have the modes with this share of the mass. Chains are started in at most so many.
MIN_MASS, MAX_MODES = 0.003, 4


@np.errstate(all="ignore")
def survey(landscape: Landscape, weights: np.ndarray, draws: np.ndarray, seed: int) -> Survey:
    """Find the modes and other far points, for draws of shape (chains, draws, parameters).

    The draws are in the sampler's coordinates.
    """
    search, flat = _Search(landscape, weights, draws), draws.reshape(-1, draws.shape[-1])
    n_homes = 4 if landscape.can_write_off else 1
    homes = [search.climb(point) for point in search.some[:: N_DRAWS // n_homes]]
    rng = np.random.default_rng(seed)
    probes = [
        search.climb(homes[0], landscape.surface(favouring), ROUGH_STEPS)
        for favouring in (search.favourings(rng) if landscape.can_write_off else ())
    ]
    # Each parameter starts on both sides of its usual start, and with its sign turned.
    offsets = rng.normal(0, 2, (N_RANDOM // 2, len(landscape.start)))
    scattered = [*(landscape.start + np.r_[offsets, -offsets]), -search.centre]
    ends = [search.climb(point) for point in (*probes, *scattered)]
    peaks, n_homes = search.distinct(homes, ends)

    # Beside the modes, a point is worth keeping if it is far lower than the draws.
    lowest = search.surface(search.some)[0].min() - PROBE_DEPTH
    probes = [point for point in probes if -np.inf < search.height(point) < lowest]
    best = int(np.argmax([search.height(peak) for peak in peaks[:n_homes]]))
    below = np.array([search.height(point) for point in probes]) - search.height(peaks[best])
    points = landscape.to_draws(np.array([*peaks, *probes]))
    if len(peaks) == 1:
        return Survey(points, np.r_[0.0, below], np.arange(len(points)) == 0)

    modes = [search.mode_at(peak) for peak in peaks]
    log_masses = special.log_softmax([mode.log_mass for mode in modes])
    masses, is_reached = np.exp(log_masses), np.arange(len(points)) < n_homes
    for number in range(n_homes, len(peaks)):
        share = _share_along(flat - peaks[best], peaks[number] - peaks[best])
        is_reached[number] = share >= max(masses[number] / 4, MIN_MASS / 3)
    heaviest = [number for number in np.argsort(-masses) if masses[number] >= MIN_MASS]
    return Survey(
        points,
        np.r_[log_masses, log_masses[best] + below],
        is_reached,
        tuple(modes[number] for number in heaviest[:MAX_MODES]),
        float(masses[~is_reached[: len(peaks)] & (masses >= MIN_MASS)].sum()),
    )


class _Search:
    """Climbs in units of the draws' spread. Only the parameters marked `free` move."""

    def __init__(self, landscape: Landscape, weights: np.ndarray, draws: np.ndarray) -> None:
        self.landscape, self.weights, self.surface = landscape, weights, landscape.surface(weights)
        flat = draws.reshape(-1, draws.shape[-1])
        self.some = flat[np.linspace(0, len(flat) - 1, N_DRAWS).astype(int)]
        self.centre, self.scales = np.median(flat, axis=0), np.median(draws.std(axis=1), axis=0)
        self.scales[self.scales == 0] = 1.0
        self.free = np.ones(len(self.centre), dtype=bool)
        for _ in range(min(MAX_HELD, len(self.free) - 1)):
            far = np.abs(self.climb(self.some[0]) - draws[0].mean(axis=0)) / self.scales
            if (far := far * self.free).max() < RUNAWAY:
                break
            self.free[far.argmax()] = False

    def height(self, point: np.ndarray) -> float:
        return float(self.surface(point)[0])

    def climb(
        self, start: np.ndarray, surface: Surface | None = None, n_steps: int = FULL_STEPS
    ) -> np.ndarray:
        start = np.where(self.free, start, self.centre)
        return climb(surface or self.surface, start, self.scales * self.free, n_steps)

    def favourings(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield weights under which the peak may lie in another mode's basin."""
        weights, terms = self.weights, self.landscape.terms(self.some)
        usable, trained = np.isfinite(terms).all(axis=1), weights > 0
        # Held-out rows take part, since a mode that only they favour can hold their density.
        everyone = np.where(trained, weights, 1.0) * usable
        worst = np.argsort(np.where(usable, terms.mean(axis=1), np.inf))
        weightiest = np.argsort(-np.where(trained, terms.var(axis=1), -1))
        sizes = np.unique(np.geomspace(2, max(2, trained.sum() / 3), N_SIZES).astype(int))
        is_new = np.r_[True, np.diff(terms[worst, 0]) != 0]
        for rows in (*worst[is_new][:N_WORST, None], *(worst[:size] for size in sizes)):
            favouring = (1 - FAVOUR) * weights
            favouring[rows] += FAVOUR * weights.sum() / len(rows) * usable[rows]
            yield favouring
        for size in sizes:
            yield np.where(np.isin(np.arange(len(weights)), weightiest[:size]), 0.0, weights)
        for _ in range(N_RANDOM):
            chances = weights / weights.sum()
            counts = rng.multinomial(min(len(self.centre) + 1, int(trained.sum())), chances)
            yield (1 - FAVOUR) * weights + FAVOUR * weights.sum() * counts / counts.sum()
        if (everyone > weights).any():
            yield everyone

    def distinct(
        self, homes: list[np.ndarray], others: list[np.ndarray]
    ) -> tuple[list[np.ndarray], int]:
        """Give one peak of each mode, those of the draws first, and how many those are."""
        others = [point for point in others if self.height(point) > -np.inf]
        points = [
            *sorted(homes, key=self.height, reverse=True),
            *sorted(others, key=self.height, reverse=True),
        ]
        terms, kept = self.landscape.terms(np.array(points)).T, [0]

        def is_apart(one: int, other: int) -> bool:
            # Modes that only swap labels are one mode here.
            if np.allclose(terms[one], terms[other], rtol=0, atol=SAME_TERMS, equal_nan=True):
                return False
            heights = self.surface(np.linspace(points[one], points[other], 12))[0]
            return min(heights) < min(heights[0], heights[-1]) - 0.01

        for number in range(1, len(points)):
            if all(is_apart(number, other) for other in kept):
                kept.append(number)
        return [points[number] for number in kept], sum(number < len(homes) for number in kept)

    def mode_at(self, peak: np.ndarray) -> Mode:
        """Take the curvature from differences of the gradient, as in Laplace's method."""
        free, size = np.flatnonzero(self.free), 0.1
        curvature = np.eye(len(peak))
        for axis in free:
            step = size * self.scales * (np.arange(len(peak)) == axis)
            change = self.surface(peak - step)[1] - self.surface(peak + step)[1]
            curvature[axis, free] = (change * self.scales)[free] / (2 * size)
        strengths, directions = np.linalg.eigh((curvature + curvature.T) / 2)
        widths = np.maximum(np.abs(strengths), 1e-4) ** -0.5
        axes = self.scales[:, None] * directions * widths
        return Mode(peak, axes, self.height(peak) + np.log(widths).sum())


def _share_along(draws: np.ndarray, offset: np.ndarray) -> float:
    """Give the share of the draws that lie most of the way from those near 0 to an offset."""
    scales = draws.std(axis=0) + 1e-300
    draws, offset = draws / scales, offset / scales
    # The ridge keeps this defined where there are few draws for the parameters.
    ridge = np.eye(len(offset)) * min(1.0, (len(offset) / len(draws)) ** 2)
    direction = np.linalg.solve(np.cov(draws.T) + ridge, offset)
    along = draws @ direction / (offset @ direction)
    # In many dimensions, the draws of a mode need not be centred on its peak.
    return float(np.mean(along > 0.8 + np.median(along[along < 0.5])))
