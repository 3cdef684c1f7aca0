"""Metrics of a set of rows, AUC among them.

As in ``cross_val_score``, each fold is scored apart and the scores are averaged. Each row's
influence on its fold's score then gives paired standard errors, as a row's loss does.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.metrics.base import Metric, Scale, Tests
from bayescv.stats.draws import Need
from bayescv.stats.patterns import row_patterns
from bayescv.stats.pointwise import Pointwise
from bayescv.stats.uncertainty.auc import auc


class FoldMetric(Metric):
    """A metric of all the rows of a fold together."""

    needs = Need.MEAN | Need.DECISION | Need.MARGIN

    @abstractmethod
    def of_fold(
        self, values: Pointwise, data: Dataset, rows: np.ndarray, trials: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Give a fold's score, and each of its rows' influence. A NaN leaves the model no score."""

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Score the rows as one fold."""
        return self.score_tests(values, data, Tests(rows, data.trials[rows], None))

    def score_tests(self, values: Pointwise, data: Dataset, tests: Tests) -> np.ndarray | None:
        """Give the mean score of the folds, beside each row's influence on it."""
        if values.prediction is None or np.isnan(values.prediction).any():
            return None
        folds = self.scored_folds(data, tests)
        found = [
            self.of_fold(values.take(inside), data, tests.rows[inside], tests.trials[inside])
            for inside in folds
        ]
        scores, influences = [one[0] for one in found], [one[1] for one in found]
        return self.averaged(data, tests, folds, scores, influences, by_weight=True)

    def scored_folds(self, data: Dataset, tests: Tests) -> list[np.ndarray]:
        """Give the places of each fold's values. A ranking skips the folds that lack a class."""
        numbers = np.zeros(len(tests.rows), dtype=int) if tests.folds is None else tests.folds
        folds = np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1)
        if not self.ranks_rows:
            return folds
        lacking = lack_a_class(data, [tests.rows[inside] for inside in folds])
        return [inside for inside, lacks in zip(folds, lacking, strict=True) if not lacks]

    def averaged(
        self,
        data: Dataset,
        tests: Tests,
        folds: list[np.ndarray],
        scores: list[float],
        influences: list[np.ndarray],
        by_weight: bool,
    ) -> np.ndarray | None:
        """Give the folds' mean score, beside each row's influence on it."""
        if not folds or np.isnan(scores).any():
            return None
        masses = data.weighted(tests.trials, tests.rows)
        totals = np.array([masses[inside].sum() for inside in folds])
        shares = fold_shares(data, masses, folds, by_weight)
        mean, influence = shares @ scores, np.zeros(len(masses))
        for number, inside in enumerate(folds):
            own = influences[number] / totals[number]
            if len(folds) > 1:
                # Influences sum to 0 in each fold, which hides how far it is from the others.
                carries = self._carriers(data, tests.rows[inside])
                departure = (scores[number] - mean) * np.sqrt(len(folds) / (len(folds) - 1))
                own = own + carries / masses[inside][carries].sum() * departure
            influence[inside] = own * shares[number] * masses.sum()
        return np.column_stack([np.full(len(masses), mean), influence])

    def _carriers(self, data: Dataset, rows: np.ndarray) -> np.ndarray:
        """Mark the rows that a fold's luck is put down to: for a ranking, its rarest class."""
        if not self.ranks_rows:
            return np.ones(len(rows), dtype=bool)
        classes = row_patterns([data.target[rows]], len(rows))
        return classes == np.bincount(classes).argmin()

    def pool(self, scores: np.ndarray, data: Dataset, masses: np.ndarray) -> np.ndarray:
        """Spread the influences around the score."""
        score, influence = scores.T
        return score + influence - np.average(influence[masses > 0], weights=masses[masses > 0])


def fold_shares(
    data: Dataset, masses: np.ndarray, folds: list[np.ndarray], by_weight: bool
) -> np.ndarray:
    """Let folds count by their total weights if there are weights, and else evenly."""
    is_weighted = by_weight and data.weights is not None
    shares = np.array([masses[inside].sum() if is_weighted else 1.0 for inside in folds])
    return shares / shares.sum()


def lack_a_class(data: Dataset, folds: list[np.ndarray]) -> list[bool]:
    """Tell which sets of observations lack a class that another has, or have just one."""
    tested = data.target[np.concatenate(folds)]
    varies = np.ptp(tested, axis=0) > 0
    return [not (varies.any() and np.ptp(data.target[f], axis=0)[varies].all()) for f in folds]


def margins_of(values: Pointwise) -> np.ndarray | None:
    """Give the decision function, if the model has one in every fold."""
    return None if np.isnan(values.filled("margin")).any() else values.margin


@dataclass(frozen=True)
class AUC(FoldMetric):
    """The chance that a row of the second class is ranked above one of the first."""

    by_margin: bool = True

    scale = Scale(
        higher_is_better=True, is_pooled=True, perfect=1.0, title="AUC", is_blind=True, chance=0.5
    )
    ranks_rows = True

    def check(self, data: Dataset) -> None:
        """Refuse a response that does not have two values."""
        if data.target.shape[1] > 1 or len(np.unique(data.target)) != 2:
            raise InputError("roc_auc needs two classes. For more, use 'roc_auc_ovr'.")

    def of_fold(
        self, values: Pointwise, data: Dataset, rows: np.ndarray, trials: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Rank by margins, as scikit-learn does, or by probabilities or a regressor's numbers."""
        scores = margins_of(values) if self.by_margin else None
        if scores is None and not values.filled("is_label").any():
            scores = values.prediction
        if scores is None:
            return np.nan, np.zeros(len(rows))
        # Rounding must not order the rows of a constant model.
        scores = scores * (np.ptp(scores) > 1e-12 * np.abs(scores).max())
        is_positive = data.target[rows, 0] == data.target.max()
        return auc(is_positive, scores[:, 0], data.weighted(trials, rows))
