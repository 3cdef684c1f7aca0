"""Folds of whole spatial blocks."""

from collections.abc import Iterator
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree
from sklearn.model_selection import GroupKFold

from bayescv.data.inputs import read_column
from bayescv.errors import InputError
from bayescv.schemes.splits import BlockSplitter


class SpatialBlocks(BlockSplitter):
    """A scikit-learn splitter that holds out whole squares of a map.

    Neighbouring rows resemble each other, so random folds flatter a model that will be used
    somewhere new. `compare` clusters standard errors by block.

    Parameters
    ----------
    coordinates : array-like of shape (n_samples, n_dimensions)
        Projected coordinates, so that distances mean the same everywhere.
    block_size : float
        The side of a block, in the units of the coordinates.
    n_splits : int, default 5
    buffer : float, default 0
        Training rows closer than this to a test row are left out.
    random_state : int, optional
        Seeds how blocks are dealt to folds. `compare` fills it in from its own seed.
    """

    def __init__(
        self,
        coordinates: Any,
        block_size: float,
        n_splits: int = 5,
        *,
        buffer: float = 0.0,
        random_state: int | None = None,
    ) -> None:
        if not block_size > 0 or not buffer >= 0:
            raise InputError("block_size must be positive, and buffer must not be negative.")
        points = read_column(coordinates, "coordinates").astype(float)
        self.coordinates = points.reshape(len(points), -1)
        cells = (self.coordinates - self.coordinates.min(axis=0)) // block_size
        self.blocks = np.unique(cells, axis=0, return_inverse=True)[1]
        self.block_size, self.n_splits = block_size, n_splits
        self.buffer, self.random_state = buffer, random_state

    def __repr__(self) -> str:
        sizes = f"block_size={self.block_size}, n_splits={self.n_splits}, buffer={self.buffer}"
        return f"SpatialBlocks({sizes})"

    def among(self, rows: np.ndarray, n_rows: int) -> Self:
        """Give the same blocks for some of the `n_rows` rows."""
        if n_rows != len(self.blocks):
            raise InputError(
                f"SpatialBlocks has {len(self.blocks)} coordinates for {n_rows} rows. "
                "Pass one point for each row."
            )
        part = copy(self)
        part.coordinates, part.blocks = self.coordinates[rows], self.blocks[rows]
        return part

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Give the number of folds."""
        return self.n_splits

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test positions of each fold."""
        if X is not None:
            self.among(np.arange(0), np.shape(X)[0])
        if (n_blocks := len(np.unique(self.blocks))) < self.n_splits:
            raise InputError(
                f"The rows fall in {n_blocks} blocks, too few for {self.n_splits} folds. "
                "Use a smaller block_size."
            )
        folds = GroupKFold(self.n_splits, shuffle=True, random_state=self.random_state or 0)
        for train, test in folds.split(self.blocks, groups=self.blocks):
            distance = KDTree(self.coordinates[test]).query(self.coordinates[train])[0]
            yield train[distance >= self.buffer], test
