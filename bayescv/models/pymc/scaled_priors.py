"""Priors whose locations and scales follow the training rows.

Each is a function of a weighted sum of features of theta, and only the weights depend on the
rows. So one compiled density serves every training set, and the priors of many sets at all draws
are one matrix product.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from bayescv.models.bayesian.model import PriorShift
from bayescv.models.pymc.graphs.batching import OverDraws
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.stats.moments import NearbyMoments, moments

NU = 4

# Log densities up to a constant, from the weighted sum. `xp` is NumPy or PyTensor.
KERNELS: dict[str, Callable[[Any, Any], Any]] = {
    "normal of squares": lambda total, xp: -total / 2,
    "normal": lambda total, xp: -(total**2) / 2,
    "student of squares": lambda total, xp: -(NU + 1) / 2 * xp.log1p(total / NU),
}


@dataclass(frozen=True)
class ScaledPrior:
    """One factor of the prior.

    Attributes
    ----------
    kernel : str
        A key of `KERNELS`.
    features : list of graph
        Frozen scalars, and vectors of a static length.
    weigh : callable
        Takes the columns' means and deviations, of shape (sets, columns), and gives the weights
        of the features, of shape (sets, features).
    log_jacobian : graph or float
    """

    kernel: str
    features: Sequence[Any]
    weigh: Callable[[np.ndarray, np.ndarray], np.ndarray]
    log_jacobian: Any = 0.0

    def log_density(self, weights: Any) -> Any:
        """Give the graph of the log density. Scalars stay scalars, which compile to faster code."""
        terms, start = [], 0
        for feature in self.features:
            size = feature.type.shape[0] if feature.ndim else 1
            own = weights[start : start + size] if feature.ndim else weights[start]
            terms.append((own * feature).sum())
            start += size
        return KERNELS[self.kernel](sum(terms), pt) + self.log_jacobian


class ScaledPriors:
    """The priors of one model that are scaled on columns of its data.

    Parameters
    ----------
    priors : dict
        For the name of each free variable, the factors that replace its prior.
    columns : ndarray of shape (rows, columns)
    rows : ndarray of shape (n,) or None
        The row of each observation, if rows are scored by trial.
    """

    def __init__(
        self,
        theta: Any,
        priors: dict[str, Sequence[ScaledPrior]],
        columns: np.ndarray,
        rows: np.ndarray | None = None,
    ) -> None:
        self.theta, self.names, self.columns, self.rows = theta, list(priors), columns, rows
        self.factors = [factor for factors in priors.values() for factor in factors]
        self.arrays = [pt.dvector() for _ in self.factors]
        self.log_densities = [
            factor.log_density(weights)
            for factor, weights in zip(self.factors, self.arrays, strict=True)
        ]

    def fit_data(self, training: np.ndarray) -> list[np.ndarray]:
        """Give the values of `arrays` for a training set."""
        if not self.factors:
            return []
        mean, std = moments(self.columns, self._row_counts(training))
        return [factor.weigh(mean[None], std[None])[0] for factor in self.factors]

    def shift(self, draws: np.ndarray, training: np.ndarray) -> PriorShift | None:
        """Give the ratio of priors between nearby training sets and this one."""
        if not self.factors:
            return None
        with PYTENSOR_LOCK:
            vectors = [pt.concatenate(list(map(pt.atleast_1d, f.features))) for f in self.factors]
        features = OverDraws([self.theta], vectors)(draws)
        nearby = NearbyMoments(self.columns, self._row_counts(training))

        def log_prior(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
            total = np.zeros((len(mean), len(draws)))
            for factor, values in zip(self.factors, features, strict=True):
                total += KERNELS[factor.kernel](factor.weigh(mean, std) @ values.T, np)
            return total

        present = log_prior(nearby.mean[None], nearby.std[None])
        return lambda changes: log_prior(*nearby(self._row_changes(changes, training))) - present

    def _row_counts(self, training: np.ndarray) -> np.ndarray:
        """Count a row of trials once while any of them is left, as a model built on it would."""
        if self.rows is None:
            return training
        return (np.bincount(self.rows, training, len(self.columns)) > 0).astype(float)

    def _row_changes(self, changes: sparse.csr_array, training: np.ndarray) -> sparse.csr_array:
        if self.rows is None:
            return changes
        entries = changes.tocoo()
        by_row = sparse.csr_array(
            (entries.data, (entries.row, self.rows[entries.col])),
            shape=(changes.shape[0], len(self.columns)),
        )
        before = np.bincount(self.rows, training, len(self.columns))[by_row.indices]
        by_row.data = (before + by_row.data > 0).astype(float) - (before > 0)
        return by_row
