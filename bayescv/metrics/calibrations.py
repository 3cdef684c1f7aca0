"""The figures of merit of a calibration: bias, SEP and RPD."""

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.metrics.base import Metric, Scale
from bayescv.stats.pointwise import Pointwise


class Bias(Metric):
    """The mean of the prediction less the response. It is judged by its size."""

    scale = Scale(is_signed=True)

    def check(self, data: Dataset) -> None:
        """Refuse several outputs, whose errors would cancel."""
        if data.target.shape[1] > 1:
            raise InputError(
                "bias, sep and rpd need one number a row. Leave them out: result.by_output() gives "
                "them for each output."
            )

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Give the errors."""
        return None if values.prediction is None else (values.prediction - data.target[rows])[:, 0]


class SEP(Bias):
    """The standard error of prediction: the deviation of the errors around their bias."""

    scale = Scale(is_pooled=True, title="SEP", power=1)

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Give the errors and their squares, which are averaged over repeats apart."""
        errors = super().score(values, data, rows)
        return None if errors is None else np.column_stack([errors, errors**2])

    def pool(self, scores: np.ndarray, data: Dataset, masses: np.ndarray) -> np.ndarray:
        """Linearise the deviation."""
        deviation, relative = _deviation(scores[:, 0], scores[:, 1], masses, data.horizon)
        return deviation * (1 + relative)


class RPD(SEP):
    """The standard deviation of the response over the SEP."""

    scale = Scale(higher_is_better=True, is_pooled=True, title="RPD", power=1)

    def pool(self, scores: np.ndarray, data: Dataset, masses: np.ndarray) -> np.ndarray:
        """Linearise the ratio."""
        y = data.target[:, 0] - data.target[masses > 0, 0].mean()
        spread, of_spread = _deviation(y, y**2 + np.ravel(data.scatter), masses, data.horizon)
        sep, of_sep = _deviation(scores[:, 0], scores[:, 1], masses, data.horizon)
        with np.errstate(all="ignore"):
            return spread / sep * (1 + of_spread - of_sep)


def _deviation(
    values: np.ndarray, squares: np.ndarray, masses: np.ndarray, horizon: float
) -> tuple[float, np.ndarray]:
    """Give a standard deviation, and each row's influence on its logarithm."""
    tested, size = masses > 0, masses.sum() * horizon
    mean = np.average(values[tested], weights=masses[tested])
    centred = squares - 2 * mean * values + mean**2
    variance = np.average(centred[tested], weights=masses[tested])
    relative = (centred / variance - 1) / 2 if variance > 0 else 0 * centred
    return np.sqrt(max(variance, 0) * size / max(size - 1, 1)), relative
