"""What a metric needs from a model, which way it points, and how it adds up."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.stats.draws import Need
from bayescv.stats.forecasts import Forecasts
from bayescv.stats.pointwise import MEAN, Pointwise


@dataclass(frozen=True)
class Scale:
    """How a metric's scores are read. A result keeps this, and not the metric's code.

    Attributes
    ----------
    higher_is_better : bool
    is_total : bool
        Whether the score is the sum of the pointwise scores, and not their mean.
    is_pooled : bool
        Whether the pointwise scores depend on all rows, so that a fold or a segment has none.
    comparable_by : str or None
        A field of `Pointwise` in which two models must agree to be ranked together.
    perfect : float
        The score of predictions without error.
    is_signed : bool
        Whether a score may lie on either side of 0, and is judged by its size.
    title : str or None
        The metric as it stands in a sentence, if not by its name.
    is_log_density : bool
        Whether gaps are in units of ELPD.
    power : int
        The power of the error that it goes with: 2 for MSE, and 1 for its root.
    follows_mse : bool
        Whether it puts models in the order of their MSE.
    counts_rows : bool
        Whether it is a share of the rows, so that a gap of a few rows is chance.
    is_blind : bool
        Whether, of classes, it may judge only the order of the rows or the class chosen.
    chance : float or None
        Its level for a model that knows nothing, if no model is truly worse than that.
    is_smooth : bool
        Whether it changes gradually with the rows, as a median or a maximum does not.
    """

    higher_is_better: bool = False
    is_total: bool = False
    is_pooled: bool = False
    comparable_by: str | None = None
    perfect: float = 0.0
    is_signed: bool = False
    title: str | None = None
    is_log_density: bool = False
    power: int = 2
    follows_mse: bool = False
    counts_rows: bool = False
    is_blind: bool = False
    chance: float | None = None
    is_smooth: bool = True

    @property
    def is_power_of_mse(self) -> bool:
        """Whether it is the MSE itself, or its root."""
        return self.follows_mse and not self.higher_is_better

    def reads_tests(self, horizon: int) -> bool:
        """Tell whether it is pooled from more than each observation's target and squared error."""
        return self.is_pooled and not (self.follows_mse if horizon == 1 else self.is_power_of_mse)


class NoScore(Exception):
    """A metric cannot score one model's predictions. The message says why."""


@dataclass(frozen=True)
class Tests:
    """What each held-out value predicts: its observation, its trials and its fold.

    `folds` is None where each fit predicts too few rows for them to be scored as a set. `units`
    has a code for each independent row or cluster, and is None for trials and joint forecasts.
    `ahead` says, in forecasts of several times, how far after the first each value lies.
    """

    rows: np.ndarray
    trials: np.ndarray
    folds: np.ndarray | None
    units: np.ndarray | None = None
    ahead: np.ndarray | None = None

    def take(self, places: np.ndarray) -> "Tests":
        """Give the tests at some places."""
        return replace(self, **{k: one[places] for k, one in vars(self).items() if one is not None})

    def forecasts(self, weights: np.ndarray | None) -> Forecasts | None:
        """Give what merges the values of each forecast, if it is of several times."""
        if self.ahead is None:
            return None
        masses = self.trials if weights is None else self.trials * weights[self.rows]
        return Forecasts(self.ahead, self.trials, masses)

    def as_recorded(self, data: Dataset) -> Dataset:
        """Give the data for `Metric.pool`, in which a forecast's first rows stand for all of it."""
        if (forecasts := self.forecasts(data.weights)) is None:
            return data
        first, seen = self.rows[forecasts.first], data.target[self.rows]
        target, scatter = data.target.astype(float), np.zeros(data.target.shape)
        target[first] = forecasts(seen, MEAN)
        scatter[first] = forecasts((seen - target[self.rows[forecasts.origins]]) ** 2, MEAN)
        return replace(data, target=target, scatter=scatter, horizon=len(seen) / len(first))


class Metric(ABC):
    """A way to score held-out values. It `ranks_rows` if it sets their predictions side by side."""

    scale = Scale()
    needs = Need.MEAN
    ranks_rows = False

    def check(self, data: Dataset) -> None:
        """Raise `InputError` if the metric does not suit the response."""
        return

    def scale_on(self, data: Dataset) -> Scale:
        """Give the scale, for the few metrics whose scale only the response shows."""
        return self.scale

    @abstractmethod
    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Score each entry of `values`, which predict `rows`; None if they lack what it takes."""

    def score_tests(self, values: Pointwise, data: Dataset, tests: Tests) -> np.ndarray | None:
        """Score all the hold-outs of a scheme. Most metrics need not know of their folds."""
        return self.score(values, data, tests.rows)

    def score_without_errors(
        self, values: Pointwise, data: Dataset, tests: Tests
    ) -> np.ndarray | None:
        """Score as `score_tests` does, less any costly work that only a standard error needs."""
        return self.score_tests(values, data, tests)

    def traces_units(self, values: Pointwise, data: Dataset, tests: Tests) -> bool:
        """Tell whether each unit's score is its own, and not that of a block that it lies in."""
        return True

    def pool(self, scores: np.ndarray, data: Dataset, masses: np.ndarray) -> np.ndarray:
        """Turn each observation's score into values whose mean, or sum, is the metric.

        Their spread must give the standard error, as the metric's influence function does.
        `masses` says what each observation counts for, and is 0 if it was never tested.
        """
        return scores
