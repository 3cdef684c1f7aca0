"""Leave one unit out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import InputError
from bayescv.results.outcome import Design
from bayescv.schemes.base import Plan, RepairPolicy, Scheme, task_of


@dataclass(frozen=True)
class LOO(Scheme):
    """Leave one row out, or one group with ``groups``, or one trial with ``unit="trial"``.

    Bayesian models are scored by Pareto-smoothed importance sampling, then repaired for the units
    where that fails. Estimators use a closed form where one exists, and one fit a unit otherwise.

    Parameters
    ----------
    refit : bool or "each", default True
        True repairs the units in doubt by the cheapest route that is accurate. ``"each"`` gives
        every one a refit of its own. False leaves them, and reports them as unrepaired.
    k_threshold : float, optional
        Repair exactly the units whose Pareto k is higher. By default the threshold is
        min(1 - 1 / log10(draws), 0.7), and noisy or suspect units are repaired as well.
    max_refits : int, optional
        The most units to refit for each model, highest k first.
    joint : bool, default False
        Score the joint density of a group's rows, and not each row's own.
    """

    refit: bool | str = True
    k_threshold: float | None = None
    max_refits: int | None = None
    joint: bool = False

    def __post_init__(self) -> None:
        RepairPolicy(self.refit, self.k_threshold, self.max_refits)

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Lay out the units."""
        if self.joint and data.groups is None:
            raise InputError("LOO(joint=True) scores a group's rows together. Pass groups=.")
        hold_outs: Sequence[HoldOut] = _EachRow(data.rows)
        units, sizes = np.arange(len(data.rows)), np.ones(1)
        if data.groups is not None:
            hold_outs = [HoldOut(rows, joint=self.joint) for rows in data.members()]
            units = np.unique(data.groups[data.rows], return_inverse=True)[1]
            sizes = np.bincount(units, data.trials[data.rows])
        hardest = [int(sizes.argmax())]
        if data.codes is not None:
            # The unit that takes the most of a class with it.
            taken = pd.Series(units).groupby(data.codes[data.rows]).value_counts(normalize=True)
            hardest.append(taken.idxmax()[1])
        total = int(data.trials.sum())
        design = Design(
            description=f"leave-one-{data.unit}-out cross-validation",
            task=task_of(data, self.joint),
            trials=data.trials,
            train_sizes=(total - int(sizes.max()), total - int(sizes.min())),
            n_folds=data.n_units,
            clusters=data.groups,
            joint=self.joint,
            leaves_one_out=True,
        )
        policy = RepairPolicy(self.refit, self.k_threshold, self.max_refits)
        plan = Plan("loo", data, hold_outs, design, [hold_outs[n] for n in hardest], policy)
        if plan.has_weights_within:
            raise InputError(
                "LOO(joint=True) gives a group one density, in which its rows cannot differ in "
                "weight. Give each group one weight, or leave out joint."
            )
        return plan


@dataclass(frozen=True)
class _EachRow(Sequence[HoldOut]):
    """One trial of each observation. Few of these are ever fitted, so each is made on demand."""

    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: Any) -> Any:
        return HoldOut(self.rows[[number]], taken=np.ones(1))
