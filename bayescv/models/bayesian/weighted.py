"""A Bayesian model whose likelihood terms are multiplied by sampling weights."""

import numpy as np

from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.wrapping import Wrapper
from bayescv.stats.patterns import row_patterns


class Weighted(Wrapper):
    """The weights are scaled to average 1, so that they add no information."""

    def __init__(self, model: BayesianModel, weights: np.ndarray) -> None:
        if model.has_dependent_rows:
            raise InputError("its rows depend on each other, so they cannot have sample_weight.")
        if not (model.can_refit and model.can_temper):
            raise InputError(
                "stored draws cannot take sample_weight. Pass the model, or a refit function with "
                "fractional=True."
            )
        super().__init__(model)
        self.fit_weights = model.weights_of(
            weights / np.average(weights, weights=model.response.trials)
        )
        self.patterns = row_patterns([model.patterns, weights], len(weights))

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Give none, since any draws that came with the model were made without the weights."""
        return None
