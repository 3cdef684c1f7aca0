"""Reach another posterior of a model without its sampler, by moving and weighting a fit's draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayescv.models.bayesian.chains import Chains, Survey, Weighting
from bayescv.models.bayesian.exploring.landscape import Landscape
from bayescv.models.bayesian.exploring.modes import survey
from bayescv.running.seeds import derive_seed
from bayescv.stats.heldout import log_mean_exp, scaled_exp
from bayescv.stats.mcmc.montecarlo import log_mean_influence
from bayescv.stats.mcmc.transport import Affine, Cloud, count_probes, efficiency, resampled

if TYPE_CHECKING:
    from bayescv.models.bayesian.model import BayesianModel

# The share of their worth that moved draws must keep. Past this variance of the log weights on the
# probes they will not, so the other draws are spared.
MIN_EFFICIENCY, MAX_VARIANCE = 0.3, 2.0
# A move is far if it stretches or shrinks by this factor, or if its log weights spread this much.
FAR_STRETCH, FAR_SPREAD = 1.6, 0.5
# The density must be positive this many times as far out as some draws.
N_WALL_PROBES, WALL_REACH = 64, 3.0


@dataclass(frozen=True, eq=False)
class Move:
    """A fit's draws, carried to the posterior of some weighting.

    Attributes
    ----------
    mover : Mover
    weighting : Weighting
    landscape : Landscape
    affine : Affine
        From the mover's cloud to the coordinates of the landscape.
    log_ratios : ndarray of shape (draws,)
    distance : float
        Over 1 for a move that goes far.
    survey : Survey or None
    """

    mover: "Mover"
    weighting: Weighting
    landscape: Landscape
    affine: Affine
    log_ratios: np.ndarray
    distance: float
    survey: Survey | None = None

    @property
    def is_far(self) -> bool:
        """Whether it needs a sampler run to confirm it."""
        return self.distance > 1

    def surface(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the posterior's log density. It copies the data, so it is not kept."""
        return self.landscape.surface(self.weighting.weights)(points)

    @cached_property
    def points(self) -> np.ndarray:
        """Draws of equal weight in the sampler's coordinates, laid out as the chains were."""
        picked = resampled(self.log_ratios, self.mover.chains.n_draws)
        layout = self.mover.chains.draws.shape[:2]
        return self.affine(self.mover.cloud.points[picked]).reshape(*layout, -1)

    @property
    def chains(self) -> Chains:
        """The same as the model's draws."""
        draws, n_draws = self.landscape.to_draws(self.points), self.mover.chains.n_draws
        return Chains(draws, n_draws, self._seed, n_runs=0, survey=self.survey)

    @property
    def log_constant(self) -> tuple[float, np.ndarray]:
        """The log of its normalising constant over the fit's, and the influence of that."""
        influence = log_mean_influence(scaled_exp(self.log_ratios)[0])
        return float(log_mean_exp(self.log_ratios)), influence

    @property
    def _seed(self) -> int:
        return derive_seed(self.mover.chains.seed, self.weighting.weights)

    def surveyed(self) -> Self | None:
        """Climb from dispersed starts, and give None if that finds a second mode with some mass."""
        found = survey(self.landscape, self.weighting.weights, self.points, self._seed)
        return replace(self, survey=found) if found.has_one_mode else None


class Mover:
    """Moves the draws of one sound fit, whose training set had the trials `training`.

    With `as_normal`, normal draws of the same centre and spread take their place. Those serve
    better where the other posterior has many more rows, and so less skew than the fit.
    """

    def __init__(
        self, model: "BayesianModel", chains: Chains, training: np.ndarray, as_normal: bool = False
    ) -> None:
        self.model, self.chains, self.training, self.as_normal = model, chains, training, as_normal

    @cached_property
    def home(self) -> Move | None:
        """The move that leaves the draws where they are; None if they must not be moved."""
        model, chains = self.model, self.chains
        if not model.traits.can_move or model.landscape is None or chains.problem:
            return None
        if len(chains.modes) > 1 or chains.n_draws < 3 * count_probes(chains.draws.shape[-1]):
            return None
        landscape, weighting = model.landscape(self.training), self.weighting_of(self.training)
        surface = landscape.surface(weighting.weights)
        draws = landscape.from_draws(chains.draws.reshape(chains.n_draws, -1))
        # No map carries draws past a bound that the data set, which another training set may lift.
        some, centre = draws[:: max(1, len(draws) // N_WALL_PROBES)], draws.mean(axis=0)
        if not np.isfinite(surface(centre + WALL_REACH * (some - centre))[0]).all():
            return None
        self.cloud, back = Cloud.of_draws(draws, surface)
        log_ratios = np.zeros(len(self.cloud.points))
        if self.as_normal:
            self.cloud = Cloud.standard_normal(len(draws), len(back.centre), chains.seed)
            log_ratios = self.cloud.log_ratios(surface, back)
        return Move(self, weighting, landscape, back, log_ratios, 0.0, chains.survey)

    def weighting_of(self, training: np.ndarray) -> Weighting:
        """Say what a plain fit to a training set samples."""
        return Weighting(self.model.weights_of(training), training)

    @np.errstate(all="ignore")
    def to(self, weighting: Weighting) -> Move | None:
        """Give the move to another posterior, if its weights pass their checks."""
        if (home := self.home) is None or self._frees_a_heavy_tail(weighting.training):
            return None
        has_same_priors = self._has_fixed_priors or np.array_equal(
            weighting.training, self.training
        )
        if has_same_priors and np.array_equal(weighting.weights, home.weighting.weights):
            return home
        assert self.model.landscape is not None
        landscape, size = self.model.landscape(weighting.training), len(home.affine.centre)
        corners = home.affine(np.r_[np.zeros((1, size)), np.eye(size)])
        corners = landscape.from_draws(home.landscape.to_draws(corners))
        frame = Affine(corners[0], corners[1:] - corners[0])
        surface = landscape.surface(weighting.weights)
        if (found := self.cloud.map_onto(surface, frame)) is None or found[1] > MAX_VARIANCE:
            return None
        log_ratios = self.cloud.log_ratios(surface, affine := found[0])
        if efficiency(log_ratios) < MIN_EFFICIENCY:
            return None
        distance = max(_distance(frame, affine), log_ratios.std() / FAR_SPREAD)
        return Move(self, weighting, landscape, affine, log_ratios, distance)

    @cached_property
    def _has_fixed_priors(self) -> bool:
        return self.model.prior_shift(self.chains, self.training) is None

    def _frees_a_heavy_tail(self, training: np.ndarray) -> bool:
        """Tell whether a parameter loses all its rows, under a prior that no map would reach."""
        is_dropped = (training == 0) & (self.training > 0)
        if not (self.model.traits.has_heavy_priors and is_dropped.any()):
            return False
        units = np.where(is_dropped, 0, np.where(training > 0, 1, -1))
        return bool(self.model.has_own_parameter(units)[is_dropped].any())


def _distance(before: Affine, after: Affine) -> float:
    """Give 1 if the centre goes as far out as the outer draws lie, or the stretch is large."""
    inverse, size = np.linalg.inv(before.axes), len(before.centre)
    shift = np.linalg.norm((after.centre - before.centre) @ inverse)
    stretch = np.abs(np.log(np.linalg.svdvals(after.axes @ inverse))).max()
    return max(shift / np.sqrt(size + 2 * np.sqrt(2 * size)), stretch / np.log(FAR_STRETCH))
