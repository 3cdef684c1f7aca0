"""What is known of a model before any fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bayescv.findings import Finding


@dataclass(frozen=True)
class Traits:
    """A model that holds another starts from that one's traits, and changes them with `replace`.

    Attributes
    ----------
    sampler : dict or None
        The settings of the MCMC sampler inside, if there is one.
    findings : tuple of Finding
        What was noticed on reading the model.
    no_mean : str or None
        Why it has no MSE: one or two sentences.
    lag : int or None
        The nearest earlier row whose response a row's likelihood reads.
    n_initial : int or None
        For a recursion, which can only look forward, the rows before its first step.
    ignores_labels : bool
        Whether it is sure to do the same with a frame of numbers as with an array of them.
    can_refit : bool
        False if its one fit to all rows came ready made.
    can_bridge : bool
        Whether a fit with a further row differs from one without by that row's likelihood alone.
    can_temper : bool
        Whether its sampler takes weights between 0 and 1.
    can_mix : bool
        Whether its sampler takes a mixture of several sets of weights.
    can_move : bool
        Whether draws that are moved and weighted may stand in for its sampler.
    releases_gil : bool
        Whether its sampler can run in threads.
    has_power_tails : bool
        Whether its likelihood has tails like a Student t's.
    has_heavy_priors : bool
        Whether some vector of parameters has a prior that may not be log-concave.
    """

    sampler: Mapping[str, Any] | None = None
    findings: tuple[Finding, ...] = ()
    no_mean: str | None = None
    lag: int | None = None
    n_initial: int | None = None
    ignores_labels: bool = False
    can_refit: bool = True
    can_bridge: bool = True
    can_temper: bool = True
    can_mix: bool = False
    can_move: bool = False
    releases_gil: bool = True
    has_power_tails: bool = False
    has_heavy_priors: bool = False

    @property
    def reads_past(self) -> bool:
        """Whether a row's likelihood reads the responses of earlier rows."""
        return self.lag is not None or self.n_initial is not None
