"""Draws of the average response with a column set to each of its levels in turn."""

from collections.abc import Hashable
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse

from bayescv.data.columns import column_of, is_continuous, with_value_of
from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.estimation.effects.derived_columns import check_no_copy
from bayescv.estimation.effects.robust_errors import with_robust_errors
from bayescv.estimation.effects.segments import check_among, check_by, thinned
from bayescv.models.means import NO_DRAWS, LinearMean, Means, Setting
from bayescv.models.protocol import Fit, Intervening, Model
from bayescv.results.fits import LevelDraws, Segments
from bayescv.running.cores import map_blocks
from bayescv.stats.patterns import collapse, collapsed_places, row_patterns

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
    count_up = values.dtype.kind in "iu" and values.min() == 0 and values.max() < values.nunique()
    are_labels = labels.dtype.kind == "O" or (count_up and labels.dtype.kind in "iu")
    is_coded = values.dtype.kind in "iuf" and are_labels
    return is_coded and np.array_equal(pd.factorize(values)[0], pd.factorize(labels)[0])


def level_draws(
    model: Intervening, fit: Fit, data: Dataset, values: pd.Series, segments: Segments
) -> LevelDraws:
    """Average the observations of each segment, with the column `values` at each level."""
    name, as_fitted = values.name, model.means(fit, data, None)
    weights = data.weighted(data.trials * as_fitted.weights, np.arange(len(values)))
    is_inside = (weights > 0) & (segments.codes >= 0)
    if not is_inside.any():
        raise InputError("among marks none of the rows that it was fitted on.")
    present = np.unique(segments.codes[is_inside])
    # The rows that are left out make a last part, which only the checks read.
    parts = np.where(is_inside, np.searchsorted(present, segments.codes), len(present))
    codes = np.full(len(values), -1)
    codes[data.rows], levels = pd.factorize(values.iloc[data.rows], sort=True)
    shares, averages, of_rows = _shares(parts, weights), [], []
    samples = [_some_of(np.flatnonzero(parts == part)) for part in range(len(present))]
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
        averages.append(_averages(means, patterns, shares))
        if len(samples) > 1:
            of_rows.append(np.array([thinned(means.mean(rows)) for rows in samples]))
    if not np.isfinite(averages).all():
        raise InputError(
            f"its mean response is undefined in some draws once {name!r} is set. Use a link or "
            "a transform that keeps it in range."
        )
    names, by_part = segments.names[present], np.array(averages)
    by_segment = by_part[:, : len(names)]
    if by_part.shape[1] > len(names):
        check_among(by_part, alike, parts, weights, name)
    if len(names) > 1:
        check_by(by_segment, of_rows, alike, parts, weights, names, name)
    given = pd.Categorical.from_codes(codes, pd.Index(levels.tolist(), tupleize_cols=False))
    draws = with_robust_errors(by_segment.T, as_fitted, data, given)

    def in_cells(amounts: np.ndarray) -> np.ndarray:
        sums, rows = np.zeros(draws.shape[1:]), np.flatnonzero(is_inside & (codes >= 0))
        np.add.at(sums, (parts[rows], codes[rows]), amounts[rows])
        return sums

    trials = np.ones(len(weights)) if as_fitted.trials is None else as_fitted.trials
    return LevelDraws(
        draws,
        names,
        pd.Index(levels.tolist(), name=name),
        counts=in_cells(data.trials * trials).round().astype(int),
        masses=in_cells(weights),
        sizes=np.bincount(parts[is_inside], weights[is_inside]),
        totals=in_cells(weights * _responses(as_fitted, data) / np.maximum(trials, 1)),
        is_rate=as_fitted.is_rate,
        event=as_fitted.event,
        n_rows=len(np.unique(data.positions[is_inside])),
        problems=fit.diagnostics.problems,
    )


def _responses(as_fitted: Means, data: Dataset) -> np.ndarray:
    """Give the responses; of classes, the indicator of the one whose rate the means are."""
    classes = data.kind.classes
    if classes is None or not as_fitted.is_rate or as_fitted.trials is not None:
        return data.target[:, 0]
    names = [str(one) for one in classes]
    event = names.index(as_fitted.event) if as_fitted.event in names else 1
    return np.asarray(data.codes == event)


def _some_of(rows: np.ndarray) -> np.ndarray:
    """Pick a fixed number of evenly spaced rows, which repeat if there are fewer."""
    return rows[np.linspace(0, len(rows) - 1, N_CHECKED_ROWS).round().astype(int)]


def _blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS)]


def _shares(parts: np.ndarray, weights: np.ndarray) -> sparse.csc_array:
    """Give each observation's share of its part, with a row for each part."""
    rows = np.flatnonzero(weights > 0)
    totals = np.bincount(parts[rows], weights[rows])
    entries = weights[rows] / totals[parts[rows]], (parts[rows], rows)
    return sparse.csc_array(entries, (len(totals), len(weights)))


def _averages(means: Means, patterns: np.ndarray, shares: sparse.csc_array) -> np.ndarray:
    """Evaluate each distinct row once for all parts, and never hold more than a block of them."""
    if isinstance(means.mean, LinearMean):
        return means.mean.averages(shares)
    weights = shares.sum(axis=0)
    used, rows = np.flatnonzero(weights), collapse(patterns, weights)[0]
    merged = sparse.csc_array(shares[:, used] @ collapsed_places(patterns, rows, used))

    def summed(at: slice) -> np.ndarray:
        return merged[:, at].toarray() @ means.mean(rows[at])

    return reduce(np.add, map_blocks(summed, _blocks(len(rows))))


def _check_unmoved(means: Means, as_fitted: Means, own: np.ndarray, name: Hashable) -> None:
    """Refuse unless the rows that had the level already keep their means."""
    rows = np.unique(_some_of(own))
    before, after = as_fitted.mean(rows), means.mean(rows)
    tolerance = 1e-3 * before.std(axis=1, keepdims=True) + 1e-9 * np.abs(before)
    if (np.abs(after - before) > tolerance).any():
        raise InputError(
            f"setting {name!r} in other rows moves the means of rows that had that level already. "
            "Something is computed across rows, such as a column's mean. Use a fixed number for "
            "it, a fitted step, or Bambi's center() and scale()."
        )
