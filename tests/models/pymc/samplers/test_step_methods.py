"""What NUTS cannot sample is fitted and refitted by PyMC's own steps."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.options import Context
from bayescv.models.pymc.samplers.step_methods import CompoundSampler
from tests.support import (
    QUICK,
    assert_within_mcse,
    built,
    codes,
    each_left_out,
    exact_scores,
    point,
)

TIMES = np.linspace(0.1, 2, 12)
DECAY = np.exp(-TIMES)
Y = 2 * DECAY + np.random.default_rng(0).normal(0, 0.2, 12) + np.r_[2, np.zeros(11)]
COVARIANCE = 9 * np.outer(DECAY, DECAY) + 0.04 * np.eye(12)


@pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dvector])
def solver(start):
    return integrate.odeint(lambda y, t: -y, start, np.r_[0, TIMES])[1:, 0]


@pytest.mark.parametrize(
    ("centre", "has_gradient"),
    [
        (lambda shape: pt.betaincinv(shape, 2, 0.5), False),
        (lambda shape: pt.iv(shape, 1), False),
        (lambda shape: pm.icdf(pm.StudentT.dist(shape), 0.7), False),
        (lambda shape: pt.iv(1, shape), True),
        (lambda shape: pt.gammaincinv(pt.as_tensor(2.0), 0.5) * shape, True),
    ],
)
def test_the_gradient_itself_decides_whoever_wrote_the_operation(centre, has_gradient):
    model = built(lambda: pm.Normal("y", centre(pm.LogNormal("shape")), observed=Y))
    assert isinstance(adapt(model, Context()).engine, CompoundSampler) != has_gradient


def test_a_quantile_with_no_gradient_in_its_shape_equals_quadrature():
    model = built(lambda: pm.Normal("y", pt.gammaincinv(pm.LogNormal("shape"), 0.9), observed=Y))
    train, test = np.arange(8), np.arange(8, 12)
    result = bcv.compare({"m": model}, cv=[(train, test)], sampler=QUICK, n_jobs=1)
    log_shape = np.linspace(-6, 3, 1000)[:, None]
    log_lik = stats.norm.logpdf(Y, special.gammaincinv(np.exp(log_shape), 0.9))
    weights = special.softmax(log_lik[:, train].sum(axis=1, keepdims=True) - log_shape**2 / 2)
    exact = special.logsumexp(log_lik, b=weights, axis=0)
    exact[train] = np.nan
    assert_within_mcse(point(result), exact)


@pytest.mark.slow
def test_a_black_box_solver_is_fitted_refitted_and_read_with_its_draws():
    model = built(lambda: pm.Normal("y", solver(pm.Normal("start", 0, 3)), 0.2, observed=Y))
    result = bcv.compare({"m": model}, cv=bcv.LOO(), sampler=QUICK)
    elpd, mean, _ = exact_scores(COVARIANCE, Y, each_left_out(12))
    assert_within_mcse(point(result), elpd)
    np.testing.assert_allclose(point(result).prediction, mean, atol=0.05)
    assert point(result).source[0] == "refit"
    assert "audit" not in codes(result)

    draws = result.fits["m"]
    assert bcv.compare({"m": bcv.Bayes(model, draws)}, cv=bcv.WAIC()).table.n_fits.item() == 0
    draws["posterior"]["start"] = draws["posterior"]["start"] + 0.5
    with pytest.raises(bcv.InputError, match="does not follow this model's posterior"):
        bcv.compare({"m": bcv.Bayes(model, draws)})


@pytest.mark.slow
def test_a_variable_gets_the_step_method_that_another_package_registered(monkeypatch):
    class Special(pm.Slice):
        n_steps = 0

        def astep(self, point):
            Special.n_steps += 1
            return super().astep(point)

        @staticmethod
        def competence(var, has_grad):
            return pm.step_methods.compound.Competence(3 if var.name == "special" else 0)

    monkeypatch.setattr(pm, "STEP_METHODS", [Special, *pm.STEP_METHODS])
    model = built(lambda: pm.Normal("y", DECAY * pm.Normal("special", 0, 3), 0.2, observed=Y))
    splits = [(np.arange(6), np.arange(6, 12))]
    result = bcv.compare({"m": model}, cv=splits, sampler=QUICK, n_jobs=1)
    assert_within_mcse(point(result), exact_scores(COVARIANCE, Y, splits)[0])
    assert Special.n_steps >= 2 * 800
