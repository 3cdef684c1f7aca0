"""An estimator behaves in `compare` as it does in scikit-learn."""

import inspect
import re

import numpy as np
import polars as pl
import pytest
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression, mutual_info_regression
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeClassifierCV,
    RidgeCV,
)
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.multioutput import RegressorChain
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils import all_estimators, get_tags

import bayescv as bcv
from bayescv.data.inputs import count_rows
from tests.support import point, regression

X, Y = regression(60)
LABELS = (Y > 0).astype(int)
GROUPS = np.arange(60) // 5
FOLDS = KFold(2, shuffle=True, random_state=0)


def predictions(model, X=X, y=Y, cv=FOLDS, **options):
    return point(bcv.compare({"m": model}, X, y, cv=cv, n_jobs=1, **options)).prediction.values


def expected(model, X=X, y=Y, cv=FOLDS):
    if hasattr(model, "predict_proba") and is_classifier(model):
        return cross_val_predict(model, X, y, cv=cv, method="predict_proba")[:, 1]
    return cross_val_predict(model, X, y, cv=cv)


def build(kind):
    """Make a small, seeded instance, with parts for the estimators that need them."""
    parameters = inspect.signature(kind).parameters
    of_classes = issubclass(kind, ClassifierMixin)
    inner = (DecisionTreeClassifier if of_classes else DecisionTreeRegressor)(random_state=0)
    required = {
        "estimator": inner,
        "estimators": [("a", inner)],
        "param_grid": {"max_depth": [1, 3]},
        "param_distributions": {"max_depth": [1, 3]},
        "transformers": [("a", PCA(1), [0, 1])],
        "transformer_list": [("a", PCA(1))],
        "steps": [("a", inner)],
        "dictionary": np.eye(6),
    }
    optional = {
        "random_state": 0,
        "n_estimators": 3,
        "max_iter": 5,
        "max_subpopulation": 50,
        "n_components": 1,
        "n_clusters": 2,
        "cv": 2,
        "thresholds": 5,
        "score_func": f_regression,
        "final_estimator": inner,
        "min_categories": 9,
        "radius": 4.0,
    }
    settings = {name: value for name, value in optional.items() if name in parameters}
    settings |= {name: required[name] for name, p in parameters.items() if p.default is p.empty}
    return kind(**settings | SPECIAL.get(kind.__name__, {}))


SPECIAL = {
    "GenericUnivariateSelect": {"mode": "k_best", "param": 2},
    "Isomap": {"radius": None},
    "IsotonicRegression": {"out_of_bounds": "clip"},
    "MissingIndicator": {"features": "all"},
    "OneHotEncoder": {"handle_unknown": "ignore"},
    "OrdinalEncoder": {"handle_unknown": "use_encoded_value", "unknown_value": -1},
    "SelfTrainingClassifier": {"estimator": LogisticRegression()},
}
# These take no table of numbers with one y, or cannot predict new rows, in scikit-learn either.
NOT_SWEPT = re.compile(
    "Vectorizer|Hasher|Label(Binarizer|Encoder)|Patch|KernelCenterer|PLSSVD|NeighborhoodComponents"
    "|ClassifierChain|MultiOutputClassifier|LocalOutlierFactor"
)
SWEPT = [
    kind
    for name, kind in all_estimators()
    if not NOT_SWEPT.search(name) and (hasattr(kind, "predict") or hasattr(kind, "transform"))
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", SWEPT)
def test_every_estimator_predicts_as_in_cross_val_predict(kind):
    model = build(kind)
    features = regression(60, 6)[0] + 4
    y = np.exp(features[:, 0] / 3 + Y / 20)
    if is_classifier(model):
        y = (y > np.median(y)).astype(int)
    elif not get_tags(model).target_tags.single_output:
        y = np.column_stack([y, Y])
    if kind.__name__ == "IsotonicRegression":
        features = features[:, :1]
    if hasattr(kind, "predict"):
        models = [model, make_pipeline(MinMaxScaler(clip=True), model)]
    else:
        models = [make_pipeline(model, Ridge())]
    for each in models:
        found = predictions(each, features, y)
        np.testing.assert_allclose(found, expected(each, features, y), atol=1e-9)


def test_parts_of_one_model_get_seeds_of_their_own():
    def ensemble():
        return VotingRegressor([(f"tree {i}", ExtraTreeRegressor()) for i in range(8)])

    models = {"m": ensemble(), "twin": ensemble(), "tree": ExtraTreeRegressor()}
    result = bcv.compare(models, X, Y, cv=FOLDS, seed=7)
    assert len({tree.random_state for tree in result.fits["m"].estimators_}) == 8
    np.testing.assert_array_equal(point(result).prediction, point(result, "twin").prediction)
    plain = expected(ExtraTreeRegressor(random_state=7))
    np.testing.assert_array_equal(point(result, "tree").prediction, plain)


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize(("y", "folds"), [(Y, KFold), (LABELS, StratifiedKFold)])
def test_a_target_encoder_is_seeded(y, folds):
    levels = np.round(X)
    seeded = make_pipeline(
        TargetEncoder(cv=folds(5, shuffle=True, random_state=3)), Ridge(solver="lsqr")
    )
    found = predictions(make_pipeline(TargetEncoder(), Ridge(solver="lsqr")), levels, y, seed=3)
    np.testing.assert_array_equal(found, expected(seeded, levels, y))


def test_a_target_encoder_keeps_groups_whole():
    # Each level lies in one group, so whole groups leave nothing to encode but the overall mean.
    model = make_pipeline(TargetEncoder(), Ridge())
    y = np.random.default_rng(0).normal(size=12)[GROUPS]
    result = bcv.compare({"m": model}, GROUPS[:, None], y, groups=GROUPS, cv=2)
    assert result.fits["m"][-1].coef_[0] < 0


def test_mutual_information_is_seeded():
    model = make_pipeline(SelectKBest(mutual_info_regression, k=1), Ridge())
    fits = [bcv.compare({"m": model}, np.round(X), np.round(Y), cv=2).fits["m"] for _ in range(2)]
    np.testing.assert_array_equal(fits[0][0].scores_, fits[1][0].scores_)


def test_a_chain_without_cv_stays_so_under_groups():
    chain, both = RegressorChain(KNeighborsRegressor(3)), np.column_stack([Y, Y + X[:, 0]])
    pairs = list(GroupKFold(3).split(X, both, GROUPS))
    found = predictions(chain, X, both, GroupKFold(3), groups=GROUPS)
    np.testing.assert_allclose(found, expected(chain, X, both, pairs))


@pytest.mark.parametrize("kind", [RidgeCV, RidgeClassifierCV])
def test_a_ridge_search_still_goes_by_squared_error_under_groups(kind):
    y = 2 * LABELS - 1
    model = kind(alphas=[3.0], store_cv_results=True)
    fitted = bcv.compare({"m": model}, X, y, groups=GROUPS, cv=2).fits["m"]
    scores = cross_val_score(Ridge(3.0), X, y, cv=fitted.cv, scoring="neg_mean_squared_error")
    assert fitted.best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize(
    "trained",
    [
        LogisticRegressionCV(Cs=2, l1_ratios=[0], scoring="accuracy", use_legacy_attributes=False),
        RidgeCV(),
    ],
)
def test_a_frozen_estimator_is_neither_refitted_nor_changed(trained):
    trained.fit(X[::-1] + 1, LABELS)
    before = trained.get_params()
    frozen = bcv.Pretrained(trained)
    found = predictions(frozen, X, LABELS, GroupKFold(2), groups=GROUPS)
    np.testing.assert_allclose(found, expected(frozen, X, LABELS))
    assert trained.get_params() == before


def test_frozen_steps_that_differ_only_in_their_fit_are_kept_apart():
    models = {
        f"rows {start}": make_pipeline(bcv.Pretrained(PCA(1).fit(X[start : start + 5])), Ridge())
        for start in (0, 5)
    }
    result = bcv.compare(models, X, Y, cv=FOLDS)
    for label, model in models.items():
        np.testing.assert_allclose(point(result, label).prediction, expected(model))


def test_an_estimator_that_scikit_learn_would_refuse_is_told_what_to_inherit():
    class Duck:
        def get_params(self, deep=True):
            return {}

        def fit(self, X, y):
            return self

    with pytest.raises(bcv.InputError, match=r"Model 'm'.*BaseEstimator"):
        predictions(Duck())


@pytest.mark.parametrize("container", [list, tuple, pl.Series])
def test_texts_are_not_padded_to_the_longest(container):
    texts = ["good film" if label else "bad film" for label in LABELS]
    texts[0] = "long " * 1000

    def unpadded(rows):
        assert np.asarray(rows).nbytes <= 8 * len(texts)
        return rows

    model = make_pipeline(CountVectorizer(), LogisticRegression())
    found = predictions(
        make_pipeline(FunctionTransformer(unpadded), model), container(texts), LABELS
    )
    np.testing.assert_allclose(found, expected(model, texts, LABELS))


@pytest.mark.parametrize(
    "rows",
    [
        [x[: 1 + i % 3] for i, x in enumerate(X)],
        [list(x[: 1 + i % 3]) for i, x in enumerate(X)],
        [np.outer(x, x)[:, : 1 + i % 3] for i, x in enumerate(X)],
        [np.outer(x, x)[:, : 1 + i % 3].tolist() for i, x in enumerate(X)],
        [[x[0], "text"] for x in X],
    ],
)
def test_ragged_and_mixed_rows_reach_a_pipeline_as_they_are(rows):
    firsts = FunctionTransformer(lambda rows: np.array([[np.sum(row[0])] for row in rows]))
    model = make_pipeline(firsts, Ridge())
    np.testing.assert_allclose(predictions(model, rows), expected(model, rows))
    assert count_rows(rows) == 60


def test_a_tuned_threshold_keeps_its_own_decisions_around_a_sampled_model():
    y, cv = np.quantile(Y, 0.8) < Y, KFold(2, shuffle=True, random_state=0)
    glm = bcv.BayesianGLM("bernoulli", sampler={"draws": 200, "tune": 200, "chains": 2})
    model = TunedThresholdClassifierCV(glm.set_params(random_state=0), cv=2, random_state=0)
    row = bcv.compare({"m": model}, X, y, cv=cv, metrics="accuracy").table.iloc[0]
    chances = cross_val_predict(model, X, y, cv=cv, method="predict_proba")[:, 1]
    assert row.mse == pytest.approx(np.mean((y - chances) ** 2))
    assert row.accuracy == pytest.approx(np.mean(y == cross_val_predict(model, X, y, cv=cv)))
