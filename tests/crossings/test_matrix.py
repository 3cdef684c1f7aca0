"""Every pair of choices equals a plain loop, or is refused by name."""

import numpy as np
import pytest
from sklearn import metrics

import bayescv as bcv
from tests.crossings.bayesian import bayesian_of
from tests.crossings.cells import BAYESIAN, covering_cells, refusals_of, uncovered_pairs
from tests.crossings.estimators import SAMPLER, estimator_of, squared_errors, target_of
from tests.crossings.tables import FIRST_TEST_ROW, N_ORIGINS, N, k_fold, make_table, split, units_of

CELLS = covering_cells()


def scheme_of(cell, table, is_stratified):
    """Give the options for `compare`, and the splits of the rows that have weight."""
    rows, kept = table.without_weightless()
    units, places = units_of(kept), np.arange(len(rows))
    if cell.scheme == "integer":
        return {"cv": 3}, split(k_fold(kept, 3, is_stratified, cell.seed), kept)
    if cell.scheme == "splitter":
        return {"cv": k_fold(kept, 3, False)}, split(k_fold(kept, 3, False), kept)
    if cell.scheme == "repeats":
        pairs = [
            one for n in (0, 1) for one in split(k_fold(table, 2, False, cell.seed + n), table)
        ]
        return {"cv": pairs}, [[places[np.isin(rows, side)] for side in pair] for pair in pairs]
    if cell.scheme == "loo":
        return {"cv": bcv.LOO()}, [
            (places[units != u], places[units == u]) for u in np.unique(units)
        ]
    if cell.scheme == "lfo":
        origins = np.unique(units)[-N_ORIGINS:]
        options = {"cv": bcv.LFO(len(np.unique(units)) - N_ORIGINS)}
        return options, [(places[units < t], places[units == t]) for t in origins]
    if cell.scheme == "window":
        times, size = np.unique(units), len(np.unique(units)) - N_ORIGINS - 1
        inside = [np.isin(units, times[t - size : t]) for t in range(size, len(times), 2)]
        pairs = zip(inside, times[size::2], strict=True)
        options = {"cv": bcv.LFO(size, step=2, window=size)}
        return options, [(places[train], places[units == t]) for train, t in pairs]
    is_test = np.arange(len(table.y)) >= FIRST_TEST_ROW
    options = {"cv": k_fold(kept, 2, False, cell.seed), "test": is_test}
    return options, [(places[~is_test[rows]], places[is_test[rows]])]


def folds_for_ranks(cell, table, splits):
    """Give the folds that the manual says an AUC comes from."""
    n_classes = len(np.unique(table.y))
    whole = [pair for pair in splits if len(np.unique(table.y[pair[1]])) == n_classes]
    if cell.scheme == "loo" or (cell.scheme == "integer" and len(whole) < len(splits)):
        fewest = min(len(np.unique(units_of(table)[table.y == c])) for c in np.unique(table.y))
        folds = split(k_fold(table, min(fewest, 10), True, cell.seed), table)
        return [pair for pair in folds if len(np.unique(table.y[pair[1]])) == n_classes]
    return [] if cell.scheme in ("lfo", "window") else whole


def lopsided(y, prediction):
    prediction = prediction.reshape(len(y), -1)
    return np.maximum(y.reshape(len(y), -1)[:, 0] - prediction[:, -1], 0)


def total_error(y, guess, sample_weight=None):
    wrong = np.abs(y - guess) if guess.dtype.kind == "f" else y != guess
    return np.sum(
        wrong.reshape(len(y), -1).sum(axis=1) * (1 if sample_weight is None else sample_weight)
    )


def metric_of(cell):
    return {
        "mse": "mse",
        "elpd": "elpd",
        "loss": {"score": lopsided},
        "row scorer": {"score": "accuracy" if cell.is_classifier else "neg_mean_absolute_error"},
        "fold scorer": {
            "score": "f1_macro" if cell.is_classifier else "neg_root_mean_squared_error"
        },
        "total": {"score": metrics.make_scorer(total_error, greater_is_better=False)},
        "ranking": {"score": "roc_auc_ovr" if cell.response == "three classes" else "roc_auc"},
    }[cell.metric]


def plain_score(cell, table, labels, folds):
    """Score folds of (rows, means, log densities), by the definitions in the manual."""
    if not folds:
        return np.nan
    if cell.scheme in ("loo", "lfo", "window") and cell.metric != "ranking":
        folds = [[np.concatenate(column) for column in zip(*folds, strict=True)]]
    scores, totals = [], []
    for rows, mean, density in folds:
        y, weights = table.y[rows], table.masses[rows]
        guess = mean.reshape(y.shape) if labels is None else None
        if labels is not None:
            guess = labels[(mean[:, 0] > 0.5) * 1 if len(labels) == 2 else mean.argmax(axis=1)]
        if cell.metric == "ranking":
            score = metrics.roc_auc_score(
                y, mean.squeeze(), sample_weight=weights, multi_class="ovr"
            )
        elif cell.metric == "total":
            score = -total_error(y, guess, weights)
        elif cell.metric == "fold scorer" and labels is None:
            score = -metrics.root_mean_squared_error(y, guess, sample_weight=weights)
        elif cell.metric == "fold scorer":
            score = metrics.f1_score(y, guess, average="macro", sample_weight=weights)
        elif cell.metric == "row scorer" and labels is None:
            score = -metrics.mean_absolute_error(y, guess, sample_weight=weights)
        elif cell.metric == "row scorer":
            score = np.average(y == guess, weights=weights)
        elif cell.metric == "loss":
            codes = y if labels is None else np.searchsorted(labels, y)
            score = np.average(lopsided(codes, mean), weights=weights)
        elif cell.metric == "mse":
            score = np.average(squared_errors(mean, y, labels), weights=weights)
        else:
            n_tested = len(np.unique(np.concatenate([fold[0] for fold in folds])))
            score = n_tested * np.average(density, weights=weights)
        scores.append(score)
        totals.append(weights.sum())
    is_of_sets = cell.metric in ("ranking", "fold scorer")
    is_even = cell.metric == "total" or (is_of_sets and table.weights is None)
    return np.average(scores, weights=None if is_even else totals)


def plain_folds(fit, table, splits):
    found = [(test, *fit(table.take(train))(table.take(test))) for train, test in splits]
    return [(rows, m, np.full(len(rows), np.nan) if d is None else d) for rows, m, d in found]


def own_folds(values, rows, splits):
    """Give the same folds from a result's pointwise values."""
    means = values.get("prediction_by_repeat", values.prediction.expand_dims("repeat"))
    means, turns, folds = means.values, np.zeros(len(rows), dtype=int), []
    for _, test in splits:
        mean = means[turns[test], rows[test]].reshape(len(test), -1)
        folds.append((test, mean, values.elpd.values[rows[test]]))
        turns[test] += 1
    return folds


def test_the_cells_cover_every_pair():
    assert not uncovered_pairs(CELLS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_a_cell_equals_a_plain_loop_or_is_refused_by_name(cell):
    table = make_table(cell.response, cell.groups, cell.weights, cell.seed)
    labels = np.unique(table.y) if cell.is_classifier else None
    model, fit = (bayesian_of if cell.model in BAYESIAN else estimator_of)(cell, table, labels)
    options, splits = scheme_of(cell, table, cell.is_classifier or cell.response == "zero or one")
    options |= {"groups": table.groups, "sample_weight": table.weights, "metrics": metric_of(cell)}
    if cell.model == "draws":
        options["response"] = "classes" if cell.is_classifier else "numbers"

    def compare():
        models, settings = {"m": model}, {"sampler": SAMPLER, "seed": cell.seed, "n_jobs": 1}
        return bcv.compare(models, table.X, table.y, **options, **settings)

    if messages := refusals_of(cell):
        with pytest.raises(bcv.InputError, match="|".join(messages)):
            compare()
        return
    result = compare()
    rows, kept = table.without_weightless(FIRST_TEST_ROW if "test" in options else N)
    values, row = result.pointwise.sel(model="m").isel(cv=-1), result.table.iloc[-1]
    expected, found = plain_folds(fit, kept, splits), own_folds(values, rows, splits)
    is_sampled = cell.model in (*BAYESIAN, "glm")
    check_rows(expected, found, target_of(kept.y, labels).std(), is_sampled, cell.wrapper)

    name = cell.metric if cell.metric in ("mse", "elpd") else "score"
    if cell.metric == "ranking":
        folds = plain_folds(fit, kept, folds_for_ranks(cell, kept, splits))
        tolerance = 0.06 if is_sampled else 1e-6
    else:
        # The rows have been checked, and Monte Carlo error would hide a wrong sum of them.
        folds, tolerance = found if is_sampled else expected, 1e-6
    score = plain_score(cell, kept, labels, folds)
    assert row[name] == pytest.approx(score, rel=tolerance, abs=1e-9, nan_ok=True)


def check_rows(expected, found, spread, is_sampled, wrapper):
    (rows, means, densities), (_, own_means, own_densities) = (
        map(np.concatenate, zip(*folds, strict=True)) for folds in (expected, found)
    )
    # A row that is tested twice has the mean of its two densities.
    densities = (np.bincount(rows, densities) / np.bincount(rows).clip(1))[rows]
    if not is_sampled:
        np.testing.assert_allclose(own_means, means, atol=1e-6 * spread)
        np.testing.assert_allclose(own_densities, densities, atol=1e-6)
        return
    # With 500 effective draws a mean is off by 5% of its own deviation, which is at most half that
    # of y; and a density by about 0.03, or 0.1 in the tails.
    assert np.sqrt(np.mean(np.square(own_means - means))) < 0.06 * spread
    assert np.array_equal(np.isnan(own_densities), np.isnan(densities))
    errors = np.sort(np.abs(np.nan_to_num(own_densities - densities)))
    if wrapper == "noise":
        # Around a mean count near 0, the error of that mean can move a density by any amount.
        errors = errors[: len(errors) - len(errors) // 20]
    assert np.sqrt(np.mean(np.square(errors))) < 0.1
