"""Each estimator and wrapper twice: as bayescv is given it, and as a plain function of a table.

A plain function gives another, from a test table to its means and any log densities.
"""

import numpy as np
from scipy import special, stats
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import brier_score_loss, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from tests.crossings.tables import Table, k_fold, split

SAMPLER = {"draws": 500, "tune": 200, "chains": 2}


def base_and_rival(cell):
    """Give an estimator, and a setting that makes it worse; for a sampled one, far worse."""
    if cell.model == "neighbours":
        kind = KNeighborsClassifier if cell.is_classifier else KNeighborsRegressor
        return kind(5), ("n_neighbors", 9)
    if cell.model == "conjugate":
        return bcv.BayesianLinear(0.5), ("alpha", 3.0)
    if cell.model == "glm":
        family = "poisson" if cell.response == "counts" else "normal"
        family = "bernoulli" if cell.is_classifier else family
        return bcv.BayesianGLM(family, sampler=SAMPLER), ("prior_scale", 0.01)
    if cell.is_classifier:
        return LogisticRegression(C=3), ("C", 0.7)
    if cell.response == "counts" and cell.wrapper != "transform":
        return PoissonRegressor(alpha=0.05), ("alpha", 0.3)
    return Ridge(0.5), ("alpha", 3.0)


def target_of(y, labels):
    """Give what means are compared with: numbers, or indicators of the classes."""
    if labels is None:
        return y.reshape(len(y), -1).astype(float)
    return (y[:, None] == labels)[:, len(labels) == 2 :].astype(float)


def squared_errors(mean, y, labels):
    squares = np.square(mean - target_of(y, labels))
    return squares.mean(axis=1) if labels is None else squares.sum(axis=1)


def plain(estimator):
    def fit(train):
        options = {} if train.weights is None else {"sample_weight": train.weights}
        fitted = clone(estimator).fit(train.X, train.y, **options)
        return lambda test: _predicted(fitted, test, len(train.y))

    return fit


def _predicted(fitted, test, n_train):
    if is_classifier(fitted):
        return of_chances(fitted.predict_proba(test.X), test.y, fitted.classes_)
    mean, density = fitted.predict(test.X), None
    if isinstance(fitted, PoissonRegressor):
        density = stats.poisson.logpmf(test.y, mean)
    elif isinstance(fitted, bcv.BayesianLinear):
        std, df = fitted.predict(test.X, return_std=True)[1], n_train - 1
        density = stats.t.logpdf(test.y, df, mean, std * np.sqrt(1 - 2 / df))
    elif isinstance(fitted, bcv.BayesianGLM):
        draws = fitted.idata_.posterior.to_dataset().stack(s=("chain", "draw"))
        eta, y = test.X @ draws.coef.values + draws.intercept.values, test.y[:, None]
        if fitted.family == "poisson":
            terms = stats.poisson.logpmf(y, np.exp(eta))
        else:
            terms = stats.norm.logpdf(y, eta, draws.sigma.values)
        density = special.logsumexp(terms, axis=1) - np.log(eta.shape[1])
    return mean.reshape(len(mean), -1), density


def of_chances(chances, y, labels):
    with np.errstate(divide="ignore"):
        return chances[:, len(labels) == 2 :], np.log(chances[y[:, None] == labels])


def scaled(fit):
    def fit_scaled(train):
        def standardised(table):
            X = (table.X - train.X.mean(axis=0)) / train.X.std(axis=0)
            return Table(X, table.y, table.groups, table.weights)

        predict = fit(standardised(train))
        return lambda test: predict(standardised(test))

    return fit_scaled


def out_of_fold(fit, table, splits):
    return [(test, fit(table.take(train))(table.take(test))[0]) for train, test in splits]


def choosing(fits, labels, splitter, is_pooled):
    def error(fit, train):
        folds = [
            (
                squared_errors(mean, train.y[test], labels) @ train.masses[test],
                train.masses[test].sum(),
            )
            for test, mean in out_of_fold(fit, train, split(splitter, train))
        ]
        sums, totals = np.transpose(folds)
        return sums.sum() / totals.sum() if is_pooled else np.mean(sums / totals)

    return lambda train: min(fits, key=lambda fit: round(error(fit, train), 12))(train)


def with_noise(fit, splitter):
    def fit_noisy(train):
        errors = np.empty(len(train.y))
        for test, mean in out_of_fold(fit, train, split(splitter, train)):
            errors[test] = train.y[test] - mean[:, 0]
        scale, predict = np.sqrt(np.average(errors**2, weights=train.masses)), fit(train)
        return lambda test: (mean := predict(test)[0], stats.norm.logpdf(test.y, mean[:, 0], scale))

    return fit_noisy


def halved(fit):
    def fit_halved(train):
        predict = fit(Table(train.X, train.y / 2, train.groups, train.weights))

        def doubled(test):
            mean, density = predict(Table(test.X, test.y / 2, None, None))
            return 2 * mean, None if density is None else density - np.log(2)

        return doubled

    return fit_halved


def voting(fits, labels):
    def fit_all(train):
        members = [fit(train) for fit in fits]

        def averaged(test):
            mean = np.mean([predict(test)[0] for predict in members], axis=0)
            if labels is None:
                return mean, None
            return of_chances(np.c_[1 - mean, mean] if len(labels) == 2 else mean, test.y, labels)

        return averaged

    return fit_all


def estimator_of(cell, table, labels):
    """Give a cell's estimator, and the plain function that it must equal."""
    base, (name, value) = base_and_rival(cell)
    rival, wrapper = clone(base).set_params(**{name: value}), cell.wrapper
    fits = [plain(base), plain(rival)]
    inner, shuffled = k_fold(table, 3, cell.is_classifier), k_fold(table, 3, False, cell.seed)
    if wrapper == "pipeline":
        return make_pipeline(StandardScaler(), base), scaled(fits[0])
    if wrapper == "search":
        grid = {f"last__{name}": [getattr(base, name), value]}
        scoring = "neg_brier_score" if cell.is_classifier else "neg_mean_squared_error"
        if cell.response == "no or yes":
            scoring = make_scorer(
                brier_score_loss,
                greater_is_better=False,
                response_method="predict_proba",
                pos_label="yes",
            )
        pipeline = Pipeline([("scale", StandardScaler()), ("last", base)])
        search = GridSearchCV(pipeline, grid, cv=3, scoring=scoring)
        return search, choosing([*map(scaled, fits)], labels, inner, is_pooled=False)
    if wrapper == "select":
        select = bcv.Select({"base": base, "rival": rival}, cv=shuffled)
        return select, choosing(fits, labels, shuffled, is_pooled=True)
    if wrapper == "noise":
        return bcv.WithNoise(base, cv=shuffled), with_noise(fits[0], shuffled)
    if wrapper == "transform":
        functions = {"func": lambda y: y / 2, "inverse_func": lambda z: 2 * z}
        return TransformedTargetRegressor(make_pipeline(base), **functions), halved(fits[0])
    if wrapper == "vote":
        members = [("a", make_pipeline(StandardScaler(), base)), ("b", rival)]
        vote = (
            VotingClassifier(members, voting="soft")
            if cell.is_classifier
            else VotingRegressor(members)
        )
        return vote, voting([scaled(fits[0]), fits[1]], labels)
    if wrapper == "calibrated":

        def calibrated(train):
            return plain(CalibratedClassifierCV(base, cv=split(inner, train)))(train)

        return CalibratedClassifierCV(make_pipeline(base), cv=3), calibrated
    return base, fits[0]
