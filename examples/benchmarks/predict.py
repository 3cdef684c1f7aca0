"""Means and 90% intervals for 100,000 new rows, against each model's own library."""

import numpy as np
import pandas as pd
from harness import measure, report, timed

N_NEW = 100_000
# The peers hold all draws by all rows, several times over.
SAMPLER = {"draws": 500, "tune": 500, "chains": 4}


def rows(n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.integers(0, 8, n)})
    return data.assign(y=data.x + data.g / 4 + rng.normal(size=n))


def compared(library, n_new=N_NEW):
    """Give a model, its result, and the new rows as the model takes them."""
    import bayescv as bcv

    data, new = rows(500, 0), rows(n_new, 1)[["x", "g"]]
    if library == "scikit-learn":
        from sklearn.linear_model import BayesianRidge

        result = bcv.compare({"m": BayesianRidge()}, data[["x", "g"]], data.y, cv=2)
        return result.fits["m"], result, new
    if library == "Bambi":
        import bambi as bmb

        model = bmb.Model("y ~ x + (1 | g)", data)
    else:
        import pymc as pm

        with pm.Model() as model:
            levels = pm.Normal("level", pm.Normal("centre"), pm.HalfNormal("spread"), shape=8)
            mean = levels[pm.Data("g", data.g)] + pm.Normal("b") * pm.Data("x", data.x)
            pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=data.y, shape=mean.shape)
    return model, bcv.compare({"m": model}, cv=bcv.WAIC(), sampler=SAMPLER), new


def ours(library, n_new=N_NEW):
    _, result, new = compared(library, n_new)
    for _ in range(3 if library == "scikit-learn" else 1):
        with timed():
            table = result.predict(new)
    return table.mean().to_numpy()


def peer(library):
    model, result, new = compared(library)
    if library == "scikit-learn":
        for _ in range(3):
            with timed():
                mean, std = model.predict(new, return_std=True)
                ends = {"low": mean - 1.644854 * std, "high": mean + 1.644854 * std}
                table = pd.DataFrame({"mean": mean, **ends}, new.index)
        return table.mean().to_numpy()
    import pymc as pm

    draws = result.fits["m"]
    with timed():
        if library == "Bambi":
            found = model.predict(draws, kind="response", data=new, inplace=False)
        else:
            pm.set_data(new.to_dict("series"), model=model)
            found = pm.sample_posterior_predictive(draws, model, progressbar=False)
        replicates = found["posterior_predictive"]["y"].values.reshape(-1, N_NEW)
        table = np.vstack([replicates.mean(axis=0), np.quantile(replicates, [0.05, 0.95], axis=0)])
    return table.mean(axis=1)


if __name__ == "__main__":
    for library in ("scikit-learn", "PyMC", "Bambi"):
        runs = measure(ours, library), measure(peer, library)
        np.testing.assert_allclose(runs[0].answer, runs[1].answer, atol=0.01)
        report(library, *runs)
    print(f"Bambi on a tenth of the rows: {measure(ours, 'Bambi', N_NEW // 10).gibibytes:.2f} GiB")
