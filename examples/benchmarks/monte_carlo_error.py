"""Whether the stated Monte Carlo error of a repaired ELPD is its spread over seeds."""

import warnings

import numpy as np
import pandas as pd
from harness import data_set
from refits import build, simulate

import bayescv as bcv

N_SEEDS = 24

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    model = build(data_set("roaches", simulate))
    tables = pd.concat(
        bcv.compare({"m": model}, cv=bcv.LOO(), seed=seed).table for seed in range(N_SEEDS)
    )
    spread, stated = tables.elpd.std(), tables.elpd_mcse.mean()
    print(f"ELPD {tables.elpd.mean():.1f}, spread {spread:.2f}, stated error {stated:.2f}")
    # A standard deviation from n runs has a relative error of 1 / sqrt(2 n).
    np.testing.assert_allclose(spread, stated, rtol=3 / np.sqrt(2 * N_SEEDS))
