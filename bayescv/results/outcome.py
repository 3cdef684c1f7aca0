"""The pointwise values of one model under one scheme."""

from dataclasses import dataclass, field

import numpy as np

from bayescv.stats.differences import Sample
from bayescv.stats.heldout import Columns

# The `source` column holds positions in this tuple. Where repeats differ, the later one shows.
SOURCES = ("", "psis", "fold", "closed_form", "waic", "refit")
PSIS, FOLD, CLOSED_FORM, WAIC, REFIT = range(1, len(SOURCES))

HIGHER_IS_BETTER = frozenset({"elpd", "r2", "q2", "log_score"})


@dataclass(frozen=True)
class Design:
    """How a scheme split the data, which is the same for every model.

    Attributes
    ----------
    kind : {"folds", "loo", "waic", "lfo", "test"}
    description, task : str
        The scheme, and the prediction task that it scores, in words.
    counts : ndarray of shape (n,)
        The trials scored in each observation; 0 where it was never tested.
    train_sizes : tuple
        The smallest and the largest training set.
    clusters : ndarray of shape (n,) or None
        Codes by which standard errors are clustered.
    overlap : int
        The number of neighbouring forecasts on each side that share rows with one.
    joint : bool
        Whether the rows held out together have one joint density.
    repeats : ndarray of shape (folds,) or None
        The repeat that each fold belongs to.
    layout : ndarray of shape (some folds, some observations) or None
        0 for unused, 1 for training and 2 for testing.
    """

    kind: str
    description: str
    task: str
    counts: np.ndarray
    train_sizes: tuple[int, int]
    n_folds: int
    clusters: np.ndarray | None = None
    overlap: int = 0
    joint: bool = False
    repeats: np.ndarray | None = None
    layout: np.ndarray | None = None

    @property
    def tested(self) -> np.ndarray:
        """Which observations were scored."""
        return self.counts > 0

    @property
    def n_repeats(self) -> int:
        """How many times the split was repeated."""
        return 1 if self.repeats is None else int(self.repeats[-1]) + 1

    def sample(self, among: np.ndarray | None = None) -> Sample:
        """Describe the dependence among the tested observations, or some of them."""
        among = self.tested if among is None else among
        clusters = None if self.clusters is None else self.clusters[among]
        return Sample(self.counts[among], clusters, self.overlap)


@dataclass(frozen=True)
class Outcome:
    """One model under one scheme.

    Attributes
    ----------
    columns : dict of ndarray
        One entry for each observation, NaN where it was not tested. A column that the model
        cannot give is absent. Further metrics are named ``metric:<name>``.
    folds : dict of ndarray
        Each fold's ``size`` and its sums of ``elpd`` and ``squared_error``.
    elpd_mcse : float
        The Monte Carlo error of the total ELPD.
    choices : tuple of str
        What a model that selects chose in each fold.
    """

    columns: Columns
    folds: Columns = field(default_factory=dict)
    elpd_mcse: float = 0.0
    choices: tuple[str, ...] = ()

    def column(self, name: str, fill: float = np.nan) -> np.ndarray:
        """Give a column, or `fill` throughout if the model has none."""
        if name in self.columns:
            return self.columns[name]
        return np.full(len(self.columns["source"]), fill)

    def marked(self, name: str) -> np.ndarray:
        """Give the observations for which a yes-or-no column says yes."""
        return np.flatnonzero(self.column(name) > 0)

    def values(self, metric: str) -> np.ndarray:
        """Give a metric's pointwise values."""
        return self.column(_column_of(metric))

    def scatter(self, metric: str) -> np.ndarray:
        """Give values whose squares add up to the variation among each observation's trials."""
        absent = np.zeros((len(self.columns["source"]), 1))
        return self.columns.get(f"scatter:{_column_of(metric)}", absent)


def _column_of(metric: str) -> str:
    return {"elpd": "elpd", "mse": "squared_error"}.get(metric, f"metric:{metric}")
