"""The observations that all models of a comparison share, and ways to split them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Fold:
    """One training set and one test set.

    Attributes
    ----------
    test : ndarray
        The observations held out.
    train : ndarray or None
        The observations trained on, in order; None for all the others.
    taken : ndarray or None
        How many trials of each test observation are held out; None for all of them.
    """

    test: np.ndarray
    train: np.ndarray | None = None
    taken: np.ndarray | None = None

    def test_counts(self, counts: np.ndarray) -> np.ndarray:
        """Give the trials held out of each test observation."""
        return counts[self.test] if self.taken is None else self.taken

    def weights(self, counts: np.ndarray) -> np.ndarray:
        """Give each observation's weight in the training likelihood."""
        if self.train is None:
            weights = counts.copy()
            weights[self.test] -= self.test_counts(counts)
        else:
            weights = np.zeros_like(counts)
            weights[self.train] = counts[self.train]
        return weights


@dataclass(frozen=True)
class Dataset:
    """The checked input of a comparison.

    Attributes
    ----------
    X : array-like or None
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
    classes : ndarray or None
        Set if any model predicts classes. `codes` indexes it, and `class_targets` has the row of
        `target` for each class.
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
    classes: np.ndarray | None = None
    codes: np.ndarray | None = None
    class_targets: np.ndarray | None = None
    by_trial: bool = False

    @property
    def unit(self) -> str:
        """What is held out."""
        return "group" if self.groups is not None else "trial" if self.by_trial else "row"

    @property
    def is_timed(self) -> bool:
        """Whether the row labels are times."""
        return isinstance(self.labels, pd.DatetimeIndex | pd.PeriodIndex)

    @property
    def n_units(self) -> int:
        """How many units are in use."""
        if self.groups is not None:
            return len(np.unique(self.groups[self.rows]))
        return int(self.trials.sum())

    def members(self) -> list[np.ndarray]:
        """Give the observations of each group, or each observation alone."""
        if self.groups is None:
            return list(self.rows[:, None])
        rows = self.rows[np.argsort(self.groups[self.rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(self.groups[rows])) + 1)

    def training_rows(self, fold: Fold) -> np.ndarray:
        """Give the observations that a fold trains on, in order."""
        if fold.train is not None:
            return fold.train
        return self.rows[fold.weights(self.trials)[self.rows] > 0]

    def training_set(self, fold: Fold) -> "Dataset":
        """Set aside everything that a fold does not train on."""
        return replace(self, trials=fold.weights(self.trials), rows=self.training_rows(fold))

    def name_rows(self, observations: np.ndarray) -> tuple:
        """Give the row labels of some observations."""
        return tuple(self.labels[np.unique(self.positions[observations])].tolist())

    def observations_of(self, table_rows: Any) -> np.ndarray:
        """Give the observations in rows of the user's table, in the order of those rows."""
        rank = np.full(len(self.labels), -1)
        rank[table_rows] = np.arange(len(table_rows))
        found = np.flatnonzero(rank[self.positions] >= 0)
        return found[np.argsort(rank[self.positions[found]], kind="stable")]

    def class_codes(self, labels: np.ndarray) -> np.ndarray:
        """Give the positions of some labels among the classes."""
        labels = np.asarray(labels)
        return pd.Index(self.classes).get_indexer(labels * 1 if labels.dtype == bool else labels)

    def name_unit(self, observations: np.ndarray) -> str:
        """Name the row or group that some observations make up."""
        if self.groups is None or self.group_names is None:
            return f"row {self.labels[self.positions[observations[0]]]}"
        return f"group {self.group_names[self.groups[observations[0]]]}"
