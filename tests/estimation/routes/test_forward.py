import numpy as np
import pytest
from sklearn.linear_model import Ridge

import bayescv as bcv
from bayescv.estimation import repairs
from tests.support import (
    NUTS,
    QUICK,
    assert_within_mcse,
    conditional,
    conjugate_covariance,
    conjugate_model,
    exact_scores,
    finding,
    point,
    regression,
)

X, Y = regression(40, 2)
Y[25:] += 5 * X[25:, 0]


@pytest.mark.parametrize("horizon", [1, 3])
def test_forecasts_equal_the_closed_form(horizon):
    result = bcv.compare(
        {"m": conjugate_model(X, Y), "ridge": Ridge()}, X, Y, cv=bcv.LFO(6, horizon)
    )
    elpd, squares, ridge = np.full((3, 40), np.nan)
    for t in range(6, 41 - horizon):
        past, ahead = np.arange(t), np.arange(t, t + horizon)
        forecast = conditional(conjugate_covariance(X), Y, past, ahead)
        elpd[t], squares[t] = forecast.logpdf(Y[ahead]), np.mean((forecast.mean - Y[ahead]) ** 2)
        ridge[t] = np.mean((Ridge().fit(X[past], Y[past]).predict(X[ahead]) - Y[ahead]) ** 2)
    assert_within_mcse(point(result), elpd)
    row = result.table.loc["m", "lfo"]
    assert row.elpd == pytest.approx(np.nansum(elpd), abs=4 * row.elpd_mcse)
    assert row.mse == pytest.approx(np.nanmean(squares), rel=0.03)
    assert 1 < row.n_refit < 20
    np.testing.assert_allclose(point(result, "ridge").squared_error, ridge)


def test_origins_share_refits(monkeypatch):
    models, forecasts = {"m": conjugate_model(X, Y)}, [(range(t), [t]) for t in range(6, 40)]
    shared = bcv.compare(models, cv=bcv.LFO(6), sampler=NUTS)
    elpd, mean, pit = exact_scores(conjugate_covariance(X), Y, forecasts)
    assert_within_mcse(point(shared), elpd)
    np.testing.assert_allclose(point(shared).prediction, mean, atol=4 * 0.5 / np.sqrt(200))
    np.testing.assert_allclose(point(shared).pit, pit, atol=4 * 0.15 / np.sqrt(200))
    monkeypatch.setattr(repairs.mixing_ahead, "MIN_ORIGINS", np.inf)
    each = bcv.compare(models, cv=bcv.LFO(6), sampler=NUTS)
    assert shared.table.n_fits.item() < each.table.n_fits.item()


def test_groups_are_time_steps():
    result = bcv.compare({"m": conjugate_model(X, Y)}, groups=np.arange(40) // 4, cv=bcv.LFO(3))
    splits = [(np.arange(t), np.arange(t, t + 4)) for t in range(12, 40, 4)]
    assert_within_mcse(point(result), exact_scores(conjugate_covariance(X), Y, splits)[0])


@pytest.mark.parametrize(("lag", "horizon", "has_mse"), [(1, 1, True), (2, 3, False), (3, 3, True)])
def test_a_forecast_never_reads_outcomes_from_inside_itself(lag, horizon, has_mse):
    lagged, y = Y[:-lag, None], Y[lag:]
    models = {"m": bcv.BayesianLinear(), "pymc": conjugate_model(lagged, y), "point": Ridge()}
    options = {"cv": bcv.LFO(30, horizon), "metrics": ["mae", "crps"], "sampler": QUICK}
    result = bcv.compare(models, lagged, y, **options)
    table = result.table.xs("lfo", level="cv")
    assert (table.loc[["m", "pymc"], ["mse", "mae", "crps"]].notna() == has_mse).all(axis=None)
    assert table.elpd[["m", "pymc"]].notna().all()
    assert ("point" in table.index) == has_mse
    if not has_mse:
        assert "2 rows earlier" in finding(result, "no_mean").message
        with pytest.raises(bcv.InputError, match="shorter horizon"):
            bcv.compare({"m": bcv.Select({"a": Ridge()}, bcv.LFO(9, horizon))}, lagged, y, cv=2)
