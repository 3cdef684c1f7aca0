"""How often the verdict is right and wrong, and how often its intervals cover a known difference.

The truth is the score of each model, as fitted to the data set, on new rows. The plain rule names
a winner whose every lead is over 1.96 standard errors and worth over 4 ELPD.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescv as bcv

N_NEW, GROUP_SIZE, MAX_WRONG = 20_000, 5, 0.04


def normal(mean, rng):
    return mean + rng.normal(size=len(mean))


def heavy_tailed(mean, rng):
    return mean + rng.standard_t(4, len(mean))


def with_outliers(mean, rng):
    return normal(mean, rng) + 12 * (np.arange(len(mean)) % 100 == 0)


def binary(mean, rng):
    return (rng.random(len(mean)) < special.expit(2 * mean)).astype(int)


def rare(mean, rng):
    risk = 2 * mean + rng.logistic(size=len(mean))
    return (risk > np.quantile(risk, 0.96)).astype(int)


def counts(mean, rng):
    return rng.poisson(np.exp(mean))


def balanced():
    return LogisticRegression(class_weight="balanced")


def forest():
    return RandomForestRegressor(10, min_samples_leaf=5)


@dataclass(frozen=True)
class Scenario:
    """The first column's slope is 0.5. `slope` gives the second's for n rows."""

    columns: tuple
    slope: Callable
    response: Callable = normal
    estimator: Callable = bcv.BayesianLinear
    cv: int | None = None
    is_grouped: bool = False
    rank_by: str | None = None

    def simulate(self, n, n_rows, rng):
        """Draw rows from the population of a data set of size n."""
        X = rng.normal(size=(n_rows, 1 + max(map(max, self.columns))))
        shared = 0.0
        if self.is_grouped:
            X += rng.normal(size=(n_rows // GROUP_SIZE, X.shape[1])).repeat(GROUP_SIZE, axis=0)
            shared = rng.normal(size=n_rows // GROUP_SIZE).repeat(GROUP_SIZE)
        return X, self.response(0.5 * X[:, 0] + self.slope(n) * X[:, 1] + shared, rng)


NESTED, RIVALS = ([0], [0, 1]), ([0], [1])
# The rule was chosen on these, each at three sizes.
TUNED = {
    "1 useless predictor": Scenario(NESTED, lambda n: 0),
    "9 useless predictors": Scenario(([0], list(range(10))), lambda n: 0),
    "weak predictor": Scenario(NESTED, lambda n: 1.5 / np.sqrt(n)),
    "predictor with z = 4": Scenario(NESTED, lambda n: 4 / np.sqrt(n)),
    "strong predictor": Scenario(NESTED, lambda n: 0.5),
    "equal rivals": Scenario(RIVALS, lambda n: 0.5),
    "equal rivals, heavy tails": Scenario(RIVALS, lambda n: 0.5, heavy_tailed),
}
SETTINGS = {
    "logistic": {"response": binary, "estimator": LogisticRegression, "cv": 10},
    "Poisson": {"response": counts, "estimator": lambda: PoissonRegressor(alpha=0.01), "cv": 10},
    "20 groups": {"is_grouped": True, "cv": 10},
    "forests": {"estimator": forest, "cv": 5},
    "one gross outlier": {"response": with_outliers},
    "5 folds": {"cv": 5},
}
UNTUNED = {
    f"{setting}, {kind}": Scenario(columns, lambda n: 0.5, **options)
    for setting, options in SETTINGS.items()
    for kind, columns in (("strong predictor", NESTED), ("equal rivals", RIVALS))
} | {
    f"20 candidates, {kind}": Scenario(tuple([column] for column in range(20)), slope, cv=10)
    for kind, slope in (("one is good", lambda n: 0), ("two are equal", lambda n: 0.5))
}
# 12 of 300 rows are positive. The rule for such metrics was chosen on similar data.
OF_A_RARE_CLASS = {
    f"rare class by {metric}, {kind}": Scenario(columns, slope, rare, estimator, 5, rank_by=metric)
    for metric, estimator in (("roc_auc", LogisticRegression), ("f1", balanced))
    for kind, columns, slope in (
        ("one useless rival", RIVALS, lambda n: 0),
        ("equal rivals", RIVALS, lambda n: 0.5),
        ("two useless rivals", ([1], [2]), lambda n: 0),
    )
}
SCENARIOS = TUNED | UNTUNED | OF_A_RARE_CLASS
CELLS = [(name, n) for name in TUNED for n in (30, 100, 1000)] + [(name, 100) for name in UNTUNED]
CELLS += [(name, 300) for name in OF_A_RARE_CLASS]


def on_new_rows(fitted, X, y, n, rank_by):
    """Give the ELPD for n rows, if there is one, and the MSE; or else the score that decides."""
    if rank_by is not None:
        return {rank_by: get_scorer(rank_by)(fitted, X, y)}
    if isinstance(fitted[-1], LogisticRegression):
        mean = fitted.predict_proba(X)[:, 1]
        log_density = stats.bernoulli.logpmf(y, mean)
    elif isinstance(fitted[-1], bcv.BayesianLinear):
        mean, std = fitted.predict(X, return_std=True)
        log_density = stats.t.logpdf(y, n - 1, mean, std * np.sqrt((n - 3) / (n - 1)))
    else:
        mean = fitted.predict(X)
        is_poisson = isinstance(fitted[-1], PoissonRegressor)
        log_density = stats.poisson.logpmf(y, mean) if is_poisson else np.nan
    return {"elpd": n * np.mean(log_density), "mse": np.mean((y - mean) ** 2)}


def best_of(table, metric):
    return table[metric].idxmin() if metric == "mse" else table[metric].idxmax()


def plain_winner(table, metric, n):
    scores = table[metric]
    best = best_of(table, metric)
    worth = (
        n / 2 * np.log(scores / scores[best]) if metric == "mse" else table.elpd[best] - table.elpd
    )
    is_behind = (table[f"{metric}_diff"].abs() > 1.96 * table[f"{metric}_diff_se"]) & (worth > 4)
    return best if is_behind.drop(best).all() else None


def picker(columns, for_loo):
    """Pick columns. A column transformer keeps the closed form, and a function is quicker."""
    if for_loo:
        return make_column_transformer(("passthrough", columns))
    return FunctionTransformer(np.take, kw_args={"indices": columns, "axis": 1})


def trial(name, n, seed):
    scenario, rng = SCENARIOS[name], np.random.default_rng([seed, n])
    models = {
        str(number): make_pipeline(picker(used, scenario.cv is None), scenario.estimator())
        for number, used in enumerate(scenario.columns)
    }
    X, y = scenario.simulate(n, n, rng)
    groups = np.arange(n) // GROUP_SIZE if scenario.is_grouped else None
    options = {"cv": scenario.cv, "groups": groups, "rank_by": scenario.rank_by}
    with warnings.catch_warnings(action="ignore"):
        result = bcv.compare(models, X, y, **options, seed=seed, n_jobs=1)
    new, verdict = scenario.simulate(n, N_NEW, rng), result.verdict
    # The third column of 20 stands for all those that are useless.
    judged = {"0", "1", "2", verdict.winner} & set(models)
    truth = pd.DataFrame(
        {label: on_new_rows(result.fits[label], *new, n, scenario.rank_by) for label in judged}
    ).T
    best = best_of(truth, verdict.metric)
    plain = plain_winner(result.table.xs(verdict.cv, level="cv"), verdict.metric, n)
    row = {"scenario": name, "n": n}
    for rule, winner in (("verdict", verdict.winner), ("plain", plain)):
        row |= {f"{rule} right": winner == best, f"{rule} wrong": winner not in (None, best)}
    for metric in truth.dropna(axis=1):
        gaps = [
            result.differences(cv, metric, reference="0").loc["1"]
            for cv in ("loo", "kfold")
            if ("0", cv) in result.table.index
        ]
        size = truth[metric]["1"] - truth[metric]["0"]
        row[f"{metric} two SE"] = abs(gaps[0]["diff"] - size) <= 1.96 * gaps[0].se
        for scheme, gap in zip(("kfold", "loo"), reversed(gaps), strict=False):
            row[f"{metric} {scheme}"] = gap.low <= size <= gap.high
    return row


def study(cells, n_trials, n_jobs=-1):
    cases = [(name, n, seed) for name, n in cells for seed in range(n_trials)]
    rows = Parallel(n_jobs)(delayed(trial)(*case) for case in cases)
    return (
        pd.DataFrame(rows)
        .set_index(["scenario", "n"])
        .astype(float)
        .groupby(level=[0, 1], sort=False)
        .mean()
    )


def check(shares, n_trials):
    """Hold each share to its bound, within the 99.9% range of so many trials."""

    def likely(share, quantile):
        return stats.binom.ppf(quantile, n_trials, share) / n_trials

    assert shares.filter(regex="loo|kfold").min(axis=None) >= likely(0.94, 0.001)
    assert shares["verdict wrong"].max() <= likely(MAX_WRONG, 0.999)
    # Both rules see the same data, so only a few data sets may tell them apart.
    assert (shares["plain right"] - shares["verdict right"]).max() <= likely(0.01, 0.999)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    n_trials = parser.parse_args().trials
    shares = study(CELLS, n_trials)
    print((100 * shares).round(1).to_string())
    check(shares, n_trials)
