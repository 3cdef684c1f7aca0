"""The default call on a logistic regression with many distinct rows, against LOO alone by hand."""

import numpy as np
from harness import measure, report, timed
from scipy import special

N_FEATURES = 10


def build(n_rows):
    import pymc as pm

    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_FEATURES))
    y = rng.random(n_rows) < special.expit(X @ np.linspace(-0.5, 0.5, N_FEATURES) - 1)
    with pm.Model() as model:
        logits = pm.Normal("a", 0, 2.5) + X @ pm.Normal("b", shape=N_FEATURES)
        pm.Bernoulli("y", logit_p=logits, observed=y)
    return model


def ours(n_rows):
    import bayescv as bcv

    model = build(n_rows)
    with timed():
        return bcv.compare({"m": model}).table.elpd["m", "loo"]


def peer(n_rows):
    import arviz as az
    import pymc as pm

    model = build(n_rows)
    with timed():
        idata = pm.sample(1000, tune=500, chains=4, model=model, random_seed=0, quiet=True)
        return az.loo(pm.compute_log_likelihood(idata, model=model, progressbar=False)).elpd


if __name__ == "__main__":
    # These fill the compile cache for both sides.
    measure(ours, 200), measure(peer, 200)
    small, theirs = measure(ours, 40_000), measure(peer, 40_000)
    print(f"ELPD: bayescv {small.answer:.2f}, peer {theirs.answer:.2f}")
    np.testing.assert_allclose(small.answer, theirs.answer, atol=1)
    report("40,000 rows", small, theirs)
    large = measure(ours, 1_000_000)
    print(
        f"25 times the rows: {large.seconds:.0f} s, or {large.seconds / small.seconds:.1f} times "
        f"the time, and {large.gibibytes:.2f} GiB"
    )
    assert large.gibibytes < 2
