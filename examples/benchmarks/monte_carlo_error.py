"""Whether the stated Monte Carlo error of a repaired ELPD is its spread over seeds."""

import warnings

import numpy as np
import pandas as pd
from harness import data_set
from refits import build, simulate
from repairs import GROUPED

import bayescv as bcv

N_SEEDS = 24


def study(model, **options):
    tables = pd.concat(
        bcv.compare({"m": model}, cv=bcv.LOO(), seed=seed, **options).table
        for seed in range(N_SEEDS)
    )
    spread, stated = tables.elpd.std(), tables.elpd_mcse.mean()
    print(f"ELPD {tables.elpd.mean():.1f}, spread {spread:.2f}, stated error {stated:.2f}")
    # A standard deviation from n runs has a relative error of 1 / sqrt(2 n).
    np.testing.assert_allclose(spread, stated, rtol=3 / np.sqrt(2 * N_SEEDS))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    study(build(data_set("roaches", simulate)))
    if (radon := data_set("radon", lambda: None)) is not None:
        import bambi as bmb

        formula, group = GROUPED["radon"]
        study(bmb.Model(formula, radon), groups=radon[group].to_numpy())
