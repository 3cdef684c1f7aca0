"""How a scheme split the data, and what one model scored under it."""

import pickle
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayescv.metrics.base import Metric, Tests
from bayescv.stats.pointwise import Pointwise
from bayescv.stats.uncertainty.differences import Sample


@dataclass(frozen=True)
class Design:
    """A scheme's traits, which are the same for every model.

    Attributes
    ----------
    description, task : str
        The scheme, and the prediction task that it scores, in words.
    trials : ndarray of shape (n,)
        The trials scored in each observation; 0 where it was never tested.
    train_sizes : tuple
        The smallest and the largest training set.
    n_folds : int
        The number of hold-outs.
    clusters : ndarray of shape (n,) or None
        Codes by which standard errors are clustered.
    overlap : int
        The number of neighbouring forecasts on each side that share rows with one.
    joint : bool
        Whether the rows held out together have one joint density.
    repeats, fold_sizes : ndarray of shape (folds,) or None
        Each fold's repeat and the trials it tests, if scores are also kept by fold.
    layout : ndarray of shape (some folds, some observations) or None
        0 for unused, 1 for training and 2 for testing.
    leaves_one_out : bool
        Whether each training set is all the data less one unit, in the order of the units.
    grows : bool
        Whether each training set has later rows than the one before, as forecast origins do.
    in_sample : bool
        Whether nothing is held out.
    looks_ahead : bool
        Whether some training row comes after a test row, in time or else in the table.
    is_final : bool
        Whether this is the final test set, which must not decide anything.
    weights : ndarray of shape (n,) or None
        The user's sampling weights.
    horizon : int
        The times in each forecast. A forecast of several is recorded at the rows of its first.
    window : int or None
        The most times that a forecast is trained on.
    weights_ahead : ndarray of shape (n, horizon) or None
        The mass at each time of the forecast that is recorded at an observation, for each trial of
        its first time. None where all are equal.
    """

    description: str
    task: str
    trials: np.ndarray
    train_sizes: tuple[int, int]
    n_folds: int
    clusters: np.ndarray | None = None
    overlap: int = 0
    joint: bool = False
    repeats: np.ndarray | None = None
    fold_sizes: np.ndarray | None = None
    layout: np.ndarray | None = None
    leaves_one_out: bool = False
    grows: bool = False
    in_sample: bool = False
    looks_ahead: bool = True
    is_final: bool = False
    weights: np.ndarray | None = None
    horizon: int = 1
    window: int | None = None
    weights_ahead: np.ndarray | None = None

    @property
    def tested(self) -> np.ndarray:
        """Which observations were scored."""
        return self.trials > 0

    @property
    def n_repeats(self) -> int:
        """How many times the folds pass over the rows."""
        return 1 if self.repeats is None else int(self.repeats[-1]) + 1

    @property
    def precedence(self) -> tuple[bool, ...]:
        """Sorts schemes from the most to the least suited to deciding."""
        return self.in_sample, not self.grows, not self.leaves_one_out

    @property
    def tests_singly(self) -> bool:
        """Whether a fit predicts too few rows for them to be scored as a set."""
        are_rows = self.fold_sizes is not None and self.fold_sizes.max() == 1
        return self.leaves_one_out or self.grows or bool(are_rows)

    @property
    def of_means(self) -> Self:
        """The design by which means are taken, where a forecast counts for all its rows."""
        if self.weights_ahead is None:
            return self
        return replace(self, weights=self.weights_ahead.mean(axis=1))

    def sample(self, among: np.ndarray | None = None) -> Sample:
        """Describe the dependence among the tested observations, or some of them."""
        among = self.tested if among is None else among
        clusters = None if self.clusters is None else self.clusters[among]
        weights = None if self.weights is None else self.weights[among]
        return Sample(self.trials[among], clusters, self.overlap, weights)

    @property
    def masses(self) -> np.ndarray:
        """What each observation counts for in a score: its trials, times any weight."""
        return Sample(self.trials, weights=self.weights).masses


@dataclass(frozen=True)
class Predictions:
    """What a model said in each test, before repeats were merged, and which tests those were."""

    values: Pointwise
    tests: Tests


@dataclass(frozen=True)
class Scores:
    """One metric of one model under one scheme.

    Attributes
    ----------
    pointwise : ndarray of shape (n,)
        NaN where the observation was not tested.
    by_fold : ndarray of shape (folds,) or None
        The mean in each fold.
    by_repeat : ndarray of shape (repeats,) or None
        The mean in each repeat, up to a constant.
    scatter : ndarray of shape (n, folds) or None
        Values whose squares add up to the variation among each observation's trials.
    by_horizon : ndarray of shape (n, horizon) or None
        The mean at each time of the forecast that is recorded at an observation.
    metric : Metric or None
        A pooled metric itself, to score some of the rows again. A file keeps only a standard one.
    predictions : Predictions or None
        What that metric read, unless the squared errors say all. They may be of other folds.
    """

    pointwise: np.ndarray
    by_fold: np.ndarray | None = None
    by_repeat: np.ndarray | None = None
    scatter: np.ndarray | None = None
    by_horizon: np.ndarray | None = None
    metric: Metric | None = None
    predictions: Predictions | None = None

    @property
    def _spreads(self) -> dict[str, Any]:
        return {"by_fold": self.by_fold, "by_repeat": self.by_repeat, "scatter": self.scatter}

    def __neg__(self) -> "Scores":
        spreads = {name: -one for name, one in self._spreads.items() if one is not None}
        return Scores(-self.pointwise, **spreads)

    def __sub__(self, other: "Scores") -> "Scores":
        pairs = ((name, one, getattr(other, name)) for name, one in self._spreads.items())
        with np.errstate(invalid="ignore"):
            spreads = {name: a - b for name, a, b in pairs if a is not None and b is not None}
            return Scores(self.pointwise - other.pointwise, **spreads)

    def __getstate__(self) -> dict[str, Any]:
        # A scorer made of a lambda must not keep the result from being pickled.
        try:
            pickle.dumps(self.metric)
        except (pickle.PicklingError, AttributeError, TypeError):
            return vars(self) | {"metric": None}
        return vars(self)

    def spread(self) -> tuple[float, float]:
        """Give the standard error of the mean over folds, and the deviation between repeats."""
        folds, repeats = self.by_fold, self.by_repeat
        if folds is None or repeats is None or len(folds) < 2 or not np.isfinite(folds).all():
            return np.nan, np.nan
        fold_se = folds.std(ddof=1) / np.sqrt(len(folds) / len(repeats))
        return fold_se, repeats.std(ddof=1) if len(repeats) > 1 else np.nan


@dataclass(frozen=True)
class Outcome:
    """One model under one scheme.

    Attributes
    ----------
    values : Pointwise
        One entry for each observation, blank where it was not tested.
    scores : dict of Scores
        By metric. A metric that the model lacks is absent.
    elpd_mcse : float
        The Monte Carlo error of the total ELPD.
    choices : tuple of str
        What a model that selects chose in each fold.
    n_draws : int or None
    k_threshold : float or None
        The Pareto k past which rows were flagged.
    n_fits : int or None
        The fits that it took; None in a file that did not record them.
    is_unchecked : bool
        Whether its densities may lack constants, which keeps its ELPD apart from all others.
    n_moves : int
        The hold-outs whose posterior was reached by moving draws.
    predictions : Predictions or None
        Kept for forecasts of several times, for two classes, and where a pooled metric reads them.
    """

    values: Pointwise
    scores: dict[str, Scores]
    elpd_mcse: float = 0.0
    choices: tuple[str, ...] = ()
    n_draws: int | None = None
    k_threshold: float | None = None
    n_fits: int | None = None
    is_unchecked: bool = False
    n_moves: int = 0
    predictions: Predictions | None = None

    def marked(self, flag: str) -> np.ndarray:
        """Give the observations that have a flag."""
        return np.flatnonzero(self.values.filled(flag))

    def predicted(self, design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the tested observations, their predictions and masses; of a forecast, all rows."""
        if (read := self.predictions) and (forecasts := read.tests.forecasts(design.weights)):
            return read.tests.rows, read.values.filled("prediction"), forecasts.masses
        rows = np.flatnonzero(design.tested)
        return rows, self.values.filled("prediction")[rows], design.masses[rows]

    def of(self, metric: str) -> Scores:
        """Give a metric's scores, NaN throughout if the model has none."""
        return self.scores.get(metric) or Scores(np.full(len(self.values), np.nan))
