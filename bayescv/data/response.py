"""What a Bayesian model says it observed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Response:
    """The observations that a model scores.

    An observation is usually a row. Rows with a missing response have none, and a binomial row
    scored by trial has two: its failures and its successes.

    Attributes
    ----------
    values : ndarray of shape (n,) or (n, outputs)
        NaN throughout if stored draws came without their data.
    positions : ndarray of shape (n,)
        The row of the user's table that each observation comes from.
    n_rows : int
        The rows in that table.
    labels : pandas.Index or None
        One label for each row of the table.
    trials : ndarray of shape (n,) or None
        The trials that each observation stands for.
    is_mass : ndarray of shape (n,) or None
        True where the likelihood is a probability, False where it is a density; None if unknown.
    n_classes : int
        The number of classes, coded from 0; 0 for a numeric response.
    class_targets : ndarray of shape (n_classes, outputs) or None
        What each class stands for on the scale that the comparison scores.
    """

    values: np.ndarray
    positions: np.ndarray
    n_rows: int
    labels: pd.Index | None = None
    trials: np.ndarray | None = None
    is_mass: np.ndarray | None = None
    n_classes: int = 0
    class_targets: np.ndarray | None = None

    @property
    def known(self) -> bool:
        """Whether the values are known."""
        return not np.isnan(self.values).all()

    def name_rows(self, observations: np.ndarray) -> list:
        """Give the row labels of some observations."""
        rows = np.unique(self.positions[observations])
        return list(rows if self.labels is None else self.labels[rows])

    def to_target(self, mean: np.ndarray) -> np.ndarray:
        """Turn means or class probabilities, one row each, into predictions."""
        if self.class_targets is None:
            return mean
        return (np.hstack([1 - mean, mean]) if mean.shape[1] == 1 else mean) @ self.class_targets
