"""A model whose one primitive is sampling with a weight on each observation's likelihood."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.response import Response
from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.dependent import Conditioner, DependentPosterior
from bayescv.models.bayesian.exploring.landscape import Landscape
from bayescv.models.bayesian.exploring.laplace import laplace_chains
from bayescv.models.bayesian.posterior import Evaluator, Posterior
from bayescv.models.bayesian.thinned import ThinnedPosterior
from bayescv.models.means import Means, Setting
from bayescv.models.new_rows import NewRows, new_rows_of_draws
from bayescv.models.protocol import Fit, Intervening, Model, Predicting, Reweighting
from bayescv.results.outcome import Design
from bayescv.running.budget import run_sampler, spare_fits, take_spare
from bayescv.running.declining import declining
from bayescv.running.seeds import derive_seed
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise

# Takes changes to a training set's trials, of shape (sets, observations). Gives, of shape
# (sets, draws) and up to a constant for each set, the log of the prior that the changed set
# would have had, over the prior that the draws were made with.
PriorShift = Callable[[sparse.csr_array], np.ndarray]
# Takes flat draws. Gives all terms of the log density but the scored ones, of shape (terms, draws),
# and then apart those of the priors that are scaled on the training rows.
PriorTerms = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

ONLY_DRAWS = (
    "it is stored draws, with no model to predict other rows from. Pass Bayes(model, idata) with "
    "its PyMC or Bambi model."
)


class BayesianModel(Model, Reweighting, Intervening, Predicting):
    """The base of every model with posterior draws. It needs `response` and `patterns`.

    `conditioner`, `landscape` and `prior_terms` are abilities. A subclass may write each as a
    method, and it is None where a model lacks it. So a wrapper has an ability just if the model
    inside has it.

    Attributes
    ----------
    response : Response
    patterns : ndarray of shape (n,)
        Observations with one code have the same likelihood, prediction and fit weight.
    fit_weights : ndarray of shape (n,) or None
        The user's own weights. They multiply the terms in a fit, and never a held-out density.
    """

    response: Response
    patterns: np.ndarray
    fit_weights: np.ndarray | None = None
    has_density = True

    @abstractmethod
    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Run the sampler once."""

    @abstractmethod
    def evaluator(self, chains: Chains) -> Evaluator:
        """Prepare to evaluate blocks of observations."""

    @abstractmethod
    def to_tree(self, chains: Chains) -> Any:
        """Give the draws as an ArviZ DataTree."""

    @property
    def is_sampled(self) -> bool:
        """Always true, though the sampler may be the user's own."""
        return True

    def weights_of(self, training: np.ndarray) -> np.ndarray:
        """Give the likelihood weights of a training set."""
        return training if self.fit_weights is None else training * self.fit_weights

    def prior_shift(self, chains: Chains, training: np.ndarray) -> PriorShift | None:
        """Say how the priors would change with the training set; None if they are fixed."""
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

    @property
    def prior_terms(self) -> PriorTerms | None:
        """Shows the prior, if the draws are continuous parameters in one array."""
        return None

    @property
    def landscape(self) -> Callable[[np.ndarray], Landscape] | None:
        """Gives the log density for a training set's trials, if it has a gradient."""
        return None

    @property
    def conditioner(self) -> Callable[[Chains], Conditioner] | None:
        """Prepares to predict rows from other rows, if they depend on each other."""
        return None

    def draw(self, weighting: Weighting, seed: int) -> Chains:
        """Sample, and if the draws are poor and the budget allows, once more with care."""
        chains = run_sampler(_sample_task, self, weighting, seed)
        retry = replace(weighting, careful=True, modes=chains.modes)
        is_wanted = chains.problem and self.traits.sampler is not None and not weighting.careful
        if not is_wanted or spare_fits() < retry.n_runs:
            return chains
        take_spare(retry.n_runs)
        return replace(run_sampler(_sample_task, self, retry, seed), n_runs=1 + retry.n_runs)

    def fit(self, training: Dataset, seed: int) -> Fit:
        """Sample, with a seed that depends on the training set, so that no two fits share one."""
        trials = training.trials
        weighting = Weighting(self.weights_of(trials), trials)
        return self._as_fit(self.draw(weighting, derive_seed(seed, trials)))

    def stored_fit(self, training: Dataset) -> Fit | None:
        """Give the stored draws."""
        chains = self.stored_chains(training.trials)
        return None if chains is None else self._as_fit(chains)

    def _as_fit(self, chains: Chains) -> Fit:
        return Fit(chains, replace(chains.diagnostics, n_parameters=self.count_parameters(chains)))

    def posterior(self, fit: Fit, data: Dataset, hold_out: HoldOut) -> Posterior:
        """Give a fit's draws as they bear on a hold-out."""
        training, classes = data.training_trials(hold_out), self.response.class_targets_in(data)
        return self.bearing_on(fit.state, training, hold_out.test, classes)

    def bearing_on(
        self,
        chains: Chains,
        training: np.ndarray,
        rows: np.ndarray,
        class_targets: np.ndarray | None = None,
    ) -> Posterior:
        """Give the kind of `Posterior` that the model's rows need."""
        kind: type[Posterior] = ThinnedPosterior if chains.by_laplace else Posterior
        if self.conditioner is not None:
            kind = DependentPosterior
        return kind(self, chains, training, rows, class_targets)

    def predict(self, fit: Fit, data: Dataset, hold_out: HoldOut, needs: Need) -> Pointwise:
        """Average over the draws."""
        posterior = self.posterior(fit, data, hold_out)
        return posterior.unseen(data.test_trials(hold_out), needs, hold_out.joint)

    def can_reweight(self, data: Dataset, design: Design) -> bool:
        """Say yes, since all that it learns is in its posterior."""
        return True

    def column(self, name: Hashable, data: Dataset) -> pd.Series | None:
        """Give none, since it is not given X."""
        return None

    def check_column(self, name: Hashable, data: Dataset) -> None:
        """Refuse, unless a subclass has the model behind the draws."""
        raise InputError(ONLY_DRAWS)

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Refuse likewise."""
        raise InputError(ONLY_DRAWS)

    def evaluator_at(self, chains: Chains, X: Any) -> tuple[Evaluator, np.ndarray]:
        """Prepare to evaluate new rows, and give their patterns; or refuse likewise."""
        raise InputError(ONLY_DRAWS)

    def new_rows(self, fit: Fit, data: Dataset, X: Any) -> NewRows:
        """Average over the draws."""
        classes = self.response.class_targets_in(data)
        return new_rows_of_draws(*self.evaluator_at(fit.state, X), self.response, classes)

    def export(self, fit: Fit) -> Any:
        """Give the draws as an ArviZ DataTree."""
        return self.to_tree(fit.state)

    def own_response(self) -> Response:
        """Give the response."""
        return self.response

    def response_lag(self, data: Dataset) -> int | None:
        """Go by the model's own data, and not by X."""
        return self.traits.lag

    def features(self, data: Dataset) -> np.ndarray:
        """Give none, since it is not given X."""
        return np.empty((len(self.patterns), 0))

    def used_part(self, data: Dataset) -> Dataset:
        """Drop the features and the labels."""
        return replace(data, X=None, lag=None, clocks=(), labels=pd.RangeIndex(len(data.labels)))

    def uses_threads(self, data: Dataset) -> bool:
        """Go by the sampler."""
        return self.traits.releases_gil


def _sample_task(
    models: dict[str, BayesianModel], where: str, weighting: Weighting, seed: int
) -> dict[str, Chains]:
    ((label, model),) = models.items()
    with declining():
        if (chains := laplace_chains(model, weighting, seed)) is not None:
            return {label: chains}
    return {label: model.sample(weighting, seed)}
