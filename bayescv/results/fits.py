"""What a result needs of the models themselves, which a saved file does not keep."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescv.errors import InputError


@dataclass(frozen=True)
class LevelDraws:
    """The average response, with a row for each draw and a column for each level.

    Attributes
    ----------
    draws : pandas.DataFrame
    is_rate, event
        As in `Means`.
    n_rows : int
        The rows averaged over.
    problems : tuple of str
        What was wrong with the sampling.
    """

    draws: pd.DataFrame
    is_rate: bool
    event: str | None
    n_rows: int
    problems: tuple[str, ...]


class Fits(Mapping[str, Any]):
    """Each model's fit to all rows, and what else a result needs of the models themselves."""

    @abstractmethod
    def column(self, name: Hashable) -> pd.Series | None:
        """Give each observation's value in a column that some model carries."""

    @abstractmethod
    def predictions(
        self, shares: Mapping[str, float], X: Any, level: float
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        """Give the means and intervals of some models' mixture, and any classes."""

    @abstractmethod
    def choice(self, label: str) -> str | None:
        """Give what a model that selects chose from all rows, unless a budget forbids the fit."""

    @abstractmethod
    def level_draws(self, label: str, name: Hashable, among: np.ndarray) -> LevelDraws:
        """Set a column to each level under one model, or raise `InputError`."""


def kept(fits: Fits | None, purpose: str) -> Fits:
    """Give a result's fits, which a file does not keep."""
    if fits is None:
        raise InputError(
            f"A saved result holds scores and no fits. Run compare again for {purpose}."
        )
    return fits
