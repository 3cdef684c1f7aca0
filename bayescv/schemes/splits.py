"""From an integer, a splitter or index pairs to checked folds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import check_same_order, take_rows
from bayescv.data.splitting import call_splitter, check_groups_whole, k_fold, seeded_splitter
from bayescv.errors import InputError
from bayescv.schemes.time_order import check_time_order

MAX_FOLDS = 100_000
MAX_LISTED = 20
BY_ROW = " To score a matrix by row, pass Bayes(model, by='row'); for cells, say by='cell'."
# NumPy draws without replacement only from fewer items than this.
MAX_HYPERGEOMETRIC = 10**9


class BlockSplitter(ABC):
    """A splitter that holds out whole blocks, and knows the block of each row of the table.

    Standard errors are clustered by its `blocks`.
    """

    blocks: np.ndarray

    @abstractmethod
    def among(self, rows: np.ndarray, n_rows: int) -> Self:
        """Give the same splitter for some of the table's `n_rows` rows."""


def check_fold_count(n_folds: int) -> None:
    """Refuse more folds than any real study has, before they are built."""
    if n_folds > MAX_FOLDS:
        raise InputError(
            f"{n_folds:,} folds are past the limit of {MAX_FOLDS:,}. Use K-fold with a few repeats."
        )


def k_folds(k: int, data: Dataset, seed: int) -> list[HoldOut]:
    """Split into K shuffled folds: stratified for classes, and by whole groups."""
    if not 2 <= k <= data.n_units:
        raise InputError(
            f"Cannot make {k} folds from {data.n_units} {data.unit}s. "
            f"Use from 2 to {data.n_units} folds, or LOO()."
        )
    rows = data.rows
    if data.unit == "trial":
        return _trial_folds(k, data, np.random.default_rng(seed))
    codes = None if data.strata is None or data.by_trial else data.strata[rows]
    stratified = codes is not None and np.bincount(codes)[np.unique(codes)].min() >= k
    groups = data.groups_in_use
    splitter = k_fold(k, stratified, groups is not None, seed)
    if codes is not None and not stratified and groups is None:
        return _dealt(k, rows, codes, np.random.default_rng(seed))
    tests = [test for _, test in splitter.split(rows, codes, groups)]
    if stratified and not all(map(len, tests)):
        tests = [test for _, test in k_fold(k, False, True, seed).split(rows, None, groups)]
    return [HoldOut(rows[test]) for test in tests]


def _dealt(k: int, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> list[HoldOut]:
    """Stratify classes with fewer rows than folds, by dealing the rows out class by class."""
    order = np.lexsort((rng.random(len(rows)), codes))
    return [HoldOut(rows[np.sort(order[fold::k])]) for fold in range(k)]


def _trial_folds(k: int, data: Dataset, rng: np.random.Generator) -> list[HoldOut]:
    """Deal trials out at random, stratified by outcome, without listing them.

    Splitting each row evenly would give every fold the row's own rate, and score the training fit.
    """
    taken, dealt = np.zeros((k, len(data.rows))), 0
    for outcome in (0, 1):
        inside = data.y[data.rows] == outcome
        left = data.trials[data.rows][inside].astype(np.int64)
        total = int(left.sum())
        for fold in range(k):
            size = (dealt + total + k - 1 - fold) // k - (dealt + k - 1 - fold) // k
            if total < MAX_HYPERGEOMETRIC:
                drawn = rng.multivariate_hypergeometric(left, size)
            else:
                drawn = rng.binomial(left, 1 / (k - fold))
            taken[fold, inside], left = drawn, left - drawn
        dealt += total
    return [HoldOut(data.rows[counts > 0], taken=counts[counts > 0]) for counts in taken]


def splitter_folds(splitter: Any, data: Dataset, seed: int) -> list[HoldOut]:
    """Ask a scikit-learn splitter."""
    rows, name = data.rows, type(splitter).__name__
    if isinstance(splitter, BlockSplitter):
        splitter = splitter.among(data.positions[rows], len(data.labels))
    if isinstance(splitter, TimeSeriesSplit):
        check_time_order(data, name)
    if isinstance(splitter, PredefinedSplit) and len(splitter.test_fold) == len(data.labels):
        splitter = PredefinedSplit(splitter.test_fold[data.positions[rows]])
    if isinstance(splitter, PredefinedSplit) and len(splitter.test_fold) != len(rows):
        raise InputError(
            f"PredefinedSplit was made for {len(splitter.test_fold)} rows, but {len(rows)} are "
            f"scored. Give it one entry for each.{BY_ROW if data.n_matrix_rows else ''}"
        )
    X = np.zeros((len(rows), 1)) if data.X is None else data.X
    if data.X is not None and not np.array_equal(rows, np.arange(X.shape[0])):
        X = take_rows(X, rows)
    names = None if data.group_names is None else data.group_names[data.groups_in_use]
    try:
        if hasattr(splitter, "get_n_splits"):
            check_fold_count(splitter.get_n_splits(X, data.y[rows], names))
        pairs = call_splitter(seeded_splitter(splitter, seed), X, data.y[rows], names)
        return _checked(pairs, pd.RangeIndex(len(rows)), rows.__getitem__, data, name)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} cannot split these {len(rows)} rows. {error}") from error


def pair_folds(pairs: Iterable, data: Dataset, inner: bool) -> list[HoldOut]:
    """Read index pairs: positions in the user's table or, in an inner loop, in its training set."""
    if inner:
        return _checked(pairs, pd.RangeIndex(len(data.rows)), data.rows.__getitem__, data, "cv")
    return _checked(pairs, data.labels, data.observations_of, data, "cv")


def read_positions(indices: Any, labels: pd.Index, name: str) -> np.ndarray:
    """Give row positions from integers or a mask, refusing any that are out of place."""
    positions, n_rows = np.asarray(indices), len(labels)
    if isinstance(indices, pd.Series) and positions.dtype == bool:
        check_same_order({"y": labels, name: indices.index})
    is_labels = isinstance(indices, pd.Index) and indices.isin(labels).all()
    if is_labels and not np.array_equal(labels.get_indexer_for(indices), positions):
        raise InputError(
            f"{name} is an index of row labels, but must be positions. Pass "
            "X.index.get_indexer(labels), or a mask."
        )
    if positions.dtype == bool and positions.shape == (n_rows,):
        positions = np.flatnonzero(positions)
    if positions.ndim != 1 or not len(positions) or positions.dtype.kind not in "iu":
        raise InputError(f"{name} must be row positions or a mask of {n_rows} rows, and not empty.")
    if positions.min() < 0 or positions.max() >= n_rows:
        raise InputError(
            f"{name} has positions from {positions.min()} to {positions.max()}, but there are "
            f"{n_rows} rows. Pass positions, not index labels."
        )
    if np.bincount(positions).max() > 1:
        raise InputError(
            f"{name} lists a row twice. List each row once, or pass a mask of booleans."
        )
    return positions


def _checked(
    pairs: Iterable, labels: pd.Index, locate: Any, data: Dataset, who: str
) -> list[HoldOut]:
    folds = []
    for number, pair in enumerate(islice(pairs, MAX_FOLDS + 1), start=1):
        check_fold_count(number)
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InputError(
                "A list as cv must hold (train, test) pairs. For several schemes, pass a dict."
            )
        train, test = (
            locate(read_positions(side, labels, f"The {name} set of split {number}"))
            for name, side in zip(("training", "test"), pair, strict=True)
        )
        untrained = data.trials > 0
        if not (untrained[train].all() and untrained[test].all()):
            raise InputError(f"Split {number} uses rows of the final test set. Leave them out.")
        untrained[train] = False
        if not untrained[test].all():
            raise InputError(f"Split {number} trains on rows that it tests. Keep the two apart.")
        if not len(train):
            raise InputError(f"Split {number} trains on no row that has a response and a weight.")
        if not len(test):
            continue
        if data.groups is not None:
            check_groups_whole(data.groups, train, test, who)
        # Leaving the complement implicit keeps n folds of n rows from taking n² memory.
        implicit = number > MAX_LISTED and np.array_equal(
            train, data.training_set(HoldOut(test)).rows
        )
        folds.append(HoldOut(test, None if implicit else train))
    if not folds:
        raise InputError(
            "cv gave no split that tests a row with a response and a weight. A generator can be "
            "used only once; pass a list."
        )
    check_meant_for_cells(data, [data.training_set(folds[0]).rows, *(f.test for f in folds)], who)
    return folds


def check_meant_for_cells(data: Dataset, chosen: list[np.ndarray], who: str) -> None:
    """Refuse positions that fit the rows of a matrix, where its cells are what is scored."""
    n_rows = data.n_matrix_rows
    if n_rows and all((data.positions[observations] < n_rows).all() for observations in chosen):
        raise InputError(
            f"{who} has positions only among the first {n_rows} of {len(data.labels)} cells, as if "
            f"made for the {n_rows} rows of the response.{BY_ROW}"
        )
