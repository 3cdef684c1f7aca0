"""The mean response of each observation in each posterior draw, from which effects are made."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayescv.errors import InputError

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
    is_rate : bool
        Whether the mean is a probability.
    event : str or None
        The class whose probability it is, if that has a name.
    offsets : tuple of int
        The places in `inputs` of those that scale or shift the mean by a known amount.
    """

    mean: OfRows
    inputs: Sequence[np.ndarray]
    weights: np.ndarray
    sigma: OfRows | None = None
    is_rate: bool = False
    event: str | None = None
    offsets: tuple[int, ...] = ()

    def take(self, chosen: np.ndarray) -> Self:
        """Keep some observations, numbered afresh."""
        mean, sigma = self.mean, self.sigma
        return replace(
            self,
            mean=lambda rows: mean(chosen[rows]),
            sigma=None if sigma is None else lambda rows: sigma(chosen[rows]),
            inputs=[values[chosen] for values in self.inputs],
            weights=self.weights[chosen],
        )

    def transformed(self, normal_mean: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Self:
        """Give the means of a function of the response, from its mean under any normal."""
        mean, sigma = self.mean, self.sigma
        if sigma is None:
            raise InputError(NO_FORMULA)
        return replace(self, mean=lambda rows: normal_mean(mean(rows), sigma(rows)), sigma=None)
