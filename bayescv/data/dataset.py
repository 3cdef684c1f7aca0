"""The observations that all models of a comparison share, and ways to split them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.response_kind import ResponseKind
from bayescv.data.times import INDEX, Clock


@dataclass(frozen=True)
class HoldOut:
    """Some observations to predict, and the training set to predict them from.

    Attributes
    ----------
    test : ndarray
        The observations held out.
    train : ndarray or None
        The observations trained on, in order; None for all the others.
    taken : ndarray or None
        How many trials of each test observation are held out; None for all of them.
    joint : bool
        Whether the test observations have one density together, and not one each.
    """

    test: np.ndarray
    train: np.ndarray | None = None
    taken: np.ndarray | None = None
    joint: bool = False


@dataclass(frozen=True)
class Dataset:
    """The checked input of a comparison.

    Attributes
    ----------
    X : array-like or None
        The features, with a row for each observation.
    y : ndarray
        The response as estimators get it.
    target : ndarray of shape (n, outputs)
        What predictions are compared with: numbers, or class indicators.
    labels : pandas.Index
        One for each row of the user's table.
    positions : ndarray of shape (n,)
        Each observation's row in that table.
    trials : ndarray of shape (n,)
        The trials each observation stands for; 0 where it is set aside.
    rows : ndarray
        The observations in use, in order.
    groups : ndarray of shape (n,) or None
        Codes into `group_names`.
    weights : ndarray of shape (n,) or None
        The user's sampling weights, all above 0 and scaled to average 1. None if they are equal.
    kind : ResponseKind
    codes : ndarray of shape (n,) or None
        Places among ``kind.classes``.
    strata : ndarray of shape (n,) or None
        Codes that shuffled folds share out evenly.
    clocks : tuple of Clock
        Each observation's time, in all the places where one is given.
    by_trial : bool
        Whether single trials of a binomial response are held out.
    lag : int or None
        The nearest earlier row whose response is among the features.
    n_matrix_rows : int or None
        The rows of a matrix-shaped response, if its cells are scored and the user did not say so.
    horizon, scatter
        Where each observation stands for a forecast, and has its mean as the target: how many
        rows there are for each, and their variance around that mean.
    """

    X: Any
    y: np.ndarray
    target: np.ndarray
    labels: pd.Index
    positions: np.ndarray
    trials: np.ndarray
    rows: np.ndarray
    groups: np.ndarray | None = None
    group_names: np.ndarray | None = None
    weights: np.ndarray | None = None
    kind: ResponseKind = ResponseKind()
    codes: np.ndarray | None = None
    strata: np.ndarray | None = None
    clocks: tuple[Clock, ...] = ()
    by_trial: bool = False
    lag: int | None = None
    n_matrix_rows: int | None = None
    horizon: float = 1.0
    scatter: np.ndarray | float = 0.0

    @property
    def unit(self) -> str:
        """What is held out."""
        return "group" if self.groups is not None else "trial" if self.by_trial else "row"

    @property
    def times(self) -> np.ndarray | None:
        """The ranks of the times that index the observations, if they have such an index."""
        return next((clock.ticks for clock in self.clocks if clock.source == INDEX), None)

    @property
    def n_units(self) -> int:
        """How many units are in use."""
        if self.groups is not None:
            return len(np.unique(self.groups[self.rows]))
        return int(self.trials.sum())

    @property
    def groups_in_use(self) -> np.ndarray | None:
        """The group of each observation in `rows`."""
        return None if self.groups is None else self.groups[self.rows]

    @property
    def weights_in_use(self) -> np.ndarray | None:
        """The weight of each observation in `rows`."""
        return None if self.weights is None else self.weights[self.rows]

    def weighted(self, trials: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Give what so many trials of some observations count for in a score."""
        return trials if self.weights is None else trials * self.weights[rows]

    def members(self) -> list[np.ndarray]:
        """Give the observations of each group, or each observation alone."""
        if self.groups is None:
            return list(self.rows[:, None])
        rows = self.rows[np.argsort(self.groups[self.rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(self.groups[rows])) + 1)

    @property
    def in_sample(self) -> HoldOut:
        """The observations in use, as predicted by the fit to all of them."""
        return HoldOut(self.rows, self.rows)

    def test_trials(self, hold_out: HoldOut) -> np.ndarray:
        """Give the trials held out of each test observation."""
        return self.trials[hold_out.test] if hold_out.taken is None else hold_out.taken

    def training_trials(self, hold_out: HoldOut) -> np.ndarray:
        """Give the trials of each observation that a hold-out trains on."""
        if hold_out.train is None:
            trials = self.trials.copy()
            trials[hold_out.test] -= self.test_trials(hold_out)
        else:
            trials = np.zeros_like(self.trials)
            trials[hold_out.train] = self.trials[hold_out.train]
        return trials

    def training_set(self, hold_out: HoldOut) -> "Dataset":
        """Set aside everything that a hold-out does not train on."""
        trials = self.training_trials(hold_out)
        rows = self.rows[trials[self.rows] > 0] if hold_out.train is None else hold_out.train
        return replace(self, trials=trials, rows=rows)

    def latest(self, window: int) -> "Dataset":
        """Keep the last rows or, in a panel, the last times."""
        times = pd.factorize(self.rows if self.groups is None else self.groups_in_use)[0]
        return self.training_set(HoldOut(self.rows[times <= times[-1] - window]))

    def name_rows(self, observations: np.ndarray) -> tuple:
        """Give the row labels of some observations."""
        return tuple(self.labels[np.unique(self.positions[observations])].tolist())

    def observations_of(self, table_rows: Any) -> np.ndarray:
        """Give the observations in rows of the user's table, in the order of those rows."""
        rank = np.full(len(self.labels), -1)
        rank[table_rows] = np.arange(len(table_rows))
        found = np.flatnonzero(rank[self.positions] >= 0)
        return found[np.argsort(rank[self.positions[found]], kind="stable")]

    def name_unit(self, observations: np.ndarray) -> str:
        """Name the row or group that some observations make up."""
        if self.groups is None or self.group_names is None:
            return f"row {self.labels[self.positions[observations[0]]]}"
        return f"group {self.group_names[self.groups[observations[0]]]}"
