"""K-fold and every other design that is a list of training and test sets."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import InputError
from bayescv.findings import counted
from bayescv.results.outcome import Design
from bayescv.running.seeds import derive_seed
from bayescv.schemes import splits
from bayescv.schemes.base import Plan, RepairPolicy, Scheme, layout_of, task_of


@dataclass(frozen=True, eq=False)
class Folds(Scheme):
    """K-fold or any other list of splits, with options. A bare ``cv`` means ``Folds(cv)``.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test) pairs, default 10
    repeats : int, default 1
        How many times an integer `cv` is shuffled afresh.
    refit : bool or "each", default True
        Whether a Bayesian model's heavy-tailed or noisy densities are repaired, as in `LOO`.
    k_threshold : float, optional
        Repair exactly the rows whose Pareto k is higher.
    """

    cv: Any = 10
    _: KW_ONLY
    repeats: int = 1
    refit: bool | str = True
    k_threshold: float | None = None
    # Index pairs in an inner loop count the rows of the training set, as in scikit-learn.
    _inner: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        RepairPolicy(self.refit, self.k_threshold)
        is_integer = isinstance(self.cv, Integral) and not isinstance(self.cv, bool)
        if isinstance(self.cv, str | type | Mapping) or not (
            is_integer or hasattr(self.cv, "split") or isinstance(self.cv, Iterable)
        ):
            raise InputError(
                f"{self.cv!r} is not a scheme. Use an integer, a scikit-learn splitter, a list of "
                "(train, test) pairs, LOO(), WAIC() or LFO(min_train)."
            )
        if not isinstance(self.repeats, Integral) or not (
            self.repeats == 1 or (self.repeats > 1 and is_integer)
        ):
            raise InputError("repeats must be a positive integer, and needs an integer cv.")
        if not (is_integer or hasattr(self.cv, "split") or isinstance(self.cv, Sequence)):
            object.__setattr__(self, "cv", list(islice(self.cv, splits.MAX_FOLDS + 1)))

    @property
    def ignores_labels(self) -> bool:
        """Whether its splits are sure to depend on no name or index of X."""
        is_known = not hasattr(self.cv, "split") or type(self.cv).__module__.startswith("sklearn.")
        return is_known and super().ignores_labels

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Draw the folds, once for all models."""
        k, blocks = None, None
        if isinstance(self.cv, Integral):
            k = int(self.cv)
            splits.check_fold_count(k * self.repeats)
            seeds = [seed, *(derive_seed(seed, f"repeat {r}") for r in range(1, self.repeats))]
            folds = [fold for one in seeds for fold in splits.k_folds(k, data, one)]
            stratified = ", stratified" if data.strata is not None else ""
            repeated = f", repeated {self.repeats} times" if self.repeats > 1 else ""
            description = (
                f"{k}-fold cross-validation over shuffled {data.unit}s{stratified}{repeated}"
            )
        elif data.unit == "trial":
            raise InputError(
                "A splitter or index pairs divide rows, but unit='trial' holds out trials. "
                "Use an integer K, or Folds(K, repeats=...)."
            )
        elif hasattr(self.cv, "split"):
            folds = splits.splitter_folds(self.cv, data, seed)
            # Nobody reads an inner loop's description, and scikit-learn's repr is slow.
            plain = self._inner or type(self.cv).__repr__ is object.__repr__
            text = type(self.cv).__name__ if plain else " ".join(repr(self.cv).split())
            text = re.sub(r" at 0x\w+", "", text)
            description = f"{counted(len(folds), 'split')} from {text[:200]}"
            blocks = self.cv.blocks if isinstance(self.cv, splits.BlockSplitter) else None
        else:
            splits.check_fold_count(len(self.cv))
            folds = splits.pair_folds(self.cv, data, self._inner)
            description = counted(len(folds), "given split")
        plan = plan_folds(data, folds, description)
        design = plan.design
        if blocks is not None and data.groups is None:
            design = replace(
                design, clusters=blocks[data.positions], task="each row of a new block"
            )
        if isinstance(self.cv, TimeSeriesSplit) and data.groups is None:
            design = replace(design, window=self.cv.max_train_size)
        if self._inner and data.unit != "trial":
            # A choice reads no scores by fold. Only the standard error of trials needs them.
            design = replace(design, repeats=None)
        policy = RepairPolicy(self.refit, self.k_threshold)
        return replace(plan, design=design, policy=policy, is_dealt=k is not None, n_strata=k)


def plan_folds(data: Dataset, folds: Sequence[HoldOut], description: str) -> Plan:
    """Make a plan of any list of hold-outs, and work out its traits."""
    times = data.positions if data.times is None else data.times
    tested, looks_ahead, supplies = np.zeros_like(data.trials), False, []
    for fold in folds:
        tested[fold.test] += data.test_trials(fold)
        training = data.training_trials(fold)
        looks_ahead = looks_ahead or times[training > 0].max() > times[fold.test].min()
        supplies.append(_supply(data, training))
    trials, train_sizes = np.minimum(tested, data.trials), [int(one[0]) for one in supplies]
    fold_sizes = np.array([data.test_trials(fold).sum() for fold in folds])
    # A repeat is as many folds as test every row once, on average. Random splits overlap, and
    # each is only part of one.
    n_repeats = round(fold_sizes.sum() / trials.sum())
    design = Design(
        description=description,
        task=task_of(data),
        trials=trials,
        train_sizes=(min(train_sizes), max(train_sizes)),
        n_folds=len(folds),
        clusters=data.groups,
        repeats=np.unique(
            (np.cumsum(fold_sizes) - fold_sizes) * n_repeats // fold_sizes.sum(),
            return_inverse=True,
        )[1],
        fold_sizes=fold_sizes,
        layout=layout_of(data, folds),
        looks_ahead=bool(looks_ahead),
    )
    hardest = [folds[number] for number in dict.fromkeys(np.argmin(supplies, axis=0))]
    return Plan("kfold", data, folds, design, hardest)


def _supply(data: Dataset, training: np.ndarray) -> list[float]:
    """Count what a model may run short of: trials, groups, and trials of the rarest class."""
    supply = [training.sum()]
    if data.groups is not None:
        supply.append(np.count_nonzero(np.bincount(data.groups, training)))
    if data.codes is not None:
        in_use = np.bincount(data.codes, data.trials) > 0
        supply.append(np.bincount(data.codes, training)[in_use].min())
    return supply
