"""State-space models of pymc-extras, against dense covariances and the library's own filter."""

import runpy

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import linalg, special, stats

import bayescv as bcv
from bayescv.data.dataset import HoldOut
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.stats.draws import Need
from tests.support import ROOT, assert_within_mcse, built, conditional, package, point

pytestmark = pytest.mark.slow
statespace = package("pymc_extras.statespace")
RNG, WEEKS = np.random.default_rng(0), pd.date_range("2020-01-05", periods=20, freq="W")
X, Y = RNG.normal(size=(20, 1)), pd.DataFrame({"y": RNG.normal(size=20).cumsum() / 2}, WEEKS)
GAPS = Y.mask(np.isin(np.arange(20), [0, 7, 16])[:, None])


def with_priors(state_space, y, x=None):
    def define():
        for name in state_space.param_names:
            dims = state_space.param_dims.get(name)
            if name == "P0":
                pm.Deterministic(name, pm.math.constant(2.0 * np.eye(state_space.k_states)))
            elif name.startswith("sigma"):
                pm.Gamma(name, 2, 3, dims=dims)
            else:
                pm.Uniform(name, -0.45, 0.45, dims=dims)
        for name in state_space.data_names:
            pm.Data(name, x)
        state_space.build_statespace_graph(y)

    return built(define, coords=state_space.coords)


def structural(**options):
    parts = statespace.structural
    return (
        parts.LevelTrend(order=2, innovations_order=1)
        + parts.FrequencySeasonality(4, n=1, name="season")
        + parts.Regression(name="slope", state_names=["x"], innovations=True)
        + parts.MeasurementError(name="error")
    ).build(verbose=False, **options)


def sarimax(order, **options):
    return statespace.BayesianSARIMAX(order, exog_state_names=["x"], verbose=False, **options)


MODELS = {
    "structural": (structural, GAPS),
    "by Cholesky factors": (lambda: sarimax((1, 0, 1), filter_type="cholesky"), GAPS),
    "with a trend": (lambda: sarimax((1, 0, 1), trend="ct", missing_fill_value=-1.5), GAPS),
    "integrated": (lambda: sarimax((0, 1, 1), stationary_initialization=False), Y),
    "autoregression": (lambda: sarimax((2, 0, 0), trend="c"), Y),
}


def library_log_lik(make, y, times, model, theta):
    """What the library gives for a model that is built on some times alone."""
    own = with_priors(make(), y.iloc[times], X[times])
    values = {own.rvs_to_values[rv].name: theta[model.entries[rv.name]] for rv in own.free_RVs}
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        return own.compile_logp(own.observed_RVs)(values).item()


@pytest.mark.parametrize("name", MODELS)
def test_a_window_and_its_forecast_are_those_of_a_model_built_on_them(name):
    make, y = MODELS[name]
    model = adapt(with_priors(make(), y, X), Context())
    times = model.response.positions
    np.testing.assert_array_equal(times, np.flatnonzero(y.y.notna()))
    theta = model.start + RNG.normal(0, 0.5, len(model.start))
    training, test = (
        np.isin(times, range(5, 15)) * 1.0,
        np.flatnonzero(np.isin(times, [15, 16, 17])),
    )
    posterior = model.bearing_on(Chains(theta[None, None], 1, 0), training, test)
    before, after = (library_log_lik(make, y, slice(5, end), model, theta) for end in (15, 18))
    assert posterior.training_ratios(0 * training, training) == pytest.approx(before, abs=1e-5)
    assert posterior.log_lik(np.ones(len(test))) == pytest.approx(after - before, abs=1e-5)


def test_a_forecast_runs_through_gaps_without_reading_its_own_rows():
    model = adapt(with_priors(sarimax((1, 0, 0)), GAPS, X), Context())
    theta = model.start + RNG.normal(0, 1, len(model.start))
    drawn = model.to_tree(chains := Chains(theta[None, None], 1, 0))["posterior"]
    rho, slope, sigma = (drawn[name].item() for name in ("ar_params", "beta_exog", "sigma_state"))
    covariance = sigma**2 / (1 - rho**2) * linalg.toeplitz(rho ** np.arange(20))
    times, train, test = model.response.positions, np.arange(13), np.arange(13, 16)
    exact = conditional(covariance, GAPS.y.values - slope * X[:, 0], times[train], times[test])
    (found,) = model.conditioner(chains)([HoldOut(test, train)])
    ahead = found.forecast(test, Need.MEAN)
    np.testing.assert_allclose(
        ahead.mean.ravel() - slope * X[times[test], 0], exact.mean, atol=1e-6
    )
    np.testing.assert_allclose(ahead.sigma.ravel() ** 2, np.diag(exact.cov), atol=1e-6)


def exact_forecasts(y, splits):
    """Sum over the example's two scales. Its filter starts at each training set's first row."""
    scales = np.geomspace(0.03, 3, 24)
    level, error = (axis.ravel() for axis in np.meshgrid(scales, scales))
    prior = sum(stats.gamma.logpdf(one, 3, scale=0.2) + np.log(one) for one in (level, error))
    elpd, squares = np.full(len(y), np.nan), []
    for train, test in splits:
        time, values = np.arange(len(train) + len(test)), y[np.r_[train, test]]
        seasons = np.array([[1, 0, 0], [-1, -1, -1], [0, 0, 1], [0, 1, 0]])[time % 4]
        fixed, walk = 9 + 9 * seasons @ seasons.T, np.minimum.outer(time, time)
        covariances = fixed + level[:, None, None] ** 2 * walk
        factors = np.linalg.cholesky(covariances + error[:, None, None] ** 2 * np.eye(len(time)))
        surprises, n = np.linalg.solve(factors, values[:, None])[..., 0], len(train)
        terms = stats.norm.logpdf(surprises) - np.log(np.diagonal(factors, axis1=1, axis2=2))
        posterior = special.log_softmax(prior + terms[:, :n].sum(axis=1))
        elpd[test[0]] = special.logsumexp(posterior + terms[:, n:].sum(axis=1))
        means = np.einsum("s,sij,sj->i", np.exp(posterior), factors[:, n:, :n], surprises[:, :n])
        squares.append((means - y[test]) ** 2)
    return elpd, np.mean(squares, axis=0)


def test_the_example_equals_quadrature_and_so_does_a_window(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "examples" / "forecast.py"))
    y, model = example["sales"].to_numpy(), example["model"]
    assert "MSE by steps ahead" in (tmp_path / "forecast.html").read_text()
    windowed = bcv.compare({"state space": model}, cv=bcv.LFO(30, 2, 5, 16))
    cases = [
        (example["result"], y[5:], [(range(t), range(t, t + 4)) for t in range(24, 56)]),
        (windowed, y, [(range(t - 16, t), range(t, t + 2)) for t in range(30, 63, 5)]),
    ]
    for result, values, splits in cases:
        elpd, squares = exact_forecasts(values, splits)
        assert_within_mcse(point(result, "state space"), elpd, floor=0.02)
        # A mean is off by about 0.005, and an error is about 1.
        np.testing.assert_allclose(result.by_horizon().mse[:, "state space"], squares, atol=0.04)
        assert result.table.n_fits["state space", "lfo"] <= 4


def test_what_cannot_be_scored_is_refused_before_any_fit(no_sampling):
    model = with_priors(structural(), Y, X)
    for cv in (None, bcv.LOO(), bcv.WAIC(), 5):
        with pytest.raises(bcv.InputError, match="cv=LFO"):
            bcv.compare({"m": model}, cv=cv)
    with pytest.raises(bcv.InputError, match="cannot have sample_weight"):
        bcv.compare({"m": model}, cv=bcv.LFO(10), sample_weight=np.arange(1, 21))
    pair = statespace.structural.LevelTrend(1, observed_state_names=["y", "z"]).build(verbose=False)
    with pytest.raises(bcv.InputError, match="a model for each series"):
        bcv.compare({"m": with_priors(pair, Y.assign(z=X))}, cv=bcv.LFO(10))
