"""A logp written by hand is scored only if it is a density."""

import warnings

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from scipy import special

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.options import Context
from tests.support import QUICK, assert_within_mcse, codes, point, stored

N = 20
REAL, X = np.random.default_rng(0).normal(size=(2, N))
POSITIVE = np.exp(REAL)
COUNT = np.random.default_rng(1).poisson(2, N)
EVENT = np.arange(N) % 4 > 0
RARE_WEIGHT = np.where(np.arange(N) == 11, 0.9, 1.0)
HALF_LOG_2PI = np.log(2 * np.pi) / 2


def custom(logp, y, **options):
    """The logp takes the response, a real parameter that varies by row, and a positive one."""
    with warnings.catch_warnings(action="ignore"), pm.Model() as model:
        location, scale = pm.Normal("a") + pm.Normal("b") * X, pm.HalfNormal("s")
        pm.CustomDist("y", location, scale, logp=logp, observed=y, **options)
    return model


def normal(y, m, s):
    return -(((y - m) / s) ** 2) / 2 - pt.log(s) - HALF_LOG_2PI


def poisson(y, m, s):
    return y * m - pt.exp(m) - pt.gammaln(y + 1)


def survival(y, m, s):
    return EVENT * m - pt.exp(m) * y


def tobit(y, m, s):
    return pt.switch(y >= 50, pm.logcdf(pm.Normal.dist(-m, s), -50), normal(y, m, s))


def hurdle(y, m, s):
    positive = pm.logp(pm.Gamma.dist(s + 1, 1), y)
    return pt.switch(pt.eq(y, 0), -pt.softplus(m), positive - pt.softplus(-m))


def binomial(y, m, s):
    n = COUNT + 3
    choices = special.gammaln(n + 1) - pt.gammaln(y + 1) - pt.gammaln(n - y + 1)
    return choices + y * m - n * pt.softplus(m)


def looked_up(y, m, s):
    return pt.special.log_softmax(pt.stack([s.sum(), 0, 1]), axis=0)[y.astype(int)]


def truncated(y, m, s):
    return normal(y, m, s) - pt.log1mexp(pm.logcdf(pm.Normal.dist(m, s), REAL.min() - X**2))


TOBIT = np.minimum(49 + REAL, 50)
# The logp, the response, and where the likelihood is a probability.
DENSITIES = {
    "normal far from its start": (normal, 1e6 + 1e3 * REAL, False),
    "narrow normal": (lambda y, m, s: normal(y, m + 300, s / 1e4), 300 + REAL / 1e4, False),
    "cauchy": (lambda y, m, s: -pt.log(np.pi * s * (1 + ((y - m) / s) ** 2)), REAL, False),
    "exponential": (lambda y, m, s: m - pt.exp(m) * y, POSITIVE, False),
    "singular beta": (
        lambda y, m, s: pm.logp(pm.Beta.dist(0.2, s / 3), y),
        special.expit(REAL),
        False,
    ),
    "pareto": (
        lambda y, m, s: pt.log(s) + s * np.log(3) - (s + 1) * pt.log(y),
        3 + POSITIVE,
        False,
    ),
    "shifted by a parameter": (lambda y, m, s: pt.log(s) - s * (y - m), 9 + POSITIVE, False),
    "von mises": (lambda y, m, s: s * pt.cos(y - m) - pt.log(2 * np.pi * pt.i0(s)), REAL, False),
    "with a floor": (lambda y, m, s: pt.log(pt.exp(normal(y, m, s)) + 1e-12), REAL, False),
    "truncated by row": (truncated, REAL, False),
    "response from outside": (lambda y, m, s: normal(pt.as_tensor(REAL), m, s), REAL, False),
    "a missing response": (normal, np.r_[np.nan, REAL[1:]], False),
    "tobit": (tobit, TOBIT, TOBIT == 50),
    "hurdle": (hurdle, POSITIVE * EVENT, ~EVENT),
    "poisson": (poisson, COUNT, True),
    "large counts": (
        lambda y, m, s: pm.logp(pm.NegativeBinomial.dist(1e5 * s, 3), y),
        COUNT * 10**5,
        None,
    ),
    "bernoulli": (lambda y, m, s: y * m - pt.softplus(m), EVENT * 1, True),
    "binomial": (binomial, COUNT, True),
    "looked up": (looked_up, COUNT % 3, True),
}
NO_DENSITIES = {
    "scaled": (lambda y, m, s: normal(y, m, s) / 2, REAL),
    "one row weighted": (lambda y, m, s: RARE_WEIGHT * normal(y, m, s), REAL),
    "no constant": (lambda y, m, s: normal(y, m, s) + HALF_LOG_2PI, REAL),
    "right only at the start": (lambda y, m, s: normal(y, m, s) + pt.log(s), REAL),
    "doubled": (lambda y, m, s: -abs(y - m), 9 + POSITIVE),
    "no factorial": (lambda y, m, s: y * m - pt.exp(m), COUNT),
    "no binomial coefficient": (lambda y, m, s: y * m - 9 * pt.softplus(m), COUNT),
    "hurdle without its share": (
        lambda y, m, s: hurdle(y, m, s) + (y > 0) * pt.softplus(-m),
        POSITIVE * EVENT,
    ),
    "survival": (survival, POSITIVE),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_a_density_is_accepted_and_its_atoms_are_found(name):
    logp, y, is_mass = DENSITIES[name]
    model = adapt(custom(logp, y), Context())
    assert not model.traits.findings
    np.testing.assert_array_equal(model.response.is_mass, is_mass)


@pytest.mark.parametrize("name", NO_DENSITIES)
def test_what_is_no_density_is_refused(name, no_sampling):
    with pytest.raises(bcv.InputError, match="does not sum or integrate to 1"):
        bcv.compare({"m": custom(*NO_DENSITIES[name], class_name="Mine")})


def halved(y, m):
    return -((y - m) ** 2) / 4


def test_a_logp_is_checked_inside_a_mixture(no_sampling):
    with pm.Model() as model:
        parts = [pm.CustomDist.dist(pm.Normal("a"), logp=halved), pm.Normal.dist()]
        pm.Mixture("y", [0.5, 0.5], parts, observed=REAL)
    with pytest.raises(bcv.InputError, match="does not sum or integrate to 1"):
        bcv.compare({"m": model})


@pytest.mark.skipif(not hasattr(pmd, "CustomDist"), reason="This PyMC has no such distribution.")
def test_a_logp_is_checked_with_named_dimensions(no_sampling):
    with warnings.catch_warnings(action="ignore"), pm.Model(coords={"row": range(N)}) as model:
        y = pmd.as_xtensor(REAL, dims=("row",))
        pmd.CustomDist("y", pmd.Normal("a"), logp=halved, observed=y)
    with pytest.raises(bcv.InputError, match="does not sum or integrate to 1"):
        bcv.compare({"m": model})


def test_a_multivariate_logp_is_reported_as_unchecked():
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Normal("a"),
            logp=lambda y, m: normal(y, m, 1.0).sum(axis=-1),
            observed=np.column_stack([REAL, X]),
        )
    assert [finding.code for finding in adapt(model, Context()).traits.findings] == [
        "unchecked_density"
    ]


def test_a_declared_survival_likelihood_equals_its_censored_twin():
    with pm.Model() as by_hand:
        rate = pm.Gamma("rate", 2, 1)
        pm.CustomDist("y", pt.log(rate), 1, logp=survival, observed=POSITIVE)
    with pm.Model() as twin:
        time = pm.Exponential.dist(pm.Gamma("rate", 2, 1))
        pm.Censored("y", time, None, np.where(EVENT, np.inf, POSITIVE), observed=POSITIVE)
    models = {"m": bcv.Bayes(by_hand, censored=~EVENT), "twin": twin}
    result = bcv.compare(models, cv=bcv.LOO(), sampler=QUICK, n_jobs=1)

    shape, exposure = 2 + EVENT.sum() - EVENT, 1 + POSITIVE.sum() - POSITIVE
    exact = -shape * np.log1p(POSITIVE / exposure) + EVENT * np.log(shape / (exposure + POSITIVE))
    for label in models:
        assert_within_mcse(point(result, label), exact)
    assert result.table.elpd_diff.notna().all()
    assert result.table.mse.isna().all()
    assert not codes(result) & {"mixed_measures", "unknown_measure"}


@pytest.mark.parametrize(
    ("censored", "message"),
    [
        (EVENT, "does not sum"),
        (~EVENT & (np.arange(N) > 0), "does not sum"),
        (EVENT[1:], "19 values, but the model has 20 rows"),
        (COUNT, "True or False"),
    ],
)
def test_a_wrong_declaration_is_refused(censored, message, no_sampling):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare({"m": bcv.Bayes(custom(survival, POSITIVE), censored=censored)})


def test_stored_draws_can_be_declared_censored():
    log_lik = -np.random.default_rng(0).exponential(size=(100, N))
    model = adapt(bcv.Bayes(stored(log_lik, POSITIVE), censored=~EVENT), Context())
    np.testing.assert_array_equal(model.response.is_mass, ~EVENT)


def test_only_a_logp_of_the_users_can_be_declared_censored(no_sampling):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a"), observed=REAL)
    with pytest.raises(bcv.InputError, match="is for a CustomDist"):
        bcv.compare({"m": bcv.Bayes(model, censored=EVENT)})
