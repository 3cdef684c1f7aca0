"""The mean response of each observation in each posterior draw, from which effects are made."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from bayescv.errors import InputError
from bayescv.stats.distributions.warping import Warp

# Takes some observations, and gives an array of shape (observations, draws).
OfRows = Callable[[np.ndarray], np.ndarray]

NO_DRAWS = (
    "it has no posterior draws of its mean, so an effect would have no uncertainty. Use "
    "BayesianGLM, BayesianLinear, Rebuild, or a Bambi or PyMC model."
)
NO_FORMULA = (
    "its mean response has no formula, and simulating it would widen the intervals. Use a "
    "likelihood that has one, on the scale of y, such as a gamma or a lognormal."
)


@dataclass(frozen=True)
class Setting:
    """Gives every row the value that the observation `like` has in a column."""

    column: Hashable
    like: int


@dataclass(frozen=True)
class LinearMean:
    """A mean that is linear in the features, so that an average of rows is that of one row."""

    features: np.ndarray
    at: Callable[[np.ndarray], np.ndarray]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Give the means of some observations in each draw."""
        return self.at(self.features[rows])

    def averages(self, shares: sparse.csc_array) -> np.ndarray:
        """Give an average in each draw, for each row of shares over all observations."""
        return self.at(shares @ self.features)


@dataclass(frozen=True)
class Means:
    """A fit's mean responses, which are computed when they are asked for.

    Attributes
    ----------
    mean : callable
        For a binomial count, it gives the rate for each trial.
    inputs : sequence of ndarray
        All the data that the means read, with the observations first.
    weights : ndarray of shape (n,)
        The trials or replicates in each observation, beyond those that the data set counts.
    sigma : callable or None
        Gives the standard deviation, if the likelihood is normal.
    log_lik : callable or None
        Gives the log-likelihood of the responses, if no column has been set.
    is_rate : bool
        Whether the mean is a probability.
    event : str or None
        The class whose probability it is, if that has a name.
    offsets : tuple of int
        The places in `inputs` of those that scale or shift the mean by a known amount.
    lookups : tuple of int
        The places of those that pick out a parameter for each row.
    trials : ndarray of shape (n,) or None
        Where a response counts successes and the mean is a rate, what it is a count out of.
    replicates : ndarray of shape (n,) or None
        The model's own factors on the terms of `log_lik`.
    """

    mean: OfRows
    inputs: Sequence[np.ndarray]
    weights: np.ndarray
    sigma: OfRows | None = None
    is_rate: bool = False
    event: str | None = None
    offsets: tuple[int, ...] = ()
    lookups: tuple[int, ...] = ()
    log_lik: OfRows | None = None
    trials: np.ndarray | None = None
    replicates: np.ndarray | None = None

    def take(self, chosen: np.ndarray) -> Self:
        """Keep some observations, numbered afresh."""

        def renumbered(function: OfRows) -> OfRows:
            return lambda rows: function(chosen[rows])

        return replace(
            self,
            mean=renumbered(self.mean),
            sigma=self.sigma and renumbered(self.sigma),
            log_lik=self.log_lik and renumbered(self.log_lik),
            inputs=[values[chosen] for values in self.inputs],
            weights=self.weights[chosen],
            trials=None if self.trials is None else self.trials[chosen],
            replicates=None if self.replicates is None else self.replicates[chosen],
        )

    def transformed(self, warp: Warp) -> Self:
        """Give the means of y, from those of the transform of it that the model observes."""
        mean, sigma = self.mean, self.sigma
        if sigma is None and not warp.is_affine:
            raise InputError(NO_FORMULA)

        def of_y(rows: np.ndarray) -> np.ndarray:
            return warp.mean(mean(rows), None if sigma is None else sigma(rows))

        return replace(self, mean=of_y, sigma=None)
