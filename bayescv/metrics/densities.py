"""Metrics of the whole predictive distribution."""

from dataclasses import replace

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.metrics.base import Metric, Scale
from bayescv.metrics.classes import chances_of
from bayescv.metrics.errors import squared_error
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise


class ELPD(Metric):
    """The summed log density. Unlike a probability, a density changes with the units of y."""

    scale = Scale(
        higher_is_better=True,
        is_total=True,
        comparable_by="is_mass",
        title="ELPD",
        is_log_density=True,
    )
    needs = Need.DENSITY

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Give the log densities."""
        return values.elpd


class LogScore(ELPD):
    """The mean log density."""

    scale = replace(ELPD.scale, is_total=False, title=None)


class CRPS(Metric):
    """The continuous ranked probability score."""

    scale = Scale(title="CRPS")
    needs = Need.MEAN | Need.DENSITY | Need.REPLICATES | Need.DECISION

    def check(self, data: Dataset) -> None:
        """Refuse several outputs."""
        if data.target.shape[1] > 1:
            raise InputError("crps needs one number a row. Use brier or log_score for classes.")

    def score(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Give the model's own values; for two classes, the Brier score is the same thing."""
        if values.crps is None and (chances := chances_of(values, data)) is not None:
            return squared_error(chances, data, rows)
        return values.crps
