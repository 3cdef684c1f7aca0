"""A Bayesian model whose likelihood terms are multiplied by sampling weights."""

import numpy as np

from bayescv.data.weights import outside_test, scaled_weights
from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.wrappers.base import Wrapper
from bayescv.models.bayesian.wrappers.rearranged import Rearranged
from bayescv.stats.patterns import row_patterns


class Weighted(Wrapper):
    """The weights are those of a data set: above 0, and scaled."""

    takes_weights = True

    def __init__(self, model: BayesianModel, weights: np.ndarray) -> None:
        _check_takes(model, model.traits.can_temper)
        super().__init__(model)
        self.fit_weights = model.weights_of(weights)
        self.patterns = row_patterns([model.patterns, weights], len(weights))

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Give none, since any draws that came with the model were made without the weights."""
        return None


def with_sample_weight(
    model: BayesianModel, of_rows: np.ndarray, test: np.ndarray | None
) -> BayesianModel:
    """Take the weights of the table's rows, and leave out the rows that have none."""
    weights = of_rows[model.response.positions]
    if not weights.all():
        _check_takes(model, True)
        kept = np.flatnonzero(weights)
        model, weights = Rearranged(model, kept, np.zeros(len(weights))), weights[kept]
    trials = 1 if model.response.trials is None else model.response.trials
    scaled = scaled_weights(weights, trials * outside_test(test, model.response.positions))
    return model if scaled is None else Weighted(model, scaled)


def _check_takes(model: BayesianModel, takes_such_weights: bool) -> None:
    if model.conditioner is not None:
        raise InputError("its rows depend on each other, so they cannot have sample_weight.")
    if not (model.traits.can_refit and takes_such_weights):
        raise InputError(
            "stored draws cannot take sample_weight. Pass the model, or a refit function with "
            "fractional=True."
        )
