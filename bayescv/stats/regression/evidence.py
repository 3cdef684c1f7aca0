"""The ridge penalty with the highest marginal likelihood (MacKay 1992), from one SVD.

Leaving out a row divides the marginal likelihood by that row's leave-one-out density. So the same
SVD gives the best penalty without each row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize.elementwise import find_root

# Beyond this factor on either side of the squared singular values, a penalty is as 0 or infinite.
REACH = 1e9
# In the log of the penalty. Each direction's shrinkage takes several such steps to change.
GRID_STEP = 0.5
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Evidence:
    """The marginal likelihood of some training sets, each of which may lack one row.

    Attributes
    ----------
    strengths, projected : ndarray of shape (directions,)
        The squared singular values, and the response along each.
    squares : float
        The sum of squares that no direction explains.
    df : int
        The degrees of freedom of a training set.
    left : ndarray of shape (sets, directions)
        The singular vectors at the row that each set lacks, or 0.
    slack, residuals : ndarray of shape (sets,)
        That row's 1 - leverage and its residual, at a penalty of 0. With no such row, 1 and 0.
    """

    strengths: np.ndarray
    projected: np.ndarray
    squares: float
    df: int
    left: np.ndarray
    slack: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of_all_rows(
        cls, strengths: np.ndarray, projected: np.ndarray, squares: float, df: int
    ) -> Self:
        """Describe the one training set that lacks no row."""
        none = np.zeros((1, len(strengths)))
        return cls(strengths, projected, squares, df, none, np.ones(1), np.zeros(1))

    def best_penalties(self) -> np.ndarray:
        """Give each set's best penalty. It may be infinite; in place of 0, it is a tiny one."""
        if not (len(self.strengths) and self.projected.any()):
            return np.full(len(self.left), np.inf)
        low, high = np.log([self.strengths.min() / REACH, self.strengths.max() * REACH])
        grid = np.linspace(low, high, int((high - low) / GRID_STEP))
        blocks = np.array_split(np.arange(len(self.left)), 1 + len(self.left) // ROWS_AT_ONCE)
        best = np.concatenate([self._highest_peaks(sets, grid) for sets in blocks])
        return np.where(best == high, np.inf, np.exp(best))

    def left_out(self, penalties: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give the lacking rows' slack and residuals, and the penalised squares of all rows."""
        return self._at(1 / (1 + self.strengths / penalties[:, None]), np.arange(len(self.left)))

    def _at(self, shrunk: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give those three, if a penalty takes these shares off the directions."""
        slack, residuals, squares = self._added(shrunk, sets)
        return self.slack[sets] + slack, self.residuals[sets] + residuals, self.squares + squares

    def _added(self, shares: np.ndarray, sets: np.ndarray) -> list[np.ndarray]:
        """Sum over the directions. `shares` has a row for each set, or a grid that all have."""
        left, is_grid = self.left[sets], shares.ndim == 3
        sums = [
            shares[:, 0] @ factors.T if is_grid else np.vecdot(shares, factors)
            for factors in (left**2, left * self.projected)
        ]
        return [*sums, shares @ self.projected**2]

    @np.errstate(all="ignore")
    def _curve(self, logs: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give twice the log evidence, less a constant, and its slope, at some log penalties."""
        ratios = self.strengths / np.exp(logs)[..., None]
        shrunk, kept = 1 / (1 + ratios), ratios / (1 + ratios)
        slack, residuals, squares = self._at(shrunk, sets)
        of_slack, of_residuals, of_squares = self._added(shrunk * kept, sets)
        errors = residuals / slack
        remaining = squares - residuals * errors
        of_remaining = of_squares - errors * (2 * of_residuals - errors * of_slack)
        height = -np.log1p(ratios).sum(axis=-1) - np.log(slack) - self.df * np.log(remaining)
        return height, kept.sum(axis=-1) - of_slack / slack - self.df * of_remaining / remaining

    def _highest_peaks(self, sets: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """Find every peak, those at the two ends too, since there may be several."""
        rises = self._curve(grid[:, None], sets)[1] > 0
        cells, owners = np.nonzero(rises[:-1] & ~rises[1:])
        bracket = grid[cells], grid[cells + 1]
        found = find_root(
            lambda logs, places: self._curve(logs, places.astype(int))[1],
            bracket,
            args=(sets[owners],),
            tolerances={"xatol": 1e-12},
        )
        at_ends = np.flatnonzero(~rises[0]), np.flatnonzero(rises[-1])
        logs = np.r_[found.x, grid[[0, -1]].repeat(list(map(len, at_ends)))]
        owners = np.r_[owners, *at_ends]
        # Where rounding leaves no sum of squares, the fit is perfect.
        heights = np.nan_to_num(self._curve(logs, sets[owners])[0], nan=np.inf)
        order = np.lexsort([-heights, owners])
        return logs[order][np.unique(owners[order], return_index=True)[1]]
