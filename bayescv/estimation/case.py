"""What a repair is given: one fit's draws, and the units that were estimated from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayescv.estimation.flagging.far_modes import mode_changers
from bayescv.estimation.flagging.support import sole_objectors
from bayescv.estimation.study import Request, Study
from bayescv.estimation.units import Units
from bayescv.models.bayesian.exploring.moving import Move, Mover
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.protocol import Diagnostics, Fit, Model
from bayescv.running.budget import spare_fits
from bayescv.running.declining import declining
from bayescv.schemes.base import Plan
from bayescv.stats.pointwise import Pointwise


@dataclass(frozen=True)
class StandIn:
    """Says that one fit stands in for the units' own, and holds what it takes to make those.

    Unit ``u`` is ``plan.hold_outs[numbers[u]]``. Where training sets grow, `change` has the
    trials that the units train on less those that the fit did. `movers` have the draws of the last
    sampler run, and are tried in turn.
    """

    label: str
    model: Model
    plan: Plan
    numbers: np.ndarray
    study: Study
    movers: list[Mover]
    change: np.ndarray = field(default_factory=lambda: np.empty(0))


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
    move : Move or None
        How the posterior of the units' own training set was reached, if further moves may follow.
    """

    posterior: Posterior
    units: Units
    groups: np.ndarray | None
    joint: bool
    request: Request
    stand_in: StandIn | None = None
    including: np.ndarray | None = None
    move: Move | None = None

    @property
    def removes(self) -> bool:
        """Whether the posterior was fitted to the units, and each is taken out of it."""
        return self.stand_in is not None and self.stand_in.plan.design.leaves_one_out

    @cached_property
    def changes_mode(self) -> np.ndarray:
        """Which units' scores turn on a mode where no draw has been."""
        change = np.empty(0) if self.stand_in is None else self.stand_in.change
        with declining():
            return mode_changers(self.posterior, self.units, self.removes, change)
        return np.zeros(len(self.units), dtype=bool)

    @cached_property
    def out_of_reach(self) -> np.ndarray:
        """Those units, and the ones that alone rule out some values of the parameters."""
        if self.removes and self.posterior.model.prior_terms is not None:
            with declining():
                return self.changes_mode | sole_objectors(self.posterior, self.units)
        return self.changes_mode

    @property
    def can_mix(self) -> bool:
        """Whether the model and the policy allow units to share a refit."""
        chains = self.posterior.chains
        # A mixture's chains would not cross between modes that a plain run could not.
        is_split = chains.retried and len(chains.modes) > 1
        return (
            self.posterior.model.traits.can_mix
            and self.request.policy.refit != "each"
            and not is_split
        )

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
    cannot_share : ndarray of shape (all units,)
        Marks the units that a shared refit would get wrong.
    """

    units: np.ndarray
    suspects: np.ndarray
    refits_left: int
    cannot_share: np.ndarray


@dataclass(frozen=True)
class Improvement:
    """For each unit that a repair settled, the values of ``units.held_out(unit)``.

    `diagnostics` covers all its fits, useful or not. `fit` and `carried` are as in `Estimate`. The
    units in `rough` stay in doubt, but their values there are better than those they had.
    """

    values: dict[int, Pointwise] = field(default_factory=dict)
    diagnostics: Diagnostics = Diagnostics()
    fit: Fit | None = None
    carried: Posterior | None = None
    rough: dict[int, Pointwise] = field(default_factory=dict)


Repair = Callable[[Case, Pointwise, Doubt], Improvement]
