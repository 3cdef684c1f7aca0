"""Posteriors with several modes, against sums over a grid."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayescv as bcv
from bayescv.models.pymc.concavity import is_curved, is_log_concave
from bayescv.models.pymc.samplers.nuts import Density
from bayescv.stats.mcmc.bridge import bridge
from bayescv.stats.mcmc.montecarlo import standard_error
from tests.support import assert_within_mcse, codes, each_left_out, point, regression

# Most rows lie near 0. Three precise ones lie at 6, and together they outweigh the others.
Y = np.r_[stats.norm.ppf(np.linspace(0.05, 0.95, 10)), 5.98, 6.0, 6.02]
SCALES = np.r_[np.full(10, 1.5), np.full(3, 0.04)]
GRID = np.linspace(-6, 10, 16001)[:, None]
TERMS = stats.t.logpdf(Y, 3, GRID, SCALES)
ROWS = np.arange(len(Y))


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.StudentT("y", nu=3, mu=pm.Normal("centre", 0, 10), sigma=SCALES, observed=Y)
    return model


def log_posterior(train):
    return special.log_softmax(stats.norm.logpdf(GRID[:, 0], 0, 10) + TERMS[:, train].sum(axis=1))


def assert_exact(result, splits):
    elpd, mean, spread = np.full((3, len(Y)), np.nan)
    for train, test in splits:
        log_weights = log_posterior(train)
        elpd[test] = special.logsumexp(log_weights[:, None] + TERMS[:, test], axis=0)
        mean[test] = centre = np.exp(log_weights) @ GRID[:, 0]
        spread[test] = np.sqrt(np.exp(log_weights) @ (GRID[:, 0] - centre) ** 2)
    values = point(result)
    assert_within_mcse(values, elpd, floor=0.05)
    # At least 100 effective draws, and a mode with under 1% of the mass may be left out.
    assert not (abs(values.prediction.values - mean) > 4 * spread / 10 + 0.06).any()


def test_outliers_that_hold_each_other_up_are_refitted(model):
    is_far = GRID[:, 0] > 4
    assert np.exp(log_posterior(ROWS))[is_far].sum() > 0.999
    assert np.exp(log_posterior(ROWS[:-1]))[is_far].sum() < 0.95
    result = bcv.compare({"m": model}, cv=bcv.LOO())
    assert_exact(result, each_left_out(len(Y)))
    assert point(result).flagged[-3:].all()
    assert "unrepaired" not in codes(result)


@pytest.mark.parametrize("test", [[0, 12], [5, 11, 12]])
def test_a_fold_weighs_its_modes(model, test):
    splits = [(np.delete(ROWS, test), np.array(test))]
    assert_exact(bcv.compare({"m": model}, cv=splits), splits)


def test_forecasts_follow_the_posterior_into_a_new_mode(model):
    splits = [(ROWS[:row], ROWS[[row]]) for row in range(8, len(Y))]
    assert_exact(bcv.compare({"m": model}, cv=bcv.LFO(8)), splits)


def test_chains_that_start_in_a_minor_mode_do_not_stay_there():
    x = np.r_[np.linspace(-1, 1, 20), np.full(3, 30.0)]
    y = np.r_[4 * x[:20], np.zeros(3)]
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("slope", 0, 5) * x, 0.05, observed=y)
    slopes = np.linspace(-1, 5, 6001)[:, None]
    log_density = stats.cauchy.logpdf(y, slopes * x, 0.05).sum(axis=1)
    assert special.softmax(log_density)[slopes[:, 0] > 3.5].sum() > 1 - 1e-9
    result = bcv.compare({"m": model}, cv=bcv.WAIC())
    assert (result.fits["m"]["posterior"]["slope"] > 3.5).all()
    assert "poor_fit" not in codes(result)


def robust_glm_mean(x, y, at):
    """Give the mean at some x and its deviation, on a grid under BayesianGLM's priors."""
    axes = np.linspace(-9, 9, 181), np.linspace(-3, 3, 41), np.geomspace(0.03, 2, 16), [1, 3, 9, 27]
    slope, level, sigma, excess = (axis.reshape(-1, 1) for axis in np.meshgrid(*axes))
    means = level + slope * (np.r_[x, at] - x.mean()) / x.std()
    terms = stats.t.logpdf((y - y.mean()) / y.std(), 2 + excess, means[:, :-1], sigma)
    priors = -(slope**2 + level**2) / 12.5 + np.log(sigma * excess**2) - sigma - excess / 10
    weights = special.softmax(terms.sum(axis=1) + priors[:, 0])
    mean = weights @ means[:, -1]
    return y.mean() + y.std() * mean, y.std() * np.sqrt(weights @ (means[:, -1] - mean) ** 2)


@pytest.mark.slow
def test_a_robust_glm_lets_go_of_a_pair_of_outliers():
    x = np.r_[np.linspace(-1, 1, 20), 5, 5.1]
    y = np.r_[x[:20] + 0.3 * np.resize([1, -1, -1, 1], 20), -2.5, -2.6]
    result = bcv.compare({"m": bcv.BayesianGLM("student_t")}, x[:, None], y, cv=bcv.LOO())
    mean, spread = robust_glm_mean(x[:-1], y[:-1], x[-1])
    # At least 100 effective draws, and a coarse grid.
    assert point(result).prediction[-1] == pytest.approx(mean, abs=4 * spread / 10 + 0.1)


def test_an_ordinary_robust_regression_pays_only_for_its_outliers():
    X, y = regression(80, 2)
    y[:2] += [15, -12]
    result = bcv.compare({"m": bcv.BayesianGLM("student_t")}, X, y, cv=bcv.LOO())
    assert np.isfinite(point(result).pareto_k).all()
    assert (point(result).source[2:] == "psis").all()
    assert result.table.n_fits.item() <= 5


def test_log_concavity_is_read_from_the_declared_distributions():
    with pm.Model() as model:
        mu, y = pm.Cauchy("mu", 0, 1), np.ones(3)
        concave = [
            pm.Normal("normal", mu, observed=y),
            pm.Poisson("poisson", pm.math.exp(mu), observed=y),
            pm.NegativeBinomial("counts", mu=pm.math.exp(mu), alpha=2, observed=y),
            pm.Bernoulli("bernoulli", logit_p=mu, observed=y),
            pm.Censored("censored", pm.Normal.dist(mu), None, 2, observed=y),
        ]
        others = [
            mu,
            pm.StudentT("t", nu=4, mu=mu, observed=y),
            pm.Censored("censored t", pm.StudentT.dist(nu=4, mu=mu), None, 2, observed=y),
            pm.NormalMixture("mixture", [0.5, 0.5], [mu, 0], observed=y),
            pm.CustomDist("custom", mu, logp=lambda y, mu: -abs(y - mu), observed=y),
            pm.Potential("potential", -(mu**2)),
        ]
    assert [v.name for v in concave if not is_log_concave(model, v)] == []
    assert [v.name for v in others if is_log_concave(model, v)] == []


def test_links_and_scaled_effects_are_straight_and_other_formulas_are_curved():
    x, y, group = np.linspace(1, 2, 6), np.ones(6), np.arange(6) % 2
    with pm.Model() as model:
        a, b, scale = pm.Normal("a"), pm.Normal("b"), pm.math.exp(pm.Normal("log scale"))
        line = a + b * x / x.std() + (scale * pm.Normal("z", shape=2))[group]
        straight = [
            pm.Normal("normal", line, pm.math.exp(b * x), observed=y),
            pm.Normal("precision", line, tau=scale, observed=y),
            pm.NegativeBinomial("counts", mu=x * pm.math.exp(line), alpha=scale, observed=y),
            pm.Bernoulli("probit", pm.math.invprobit(line), observed=y),
            pm.Gamma("gamma", mu=pm.math.exp(line), sigma=scale, observed=y),
            pm.OrderedLogistic("ordinal", line, a + np.arange(2), observed=y),
        ]
        curved = [
            pm.Normal("wave", a * pm.math.sin(b * x), observed=y),
            pm.Normal("decay", a * pm.math.exp(-b * x), observed=y),
            pm.Normal("saturation", a * x / (scale + x), observed=y),
            pm.Censored("censored", pm.Normal.dist((x - a) ** 2), None, 2, observed=y),
            pm.Poisson("kink", pm.math.exp(b * pm.math.maximum(x - a, 0)), observed=y),
        ]
    assert [v.name for v in straight if is_curved(model, v)] == []
    assert [v.name for v in curved if not is_curved(model, v)] == []


def test_chains_do_not_stay_at_the_wrong_root_of_a_curved_mean():
    x = np.linspace(-6, 6, 40)
    y = 3 * np.exp(-((x - 4) ** 2)) + np.exp(-((x + 0.2) ** 2))
    with pm.Model() as model:
        bump = pm.math.exp(-((x - pm.Normal("centre", 0, 5)) ** 2) / 4)
        pm.Normal("y", bump, 0.1, observed=y)
    centres = np.linspace(-8, 8, 1601)[:, None]
    log_density = stats.norm.logpdf(y, np.exp(-((x - centres) ** 2) / 4), 0.1).sum(axis=1)
    assert special.softmax(log_density)[centres[:, 0] > 3].sum() > 1 - 1e-9
    result = bcv.compare({"m": model}, cv=bcv.WAIC())
    assert (result.fits["m"]["posterior"]["centre"] > 3).all()
    assert "poor_fit" not in codes(result)


def test_a_bridge_between_draws_that_share_nothing_admits_its_error():
    low, high = np.random.default_rng(0).normal([[-15], [15]], 0.1, (2, 4000))
    assert standard_error(bridge(low, high)[1]) > 0.5


@pytest.mark.parametrize(("max_fits", "n_fits"), [(2, 1), (3, 3)])
def test_a_retry_pays_for_a_run_in_each_mode(max_fits, n_fits, monkeypatch):
    runs, sample = [], Density.sample
    monkeypatch.setattr(Density, "sample", lambda *given: runs.append(1) or sample(*given))
    clump = np.linspace(-0.4, 0.4, 10)
    with pm.Model() as model:
        centre = pm.Normal("centre", 6, 20)
        pm.StudentT("y", nu=2, mu=centre, sigma=0.3, observed=np.r_[clump, clump + 12])
    result = bcv.compare({"m": model}, cv=bcv.WAIC(), max_fits=max_fits, n_jobs=1)
    assert result.table.n_fits.item() == len(runs) == n_fits
