"""Widen an effect's draws for what the likelihood ignores: sampling weights and assigned groups."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import chi2

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.models.means import Means
from bayescv.running.cores import map_blocks
from bayescv.stats.patterns import collapse, collapsed_places, row_patterns
from bayescv.stats.uncertainty import sandwich

BLOCK_ROWS = 64
# Levels that gather in groups further than this chance allows were not given row by row.
COINCIDENCE = 0.01
# A level whose rows are worth fewer equal groups than this shows nothing of their spread.
MIN_GROUPS = 1.5


def with_robust_errors(
    draws: np.ndarray, as_fitted: Means, data: Dataset, parts: np.ndarray, levels: pd.Categorical
) -> np.ndarray:
    """Stretch draws of the shape (draws, segments, levels) about their mean.

    `parts` and `levels` give each observation's segment and level. One stretch for all segments
    keeps the errors of their differences right.
    """
    factors = _group_factors(as_fitted, data, parts, levels, draws.shape[1])
    if data.weights is None and not factors.any():
        return draws
    if (log_lik := as_fitted.log_lik) is None:
        raise InputError("with weights or groups, its Means need a log_lik for honest intervals.")
    weights = data.weighted(np.ones(len(data.trials)), np.arange(len(data.trials)))
    alike = [*as_fitted.inputs, as_fitted.weights, data.target, weights]
    patterns = row_patterns(alike, len(weights))
    rows, trials = collapse(patterns, data.trials)
    widened = joint = draws.reshape(len(draws), -1)

    def of_rows(shifts: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        def of_block(start: int) -> np.ndarray:
            some = rows[start : start + BLOCK_ROWS]
            return shifts(joint, -weights[some, None] * log_lik(some))

        return np.concatenate(list(map_blocks(of_block, range(0, len(rows), BLOCK_ROWS))))

    if data.weights is not None:
        found = of_rows(sandwich.shifts)
        widened = sandwich.with_sampling_variance(joint, found, weights[rows], trials)
    if factors.any():
        entries = data.trials[data.rows], (data.groups_in_use, np.arange(len(data.rows)))
        members = sparse.csr_array(entries) @ collapsed_places(patterns, rows, data.rows)
        found = members @ of_rows(sandwich.linear_shifts).reshape(len(rows), -1)
        scales = np.repeat(np.maximum(factors, 1), draws.shape[2])
        widened = sandwich.with_group_variance(widened, found.reshape(len(found), 2, -1) * scales)
    return widened.reshape(draws.shape)


def _group_factors(
    as_fitted: Means, data: Dataset, parts: np.ndarray, levels: pd.Categorical, n_segments: int
) -> np.ndarray:
    """Give each segment's allowance for having few groups, or 0 if they were not given levels."""
    factors = np.zeros(n_segments)
    if data.groups is None:
        return factors
    trials = data.trials * as_fitted.weights
    used = np.flatnonzero((levels.codes >= 0) & (trials > 0))
    for segment in range(n_segments):
        rows = used[parts[used] == segment]
        # Where a segment has one level, its effect comes from the groups outside it.
        rows = rows if len(np.unique(levels.codes[rows])) > 1 else used
        groups, (codes, names) = pd.factorize(data.groups[rows])[0], pd.factorize(levels[rows])
        share, is_assigned = _association(sparse.csr_array((trials[rows], (groups, codes))))
        if not is_assigned:
            continue
        masses = sparse.csr_array((data.weighted(trials[rows], rows), (groups, codes)))
        counts = masses.sum(axis=0) ** 2 / (masses**2).sum(axis=0)
        if counts.min() >= MIN_GROUPS:
            share_free = _share_free(as_fitted, rows, groups, codes)
            factors[segment] = sandwich.few_groups_factor(np.sort(counts)[:2], share_free)
        elif share > 0.5 and not _has_group_parameters(as_fitted, data):
            raise InputError(
                f"one group holds all or most rows with the level {names[counts.argmin()]}"
                f"{' in some segment' if n_segments > 1 else ''}, so that level's effect cannot be "
                "told from the group's. Add groups, or give a Bambi or PyMC model a varying "
                "intercept for the group, such as (1|shop)."
            )
    return factors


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


def _has_group_parameters(as_fitted: Means, data: Dataset) -> bool:
    groups = pd.factorize(data.groups_in_use)[0]
    lookups = (as_fitted.inputs[place][data.rows].ravel() for place in as_fitted.lookups)
    return any(np.array_equal(pd.factorize(keys)[0], groups) for keys in lookups)
