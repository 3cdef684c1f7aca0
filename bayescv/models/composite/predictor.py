"""Find the estimator that predicts, inside pipelines, searches and transforms of y."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from bayescv.data.inputs import snapshot
from bayescv.models.composite.walk import (
    MAX_CHECKED_CANDIDATES,
    Role,
    inside,
    is_search,
    steps_of,
    variants_of,
)
from bayescv.stats.distributions.warping import Warp


@dataclass(frozen=True)
class Core:
    """The estimator that predicts, fitted or not.

    Attributes
    ----------
    estimator : estimator
    X : array-like or None
        Some features, as they reach it.
    transformers : tuple
        The steps that y passes on its way there.
    """

    estimator: Any
    X: Any = None
    transformers: tuple[Any, ...] = ()

    def warp(self, y: np.ndarray) -> Warp:
        """Give the fitted transformers as one change of scale, for responses like `y`."""
        forward = [step.transform for step in self.transformers]
        inverse = [step.inverse_transform for step in reversed(self.transformers)]
        with np.errstate(all="ignore"):
            return Warp(partial(_apply, forward), partial(_apply, inverse), y.astype(float))

    @property
    def is_exponential(self) -> bool:
        """Whether y is plainly the exponential of what the estimator predicts, before any fit."""
        if not self.transformers or getattr(self.transformers[0], "inverse_func", None) is None:
            return False
        far = _apply([self.transformers[0].inverse_transform], np.array([1e6]))
        return bool(np.isinf(far).all())


def innermost(estimator: Any, X: Any = None) -> Core:
    """Follow wrappers to the estimator that predicts, and take `X` along."""
    return next(_cores(Core(estimator, X), whole_grids=False))


def possible_cores(estimator: Any) -> Iterator[Core]:
    """Give each estimator that may come to predict, as far as grid searches show them."""
    return islice(_cores(Core(estimator), whole_grids=True), MAX_CHECKED_CANDIDATES)


def _cores(core: Core, whole_grids: bool) -> Iterator[Core]:
    X, transformers, delegates = core.X, core.transformers, []
    parts = inside(core.estimator)
    if not any(role is Role.DELEGATE for role, _ in parts):
        yield core
        return
    for role, inner in parts:
        if role is Role.DELEGATE:
            delegates = [inner]
        elif role is Role.RESPONSE_STEP:
            transformers += tuple(steps_of(inner))
        elif role is Role.STEP and X is not None and hasattr(inner, "transform"):
            # A step may work in place.
            X = inner.transform(snapshot(X))
    if whole_grids and is_search(core.estimator) and not hasattr(core.estimator, "best_estimator_"):
        delegates = list(islice(variants_of(core.estimator), MAX_CHECKED_CANDIDATES)) or delegates
    for inner in delegates:
        yield from _cores(Core(inner, X, transformers), whole_grids)


def _apply(methods: Sequence[Any], values: np.ndarray) -> np.ndarray:
    """Pass an array of any shape through transformers, with NaN for what they cannot take."""
    values = np.array(values, dtype=float)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        # PowerTransformer warns of every value beyond its range.
        warnings.filterwarnings("ignore", "Some values in column")
        for method in methods:
            finite = np.isfinite(values)
            try:
                values[finite] = np.ravel(method(values[finite][:, None]))
            except (ValueError, OverflowError):
                values[finite] = np.nan
    return values
