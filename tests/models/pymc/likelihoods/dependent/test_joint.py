"""One normal or Student t over all rows, against a grid over its hyperparameters."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayescv as bcv
from bayescv.data.dataset import HoldOut
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.stats.distributions import conditionals
from bayescv.stats.draws import Need
from tests.support import QUICK, assert_within_mcse, conditional, each_left_out, point

N = 20
X = np.sort(np.random.default_rng(0).uniform(0, 10, N))
Y = np.sin(X) + np.random.default_rng(1).normal(0, 0.2, N)
Y[14] += 3
ROWS, GROUPS = np.arange(N), np.arange(N) % 5
# The priors of the length scale and of the noise are log-normal.
PRIOR = stats.norm([0.3, -1.5], [0.3, 0.6])
GRID = np.stack(np.meshgrid(np.linspace(-1.5, 1.8, 28), np.linspace(-4, 1, 40)), -1).reshape(-1, 2)
KERNELS = np.exp(-np.square(X - X[:, None]) / (2 * np.exp(2 * GRID[:, 0, None, None])))
COVARIANCES = KERNELS + (np.exp(2 * GRID[:, 1, None, None]) + 1e-6) * np.eye(N)


@cache
def gp(kind="marginal"):
    with pm.Model() as model:
        length, noise = (
            pm.LogNormal(name, mean, sd)
            for name, mean, sd in zip(("length", "noise"), PRIOR.mean(), PRIOR.std(), strict=True)
        )
        kernel = pm.gp.cov.ExpQuad(1, length)
        if kind == "marginal":
            pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", X[:, None], Y, noise)
        elif kind == "latent":
            pm.Normal("y", pm.gp.Latent(cov_func=kernel).prior("f", X[:, None]), noise, observed=Y)
        else:
            scale = kernel(X[:, None]) + (noise**2 + 1e-6) * np.eye(N)
            pm.MvStudentT("y", nu=4, scale=scale, observed=Y)
    return model


def log_marginal(rows, nu):
    """The density of some rows at each point of the grid."""
    scale, size = COVARIANCES[:, rows[:, None], rows], len(rows)
    distance = np.linalg.solve(scale, Y[rows]) @ Y[rows]
    radial = -distance / 2 - size / 2 * np.log(2 * np.pi)
    if nu is not None:
        constant = special.gammaln((nu + size) / 2) - special.gammaln(nu / 2)
        radial = (
            constant - size / 2 * np.log(nu * np.pi) - (nu + size) / 2 * np.log1p(distance / nu)
        )
    return radial - np.linalg.slogdet(scale)[1] / 2


def log_evidence(rows, nu=None):
    return special.logsumexp(log_marginal(rows, nu) + PRIOR.logpdf(GRID).sum(axis=1))


def on_the_grid(splits, nu=None):
    """Each tested row's log density, its mean and that mean's spread, and a normal's PIT."""
    elpd, mean, varies, pit = np.full((4, N), np.nan)
    for train, test in splits:
        weights = special.softmax(log_marginal(train, nu) + PRIOR.logpdf(GRID).sum(axis=1))
        links = COVARIANCES[:, train[:, None], test]
        gain = np.linalg.solve(COVARIANCES[:, train[:, None], train], links)
        spread = np.sqrt(COVARIANCES[:, test, test] - (gain * links).sum(axis=1))
        mean[test] = weights @ (Y[train] @ gain)
        varies[test] = np.sqrt(weights @ np.square(Y[train] @ gain - mean[test]))
        pit[test] = weights @ stats.norm.cdf(Y[test], Y[train] @ gain, spread)
        elpd[test] = [log_evidence(np.r_[train, row], nu) - log_evidence(train, nu) for row in test]
    return elpd, mean, varies, pit


BY_GROUP = [(ROWS[group != GROUPS], ROWS[group == GROUPS]) for group in range(5)]
HALVES = [(ROWS[::2], ROWS[1::2]), (ROWS[1::2], ROWS[::2])]
SCHEMES = {
    "loo": ({"cv": bcv.LOO()}, each_left_out(N)),
    "folds": ({"cv": HALVES}, HALVES),
    "groups": ({"cv": bcv.LOO(), "groups": GROUPS}, BY_GROUP),
    "lfo": ({"cv": bcv.LFO(11)}, [(ROWS[:t], ROWS[t : t + 1]) for t in range(11, N)]),
}


def assert_on_the_grid(values, splits, nu=None):
    elpd, mean, varies, pit = on_the_grid(splits, nu)
    assert_within_mcse(values, elpd, floor=0.03)
    np.testing.assert_allclose(values.elpd, elpd, atol=0.3)
    # At least 100 draws count in any estimate that is kept.
    assert not (np.abs(values.prediction - mean) > 4 * varies / np.sqrt(100) + 1e-3).any()
    if nu is None:
        np.testing.assert_allclose(values.pit, pit, atol=4 * 0.1 / np.sqrt(100))


@pytest.mark.slow
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_marginal_gp_equals_the_grid(scheme):
    options, splits = SCHEMES[scheme]
    values = point(bcv.compare({"m": gp()}, **options, sampler=QUICK))
    assert_on_the_grid(values, splits)
    assert (values.source == "refit").any()
    # Without row 15, the curve can bend to the outlier beside it.
    assert values.source[15] == "refit" or scheme in ("folds", "lfo")


@pytest.mark.slow
@pytest.mark.parametrize("seed", [6, 7])
def test_the_row_that_contradicts_an_outlier_is_refitted_despite_a_low_k(seed):
    result = bcv.compare({"m": gp()}, cv=bcv.LOO(), sampler=QUICK | {"draws": 1000}, seed=seed)
    assert_on_the_grid(point(result), each_left_out(N))
    nearest = np.abs(X - X[14]).argsort()[1]
    assert point(result).source[nearest] == "refit"


@pytest.mark.slow
def test_a_forecast_of_several_rows_has_their_joint_density_and_reads_none_of_them():
    values = point(bcv.compare({"m": gp()}, cv=bcv.LFO(12, horizon=3), sampler=QUICK))
    elpd, squares = np.full((2, N), np.nan)
    for t in range(12, N - 2):
        elpd[t] = log_evidence(ROWS[: t + 3]) - log_evidence(ROWS[:t])
        squares[t] = np.nanmean((on_the_grid([(ROWS[:t], ROWS[t : t + 3])])[1] - Y) ** 2)
    assert_within_mcse(values, elpd, floor=0.03)
    np.testing.assert_allclose(np.sqrt(values.squared_error), np.sqrt(squares), atol=0.1)


@pytest.mark.slow
def test_a_student_t_equals_the_grid():
    result = bcv.compare({"m": gp("t")}, cv={"loo": bcv.LOO(), "folds": HALVES}, sampler=QUICK)
    for scheme in ("loo", "folds"):
        assert_on_the_grid(point(result, cv=scheme), SCHEMES[scheme][1], nu=4)


@pytest.mark.slow
def test_a_marginal_gp_and_its_latent_twin_agree():
    latent = bcv.Bayes(gp("latent"), sampler={"adaptation": "low_rank"})
    result = bcv.compare({"m": gp(), "latent": latent}, cv=bcv.LOO())
    twins = point(result), point(result, "latent")
    error = np.hypot(*(values.elpd_mcse for values in twins))
    assert (np.abs(twins[0].elpd - twins[1].elpd) < 4.5 * error + 0.03).all()


@pytest.mark.parametrize("kind", ["marginal", "t"])
def test_replicates_follow_the_conditional_distribution(kind):
    chains = Chains(np.tile(PRIOR.mean(), (1, 2000, 1)), 2000, 0)
    (found,) = adapt(gp(kind), Context()).conditioner(chains)([HoldOut(*HALVES[0][::-1])])
    draws = found.evaluate(HALVES[0][1], Need.PIT | Need.REPLICATES)
    below = (draws.replicates[:, 0] <= Y[HALVES[0][1], None]).mean(axis=1)
    np.testing.assert_allclose(below, draws.cdf[:, 0], atol=4 * 0.5 / np.sqrt(2000))


def test_a_conditional_that_was_added_for_prediction_is_not_sampled():
    with pm.Model() as model:
        process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, pm.LogNormal("length")))
        process.marginal_likelihood("y", X[:, None], Y, 1)
        process.conditional("new", X[:5, None] + 1)
    assert list(adapt(model, Context()).entries) == ["length"]


def test_all_rows_share_one_factorisation_for_each_draw(monkeypatch):
    model, factorised, invert = adapt(gp(), Context()), [], np.linalg.inv

    def counting(matrices):
        factorised.append(len(matrices) * (matrices.shape[-1] == N))
        return invert(matrices)

    monkeypatch.setattr(np.linalg, "inv", counting)
    draws = np.random.default_rng(0).normal(PRIOR.mean(), 0.1, (1, 50, 2))
    posterior = model.bearing_on(Chains(draws, 50, 0), np.ones(N), ROWS)
    posterior.each_left_out(Need.MEAN | Need.PIT)
    posterior.about(ROWS[:1]).log_lik_including(np.ones(1))
    assert sum(factorised) == 50


@pytest.mark.parametrize("nu", [np.inf, 3.0])
@pytest.mark.parametrize("seed", range(3))
def test_conditionals_are_ratios_of_marginal_densities(nu, seed):
    rng = np.random.default_rng(seed)
    units = np.exp(rng.normal(0, 2, 7))
    scale = stats.wishart(9, np.eye(7)).rvs(random_state=rng) * np.outer(units, units)
    residuals, block = rng.normal(size=7) * units, np.array([3, 4])

    def log_density(rows):
        whole = stats.multivariate_t(shape=scale[np.ix_(rows, rows)], df=nu)
        return whole.logpdf(residuals[rows])

    for predict, given in [
        (conditionals.given_the_earlier, [0, 1, 2]),
        (conditionals.given_the_others, [0, 1, 2, 5, 6]),
    ]:
        (found,) = predict(scale[None], residuals[None], np.array([nu]), [block[None]])
        errors = residuals[block] - conditional(scale, residuals, given, block).mean
        np.testing.assert_allclose(found.errors[0, 0], errors)
        together = log_density([*given, *block]) - log_density(given)
        assert found.log_density.item() == pytest.approx(together)
        each = stats.t.logpdf(errors, found.df.item(), scale=found.scales[0, 0])
        np.testing.assert_allclose(
            each, [log_density([*given, i]) - log_density(given) for i in block]
        )
