"""What a scheme may ask of a model.

A `BayesianModel` is fitted with a weight on each observation's likelihood and gives draws.
A `Learner` is fitted on some rows and predicts others.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset, Fold
from bayescv.models.bayesian.model import BayesianModel, Chains
from bayescv.stats.heldout import Columns


@dataclass
class Scored:
    """The pointwise values of some held-out observations, and news of the fits behind them."""

    columns: Columns
    problems: list[str] = field(default_factory=list)
    n_retried: int = 0
    choice: str | None = None

    def note(self, fit: Chains) -> Chains:
        """Record a fit's diagnosis."""
        self.problems += [fit.problem] if fit.problem else []
        self.n_retried += fit.retried
        return fit

    def absorb(self, other: "Scored") -> None:
        """Take over the diagnoses of another's fits."""
        self.problems += other.problems
        self.n_retried += other.n_retried


@dataclass(frozen=True)
class Sampled:
    """A learner's answer in the form of draws, for the scheme to score and repair."""

    model: BayesianModel
    fit: Chains
    weights: np.ndarray
    rows: np.ndarray
    news: Scored


class Learner(ABC):
    """A model that is fitted afresh on each training set."""

    is_classifier: bool
    # Learners with one bundle share work, and are passed to `predict_together` at once.
    bundle: Hashable = None
    # The settings of the MCMC sampler inside, if there is one.
    sampler: Mapping[str, Any] | None = None

    @property
    @abstractmethod
    def has_density(self) -> bool:
        """Whether the learner gives a predictive distribution."""

    @classmethod
    @abstractmethod
    def predict_together(
        cls, models: dict[str, Any], where: str, data: Dataset, fold: Fold, wanted: frozenset[str]
    ) -> dict[str, Scored | Sampled]:
        """Fit each model on the fold's training rows and predict its test rows.

        `wanted` may hold ``log_lik``, ``cdf``, ``crps``, ``error_rate`` and ``joint``.
        """

    @abstractmethod
    def fit_all(self, data: Dataset) -> Any:
        """Give the fit to all rows in use, in the form that the user knows."""

    @abstractmethod
    def check(self, data: Dataset, fold: Fold) -> None:
        """Raise `InputError` if the model cannot be fitted on this fold."""

    def cost(self, data: Dataset) -> int:
        """Give the number of fits behind one training set."""
        return 1

    def closed_form_loo(
        self, data: Dataset, wanted: frozenset[str]
    ) -> tuple[Columns, np.ndarray] | None:
        """Give exact leave-one-out values for `data.rows`, and where they are accurate."""
        return None

    def closed_form_waic(self, data: Dataset) -> Columns | None:
        """Give exact WAIC values for `data.rows`."""
        return None

    def as_bayesian(self, data: Dataset) -> BayesianModel | None:
        """Give a Bayesian model that sees all that this learner does with y, if there is one."""
        return None

    def training_prediction(self, fitted: Any, data: Dataset) -> np.ndarray | None:
        """Predict `data.rows` from what `fit_all` gave."""
        return None


Model = BayesianModel | Learner
