"""Small data sets with every kind of response, and the plain way to split them."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn import model_selection

N, GROUP_SIZE, N_ORIGINS, FIRST_TEST_ROW = 42, 3, 5, 30


@dataclass(frozen=True)
class Table:
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None
    weights: np.ndarray | None

    def take(self, rows):
        return Table(*(None if one is None else one[rows] for one in vars(self).values()))

    @property
    def masses(self):
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def without_weightless(self, n_training=N):
        """Give the rows that count, and their table, with weights that average 1 in training."""
        rows = np.flatnonzero(self.masses)
        kept = self.take(rows)
        scale = kept.masses[rows < n_training].mean()
        scaled = None if self.weights is None else kept.weights / scale
        return rows, replace(kept, weights=scaled)


def make_table(response, groups="rows", weights="equal", seed=0):
    rng = np.random.default_rng(seed)
    # Each run of three rows has a low, a middle and a high x, so that no class is rare.
    level = np.concatenate([rng.permutation(3) for _ in range(N // 3)])
    X = np.column_stack([level - 1 + rng.normal(0, 0.3, N), rng.normal(2, 3, N)])
    is_high = np.where(level == 1, rng.random(N) < 0.5, level == 2) ^ (np.arange(N) % 11 == 5)
    y = {
        "numbers": 2 * X[:, 0] + rng.normal(size=N),
        "counts": rng.poisson(np.exp(1 + X[:, 0])),
        "two outputs": 2 * X[:, :1] + rng.normal(size=(N, 2)),
        "zero or one": is_high * 1,
        "no or yes": np.where(is_high, "yes", "no"),
        "three classes": np.where(np.arange(N) % 7 == 3, 1, level),
    }[response]
    given = None if weights == "equal" else 50 * rng.uniform(0.2, 1.8, N)
    if weights == "some zero":
        given[[3, 4, 5, 13, N - 1]] = 0
    return Table(X, y, np.arange(N) // GROUP_SIZE if groups == "groups" else None, given)


def k_fold(table, k, stratified, seed=None):
    name = f"{'Stratified' * stratified}{'Group' * (table.groups is not None)}KFold"
    return getattr(model_selection, name)(k, shuffle=seed is not None, random_state=seed)


def split(splitter, table):
    # Classes are numbered as they appear, so that their names play no part.
    _, first, codes = np.unique(table.y, return_index=True, return_inverse=True, axis=0)
    return list(splitter.split(table.X, first.argsort().argsort()[codes], table.groups))


def units_of(table):
    return np.arange(len(table.y)) if table.groups is None else table.groups
