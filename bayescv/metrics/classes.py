"""Metrics of classes that score each row."""

from dataclasses import replace

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import CLASSES, MULTILABEL
from bayescv.errors import InputError
from bayescv.metrics.base import Metric, Scale
from bayescv.metrics.errors import MSE
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise


def scores_classes(data: Dataset) -> bool:
    """Tell whether every prediction can be read as a choice among classes."""
    has_two_values = data.target.shape[1] == 1 and len(np.unique(data.target)) <= 2
    return data.kind.holds in (CLASSES, MULTILABEL) or has_two_values


def with_decisions(values: Pointwise, data: Dataset) -> Pointwise:
    """Let a model of classes choose the most probable, where it makes no choice of its own."""
    if (predicted := values.prediction) is None or (targets := data.kind.targets) is None:
        return values
    if data.kind.has_indicators:
        likeliest = predicted.argmax(axis=1)
    else:
        likeliest = np.abs(predicted - targets.T).argmin(axis=1)
    own = values.filled("decision")
    return replace(values, decision=np.where(np.isnan(own), likeliest, own))


def chances_of(values: Pointwise, data: Dataset) -> np.ndarray | None:
    """Give the predictions if they are probabilities: not bare labels, and no regressor's."""
    is_of_classes = values.decision is not None and data.kind.holds in (CLASSES, MULTILABEL)
    return values.prediction if is_of_classes and not values.filled("is_label").any() else None


class _OfClasses(Metric):
    def check(self, data: Dataset) -> None:
        """Refuse a response that is no class."""
        if not scores_classes(data):
            raise InputError(
                "Metrics of classes, such as error_rate, accuracy and brier, need a response with "
                "two values, or models that all predict classes. Leave them out."
            )


class Brier(_OfClasses, MSE):
    """The MSE of a classifier."""

    scale = replace(MSE.scale, title=None)


class ErrorRate(_OfClasses):
    """The share of rows given the wrong class."""

    scale = Scale(title="error rate", counts_rows=True, is_blind=True)
    needs = Need.MEAN | Need.DECISION

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Go by the model's own decision if it has one, and else by the nearest class."""
        if (prediction := values.prediction) is None:
            return None
        target = data.target[rows]
        if values.decision is not None:
            truth = target if data.codes is None else data.codes[rows]
            wrong = (values.decision != truth).reshape(len(rows), -1).any(axis=1)
        else:
            classes = data.target if data.kind.targets is None else data.kind.targets
            middle = (classes.min() + classes.max()) / 2
            wrong = ((prediction > middle) != (target > middle)).any(axis=1)
        return np.where(np.isnan(prediction).any(axis=1), np.nan, wrong)


class LogLoss(_OfClasses):
    """Minus the mean log probability. As in scikit-learn, no probability counts as quite 0."""

    scale = Scale(is_log_density=True)
    needs = Need.MEAN | Need.DECISION

    def check(self, data: Dataset) -> None:
        """Refuse several labels, where it would reward a model that says yes to all."""
        super().check(data)
        if data.kind.holds == MULTILABEL:
            raise InputError("Log loss needs one class a row. For several labels, use 'log_score'.")

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Look up the probability of each row's class."""
        if (chances := chances_of(values, data)) is None:
            return None
        target = data.target[rows]
        of_seen = (chances * target).sum(axis=1)
        if target.shape[1] == 1:
            of_seen += ((1 - chances) * (1 - target))[:, 0]
        return -np.log(np.maximum(of_seen, np.finfo(float).eps))
