"""What is held out at once: a row, a trial or a group."""

import numpy as np

from bayescv.stats.patterns import distinct_rows


class Units:
    """Divides some observations into units, numbered from 0.

    Parameters
    ----------
    codes : ndarray
        Equal for the members of a unit.
    trials : ndarray
    whole : bool
        Whether a unit's members are held out together. If not, they are identical, and one trial
        stands for them all.
    """

    def __init__(self, codes: np.ndarray, trials: np.ndarray, whole: bool) -> None:
        self.trials, self.whole = trials, whole
        self.first, self.unit_of = distinct_rows(codes)
        self._order = np.argsort(self.unit_of, kind="stable")
        self._bounds = np.r_[0, np.cumsum(np.bincount(self.unit_of))]

    def __len__(self) -> int:
        return len(self.first)

    def members(self, unit: int) -> np.ndarray:
        """Give the places of a unit's observations."""
        return self._order[self._bounds[unit] : self._bounds[unit + 1]]

    def held_out(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the places, and the trials of each, that are held out to score a unit."""
        members = self.members(unit)
        return (members, self.trials[members]) if self.whole else (members[:1], np.ones(1))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum pointwise values over each unit's trials."""
        weighted = (values.T * self.trials).T
        return np.add.reduceat(weighted[self._order], self._bounds[:-1], axis=0)

    def of_held_out(self, values: np.ndarray) -> np.ndarray:
        """Sum pointwise values over what is held out of each unit."""
        if self.whole:
            return self.totals(values)
        return values if len(self) == len(values) else values[self.first]
