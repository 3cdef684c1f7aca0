"""Published and independently computed results on real data, with real sampling."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayescv as bcv
from tests.support import FILES, QUICK, codes, point, shared

HALF = {"chains": 2}


def roaches(per_row=False):
    data = shared("roaches")
    X = np.column_stack([np.sqrt(data.roach1), data.treatment, data.senior])
    with pm.Model() as model:
        scales = (1, 1) if per_row else (5, 2.5)
        eta = pm.Normal("a", 0, scales[0]) + X @ pm.Normal("b", 0, scales[1], shape=3)
        if per_row:
            eta = pm.Normal("eta", eta, pm.HalfNormal("tau"))
        pm.Poisson("y", data.exposure2.to_numpy() * pm.math.exp(eta), observed=data.y)
    return model


@pytest.mark.parametrize("seed", range(3))
def test_roaches_poisson(seed):
    exact = pd.read_csv(FILES / "roaches_exact_loo.csv")
    result = bcv.compare({"m": roaches()}, cv=bcv.LOO(), seed=seed)
    row, worst = result.table.iloc[0], np.abs(point(result).elpd.values - exact.elpd).max()
    assert worst < 0.3
    assert row.n_fits <= 16
    assert row.elpd == pytest.approx(-5478.97, abs=3)
    assert row.mse == pytest.approx(2105.8, rel=0.01)
    assert point(result).elpd_first.sum() > -5478.97 + 8
    assert "misspecified" in codes(result)


@pytest.mark.slow
def test_roaches_with_an_intercept_for_each_row():
    row = bcv.compare({"m": roaches(per_row=True)}, cv=bcv.LOO()).table.iloc[0]
    assert row.elpd == pytest.approx(-878.5, abs=1)
    assert row.n_fits <= 4


@pytest.mark.slow
def test_wells():
    data, models = shared("wells"), {}
    for label, arsenic in (("plain", data.arsenic), ("log", np.log(data.arsenic))):
        X = np.column_stack([np.ones(len(data)), data.dist / 100, arsenic])
        with pm.Model() as models[label]:
            pm.Bernoulli("y", logit_p=X @ pm.Normal("b", shape=3), observed=data.switch)
    result = bcv.compare(models, cv=bcv.LOO())
    plain, log = (result.table.loc[label, "loo"] for label in models)
    found = (plain.elpd, log.elpd, plain.elpd_diff, plain.elpd_diff_se)
    assert found == pytest.approx((-1968.5, -1952.3, -16.3, 4.4), abs=0.5)
    assert result.verdict.winner == "log"


@pytest.mark.slow
@pytest.mark.parametrize("centred", [False, True])
def test_eight_schools(centred):
    data = shared("eight_schools")
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Normal("t", mu, tau, shape=8) if centred else mu + tau * pm.Normal("z", shape=8)
        pm.Normal("y", theta, data.sigma.to_numpy(), observed=data.y)
    elpd = bcv.compare({"m": model}, cv=bcv.LOO()).table.elpd.item()
    assert elpd == pytest.approx(-30.85, abs=0.3)


@pytest.mark.slow
def test_mesquite():
    data = shared("mesquite")
    terms = " + ".join(
        f"log({n})" for n in ("diam1", "diam2", "canopy_height", "total_height", "density")
    )
    model = bmb.Model(f"log(weight) ~ {terms} + group", data)
    elpd = bcv.compare({"m": model}, y=data.weight, cv=bcv.LOO()).table.elpd.item()
    assert elpd == pytest.approx(-291.5, abs=1.5)


@pytest.mark.slow
def test_lake_huron():
    level = shared("lake_huron").level.to_numpy()
    lags = np.column_stack([level[4 - lag : -lag] for lag in range(1, 5)])
    with pm.Model() as model:
        mean, rho = pm.StudentT("mean", 3, mu=579, sigma=2.5), pm.Normal("rho", 0, 0.5, shape=4)
        sigma = pm.HalfStudentT("sigma", 3, 2.5)
        pm.Normal("y", mean + (lags - mean) @ rho, sigma, observed=level[4:])
    result = bcv.compare({"m": model}, cv={"lfo": bcv.LFO(16), "loo": bcv.LOO()})
    assert result.table.elpd["m", "lfo"] == pytest.approx(-92.3, abs=1.5)
    assert "lagged_response" in codes(result)


@pytest.mark.slow
def test_milk():
    data = shared("milk").dropna()
    data = data.assign(kcal=data["kcal.per.g"], neocortex=data["neocortex.perc"] / 100)
    formulas = ("1", "neocortex", "log(mass)", "neocortex + log(mass)")
    weights = bcv.compare(
        {f: bmb.Model(f"kcal ~ {f}", data) for f in formulas}, cv=bcv.LOO()
    ).weights()
    # The published weights are of unrepaired PSIS. Ours lie 0.02 from them, and vary by 0.01.
    assert weights.tolist() == pytest.approx([0.01, 0, 0, 0.99], abs=0.06)


@pytest.mark.slow
def test_sleepstudy_fresh_and_from_stored_draws():
    model = bmb.Model("Reaction ~ Days + (Days | Subject)", shared("sleepstudy"))
    models = {
        "fresh": model,
        "stored": bcv.Bayes(model, model.fit(**QUICK, random_seed=0, quiet=True)),
    }
    table = bcv.compare(models, cv=bcv.LOO()).table
    assert np.ptp(table.elpd) < 4 * np.hypot(*table.elpd_mcse)
    assert table.mse.iloc[0] == pytest.approx(table.mse.iloc[1], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula", "group"),
    [
        ("sleepstudy", "Reaction ~ Days + (Days | Subject)", "Subject"),
        ("radon", "log_radon ~ floor + log_uranium + (1 + floor | county)", "county"),
    ],
)
def test_new_groups_agree_with_a_fit_for_each_group(name, formula, group):
    data = shared(name)
    models, codes = {"m": bmb.Model(formula, data)}, pd.factorize(data[group])[0]
    result = bcv.compare(models, groups=codes, cv=bcv.LOO(), sampler=HALF)
    assert result.table.n_fits.item() <= 4
    # The groups that move the posterior most are the hardest to get without a fit.
    hardest = point(result).pareto_k.to_series().groupby(codes).max().nlargest(4).index
    splits = [(np.flatnonzero(codes != g), np.flatnonzero(codes == g)) for g in hardest]
    rows = np.isin(codes, hardest)
    fitted = point(bcv.compare(models, cv=bcv.Folds(splits, refit="each"), sampler=HALF))
    error = np.hypot(fitted.elpd_mcse, point(result).elpd_mcse)
    assert (abs(fitted.elpd - point(result).elpd) < 4.5 * error + 0.01)[rows].all()
