"""Origins that are some steps apart, windows, and errors by horizon, against plain loops."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import precision_score, r2_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import bayescv as bcv
from tests.support import (
    NUTS,
    QUICK,
    assert_within_mcse,
    built,
    codes,
    conditional,
    conjugate_covariance,
    conjugate_model,
    finding,
    point,
    regression,
)

X, Y = regression(40, 2)
Y[25:] += 2 * X[25:, 0]
ROWS = np.arange(40)
# Twelve days of two to four rows, whose names do not sort as the days do.
DAYS = np.repeat(np.arange(12), [3, 4, 2, 4, 3, 4, 3, 4, 2, 4, 3, 4])


def origins(times, min_train, horizon=1, step=1, window=None):
    for now in range(min_train, times.max() + 2 - horizon, step):
        ahead = times - now
        train = (ahead < 0) & (ahead >= -(window or np.inf))
        yield np.flatnonzero(train), np.flatnonzero((ahead >= 0) & (ahead < horizon))


def exact_forecasts(covariance, y, splits):
    """Each forecast's joint log density and squared error, at its first row."""
    elpd, squares = np.full((2, len(y)), np.nan)
    for train, test in splits:
        given = conditional(covariance, y, train, test)
        elpd[test[0]], squares[test[0]] = (
            given.logpdf(y[test]),
            np.mean((given.mean - y[test]) ** 2),
        )
    return elpd, squares


def newey_west(totals, overlap):
    lags = abs(np.subtract.outer(*[np.arange(len(totals))] * 2))
    kernel = np.clip(1 - lags / (3 * overlap + 1), 0, None)
    return np.sqrt(totals @ kernel @ totals * len(totals) / (len(totals) - 1))


@pytest.mark.parametrize("weights", [None, np.random.default_rng(1).uniform(0.5, 2, 40)])
@pytest.mark.parametrize("is_panel", [False, True])
@pytest.mark.parametrize("counts", [(4, 1, 2, 3), (3, 3, 1, None), (4, 3, 2, 6), (3, 2, 3, 2)])
def test_an_estimator_equals_a_loop(counts, is_panel, weights):
    times, (_, horizon, step, _) = DAYS if is_panel else ROWS, counts
    groups = np.char.mod("day %d", DAYS) if is_panel else None
    options = {"groups": groups, "sample_weight": weights, "metrics": ["mae", "bias"]}
    result = bcv.compare({"m": LinearRegression()}, X[:, :1], Y, cv=bcv.LFO(*counts), **options)
    weights, found, masses = np.ones(40) if weights is None else weights, [], []
    for train, test in origins(times, *counts):
        fit = LinearRegression().fit(X[train, :1], Y[train], weights[train])
        errors = fit.predict(X[test, :1]) - Y[test]
        ahead, own = times[test] - times[test[0]], weights[test]
        each = np.bincount(ahead, own * errors**2) / np.bincount(ahead, own)
        means = np.average([errors**2, abs(errors), errors], axis=1, weights=own)
        found.append([*means, *each])
        masses.append([*[own.sum()] * 3, *np.bincount(ahead, own)])
    shares, scores = masses / np.sum(masses, axis=0), np.array(found)
    means = (shares * scores).sum(axis=0)
    errors = [newey_west(one, (horizon - 1) // step) for one in (shares * (scores - means)).T]
    row = result.table.iloc[0]
    np.testing.assert_allclose([row.mse, row.mae, abs(row.bias)], abs(means[:3]))
    np.testing.assert_allclose([row.mse_se, row.mae_se], errors[:2])
    assert row.n_fits == len(scores)
    if horizon > 1:
        np.testing.assert_allclose(result.by_horizon().mse, means[3:])
        np.testing.assert_allclose(result.by_horizon().mse_se, errors[3:])
        whole = result.by(np.zeros(40)).iloc[0]
        np.testing.assert_allclose([whole.mse, whole.bias], [row.mse, row.bias])


@pytest.mark.parametrize("sampler", [None, NUTS])
@pytest.mark.parametrize("counts", [(10, 1, 1, 10), (6, 3, 2, 12), (8, 2, 7, 5), (8, 1, 3, None)])
def test_posteriors_follow_a_window_with_few_fits(counts, sampler):
    result = bcv.compare({"m": conjugate_model(X, Y)}, cv=bcv.LFO(*counts), sampler=sampler)
    elpd, squares = exact_forecasts(conjugate_covariance(X), Y, origins(ROWS, *counts))
    assert_within_mcse(point(result), elpd)
    row = result.table.iloc[0]
    assert row.n_scored == np.isfinite(elpd).sum()
    assert row.elpd == pytest.approx(np.nansum(elpd), abs=4 * row.elpd_mcse + 0.01)
    # A prediction is off by about 0.5 / sqrt(200), and an error is about 2.
    assert row.mse == pytest.approx(np.nanmean(squares), abs=4 * 4 * 0.035 / np.sqrt(5))
    assert sampler or row.n_fits <= 2


def test_a_panels_forecast_has_one_joint_density():
    counts = (3, 3, 2, 4)
    result = bcv.compare({"m": conjugate_model(X, Y)}, groups=DAYS, cv=bcv.LFO(*counts))
    elpd, _ = exact_forecasts(conjugate_covariance(X), Y, origins(DAYS, *counts))
    found, starts = point(result), np.flatnonzero(np.isfinite(elpd))
    totals = np.bincount(DAYS, found.elpd.fillna(0))[DAYS[starts]]
    assert (abs(totals - elpd[starts]) < 4.5 * found.elpd_mcse[starts] + 0.01).all()
    assert result.table.elpd.item() == pytest.approx(totals.sum())
    assert result.to_arviz()["m"].elpd_i.sum() == pytest.approx(totals.sum())
    with pytest.raises(bcv.InputError, match="only whole times"):
        result.by(ROWS % 2)


def test_a_group_that_leaves_the_window_returns_to_its_prior():
    shop = np.r_[np.zeros(4), np.ones(20), 0].astype(int)
    y = np.r_[np.full(4, 3.0), Y[:20] / 2, -2.0]
    design = np.eye(2)[shop]
    result = bcv.compare({"m": conjugate_model(design, y)}, cv=bcv.LFO(12, window=12))
    splits = origins(ROWS[:25], 12, window=12)
    assert_within_mcse(point(result), exact_forecasts(conjugate_covariance(design), y, splits)[0])


def test_a_bound_that_leaves_the_window_is_lifted():
    y = np.r_[0.5, np.random.default_rng(0).uniform(2, 3, 11)]

    def define():
        low = pm.Uniform("low", 0, 3, initval=0.1)
        pm.TruncatedNormal("y", 2.5, 0.4, lower=low, observed=y)

    sampler = QUICK | {"target_accept": 0.9}
    result = bcv.compare({"m": built(define)}, cv=bcv.LFO(8, 1, 2, 8), sampler=sampler, max_fits=1)
    assert np.isinf(point(result).pareto_k[10])


def test_a_marginal_process_knows_only_its_window():
    covariance = np.exp(-abs(np.subtract.outer(ROWS[:20], ROWS[:20])) / 8) * 2 + np.eye(20) / 4
    model = built(lambda: pm.MvNormal("y", pm.Normal("level", 0, 2), covariance, observed=Y[:20]))
    result = bcv.compare({"m": model}, cv=bcv.LFO(6, 2, 3, 4), sampler=QUICK)
    elpd, _ = exact_forecasts(covariance + 4, Y[:20], origins(ROWS[:20], 6, 2, 3, 4))
    assert_within_mcse(point(result), elpd)


def test_a_windows_first_lags_read_earlier_rows_and_its_start_leaves_it():
    y = 3 + np.cumsum(Y[:24]) / 4

    def define():
        slope = pm.Normal("slope", 0, 1, shape=1)
        pm.AR("y", slope, 1, init_dist=pm.Normal.dist(3 * slope[0] + 2, 0.3), observed=y)

    def lagged(X, y):
        return built(lambda: pm.Normal("y", pm.Normal("slope") * np.r_[0, y[:-1]], observed=y))

    models = {"m": built(define), "rebuilt": bcv.Rebuild(lagged)}
    result = bcv.compare(models, X[:24], y, cv=bcv.LFO(14, 1, 3, 5), sampler=QUICK | NUTS)
    slopes, elpd = np.linspace(-3, 3, 2001)[:, None], np.full(24, np.nan)
    terms = stats.norm.logpdf(y, slopes * np.r_[0, y[:-1]])
    for train, (row,) in origins(ROWS[:24], 14, 1, 3, 5):
        posterior = special.log_softmax(terms[:, train].sum(axis=1) - slopes[:, 0] ** 2 / 2)
        elpd[row] = special.logsumexp(posterior + terms[:, row])
    for label in models:
        assert_within_mcse(point(result, label), elpd)


@pytest.mark.parametrize(("lag", "has_mse"), [(1, False), (2, True)])
def test_a_wide_panel_of_counts_never_reads_outcomes_from_inside_a_forecast(lag, has_mse):
    rng = np.random.default_rng(0)
    sales = rng.poisson(np.exp(rng.normal(1, 0.3, (24, 1))), (24, 250)).astype(float)
    lagged, y = sales[:-lag].reshape(-1, 1), sales[lag:].ravel()
    models = {"estimator": bcv.BayesianLinear(), "pymc": conjugate_model(lagged, y)}
    options = {"groups": np.arange(len(y)) // 250, "sampler": QUICK}
    result = bcv.compare(models, lagged, y, cv=bcv.LFO(19, 2, 9), **options)
    assert (result.table.mse.notna() == has_mse).all()
    assert has_mse or "1 time earlier" in finding(result, "no_mean").message


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize("times", [ROWS, ROWS // 2, ROWS * 3 // 5])
def test_pooled_metrics_count_every_row_of_each_forecast(times, step, tmp_path):
    y = Y + 5 * (times % 4 == 0)
    groups, cv = None if times is ROWS else times, bcv.LFO(8, 4, step)
    models, metrics = {"m": LinearRegression()}, ["r2", "sep", "rpd"]
    result = bcv.compare(models, X, y, groups=groups, cv=cv, metrics=metrics)
    splits = list(origins(times, 8, 4, step))

    def by_hand(splits):
        seen = np.concatenate([y[test] for _, test in splits])
        said = np.concatenate([LinearRegression().fit(X[a], y[a]).predict(X[b]) for a, b in splits])
        sep = (said - seen).std(ddof=1)
        return [r2_score(seen, said), sep, seen.std(ddof=1) / sep]

    np.testing.assert_allclose(result.table[metrics].iloc[0], by_hand(splits))
    loaded = bcv.load(result.save(tmp_path / "result.nc"))
    early = loaded.by(times < 16).loc[True, metrics].iloc[0]
    np.testing.assert_allclose(early, by_hand([s for s in splits if times[s[1][0]] < 16]))


def test_an_inner_forecast_of_a_panel_takes_a_frame():
    models = {"m": bcv.Select(bcv.family(Ridge(), {"alpha": [1, 9]}), cv=bcv.LFO(3, 2))}
    array, frame = (
        bcv.compare(models, one, Y, groups=DAYS, cv=bcv.LFO(7, 2)).table.mse
        for one in (X, pd.DataFrame(X))
    )
    np.testing.assert_allclose(frame, array)


def test_thresholds_count_every_row_of_each_forecast():
    labels = Y > 0
    result = bcv.compare({"m": LogisticRegression()}, X, labels, cv=bcv.LFO(10, 3, 2, 10))
    truth, chances = [], []
    for train, test in origins(ROWS, 10, 3, 2, 10):
        chances += [*LogisticRegression().fit(X[train], labels[train]).predict_proba(X[test])[:, 1]]
        truth += [*labels[test]]
    table = result.thresholds()
    line = table.iloc[len(table) // 2]
    flagged = np.array(chances) >= line.name - 1e-12
    assert line.precision == pytest.approx(precision_score(truth, flagged))


def test_errors_by_horizon_are_saved_drawn_and_reported(tmp_path):
    models = {"ridge": Ridge(), "$x <b>": bcv.Select({"a": Ridge(99)}, bcv.LFO(4, 2, 2, 4))}
    result = bcv.compare(models, X, Y, cv={"next": bcv.LFO(30), "far": bcv.LFO(12, 4, 3)})
    table = result.by_horizon()
    np.testing.assert_allclose(
        table.mse.groupby(level="model", sort=False).mean(), result.table.mse[:, "far"]
    )
    pd.testing.assert_frame_equal(bcv.load(result.save(tmp_path / "r.nc")).by_horizon(), table)
    drawn = [line.get_ydata() for line in result.plot.horizon().lines]
    assert any(np.allclose(values, table.mse[:, "ridge"]) for values in drawn)
    page = result.report(tmp_path / "r.html").read_text()
    assert "far: MSE by steps ahead" in page
    assert "<b>" not in page
    with pytest.raises(bcv.InputError, match="horizon over 1"):
        result.by_horizon("next")


def test_forecasts_that_lie_end_to_end_score_as_their_rows_do(tmp_path):
    weights, metrics = np.where(ROWS % 3, 1.0, 20), ["r2", "mae"]
    models = {"m": DummyRegressor(strategy="constant", constant=1)}
    results = [
        bcv.compare(models, X, Y, groups=DAYS, cv=cv, sample_weight=weights, metrics=metrics)
        for cv in (bcv.LFO(3), bcv.LFO(3, 3, 3))
    ]
    loaded = bcv.load(results[1].save(tmp_path / "result.nc"))
    np.testing.assert_allclose(*(one.table[["mse", *metrics]] for one in (results[0], loaded)))


def test_a_joint_density_takes_no_weights_that_differ_within_it():
    options = {"X": X, "y": Y, "groups": ROWS // 4, "cv": bcv.LFO(4, 2, 2)}
    models = {"m": bcv.BayesianLinear()}
    by_shop = bcv.compare(models, sample_weight=1 + ROWS % 4, **options)
    assert by_shop.table[["elpd", "mse"]].isna().to_numpy().tolist() == [[True, False]]
    assert "different weights" in finding(by_shop, "no_density").message
    assert bcv.compare(models, sample_weight=1.01**ROWS, **options).table.elpd.notna().all()
    with pytest.raises(bcv.InputError, match="one weight"):
        bcv.compare(models, sample_weight=1 + ROWS % 4, **options | {"cv": bcv.LOO(joint=True)})


@pytest.mark.parametrize("wrap", [lambda one: one, bcv.WithNoise])
def test_a_lag_counts_only_for_the_models_that_read_it(wrap):
    lags = pd.DataFrame({"near": Y[6:-1], "far": Y[:-7]})
    models = {
        name: wrap(make_pipeline(make_column_transformer(("passthrough", [name])), Ridge()))
        for name in lags
    }
    result = bcv.compare(models, lags, Y[7:], cv=bcv.LFO(20, 3))
    alone = bcv.compare({"far": wrap(Ridge())}, lags[["far"]], Y[7:], cv=bcv.LFO(20, 3))
    pd.testing.assert_series_equal(result.table.mse.dropna(), alone.table.mse)


@pytest.mark.parametrize("options", [{"step": 0}, {"window": 0}, {"window": 2.5}])
def test_counts_must_be_positive_integers(options):
    with pytest.raises(bcv.InputError, match=f"{next(iter(options))} must be"):
        bcv.LFO(5, **options)


@pytest.mark.parametrize("cv", [bcv.LFO(20, window=12), TimeSeriesSplit(2, max_train_size=12)])
def test_a_test_set_predictions_and_effects_keep_to_the_window(cv):
    features = np.column_stack([X, ROWS % 2])
    result = bcv.compare({"m": bcv.BayesianLinear()}, features, Y, cv=cv, test=ROWS >= 35)
    recent = bcv.BayesianLinear().fit(features[23:35], Y[23:35])
    said = recent.predict(features[35:])
    assert result.table.mse["m", "test"] == pytest.approx(np.mean((said - Y[35:]) ** 2))
    np.testing.assert_allclose(result.predict(features[35:])["mean"], said)
    effect = result.effect(2).iloc[1]
    # The mean of 10,000 draws is good to a 400th of their interval.
    assert effect["diff"] == pytest.approx(recent.coef_[2], abs=(effect.high - effect.low) / 100)


def test_test_rows_hide_no_lag():
    lagged = np.r_[0, Y[:29], np.zeros(10)][:, None]
    models = {"m": bcv.BayesianLinear()}
    result = bcv.compare(models, lagged, Y, cv=bcv.LFO(20, 3), test=ROWS >= 30)
    assert np.isnan(result.table.mse["m", "lfo"])


def test_skill_is_judged_on_every_row_of_a_forecast():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(280, 1))
    labels = (x[:, 0] > 0) & (np.arange(280) % 4 > 0)
    result = bcv.compare(
        {"m": LogisticRegression()}, x, labels, cv=bcv.LFO(40, 4, 4), rank_by="accuracy"
    )
    assert "no_skill" not in codes(result)
