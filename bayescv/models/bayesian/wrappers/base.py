"""The base of models that show another model in other terms."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.dependent import Conditioner
from bayescv.models.bayesian.exploring.landscape import Landscape
from bayescv.models.bayesian.model import BayesianModel, PriorShift, PriorTerms
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.means import Means, Setting
from bayescv.models.protocol import Fit
from bayescv.running.runner import Setup


class Wrapper(BayesianModel):
    """Starts with the traits of `model`, and leaves everything to it until a subclass steps in."""

    def __init__(self, model: BayesianModel) -> None:
        self.model, self.traits = model, model.traits
        self.response, self.patterns = model.response, model.patterns
        self.fit_weights = model.fit_weights

    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Fit the model."""
        return self.model.sample(weighting, seed)

    def evaluator(self, chains: Chains) -> Evaluator:
        """Ask the model."""
        return self.model.evaluator(chains)

    def evaluator_at(self, chains: Chains, X: Any) -> tuple[Evaluator, np.ndarray]:
        """Ask the model."""
        return self.model.evaluator_at(chains, X)

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Ask the model."""
        return self.model.stored_chains(training)

    def prior_shift(self, chains: Chains, training: np.ndarray) -> PriorShift | None:
        """Ask the model."""
        return self.model.prior_shift(chains, training)

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Ask the model."""
        return self.model.has_own_parameter(units)

    def features(self, data: Dataset) -> np.ndarray:
        """Ask the model."""
        return self.model.features(data)

    def unseen_levels(self, data: Dataset, units: np.ndarray) -> np.ndarray:
        """Ask the model."""
        return self.model.unseen_levels(data, units)

    @property
    def prior_terms(self) -> PriorTerms | None:
        """The model's."""
        return self.model.prior_terms

    @property
    def landscape(self) -> Callable[[np.ndarray], Landscape] | None:
        """The model's."""
        return self.model.landscape

    @property
    def conditioner(self) -> Callable[[Chains], Conditioner] | None:
        """The model's, in this one's terms."""
        inner = self.model.conditioner
        return inner and (lambda chains: self._in_own_terms(inner(chains)))

    def _in_own_terms(self, condition: Conditioner) -> Conditioner:
        return condition

    @property
    def compilation(self) -> Setup | None:
        """The model's compilation."""
        return self.model.compilation

    def count_parameters(self, chains: Chains) -> int | None:
        """Ask the model."""
        return self.model.count_parameters(chains)

    def column(self, name: Hashable, data: Dataset) -> pd.Series | None:
        """Ask the model."""
        return self.model.column(name, data)

    def check_column(self, name: Hashable, data: Dataset) -> None:
        """Ask the model."""
        self.model.check_column(name, data)

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Ask the model."""
        return self.model.means(fit, data, setting)

    def to_tree(self, chains: Chains) -> Any:
        """Give the fit in the model's own terms."""
        return self.model.to_tree(chains)


def unwrapped(model: BayesianModel) -> Any:
    """Give the adapter inside any wrappers."""
    return unwrapped(model.model) if isinstance(model, Wrapper) else model
