"""What a Bayesian model says it observed."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import CLASSES
from bayescv.data.times import Clock


@dataclass(frozen=True)
class Response:
    """The observations that a model scores.

    An observation is usually a row. Rows with a missing response have none, and a binomial row
    scored by trial has two: its failures and its successes.

    Attributes
    ----------
    values : ndarray of shape (n,) or (n, outputs)
        NaN where they are not known: in a potential, or in stored draws without their data.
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
        The number of classes, coded from `first_class`; 0 for a numeric response.
    open_classes : int or None
        Set if the model does not declare what it predicts: the classes that it would have, if the
        user or another model says that y holds classes.
    class_labels : tuple or None
        The label of each code, if the user wrote labels and a library coded them.
    code_names : tuple or None
        Likewise for more than two classes, which are scored by code and named only in predictions.
    clocks : tuple of Clock
        The times of the table's rows, beyond any in `labels`.
    n_matrix_rows : int or None
        The rows of a matrix response that is scored by cell without the user having said so.
    name : str or None
    """

    values: np.ndarray
    positions: np.ndarray
    n_rows: int
    labels: pd.Index | None = None
    trials: np.ndarray | None = None
    is_mass: np.ndarray | None = None
    n_classes: int = 0
    open_classes: int | None = None
    class_labels: tuple[str, ...] | None = None
    code_names: tuple[str, ...] | None = None
    clocks: tuple[Clock, ...] = ()
    n_matrix_rows: int | None = None
    name: str | None = None

    @property
    def known(self) -> bool:
        """Whether any of the values are known."""
        return not np.isnan(self.values).all()

    @property
    def range(self) -> float:
        """The span of the values, or 1 if they have none."""
        return float(np.ptp(self.values, axis=0).max()) or 1.0

    @property
    def first_class(self) -> int:
        """The code of the first class: 0, or 1 where the codes reach the class count."""
        return int(self.values.max() == self.n_classes)

    def settled(self, holds: str | None) -> "Response":
        """Let an open response hold what y is declared to hold, if anything declares that."""
        if holds is None or not self.open_classes:
            return self
        n_classes = self.open_classes if holds == CLASSES else 0
        return replace(self, n_classes=n_classes, open_classes=None)

    def take(self, chosen: np.ndarray) -> "Response":
        """Keep some observations, in their rows of the table."""
        names = ("values", "positions", "trials", "is_mass")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{n: one[chosen] for n, one in arrays.items() if one is not None})

    def name_rows(self, observations: np.ndarray) -> list:
        """Give the row labels of some observations."""
        rows = np.unique(self.positions[observations])
        return list(rows if self.labels is None else self.labels[rows])

    def class_targets_in(self, data: Dataset) -> np.ndarray | None:
        """Give what each of the model's classes stands for on the scale that is scored."""
        if not self.n_classes or data.kind.targets is None:
            return None
        # A class that never occurs is known to the data set by its code alone.
        numeric = data.y.dtype.kind in "biuf"
        codes = self.first_class + np.arange(self.n_classes)
        classes = data.kind.codes_of(codes if numeric else np.char.mod("unseen %d", codes))
        classes[self.values.astype(int) - self.first_class] = data.codes
        return data.kind.targets[classes]


def same_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare responses, allowing for single precision and for unknown values, but no more."""
    spread = np.ma.masked_invalid(second).std(axis=0)
    tolerance = np.minimum(1e-6 * np.abs(second) + 1e-9 * spread, 1e-3 * spread + 1e-12)
    return ~(np.abs(first - second) > np.asarray(tolerance)).reshape(len(first), -1).any(axis=1)


def is_rescaled(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two responses differ only by a shift and a scale."""
    if first.ndim > 1 or second.dtype.kind not in "iuf" or len(np.unique(second)) < 3:
        return False
    return bool(np.ptp(first) and abs(np.corrcoef(first, second)[0, 1]) > 1 - 1e-10)
