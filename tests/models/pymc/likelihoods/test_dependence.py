"""A prediction never reads its row's own outcome, and never ignores the observed past."""

import warnings

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.stats.draws import Need

N = 40
TIME, LIMIT, X = np.random.default_rng(0).exponential([[2], [3], [1]], (3, N))
Y, EVENT = np.minimum(TIME, LIMIT), TIME < LIMIT
SOME_CAPPED = np.where(np.arange(N) % 2, 1.5, np.inf)
STUDY_END = np.where(np.arange(N) % 2, 30.0, 40.0)
SERIES = np.random.default_rng(1).normal(size=N).cumsum() / 3
EVERYTHING = Need.MEAN | Need.PIT | Need.REPLICATES


def read(define):
    with warnings.catch_warnings(action="ignore"), pm.Model() as model:
        define(pm.Normal("a"), pm.Normal("b"))
    return adapt(model, Context())


def evaluated(model, theta=(0.3, 0.4), n_draws=30):
    chains = Chains(np.tile(theta, (1, n_draws, 1)), n_draws, 0)
    return model.evaluator(chains)(np.arange(len(model.patterns)), EVERYTHING)


def tobit(upper, y=Y, lower=None, mean=lambda a, b: a + b * X):
    return lambda a, b: pm.Censored("y", pm.Normal.dist(mean(a, b)), lower, upper, observed=y)


def clipped(upper):
    def dist(mu, size):
        return pt.minimum(pm.Normal.dist(mu, size=size), upper)

    return lambda a, b: pm.CustomDist("y", a + b, dist=dist, observed=Y)


def with_gap(y):
    return np.where(np.arange(N) == 3, np.nan, y)


FOLLOWING = {
    "infinite unless censored": tobit(np.where(EVENT, np.inf, Y)),
    "large unless censored": tobit(np.where(EVENT, 1e9, Y)),
    "just above unless censored": tobit(np.where(EVENT, Y + 1, Y)),
    "the end of the study unless censored": tobit(np.where(EVENT, STUDY_END, Y)),
    "one time of censoring": tobit(np.where(TIME < 2, np.inf, 2), np.minimum(TIME, 2)),
    "from the left": tobit(None, lower=np.where(EVENT, -np.inf, Y)),
    "with a missing response": tobit(np.where(EVENT, np.inf, Y), with_gap(Y)),
    "clipped in a CustomDist": clipped(np.where(EVENT, np.inf, Y)),
    "mean chosen by status": tobit(LIMIT, mean=lambda a, b: pt.where(EVENT, a, b)),
    "mean indexed by status": tobit(LIMIT, mean=lambda a, b: pt.stack([a, b])[EVENT * 1]),
    "data chosen by status": tobit(LIMIT, mean=lambda a, b: a + b * np.where(EVENT, X, 0)),
    "truncated to its bin": lambda a, b: pm.TruncatedNormal(
        "y", a + b, 1, lower=np.floor(Y), upper=np.floor(Y) + 1, observed=Y
    ),
    "truncated around itself": lambda a, b: pm.Truncated(
        "y", pm.Logistic.dist(a + b), lower=Y / 2, observed=Y
    ),
    "hurdle told its zeros": lambda a, b: pm.HurdlePoisson(
        "y", pt.sigmoid(a + b * EVENT), 2, observed=np.ceil(Y) * EVENT
    ),
    "noise from the response": lambda a, b: pm.Normal("y", a + b, np.sqrt(Y), observed=Y),
}
KNOWN_IN_ADVANCE = {
    "one limit": tobit(2, np.minimum(TIME, 2)),
    "a limit for each row": tobit(LIMIT),
    "a limit for some rows": tobit(SOME_CAPPED, np.minimum(TIME, SOME_CAPPED)),
    "limits in whole days": tobit(np.ceil(LIMIT), np.minimum(TIME, np.ceil(LIMIT))),
    "a limit never reached": tobit(STUDY_END, TIME),
    "with a missing response": tobit(LIMIT, with_gap(Y)),
    "clipped in a CustomDist": clipped(LIMIT),
    "delayed entry": lambda a, b: pm.TruncatedNormal("y", a + b, 1, lower=X, observed=X + TIME),
    "a rising series": lambda a, b: pm.Normal("y", a + b * np.arange(N), observed=Y.cumsum()),
}


@pytest.mark.parametrize("name", FOLLOWING)
def test_an_input_that_follows_the_outcome_leaves_only_the_density(name):
    model = read(FOLLOWING[name])
    draws = evaluated(model)
    assert "follows that row's outcome" in model.traits.no_mean
    assert (draws.mean, draws.cdf, draws.replicates) == (None, None, None)
    assert np.isfinite(draws.log_lik).all()


@pytest.mark.parametrize("name", KNOWN_IN_ADVANCE)
def test_an_input_known_in_advance_keeps_the_mean(name):
    model = read(KNOWN_IN_ADVANCE[name])
    assert model.traits.no_mean is None
    assert np.isfinite(evaluated(model).mean).all()


def test_bambis_censoring_has_no_mean_and_its_intervals_are_refused():
    data = pd.DataFrame({"y": Y, "end": Y + 1, "status": np.where(EVENT, "none", "right")})
    model = adapt(bmb.Model("censored(y, status) ~ 1", data, family="exponential"), Context())
    assert "follows that row's outcome" in model.traits.no_mean
    np.testing.assert_array_equal(model.response.is_mass, ~EVENT)
    with pytest.raises(bcv.InputError, match="ignores the statuses"):
        bcv.compare({"m": bmb.Model("censored(y, end, status) ~ 1", data, family="exponential")})


def lagged_logp(y, a, b):
    return pm.logp(pm.Normal.dist(a * pt.concatenate([[0], y[:-1]]) + b), y)


@pytest.mark.parametrize(
    "define",
    [
        lambda a, b: pm.CustomDist(
            "y",
            a,
            b,
            logp=lagged_logp,
            random=lambda a, b, rng, size: rng.normal(size=size),
            observed=SERIES,
        ),
        lambda a, b: pm.CustomDist(
            "y", a + b, dist=lambda m, size: pm.Normal.dist(m, size=size).cumsum(), observed=SERIES
        ),
    ],
    ids=["lag inside a logp", "random walk"],
)
def test_a_series_that_cannot_be_simulated_from_its_past_has_no_mean(define):
    model = read(define)
    draws = evaluated(model)
    assert "reads other rows' responses" in model.traits.no_mean
    assert (model.traits.lag, draws.mean, draws.cdf, draws.replicates) == (1, None, None, None)


def test_a_mean_computed_from_earlier_residuals_is_kept_and_its_lag_is_found():
    def define(a, b):
        residuals = SERIES - a * X
        pm.Normal("y", a * X + b * pt.concatenate([[0, 0], residuals[:-2]]), observed=SERIES)

    model = read(define)
    assert (model.traits.lag, model.traits.no_mean) == (2, None)
