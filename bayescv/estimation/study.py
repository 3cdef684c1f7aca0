"""What an evaluation works with, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import while_fitting
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.protocol import Diagnostics, Fit, Model
from bayescv.running.budget import Budget, spending, take_spare
from bayescv.running.runner import Job, Runner
from bayescv.schemes.base import RepairPolicy
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise

FULL_FIT = "the full fit"


@dataclass(frozen=True)
class Request:
    """All that a job must know beside its model and its data."""

    needs: Need
    seed: int
    policy: RepairPolicy
    repairs: tuple[Callable, ...]


# Not frozen, for the same reason as `Pointwise`.
@dataclass
class Estimate:
    """The values of some held-out observations, and beside them the news of their fits.

    `fit` is the fit behind the values, kept only where the next hold-out can start from it.
    `carried` takes its place after a move, or a refit that was shared with later hold-outs.
    `is_settled` says that no unit was left in doubt.
    """

    values: Pointwise
    diagnostics: Diagnostics = Diagnostics()
    fit: Fit | None = None
    carried: Posterior | None = None
    is_settled: bool = True

    @property
    def is_far(self) -> bool:
        """Whether it rests on a move that a sampler run must confirm."""
        return self.diagnostics.furthest is not None and self.diagnostics.furthest.is_far


# A model's estimates, each with its hold-out; or why it has none.
Answer = list[tuple[HoldOut, Estimate]] | str


def job_for(task: Callable, models: dict[str, Model], where: str, data: Dataset, *args: Any) -> Job:
    """Describe a call of ``task(models, where, data, *args)`` on models that share work."""
    first = next(iter(models.values()))
    arguments = (first.used_part(data), *args)
    return Job(task, models, where, arguments, 1, first.uses_threads(data), first.compilation)


def _fit_task(models: dict[str, Model], where: str, data: Dataset, seed: int) -> dict[str, Fit]:
    ((label, model),) = models.items()
    with while_fitting(label, where):
        return {label: model.fit(data, seed)}


def _draw_task(
    models: dict[str, Any], where: str, weighting: Weighting, seed: int
) -> dict[str, Chains]:
    return {label: model.draw(weighting, seed) for label, model in models.items()}


@dataclass(frozen=True)
class Study:
    """The data and means of one comparison, or of one inner loop.

    `may_move` is False while a model whose moved draws failed their check is scored again.
    """

    data: Dataset
    runner: Runner
    seed: int
    budgets: Mapping[str, Budget] = field(default_factory=dict)
    may_move: bool = True
    _checked: set[str] = field(default_factory=set)
    _full_fits: dict[str, Fit] = field(default_factory=dict)
    _charged: set[str] = field(default_factory=set)

    @contextmanager
    def spending_of(self, label: str) -> Iterator["Study"]:
        """Give a study that works in this thread, with each sampler run charged to any budget."""
        if label not in self.budgets:
            yield self
            return
        with spending(self.budgets[label]):
            yield replace(self, runner=Runner(pace=self.runner.pace), budgets={})

    def charge(self, label: str) -> int:
        """Count the fits behind a model's full fit, for the first scheme that asks."""
        is_new = label not in self._charged
        self._charged.add(label)
        return self._full_fits[label].diagnostics.n_fits if is_new else 0

    def can_check(self, label: str) -> bool:
        """Set aside the one fit that checks a model's far moves, if its budget allows."""
        if label not in self._checked and take_spare():
            self._checked.add(label)
        return label in self._checked

    def has_full_fit(self, label: str, model: Model) -> bool:
        """Tell whether a model's full fit is at hand."""
        return label in self._full_fits or model.stored_fit(self.data) is not None

    def draw(self, label: str, model: Any, weighting: Weighting, seed: int, where: str) -> Chains:
        """Run the sampler of the `BayesianModel` behind some draws, as a job."""
        job = Job(_draw_task, {label: model}, where, (weighting, seed), setup=model.compilation)
        return self.runner.run([job], f"Refitting {label!r}", slow=True)[0][label]

    def quietly(self) -> "Study":
        """Give the same study without progress bars, for work that shows its own."""
        return replace(self, runner=replace(self.runner, progress=False))

    def full_fits(self, models: Mapping[str, Model]) -> dict[str, Fit]:
        """Give the fits to all rows in use. Each is made once, and serves every scheme."""
        jobs, slow = [], False
        for label, model in models.items():
            if label in self._full_fits:
                continue
            if (stored := model.stored_fit(self.data)) is not None:
                self._full_fits[label] = stored
            else:
                jobs.append(job_for(_fit_task, {label: model}, FULL_FIT, self.data, self.seed))
                slow = slow or model.traits.sampler is not None
        for fits in self.runner.run(jobs, "Full fits", slow=slow):
            self._full_fits.update(fits)
        return {label: self._full_fits[label] for label in models}
