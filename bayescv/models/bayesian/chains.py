"""What one sampler run is asked for, and what it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayescv.models.protocol import Diagnostics


@dataclass(frozen=True)
class Mixture:
    """Posteriors whose weights differ by `changes`, of shape (components, observations).

    The log of component c's density, before normalising, has ``offsets[c]`` added.
    """

    changes: sparse.csr_array
    offsets: np.ndarray


@dataclass(frozen=True)
class Mode:
    """A peak of a posterior, and axes along which it is about standard normal.

    They are in the sampler's own coordinates. `log_mass` lacks a constant that all modes share.
    """

    peak: np.ndarray
    axes: np.ndarray
    log_mass: float


@dataclass(frozen=True)
class Survey:
    """What a search for other modes found.

    Attributes
    ----------
    points : ndarray of shape (points, parameters)
        The peaks, and other points far from the draws, in the same terms as the draws.
    log_masses : ndarray of shape (points,)
        Roughly, the share of the posterior around each.
    is_reached : ndarray of shape (points,)
        Whether the draws stand for that share.
    modes : tuple of Mode
        If there are several modes, those that have some mass, the heaviest first.
    missed : float
        The share of the mass in those of them that are not reached.
    """

    points: np.ndarray
    log_masses: np.ndarray
    is_reached: np.ndarray
    modes: tuple[Mode, ...] = ()
    missed: float = 0.0

    @property
    def has_one_mode(self) -> bool:
        """Whether the mode that the draws are in has all the mass that counts."""
        return len(self.modes) < 2 and not self.missed


@dataclass(frozen=True)
class Weighting:
    """What to sample.

    Attributes
    ----------
    weights : ndarray of shape (n,)
        The factor on each plain log-likelihood term, with any fit weights already in it.
    training : ndarray of shape (n,)
        The trials of each observation in the training set, on which any priors are scaled.
    mixture : Mixture or None
    careful : bool
        Whether to take smaller steps, and twice as many.
    modes : tuple of Mode
        Where to start chains, if an earlier run found several modes.
    needs_nuts : bool
        Whether a Laplace proposal must not stand in for the sampler.
    """

    weights: np.ndarray
    training: np.ndarray
    mixture: Mixture | None = None
    careful: bool = False
    modes: tuple[Mode, ...] = ()
    needs_nuts: bool = False

    @property
    def n_runs(self) -> int:
        """The sampler runs that it takes: one in each mode, unless it is a mixture."""
        return len(self.modes) if self.modes and self.mixture is None else 1

    def without(self, constants: np.ndarray) -> "Weighting":
        """Ask the same of a sampler whose log-likelihood terms lack these constants."""
        if self.mixture is None:
            return self
        offsets = self.mixture.offsets + self.mixture.changes @ constants
        return replace(self, mixture=replace(self.mixture, offsets=offsets))


@dataclass(frozen=True)
class Chains:
    """Posterior draws, which only the model that made them can read, and their diagnosis.

    `n_runs` counts the sampler runs behind them, retries too. It is 0 if they came ready made.
    There is a `survey` if the likelihood allows several modes, or if no chain made the draws.
    """

    draws: Any
    n_draws: int
    seed: int
    problem: str | None = None
    n_runs: int = 1
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    survey: Survey | None = None
    by_laplace: bool = False

    @property
    def modes(self) -> tuple[Mode, ...]:
        """Where further chains should start, if not in the usual place."""
        return () if self.survey is None else self.survey.modes

    @property
    def retried(self) -> bool:
        """Whether a first run sampled poorly."""
        return self.n_runs > 1

    @property
    def diagnostics(self) -> Diagnostics:
        """The news of these draws."""
        problems = (self.problem,) if self.problem else ()
        return Diagnostics(
            n_fits=self.n_runs,
            problems=problems,
            n_retried=int(self.retried),
            n_laplace=int(self.by_laplace),
            n_draws=self.n_draws,
        )
