"""A series that is drawn step by step is forecast from its observed past, and from no later row."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

import bayescv as bcv
from bayescv.data.dataset import HoldOut
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.stats.draws import Need
from tests.support import QUICK, assert_within_mcse, built, codes, finding, point, shared

N, A, B = 40, 0.6, 0.4
X, SHOCKS = np.random.default_rng(1).normal(size=(2, N))
Y = SHOCKS.cumsum() / 2
START = {"init_dist": pm.Normal.dist(0, 3), "observed": Y}


def model_of(define):
    return built(lambda: define(pm.Normal("a"), pm.Normal("b")))


def scanned(step, starts, sequences=(), output=0):
    def dist(a, b, size):
        def with_updates(*args):
            outputs = step(*args)
            return outputs, pm.pytensorf.collect_default_updates(outputs)

        arguments = {"sequences": list(sequences), "non_sequences": [a, b], "n_steps": N}
        series, _ = pytensor.scan(with_updates, outputs_info=starts, **arguments)
        return series[output] if len(starts) > 1 else series

    return lambda a, b: pm.CustomDist("y", a, b, dist=dist, observed=Y)


def arma_step(past, error, a, b):
    value = pm.Normal.dist(a * past + b * error, 1)
    return [value, value - a * past - b * error]


def arma(past, t):
    error, previous = 0.0, 0.0
    for value in past:
        error, previous = value - A * previous - B * error, value
    return A * previous + B * error, 1


def arch_step(variance, a, b):
    value = pm.Normal.dist(a, pt.sqrt(variance))
    return [1 + b * value**2, value]


def garch(past, t):
    variance = 1.5**2
    for value in past:
        variance = 0.2 + A * value**2 + B * variance
    return 0, np.sqrt(variance)


def two_lags_step(x, third, second, a, b):
    return [a * second - third / 2 + b * x + pm.Normal.dist(0, 0.5)]


def two_lags(past, t):
    padded = [1, 1, 1, *past]
    return A * padded[-2] - padded[-3] / 2 + B * X[t], 0.5


# Each model, with its next mean and deviation given some past. Every mean is linear in that past.
RECURSIONS = {
    "AR(2)": (
        lambda a, b: pm.AR("y", pt.stack([1, a, b]), 0.5, constant=True, **START),
        lambda past, t: (1 + A * past[-1] + B * past[-2], 0.5),
    ),
    "AR(2) with a joint start": (
        lambda a, b: pm.AR(
            "y", pt.stack([a, b]), init_dist=pm.MvNormal.dist(pt.full(2, a), np.eye(2)), observed=Y
        ),
        lambda past, t: (A * past[-1] + B * past[-2], 1),
    ),
    "random walk": (
        lambda a, b: pm.GaussianRandomWalk("y", a, pt.exp(b), **START),
        lambda past, t: (past[-1] + A, np.exp(B)),
    ),
    "GARCH": (lambda a, b: pm.GARCH11("y", 0.2, a**2 / A, b**2 / B, 1.5, observed=Y), garch),
    "Euler-Maruyama": (
        lambda a, b: pm.EulerMaruyama("y", 0.25, lambda y, a, b: (b - a * y, 1), (a, b), **START),
        lambda past, t: (past[-1] + 0.25 * (B - A * past[-1]), 0.5),
    ),
    "scan with a hidden error": (scanned(arma_step, [pt.zeros(()), pt.zeros(())]), arma),
    "scan with a hidden variance": (
        scanned(arch_step, [pt.ones(()), None], output=1),
        lambda past, t: (A, np.sqrt(1 + B * past[-1] ** 2)),
    ),
    "scan with two lags and a predictor": (
        scanned(two_lags_step, [{"initial": pt.ones(3), "taps": [-3, -2]}], [pt.as_tensor(X)]),
        two_lags,
    ),
}


@pytest.mark.parametrize("name", RECURSIONS)
def test_steps_read_the_observed_past_and_forecasts_only_what_was_known(name):
    define, next_step = RECURSIONS[name]
    model, n_draws = adapt(model_of(define), Context()), 2000
    chains, rows = Chains(np.tile([A, B], (1, n_draws, 1)), n_draws, 0), np.arange(30, 34)
    (found,) = model.conditioner(chains)([HoldOut(rows, np.arange(30))])

    one_step = stats.norm(*np.transpose([next_step(Y[:t], t) for t in rows]))
    draws = found.evaluate(rows, Need.MEAN | Need.PIT)
    np.testing.assert_allclose(draws.log_lik[:, 0], one_step.logpdf(Y[rows]))
    np.testing.assert_allclose(found.log_lik(), one_step.logpdf(Y[rows]).sum())
    np.testing.assert_allclose(draws.mean[:, 0, 0], one_step.mean())
    np.testing.assert_allclose(draws.cdf[:, 0], one_step.cdf(Y[rows]))

    expected = list(Y[:30])
    for t in rows:
        expected.append(next_step(expected, t)[0])
    ahead = found.forecast(rows, Need.MEAN | Need.REPLICATES)
    for values in (ahead.mean[:, 0], ahead.replicates[:, 0]):
        error = values.std(axis=1) / np.sqrt(n_draws)
        assert (np.abs(values.mean(axis=1) - expected[30:]) <= 4 * error + 1e-9).all()
    assert ahead.replicates[0].std() == pytest.approx(one_step.std()[0], rel=4 / np.sqrt(n_draws))
    assert model.traits.lag is None


SHARE = np.linspace(0.1, 0.9, N)
# Eighths add up exactly, so that a step can land on a bound.
EIGHTHS = (8 * SHOCKS).round() / 8


def two_normals(a, b):
    return pm.NormalMixture.dist([0.7, 0.3], mu=[a, -b], sigma=[1, 2])


def two_normals_moments(t):
    return mixed([0.7, 0.3], stats.norm(A, 1), stats.norm(-B, 2))


def mixed(weights, *parts):
    """The density, mean and mean square of a mixture."""
    mean, square = (np.dot(weights, [part.moment(order) for part in parts]) for order in (1, 2))
    return lambda step: np.dot(weights, [part.pdf(step) for part in parts]), mean, square


def clipped(t):
    normal, inside = stats.norm(A), stats.truncnorm(-np.inf, 0.5 - A, A)
    mean, square = (normal.cdf(0.5) * inside.moment(k) + normal.sf(0.5) * 0.5**k for k in (1, 2))
    return lambda step: normal.sf(0.5) if step == 0.5 else normal.pdf(step), mean, square


def walk(innovations, steps=EIGHTHS):
    start = START | {"observed": steps.cumsum()}
    return lambda a, b: pm.RandomWalk("y", innovation_dist=innovations(a, b), **start)


def drifting(a, b):
    parts = [pm.Laplace.dist(a * X[1:], 1), pm.StudentT.dist(9, mu=b)]
    return pm.Mixture.dist(np.c_[SHARE, 1 - SHARE][1:], parts)


# Each model, with the density, mean and mean square of its step into row t.
WALKS = {
    "stacked mixture": (walk(two_normals), two_normals_moments),
    "mixture that changes": (
        walk(drifting),
        lambda t: mixed([SHARE[t], 1 - SHARE[t]], stats.laplace(A * X[t]), stats.t(9, B)),
    ),
    "mixture of mixtures": (
        walk(lambda a, b: pm.Mixture.dist([0.5, 0.5], [two_normals(a, b), pm.Logistic.dist(b)])),
        lambda t: mixed([0.35, 0.15, 0.5], stats.norm(A), stats.norm(-B, 2), stats.logistic(B)),
    ),
    "censored": (
        walk(lambda a, b: pm.Censored.dist(pm.Normal.dist(a), None, 0.5), np.minimum(EIGHTHS, 0.5)),
        clipped,
    ),
    "truncated": (
        walk(lambda a, b: pm.Truncated.dist(pm.Exponential.dist(a), upper=4), np.abs(EIGHTHS)),
        lambda t: mixed([1], stats.truncexpon(4 * A, scale=1 / A)),
    ),
    "skewed": (
        walk(lambda a, b: pm.SkewNormal.dist(mu=a, sigma=2, alpha=b)),
        lambda t: mixed([1], stats.skewnorm(B, A, 2)),
    ),
    "custom": (
        walk(
            lambda a, b: pm.CustomDist.dist(
                a, dist=lambda a, size: a - pm.Gumbel.dist(0, 1, size=size)
            )
        ),
        lambda t: mixed([1], stats.gumbel_l(A)),
    ),
    "scan": (
        scanned(lambda past, a, b: [past + two_normals(a, b)], [pt.zeros(())]),
        two_normals_moments,
    ),
}


@pytest.mark.parametrize("name", WALKS)
def test_composed_innovations_are_scored_and_forecast_step_by_step(name):
    define, step_into = WALKS[name]
    model, n_draws = adapt(model_of(define), Context()), 1000
    chains, rows = Chains(np.tile([A, B], (1, n_draws, 1)), n_draws, 0), np.arange(30, 34)
    (found,) = model.conditioner(chains)([HoldOut(rows, np.arange(30))])
    y = model.response.values
    densities, means, squares = zip(*map(step_into, rows), strict=True)

    exact = [np.log(density(y[t] - y[t - 1])) for density, t in zip(densities, rows, strict=True)]
    np.testing.assert_allclose(found.evaluate(rows, Need.DENSITY).log_lik[:, 0], exact)
    is_mass = (np.diff(y) == 0.5) & (name == "censored")
    np.testing.assert_array_equal(model.response.is_mass[1:], is_mass)

    ahead = found.forecast(rows, Need.MEAN | Need.REPLICATES)
    centre, variance = y[29] + np.cumsum(means), np.cumsum(squares - np.square(means))
    squared_errors = np.square(ahead.replicates[:, 0] - centre[:, None])
    for values, expected in ((ahead.mean[:, 0], centre), (squared_errors, variance)):
        error = values.std(axis=1) / np.sqrt(n_draws)
        assert (np.abs(values.mean(axis=1) - expected) <= 4.5 * error + 1e-9).all()


def test_innovations_with_a_logp_of_the_users_are_reported_as_unchecked():
    define = walk(lambda a, b: pm.CustomDist.dist(a, logp=lambda y, a: -abs(y - a) - np.log(2)))
    model = adapt(model_of(define), Context())
    assert model.traits.n_initial == 1
    assert [found.code for found in model.traits.findings] == ["unchecked_density"]


def autoregression(y=Y):
    return built(lambda: pm.AR("y", pm.Normal("a")[None], ar_order=1, **START | {"observed": y}))


def slope_given(t):
    variance = 1 / (1 + Y[: t - 1] @ Y[: t - 1])
    return stats.norm(variance * Y[: t - 1] @ Y[1:t], np.sqrt(variance))


def test_an_autoregression_equals_its_closed_form_one_and_two_steps_ahead():
    schemes = {"one": bcv.LFO(25), "two": bcv.LFO(25, horizon=2), "loo": bcv.LOO()}
    result = bcv.compare({"m": autoregression()}, cv=schemes, sampler=QUICK)
    elpd, pit, squares = np.full((3, N), np.nan)
    for t in range(25, N):
        slope = slope_given(t)
        exact = stats.norm(slope.mean() * Y[t - 1], np.hypot(1, slope.std() * Y[t - 1]))
        elpd[t], pit[t] = exact.logpdf(Y[t]), exact.cdf(Y[t])
        if t < N - 1:
            means = np.array([slope.mean(), slope.moment(2)]) * Y[t - 1]
            squares[t] = np.mean((means - Y[t : t + 2]) ** 2)
    assert_within_mcse(point(result, cv="one"), elpd)
    np.testing.assert_allclose(point(result, cv="one").pit, pit, atol=0.03)
    # Each mean has an error of about 1 / sqrt(400), from the path and from the slope.
    errors = np.sqrt(point(result, cv="two").squared_error)
    np.testing.assert_allclose(errors, np.sqrt(squares), atol=4 / np.sqrt(400))
    assert finding(result, "not_computed").cv == "loo"
    assert "Later training rows would read a held-out y" in finding(result, "not_computed").message


def test_schemes_that_cannot_score_a_recursion_lead_to_lfo(no_sampling):
    with pytest.raises(bcv.InputError, match=r"Pass cv=LFO\(min_train=20\)"):
        bcv.compare({"m": autoregression(), "ridge": Ridge()}, X[:, None], Y)
    with pytest.raises(bcv.InputError, match="Use cv=LFO"):
        bcv.compare({"m": autoregression()}, cv=5)
    with pytest.raises(bcv.InputError, match="first 2 rows only start its series"):
        bcv.compare({"m": model_of(RECURSIONS["AR(2)"][0])}, cv=bcv.LFO(1))


def test_a_test_set_of_several_rows_is_noted_if_only_some_models_see_inside_it():
    models, options = {"m": autoregression(), "ridge": Ridge()}, {"sampler": QUICK}
    result = bcv.compare(models, X[:, None], Y, cv=TimeSeriesSplit(2), **options)
    assert "(m)" in finding(result, "one_step_ahead").message
    assert "one_step_ahead" not in codes(
        bcv.compare(models, X[:, None], Y, cv=bcv.LFO(38), **options)
    )


@pytest.mark.slow
def test_lake_huron_as_an_autoregression_equals_its_lagged_regression():
    lake = shared("lake_huron")
    level = pd.Series(lake.iloc[:, 1].to_numpy() - 579, lake.iloc[:, 0])

    def priors():
        return pm.Normal("rho", 0, 1, shape=3), pm.HalfNormal("sigma", 2)

    def direct():
        pm.AR("y", *priors(), constant=True, init_dist=START["init_dist"], observed=level, dims="t")

    def lagged():
        rho, sigma = priors()
        design = np.column_stack([level**0, level.shift(1), level.shift(2)])[2:]
        pm.Normal("y", design @ rho, sigma, observed=level.iloc[2:], dims="t")

    models = {
        "m": built(direct, coords={"t": level.index}),
        "lagged": built(lagged, coords={"t": level.index[2:]}),
    }
    result = bcv.compare(models, cv=bcv.LFO(20))
    twins = point(result), point(result, "lagged")
    error = np.hypot(*(values.elpd_mcse for values in twins))
    assert np.count_nonzero(np.abs(twins[0].elpd - twins[1].elpd) < 4.5 * error + 0.01) == 76
    np.testing.assert_allclose(twins[0].prediction, twins[1].prediction, atol=0.06)
    np.testing.assert_allclose(twins[0].pit, twins[1].pit, atol=0.03)
