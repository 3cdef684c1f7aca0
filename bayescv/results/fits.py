"""What a result needs of the models themselves, which a saved file does not keep."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayescv.errors import InputError


@dataclass(frozen=True)
class Segments:
    """The sets of observations that an effect is averaged over.

    Attributes
    ----------
    codes : ndarray of shape (n,)
        Each observation's place in `names`, or -1 if it is left out.
    names : pandas.Index
    """

    codes: np.ndarray
    names: pd.Index


@dataclass(frozen=True)
class LevelDraws:
    """The average response in each segment, with a column set to each level.

    Attributes
    ----------
    draws : ndarray of shape (draws, segments, levels)
    segments, levels : pandas.Index
        A segment with no rows in the fit is absent.
    counts : ndarray of shape (segments, levels)
        The rows that had each level, or their trials.
    masses, totals : ndarray of shape (segments, levels)
        What those count for, and the sum of their responses so weighted.
    sizes : ndarray of shape (segments,)
        What each segment counts for, with any rows whose level is missing.
    is_rate, event
        As in `Means`.
    n_rows : int
        The rows averaged over.
    problems : tuple of str
        What was wrong with the sampling.
    """

    draws: np.ndarray
    segments: pd.Index
    levels: pd.Index
    counts: np.ndarray
    masses: np.ndarray
    totals: np.ndarray
    sizes: np.ndarray
    is_rate: bool
    event: str | None
    n_rows: int
    problems: tuple[str, ...]

    def pooled(self) -> Self:
        """Join the segments into one."""
        return replace(
            self,
            draws=np.average(self.draws, axis=1, weights=self.sizes, keepdims=True),
            segments=pd.RangeIndex(1),
            counts=self.counts.sum(axis=0, keepdims=True),
            masses=self.masses.sum(axis=0, keepdims=True),
            totals=self.totals.sum(axis=0, keepdims=True),
            sizes=self.sizes.sum(keepdims=True),
        )


class Fits(Mapping[str, Any]):
    """Each model's fit to all rows, and what else a result needs of the models themselves."""

    @abstractmethod
    def column(self, name: Hashable) -> pd.Series | None:
        """Give each observation's value in a column that some model carries."""

    @abstractmethod
    def predictions(
        self, shares: Mapping[str, float], X: Any, level: float, window: int | None
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        """Give the means and intervals of some models' mixture, and any classes.

        With a `window`, the models are fitted to only so many of the last times.
        """

    @abstractmethod
    def choice(self, label: str) -> str | None:
        """Give what a model that selects chose from all rows, unless a budget forbids the fit."""

    @abstractmethod
    def level_draws(
        self, label: str, name: Hashable, segments: Segments, window: int | None
    ) -> LevelDraws:
        """Set a column to each level under one model, or raise `InputError`."""


def kept(fits: Fits | None, purpose: str) -> Fits:
    """Give a result's fits, which a file does not keep."""
    if fits is None:
        raise InputError(
            f"A saved result holds scores and no fits. Run compare again for {purpose}."
        )
    return fits
