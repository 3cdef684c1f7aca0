"""Widen an effect's draws for what the likelihood ignores: sampling weights and assigned groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import chi2

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.models.means import Means, OfRows
from bayescv.running.cores import map_blocks
from bayescv.stats.patterns import collapse, collapsed_places, row_patterns
from bayescv.stats.uncertainty import sandwich

BLOCK_ROWS = 64
# Levels that gather in groups further than this chance allows were not given row by row.
COINCIDENCE = 0.01
# A mean that rests on fewer equal groups than this shows nothing of their spread.
MIN_GROUPS = 1.5


def with_robust_errors(
    draws: np.ndarray, as_fitted: Means, data: Dataset, levels: pd.Categorical
) -> np.ndarray:
    """Stretch draws of the shape (draws, segments, levels) about their mean.

    `levels` has each observation's. One stretch for all segments keeps the errors of their
    differences right.
    """
    assignment = _Assignment.of(as_fitted, data, levels)
    if data.weights is None and assignment is None:
        return draws
    if (log_lik := as_fitted.log_lik) is None:
        raise InputError("with weights or groups, its Means need a log_lik for honest intervals.")
    ones = np.ones(len(data.trials))
    weights = data.weighted(ones, np.arange(len(ones)))
    replicates = ones if as_fitted.replicates is None else as_fitted.replicates
    patterns = row_patterns([*as_fitted.inputs, as_fitted.weights, data.target, weights], len(ones))
    rows, trials = collapse(patterns, data.trials)
    widened = joint = draws.reshape(len(draws), -1)

    def of_rows(shifts: Callable, terms: OfRows, factors: np.ndarray) -> np.ndarray:
        def of_block(start: int) -> np.ndarray:
            some = rows[start : start + BLOCK_ROWS]
            return shifts(joint, -factors[some, None] * terms(some))

        return np.concatenate(list(map_blocks(of_block, range(0, len(rows), BLOCK_ROWS))))

    def of_groups(terms: OfRows, factors: np.ndarray) -> np.ndarray:
        entries = data.trials[data.rows], (data.groups_in_use, np.arange(len(data.rows)))
        members = sparse.csr_array(entries) @ collapsed_places(patterns, rows, data.rows)
        found = members @ of_rows(sandwich.linear_shifts, terms, factors).reshape(len(rows), -1)
        return found.reshape(len(found), 2, -1)

    if data.weights is not None:
        # The scores of a row's replicates add up in quadrature.
        found = of_rows(sandwich.shifts, log_lik, weights * np.sqrt(replicates))
        widened = sandwich.with_sampling_variance(joint, found, weights[rows], trials)
    if assignment is not None:
        pulls = of_groups(as_fitted.mean, weights * as_fitted.weights).mean(axis=1)
        has_level = np.zeros((len(pulls), 1, draws.shape[2]), dtype=bool)
        known = data.rows[levels.codes[data.rows] >= 0]
        has_level[np.asarray(data.groups)[known], 0, levels.codes[known]] = True
        counts = sandwich.effective_groups(pulls.reshape(-1, *draws.shape[1:]) * has_level)
        factors = np.concatenate([assignment.factors(own) for own in counts])
        shifts = of_groups(log_lik, weights * replicates)
        widened = sandwich.with_group_variance(widened, shifts * factors)
    return widened.reshape(draws.shape)


@dataclass(frozen=True)
class _Assignment:
    """Levels that were given to groups. With `needs_groups`, one group to a level is refused."""

    levels: pd.Index
    share_free: float
    needs_groups: bool

    @classmethod
    def of(cls, as_fitted: Means, data: Dataset, levels: pd.Categorical) -> Self | None:
        if data.groups is None:
            return None
        trials = data.trials * as_fitted.weights
        rows = np.flatnonzero((levels.codes >= 0) & (trials > 0))
        groups, codes = pd.factorize(data.groups[rows])[0], pd.factorize(levels.codes[rows])[0]
        share, is_assigned = _association(sparse.csr_array((trials[rows], (groups, codes))))
        if not is_assigned:
            return None
        keys = (as_fitted.inputs[place][rows].ravel() for place in as_fitted.lookups)
        has_intercepts = any(np.array_equal(pd.factorize(one)[0], groups) for one in keys)
        # With one group at each level, that index is the level's own.
        has_intercepts = has_intercepts and groups.max() > codes.max()
        share_free = _share_free(as_fitted, rows, groups, codes)
        return cls(levels.categories, share_free, share > 0.5 and not has_intercepts)

    def factors(self, counts: np.ndarray) -> np.ndarray:
        """Give each level's allowance for the few groups that its mean in a segment rests on."""
        if not (is_thin := counts < MIN_GROUPS).any():
            return np.nan_to_num(sandwich.few_groups_factors(counts, self.share_free), nan=1)
        if self.needs_groups:
            raise InputError(
                f"the mean at the level {self.levels[is_thin][0]} rests on one group, so that "
                "level's effect cannot be told from the group's. Add groups, join small segments, "
                "or give a Bambi or PyMC model a varying intercept for the group, such as (1|shop)."
            )
        return np.ones(len(counts))


def _association(trials: sparse.csr_array) -> tuple[float, bool]:
    """Give the phi-squared of groups against levels, and whether groups were given the levels.

    `trials` has a row for each group. Phi-squared is 1 or more if no group has two levels.
    """
    n_groups, n_levels = trials.shape
    if min(n_groups, n_levels) < 2:
        return 0.0, False
    share = float((1 / trials.sum(axis=1)) @ trials**2 @ (1 / trials.sum(axis=0))) - 1
    chance = chi2.sf(trials.sum() * share, (n_groups - 1) * (n_levels - 1))
    return share, bool(trials.nnz == n_groups or chance < COINCIDENCE)


def _share_free(as_fitted: Means, rows: np.ndarray, groups: np.ndarray, codes: np.ndarray) -> float:
    """Give the share of the groups' degrees of freedom that the covariates leave."""
    sizes, given = np.bincount(groups), {*as_fitted.lookups, *as_fitted.offsets}
    roots = sparse.csr_array((sizes[groups] ** -0.5, (groups, np.arange(len(rows)))))

    def n_free(design: np.ndarray) -> float:
        """Take from the groups what a regression on some columns spends on their means."""
        design = design - design.mean(axis=0)
        design /= np.abs(design).max(axis=0).clip(1e-300)
        between = roots @ design
        spent = np.linalg.pinv(design.T @ design, 1e-10, hermitian=True) * (between.T @ between)
        return len(sizes) - 1 - spent.sum()

    levels = np.eye(codes.max() + 1)[codes]
    inputs = [
        one[rows].reshape(len(rows), -1) for n, one in enumerate(as_fitted.inputs) if n not in given
    ]
    left = n_free(np.hstack([levels, *inputs]))
    # With a parameter for each group, it is their prior that spreads the draws.
    return left / n_free(levels) if left > 0.5 else 1.0
