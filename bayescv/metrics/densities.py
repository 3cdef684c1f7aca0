"""Metrics of the whole predictive distribution."""

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.metrics.base import Metric, Scale
from bayescv.metrics.errors import squared_error
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise


class ELPD(Metric):
    """The summed log density. Unlike a probability, a density changes with the units of y."""

    scale = Scale(higher_is_better=True, is_total=True, comparable_by="is_mass")
    needs = Need.DENSITY

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Give the log densities."""
        return values.elpd


class LogScore(ELPD):
    """The mean log density."""

    scale = Scale(higher_is_better=True, comparable_by="is_mass")


class CRPS(Metric):
    """The continuous ranked probability score."""

    needs = Need.MEAN | Need.DENSITY | Need.REPLICATES

    def check(self, data: Dataset) -> None:
        """Refuse several outputs."""
        if data.target.shape[1] > 1:
            raise InputError("crps needs one number a row. Use brier or log_score for classes.")

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Give the model's own values; for two classes, the Brier score is the same thing."""
        binary = data.classes is not None and np.isin(data.target, (0, 1)).all()
        has_chances = binary and values.elpd is not None
        if values.crps is None and has_chances and values.prediction is not None:
            return squared_error(values.prediction, data, rows)
        return values.crps
