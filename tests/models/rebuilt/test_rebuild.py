"""A model function learns inside each fold, and is refused if it learns from held-out rows."""

import bambi as bmb
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import bayescv as bcv
from bayescv.data.alignment import Inputs
from bayescv.data.dataset import HoldOut
from bayescv.models.adapt import adapt
from bayescv.models.options import Context, table_of
from bayescv.models.shared_data import shared_data
from tests.support import (
    QUICK,
    assert_within_mcse,
    built,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    point,
    regression,
    with_outlier,
)

X, Y = regression(24, 5)
Y[-1] += 7
FOLDS = list(KFold(3).split(X))
FRAME = pd.DataFrame({"x": X[:, 0], "site": list("cab" * 4 + "dfe" * 4)}, np.arange(24)[::-1])


def exact_after(step, splits, y=Y):
    scores = []
    for train, test in splits:
        features = clone(step).fit(X[train], y[train]).transform(X)
        scores.append(exact_scores(conjugate_covariance(features), y, [(train, test)]))
    return np.fmax.reduce(scores)


def test_a_conjugate_model_after_a_pipeline_equals_the_closed_form_row_by_row():
    pipeline = make_pipeline(PCA(2), bcv.Rebuild(conjugate_model))
    result = bcv.compare({"m": pipeline}, X, Y, cv=FOLDS, sampler=QUICK)
    elpd, mean, pit = exact_after(PCA(2), FOLDS)
    assert_within_mcse(point(result), elpd)
    np.testing.assert_allclose(point(result).prediction, mean, atol=0.1)
    np.testing.assert_allclose(point(result).pit, pit, atol=0.03)
    assert point(result).source[-1] == "refit"

    both = np.vstack([X, X[:3] + 1])
    features, split = PCA(2).fit(X).transform(both), (np.arange(24), np.arange(24, 27))
    mean = exact_scores(conjugate_covariance(features), np.r_[Y, 0, 0, 0], [split])[1]
    np.testing.assert_allclose(result.fits["m"].predict(both[24:]), mean[24:], atol=0.1)


def test_feature_selection_on_pure_noise_scores_at_chance():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(40, 2000)), rng.normal(size=40)
    select, options = SelectKBest(f_regression, k=2), {"cv": 5, "sampler": QUICK}
    honest = bcv.compare(
        {"m": make_pipeline(select, bcv.Rebuild(conjugate_model))}, noise, y, **options
    )
    leaky = bcv.compare({"m": conjugate_model(select.fit_transform(noise, y), y)}, **options)
    assert leaky.table.mse.item() < 0.75 * y.var() < y.var() < honest.table.mse.item()


def standardised(X, y, train):
    centre, scale = y[train].mean(), y[train].std()
    width = 1 / X[train, 0].std()
    model = built(
        lambda: pm.Normal("z", X[:, 0] * pm.Normal("b", 0, width), observed=(y - centre) / scale)
    )
    back = bcv.Transform(lambda y: (y - centre) / scale, lambda z: centre + scale * z)
    return bcv.Bayes(model, transform=back)


def test_priors_and_a_transform_follow_the_training_rows_with_one_compilation(compilations):
    forecasts = [(np.arange(t), np.array([t])) for t in range(21, 24)]
    schemes = {"folds": FOLDS, "lfo": bcv.LFO(21)}
    result = bcv.compare({"m": bcv.Rebuild(standardised)}, X, Y, cv=schemes, sampler=QUICK)
    for scheme, splits in {"folds": FOLDS, "lfo": forecasts}.items():
        elpd, mean = np.full((2, 24), np.nan)
        for train, test in splits:
            centre, scale, x = Y[train].mean(), Y[train].std(), X[:, 0] / X[train, 0].std()
            z = exact_scores(np.outer(x, x) + np.eye(24), (Y - centre) / scale, [(train, test)])
            elpd[test], mean[test] = z[0][test] - np.log(scale), centre + scale * z[1][test]
        assert_within_mcse(point(result, cv=scheme), elpd)
        # The slope's deviation is 0.25 in standard units, and about 150 draws count.
        error = 0.25 * Y.std() * np.abs(X[:, 0]) / X[:, 0].std() / np.sqrt(150)
        assert not (np.abs(point(result, cv=scheme).prediction - mean) > 4 * error).any()
    assert len(compilations) == 1


def test_a_function_that_learns_nothing_keeps_psis_and_its_repairs():
    X, y = with_outlier()
    result = bcv.compare({"m": bcv.Rebuild(conjugate_model)}, X, y, cv=bcv.LOO(), sampler=QUICK)
    assert_within_mcse(
        point(result), exact_scores(conjugate_covariance(X), y, each_left_out(20))[0]
    )
    assert set(point(result).source.values) == {"psis", "refit"}


def varying_intercepts(X, y):
    sites, names = pd.factorize(np.asarray(X["site"]), sort=True)
    return built(lambda: pm.Normal("y", pm.Normal("u", 0, 2, shape=len(names))[sites], observed=y))


@pytest.mark.parametrize("frame", [FRAME, pl.from_pandas(FRAME)], ids=["pandas", "polars"])
def test_a_new_group_is_drawn_from_its_prior(frame):
    model, sites = bcv.Rebuild(varying_intercepts), FRAME.site.to_numpy()
    result = bcv.compare({"m": model}, frame, Y, groups=sites, cv=2, sampler=QUICK)
    assert_within_mcse(point(result), stats.norm.logpdf(Y, 0, np.sqrt(5)))


@pytest.mark.parametrize("sort", [True, False])
def test_correlated_effects_with_an_unused_column_are_not_taken_for_a_leak(sort):
    def correlated(X, y, width=lambda X: 1):
        sites, names = pd.factorize(X["site"], sort=sort)
        with pm.Model() as model:
            scales = pm.HalfNormal.dist(width(X), shape=3)
            factor = pm.LKJCholeskyCov("L", n=3, eta=2, sd_dist=scales)[0]
            effects = pm.MvNormal("u", np.zeros(3), chol=factor, shape=(len(names), 3))
            pm.Normal("y", effects[sites, 0] + effects[sites, 2] * X["x"].to_numpy(), observed=y)
        return model

    def check(build, held_out):
        model = adapt(bcv.Rebuild(build), Context(table=lambda: (FRAME, Y)))
        data = shared_data({"m": model}, Inputs(FRAME, Y))
        model.check(data.training_set(HoldOut(np.flatnonzero(held_out))), data)

    for held_out in (FRAME.site == "b", np.arange(24) == 0):
        check(correlated, held_out)
    with pytest.raises(bcv.InputError, match="priors change"):
        check(lambda X, y: correlated(X, y, lambda X: X["x"].std()), FRAME.site == "b")


def test_a_fitted_model_predicts_known_and_new_groups():
    fitted = bcv.Rebuild(varying_intercepts).fit(FRAME, Y)
    shrunk = Y[FRAME.site == "c"].sum() / (4 + 1 / 4)
    assert fitted.predict(pd.DataFrame({"site": ["c"]})) == pytest.approx(shrunk, abs=0.05)
    assert fitted.predict(pd.DataFrame({"site": ["c", "aa"]})) == pytest.approx(
        [shrunk, 0], abs=0.2
    )
    with pytest.raises(bcv.InputError, match="lacks 'site'"):
        fitted.predict(pd.DataFrame({"x": [0.0]}))


@pytest.mark.slow
def test_select_chooses_within_a_family_of_pipelines():
    y, splits = X[:, :2] @ [3, 3] + np.random.default_rng(1).normal(size=24), FOLDS[:1]
    pipeline = make_pipeline(SelectKBest(f_regression), bcv.Rebuild(conjugate_model))
    select = bcv.Select(bcv.family(pipeline, {"selectkbest__k": [1, 2]}), cv=2, metric="elpd")
    result = bcv.compare({"m": select}, X, y, cv=splits, sampler=QUICK)
    assert_within_mcse(point(result), exact_after(SelectKBest(f_regression, k=2), splits, y)[0])


@pytest.mark.slow
def test_text_labels_are_classes():
    def logistic(X, y):
        return bmb.Model("y ~ x", X.assign(y=y), family="bernoulli")

    labels = np.where(Y > 0, "yes", "no")
    models = {"m": bcv.Rebuild(logistic), "plain": logistic(FRAME, labels)}
    result = bcv.compare(models, FRAME, labels, cv=FOLDS, sampler=QUICK)
    np.testing.assert_allclose(
        point(result).prediction, point(result, "plain").prediction, atol=0.04
    )
    extremes = pd.DataFrame({"x": [-9.0, 9.0], "site": "a"})
    assert result.fits["m"].predict(extremes).tolist() == ["no", "yes"]


def normal(mean, y, width=1.0, sigma=1.0):
    return built(lambda: pm.Normal("y", pm.Normal("b", 0, width) * mean, sigma, observed=y))


def marginal(x, y):
    def define():
        kernel = pm.gp.cov.ExpQuad(1, pm.LogNormal("length"))
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x.to_numpy()[:, None], y, 1)

    return built(define)


def by_appearance(X, y):
    sites, names = pd.factorize(X.site[::-1])

    def define():
        effects = pm.Normal("u", 0, pm.HalfNormal("spread"), shape=(len(names), 2))[sites[::-1]]
        pm.Normal("y", effects[:, 0] + effects[:, 1] * X.x.to_numpy(), observed=y)

    return built(define)


def held_out_means(X, y, train):
    return np.where(train, 1, pd.Series(y).groupby([X.site.to_numpy(), train]).transform("mean"))


def check(build, test=(0, 4, 13, 16, 19, 22, 23)):
    model = adapt(bcv.Rebuild(build), Context(table=table_of(FRAME, Y)))
    data = shared_data({"m": model}, Inputs(FRAME, Y))
    model.check(data.training_set(HoldOut(np.array(test))), data)


SOUND = {
    "automatic Bambi priors": lambda X, y: bmb.Model("y ~ x + (1|site)", X.assign(y=y)),
    "levels in any order": by_appearance,
    "a marginal GP": lambda X, y: marginal(X.x, y),
    "a keyword with a default": lambda X, y, width=2.0: normal(X.x.values, y, width),
    "scales of the training rows": lambda X, y, train: normal(X.x.values, y, y[train].std()),
}
LEARNING = {
    "a prior from y": (lambda X, y: normal(X.x.values, y, y.std()), "priors change"),
    "a maximum": (lambda X, y: normal(X.x.values, y, y.max()), "priors change"),
    "centred X": (lambda X, y: normal(X.x.values - X.x.mean(), y), "terms change"),
    "a scaled GP": (lambda X, y: marginal(X.x / X.x.std(), y), "terms change"),
    "a Bambi spline": (lambda X, y: bmb.Model("y ~ bs(x, df=4)", X.assign(y=y)), "train"),
    "an ignored mask": (lambda X, y, train: normal(X.x.values, y, y.std()), "peeks.*priors"),
    "means of all sites": (
        lambda X, y, train: normal(X.assign(y=y).groupby("site").y.transform("mean").values, y),
        "peeks.*other rows",
    ),
    "its own row": (lambda X, y, train: normal(np.where(train, 1, np.sign(y)), y), "predictions"),
    "other held-out rows": (
        lambda X, y, train: built(
            lambda: pm.Laplace(
                "y", pm.Normal("b"), np.where(train, 1, y[~train].std() + 1), observed=y
            )
        ),
        "peeks.*other rows",
    ),
    "its own row, with no mean": (
        lambda X, y, train: built(
            lambda: pm.Cauchy("y", pm.Normal("b") * np.where(train, 1, np.sign(y)), 1, observed=y)
        ),
        "predictions",
    ),
    "its own group, in a potential": (
        lambda X, y, train: bcv.Bayes(
            built(
                lambda: pm.Potential(
                    "y", pm.logp(pm.Normal.dist(pm.Normal("b") * held_out_means(X, y, train)), y)
                )
            ),
            var_name="y",
        ),
        "other rows",
    ),
    "a maximum that is in training": (
        lambda X, y, train: normal(X.x.values, y, y[:-1].max()),
        "priors",
    ),
    "a lag, under folds": (lambda X, y, train: normal(np.r_[0, y[:-1]], y), "cv=LFO"),
    "a transform of all y": (lambda X, y, train: standardised(X[["x"]].values, y, y == y), "peeks"),
    "another response": (lambda X, y: normal(X.x.values, y / 2), "Transform"),
    "no model": (lambda X, y: None, "must return a PyMC or Bambi model"),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_function_that_leaves_held_out_rows_alone_passes(name):
    check(SOUND[name])


def test_a_lag_passes_where_the_held_out_rows_come_last():
    def with_bambi(X, y, *, train):
        return bmb.Model("y ~ lag", pd.DataFrame({"y": y, "lag": np.r_[0, y[:-1]]}))

    for build in (LEARNING["a lag, under folds"][0], with_bambi):
        check(build, test=range(20, 24))


@pytest.mark.parametrize("name", LEARNING)
def test_a_function_that_learns_from_held_out_rows_is_refused(name):
    with pytest.raises(bcv.InputError, match=LEARNING[name][1]):
        check(LEARNING[name][0])


def test_refusals_come_before_any_sampling(no_sampling):
    peeking = bcv.Rebuild(lambda X, y, train: normal(X[:, 0], y, y.std()))
    for model, message in [
        (make_pipeline(PCA(1), peeking), "peeks at held-out y"),
        (make_pipeline(PLSRegression(1), peeking), "peeks at held-out y"),
        (conjugate_model, r"Rebuild\(function\)"),
        (bcv.Rebuild(lambda X, y: conjugate_model(X[1:], y[1:])), "must keep them all"),
        (bcv.WithNoise(bcv.Rebuild(conjugate_model)), "cannot be counted"),
    ]:
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare({"fine": conjugate_model(X, Y), "m": model}, X, Y, max_fits=99)
