"""Whether integrating out takes time in proportion to the groups. Only the scoring is timed."""

import time
import warnings

import numpy as np
import pymc as pm
from harness import IS_SMALL

import bayescv as bcv

SIZES = (20, 40) if IS_SMALL else (100, 400, 1600)


def time_scoring(n_groups):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(n_groups), 2)
    y = rng.normal(rng.normal(0, 2, n_groups)[groups])
    with pm.Model() as model:
        means = pm.Normal("means", pm.Normal("level"), pm.HalfNormal("spread", 2), shape=n_groups)
        pm.Normal("y", means[groups], 1, observed=y)
    fitted = bcv.Bayes(model, bcv.compare({"m": model}, cv=bcv.WAIC()).fits["m"])
    start = time.process_time()
    result = bcv.compare({"m": fitted}, groups=groups, cv=bcv.LOO(), max_fits=0, n_jobs=1)
    seconds = time.process_time() - start
    assert (result.pointwise.source == "integrated").mean() > 0.9
    return seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for size in SIZES:
        print(f"{size} groups: {1000 * time_scoring(size) / size:.1f} ms of CPU for each")
