"""Draws that declare an approximation are refused, however they arrive."""

import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr

import bayescv as bcv
from tests.support import conjugate_draws, conjugate_model, regression

X, Y = regression(12, 2)


def declaring(attrs=(), stats=(), groups=()):
    draws = conjugate_draws(X, Y, n_draws=1000)
    draws["posterior"].attrs = dict(attrs)
    draws["sample_stats"] = xr.Dataset(
        {name: (("chain", "draw"), np.zeros((4, 250))) for name in stats}
    )
    for group in groups:
        draws[group] = xr.Dataset({"value": 0.0})
    return draws


def test_pymcs_own_variational_draws_are_refused_alone():
    with pytensor.config.change_flags(mode="FAST_COMPILE"), conjugate_model(X, Y):
        draws = pm.ADVI(random_seed=0).approx.sample(100)
        pm.compute_log_likelihood(draws, progressbar=False)
    with pytest.raises(bcv.InputError, match=r"'m'.*approximation"):
        bcv.compare({"m": draws}, cv=bcv.WAIC())


@pytest.mark.parametrize(
    "declared",
    [
        {"attrs": {"inference_library": "pymc"}},
        {"attrs": {"inference_library": "numpyro", "sample_dims": ["sample"]}},
        {"groups": ["fit", "optimizer_result"]},
        {"groups": ["pathfinder", "lbfgs"]},
        {"stats": ["lp", "lp_approx"]},
        {"stats": ["log_p__", "log_g__"]},
    ],
    ids=str,
)
def test_an_approximation_is_refused_alone_with_its_model_and_from_a_refit(declared):
    draws = declaring(**declared)
    for model in (draws, bcv.Bayes(conjugate_model(X, Y), draws)):
        with pytest.raises(bcv.InputError, match="come from an approximation"):
            bcv.compare({"m": model}, cv=bcv.WAIC())
    refitted = bcv.Bayes(declaring(), refit=lambda weights, seed: draws)
    with pytest.raises(bcv.FitError, match="come from an approximation"):
        bcv.compare({"m": refitted}, cv=2, n_jobs=1)


@pytest.mark.parametrize(
    "declared",
    [
        {},
        {"attrs": {"inference_library": "pymc", "sampling_time": 1.0}},
        {"attrs": {"inference_library": "pymc", "running_time_seconds": 1.0}},
        {"attrs": {"inference_library": "pymc"}, "stats": ["beta"]},
        {"attrs": {"inference_library": "numpyro", "sample_dims": ["chain", "draw"]}},
        {"attrs": {"inference_library": "emcee"}},
        {"attrs": {"inference_library": "cmdstanpy"}, "stats": ["lp", "diverging"]},
        {"stats": ["diverging"], "groups": ["pathfinder"]},
    ],
    ids=str,
)
def test_draws_of_samplers_and_those_made_by_hand_are_scored(declared):
    result = bcv.compare({"m": declaring(**declared), "plain": declaring()}, cv=bcv.WAIC())
    assert result.table.elpd.nunique(dropna=False) == 1
