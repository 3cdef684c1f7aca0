"""What every scheme has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset, Fold
from bayescv.errors import while_fitting
from bayescv.models.protocol import BayesianModel, Chains, Model, Scored
from bayescv.results.outcome import Design
from bayescv.running.runner import Job, Runner
from bayescv.running.seeds import derive_seed
from bayescv.schemes.metrics import Metrics

# The held-out sets of one model, each with its scores; or why the model cannot be scored.
Answer = list[tuple[Fold, Scored]] | str


def fit_weighted(model: BayesianModel, weights: np.ndarray, seed: int) -> Chains:
    """Fit with a seed that depends on the weights alone, so that no two fits share one."""
    return model.sample(model.weights_of(weights), derive_seed(seed, weights), weights)


def bayesian_job(task: Any, label: str, model: BayesianModel, where: str, *args: Any) -> Job:
    """Describe a call of `task` on one Bayesian model."""
    return Job(task, {label: model}, where, args, 1, model.releases_gil, model.compilation)


def _fit_task(
    models: dict[str, Any], where: str, weights: np.ndarray, seed: int
) -> dict[str, Chains]:
    ((label, model),) = models.items()
    with while_fitting(label, where):
        return {label: fit_weighted(model, weights, seed)}


@dataclass
class Study:
    """The data and means of one comparison, or of one inner loop."""

    data: Dataset
    runner: Runner
    seed: int
    metrics: Metrics
    wanted: frozenset[str]
    _full_fits: dict[str, Chains] = field(default_factory=dict)
    _as_bayesian: dict[str, BayesianModel | None] = field(default_factory=dict)

    def quietly(self) -> "Study":
        """Give the same study without progress bars, for work that shows its own."""
        return replace(self, runner=replace(self.runner, progress=False))

    def bayesian_forms(self, models: Mapping[str, Model]) -> dict[str, BayesianModel]:
        """Give the Bayesian models, and the learners that can be treated as such."""
        for label, model in models.items():
            if isinstance(model, BayesianModel):
                self._as_bayesian[label] = model
            elif label not in self._as_bayesian:
                with while_fitting(label, "the full fit"):
                    self._as_bayesian[label] = model.as_bayesian(self.data)
        return {label: form for label in models if (form := self._as_bayesian[label])}

    def fits(
        self, models: Mapping[str, BayesianModel], weights: np.ndarray, where: str
    ) -> dict[str, Chains]:
        """Fit models side by side, using stored draws where there are some."""
        fits = {label: fit for label, m in models.items() if (fit := m.stored_chains(weights))}
        jobs = [
            bayesian_job(_fit_task, label, model, where, weights, self.seed)
            for label, model in models.items()
            if label not in fits
        ]
        for result in self.runner.run(jobs, f"Sampling {where}", slow=True):
            fits |= result
        return fits

    def full_fits(self, models: Mapping[str, BayesianModel]) -> dict[str, Chains]:
        """Give the fits to all rows in use, which every scheme shares."""
        new = {label: model for label, model in models.items() if label not in self._full_fits}
        self._full_fits |= self.fits(new, self.data.trials, "the full fit")
        return {label: self._full_fits[label] for label in models}

    def count_parameters(self, label: str) -> int | None:
        """Give a Bayesian model's number of parameters, once it has a full fit."""
        model, fit = self._as_bayesian.get(label), self._full_fits.get(label)
        return model.count_parameters(fit) if model and fit else None

    def draw_counts(self) -> dict[str, int]:
        """Give the number of draws in each full fit."""
        return {label: fit.n_draws for label, fit in self._full_fits.items()}


class Plan(ABC):
    """A scheme laid over a data set.

    Attributes
    ----------
    design : Design
    hardest : sequence of Fold
        The folds most likely to be too much for a learner, to check before any fit.
    looks_ahead : bool
        Whether some training row comes after a test row, in time or else in the table.
    """

    design: Design
    hardest: Sequence[Fold] = ()
    looks_ahead = True

    @abstractmethod
    def run(self, name: str, models: Mapping[str, Model], study: Study) -> dict[str, Answer]:
        """Score each model. `name` is the scheme's label."""


class Scheme(ABC):
    """A way of holding data out."""

    @abstractmethod
    def plan(self, data: Dataset, seed: int) -> Plan:
        """Lay the scheme over the data, raising `InputError` if it does not fit."""


def task_of(data: Dataset, joint: bool = False) -> str:
    """Say in words what is predicted when the data's units are held out."""
    if data.groups is None:
        return f"a new {data.unit}"
    return "all rows of a new group, jointly" if joint else "each row of a new group"
