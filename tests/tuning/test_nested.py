import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import bayescv as bcv
from tests.support import (
    assert_within_mcse,
    codes,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    finding,
    point,
    refittable,
    regression,
    shared,
    with_outlier,
)

X, Y = regression(48, noise=1.5)
GROUPS = np.random.default_rng(0).permutation(48) // 4
NEIGHBOURS = bcv.family(KNeighborsRegressor(), {"n_neighbors": [14, 9, 5, 3, 1]})


@pytest.mark.parametrize("rule", ["min", "one_se"])
@pytest.mark.parametrize(
    ("outer", "inner", "groups"),
    [
        (RepeatedKFold(n_splits=4, n_repeats=2, random_state=0), KFold(3), None),
        (GroupKFold(4), GroupKFold(3), GROUPS),
    ],
)
def test_nested_scores_equal_a_loop(rule, outer, inner, groups):
    squares, choices = np.zeros(48), []
    for train, test in outer.split(X, Y, groups):
        among = None if groups is None else groups[train]
        losses = {
            label: (cross_val_predict(m, X[train], Y[train], cv=inner, groups=among) - Y[train])
            ** 2
            for label, m in NEIGHBOURS.items()
        }
        best = min(losses.values(), key=np.mean)
        units = best if among is None else np.array([best[among == g].mean() for g in set(among)])
        limit = best.mean() + (rule == "one_se") * units.std(ddof=1) / np.sqrt(len(units))
        choices.append(next(label for label, loss in losses.items() if loss.mean() <= limit))
        squares[test] += (
            NEIGHBOURS[choices[-1]].fit(X[train], Y[train]).predict(X[test]) - Y[test]
        ) ** 2
    result = bcv.compare({"m": bcv.Select(NEIGHBOURS, inner, rule)}, X, Y, cv=outer, groups=groups)
    np.testing.assert_allclose(point(result).squared_error, squares * 4 / len(choices))
    assert result.choices.choice.tolist() == choices
    assert result.choice_shares().to_dict() == {
        c: choices.count(c) / len(choices) for c in NEIGHBOURS
    }
    assert "selection_bias" not in codes(result)


def test_groups_reach_a_search_with_no_global_setting():
    config = sklearn.get_config()
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [14, 9, 5, 3, 1]}, cv=3)
    result = bcv.compare({"m": search}, X, Y, cv=GroupKFold(4), groups=GROUPS)
    for train, test in GroupKFold(4).split(X, Y, GROUPS):
        by_hand = (
            clone(search).set_params(cv=GroupKFold(3)).fit(X[train], Y[train], groups=GROUPS[train])
        )
        np.testing.assert_allclose(point(result).prediction[test], by_hand.predict(X[test]))
    assert len(result.choices) == 4
    assert sklearn.get_config() == config
    assert search.cv == 3


@pytest.mark.parametrize("final", [None, RidgeCV()])
def test_groups_reach_a_stack(final):
    stack = StackingRegressor([("near", KNeighborsRegressor(1))], final)
    # Replicates are copies, so a nearest neighbour is perfect only if they are split.
    fitted = bcv.compare({"m": stack}, X[GROUPS], Y[GROUPS], cv=3, groups=GROUPS).fits["m"]
    leaky = clone(stack).fit(X[GROUPS], Y[GROUPS])
    assert fitted.final_estimator_.coef_[0] < 0.7 < leaky.final_estimator_.coef_[0]


def test_groups_reach_encoders_and_ridge_cv():
    # Only a leak across a group's replicates could make the group's own label informative.
    y = np.random.default_rng(1).normal(size=12)[GROUPS]
    model = make_pipeline(TargetEncoder(target_type="continuous"), RidgeCV())
    fitted = bcv.compare({"m": model}, GROUPS[:, None], y, cv=3, groups=GROUPS).fits["m"]
    assert fitted[-1].coef_[0] < 0.3 < clone(model).fit(GROUPS[:, None], y)[-1].coef_[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GridSearchCV(Ridge(), {"alpha": [1]}, cv=KFold(3)), "cuts through groups"),
        (bcv.Select(NEIGHBOURS, KFold(3)), "cuts through groups"),
        (bcv.Select(NEIGHBOURS, 9), "9 folds from 8 groups"),
        (BaggingRegressor(RidgeCV()), "cannot reach the RidgeCV"),
    ],
)
def test_inner_loops_that_would_leak_are_refused(model, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare({"m": model}, X, Y, cv=3, groups=GROUPS)


def test_no_mayonnaise_sample_straddles_a_split_at_either_level():
    data, sizes = shared("mayonnaise"), []

    class Watchful(ClassifierMixin, BaseEstimator):
        def __init__(self, c=0):
            self.c = c

        def fit(self, X, y):
            self.samples_, self.classes_ = set(X.sample_id), np.unique(y)
            return self

        def predict(self, X):
            sizes.append((len(self.samples_), len(self.samples_ & set(X.sample_id))))
            return np.full(len(X), self.classes_[self.c])

        def predict_proba(self, X):
            return (self.predict(X)[:, None] == self.classes_) * 1.0

    models = {
        "select": bcv.Select(bcv.family(Watchful(), {"c": [0, 1]}), cv=3),
        "search": GridSearchCV(Watchful(), {"c": [0, 1]}, cv=3),
        "calibrated": CalibratedClassifierCV(Watchful(), cv=3),
    }
    bcv.compare(
        models, data, data.oil_type, cv=bcv.Folds(3, repeats=2), groups=data.sample_id, n_jobs=1
    )
    trained, shared_samples = np.transpose(sizes)
    assert trained.min() < 30 < trained.max()
    assert not shared_samples.any()


def test_pymc_candidates_are_chosen_by_inner_psis_loo():
    y = (
        X[:, 0]
        + np.where(np.arange(48) < 24, 0, 2) * X[:, 1]
        + np.random.default_rng(1).normal(size=48)
    )
    candidates = bcv.family(lambda p: conjugate_model(X[:, :p], y), {"p": [1, 2]})
    result = bcv.compare({"m": bcv.Select(candidates, bcv.LOO(), metric="elpd")}, cv=KFold(2))
    expected, choices = np.empty(48), []
    for train, test in KFold(2).split(X):
        inner = [
            exact_scores(conjugate_covariance(X[train, :p]), y[train], each_left_out(24))[0].sum()
            for p in (1, 2)
        ]
        p = 1 + int(np.argmax(inner))
        choices.append(f"p={p}")
        expected[test] = exact_scores(conjugate_covariance(X[:, :p]), y, [(train, test)])[0][test]
    assert result.choices.choice.tolist() == choices == ["p=2", "p=1"]
    assert_within_mcse(point(result), expected)
    assert "posterior" in result.fits["m"].best_estimator_.children


def test_select_is_an_estimator_that_can_end_a_pipeline():
    family = bcv.family(GaussianNB(), {"var_smoothing": [99, 0.01]})
    select = bcv.Select(family, cv=3, metric="elpd")
    model, y = make_pipeline(StandardScaler(), select), np.where(Y > 0, "up", "down")
    expected = cross_val_predict(model, X, y, cv=KFold(3), method="predict_proba")[:, 1]
    result = bcv.compare({"m": model}, X, y, cv=KFold(3))
    np.testing.assert_allclose(point(result).prediction, expected)
    assert result.fits["m"][-1].best_label_ == result.fits["m"][-1].scores_.idxmax()
    assert result.fits["m"][-1].best_label_ == "var_smoothing=0.01"


def test_a_pipeline_that_ends_in_select_has_a_density_and_keeps_groups():
    select = bcv.Select(bcv.family(bcv.BayesianLinear(), {"alpha": [999, 1]}), GroupKFold(3))
    result = bcv.compare(
        {"m": make_pipeline(StandardScaler(), select)}, X, Y, cv=GroupKFold(3), groups=GROUPS
    )
    for train, test in GroupKFold(3).split(X, Y, GROUPS):
        scaled = StandardScaler().fit(X[train]).transform(X)
        winner = clone(select).fit(scaled[train], Y[train], GROUPS[train]).best_estimator_
        alone = bcv.compare({"m": winner}, scaled, Y, cv=[(train, test)])
        np.testing.assert_allclose(point(result).elpd[test], point(alone).elpd[test])
    assert "no_density" not in codes(result)
    assert len(result.choice_shares()) == 2


def test_what_went_wrong_while_choosing_is_reported():
    design, y = with_outlier()
    select = bcv.Select({"a": refittable(design, y)}, bcv.LOO(refit=False), metric="elpd")
    with pytest.warns(bcv.ParetoKWarning) as caught:
        result = bcv.compare({"m": select}, cv=[(np.arange(4, 20), np.arange(4))])
    assert any("unrepaired" in str(warning.message) for warning in caught)
    found = finding(result, "unrepaired")
    assert (found.model, found.rows) == ("m", (19,))
    assert "while choosing for its candidate 'a'" in found.message


class Unfittable(bcv.BayesianLinear):
    def fit(self, X, y):
        pytest.fail("a fit started")


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("select", "groups", "message"),
    [
        (bcv.Select({"a": Unfittable()}, bcv.WAIC(), metric="elpd"), None, "needs a posterior"),
        (bcv.Select({"a": Unfittable()}, bcv.WAIC(), metric="elpd"), GROUPS, "not a group"),
        (bcv.Select({"a": Unfittable()}, bcv.WAIC()), None, "only an ELPD"),
        (bcv.Select({"a": Unfittable(), "b": Ridge()}, metric="crps"), None, "no predictive"),
        (
            bcv.Select({"a": Unfittable(), "b": LogisticRegression()}, metric="elpd"),
            None,
            "densities",
        ),
        # The smallest training set has enough groups, and the other does not.
        (bcv.Select({"a": Unfittable()}, 3), np.minimum(np.arange(48) // 2, 6), "3 folds from 1"),
    ],
)
def test_select_refuses_before_any_fit(select, groups, message, piped):
    model = make_pipeline(StandardScaler(), select) if piped else select
    halves = [(np.arange(12), np.arange(12, 48)), (np.arange(12, 48), np.arange(12))]
    cv = 3 if groups is GROUPS else halves
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare({"first": Unfittable(), "m": model}, X, (Y > 0) * 1, cv=cv, groups=groups)


@pytest.mark.parametrize("outer", [bcv.Select, bcv.Stack])
def test_rank_by_reaches_a_select_among_candidates(outer):
    inner = bcv.Select(NEIGHBOURS, cv=2)
    models = {"m": make_pipeline(StandardScaler(), outer({"inner": inner}, cv=4))}
    told = {"m": make_pipeline(StandardScaler(), bcv.Select(NEIGHBOURS, cv=2, metric="bias"))}
    found, expected = (bcv.compare(one, X, Y, cv=6, rank_by="bias") for one in (models, told))
    np.testing.assert_allclose(point(found).prediction, point(expected).prediction)
    assert inner.metric is None
