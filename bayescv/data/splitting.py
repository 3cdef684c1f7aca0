"""Calling scikit-learn splitters, for outer and inner loops alike."""

from collections.abc import Iterable
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from bayescv.errors import InputError


@dataclass(frozen=True)
class TargetFolds:
    """The folds that an integer stands for in a TargetEncoder, with a seed for their shuffle."""

    n_splits: int
    target_type: str
    seed: int

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """Give training and test rows, stratified if y holds classes."""
        of_classes = self.target_type != "continuous"
        folds = check_cv(
            self.n_splits, y, classifier=of_classes, shuffle=True, random_state=self.seed
        )
        return folds.split(X, y)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Give the number of folds."""
        return self.n_splits


def seeded_splitter(splitter: Any, seed: int) -> Any:
    """Give a splitter that shuffles the same way on every call."""
    if getattr(splitter, "shuffle", True) and getattr(splitter, "random_state", 0) is None:
        splitter = copy(splitter)
        splitter.random_state = seed
    return splitter


def k_fold(k: int, stratified: bool, grouped: bool, seed: int | None) -> Any:
    """Give the splitter that an integer stands for. It shuffles if there is a seed."""
    kinds = (GroupKFold, StratifiedGroupKFold) if grouped else (KFold, StratifiedKFold)
    return kinds[int(stratified)](k, shuffle=seed is not None, random_state=seed)


def call_splitter(
    splitter: Any, X: Any, y: np.ndarray, groups: np.ndarray | None
) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """Split, without advancing the user's random state or passing groups that it would ignore."""
    if isinstance(getattr(splitter, "random_state", None), np.random.RandomState):
        splitter = deepcopy(splitter)
    if groups is None or (
        type(splitter).__module__.startswith("sklearn.")
        and not splitter.get_metadata_routing().consumes("split", ["groups"])
    ):
        return splitter.split(X, y)
    return splitter.split(X, y, groups)


def check_groups_whole(groups: np.ndarray, train: np.ndarray, test: np.ndarray, who: str) -> None:
    """Refuse a split that trains on part of a group and tests on another part."""
    n_cut = len(np.intersect1d(groups[train], groups[test]))
    if n_cut:
        raise InputError(
            f"{who} cuts through groups: {n_cut} of them have rows on both sides of a split, "
            "which leaks. Use an integer, or a group splitter such as GroupKFold."
        )
