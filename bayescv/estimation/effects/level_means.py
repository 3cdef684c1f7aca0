"""Draws of the average response with a column set to each of its levels in turn."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayescv.data.columns import column_of, is_continuous, with_value_of
from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.estimation.effects.derived_columns import check_no_copy
from bayescv.estimation.effects.segments import check_has_own_effect, check_tells_apart
from bayescv.models.means import NO_DRAWS, LinearMean, Means, Setting
from bayescv.models.protocol import Fit, Intervening, Model
from bayescv.results.fits import LevelDraws
from bayescv.running.cores import map_blocks
from bayescv.stats.patterns import collapse, row_patterns
from bayescv.stats.uncertainty import sandwich

MAX_LEVELS = 100
BLOCK_ROWS, N_CHECKED_ROWS = 64, 64


def settable_column(model: Model, name: Hashable, data: Dataset) -> pd.Series:
    """Give each observation's level, or refuse the model before it is fitted."""
    if not isinstance(model, Intervening):
        raise InputError(NO_DRAWS)
    model.check_column(name, data)
    if model.traits.no_mean:
        raise InputError(
            f"an effect compares mean responses, and it has none. {model.traits.no_mean}"
        )
    values, given = model.column(name, data), column_of(data.X, name)
    assert values is not None
    if given is not None and _are_codes_of(values, given):
        values = given
    used = values.iloc[data.rows]
    # In a small table, a measurement shows by hardly ever repeating.
    is_unrepeated = used.dtype.kind == "f" and used.nunique() > max(5, data.trials.sum() / 2)
    if is_continuous(used) or is_unrepeated or not 1 < used.nunique() <= MAX_LEVELS:
        raise InputError(
            f"an effect compares a few levels, but {name!r} has {used.nunique()} distinct "
            "value(s). If it is continuous, cut it into bands, as pandas.qcut does, and fit the "
            "model on those. If its numbers name arms, make it categorical."
        )
    return values


def _are_codes_of(values: pd.Series, labels: pd.Series) -> bool:
    """Tell whether numbers stand one to one for labels, as a PyMC model's indices do."""
    is_coded = values.dtype.kind in "iuf" and labels.dtype.kind == "O"
    return is_coded and np.array_equal(pd.factorize(values)[0], pd.factorize(labels)[0])


def level_draws(
    model: Intervening, fit: Fit, data: Dataset, values: pd.Series, among: np.ndarray
) -> LevelDraws:
    """Average the observations marked in `among`, with the column `values` at each level."""
    name, as_fitted = values.name, model.means(fit, data, None)
    weights = data.weighted(data.trials * as_fitted.weights, np.arange(len(values)))
    if not (weights * among).any():
        raise InputError("among marks none of the rows that it was fitted on.")
    codes = np.full(len(values), -1)
    codes[data.rows], levels = pd.factorize(values.iloc[data.rows], sort=True)
    inside, outside, averages = weights * among, weights * ~among, []
    alike = np.zeros(len(weights), dtype=int)
    for code in range(len(levels)):
        own = np.flatnonzero(codes == code)
        changed = data
        if column_of(data.X, name) is not None:
            changed = replace(data, X=with_value_of(data.X, name, own[0]))
        means = model.means(fit, changed, Setting(name, own[0]))
        _check_unmoved(means, as_fitted, own, name)
        check_no_copy(means, codes, data, name)
        patterns = row_patterns(means.inputs, len(weights))
        alike = row_patterns([alike, patterns], len(weights))
        averages.append([_average(means, patterns, w) for w in (inside, outside) if w.any()])
    if not np.isfinite(averages).all():
        raise InputError(
            f"its mean response is undefined in some draws once {name!r} is set. Use a link or "
            "a transform that keeps it in range."
        )
    draws, *elsewhere = np.transpose(averages, (1, 2, 0))
    if elsewhere:
        check_tells_apart(alike, inside, outside)
        check_has_own_effect(draws, elsewhere[0], name)
    if data.weights is not None:
        draws = _allowing_for_weights(draws, as_fitted, data)
    table = pd.DataFrame(draws, columns=pd.Index(levels.tolist(), name=name))
    n_rows = len(np.unique(data.positions[inside > 0]))
    return LevelDraws(table, as_fitted.is_rate, as_fitted.event, n_rows, fit.diagnostics.problems)


def _blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS)]


def _average(means: Means, patterns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Evaluate each distinct row once, and never hold more than a block of them."""
    if isinstance(means.mean, LinearMean):
        return means.mean.average(weights)
    rows, totals = collapse(patterns, weights)
    sums = map_blocks(lambda at: totals[at] @ means.mean(rows[at]), _blocks(len(rows)))
    return sum(sums) / totals.sum()


def _allowing_for_weights(draws: np.ndarray, as_fitted: Means, data: Dataset) -> np.ndarray:
    if (log_lik := as_fitted.log_lik) is None:
        raise InputError("with sample_weight, its Means need a log_lik to give honest intervals.")
    assert data.weights is not None
    alike = [*as_fitted.inputs, as_fitted.weights, data.target, data.weights]
    rows, trials = collapse(row_patterns(alike, len(data.trials)), data.trials)
    weights = data.weights[rows]

    def shifts(at: slice) -> np.ndarray:
        return sandwich.shifts(draws, -weights[at, None] * log_lik(rows[at]))

    found = np.vstack(list(map_blocks(shifts, _blocks(len(rows)))))
    return sandwich.with_sampling_variance(draws, found, weights, trials)


def _check_unmoved(means: Means, as_fitted: Means, own: np.ndarray, name: Hashable) -> None:
    """Refuse unless the rows that had the level already keep their means."""
    rows = own[np.linspace(0, len(own) - 1, min(len(own), N_CHECKED_ROWS)).astype(int)]
    before, after = as_fitted.mean(rows), means.mean(rows)
    tolerance = 1e-3 * before.std(axis=1, keepdims=True) + 1e-9 * np.abs(before)
    if (np.abs(after - before) > tolerance).any():
        raise InputError(
            f"setting {name!r} in other rows moves the means of rows that had that level already. "
            "Something is computed across rows, such as a column's mean. Use a fixed number for "
            "it, a fitted step, or Bambi's center() and scale()."
        )
