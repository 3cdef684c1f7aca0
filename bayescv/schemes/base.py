"""What every scheme has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import InputError
from bayescv.results.outcome import Design

LAYOUT_FOLDS, LAYOUT_ROWS = 60, 1000
# Weights within this ratio, as slowly fading ones are, can stand for each other in a joint density.
NEARLY_EQUAL = 1.1


@dataclass(frozen=True)
class RepairPolicy:
    """The user's say in which estimates are repaired. See `LOO`."""

    refit: bool | str = True
    k_threshold: float | None = None
    max_refits: int | None = None

    def __post_init__(self) -> None:
        if self.refit not in (True, False, "each"):
            raise InputError(f"refit must be True, False or 'each', not {self.refit!r}.")
        k, most = self.k_threshold, self.max_refits
        if k is not None and not (isinstance(k, Real) and not np.isnan(k)):
            raise InputError(f"k_threshold must be a number, not {k!r}.")
        if most is not None and not (isinstance(most, Integral) and most >= 0):
            raise InputError(f"max_refits must be a whole number, 0 or more, not {most!r}.")


@dataclass(frozen=True)
class Plan:
    """A scheme laid over a data set.

    Attributes
    ----------
    label : str
        What the result calls the scheme, unless the user says otherwise.
    data : Dataset
    hold_outs : sequence of HoldOut
    design : Design
        The scheme's traits.
    hardest : sequence of HoldOut
        Those most likely to be too much for a model, to check before any fit.
    policy : RepairPolicy
    is_dealt : bool
        Whether the units were dealt into folds at random, so that other such folds would do too.
    n_strata : int or None
        The number of stratified folds, if each class must have that many rows.
    most_fits : int or None
        A model that needs more fits than this is left out.
    """

    label: str
    data: Dataset
    hold_outs: Sequence[HoldOut]
    design: Design
    hardest: Sequence[HoldOut] = ()
    policy: RepairPolicy = RepairPolicy()
    is_dealt: bool = False
    n_strata: int | None = None
    most_fits: int | None = None

    def __post_init__(self) -> None:
        if self.data.weights is not None:
            object.__setattr__(self, "design", replace(self.design, weights=self.data.weights))

    @cached_property
    def has_weights_within(self) -> bool:
        """Whether rows that have one joint density differ in weight, which it cannot express."""
        if (weights := self.data.weights) is None or not self.design.joint:
            return False
        of_tests = (weights[hold_out.test] for hold_out in self.hold_outs)
        return any(own.max() > NEARLY_EQUAL * own.min() for own in of_tests)

    def name(self, number: int) -> str:
        """Name the fit to one hold-out's training set, for messages."""
        if not (self.design.leaves_one_out or self.design.grows):
            return f"fold {number + 1} of {len(self.hold_outs)} under {self.label!r}"
        unit = self.data.name_unit(self.hold_outs[number].test)
        return f"the {'forecast of' if self.design.grows else 'fit without'} {unit}"


class Scheme(ABC):
    """A way of holding data out."""

    @property
    def ignores_labels(self) -> bool:
        """Whether it is sure to split a frame of numbers as it would an array of them."""
        return type(self).__module__.startswith("bayescv.")

    @abstractmethod
    def plan(self, data: Dataset, seed: int) -> Plan:
        """Lay the scheme over ``data.rows``, raising `InputError` if it does not fit."""


def task_of(data: Dataset, joint: bool = False) -> str:
    """Say in words what is predicted when the data's units are held out."""
    if data.groups is None:
        return f"a new {data.unit}"
    return "all rows of a new group, jointly" if joint else "each row of a new group"


def layout_of(data: Dataset, hold_outs: Sequence[HoldOut]) -> np.ndarray:
    """Sketch the first hold-outs, at evenly spaced rows: 0 unused, 1 training, 2 test."""
    n = len(data.trials)
    shown = np.linspace(0, n - 1, min(n, LAYOUT_ROWS)).round().astype(int)
    layout = np.empty((min(len(hold_outs), LAYOUT_FOLDS), len(shown)), dtype="int8")
    for sketch, hold_out in zip(layout, hold_outs, strict=False):
        roles = (data.training_trials(hold_out) > 0).astype("int8")
        roles[hold_out.test] = 2
        sketch[:] = roles[shown]
    return layout
