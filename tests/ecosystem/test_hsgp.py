"""Bambi's hsgp() takes its basis from the training rows, as a model built on them does."""

import inspect
import pickle

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.stats.draws import Need
from tests.support import QUICK, assert_within_mcse, exact_scores, point

CAN_BUILD = "drop_first" in inspect.signature(pm.gp.HSGP).parameters
pytestmark = pytest.mark.slow
needs_it = pytest.mark.skipif(not CAN_BUILD, reason="Bambi's hsgp() fails on this PyMC")
RNG, ROWS = np.random.default_rng(0), np.arange(24)
DATA = pd.DataFrame({"x": np.sort(RNG.uniform(0, 4, 24)), "z": RNG.normal(size=24), "g": ROWS % 2})
DATA["y"] = np.sin(2 * DATA.x) + RNG.normal(0, 0.5, 24)
# Both levels train on the same inputs, in different orders.
DATA["shared"] = np.where((ROWS % 2 == 1) & (ROWS < 6), 2 - ROWS // 2, ROWS // 2) * 1.0


@pytest.mark.skipif(CAN_BUILD, reason="Bambi's hsgp() works on this PyMC")
def test_a_pymc_that_bambi_cannot_use_is_named():
    with pytest.raises(bcv.InputError, match="needs an older PyMC"):
        bcv.compare({"m": bmb.Model("y ~ hsgp(x, m=4, c=2)", DATA)})


@needs_it
@pytest.mark.parametrize(
    "term", ["hsgp(x, m=5, c=1.5)", "hsgp(x, z, by=g, m=2, L=3)", "hsgp(shared, by=g, m=3, c=2)"]
)
def test_predictions_are_those_of_a_model_built_on_the_training_rows(term):
    train = (ROWS < 16) & (ROWS // 2 != 3)
    model = pickle.loads(pickle.dumps(adapt(bmb.Model(f"y ~ {term}", DATA), Context())))
    landscape = model.landscape(train * 1.0)
    points = landscape.start + RNG.normal(0, 0.5, (1, 2, len(landscape.start)))
    chains = Chains(landscape.to_draws(points), 2, 0)
    alone = bmb.Model(f"y ~ {term}", DATA[train])
    alone.build()
    theirs = alone.predict(model.to_tree(chains), data=DATA, inplace=False)["posterior"]["mu"]
    ours = model.evaluator(chains)(ROWS, Need.MEAN).mean[:, 0]
    np.testing.assert_allclose(ours, theirs[0].T)


def covariance_from(train, x):
    """The basis of Solin and Särkkä (2020), with Bambi's centre and boundary."""
    boundary = 1.2 * abs(x[train] - x[train].mean()).max()
    centred = x - (x[train].min() + x[train].max()) / 2
    frequencies = np.pi * np.arange(1, 7) / (2 * boundary)
    basis = np.sin(np.outer(centred + boundary, frequencies)) / np.sqrt(boundary)
    return basis * np.sqrt(2 * np.pi) * np.exp(-(frequencies**2) / 2) @ basis.T + np.eye(len(x)) / 4


@needs_it
def test_folds_forecasts_and_new_rows_equal_the_closed_form():
    term, x = "hsgp(x, m=6, c=1.2)", DATA.x.to_numpy()
    fixed = {term: {"sigma": 1.0, "ell": 1.0}, "sigma": 0.5}
    model = bmb.Model(f"y ~ 0 + {term}", DATA, priors=fixed)
    folds = [(np.delete(ROWS, test), test) for test in (ROWS[:3], ROWS[10:13], ROWS[-3:])]
    ahead = [(ROWS[:t], ROWS[[t]]) for t in (14, 18, 22)]
    result = bcv.compare(
        {"m": model}, cv={"folds": folds, "lfo": bcv.LFO(14, step=4)}, sampler=QUICK
    )
    for scheme, splits in {"folds": folds, "lfo": ahead}.items():
        each = [exact_scores(covariance_from(one[0], x), DATA.y.values, [one])[0] for one in splits]
        assert_within_mcse(point(result, cv=scheme), np.fmax.reduce(each), floor=0.02)
    assert result.table.n_fits.sum() <= 4
    covariance = covariance_from(ROWS, np.r_[x, 4.1])
    mean = exact_scores(covariance, np.r_[DATA.y, 0], [(ROWS, [24])])[1][-1]
    assert result.predict({"x": [4.1]})["mean"].item() == pytest.approx(mean, abs=4 * 0.3 / 20)
