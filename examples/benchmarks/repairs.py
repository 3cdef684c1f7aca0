"""What repairs cost, and how far they are from exact answers or long runs, on five seeds."""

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
LOGS = " + ".join(
    f"log({x})" for x in ("diam1", "diam2", "canopy_height", "total_height", "density")
)
BY_ROW = {
    "wells": ("switch ~ dist + arsenic", "bernoulli"),
    "kidiq": ("kid_score ~ mom_hs + mom_iq", "gaussian"),
    "mesquite": (f"log(weight) ~ {LOGS} + group", "gaussian"),
    "radon": ("log_radon ~ floor + log_uranium + (1 | county)", "gaussian"),
    "sleepstudy": ("Reaction ~ Days + (Days | Subject)", "gaussian"),
}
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


def with_outliers(n_rows, shifts, folds):
    """Give a conjugate regression with unknown noise, whose first rows lie off the line."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(n_rows), rng.normal(size=(n_rows, 4))])
    X[: len(shifts), 1] *= 4
    y = X.sum(axis=1) + rng.normal(size=n_rows) + np.pad(shifts, (0, n_rows - len(shifts)))
    with pm.Model() as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", 2, 2))
        pm.Normal("y", X @ pm.Normal("b", 0, 3 * sigma, shape=5), sigma, observed=y)

    def exact(splits):
        elpd, mean = np.empty((2, n_rows))
        for train, test in splits:
            spread = np.linalg.inv(X[train].T @ X[train] + np.eye(5) / 9)
            slopes, df = spread @ X[train].T @ y[train], 4 + len(train)
            variance = (4 + y[train] @ (y[train] - X[train] @ slopes)) / df
            scale = np.sqrt(variance * (1 + ((X[test] @ spread) * X[test]).sum(axis=1)))
            mean[test] = X[test] @ slopes
            elpd[test] = stats.t.logpdf(y[test], df, mean[test], scale)
        return elpd, mean

    splits = {"loo": each_of(np.arange(n_rows)), "kfold": list(folds.split(X))}
    return model, {"cv": splits | {"loo": bcv.LOO()}}, y, *map(exact, splits.values())


def against_fits(model, y, splits, **options):
    """Take a long run of NUTS on each training set as the answer."""
    sampler = {"method": "nuts", "draws": 4000}
    each = bcv.compare({"m": model}, cv=splits, sampler=sampler, seed=len(SEEDS))
    values = each.pointwise.isel(model=0, cv=0)
    return model, options, y, (values.elpd.values, values.prediction.values)


def lake_huron(level):
    lags = np.column_stack([level[4 - lag : -lag] for lag in range(1, 5)])
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 2.5) + lags @ pm.Normal("rho", 0, 0.5, shape=4)
        pm.Normal("y", mean, pm.HalfStudentT("sigma", 3, 2.5), observed=level[4:])
    origins = [(np.arange(t), [t]) for t in range(16, len(lags))]
    return against_fits(model, level[4:], origins, cv=bcv.LFO(16))


def default_call(name, formula, family, folds):
    """Give a Bambi model of a public data set, under the default schemes with fixed folds."""
    if (data := data_set(name, lambda: None)) is None:
        return None
    import bambi as bmb

    model, splits = bmb.Model(formula, data, family=family), list(folds.split(data))
    y = data[formula.split()[0].removeprefix("log(").removesuffix(")")].to_numpy()
    return against_fits(model, y, splits, cv={"kfold": splits, "loo": bcv.LOO(), "w": bcv.WAIC()})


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
    return model, {}, data.y.to_numpy()


def new_groups(name, formula, group):
    """Give a Bambi model of a public data set, with a fit for each group as the answer."""
    data = data_set(name, lambda: None)
    if data is None:
        return None
    import bambi as bmb

    model, groups = bmb.Model(formula, data), data[group].to_numpy()
    y, splits = data[formula.split()[0]].to_numpy(), bcv.Folds(each_of(groups), refit=False)
    return against_fits(model, y, splits, groups=groups)


def study(name, model, options, y, *exact):
    """Print one line for each seed. `exact` has the answers under the first schemes."""
    print(name)
    ratios = []
    for seed in SEEDS:
        start = time.perf_counter()
        with mock.patch.object(nutpie, "sample", wraps=nutpie.sample) as sampler:
            result = bcv.compare({"m": model}, seed=seed, **{"cv": bcv.LOO(), **options})
        runs = [call.kwargs for call in sampler.call_args_list]
        n_fits = sum(r["chains"] * (r["tune"] + r["draws"]) for r in runs) / ITERATIONS_IN_A_FIT
        line = f"  {n_fits:3.0f} fits, {result.table.n_moves.sum():3} moves"
        line += f", {time.perf_counter() - start:4.1f} s, ELPD {result.table.elpd.iloc[0]:.2f}"
        for number, (elpd, mean) in enumerate(exact):
            row, values = result.table.iloc[number], result.pointwise.isel(model=0, cv=number)
            errors, mse = values.elpd.values - elpd, np.nanmean((y - mean) ** 2)
            line += f"; off by {np.nansum(errors):+.2f} (MCSE {row.elpd_mcse:.2f})"
            line += f", worst row {np.nanmax(abs(errors)):.2f}, MSE {row.mse / mse - 1:+.2%}"
            ratios += list((errors / values.elpd_mcse.values)[values.elpd_mcse.values > 0.005])
        print(line, flush=True)
    if ratios:
        rms = np.sqrt(np.mean(np.square(ratios)))
        print(f"  errors over their MCSE: root mean square {rms:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    roaches, rng = data_set("roaches", simulate), np.random.default_rng(0)
    counts, ten = roaches.y.to_numpy(), KFold(10, shuffle=True, random_state=0)
    rows, folds = each_of(np.arange(len(roaches))), list(ten.split(roaches))
    study("Poisson, LOO", build(roaches), {}, counts, exact_poisson(roaches, rows))
    both = {"cv": {"kfold": folds, "loo": bcv.LOO()}}
    study("Poisson, K-fold and LOO", build(roaches), both, counts, exact_poisson(roaches, folds))
    study("Five outliers in 200 rows", *with_outliers(200, [10, -12, 9, 8, 15], ten))
    study("One of 100 rows 25 deviations out", *with_outliers(100, [25], ten))
    study("50 rows, 200 features", *linear_case(rng.normal(0, 0.2, (50, 200)), 1))
    study("40 rows, 120 features", *linear_case(rng.normal(0, 1, (40, 120)), 1))
    study("Latent GP", *latent_gp(each_of(np.arange(60))))
    origins = [(np.arange(t), np.array([t])) for t in range(30, 60)]
    study("Latent GP, LFO", *latent_gp(origins, cv=bcv.LFO(30)))
    study("An intercept for each row, centred", *intercept_for_each_row(roaches, True))
    study("An intercept for each row, non-centred", *intercept_for_each_row(roaches, False))
    study("Varying intercepts and slopes, by group", *varying_slopes())
    if (huron := data_set("lake_huron", lambda: None)) is not None:
        study("Lake Huron, LFO", *lake_huron(huron.level.to_numpy() - 579))
    for name, (formula, family) in BY_ROW.items():
        if case := default_call(name, formula, family, ten):
            study(f"{name}, the default schemes", *case)
    for name, (formula, group) in GROUPED.items():
        if case := new_groups(name, formula, group):
            study(f"{name}, by group", *case)
