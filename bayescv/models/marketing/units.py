"""A model of a scaled target, scored in the target's own units."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.data.response import Response
from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.bayesian.wrappers.base import Wrapper
from bayescv.models.pymc.adapter import PyMCModel
from bayescv.running.caching.fingerprint import fingerprint
from bayescv.stats.draws import Draws, Need


class InOwnUnits(Wrapper):
    """The model observes the response over `factors`, which may differ from row to row.

    `extended` takes new rows, and gives a model that has them and their places in it.
    """

    model: PyMCModel

    def __init__(
        self,
        model: PyMCModel,
        response: Response,
        factors: np.ndarray,
        extended: Callable[[Any], tuple[BayesianModel, np.ndarray]],
    ) -> None:
        super().__init__(model)
        self.response, self.factors, self.extended = response, factors, extended
        self.patterns = np.arange(len(factors))
        # A probability is the same on any scale.
        is_mass = False if response.is_mass is None else response.is_mass
        self.log_jacobian = np.where(is_mass, 0.0, -np.log(factors))

    def evaluator(self, chains: Chains) -> Evaluator:
        """Take densities and predictions back to the units of y."""
        inner = self.model.evaluator(chains)

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            draws = inner(rows, needs)
            scaled = {
                name: (values.T * self.factors[rows]).T
                for name in ("mean", "sigma", "replicates", "sample")
                if (values := getattr(draws, name)) is not None
            }
            return replace(draws, log_lik=draws.log_lik + self.log_jacobian[rows, None], **scaled)

        return evaluate

    def evaluator_at(self, chains: Chains, X: Any) -> tuple[Evaluator, np.ndarray]:
        """Evaluate the new rows where they stand among the old ones."""
        model, places = self.extended(X)
        evaluate = model.evaluator(chains)
        return lambda rows, needs: evaluate(places[rows], needs), np.arange(len(places))

    def check_column(self, name: Hashable, data: Dataset) -> None:
        """Refuse, since spending is no column of levels."""
        raise InputError(
            "it is a media-mix model, whose columns have no levels to set. To try another plan of "
            "spending, pass its rows to predict."
        )

    @property
    def fingerprint(self) -> str:
        """Everything that the model's fits and scores depend on."""
        return fingerprint([self.model, self.factors])
