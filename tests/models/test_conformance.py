"""What must hold for every kind of model."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV

import bayescv as bcv
from tests.support import QUICK, conjugate_draws, conjugate_model, point, regression

X, Y = regression(40, 2)
DESIGN = np.column_stack([np.ones(40), X])
DATA = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}, index=[f"r{i}" for i in range(40)])
SCHEMES = {"kfold": 4, "loo": bcv.LOO(), "waic": bcv.WAIC(), "lfo": bcv.LFO(32)}
HELD_OUT = {"kfold", "loo", "lfo"}
STRETCHED = bcv.Transform(lambda y: 1.2 * y, lambda z: z / 1.2)

# Each describes about the same normal regression, and lists the schemes that it must support.
KINDS = {
    "estimator": (BayesianRidge, HELD_OUT),
    "search": (lambda: GridSearchCV(BayesianRidge(), {"tol": [1e-3]}, cv=2), HELD_OUT),
    "noise": (lambda: bcv.WithNoise(Ridge()), HELD_OUT),
    "select": (lambda: bcv.Select(bcv.family(bcv.BayesianLinear(), {"alpha": [1, 2]})), HELD_OUT),
    "linear": (bcv.BayesianLinear, set(SCHEMES)),
    "glm": (bcv.BayesianGLM, set(SCHEMES)),
    "pymc": (lambda: conjugate_model(DESIGN, Y), set(SCHEMES)),
    "pymc with draws": (
        lambda: bcv.Bayes(conjugate_model(DESIGN, Y), conjugate_draws(DESIGN, Y)),
        set(SCHEMES),
    ),
    "transformed": (
        lambda: bcv.Bayes(conjugate_model(DESIGN, 1.2 * Y), transform=STRETCHED),
        set(SCHEMES),
    ),
    "bambi": (lambda: bmb.Model("y ~ a + b", DATA), set(SCHEMES)),
    "stored": (lambda: conjugate_draws(DESIGN, Y), {"loo", "waic"}),
    "refittable": (
        lambda: bcv.Bayes(
            conjugate_draws(DESIGN, Y), refit=lambda w, seed: conjugate_draws(DESIGN, Y, w, seed)
        ),
        set(SCHEMES),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_conformance(kind, tmp_path):
    make, supported = KINDS[kind]

    def run(**options):
        models = {"m": make(), "yardstick": bcv.BayesianLinear()}
        return bcv.compare(models, X, DATA.y, cv=SCHEMES, metrics="crps", sampler=QUICK, **options)

    result = run(cache=tmp_path)
    table = result.table
    assert set(table.loc["m"].index) == supported
    assert {f.cv for f in result.findings if f.code == "not_computed"} == set(SCHEMES) - supported
    assert list(result.pointwise.obs.values) == list(DATA.index)
    for cv in supported:
        row, yardstick = table.loc["m", cv], table.loc["yardstick", cv]
        assert row.elpd == pytest.approx(point(result, cv=cv).elpd.sum())
        # The models differ in priors and in how they find the noise, which is worth a few ELPD.
        assert row.elpd == pytest.approx(yardstick.elpd, abs=4)
        if cv != "waic":
            assert (row.mse, row.crps) == pytest.approx((yardstick.mse, yardstick.crps), rel=0.15)
    assert result.calibration("loo").coverage_90["m"] >= 0.75
    assert result.weights("loo").sum() == pytest.approx(1)
    assert hasattr(result.fits["m"], "predict") or "posterior" in result.fits["m"].children

    n_entries = len(list(tmp_path.iterdir()))
    for again in (run(cache=tmp_path), run(n_jobs=1)):
        pd.testing.assert_frame_equal(again.table, table, check_exact=True)
    assert len(list(tmp_path.iterdir())) == n_entries
