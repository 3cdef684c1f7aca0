"""Metrics of the predicted mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.metrics.base import Metric, Scale
from bayescv.stats.pointwise import Pointwise


def squared_error(prediction: np.ndarray, data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Sum over classes, as the Brier score does, and average over outputs."""
    return _over_columns(np.square(prediction - data.target.take(rows, axis=0)), data)


def _over_columns(squares: np.ndarray, data: Dataset) -> np.ndarray:
    total = squares.sum(axis=1)
    return total if data.kind.has_indicators else total / data.target.shape[1]


class MSE(Metric):
    """Mean squared error. That of bare labels is an error rate, and no Brier score."""

    scale = Scale(comparable_by="is_label", title="MSE", follows_mse=True)

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Give the squared errors."""
        return None if values.prediction is None else squared_error(values.prediction, data, rows)


class MAE(Metric):
    """Mean absolute error."""

    scale = Scale(comparable_by="is_label", title="MAE")

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Give the absolute errors, averaged over outputs."""
        if values.prediction is None:
            return None
        return np.abs(values.prediction - data.target[rows]).mean(axis=1)


class RMSE(MSE):
    """The root of the pooled MSE."""

    scale = replace(MSE.scale, is_pooled=True, title="RMSE", power=1)

    def pool(self, scores: np.ndarray, data: Dataset, masses: np.ndarray) -> np.ndarray:
        """Linearise the root."""
        root = np.sqrt(np.average(scores[masses > 0], weights=masses[masses > 0]))
        return (root + scores / root) / 2 if root > 0 else root * scores


class R2(MSE):
    """One minus the MSE over the variance of the tested rows."""

    scale = replace(MSE.scale, higher_is_better=True, is_pooled=True, perfect=1.0, title=None)

    def pool(self, scores: np.ndarray, data: Dataset, masses: np.ndarray) -> np.ndarray:
        """Linearise the ratio."""
        tested = masses > 0
        centre = np.average(data.target[tested], axis=0, weights=masses[tested])
        spread = _over_columns(np.square(data.target - centre) + data.scatter, data)
        variance = np.average(spread[tested], weights=masses[tested])
        with np.errstate(all="ignore"):
            ratio = np.average(scores[tested], weights=masses[tested]) / variance
            return 1 - ratio - (scores - ratio * spread) / variance


@dataclass(frozen=True)
class UserLoss(Metric):
    """The user's ``loss(y, prediction)``."""

    name: str
    loss: Callable[[np.ndarray, np.ndarray], Any]

    def check(self, data: Dataset) -> None:
        """Try the loss on a constant prediction."""
        if not np.isnan(data.target).any():
            typical = np.tile(data.target.mean(axis=0), (len(data.rows), 1))
            self.score(Pointwise(prediction=typical), data, data.rows)

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Call the loss."""
        if (prediction := values.prediction) is None:
            return None
        y = data.target[rows].argmax(axis=1) if data.kind.has_indicators else data.target[rows]
        if prediction.shape[1] == 1:
            y, prediction = y[:, 0], prediction[:, 0]
        losses = np.asarray(self.loss(y, prediction.copy()), dtype=float)
        if losses.shape != (len(rows),):
            raise InputError(
                f"Metric {self.name!r} gave shape {losses.shape} for {len(rows)} rows. It must "
                "give one loss for each row, not their average."
            )
        return losses
