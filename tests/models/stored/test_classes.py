"""Stored draws of classes get the Brier score, and those of counts a squared error."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.dummy import DummyClassifier, DummyRegressor

import bayescv as bcv
from tests.support import codes, finding, tree

N, DRAWS = 60, (2, 1000)
X = np.linspace(-1.5, 1.5, N)


def from_table(chances, seed=0, first=0, **posterior):
    """Draws of a model that gives these chances of each value, and its exact LOO chances."""
    rng = np.random.default_rng(seed)
    drawn = (rng.random((*chances.shape[:-1], 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
    y = drawn[0, 0].copy()
    likelihood = chances[..., np.arange(N), y]
    draws = tree(
        posterior=posterior or {"b": rng.normal(size=DRAWS)},
        log_likelihood={"y": np.log(likelihood)},
        posterior_predictive={"y": drawn + first},
        observed_data={"y": y + first},
    )
    weights = 1 / likelihood / (1 / likelihood).sum(axis=(0, 1))
    return draws, y, np.einsum("cdn,cdnk->nk", weights, chances)


def softmax(n_classes, seed=0):
    rng = np.random.default_rng(seed)
    slopes = np.linspace(-3, 3, n_classes) + rng.normal(0, 0.1, (*DRAWS, 1, n_classes))
    return special.softmax(slopes * X[:, None] - slopes**2 / 3, axis=-1)


def predictor(seed=0):
    return (X + np.random.default_rng(seed).normal(0, 0.1, (*DRAWS, 1)))[..., None]


def shares(seed=0):
    """Chances that a beta-binomial of two trials could give as well."""
    p = np.random.default_rng(seed).dirichlet([70, 60, 70], DRAWS)
    return p, np.broadcast_to(p[:, :, None], (*DRAWS, N, 3))


def brier(chances, y):
    return np.square(chances - np.eye(chances.shape[1])[y]).sum(axis=1).mean()


def squared_error(chances, y):
    return np.square(chances @ np.arange(chances.shape[1]) - y).mean()


def mse(models, *data, label="m", **options):
    return bcv.compare(models, *data, cv=bcv.LOO(), **options).table.mse[label, "loo"]


def near(exact):
    """A row's error is off by 2 / sqrt(draws) of itself, and the mean of 60 by 0.6%."""
    return pytest.approx(exact, rel=0.025)


@pytest.mark.parametrize(("n_classes", "first"), [(3, 0), (3, 1), (5, 0), (12, 1)])
def test_declared_classes_get_the_brier_score(n_classes, first):
    slopes = np.random.default_rng(0).normal(size=(*DRAWS, n_classes))
    draws, y, chances = from_table(softmax(n_classes), first=first, slopes=slopes)
    assert np.isnan(mse({"m": draws}))
    assert mse({"m": draws}, response="classes") == near(brier(chances, y))


@pytest.mark.parametrize("first", [0, 1])
def test_two_classes_get_the_brier_score_of_the_second(first):
    draws, y, chances = from_table(softmax(2), first=first)
    assert mse({"m": draws}) == near(brier(chances, y) / 2)


def test_stored_probabilities_declare_classes():
    p, table = shares()
    draws, y, chances = from_table(table, p=p)
    assert mse({"m": draws}) == near(brier(chances, y))


@pytest.mark.parametrize("shape", [(3,), (4,), (2, 4)])
def test_counts_are_never_taken_for_classes_by_the_shape_of_their_parameters(shape):
    table = stats.betabinom.pmf(np.arange(4), 3, 0.3 * np.exp(predictor(0)), 0.3)
    rates = np.sort(np.random.default_rng(0).random((*DRAWS, *shape)))
    draws, y, chances = from_table(table, rates=rates)
    assert np.isnan(mse({"m": draws}))
    assert mse({"m": draws}, response="numbers") == near(squared_error(chances, y))


def test_stored_bernoulli_draws_and_a_classifier_leave_each_others_scores_alone():
    draws, y, _ = from_table(softmax(2))
    models, options = {"m": draws, "other": DummyClassifier()}, {"cv": bcv.LOO()}
    options["metrics"] = ["accuracy"]
    together = bcv.compare(models, X, y, **options).table[["mse", "accuracy"]]
    for label, model in models.items():
        alone = bcv.compare({label: model}, X, y, **options).table[["mse", "accuracy"]]
        np.testing.assert_allclose(together.loc[label], alone, equal_nan=False)


@pytest.mark.parametrize(
    "pmf",
    [
        lambda eta: stats.poisson.pmf(np.arange(25), np.exp(eta)),
        lambda eta: stats.poisson.pmf(np.arange(8), np.exp(eta - 2.5)),
        lambda eta: stats.poisson.pmf(np.arange(25) - 1, np.exp(eta - 1)),
        lambda eta: stats.binom.pmf(np.arange(3), 2, special.expit(eta)),
        lambda eta: stats.binom.pmf(np.arange(6), 5, special.expit(2 * eta)),
        lambda eta: stats.binom.pmf(
            np.arange(9), 1 + np.arange(N)[:, None] % 8, special.expit(eta)
        ),
        lambda eta: stats.betabinom.pmf(np.arange(9), 8, np.exp(eta), 1),
    ],
)
def test_counts_stay_numbers(pmf):
    draws, y, chances = from_table(pmf(predictor(0)))
    assert mse({"m": draws}) == near(squared_error(chances, y))


def test_what_could_be_either_has_no_mse_whatever_stands_beside_it():
    draws, y, _ = from_table(shares()[1])
    for others in ({}, {"other": DummyClassifier()}, {"other": DummyRegressor()}):
        result = bcv.compare({"m": draws, **others}, X, y, cv=bcv.LOO())
        assert np.isnan(result.table.mse["m", "loo"])
        assert finding(result, "no_mean").model == "m"


@pytest.mark.parametrize("names", [np.arange(1, 4), np.array(["c", "a", "b"])])
def test_stored_classes_line_up_with_a_classifiers(names):
    draws, y, chances = from_table(softmax(3), first=1)
    models = {"m": draws, "other": DummyClassifier()}
    result = bcv.compare(models, X, names[y], cv=bcv.LOO(), response="classes")
    found = result.pointwise.prediction.sel(model="m", cv="loo", output=names.astype(str))
    np.testing.assert_allclose(found, chances, atol=0.06)
    assert "classes_as_numbers" not in codes(result)


def test_classes_are_scored_as_numbers_only_on_request():
    draws, y, chances = from_table(softmax(3))
    models = {"m": draws, "classes": DummyClassifier(), "numbers": DummyRegressor()}
    with pytest.raises(bcv.InputError, match="response='numbers'"):
        bcv.compare(models, X, y, cv=bcv.LOO())
    result = bcv.compare(models, X, y, cv=bcv.LOO(), response="numbers")
    assert "not the Brier score" in finding(result, "classes_as_numbers").message
    assert result.table.mse["m", "loo"] == near(squared_error(chances, y))
    assert result.table.mse["classes", "loo"] == pytest.approx(y.var() * (N / (N - 1)) ** 2)


def test_draws_that_predict_nothing_leave_the_others_their_brier_score():
    draws, y, chances = from_table(softmax(3))
    bare = draws.drop_nodes("posterior_predictive")
    models = {"m": draws, "bare": bare, "barer": bare.drop_nodes("observed_data")}
    assert mse(models, response="classes") == near(brier(chances, y))


@pytest.mark.slow
def test_stored_classes_score_as_their_pymc_model():
    import pymc as pm

    y = from_table(softmax(3))[1]
    with pm.Model() as model:
        a, b = pm.Normal("a", shape=3), pm.Normal("b", 0, 2, shape=3)
        pm.Categorical("y", logit_p=a + b * X[:, None], observed=y)
    live = bcv.compare({"m": model}, cv=bcv.LOO())
    draws = live.fits["m"]
    with model:
        pm.compute_log_likelihood(draws, progressbar=False)
        pm.sample_posterior_predictive(
            draws, extend_inferencedata=True, random_seed=0, progressbar=False
        )
    assert mse({"m": draws}, response="classes") == near(live.table.mse["m", "loo"])
