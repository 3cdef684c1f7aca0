"""Whether the stated Monte Carlo error of an ELPD is its spread over seeds."""

import warnings

import many_rows
import numpy as np
import pandas as pd
from harness import data_set
from refits import build, simulate
from repairs import GROUPED
from sklearn.model_selection import KFold

import bayescv as bcv

N_SEEDS = 24
BOTH = {"kfold": KFold(10, shuffle=True, random_state=0), "loo": bcv.LOO()}


def study(name, model, **options):
    runs = pd.concat(
        bcv.compare({"m": model}, seed=seed, **options).table for seed in range(N_SEEDS)
    )
    for cv, tables in runs.groupby("cv"):
        spread, stated = tables.elpd.std(), tables.elpd_mcse.mean()
        mean = tables.elpd.mean()
        print(f"{name}, {cv}: ELPD {mean:.2f}, spread {spread:.3f}, stated error {stated:.3f}")
        # A standard deviation from n runs has a relative error of 1 / sqrt(2 n).
        np.testing.assert_allclose(spread, stated, rtol=3 / np.sqrt(2 * N_SEEDS))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    study("Poisson", build(data_set("roaches", simulate)), cv=BOTH)
    study("Laplace", many_rows.build(6000), cv=BOTH)
    if (radon := data_set("radon", lambda: None)) is not None:
        import bambi as bmb

        formula, group = GROUPED["radon"]
        study("Radon", bmb.Model(formula, radon), cv=bcv.LOO(), groups=radon[group].to_numpy())
