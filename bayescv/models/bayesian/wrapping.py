"""The base of models that show another model in other terms."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.model import BayesianModel, PriorShift
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.means import Means, Setting
from bayescv.models.protocol import Fit
from bayescv.running.runner import Setup

TRAITS = (
    *("response", "patterns", "fit_weights", "lag", "n_initial", "has_dependent_rows"),
    *("sampler", "findings", "no_mean", "has_power_tails", "releases_gil"),
    *("can_refit", "can_bridge", "can_temper", "can_mix", "shows_prior", "has_heavy_priors"),
)


class Wrapper(BayesianModel):
    """Starts with the traits of `model`, and leaves everything to it until a subclass steps in."""

    def __init__(self, model: BayesianModel) -> None:
        self.model = model
        for name in TRAITS:
            setattr(self, name, getattr(model, name))

    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Fit the model."""
        return self.model.sample(weighting, seed)

    def evaluator(self, chains: Chains) -> Evaluator:
        """Ask the model."""
        return self.model.evaluator(chains)

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Ask the model."""
        return self.model.stored_chains(training)

    def prior_shift(self, chains: Chains, training: np.ndarray) -> PriorShift | None:
        """Ask the model."""
        return self.model.prior_shift(chains, training)

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Ask the model."""
        return self.model.has_own_parameter(units)

    def unseen_levels(self, data: Dataset, units: np.ndarray) -> np.ndarray:
        """Ask the model."""
        return self.model.unseen_levels(data, units)

    def prior_terms(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ask the model."""
        return self.model.prior_terms(draws)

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
