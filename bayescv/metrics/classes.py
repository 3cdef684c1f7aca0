"""Metrics of classes."""

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.metrics.base import Metric
from bayescv.metrics.errors import MSE
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise


def scores_classes(data: Dataset) -> bool:
    """Tell whether every prediction can be read as a choice among classes."""
    return data.has_indicators or (data.target.shape[1] == 1 and len(np.unique(data.target)) <= 2)


class _OfClasses(Metric):
    def check(self, data: Dataset) -> None:
        """Refuse a response that is no class."""
        if not scores_classes(data):
            raise InputError(
                "error_rate and brier need a response with two values, or models that all "
                "predict classes. Leave them out."
            )


class Brier(_OfClasses, MSE):
    """The MSE of a classifier."""


class ErrorRate(_OfClasses):
    """The share of rows given the wrong class."""

    needs = Need.MEAN | Need.DECISION

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Go by the model's own decision if it has one, and else by the most probable class."""
        if (prediction := values.prediction) is None:
            return None
        target = data.target[rows]
        if data.has_indicators:
            wrong = prediction.argmax(axis=1) != target.argmax(axis=1)
        else:
            classes = data.target if data.class_targets is None else data.class_targets
            middle = (classes.min() + classes.max()) / 2
            wrong = (prediction[:, 0] > middle) != (target[:, 0] > middle)
        by_chance = np.where(np.isnan(prediction).any(axis=1), np.nan, wrong)
        if values.decision is None or data.codes is None:
            return by_chance
        return np.where(np.isnan(values.decision), by_chance, values.decision != data.codes[rows])
