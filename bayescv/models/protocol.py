"""What may be asked of a model: fit a training set, then predict a hold-out.

The other abstract classes here are abilities that a model may add.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayescv.data.columns import column_of
from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import numeric_head
from bayescv.data.response import Response
from bayescv.errors import InputError
from bayescv.findings import Finding
from bayescv.models.means import Means, Setting
from bayescv.models.new_rows import NewRows
from bayescv.models.traits import Traits
from bayescv.results.outcome import Design
from bayescv.running.runner import Setup
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise
from bayescv.stats.stacking import mixture_of

if TYPE_CHECKING:
    from bayescv.models.bayesian.exploring.moving import Move
    from bayescv.models.bayesian.posterior import Posterior


@dataclass(frozen=True)
class Diagnostics:
    """News of some fits, which travels beside their values. Adding joins two.

    Attributes
    ----------
    n_fits : int
        For a sampled model, its sampler runs.
    fits_short : int
        About how many more would settle the units that the budget left in doubt.
    problems : tuple of str
        What was wrong with each fit that sampled poorly.
    n_retried, n_laplace : int
        The fits that were retried, and those that came from a Laplace proposal.
    n_moves : int
        The hold-outs whose posterior was reached by moving draws.
    furthest : Move or None
        The move that went furthest, until it has been checked.
    choices : tuple of str
        What a model that selects chose in each fit.
    inner_findings : tuple of Finding
        What it found while choosing.
    n_draws, n_parameters, k_threshold
        Those of the first fit that has draws.
    """

    n_fits: int = 0
    fits_short: int = 0
    problems: tuple[str, ...] = ()
    n_retried: int = 0
    n_laplace: int = 0
    n_moves: int = 0
    furthest: "Move | None" = None
    choices: tuple[str, ...] = ()
    inner_findings: tuple[Finding, ...] = ()
    n_draws: int | None = None
    n_parameters: int | None = None
    k_threshold: float | None = None

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        """Join the news of many fits."""

        def first(name: str) -> Any:
            return next((v for part in parts if (v := getattr(part, name)) is not None), None)

        moves = (part.furthest for part in parts if part.furthest is not None)
        return cls(
            sum(part.n_fits for part in parts),
            sum(part.fits_short for part in parts),
            tuple(problem for part in parts for problem in part.problems),
            sum(part.n_retried for part in parts),
            sum(part.n_laplace for part in parts),
            sum(part.n_moves for part in parts),
            max(moves, key=lambda move: move.distance, default=None),
            tuple(choice for part in parts for choice in part.choices),
            tuple(finding for part in parts for finding in part.inner_findings),
            *map(first, ("n_draws", "n_parameters", "k_threshold")),
        )

    def __add__(self, other: Self) -> Self:
        return self.total([self, other])


@dataclass(frozen=True)
class Fit:
    """What a model learned from a training set. Only that model can read `state`."""

    state: Any
    diagnostics: Diagnostics = Diagnostics(n_fits=1)


class Model(ABC):
    """Anything that can be compared. Only `fit` and `predict` must be written.

    Attributes
    ----------
    is_classifier : bool
    has_density : bool
        Whether `predict` can give an ``elpd``.
    takes_weights : bool
        Whether `fit` uses ``training.weights``.
    traits : Traits
        All else that is known of it before any fit.
    candidates : dict
        The models that it chooses among.
    """

    is_classifier = False
    has_density = False
    takes_weights = False
    traits = Traits()
    candidates: Mapping[str, "Model"] = MappingProxyType({})

    @abstractmethod
    def fit(self, training: Dataset, seed: int) -> Fit:
        """Learn from the observations in ``training.rows``, and from no others."""

    @abstractmethod
    def predict(self, fit: Fit, data: Dataset, hold_out: HoldOut, needs: Need) -> Pointwise:
        """Predict ``hold_out.test`` from the fit to that hold-out's training set."""

    def export(self, fit: Fit) -> Any:
        """Give a fit in the form that the user knows."""
        return fit.state

    def check(self, training: Dataset, data: Dataset) -> None:
        """Raise `InputError` if the model cannot be fitted on this part of the data."""
        return

    def own_response(self) -> Response | None:
        """Give the response that the model carries, if it does not take X and y."""
        return None

    def response_lag(self, data: Dataset) -> int | None:
        """Give the nearest earlier row whose response a prediction may read."""
        return data.lag

    def features(self, data: Dataset) -> np.ndarray:
        """Give the numbers that each observation is predicted from, as far as they are known."""
        n = len(data.trials)
        return np.empty((n, 0)) if data.X is None else numeric_head(data.X, n)

    def unseen_levels(self, data: Dataset, units: np.ndarray) -> np.ndarray:
        """Mark the observations with a fixed level that no other unit has, of those from 0 up."""
        return np.zeros(len(units), dtype=bool)

    def used_part(self, data: Dataset) -> Dataset:
        """Drop what the model never reads, which then stays out of its jobs and cache keys."""
        return data

    def stored_fit(self, training: Dataset) -> Fit | None:
        """Give the fit that came with the model, if it is of this training set."""
        return None

    def cost(self, data: Dataset) -> int | None:
        """Count the fits that one call of `fit` needs; if any samples, only those that do.

        None means that they cannot be counted beforehand.
        """
        return 1

    def uses_threads(self, data: Dataset) -> bool:
        """Tell whether a fit spends most of its time outside the GIL."""
        return self.traits.sampler is not None

    @property
    def is_sampled(self) -> bool:
        """Whether a fit runs a sampler."""
        return self.traits.sampler is not None or any(
            m.is_sampled for m in self.candidates.values()
        )

    @property
    def compilation(self) -> Setup | None:
        """The compilation that the first fit would wait for, if there is one."""
        return None


class Reweighting(ABC):
    """The ability to give posterior draws, which importance sampling and repairs work on."""

    @abstractmethod
    def posterior(self, fit: Fit, data: Dataset, hold_out: HoldOut) -> "Posterior | None":
        """Give a fit's draws as they bear on ``hold_out.test``; None if this fit has none.

        The fit is that of the hold-out's training set, which may hold the test observations too.
        """

    def can_reweight(self, data: Dataset, design: Design) -> bool:
        """Tell whether the draws of one fit can stand in for the design's other fits."""
        return False


class Intervening(ABC):
    """The ability to give draws of the mean response with a column set to one of its levels."""

    def column(self, name: Hashable, data: Dataset) -> pd.Series | None:
        """Give each observation's value in a column that the model is given, if it is."""
        return column_of(data.X, name)

    def check_column(self, name: Hashable, data: Dataset) -> None:
        """Raise `InputError` if it is plain before any fit that the column has no effect here."""
        if self.column(name, data) is None:
            raise InputError(
                f"X has no column {name!r}. Name a column of a frame, or give an array's position."
            )

    @abstractmethod
    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Give all observations' means under the full fit. ``data.X`` has the setting already."""


class Predicting(ABC):
    """The ability to predict rows from outside the comparison."""

    @abstractmethod
    def new_rows(self, fit: Fit, data: Dataset, X: Any) -> NewRows:
        """Read `X` as the user passed it, or raise `InputError`. The fit is that to `data`."""


@dataclass(frozen=True)
class Part:
    """A fitted model inside another, its weight there, and the data as they reach it."""

    weight: float
    model: Model
    fit: Fit
    data: Dataset


class Composite(ABC):
    """The ability to hand a hold-out to other models, whose estimates are then repaired apart."""

    @abstractmethod
    def parts(self, fit: Fit, data: Dataset) -> list[Part]:
        """Give the models whose distributions a fit mixes."""


class ClosedForm(ABC):
    """The ability to skip fits by algebra. Both methods give values for ``data.rows``."""

    # Whether the formulas can apply at all, before the data are seen.
    has_formula = True
    has_waic = False

    @abstractmethod
    def leave_one_out(self, data: Dataset, needs: Need) -> tuple[Pointwise, np.ndarray] | None:
        """Give the values without each row, and where they are accurate; or step aside."""

    def waic(self, data: Dataset) -> Pointwise | None:
        """Give exact WAIC values, or step aside."""
        return None


class SharedFits(ABC):
    """The ability to share work with the other models that have the same `bundle`."""

    bundle: Hashable

    @classmethod
    @abstractmethod
    def fit_together(
        cls, models: Mapping[str, Any], where: str, data: Dataset, hold_out: HoldOut
    ) -> Iterator[tuple[str, Fit]]:
        """Yield each model's label and a fit that serves this hold-out alone."""


def mixed_values(
    parts: Sequence[Part], values: Sequence[Pointwise], hold_out: HoldOut
) -> Pointwise:
    """Give the values of a composite model from those of its parts."""
    n_joint = parts[0].data.test_trials(hold_out).sum() if hold_out.joint else 1
    return mixture_of(values, np.array([part.weight for part in parts]), n_joint)


def new_rows_of(model: Model, fit: Fit, data: Dataset, X: Any) -> NewRows:
    """Predict new rows, or refuse a model that cannot."""
    if not isinstance(model, Predicting):
        raise InputError("it cannot read new rows. Let it inherit from Predicting.")
    return model.new_rows(fit, data, X)


def leaves(models: Mapping[str, Model]) -> Iterator[tuple[str, Model]]:
    """Give the models that do the fitting, in place of any that choose among them."""
    for label, model in models.items():
        if model.candidates:
            yield from ((f"{label}[{name}]", leaf) for name, leaf in leaves(model.candidates))
        else:
            yield label, model


def predicts_classes(model: Model, data: Dataset) -> bool:
    """Tell whether a model, and whichever candidate it may choose, predicts classes."""
    return all(
        leaf.is_classifier
        if (response := leaf.own_response()) is None
        else response.settled(data.kind.holds).n_classes > 0
        for _, leaf in leaves({"": model})
    )


def is_unchecked(model: Model) -> bool:
    """Tell whether a model's density may lack constants, for all that is known."""
    findings = (finding for _, leaf in leaves({"": model}) for finding in leaf.traits.findings)
    return any(finding.code == "unchecked_density" for finding in findings)


def mixes_labels_and_chances(models: Mapping[str, Model]) -> bool:
    """Tell whether some classifiers give only labels, beside models that give more."""
    return len({m.is_classifier and not m.has_density for _, m in leaves(models)}) > 1


def first_column(models: Iterable[Model], name: Hashable, data: Dataset) -> pd.Series | None:
    """Give a column from the first of some models that has it."""
    columns = (model.column(name, data) for model in models if isinstance(model, Intervening))
    return next((values for values in columns if values is not None), None)
