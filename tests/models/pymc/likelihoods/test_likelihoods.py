"""For each likelihood, a held-out row leaves the density of the model built without that row."""

import warnings
from functools import cache

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.models.pymc.graphs.interpreter import Program
from bayescv.stats.draws import Need
from tests.support import QUICK, codes, point

N = 16
RNG = np.random.default_rng(0)
X = RNG.normal(size=N).round(1)
G = np.arange(N) % 4
REAL = X + RNG.normal(size=N)
POSITIVE = np.exp(REAL / 2)
COUNT = RNG.poisson(2, N) * (np.arange(N) % 5 > 0)
CLASS = np.arange(N) % 3
PAIR = np.column_stack([REAL, RNG.normal(size=N)])
LIMIT = np.linspace(0, 2, N)


def line(rows):
    return pm.Normal("a") + pm.Normal("b", 0, 0.5) * X[rows]


def hierarchical(rows):
    effect = pm.HalfNormal("tau") * pm.Normal("z", shape=4)
    pm.Normal("y", line(rows) + effect[G[rows]], pm.HalfNormal("s", initval=2), observed=REAL[rows])


def with_data(rows):
    x, y = pm.Data("x", X[rows]), pm.Data("data", REAL[rows])
    mean = pm.Deterministic("mu", pm.Normal("b", shape=2) @ pt.stack([x, x**2]))
    pm.Normal("y", mean, 1, observed=y, shape=x.shape)


def dims(rows):
    pm.modelcontext(None).add_coord("row", np.arange(N)[rows])
    x = pmd.Data("x", X[rows], dims="row")
    y = pmd.as_xtensor(REAL[rows], dims=("row",))
    pmd.Normal("y", pmd.Normal("a") + pmd.Normal("b") * x, pmd.HalfNormal("s"), observed=y)


def mixture(rows):
    components = [pm.Normal.dist(line(rows), 1), pm.Normal.dist(3, 2)]
    pm.Mixture("y", pm.Dirichlet("w", [2, 2]), components, observed=REAL[rows])


def ordinal(rows):
    cuts = pm.Normal("c", [-1, 1], 1, transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", eta=pm.Normal("b") * X[rows], cutpoints=cuts, observed=CLASS[rows])


def categorical(rows):
    logits = pm.Normal("a", shape=3) + X[rows, None] * pm.Normal("b", shape=3)
    pm.Categorical("y", logit_p=logits, observed=CLASS[rows])


def multivariate(rows):
    chol = pm.LKJCholeskyCov("L", n=2, eta=4, sd_dist=pm.Gamma.dist(5, 5))[0]
    pm.MvNormal("y", X[rows, None] * pm.Normal("b", shape=2), chol=chol, observed=PAIR[rows])


def prior_potential(rows):
    pm.Normal("y", line(rows), 1, observed=REAL[rows])
    pm.Potential("soft", -((pm.modelcontext(None)["a"] - 1) ** 2))


def shifted(mu, size):
    return mu + pm.Exponential.dist(0.5, size=size)


CASES = {
    "hierarchical": hierarchical,
    "data": with_data,
    "dims": dims,
    "mixture": mixture,
    "ordinal": ordinal,
    "categorical": categorical,
    "multivariate": multivariate,
    "prior potential": prior_potential,
    "matrix": lambda r: pm.Normal("y", X[r, None] * pm.Normal("b", shape=2), 1, observed=PAIR[r]),
    "bernoulli": lambda r: pm.Bernoulli("y", logit_p=line(r), observed=REAL[r] > 0),
    "binomial": lambda r: pm.Binomial("y", COUNT[r] + 3, logit_p=line(r), observed=COUNT[r]),
    "student": lambda r: pm.StudentT("y", nu=4, mu=line(r), observed=REAL[r]),
    "cauchy": lambda r: pm.Cauchy("y", line(r), 1, observed=REAL[r]),
    "gamma": lambda r: pm.Gamma("y", 2, pt.exp(line(r)), observed=POSITIVE[r]),
    "censored": lambda r: pm.Censored(
        "y", pm.Normal.dist(line(r), 1), None, LIMIT[r], observed=np.minimum(REAL, LIMIT)[r]
    ),
    "truncated": lambda r: pm.Truncated(
        "y", pm.Logistic.dist(line(r), 1), lower=0, observed=POSITIVE[r]
    ),
    "truncated normal": lambda r: pm.TruncatedNormal(
        "y", line(r), 1, lower=0, observed=POSITIVE[r]
    ),
    "hurdle": lambda r: pm.HurdlePoisson(
        "y", pm.Beta("p", 2, 2), pt.exp(line(r)), observed=COUNT[r]
    ),
    "hurdle gamma": lambda r: pm.HurdleGamma(
        "y", pm.Beta("p", 2, 2), 2, pt.exp(line(r)), observed=(POSITIVE * (COUNT > 0))[r]
    ),
    "zero-inflated": lambda r: pm.ZeroInflatedPoisson(
        "y", pm.Beta("p", 2, 2), pt.exp(line(r)), observed=COUNT[r]
    ),
    "multinomial": lambda r: pm.Multinomial(
        "y", 9, pm.Dirichlet("p", [1, 1]), observed=np.column_stack([COUNT, 9 - COUNT])[r]
    ),
    "custom logp": lambda r: pm.CustomDist(
        "y", line(r), logp=lambda y, mu: -abs(y - mu) - np.log(2), observed=REAL[r]
    ),
    "custom dist": lambda r: pm.CustomDist("y", line(r) / 9 - 9, dist=shifted, observed=REAL[r]),
    "random walk": lambda r: pm.Normal(
        "y", pm.Normal("z", shape=N).cumsum()[r] / 3, 1, observed=REAL[r]
    ),
}
NO_MEAN = {"cauchy", "custom logp"}


def build(case, rows=slice(None)):
    with warnings.catch_warnings(action="ignore"), pm.Model() as model:
        case(rows)
    return model


@cache
def whole(name):
    return build(CASES[name])


@cache
def adapted(name):
    return adapt(bcv.Bayes(whole(name), by="row"), Context(unit="row"))


def as_point(start, theta):
    pieces = np.split(theta, np.cumsum([value.size for value in start.values()]))
    return {
        name: piece.reshape(start[name].shape) for name, piece in zip(start, pieces, strict=False)
    }


@pytest.fixture(autouse=True)
def interpreted_oracle():
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.parametrize("name", CASES)
def test_a_held_out_row_is_gone_and_each_row_is_scored_as_pymc_scores_it(name):
    full, kept = whole(name), np.delete(np.arange(N), 5)
    without, ours = build(CASES[name], kept), adapted(name)
    density = Program([ours.density.theta, *ours.density.arrays], [ours.density.logp])
    training = np.isin(np.arange(N), kept) * 1.0
    data = ours._fit_data(training, training).arrays
    draws = ours.start + np.random.default_rng(1).uniform(-0.5, 0.5, (3, len(ours.start)))
    log_lik = ours.evaluator(Chains(draws[None], 3, 0))(np.arange(N), Need.DENSITY).log_lik
    logp, terms = without.compile_logp(), full.compile_logp(full["y"], sum=False)
    start = full.initial_point()
    # Some releases of PyMC compute part of the LKJ prior in single precision.
    rel = 1e-7 if name == "multivariate" else 1e-9
    for number, theta in enumerate(draws):
        assert density(theta, *data)[0] == pytest.approx(logp(as_point(start, theta)), rel=rel)
        expected = terms(as_point(start, theta))[0].reshape(N, -1).sum(axis=1)
        np.testing.assert_allclose(log_lik[:, number], expected, rtol=1e-9)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"random walk", "hierarchical"}))
def test_rows_reach_their_data_without_indexing_a_full_result(name):
    assert not any(len(set(keys)) == N for keys in adapted(name).parts[0].graph.lookups)


def tobit_mean(mu):
    z = LIMIT - mu
    return LIMIT - z * stats.norm.cdf(z) - stats.norm.pdf(z)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gamma", lambda mu: 2 / np.exp(mu)),
        ("censored", tobit_mean),
        ("truncated", lambda mu: np.logaddexp(0, mu) / special.expit(mu)),
        ("hurdle", lambda mu: 0.5 * np.exp(mu) / -np.expm1(-np.exp(mu))),
        ("hurdle gamma", lambda mu: 0.5 * 2 / np.exp(mu)),
        ("truncated normal", lambda mu: stats.truncnorm.mean(-mu, np.inf, mu)),
        ("zero-inflated", lambda mu: 0.5 * np.exp(mu)),
        ("custom dist", lambda mu: mu / 9 - 7),
    ],
)
def test_predictive_means_equal_their_closed_forms(name, expected):
    theta = [{"a": 0.3, "b": 0.4}.get(rv.name, 0.0) for rv in whole(name).free_RVs]
    chains = Chains(np.tile(theta, (1, 2000, 1)), 2000, 0)
    means = adapted(name).evaluator(chains)(np.arange(N), Need.MEAN).mean[:, 0]
    error = np.abs(means.mean(axis=1) - expected(0.3 + 0.4 * X))
    assert (error <= 4 * means.std(axis=1) / np.sqrt(2000) + 1e-9).all()


@pytest.mark.parametrize("name", ["censored", "hurdle", "hurdle gamma", "zero-inflated", "mixture"])
def test_distribution_functions_equal_the_share_of_replicates(name):
    ours = adapted(name)
    chains = Chains(np.tile(ours.start + 0.2, (1, 1000, 1)), 1000, 0)
    draws = ours.evaluator(chains)(np.arange(N), Need.PIT | Need.REPLICATES)
    errors = draws.replicates[:, 0] - ours.response.values[:, None]
    for key, below in (("cdf", errors <= 0), ("cdf_below", errors < 0)):
        np.testing.assert_allclose(
            getattr(draws, key)[:, 0], below.mean(axis=1), atol=4 * 0.5 / np.sqrt(1000)
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_psis_agrees_with_a_fit_for_each_row(name):
    model = bcv.Bayes(build(CASES[name]), by="row")
    result = bcv.compare({"m": model}, cv={"loo": bcv.LOO(), "all": N}, unit="row", sampler=QUICK)
    loo, exact = point(result, cv="loo"), point(result, cv="all")
    assert (abs(loo.elpd - exact.elpd) < 5 * np.hypot(loo.elpd_mcse, exact.elpd_mcse) + 0.02).all()
    assert ("no_mean" in codes(result)) == (name in NO_MEAN)
    if name not in NO_MEAN:
        assert result.table.mse.iloc[0] == pytest.approx(result.table.mse.iloc[1], rel=0.1)
    assert set(result.fits["m"]["posterior"]) >= {rv.name for rv in model.model.free_RVs}
