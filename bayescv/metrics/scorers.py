"""scikit-learn's scorers. One that equals a built-in metric is that metric, with its own sign."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import metrics

from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import MULTILABEL, ResponseKind
from bayescv.errors import InputError
from bayescv.metrics.base import Metric, Scale
from bayescv.metrics.classes import Brier, ErrorRate, LogLoss, chances_of
from bayescv.metrics.errors import MAE, MSE
from bayescv.metrics.fold_scorer import CHANCES, MARGINS, PREDICT, FoldScorer, labels_of
from bayescv.metrics.folds import AUC
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise

# Each function is offset + slope * metric, if it reads this method and is given no options.
EQUIVALENTS: dict[Any, tuple[str, Metric, float, float]] = {
    metrics.mean_squared_error: (PREDICT, MSE(), 0, 1),
    metrics.mean_absolute_error: (PREDICT, MAE(), 0, 1),
    metrics.accuracy_score: (PREDICT, ErrorRate(), 1, -1),
    metrics.zero_one_loss: (PREDICT, ErrorRate(), 0, 1),
    metrics.brier_score_loss: (CHANCES, Brier(), 0, 1),
    metrics.log_loss: (CHANCES, LogLoss(), 0, 1),
}


def is_scorer(given: Any) -> bool:
    """Tell what ``make_scorer`` gives from a plain function."""
    return callable(given) and hasattr(given, "_score_func")


def name_of(scorer: Any) -> str:
    """Name a scorer after its function."""
    function = getattr(scorer._score_func, "func", scorer._score_func)
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def takes_weights(scorer: Any) -> bool:
    """Tell whether a scorer's function can be given sample weights."""
    parameters = inspect.signature(scorer._score_func).parameters
    return "sample_weight" in parameters


def metric_of(scorer: Any) -> Metric:
    """Give the metric that a scorer stands for. scikit-learn has no public way to take it apart."""
    function, sign, options = scorer._score_func, scorer._sign, dict(scorer._kwargs)
    methods = tuple(np.atleast_1d(scorer._response_method).tolist())
    if not options and function is metrics.roc_auc_score and sign > 0 and CHANCES in methods:
        return AUC(by_margin=methods[0] == MARGINS)
    if not options and (found := EQUIVALENTS.get(function)) and methods == found[:1]:
        method, metric, offset, slope = found
        return Restated(metric, method, sign * offset, sign * slope)
    return FoldScorer(function, sign, options, methods, name_of(scorer), takes_weights(scorer))


@dataclass(frozen=True)
class Restated(Metric):
    """A built-in metric as a scorer gives it: ``offset + slope * metric``, from one method."""

    metric: Metric
    method: str
    offset: float
    slope: float

    needs = Need.MEAN | Need.DECISION

    def __post_init__(self) -> None:
        scale = replace(self.metric.scale, higher_is_better=True, perfect=self.offset, title=None)
        object.__setattr__(self, "scale", scale)

    def _is_of_labels(self, data: Dataset) -> bool:
        """Tell whether a classifier's error is that of its labels, taken as numbers."""
        is_of_numbers = self.method == PREDICT and not self.scale.counts_rows
        return is_of_numbers and (data.kind.classes is not None or data.kind.holds == MULTILABEL)

    def scale_on(self, data: Dataset) -> Scale:
        """Say that errors of labels are no Brier score."""
        if not self._is_of_labels(data):
            return self.scale
        return replace(self.scale, comparable_by=None, follows_mse=False, is_blind=True)

    def check(self, data: Dataset) -> None:
        """Refuse what the metric does, and errors of labels that are text."""
        self.metric.check(data)
        if self._is_of_labels(data) and data.y.dtype.kind not in "biuf":
            raise InputError("A scorer of errors needs numbers, but y holds text. Use 'accuracy'.")

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Score what the scorer would have asked the model for."""
        if self.method == CHANCES and chances_of(values, data) is None:
            return None
        if self._is_of_labels(data) and values.decision is not None:
            labels = labels_of(values, data.kind).astype(float).reshape(len(rows), -1)
            target = data.y.astype(float).reshape(len(data.y), -1)
            values = Pointwise(prediction=labels)
            data = replace(data, target=target, kind=ResponseKind())
        scores = self.metric.score(values, data, rows)
        return None if scores is None else self.offset + self.slope * scores
