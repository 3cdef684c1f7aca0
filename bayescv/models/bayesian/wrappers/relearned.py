"""A model whose library builds it on numbers that it learns from the rows, such as scales.

It is built again on the numbers of each training set. Every draw ends with the numbers that it
was made under, so that any draws can be evaluated, and moved to a model with other numbers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from bayescv.data.dataset import Dataset
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.exploring.landscape import Landscape
from bayescv.models.bayesian.model import BayesianModel, PriorShift
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.bayesian.wrappers.base import Wrapper
from bayescv.models.means import Means, Setting
from bayescv.models.protocol import Fit
from bayescv.running.caching.fingerprint import fingerprint

# Importance sampling may stand in for a fit whose numbers differ by up to this share of their
# sizes. So slight a change of the priors is lost in the Monte Carlo error.
MAX_DRIFT = 0.02
MAX_KEPT = 16


class Learner(ABC):
    """What a library learns from the rows, and the model that it then builds on all of them."""

    @abstractmethod
    def learn(self, is_trained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the numbers for some observations, and the size by which each one is judged."""

    @abstractmethod
    def build(self, numbers: np.ndarray) -> BayesianModel:
        """Give the model. It has the same parameters and response, whatever the numbers are."""

    @abstractmethod
    def describe(self) -> Any:
        """Give all that the numbers depend on."""


class Relearned(Wrapper):
    """`model` is the one that was built on the `numbers` of all rows."""

    def __init__(self, model: BayesianModel, learner: Learner, numbers: np.ndarray) -> None:
        super().__init__(model)
        self.learner, self.numbers = learner, numbers
        # The components of a mixture would share one set of numbers.
        self.traits = replace(self.traits, can_mix=False)

    def _built(self, numbers: np.ndarray) -> BayesianModel:
        if np.array_equal(numbers, self.numbers):
            return self.model
        return _build(self.learner, tuple(numbers.tolist()))

    def _numbers_of(self, training: np.ndarray) -> np.ndarray:
        return self.learner.learn(training > 0)[0]

    def _apart(self, chains: Chains) -> tuple[BayesianModel, Chains]:
        """Give the model that some draws belong to, and the draws as it knows them."""
        numbers = chains.draws[0, 0, -len(self.numbers) :]
        return self._built(numbers), replace(chains, draws=self._bare(chains.draws))

    def _bare(self, draws: np.ndarray) -> np.ndarray:
        return draws[..., : -len(self.numbers)]

    def check(self, training: Dataset, data: Dataset) -> None:
        """Refuse a training set that gives no numbers."""
        self._numbers_of(training.trials)

    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Fit the model of this training set."""
        numbers = self._numbers_of(weighting.training)
        return _marked(self._built(numbers).sample(weighting, seed), numbers)

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Ask the model of all rows."""
        chains = self.model.stored_chains(training)
        return None if chains is None else _marked(chains, self.numbers)

    def evaluator(self, chains: Chains) -> Evaluator:
        """Ask the draws' own model."""
        model, own = self._apart(chains)
        return model.evaluator(own)

    def evaluator_at(self, chains: Chains, X: Any) -> tuple[Evaluator, np.ndarray]:
        """Ask the draws' own model."""
        model, own = self._apart(chains)
        return model.evaluator_at(own, X)

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Ask the draws' own model."""
        model, own = self._apart(fit.state)
        return model.means(replace(fit, state=own), data, setting)

    def to_tree(self, chains: Chains) -> Any:
        """Ask the draws' own model."""
        model, own = self._apart(chains)
        return model.to_tree(own)

    def count_parameters(self, chains: Chains) -> int:
        """Leave out the numbers."""
        return self._bare(chains.draws).shape[-1]

    def prior_shift(self, chains: Chains, training: np.ndarray) -> PriorShift:
        """Give infinite ratios, and so an infinite k, for a set that learns other numbers."""
        model, own = self._apart(chains)
        inner, (numbers, sizes) = model.prior_shift(own, training), self.learner.learn(training > 0)

        def shift(changes: sparse.csr_array) -> np.ndarray:
            ratios = np.zeros((changes.shape[0], own.n_draws)) if inner is None else inner(changes)
            for place in range(changes.shape[0]):
                others = self._numbers_of(training + changes[[place]].toarray()[0])
                if (np.abs(others - numbers) > MAX_DRIFT * np.abs(sizes)).any():
                    ratios[place] = np.inf
            return ratios

        return shift

    @property
    def prior_terms(self) -> None:
        """None, since not every entry of a draw is a parameter."""
        return None

    @property
    def landscape(self) -> Callable[[np.ndarray], Landscape] | None:
        """Gives that of each training set's own model."""
        return self.model.landscape and self._landscape

    def _landscape(self, training: np.ndarray) -> Landscape:
        numbers = self._numbers_of(training)
        landscape_of = self._built(numbers).landscape
        assert landscape_of is not None
        to_draws = partial(_followed_by, numbers=numbers)
        return replace(landscape_of(training), to_draws=to_draws, from_draws=self._bare)

    @property
    def fingerprint(self) -> str:
        """Everything that the model's fits and scores depend on."""
        return fingerprint([self.model, self.learner.describe()])


@lru_cache(MAX_KEPT)
def _build(learner: Learner, numbers: tuple[float, ...]) -> BayesianModel:
    return learner.build(np.array(numbers))


def _followed_by(points: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.tile(numbers, (*points.shape[:-1], 1))], axis=-1)


def _marked(chains: Chains, numbers: np.ndarray) -> Chains:
    if (survey := chains.survey) is not None:
        survey = replace(survey, points=_followed_by(survey.points, numbers))
    return replace(chains, draws=_followed_by(chains.draws, numbers), survey=survey)
