"""What a scikit-learn estimator adds to have its posterior draws used."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.protocol import Diagnostics


class Sampling:
    """A mixin for estimators that sample. They get `compare`'s sampler settings."""

    sampler: Mapping[str, Any] | None


class SampledEstimator(Sampling, ABC):
    """One that also gives its draws, for PSIS and repairs."""

    @abstractmethod
    def _check_response(self, y: np.ndarray) -> None:
        """Raise `InputError` if the response does not suit the estimator."""

    @abstractmethod
    def _diagnostics(self) -> Diagnostics:
        """Give the news of the fit."""

    @abstractmethod
    def _posterior(self, X: Any, data: Dataset, hold_out: HoldOut) -> Posterior:
        """Give the draws as they bear on the test observations, whose features are `X`."""
