"""Data and independent answers that several test modules share."""

import importlib
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import bayescv as bcv

ROOT = Path(__file__).parents[1]
FILES = ROOT / "tests" / "files"
SHARED = ROOT.parent / "shared" / "data"
QUICK = {"draws": 500, "tune": 300, "chains": 2}
# For tests of the repairs that sample, which moved draws would otherwise forestall.
NUTS = {"method": "nuts"}


def shared(name):
    if not SHARED.exists() and not os.environ.get("CI"):
        pytest.skip("the public data sets are not beside this checkout")
    return pd.read_csv(SHARED / f"{name}.csv")


def package(name):
    """Import an optional package. Where CI installs those, a missing one is an error."""
    is_required = os.environ.get("BAYESCV_ECOSYSTEM")
    return importlib.import_module(name) if is_required else pytest.importorskip(name)


def regression(n=60, p=3, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X @ np.linspace(1, 0.3, p) + noise * rng.normal(size=n)


def with_outlier(n=20, seed=0):
    """A design with an intercept, whose last row has high leverage and lies far off the line."""
    rng = np.random.default_rng(seed)
    x = np.r_[rng.normal(size=n - 1), 8.0]
    y = 1 + 0.5 * x + rng.normal(size=n)
    y[-1] += 14
    return np.column_stack([np.ones(n), x]), y


def conjugate_model(X, y, **options):
    """Regression with known unit noise and N(0, 3) coefficients."""
    import pymc as pm

    with pm.Model(**options) as model:
        beta = pm.Normal("beta", 0, 3, shape=X.shape[1])
        pm.Normal("y", X @ beta, 1, observed=y, dims=next(iter(model.coords), None))
    return model


def conjugate_covariance(X):
    return 9 * X @ X.T + np.eye(len(X))


def conditional(covariance, y, train, test):
    """The distribution of some entries of a zero-mean normal vector given others."""
    gain = np.linalg.solve(covariance[np.ix_(train, train)], covariance[np.ix_(train, test)]).T
    spread = covariance[np.ix_(test, test)] - gain @ covariance[np.ix_(train, test)]
    return stats.multivariate_normal(gain @ y[train], spread)


def exact_scores(covariance, y, splits):
    """Each tested row's marginal log density, predictive mean and PIT."""
    elpd, mean, pit = np.full((3, len(y)), np.nan)
    for train, test in splits:
        given = conditional(covariance, y, train, test)
        margins = stats.norm(given.mean, np.sqrt(np.diag(given.cov)))
        elpd[test], mean[test], pit[test] = (
            margins.logpdf(y[test]),
            given.mean,
            margins.cdf(y[test]),
        )
    return elpd, mean, pit


def each_left_out(n):
    return [(np.delete(np.arange(n), i), np.array([i])) for i in range(n)]


def conjugate_draws(X, y, weights=None, seed=0, n_draws=4000):
    """Exact draws for `conjugate_model`, named as a Stan program would name them."""
    rng = np.random.default_rng(seed)
    weights = np.ones(len(y)) if weights is None else weights
    covariance = np.linalg.inv((X.T * weights) @ X + np.eye(X.shape[1]) / 9)
    beta = rng.multivariate_normal(covariance @ (X.T * weights) @ y, covariance, (4, n_draws // 4))
    mean = beta @ X.T
    return tree(
        posterior={"beta": beta},
        log_likelihood={"log_lik": stats.norm.logpdf(y, mean)},
        posterior_predictive={"y_rep": rng.normal(mean)},
        observed_data={"y": y},
    )


def refittable(X, y, seed=0):
    """Exact draws, with a function that gives them for any weights."""
    return bcv.Bayes(
        conjugate_draws(X, y, seed=seed),
        refit=lambda weights, seed: conjugate_draws(X, y, weights, seed),
        fractional=True,
    )


def tree(labels=None, **groups):
    def dataset(group, arrays):
        leading = () if group == "observed_data" else ("chain", "draw")
        variables = {}
        for name, values in arrays.items():
            own = [f"{name}_dim_{axis}" for axis in range(np.ndim(values) - len(leading))]
            variables[name] = ([*leading, *(own if labels is None else ["row"])], values)
        return xr.Dataset(variables, None if labels is None else {"row": labels})

    return xr.DataTree.from_dict(
        {group: dataset(group, arrays) for group, arrays in groups.items()}
    )


def stored(log_lik, y=None, labels=None):
    groups = {"log_likelihood": {"y": log_lik.reshape(2, -1, *log_lik.shape[1:])}}
    return tree(labels, **groups, **({} if y is None else {"observed_data": {"y": y}}))


def point(result, model="m", cv=None):
    values = result.pointwise.sel(model=model)
    return values.isel(cv=0) if cv is None else values.sel(cv=cv)


def built(define, **options):
    """A PyMC model of whatever `define` declares."""
    import pymc as pm

    with warnings.catch_warnings(action="ignore"), pm.Model(**options) as model:
        define()
    return model


def codes(result):
    return {finding.code for finding in result.findings}


def finding(result, code):
    return next(found for found in result.findings if found.code == code)


def assert_within_mcse(values, exact, floor=0.01):
    """Four Monte Carlo errors, and a little for the error of that error."""
    tested = ~np.isnan(exact)
    error = np.abs(values.elpd.values - exact)
    assert (error < 4.5 * values.elpd_mcse.values + floor)[tested].all(), error[tested].max()


def normal_glm_scores(X, y, splits):
    """`exact_scores` under BayesianGLM's documented priors, by quadrature over sigma."""
    elpd, mean, pit = np.full((3, len(y)), np.nan)
    sigma = np.geomspace(0.005, 100, 700)[:, None]
    for train, test in splits:
        scales = np.where(np.ptp(X[train], axis=0) > 0, X[train].std(axis=0), 1)
        design = np.column_stack([np.ones(len(y)), (X - X[train].mean(axis=0)) / scales])
        centre, scale = y[train].mean(), y[train].std()
        z, kernel = (y - centre) / scale, 2.5**2 * design @ design.T
        strengths, basis = np.linalg.eigh(kernel[np.ix_(train, train)])
        variances = strengths.clip(0) + sigma**2
        along, links = z[train] @ basis, kernel[np.ix_(test, train)] @ basis
        log_evidence = -(np.log(variances) + along**2 / variances).sum(axis=1, keepdims=True) / 2
        weights = special.softmax(log_evidence - sigma + np.log(sigma))
        spread = np.diag(kernel)[test] + sigma**2 - (1 / variances) @ links.T**2
        given = stats.norm(centre + scale * (along / variances) @ links.T, scale * np.sqrt(spread))
        elpd[test] = special.logsumexp(given.logpdf(y[test]), b=weights, axis=0)
        mean[test], pit[test] = (
            (weights * v).sum(axis=0) for v in (given.mean(), given.cdf(y[test]))
        )
    return elpd, mean, pit
