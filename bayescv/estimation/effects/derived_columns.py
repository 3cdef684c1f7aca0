"""Notice an input that was made from a column beforehand, and so cannot be set with it.

Such an input still follows the levels that the rows had, further than random assignment explains.
"""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.models.means import Means

# An input that is this unlikely to line up with the column by chance was made from it.
COINCIDENCE = 1e-5
# One that singles out a level of so many units is refused however likely that is.
MIN_CONFOUNDED = 3
# In fewer rows, two inputs too easily lie on a line.
MIN_ROWS_ON_A_LINE = 5


def check_no_copy(means: Means, codes: np.ndarray, data: Dataset, name: Hashable) -> None:
    """Refuse inputs that tell which level each row had, although the column has been set."""
    rows = np.flatnonzero((data.trials * means.weights > 0) & (codes >= 0))
    # An exposure may differ by design, and it has no parameter that could take the effect's place.
    learnt = [number for number in range(len(means.inputs)) if number not in means.offsets]
    columns, lookups = (
        _varying_columns([means.inputs[number] for number in numbers], rows)
        for numbers in (learnt, means.lookups)
    )
    assignment = _Assignment(codes[rows], data, rows, means.weights[rows])
    if assignment.is_followed_by(columns, lookups):
        raise InputError(
            f"it reads a copy of {name!r}, or something made from it, that cannot be set: another "
            f"of its inputs shows which level each row had. Compute such terms from {name!r} "
            "inside the formula, the pipeline or the PyMC graph. If levels were given to whole "
            "clusters, such as shops, pass those as groups= instead."
        )


def _varying_columns(inputs: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    blocks = [values[rows].reshape(len(rows), -1) for values in inputs]
    columns = np.hstack([np.empty((len(rows), 0)), *blocks])
    return columns[:, (columns != columns[0]).any(axis=0)]


class _Assignment:
    """The level of each row, and the units that were given one: whole groups, or else rows."""

    def __init__(
        self, codes: np.ndarray, data: Dataset, rows: np.ndarray, replicates: np.ndarray
    ) -> None:
        self.codes = pd.factorize(codes)[0]
        self.units, self.trials = np.arange(len(rows)), data.trials[rows]
        self.counts = np.ceil(self.trials * replicates)
        # The trials in one row of the table share its covariates, and so tell no more than one.
        self.shares = 1 / np.bincount(data.positions[rows])[data.positions[rows]]
        if data.groups is not None:
            groups = pd.factorize(data.groups[rows])[0]
            if not _varies(self.codes, groups).any():
                self.units = groups
                self.trials = self.counts = self.shares = np.ones(groups.max() + 1)

    def is_followed_by(self, columns: np.ndarray, lookups: np.ndarray) -> bool:
        """Tell whether some columns follow the levels in either of two ways."""
        levels = (self.codes == code for code in range(self.codes.max() + 1))
        # A product with the codes -1 and 1 shows the level by its sign, wherever it is not 0.
        signed = columns.T[(columns < 0).any(axis=0) & (columns > 0).any(axis=0)]
        views = [(column, slice(None), self.shares) for column in columns.T]
        views += [(column, slice(None), self.trials) for column in lookups.T]
        views += [(column > 0, column != 0, self.trials) for column in signed]
        return any(self._is_nested(*view) for view in views) or any(
            self._marks_out(in_level, obeys)
            for in_level in levels
            for obeys in _rules_of(in_level, columns)
        )

    def _marks_out(self, in_level: np.ndarray, obeys: np.ndarray) -> bool:
        """Tell whether too few units outside a level obey a rule that holds throughout it."""
        size, alike = (
            self.counts @ (np.bincount(self.units, ~rows) == 0) for rows in (in_level, obeys)
        )
        if alike == size:
            return bool(size >= MIN_CONFOUNDED)
        return bool(hypergeom.pmf(size, self.counts.sum(), alike, size) < COINCIDENCE)

    def _is_nested(self, column: np.ndarray, among: np.ndarray | slice, sizes: np.ndarray) -> bool:
        """Tell whether a level shares no value with the others, as with an index of cells."""
        values, codes = pd.factorize(column[among], use_na_sentinel=False)[0], self.codes[among]
        n_shared = np.bincount(codes, _varies(codes, values)[values])
        apart = np.flatnonzero((np.bincount(codes) > 0) & (n_shared == 0))
        if not len(apart):
            return False
        value, unit = values, self.units[among]
        if len(sizes) < len(self.units):
            value, unit = np.divmod(pd.unique(value * len(sizes) + unit), len(sizes))
        of_value, n_values = np.unique(np.bincount(value, sizes[unit]), return_counts=True)
        shares = np.bincount(_one_of_each(self.codes, self.units), sizes)[apart, None] / sizes.sum()
        chances = (shares**of_value + (1 - shares) ** of_value) ** n_values
        return bool(chances.prod(axis=1).min() < COINCIDENCE)


def _varies(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Mark the classes that have more than one value."""
    return np.bincount(classes, values != _one_of_each(values, classes)[classes]) > 0


def _one_of_each(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give any one value of each class. The classes count up from 0 with no gaps."""
    chosen = np.empty(classes.max() + 1, dtype=values.dtype)
    chosen[classes] = values
    return chosen


def _rules_of(in_level: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    """For each exact rule that holds throughout a level, mark all the rows that obey it.

    A copy, an indicator and a product with one are constant there. A product with other codes,
    such as -1 and 1, is in line with its other factor.
    """
    own = columns[in_level]
    is_constant = (own == own[0]).all(axis=0)
    for column in np.flatnonzero(is_constant):
        yield columns[:, column] == own[0, column]
    if len(own) >= MIN_ROWS_ON_A_LINE:
        varying, own = np.flatnonzero(~is_constant), own[:, ~is_constant]
        centre, spread = own.mean(axis=0), own.std(axis=0)
        scaled = (own - centre) / spread
        correlations = scaled.T @ scaled / len(own)
        for pair in np.argwhere(np.triu(np.abs(correlations) > 1 - 1e-10, 1)):
            first, second = ((columns[:, varying[pair]] - centre[pair]) / spread[pair]).T
            yield np.isclose(first, correlations[*pair] * second, rtol=1e-3, atol=1e-3)
