"""A model whose one primitive is sampling with a weight on each observation's likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from bayescv.data.response import Response
from bayescv.findings import Finding
from bayescv.running.runner import Setup
from bayescv.stats.draws import Draws, Need

# Evaluates some observations at every draw. Any thread may call it.
Evaluator = Callable[[np.ndarray, Need], Draws]

# Takes changes to a training set's trials, of shape (sets, observations). Gives, of shape
# (sets, draws) and up to a constant for each set, the log of the prior that the changed set
# would have had, over the prior that the draws were made with.
PriorShift = Callable[[sparse.csr_array], np.ndarray]


@dataclass(frozen=True)
class Chains:
    """Posterior draws, which only the model that made them can read, and their diagnosis."""

    draws: Any
    n_draws: int
    seed: int
    problem: str | None = None
    retried: bool = False
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        """Beside their model in a cache key, chains are settled by their seed."""
        return str(self.seed)


class BayesianModel(ABC):
    """The base of every model with posterior draws.

    Attributes
    ----------
    response : Response
    patterns : ndarray of shape (n,)
        Observations with one code have the same likelihood, prediction and fit weight.
    fit_weights : ndarray of shape (n,) or None
        The user's own weights. They multiply the terms in a fit, and never a held-out density.
    no_mean : str or None
        Why the model has no MSE, if that is known before any fit: one or two sentences.
    lag : int or None
        The nearest earlier row whose response a row's likelihood reads.
    """

    response: Response
    patterns: np.ndarray
    fit_weights: np.ndarray | None = None
    no_mean: str | None = None
    lag: int | None = None
    sampler: Mapping[str, Any] | None = None
    can_refit = True
    can_temper = True
    releases_gil = True
    has_power_tails = False
    findings: Sequence[Finding] = ()

    @abstractmethod
    def sample(self, weights: np.ndarray, seed: int, training: np.ndarray) -> Chains:
        """Sample the posterior in which each plain log-likelihood term has the given weight.

        `weights` already holds any `fit_weights`. Priors that are scaled on the data are scaled
        on `training`, the trials of each observation in the training set.
        """

    @abstractmethod
    def evaluator(self, chains: Chains) -> Evaluator:
        """Prepare to evaluate blocks of observations."""

    @abstractmethod
    def to_tree(self, chains: Chains) -> Any:
        """Give the draws as an ArviZ DataTree."""

    def weights_of(self, training: np.ndarray) -> np.ndarray:
        """Give the likelihood weights of a training set."""
        return training if self.fit_weights is None else training * self.fit_weights

    def prior_shift(self, chains: Chains, training: np.ndarray) -> PriorShift | None:
        """Say how the priors would change with the training set; None if they are fixed."""
        return None

    @property
    def compilation(self) -> Setup | None:
        """The compilation that the first fit would wait for, if there is one."""
        return None

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Give the draws that came with the model, if they are of this training set."""
        return None

    def count_parameters(self, chains: Chains) -> int | None:
        """Give the number of free parameters, if it is known."""
        return chains.draws.shape[-1] if isinstance(chains.draws, np.ndarray) else None

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Mark the observations of units that alone inform some parameter."""
        return np.zeros(len(units), dtype=bool)
