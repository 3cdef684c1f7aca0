"""An angle has a density, but no score that depends on where its circle is cut."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import special, stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.stats.draws import Need
from tests.support import QUICK, assert_within_mcse, built, finding, point

ANGLES = np.random.default_rng(0).vonmises(3, 4, 20)
ARM = np.arange(20) % 2


def around(mu, size=None):
    return pm.VonMises.dist(mu, 4, size=size)


def with_dims(mu):
    if not hasattr(pmd, "VonMises"):
        pytest.skip("This PyMC has no von Mises with named dimensions.")
    pm.modelcontext(None).add_coord("row", range(20))
    pmd.VonMises("y", pmd.as_xtensor(mu), 4, observed=pmd.as_xtensor(ANGLES, dims=("row",)))


COMPOSED = {
    "mixture": lambda mu: pm.Mixture(
        "y", [0.9, 0.1], [around(mu), pm.Uniform.dist(-np.pi, np.pi)], observed=ANGLES
    ),
    "degrees": lambda mu: pm.CustomDist(
        "y", mu, dist=lambda mu, size: around(mu, size) * 180 / np.pi, observed=np.degrees(ANGLES)
    ),
    "custom in a mixture": lambda mu: pm.Mixture(
        "y", [0.9, 0.1], [pm.CustomDist.dist(mu, dist=around), pm.Normal.dist()], observed=ANGLES
    ),
    "dims": with_dims,
    "own logp": lambda mu: pm.CustomDist(
        "y",
        mu,
        logp=lambda y, mu: 4 * pm.math.cos(y - mu) - np.log(2 * np.pi * special.i0(4)),
        random=lambda mu, rng=None, size=None: rng.vonmises(mu, 4, size),
        observed=ANGLES,
    ),
}


@pytest.mark.parametrize("name", [*COMPOSED, "bambi"])
def test_any_likelihood_of_angles_gives_only_densities(name):
    if name == "bambi":
        model = bmb.Model("y ~ arm", pd.DataFrame({"y": ANGLES, "arm": ARM}), family="vonmises")
    else:
        model = built(lambda: COMPOSED[name](pm.Normal("mu")))
    model = adapt(model, Context())
    evaluate = model.evaluator(Chains(np.tile(model.start, (1, 5, 1)), 5, 0))
    draws = evaluate(np.arange(20), Need.MEAN | Need.PIT | Need.REPLICATES)
    assert "an angle" in model.traits.no_mean
    assert (draws.mean, draws.cdf, draws.replicates) == (None, None, None)


def test_an_angle_among_the_parameters_leaves_the_mean():
    model = built(lambda: pm.Normal("y", pm.math.cos(pm.VonMises("phase", 0, 1)), observed=ANGLES))
    assert adapt(model, Context()).traits.no_mean is None


def test_the_elpd_stays_and_the_other_scores_and_effects_are_withheld():
    def define():
        shift = 0 * pm.Data("arm", ARM)
        pm.VonMises("y", pm.Normal("mu", 3, 0.5) + shift, 4, observed=ANGLES)

    result = bcv.compare({"m": built(define)}, cv=bcv.LOO(), metrics=["crps", "mae"], sampler=QUICK)
    mu = np.linspace(1, 5, 500)[:, None]
    log_lik = stats.vonmises.logpdf(ANGLES, 4, mu)
    joint = log_lik.sum(axis=1, keepdims=True) + stats.norm.logpdf(mu, 3, 0.5)
    exact = special.logsumexp(joint) - special.logsumexp(joint - log_lik, axis=0)
    assert_within_mcse(point(result), exact)
    assert result.table.reindex(columns=["mse", "crps", "mae"]).isna().all(axis=None)
    assert "an angle" in finding(result, "no_mean").message
    with pytest.raises(bcv.InputError, match="an angle"):
        result.effect("arm")
