"""How often the stated intervals cover a known difference, and how often the verdict is wrong.

The truth is the difference between the two models as fitted to the data set, on new rows.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

import bayescv as bcv

N_NEW = 50_000
SIZES = (30, 100, 1000)
# Each model's columns, the second column's slope for n rows, and the noise's degrees of freedom.
SCENARIOS = {
    "1 useless predictor": ([0], [0, 1], lambda n: 0, None),
    "9 useless predictors": ([0], list(range(10)), lambda n: 0, None),
    "weak predictor": ([0], [0, 1], lambda n: 1.5 / np.sqrt(n), None),
    "strong predictor": ([0], [0, 1], lambda n: 0.5, None),
    "equal rivals": ([0], [1], lambda n: 0.5, None),
    "equal rivals, heavy tails": ([0], [1], lambda n: 0.5, 4),
}
# How often the verdict must name the right winner.
POWER = {("strong predictor", 100): 0.25, ("strong predictor", 1000): 0.99}


def simulate(n, slope, df, rng):
    X = rng.normal(size=(n, 10))
    noise = rng.normal(size=n) if df is None else rng.standard_t(df, n)
    return X, 0.5 * X[:, 0] + slope * X[:, 1] + noise


def on_new_rows(fitted, X, y, n):
    mean, std = fitted.predict(X, return_std=True)
    scale = std * np.sqrt((n - 3) / (n - 1))
    return {
        "elpd": n * stats.t.logpdf(y, n - 1, mean, scale).mean(),
        "mse": np.mean((y - mean) ** 2),
    }


def trial(scenario, n, seed):
    *columns, slope, df = SCENARIOS[scenario]
    rng = np.random.default_rng([seed, n])
    models = {
        label: make_pipeline(
            ColumnTransformer([("used", "passthrough", used)]), bcv.BayesianLinear()
        )
        for label, used in zip("ab", columns, strict=True)
    }
    with warnings.catch_warnings(action="ignore"):
        result = bcv.compare(models, *simulate(n, slope(n), df, rng), seed=seed, n_jobs=1)
    new = simulate(N_NEW, slope(n), df, rng)
    a, b = (on_new_rows(result.fits[label], *new, n) for label in "ab")
    verdict, better = result.verdict, "b" if b["elpd"] > a["elpd"] else "a"
    row = {"scenario": scenario, "n": n, "right winner": verdict.winner == better}
    row["wrong winner"] = verdict.winner not in (None, better)
    for metric in ("elpd", "mse"):
        truth = b[metric] - a[metric]
        for cv in ("loo", "kfold"):
            gap = result.differences(cv, metric, reference="a").loc["b"]
            row[f"{metric} {cv}"] = gap.low <= truth <= gap.high
            if cv == "loo":
                row[f"{metric} plain"] = abs(gap["diff"] - truth) <= 1.96 * gap.se
    return row


def study(cells, n_trials, n_jobs=-1):
    cases = [(name, n, seed) for name, n in cells for seed in range(n_trials)]
    rows = Parallel(n_jobs)(delayed(trial)(*case) for case in cases)
    return pd.DataFrame(rows).groupby(["scenario", "n"], sort=False).mean()


def check(shares, n_trials):
    """Hold each share to its bound, within the 99.9% range of so many trials."""

    def likely(share, quantile):
        return stats.binom.ppf(quantile, n_trials, share) / n_trials

    assert shares.filter(regex="loo|kfold").min(axis=None) >= likely(0.94, 0.001)
    assert shares["wrong winner"].max() <= likely(0.01, 0.999)
    for cell in shares.index.intersection(list(POWER)):
        assert shares["right winner"][cell] >= likely(POWER[cell], 0.001)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    n_trials = parser.parse_args().trials
    shares = study(itertools.product(SCENARIOS, SIZES), n_trials)
    print((100 * shares).round(1).to_string())
    check(shares, n_trials)
