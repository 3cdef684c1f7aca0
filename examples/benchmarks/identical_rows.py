"""A conversion rate for each arm on 64,000 raw rows, against PyMC and arviz.loo."""

import numpy as np
import pandas as pd
from harness import data_set, measure, report, timed

# 1,000 draws in all, since the peer holds a matrix of draws by rows.
SAMPLER = {"draws": 250, "tune": 500, "chains": 4}


def simulate():
    rng = np.random.default_rng(0)
    arm = rng.integers(0, 3, 64_000)
    visit = rng.random(64_000) < np.array([0.11, 0.15, 0.18])[arm]
    return pd.DataFrame({"segment": np.array(list("abc"))[arm], "visit": visit * 1})


def build(data):
    import pymc as pm

    with pm.Model() as model:
        logits = pm.Normal("logit", 0, 2.5, shape=3)
        pm.Bernoulli("visit", logit_p=logits[pd.factorize(data.segment)[0]], observed=data.visit)
    return model


def ours(data, through_bambi):
    import bayescv as bcv

    if through_bambi:
        import bambi as bmb

        model = bmb.Model("visit ~ segment", data, family="bernoulli")
    else:
        model = build(data)
    with timed():
        return bcv.compare({"m": model}, cv=bcv.LOO(), sampler=SAMPLER).table.elpd.item()


def peer(data):
    import arviz as az
    import pymc as pm

    model = build(data)
    with timed():
        idata = pm.sample(**SAMPLER, model=model, random_seed=0, quiet=True)
        return az.loo(pm.compute_log_likelihood(idata, model=model, progressbar=False)).elpd


if __name__ == "__main__":
    hillstrom = data_set("hillstrom", simulate)
    theirs = measure(peer, hillstrom)
    for name in ("PyMC", "Bambi"):
        run = measure(ours, hillstrom, name == "Bambi")
        np.testing.assert_allclose(run.answer, theirs.answer, atol=1)
        report(f"Visits by arm, {name}", run, theirs)
