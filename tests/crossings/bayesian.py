"""One Bayesian regression in five forms, and its posterior on a grid.

The linear predictor is a + b x, with N(0, 2) priors. Normal noise has a deviation of 1, and three
classes have the logits (-1, 0, 1) times the predictor.
"""

from dataclasses import replace

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from bayescv.data.response import Response
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.model import BayesianModel
from bayescv.stats.draws import Draws
from tests.crossings.estimators import halved, scaled
from tests.crossings.tables import k_fold
from tests.support import tree

GRID = np.array(np.meshgrid(np.linspace(-3, 3, 81), np.linspace(-2, 8, 121))).reshape(2, -1)
SLOPES = np.array([-1, 0, 1])


def coded(y):
    return (y == "yes") * 1 if y.dtype.kind in "UO" else y


def terms_and_means(response, x, y, points):
    """Give log-likelihoods (rows, points) and means (rows, outputs, points)."""
    eta, y = (points[0] + np.outer(x, points[1]))[:, None], coded(y).reshape(len(y), -1, 1)
    if response == "counts":
        return stats.poisson.logpmf(y, np.exp(eta))[:, 0], np.exp(eta)
    if response == "three classes":
        log_chances = special.log_softmax(eta * SLOPES[:, None], axis=1)
        return log_chances[np.arange(len(y)), y.ravel()], np.exp(log_chances)
    if response in ("zero or one", "no or yes"):
        return special.log_expit((2 * y - 1) * eta)[:, 0], special.expit(eta)
    return -(np.square(y - eta) + np.log(2 * np.pi)).sum(axis=1) / 2, eta.repeat(y.shape[1], axis=1)


def posterior(response, x, y, weights):
    log_prior = -np.square(GRID / 2).sum(axis=0) / 2
    return special.softmax(log_prior + weights @ terms_and_means(response, x, y, GRID)[0])


def on_the_grid(response):
    def fit(train):
        chances = posterior(response, train.X[:, 0], train.y, train.masses)

        def predict(test):
            terms, means = terms_and_means(response, test.X[:, 0], test.y, GRID)
            return means @ chances, special.logsumexp(terms, b=chances, axis=1)

        return predict

    return fit


def exact_points(response, table, weights, seed):
    chances = posterior(response, table.X[:, 0], table.y, weights)
    return GRID[:, np.random.default_rng(seed).choice(len(chances), 2000, p=chances)]


def pymc_model(response, X, y):
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * X[:, 0]
        if response == "counts":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        elif response == "three classes":
            pm.Categorical("y", logit_p=eta[:, None] * SLOPES, observed=y)
        elif response in ("zero or one", "no or yes"):
            pm.Bernoulli("y", logit_p=eta, observed=coded(y))
        else:
            pm.Normal("y", eta if y.ndim == 1 else eta[:, None], 1, observed=y)
    return model


def bambi_model(response, table, left_side):
    family = {"numbers": "gaussian", "counts": "poisson"}.get(response, "bernoulli")
    priors = {name: bmb.Prior("Normal", mu=0, sigma=2) for name in ("Intercept", "x")}
    priors |= {"sigma": 1} if family == "gaussian" else {}
    frame = pd.DataFrame({"x": table.X[:, 0], "y": table.y})
    options = {"family": family, "priors": priors, "center_predictors": False}
    return bmb.Model(f"{left_side} ~ x", frame, **options)


def stored_draws(response, table, **options):
    def refit(weights, seed):
        points = exact_points(response, table, weights, seed)
        terms, means = terms_and_means(response, table.X[:, 0], table.y, points)
        rng = np.random.default_rng(seed)
        if response == "counts":
            replicates = rng.poisson(means)
        elif response == "three classes":
            replicates = (rng.random(terms.shape)[:, None] > means.cumsum(axis=1)).sum(axis=1)
        elif response in ("zero or one", "no or yes"):
            replicates = rng.binomial(1, means)
        else:
            replicates = rng.normal(means)
        replicates = np.moveaxis(replicates, -1, 0).reshape(2, -1, *table.y.shape)
        return tree(
            log_likelihood={"y": terms.T.reshape(2, -1, len(terms))},
            posterior_predictive={"y": replicates},
            observed_data={"y": coded(table.y)},
        )

    return bcv.Bayes(refit(np.ones(len(table.y)), 0), refit=refit, fractional=True, **options)


class Own(BayesianModel):
    """A user's subclass, as the manual describes it."""

    def __init__(self, response, table, n_classes):
        self.kind, self.table, n = response, table, len(table.y)
        values = coded(table.y).astype(float)
        self.response = Response(values, np.arange(n), n, n_classes=n_classes)
        self.patterns = np.arange(n)

    def sample(self, weighting, seed):
        points = exact_points(self.kind, self.table, weighting.weights, seed)
        return Chains(points.T.reshape(2, -1, 2), 2000, seed)

    def evaluator(self, chains):
        x, y, points = self.table.X[:, 0], self.table.y, chains.draws.reshape(-1, 2).T
        return lambda rows, needs: Draws(*terms_and_means(self.kind, x[rows], y[rows], points))

    def to_tree(self, chains):
        return chains.draws


def bayesian_of(cell, table, labels):
    """Give a cell's model, and the plain function that it must equal."""
    response, fit, options = cell.response, on_the_grid(cell.response), {}
    divisor = 2 if cell.wrapper == "transform" else 1
    if cell.wrapper == "transform":
        options["transform"], fit = bcv.Transform(lambda y: y / 2, lambda z: 2 * z), halved(fit)

    def build(X, y):
        return bcv.Bayes(pymc_model(response, X, y / 2 if divisor == 2 else y), **options)

    if cell.model == "pymc":
        model = build(table.X, table.y)
    elif cell.model == "rebuild":
        model = bcv.Rebuild(build)
    elif cell.model == "bambi":
        model = bambi_model(response, table, "I(y * 0.5)" if divisor == 2 else "y")
    elif cell.model == "draws":
        observed = replace(table, y=table.y / 2) if divisor == 2 else table
        model = stored_draws(response, observed, **options)
    else:
        model = Own(response, table, 0 if labels is None else len(labels))
    if cell.wrapper == "pipeline":
        return make_pipeline(StandardScaler(), model), scaled(fit)
    if cell.wrapper == "select":
        return bcv.Select({"only": model}, cv=k_fold(table, 2, False), metric="elpd"), fit
    return model, fit
