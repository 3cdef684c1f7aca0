"""K-fold and every other design that is a list of training and test sets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset, Fold
from bayescv.errors import InputError
from bayescv.models.protocol import Model
from bayescv.results.outcome import Design
from bayescv.running.seeds import derive_seed
from bayescv.schemes import splits
from bayescv.schemes.base import Answer, Plan, Scheme, Study, task_of
from bayescv.schemes.fitting import fit_folds
from bayescv.schemes.refitting import Repairs
from bayescv.schemes.spatial import SpatialBlocks

LAYOUT_FOLDS, LAYOUT_ROWS = 60, 1000


@dataclass(frozen=True, eq=False)
class Folds(Scheme):
    """K-fold or any other list of splits, with options. A bare ``cv`` means ``Folds(cv)``.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test) pairs, default 10
    repeats : int, default 1
        How many times an integer `cv` is shuffled afresh.
    refit : bool, default True
        Whether a Bayesian model's heavy-tailed or noisy densities are repaired by further fits.
    k_threshold : float, optional
        Repair exactly the rows whose Pareto k is higher.
    """

    cv: Any = 10
    _: KW_ONLY
    repeats: int = 1
    refit: bool = True
    k_threshold: float | None = None
    # Index pairs in an inner loop count the rows of the training set, as in scikit-learn.
    _inner: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        Repairs(self.refit, self.k_threshold)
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

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Draw the folds, once for all models."""
        clusters, task = data.groups, task_of(data)
        if isinstance(self.cv, Integral):
            k = int(self.cv)
            splits.check_fold_count(k * self.repeats)
            seeds = [seed, *(derive_seed(seed, f"repeat {r}") for r in range(1, self.repeats))]
            folds = [fold for one in seeds for fold in splits.k_folds(k, data, one)]
            stratified = ", stratified" if data.codes is not None else ""
            repeated = f", repeated {self.repeats} times" if self.repeats > 1 else ""
            description = (
                f"{k}-fold cross-validation over shuffled {data.unit}s{stratified}{repeated}"
            )
        elif hasattr(self.cv, "split"):
            folds = splits.splitter_folds(self.cv, data, seed)
            plain = type(self.cv).__repr__ is object.__repr__
            text = type(self.cv).__name__ if plain else " ".join(repr(self.cv).split())
            description = f"{len(folds)} split{'s' * (len(folds) > 1)} from {text[:200]}"
            if isinstance(self.cv, SpatialBlocks) and clusters is None:
                clusters, task = self.cv.blocks[data.positions], "each row of a new block"
        else:
            splits.check_fold_count(len(self.cv))
            folds = splits.pair_folds(self.cv, data, self._inner)
            description = f"{len(folds)} given split{'s' * (len(folds) > 1)}"
        repairs = Repairs(self.refit, self.k_threshold)
        plan = FoldPlan(data, folds, repairs, "folds", description, task, clusters)
        plan.k = int(self.cv) if isinstance(self.cv, Integral) else None
        return plan


class FoldPlan(Plan):
    """Fits every model on every fold."""

    k: int | None = None

    def __init__(
        self,
        data: Dataset,
        folds: Sequence[Fold],
        repairs: Repairs,
        kind: str,
        description: str,
        task: str,
        clusters: np.ndarray | None,
    ) -> None:
        self.data, self.folds, self.repairs = data, folds, repairs
        tested, in_repeat = np.zeros_like(data.trials), np.zeros_like(data.trials)
        lacking: list[Fold] = []
        repeats, sizes, repeat = [], [], 0
        for fold in folds:
            counts, weights = fold.test_counts(data.trials), fold.weights(data.trials)
            if (in_repeat[fold.test] + counts > data.trials[fold.test]).any():
                in_repeat[:], repeat = 0, repeat + 1
            in_repeat[fold.test] += counts
            tested[fold.test] += counts
            repeats.append(repeat)
            sizes.append(int(weights.sum()))
            if data.codes is not None and not lacking:
                trained, in_use = (np.bincount(data.codes, w) > 0 for w in (weights, data.trials))
                if (in_use & ~trained).any():
                    lacking.append(fold)
        self.hardest = [folds[int(np.argmin(sizes))], *lacking]
        self.design = Design(
            kind=kind,
            description=description,
            task=task,
            counts=np.minimum(tested, data.trials),
            train_sizes=(min(sizes), max(sizes)),
            n_folds=len(folds),
            clusters=clusters,
            repeats=np.array(repeats),
            layout=layout_of(data, folds),
        )
        times = data.labels[data.positions] if data.is_timed else data.positions
        self.looks_ahead = any(
            times[data.training_rows(fold)].max() > times[fold.test].min() for fold in folds
        )

    def run(self, name: str, models: Mapping[str, Model], study: Study) -> dict[str, Answer]:
        """Score each model on each fold."""

        def name_fold(number: int) -> str:
            return f"fold {number + 1} of {len(self.folds)} under {name!r}"

        return fit_folds(models, self.folds, study, f"Scheme {name!r}", name_fold, self.repairs)


def layout_of(data: Dataset, folds: Sequence[Fold]) -> np.ndarray:
    """Sketch the first folds, at evenly spaced rows: 0 unused, 1 training, 2 test."""
    n = len(data.trials)
    shown = np.linspace(0, n - 1, min(n, LAYOUT_ROWS)).round().astype(int)
    layout = np.empty((min(len(folds), LAYOUT_FOLDS), len(shown)), dtype="int8")
    for sketch, fold in zip(layout, folds, strict=False):
        roles = (fold.weights(data.trials) > 0).astype("int8")
        roles[fold.test] = 2
        sketch[:] = roles[shown]
    return layout
