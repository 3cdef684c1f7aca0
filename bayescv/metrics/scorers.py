"""AUC and scikit-learn's scorers, which score a set of rows and not each row.

As in ``cross_val_score``, each fold is scored apart and the scores are averaged. Each row's
influence on its fold's score then gives paired standard errors, as a row's loss does.
"""

import re
import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags
from sklearn.utils.metaestimators import available_if

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.metrics.base import Metric, Scale, Tests
from bayescv.stats.auc import auc
from bayescv.stats.draws import Need
from bayescv.stats.patterns import row_patterns
from bayescv.stats.pointwise import Pointwise

# With more distinct rows of two classes in a fold, those with like predictions share an influence.
MAX_JACKKNIFED, N_BINS = 200, 25
# Text labels that say for themselves that they are the positive class.
POSITIVE = ("yes", "y", "true", "t", "positive", "pos", "1")


class FoldMetric(Metric):
    """A metric of all the rows of a fold together."""

    needs = Need.MEAN | Need.DECISION | Need.MARGIN

    @abstractmethod
    def of_fold(
        self, values: Pointwise, data: Dataset, rows: np.ndarray, trials: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Give a fold's score, NaN if it has none, and each of its rows' influence."""

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Score the rows as one fold."""
        return self.score_tests(values, data, Tests(rows, data.trials[rows], None))

    def score_tests(self, values: Pointwise, data: Dataset, tests: Tests) -> np.ndarray | None:
        """Give the mean score of the folds that have one, beside each row's influence on it."""
        if values.prediction is None or np.isnan(values.prediction).any():
            return None
        folds = np.zeros(len(tests.rows), dtype=int) if tests.folds is None else tests.folds
        masses = data.weighted(tests.trials, tests.rows)
        scores, shares = np.full(len(folds), np.nan), np.zeros(len(folds))
        influence, fold_scores = np.zeros(len(folds)), []
        for fold in np.unique(folds):
            inside = np.flatnonzero(folds == fold)
            rows, trials = tests.rows[inside], tests.trials[inside]
            score, own = self.of_fold(values.take(inside), data, rows, trials)
            if not np.isnan(score):
                fold_scores.append(score)
                scores[inside], influence[inside] = score, own / masses[inside].sum()
                carries = self._carriers(data, rows, masses[inside])
                shares[inside] = carries / masses[inside][carries].sum()
        if not fold_scores:
            return None
        mean, n_folds = np.mean(fold_scores), len(fold_scores)
        if n_folds > 1:
            # Influences sum to 0 in each fold, which hides how far that fold is from the others.
            influence += shares * np.nan_to_num(scores - mean) * np.sqrt(n_folds / (n_folds - 1))
        influence *= masses.sum() / n_folds
        return np.column_stack([np.full(len(folds), mean), influence])

    def _carriers(self, data: Dataset, rows: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Mark the rows that a fold's luck is put down to: for a ranking, its rarest class."""
        if not self.ranks_rows:
            return masses > 0
        classes = row_patterns([data.target[rows]], len(rows))
        sizes = np.bincount(classes, masses > 0)
        return classes == np.where(sizes > 0, sizes, np.inf).argmin()

    def pool(self, scores: np.ndarray, data: Dataset, masses: np.ndarray) -> np.ndarray:
        """Spread the influences around the score."""
        score, influence = scores.T
        return score + influence - np.average(influence[masses > 0], weights=masses[masses > 0])


def _ordering(values: Pointwise) -> np.ndarray | None:
    """Give what orders the rows of a fold: margins if the model has them, as scikit-learn does."""
    if values.margin is not None and not np.isnan(values.margin).any():
        return values.margin
    return None if values.filled("is_label").any() else values.prediction


class AUC(FoldMetric):
    """The chance that a row of the second class is ranked above one of the first."""

    scale = Scale(higher_is_better=True, is_pooled=True, perfect=1.0)
    ranks_rows = True

    def check(self, data: Dataset) -> None:
        """Refuse a response that does not have two values."""
        if data.target.shape[1] > 1 or len(np.unique(data.target)) != 2:
            raise InputError("roc_auc needs two classes. For more, use 'roc_auc_ovr'.")

    def of_fold(
        self, values: Pointwise, data: Dataset, rows: np.ndarray, trials: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Rank by margins, probabilities or a regressor's predictions."""
        if (scores := _ordering(values)) is None:
            return np.nan, np.zeros(len(rows))
        # Rounding must not order the rows of a constant model.
        scores = scores * (np.ptp(scores) > 1e-12 * np.abs(scores).max())
        is_positive = data.target[rows, 0] == data.target.max()
        return auc(is_positive, scores[:, 0], data.weighted(trials, rows))


def is_scorer(given: Any) -> bool:
    """Tell what ``make_scorer`` gives from a plain function."""
    return type(given).__module__.startswith("sklearn.metrics") and callable(given)


def name_of(scorer: Any) -> str:
    """Name a scorer after its function."""
    return re.findall(r"\w+", repr(scorer))[1]


class Scorer(FoldMetric):
    """A scikit-learn scorer, with influences by the jackknife.

    One that was asked for by name gets class codes, so that any labels give the same score.
    """

    def __init__(self, scorer: Any, takes_codes: bool = False) -> None:
        self.scorer, self.takes_codes = scorer, takes_codes
        text = repr(scorer)
        perfect = 0.0 if "greater_is_better=False" in text else 1.0
        self.scale = Scale(higher_is_better=True, is_pooled=True, perfect=perfect)
        self.reads_decisions = "response_method='predict'" in text
        self.ranks_rows = not (self.reads_decisions or re.search("log_loss|brier|top_k", text))
        self.is_of_one_class = bool(re.search("=binary|average_precision|likelihood_ratio", text))

    def check(self, data: Dataset) -> None:
        """Try the scorer on the responses themselves, and refuse to guess the positive class."""
        classes = [] if data.classes is None else data.classes.tolist()
        is_text = len(classes) == 2 and isinstance(classes[1], str)
        is_guess = is_text and classes[1].lower() not in POSITIVE
        if is_guess and self.takes_codes and self.is_of_one_class:
            raise InputError(
                f"{name_of(self.scorer)} is about one class, which could be {classes[0]!r} or "
                f"{classes[1]!r}. Pass y == {classes[0]!r}, say, or a scorer from "
                "make_scorer(..., pos_label=...)."
            )
        try:
            perfect = Pointwise(prediction=data.target[data.rows])
            self._call(perfect, data, data.rows, data.weighted(data.trials[data.rows], data.rows))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{self.scorer!r} cannot score this response. {error}") from error

    def _call(
        self, values: Pointwise, data: Dataset, rows: np.ndarray, masses: np.ndarray
    ) -> float:
        if not masses.all():
            values, rows, masses = values.take(masses > 0), rows[masses > 0], masses[masses > 0]
        y, classes = data.y[rows], None
        if data.as_classes and data.classes is not None and data.codes is not None:
            classes = np.arange(len(data.classes)) if self.takes_codes else data.classes
            y = classes[data.codes[rows]]
        options = {} if (masses == 1).all() else {"sample_weight": masses}
        with warnings.catch_warnings(action="ignore"):
            return float(self.scorer(_Replay(values, classes), rows[:, None], y, **options))

    def score_tests(self, values: Pointwise, data: Dataset, tests: Tests) -> np.ndarray | None:
        """Take labels' influences from all folds at once, since one may hold few of a class."""
        scores = super().score_tests(values, data, tests)
        if scores is not None and self.reads_decisions and data.as_classes:
            scores[:, 1] = self.of_fold(values, data, tests.rows, tests.trials)[1]
        return scores

    def of_fold(
        self, values: Pointwise, data: Dataset, rows: np.ndarray, trials: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Leave out one trial of each kind of row."""
        masses = data.weighted(trials, rows)
        try:
            score = self._call(values, data, rows, masses)
        except (AttributeError, ValueError):
            # The model has no probabilities, or this fold lacks a class.
            return np.nan, np.zeros(len(rows))
        influence, target = np.zeros(len(rows)), data.target[rows]
        if self.reads_decisions and data.as_classes:
            kinds = row_patterns([target, _decisions(values)], len(rows))
        else:
            kinds = _kinds_of_row(values, target)
        for members in (
            pd.Series(kinds).groupby(np.where(masses > 0, kinds, np.nan)).indices.values()
        ):
            row, less = members[len(members) // 2], masses.copy()
            less[row] -= (one := masses[row] / trials[row])
            if self.ranks_rows and not less[(target == target[row]).all(axis=1)].any():
                continue
            try:
                influence[members] = (
                    (score - self._call(values, data, rows, less)) * less.sum() / one
                )
            except ValueError:
                continue
        influence = np.nan_to_num(influence)
        return score, influence - np.average(influence, weights=masses)


def _kinds_of_row(values: Pointwise, target: np.ndarray) -> np.ndarray:
    """Give equal codes to rows that have the same influence, or nearly so."""
    ordering = _ordering(values)
    arrays = [one for one in (target, values.prediction, ordering) if one is not None]
    kinds = row_patterns(arrays, len(target))
    is_binary = target.shape[1] == 1 and len(np.unique(target)) == 2
    if kinds.max() < MAX_JACKKNIFED or ordering is None or not is_binary:
        return kinds
    levels = np.linspace(0, 1, N_BINS + 1)
    edges = [np.quantile(ordering[target == value], levels) for value in np.unique(target)]
    bins = np.searchsorted(np.unique(edges), ordering)
    return row_patterns([target, bins], len(target))


def _flat(columns: np.ndarray) -> np.ndarray:
    return columns[:, 0] if columns.shape[1] == 1 else columns


def _chances(values: Pointwise) -> np.ndarray:
    chances = values.filled("prediction")
    return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances


def _decisions(values: Pointwise) -> np.ndarray:
    """Give the classifier's own choice of class, or else the most probable one."""
    own = values.filled("decision")
    return np.where(np.isnan(own), _chances(values).argmax(axis=1), own).astype(int)


class _Replay(BaseEstimator):
    """Answers a scorer with held-out predictions that were made before."""

    def __init__(self, values: Pointwise, classes_: np.ndarray | None) -> None:
        self.values, self.classes_ = values, classes_

    def predict(self, X: np.ndarray) -> np.ndarray:
        if self.classes_ is None:
            return _flat(self.values.filled("prediction"))
        return self.classes_[_decisions(self.values)]

    @available_if(
        lambda self: self.classes_ is not None and not self.values.filled("is_label").any()
    )
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return _chances(self.values)

    @available_if(lambda self: not np.isnan(self.values.filled("margin")).any())
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return _flat(self.values.filled("margin"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.classes_ is not None:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
