"""One refit, and the whole way from a model to its repaired table, against doing it by hand."""

import numpy as np
import pandas as pd
from harness import data_set, empty_compile_cache, measure, report, timed
from scipy import special, stats

N_REFITS = 20


def simulate():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"roach1": rng.gamma(0.4, 100, 262), "exposure2": 1.0})
    data["treatment"], data["senior"] = rng.integers(0, 2, (2, 262))
    rate = np.exp(2.5 + 0.16 * np.sqrt(data.roach1) - 0.55 * data.treatment - 0.3 * data.senior)
    return data.assign(y=rng.poisson(rate * rng.gamma(1.5, 1 / 1.5, 262)))


def design(data):
    return np.column_stack([np.ones(len(data)), np.sqrt(data.roach1), data.treatment, data.senior])


def build(data):
    import pymc as pm

    with pm.Model() as model:
        eta = design(data) @ pm.Normal("b", 0, [5, 2.5, 2.5, 2.5])
        pm.Poisson("y", pm.math.exp(eta + np.log(data.exposure2.to_numpy())), observed=data.y)
    return model


def sample(model):
    import pymc as pm

    return pm.sample(1000, tune=500, chains=4, model=model, random_seed=0, quiet=True)


def refit_by_hand(data, row):
    draws = sample(build(data.drop(index=row)))["posterior"]["b"].values.reshape(-1, 4)
    rate = data.exposure2[row] * np.exp(draws @ design(data)[row])
    return special.logsumexp(stats.poisson.logpmf(data.y[row], rate)) - np.log(
        len(rate)
    ), rate.mean()


def our_refit(data):
    import bayescv as bcv

    model = build(data)
    splits = [(data.index.drop(row), [row]) for row in range(N_REFITS)]
    bcv.compare({"m": model}, cv=bcv.Folds(splits[:1], refit=False), sampler={"method": "nuts"})
    # Reading the model and building the result are counted too, spread over the refits.
    with timed(per=N_REFITS):
        result = bcv.compare(
            {"m": model}, cv=bcv.Folds(splits, refit=False), sampler={"method": "nuts"}
        )
    return result.pointwise.prediction[0, 0, 0].item()


def peer_refit(data):
    for _ in range(3):
        with timed():
            mean = refit_by_hand(data, 0)[1]
    return mean


def our_table(data):
    import bayescv as bcv

    model = build(data)
    with timed():
        return bcv.compare({"m": model}, cv=bcv.LOO()).table.elpd.item()


def peer_table(data):
    import arviz as az
    import pymc as pm

    model = build(data)
    with timed():
        idata = pm.compute_log_likelihood(sample(model), model=model, progressbar=False)
        loo = az.loo(idata, pointwise=True)
        elpd = loo.elpd_i.values.copy()
        for row in np.flatnonzero(loo.pareto_k > loo.good_k):
            elpd[row] = refit_by_hand(data, row)[0]
    return elpd.sum()


if __name__ == "__main__":
    roaches = data_set("roaches", simulate)
    tables = []
    for side in (our_table, peer_table):
        with empty_compile_cache():
            tables.append([measure(side, roaches), measure(side, roaches)])
    for name, ours, peer in zip(("first ever run", "later run"), *tables, strict=True):
        # The peer's plain mean over a refit's draws is itself off by about 20 on roaches.
        np.testing.assert_allclose(ours.answer, peer.answer, rtol=0.01)
        report(f"Model to repaired table, {name}", ours, peer)
    print(f"ELPD: bayescv {ours.answer:.1f}, peer {peer.answer:.1f}")
    runs = measure(our_refit, roaches), measure(peer_refit, roaches)
    np.testing.assert_allclose(runs[0].answer, runs[1].answer, rtol=0.005)
    report("One refit by NUTS", *runs)
