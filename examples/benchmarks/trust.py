"""The optimism against the truth and nested CV, and how often the cautions are raised.

Name the studies to run, from `optimism`, `false` and `true`. By default all are run.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import bayescv as bcv

CAUTIONS = ("miscalibrated", "no_skill", "grid_edge", "monte_carlo_error")
N_RUNS = 3 if "--small" in sys.argv else 200


class OneColumn(RegressorMixin, BaseEstimator):
    """A straight line in one column."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        """Fit by least squares."""
        x = X[:, self.column] - X[:, self.column].mean()
        self.slope_ = x @ y / (x @ x)
        self.intercept_ = y.mean() - self.slope_ * X[:, self.column].mean()
        return self

    def predict(self, X):
        """Follow the line."""
        return self.intercept_ + self.slope_ * X[:, self.column]


def pick_a_column(seed, slopes, n=100):
    """Give the best score, its correction, nested CV's score, and the pick's true score."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(slopes)))
    y = X @ slopes + rng.normal(size=n)
    lines = {str(column): OneColumn(column) for column in range(len(slopes))}
    result = bcv.compare(lines, X, y, cv=5, seed=seed, n_jobs=1)
    found = result.optimism()
    fit = lines[found.name].fit(X, y)
    true = 1 + slopes @ slopes + fit.slope_ * (fit.slope_ - 2 * slopes[fit.column])
    nested = bcv.compare({"pick": bcv.Select(lines, cv=5)}, X, y, cv=5, seed=seed, n_jobs=1)
    scores = {"nested": nested.table.mse.item(), "true": true + fit.intercept_**2}
    return pd.Series({**found, **scores}) / y.var(ddof=1)


def pick_by_auc(seed, n=200):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, 30)), rng.integers(2, size=n)
    lines = {str(column): OneColumn(column) for column in range(30)}
    found = bcv.compare(lines, X, y, cv=5, seed=seed, n_jobs=1, rank_by="roc_auc").optimism()
    return pd.Series({**found, "true": 0.5})


def optimism():
    cases = {
        "100 useless, MSE over variance": lambda seed: pick_a_column(seed, np.zeros(100)),
        "20 of graded use": lambda seed: pick_a_column(seed, np.linspace(0.4, 0, 20)),
        "1 far ahead of 19": lambda seed: pick_a_column(seed, np.r_[2.0, np.zeros(19)]),
        "30 useless, AUC": pick_by_auc,
    }
    for name, case in cases.items():
        runs = pd.DataFrame([case(seed) for seed in range(N_RUNS // 2)])
        print(name, runs.agg(["mean", "sem"]).round(4), sep="\n", flush=True)


def polynomial(degree):
    return make_pipeline(PolynomialFeatures(degree), bcv.BayesianLinear(alpha=0.1))


def linear(rng, n, signal=1.0, noise=None, **options):
    X = rng.normal(size=(n, 3))
    y = signal * X @ [1, 0.6, 0.3] + (rng.normal(size=n) if noise is None else noise)
    return {"m": bcv.BayesianLinear()}, X, y, {"cv": bcv.LOO()} | options


def grouped(rng):
    groups = np.arange(300) // 10
    noise = rng.normal(size=30)[groups] + rng.normal(size=300)
    return linear(rng, 300, 1.0, noise, cv=5, groups=groups)


def degrees(rng, highest=6):
    X = rng.uniform(-2, 2, (80, 1))
    y = X[:, 0] ** 3 - 2 * X[:, 0] + rng.normal(size=80)
    y += X[:, 0] ** 2
    return bcv.family(polynomial, {"degree": range(1, highest + 1)}), X, y, {"cv": bcv.LOO()}


def penalties(rng, alphas=(1000, 100, 10, 1, 0.1)):
    _, X, y, _ = linear(rng, 100)
    return bcv.family(Ridge(), {"alpha": alphas}), X, y, {"cv": 5}


def classes(rng, n, model=None, n_classes=2, shift=0.0, copies=1, **options):
    X = rng.normal(size=(n, 3))
    utility = X[:, :n_classes] + rng.gumbel(size=(n, n_classes))
    utility[:, 0] += shift
    models = {"m": model or LogisticRegression()}
    return models, np.tile(X, copies), utility.argmax(axis=1), {"cv": 5} | options


def counts(rng):
    X = rng.normal(size=(200, 2))
    return {"m": PoissonRegressor(alpha=0)}, X, rng.poisson(np.exp(X @ [0.5, 0.3])), {"cv": 5}


def twins(rng, n=200, n_draws=4000):
    """Two sets of exact draws of one regression, whose gap is Monte Carlo error alone."""
    _, X, y, options = linear(rng, n)
    covariance, models = np.linalg.inv(X.T @ X), {}
    for name in "ab":
        beta = rng.multivariate_normal(covariance @ X.T @ y, covariance, (4, n_draws // 4))
        log_lik = -(np.log(2 * np.pi) + np.square(y - beta @ X.T)) / 2
        group = xr.Dataset({"y": (("chain", "draw", "row"), log_lik)})
        models[name] = xr.DataTree.from_dict({"log_likelihood": group})
    return models, None, None, options


def useless(rng):
    lines = {str(column): OneColumn(column) for column in range(30)}
    return lines, rng.normal(size=(100, 30)), rng.normal(size=100), {"cv": 5}


SOUND = {
    "linear, 50 rows": lambda rng: linear(rng, 50),
    "weak signal, 50 rows": lambda rng: linear(rng, 50, 0.6),
    "100 forecasts": lambda rng: linear(rng, 200, cv=bcv.LFO(100)),
    "two classes, 50 rows": lambda rng: classes(rng, 50),
    "linear, 200 rows": lambda rng: linear(rng, 200),
    "linear, 5,000 rows": lambda rng: linear(rng, 5000),
    "repeats": lambda rng: linear(rng, 100, cv=bcv.Folds(5, repeats=3)),
    "weights": lambda rng: linear(rng, 200, cv=5, sample_weight=rng.exponential(size=200)),
    "correlated groups": grouped,
    "forecasts of 3 rows": lambda rng: linear(rng, 80, cv=bcv.LFO(30, horizon=3)),
    "degrees": degrees,
    "penalties": penalties,
    "counts": counts,
    "twin posteriors": twins,
    "two classes, 100 rows": lambda rng: classes(rng, 100),
    "rare class, by AUC": lambda rng: classes(rng, 500, shift=3, rank_by="roc_auc"),
    "three classes": lambda rng: classes(rng, 300, n_classes=3),
}
FAULTY = {
    "heavy tails": lambda rng: linear(rng, 200, 3.0, rng.standard_t(3, 200)),
    "skew": lambda rng: linear(rng, 200, 1.0, rng.exponential(size=200)),
    "overconfident": lambda rng: classes(rng, 300, GaussianNB(), copies=4),
    "noise": lambda rng: linear(rng, 100, 0.0),
    "best of 30 on noise": useless,
    "penalties too high": lambda rng: penalties(rng, (10_000, 1000, 100)),
}


def shares(cases, n_runs):
    for name, case in cases.items():
        tally = Counter()
        for seed in range(n_runs):
            models, X, y, options = case(np.random.default_rng([seed, 1]))
            result = bcv.compare(models, X, y, seed=seed, n_jobs=1, **options)
            raised = {found.code for found in result.findings} & set(CAUTIONS)
            tally.update([*raised, *["any"] * bool(raised)])
        print(name, {code: f"{count / n_runs:.1%}" for code, count in tally.items()}, flush=True)


STUDIES = {
    "optimism": optimism,
    "false": lambda: shares(SOUND, N_RUNS),
    "true": lambda: shares(FAULTY, N_RUNS),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for study in [name for name in STUDIES if name in sys.argv] or STUDIES:
        STUDIES[study]()
