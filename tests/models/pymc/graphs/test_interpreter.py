"""Scoring computes what the sampler computed, and a fit fails where it does not."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.models.pymc.graphs import interpreter
from bayescv.models.pymc.graphs.batching import OverDraws
from bayescv.stats.draws import Need

BRIEF = {"draws": 100, "tune": 50, "chains": 2, "max_treedepth": 5}
TIMES = np.linspace(0, 1, 12)
Y = (TIMES > 0.3) * 1.0 + (TIMES > 0.6) + np.random.default_rng(0).normal(size=12)

# A graph of two narrow arrays and one of floats, and the same in floats alone.
OPERATIONS = {
    "sum": (lambda a, b, x: pt.add(a, b, x), lambda a, b, x: a + b + x),
    "product": (lambda a, b, x: pt.mul(a, b, x), lambda a, b, x: a * b * x),
    "wider integers": (lambda a, b, x: pt.add(a, b, np.int64(1)), lambda a, b, x: a + b + 1),
    "sine": (lambda a, b, x: pt.sin(a), lambda a, b, x: np.sin(a)),
    "sigmoid": (lambda a, b, x: pt.sigmoid(a), lambda a, b, x: special.expit(a)),
    "softplus": (lambda a, b, x: pt.softplus(a), lambda a, b, x: np.logaddexp(0, a)),
    "choice": (lambda a, b, x: pt.switch(a, b, x), lambda a, b, x: np.where(a, b, x)),
}


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_booleans_and_small_integers_count_as_numbers(name, dtype):
    graph, in_floats = OPERATIONS[name]
    values = [np.array([100, 0, 3], dtype), np.array([120, 1, 0], dtype), np.array([0.5, 2, -1])]
    inputs = [pt.vector(dtype=array.dtype.name) for array in values]
    (found,) = interpreter.Program(inputs, [graph(*inputs)])(*values)
    np.testing.assert_allclose(found, in_floats(*(v.astype(float) for v in values)), rtol=1e-6)


def test_a_loop_over_all_draws_equals_a_python_loop_for_each():
    def step(y, index, older, old, level, rates):
        return rates[index] * old - older / 2 + level, level + y, y * old

    rates, indices = pt.tensor(shape=(2,)), np.arange(12) % 2
    starts = [{"initial": pt.stack([rates[0], 1.0]), "taps": [-2, -1]}, pt.zeros(()), None]
    outputs = pytensor.scan(
        step, [pt.as_tensor(Y), pt.as_tensor(indices)], starts, [rates], return_updates=False
    )
    draws = np.random.default_rng(0).normal(size=(5, 2))
    found = np.stack(OverDraws([rates], outputs)(draws), axis=-1)
    for draw, rows in zip(draws, found, strict=True):
        older, old, level = draw[0], 1.0, 0.0
        for y, index, row in zip(Y, indices, rows, strict=True):
            expected = step(y, index, older, old, level, draw)
            np.testing.assert_allclose(row, expected)
            older, (old, level, _) = old, expected


@pytest.mark.parametrize(
    "mean",
    [
        lambda t, a: (t > a) + (t > 2 * a) + a,
        lambda t, a: (t > a) + (t > 2 * a),
        lambda t, a: ((t > 0.2) + (t > 0.5) + (t > 0.8)) * a,
        lambda t, a: pt.eq((t > a) + (t > 2 * a), 2) * a,
    ],
)
def test_added_comparisons_are_counted_as_pymc_counts_them(mean):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Data("t", TIMES), pm.Normal("a")), observed=Y)
    evaluate = adapt(model, Context()).evaluator(Chains(np.full((1, 1, 1), 0.3), 1, 0))
    (theirs,) = model.compile_logp(model["y"], sum=False, mode="NUMBA")({"a": 0.3})
    draws = evaluate(np.arange(12), Need.MEAN)
    np.testing.assert_allclose(draws.log_lik[:, 0], theirs)
    np.testing.assert_allclose(stats.norm.logpdf(Y, draws.mean[:, 0, 0]), theirs)


def two_steps(discrete):
    with warnings.catch_warnings(action="ignore"), pm.Model() as model:
        level = pm.Normal("level")
        change = pm.DiscreteUniform("change", 0, 9) / 10 if discrete else pm.Uniform("change")
        pm.Normal("y", pt.add(change < TIMES, change + 0.3 < TIMES, level), 1, observed=Y)
    return model


def test_a_sum_of_comparisons_is_scored_as_it_is_fitted():
    result = bcv.compare({"m": two_steps(False)}, cv=bcv.WAIC(), sampler=BRIEF, n_jobs=1)
    draws = result.fits["m"]["posterior"]
    change, level = (draws[name].values.reshape(-1, 1) for name in ("change", "level"))
    terms = stats.norm.logpdf(Y, level + (change < TIMES) + (change + 0.3 < TIMES))
    scored = result.fits["m"]["log_likelihood"]["y"].values
    np.testing.assert_allclose(scored.reshape(terms.shape), terms)


@pytest.mark.parametrize("discrete", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_fit_whose_scoring_differs_from_its_density_fails(discrete, monkeypatch):
    monkeypatch.setattr(interpreter, "_widened", lambda args, node: list(args))
    with pytest.raises(bcv.FitError, match=r"in the sampler but .* in scoring"):
        bcv.compare({"m": two_steps(discrete)}, cv=bcv.WAIC(), sampler=BRIEF, n_jobs=1)
