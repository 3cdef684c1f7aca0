"""What repairs cost, and how far they are from answers that need no sampler, on five seeds."""

import time
import warnings
from unittest import mock

import numpy as np
import nutpie
import pymc as pm
from harness import data_set
from refits import build, design, simulate
from scipy import optimize, special, stats
from sklearn.model_selection import KFold

import bayescv as bcv

SEEDS = range(5)
# A longer run counts as several fits.
ITERATIONS_IN_A_FIT = 4 * 1500
GROUPED = {
    "sleepstudy": ("Reaction ~ Days + (Days | Subject)", "Subject"),
    "radon": ("log_radon ~ floor + log_uranium + (1 + floor | county)", "county"),
}


def each_of(groups):
    return [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in np.unique(groups)]


def exact_normal(covariance, y, splits):
    """Condition a zero-mean normal vector on each training set."""
    elpd, mean = np.full((2, len(y)), np.nan)
    for train, test in splits:
        gain = np.linalg.solve(covariance[np.ix_(train, train)], covariance[np.ix_(train, test)]).T
        variance = np.diag(covariance[np.ix_(test, test)] - gain @ covariance[np.ix_(train, test)])
        mean[test] = gain @ y[train]
        elpd[test] = stats.norm.logpdf(y[test], mean[test], np.sqrt(variance))
    return elpd, mean


def exact_poisson(data, splits):
    """Take each density as a ratio of two evidences, each by importance sampling at its mode."""
    X, y, offset = design(data), data.y.to_numpy(), np.log(data.exposure2.to_numpy())
    precision = np.array([5, 2.5, 2.5, 2.5]) ** -2.0
    z = np.random.default_rng(0).normal(size=(2000, 4))

    def evidence(rows):
        def log_density(b):
            eta = b @ X[rows].T + offset[rows]
            return eta @ y[rows] - np.exp(eta).sum(axis=-1) - b**2 @ precision / 2

        mode = optimize.minimize(lambda b: -log_density(b), [3, 0, 0, 0]).x
        curvature = X[rows].T * np.exp(X[rows] @ mode + offset[rows]) @ X[rows] + np.diag(precision)
        root = np.linalg.cholesky(np.linalg.inv(curvature))
        draws = mode + z @ root.T
        log_weights = log_density(draws) + (z**2).sum(axis=1) / 2 + np.log(np.diag(root)).sum()
        return special.logsumexp(log_weights), draws, special.softmax(log_weights)

    elpd, mean = np.empty((2, len(y)))
    for train, test in splits:
        without, draws, weights = evidence(train)
        mean[test] = weights @ np.exp(draws @ X[test].T + offset[test])
        elpd[test] = [evidence(np.r_[train, row])[0] - without for row in test]
    return elpd - special.gammaln(y + 1), mean


def linear_case(X, noise):
    """Give a regression on standard normal coefficients, data from it, and the exact answer."""
    covariance = X @ X.T + noise**2 * np.eye(len(X))
    y = np.random.default_rng(1).multivariate_normal(np.zeros(len(X)), covariance)
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("b", shape=X.shape[1]), noise, observed=y)
    return model, {}, y, exact_normal(covariance, y, each_of(np.arange(len(y))))


def latent_gp(splits, **options):
    x = np.sort(np.random.default_rng(0).uniform(0, 30, 60))[:, None]
    kernel = pm.gp.cov.ExpQuad(1, 0.7)
    covariance = kernel(x).eval() + 0.3**2 * np.eye(60)
    y = np.random.default_rng(1).multivariate_normal(np.zeros(60), covariance)
    with pm.Model() as model:
        pm.Normal("y", pm.gp.Latent(cov_func=kernel).prior("f", X=x), 0.3, observed=y)
    return model, options, y, exact_normal(covariance, y, splits)


def varying_slopes():
    groups, x = np.repeat(np.arange(18), 10), np.tile(np.linspace(-1, 1, 10), 18)
    covariance = (9 + 4 * (groups[:, None] == groups)) * (1 + np.outer(x, x)) + np.eye(180)
    y = np.random.default_rng(1).multivariate_normal(np.zeros(180), covariance)
    with pm.Model() as model:
        lines = pm.Normal("own", pm.Normal("shared", 0, 3, shape=2), 2, shape=(18, 2))
        pm.Normal("y", lines[groups, 0] + lines[groups, 1] * x, 1, observed=y)
    return model, {"groups": groups}, y, exact_normal(covariance, y, each_of(groups))


def intercept_for_each_row(data, centred):
    with pm.Model() as model:
        eta, tau = design(data) @ pm.Normal("b", shape=4), pm.HalfNormal("tau")
        eta = pm.Normal("e", eta, tau) if centred else eta + tau * pm.Normal("z", shape=len(data))
        pm.Poisson("y", data.exposure2.to_numpy() * pm.math.exp(eta), observed=data.y)
    return model, {}, data.y.to_numpy(), None


def new_groups(name, formula, group):
    """Give a Bambi model of a public data set, with a fit for each group as the answer."""
    data = data_set(name, lambda: None)
    if data is None:
        return None
    import bambi as bmb

    model, groups = bmb.Model(formula, data), data[group].to_numpy()
    each = bcv.compare({"m": model}, cv=bcv.Folds(each_of(groups), refit=False), seed=len(SEEDS))
    values = each.pointwise.isel(model=0, cv=0)
    y = data[formula.split()[0]].to_numpy()
    return model, {"groups": groups}, y, (values.elpd.values, values.prediction.values)


def study(name, model, options, y, exact):
    """Print one line for each seed. `exact` is the answer under the last scheme."""
    print(name)
    ratios = []
    for seed in SEEDS:
        start = time.perf_counter()
        with mock.patch.object(nutpie, "sample", wraps=nutpie.sample) as sampler:
            result = bcv.compare({"m": model}, seed=seed, **{"cv": bcv.LOO(), **options})
        runs = [call.kwargs for call in sampler.call_args_list]
        n_fits = sum(r["chains"] * (r["tune"] + r["draws"]) for r in runs) / ITERATIONS_IN_A_FIT
        row, values = result.table.iloc[-1], result.pointwise.isel(model=0, cv=-1)
        line = f"  {n_fits:3.0f} fits, {time.perf_counter() - start:5.1f} s, ELPD {row.elpd:.2f}"
        if exact is not None:
            errors, mse = values.elpd.values - exact[0], np.nanmean((y - exact[1]) ** 2)
            line += f", off by {np.nansum(errors):+.2f} (MCSE {row.elpd_mcse:.2f})"
            line += f", worst row {np.nanmax(abs(errors)):.2f}, MSE off by {row.mse / mse - 1:+.2%}"
            ratios += list((errors / values.elpd_mcse.values)[values.elpd_mcse.values > 0.02])
        print(line, flush=True)
    if ratios:
        print(
            f"  errors over their MCSE: root mean square {np.sqrt(np.mean(np.square(ratios))):.2f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    roaches, rng = data_set("roaches", simulate), np.random.default_rng(0)
    counts, folds = (
        roaches.y.to_numpy(),
        list(KFold(10, shuffle=True, random_state=0).split(roaches)),
    )
    rows = each_of(np.arange(len(roaches)))
    study("Poisson, LOO", build(roaches), {}, counts, exact_poisson(roaches, rows))
    both = {"cv": {"loo": bcv.LOO(), "kfold": folds}}
    study("Poisson, LOO and K-fold", build(roaches), both, counts, exact_poisson(roaches, folds))
    study("50 rows, 200 features", *linear_case(rng.normal(0, 0.2, (50, 200)), 1))
    study("40 rows, 120 features", *linear_case(rng.normal(0, 1, (40, 120)), 1))
    study("Latent GP", *latent_gp(each_of(np.arange(60))))
    origins = [(np.arange(t), np.array([t])) for t in range(30, 60)]
    study("Latent GP, LFO", *latent_gp(origins, cv=bcv.LFO(30)))
    study("An intercept for each row, centred", *intercept_for_each_row(roaches, True))
    study("An intercept for each row, non-centred", *intercept_for_each_row(roaches, False))
    study("Varying intercepts and slopes, by group", *varying_slopes())
    for name, (formula, group) in GROUPED.items():
        if case := new_groups(name, formula, group):
            study(f"{name}, by group", *case)
