"""What a model says about some rows in each posterior draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, auto

import numpy as np


class Need(Flag):
    """What is asked of a model. It gives those that it has, and may give more."""

    MEAN = auto()
    DENSITY = auto()
    PIT = auto()
    INTERVALS = auto()
    # The whole predictive distribution, for the CRPS.
    REPLICATES = auto()
    # A classifier's own choice of class, which need not be its most probable one.
    DECISION = auto()
    MARGIN = auto()
    SIGMA = auto()


@dataclass(frozen=True)
class Draws:
    """Arrays with the rows first and the draws last; None where the model has none.

    Attributes
    ----------
    log_lik : ndarray of shape (rows, draws)
    mean : ndarray of shape (rows, outputs, draws)
        The mean response, or class probabilities.
    simulated : bool
        Whether `mean` holds replicates, for want of a formula.
    cdf, cdf_below : ndarray of shape (rows, thinned draws)
        The chances of a response up to, and under, the one seen.
    sample : ndarray of shape (rows, thinned draws)
        Replicates of a response that is one number, for its intervals.
    replicates : ndarray of shape (rows, outputs, draws)
    sigma : ndarray of shape (rows, outputs, draws)
        The standard deviation, if the likelihood is normal.
    """

    log_lik: np.ndarray
    mean: np.ndarray | None = None
    simulated: bool = False
    cdf: np.ndarray | None = None
    cdf_below: np.ndarray | None = None
    replicates: np.ndarray | None = None
    sigma: np.ndarray | None = None
    sample: np.ndarray | None = None

    @staticmethod
    def joined(parts: "Sequence[Draws]") -> "Draws":
        """Put the rows of parts that have the same fields end to end."""
        names = [name for name, one in vars(parts[0]).items() if isinstance(one, np.ndarray)]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Draws(**arrays, simulated=parts[0].simulated)

    def take(self, rows: np.ndarray | list[int]) -> "Draws":
        """Give the draws of some of the rows."""
        arrays = {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return Draws(**{name: one[rows] for name, one in arrays.items()}, simulated=self.simulated)
