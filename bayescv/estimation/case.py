"""What a repair is given: one fit's draws, and the units that were estimated from them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bayescv.estimation.study import Request, Study
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.protocol import Diagnostics, Fit, Model
from bayescv.running.budget import spare_fits
from bayescv.schemes.base import Plan
from bayescv.stats.patterns import distinct_rows
from bayescv.stats.pointwise import Pointwise


class Units:
    """Divides some observations into units, numbered from 0.

    Parameters
    ----------
    codes : ndarray
        Equal for the members of a unit.
    trials : ndarray
    whole : bool
        Whether a unit's members are held out together. If not, they are identical, and one trial
        stands for them all.
    """

    def __init__(self, codes: np.ndarray, trials: np.ndarray, whole: bool) -> None:
        self.trials, self.whole = trials, whole
        self.first, self.unit_of = distinct_rows(codes)
        self._order = np.argsort(self.unit_of, kind="stable")
        self._bounds = np.r_[0, np.cumsum(np.bincount(self.unit_of))]

    def __len__(self) -> int:
        return len(self.first)

    def members(self, unit: int) -> np.ndarray:
        """Give the places of a unit's observations."""
        return self._order[self._bounds[unit] : self._bounds[unit + 1]]

    def held_out(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the places, and the trials of each, that are held out to score a unit."""
        members = self.members(unit)
        return (members, self.trials[members]) if self.whole else (members[:1], np.ones(1))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum pointwise values over each unit's trials."""
        weighted = (values.T * self.trials).T
        return np.add.reduceat(weighted[self._order], self._bounds[:-1], axis=0)

    def of_held_out(self, values: np.ndarray) -> np.ndarray:
        """Sum pointwise values over what is held out of each unit."""
        if self.whole:
            return self.totals(values)
        return values if len(self) == len(values) else values[self.first]


@dataclass(frozen=True)
class StandIn:
    """Says that one fit stands in for the units' own, and holds what it takes to make those.

    Unit ``u`` is ``plan.hold_outs[numbers[u]]``. Where training sets grow, `gained` lists the
    observations that the units train on and the fit did not.
    """

    label: str
    model: Model
    plan: Plan
    numbers: np.ndarray
    study: Study
    gained: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))


@dataclass(frozen=True)
class Case:
    """Units whose estimates came from one posterior.

    Attributes
    ----------
    posterior : Posterior
        Its `rows` are the observations that `units` divides.
    units : Units
    groups : ndarray or None
        The group of each of those observations.
    joint : bool
        Whether a unit's observations have one density together.
    request : Request
    stand_in : StandIn or None
        None if the posterior is that of the units' own training set.
    including : ndarray of shape (draws,) or None
        For a single unit, its log-likelihood in a fit that also had it, if one is at hand.
    """

    posterior: Posterior
    units: Units
    groups: np.ndarray | None
    joint: bool
    request: Request
    stand_in: StandIn | None = None
    including: np.ndarray | None = None

    @property
    def removes(self) -> bool:
        """Whether the posterior was fitted to the units, and each is taken out of it."""
        return self.stand_in is not None and self.stand_in.plan.design.leaves_one_out

    @property
    def can_mix(self) -> bool:
        """Whether the model and the policy allow units to share a refit."""
        return self.posterior.model.can_mix and self.request.policy.refit != "each"

    def fits_for(self, n_units: int) -> int:
        """Guess how many fits it takes to repair so many units."""
        if self.can_mix:
            return int(min(n_units, 3 + n_units // 10))
        return int(1.5 * n_units)

    def expect_fits(self, n_fits: int) -> None:
        """Give notice of fits that nobody could foresee."""
        if self.stand_in is not None:
            cheaper = "max_fits= sets a cap, and marks what is left undone."
            n_fits = int(min(n_fits, spare_fits()))
            self.stand_in.study.runner.pace.expect(self.stand_in.label, n_fits, cheaper)


@dataclass(frozen=True)
class Doubt:
    """What a repair is asked to settle.

    Attributes
    ----------
    units : ndarray
        The units in doubt, worst first.
    suspects : ndarray
        Further units that an audit may turn to. A repair takes these too if they cost it little.
    refits_left : int
        How many units may still get a refit. `running.budget` says how many fits may be made.
    """

    units: np.ndarray
    suspects: np.ndarray
    refits_left: int


@dataclass(frozen=True)
class Improvement:
    """For each unit that a repair settled, the values of ``units.held_out(unit)``.

    `diagnostics` covers all its fits, useful or not. `fit` is as in `Estimate`.
    """

    values: dict[int, Pointwise] = field(default_factory=dict)
    diagnostics: Diagnostics = Diagnostics()
    fit: Fit | None = None


Repair = Callable[[Case, Pointwise, Doubt], Improvement]
