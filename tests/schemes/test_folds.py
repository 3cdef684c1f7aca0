import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import spatial, stats
from sklearn import model_selection as ms
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from tests.support import NUTS, QUICK, codes, conjugate_model, finding, point, regression, stored

X, Y = regression(36)
GROUPS = np.arange(36) // 3
PLACES = np.random.default_rng(0).uniform(0, 10, (36, 2))
MODELS = {"m": Ridge(), "near": KNeighborsRegressor(3)}


def by_hand(model, splits):
    """Each row's squared error, averaged over the splits that test it."""
    squares = np.full((len(splits), 36), np.nan)
    for row, (train, test) in zip(squares, splits, strict=True):
        row[test] = (model.fit(X[train], Y[train]).predict(X[test]) - Y[test]) ** 2
    return pd.DataFrame(squares).mean().to_numpy()


@pytest.mark.parametrize(
    "splitter",
    [
        ms.ShuffleSplit(1, test_size=0.3, random_state=0),
        ms.ShuffleSplit(4, test_size=0.3, random_state=0),
        ms.RepeatedKFold(n_splits=4, n_repeats=3, random_state=0),
        ms.TimeSeriesSplit(4, gap=2),
        ms.LeaveOneOut(),
        ms.PredefinedSplit(np.arange(36) % 4 - 1),
    ],
)
def test_every_design_equals_a_loop(splitter):
    splits = list(splitter.split(X))
    first, second = (by_hand(model, splits) for model in MODELS.values())
    tested = ~np.isnan(first)
    for cv in (splitter, splits, iter(splits)):
        result = bcv.compare(MODELS, X, Y, cv=cv)
        np.testing.assert_allclose(point(result).squared_error, first)
        assert result.table.mse.tolist() == pytest.approx(
            [first[tested].mean(), second[tested].mean()]
        )
        assert result.table.mse_diff_se.max() == pytest.approx(stats.sem((first - second)[tested]))
        assert ("untested_rows" in codes(result)) == (not tested.all())


def test_repeats_do_not_shrink_the_error_and_report_their_spread():
    once = list(ms.KFold(4).split(X))
    single, repeated = (bcv.compare(MODELS, X, Y, cv=splits).table for splits in (once, once * 9))
    np.testing.assert_allclose(
        repeated[["mse_se", "mse_diff_se"]], single[["mse_se", "mse_diff_se"]]
    )
    splits = list(ms.RepeatedKFold(n_splits=4, n_repeats=5, random_state=0).split(X))
    repeats = [by_hand(Ridge(), splits[start : start + 4]).mean() for start in range(0, 20, 4)]
    table = bcv.compare(MODELS, X, Y, cv=splits).table
    assert table.mse_repeat_sd["m", "kfold"] == pytest.approx(np.std(repeats, ddof=1))
    assert (
        bcv.compare(
            MODELS, X, Y, cv=bcv.Folds(4, repeats=3), groups=GROUPS
        ).table.mse_repeat_sd.min()
        > 0
    )


def test_whatever_is_left_unseeded_takes_the_seed():
    def table(seed):
        models = {"a": RandomForestRegressor(3), "b": RandomForestRegressor(3)}
        return bcv.compare(models, X, Y, cv=ms.KFold(3, shuffle=True), seed=seed).table

    assert table(0).equals(table(0))
    assert not table(0).equals(table(1))
    assert (table(0).mse_diff == 0).all()


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_an_integer_is_stratified_for_classes(groups):
    y = (np.arange(36) < 12) * 1
    layout = (
        bcv.compare({"m": LogisticRegression()}, X, y, cv=4, groups=groups)
        ._record.designs["kfold"]
        .layout
    )
    assert ((layout == 2) @ y).tolist() == [3] * 4


def test_spatial_blocks_keep_their_distance_and_cluster_the_error():
    blocks = bcv.SpatialBlocks(PLACES, 3.4, n_splits=3, buffer=1.0)
    splits = list(blocks.split(X))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(36))
    for train, test in splits:
        assert spatial.distance.cdist(PLACES[train], PLACES[test]).min() >= 1
        assert not set(blocks.blocks[train]) & set(blocks.blocks[test])
    squares = by_hand(Ridge(), splits)
    sums = np.bincount(blocks.blocks, squares - squares.mean())
    table = bcv.compare({"m": Ridge()}, X, Y, cv=blocks).table
    assert table.mse_se.item() == pytest.approx(np.sqrt(len(sums)) * sums.std(ddof=1) / 36)


def test_a_final_test_set_is_untouched():
    models = {"m": bcv.BayesianLinear(), "pymc": conjugate_model(X, Y)}
    result = bcv.compare(models, X, Y, test=np.arange(36) >= 28, sampler=QUICK)
    alone = bcv.compare({"m": bcv.BayesianLinear()}, X[:28], Y[:28])
    np.testing.assert_allclose(result.table.elpd["m"].iloc[:3], alone.table.elpd["m"])
    final = Ridge().fit(X[:28], Y[:28]).predict(X[28:])
    np.testing.assert_allclose(point(result, cv="test").prediction[28:], final)
    np.testing.assert_allclose(result.fits["m"].predict(X[28:]), final)
    moved = np.r_[Y[:28], Y[28:] + 1]
    other = bcv.compare({"pymc": conjugate_model(X, moved)}, test=range(28, 36), sampler=QUICK)
    np.testing.assert_array_equal(
        other.table.elpd["pymc"].iloc[:3], result.table.elpd["pymc"].iloc[:3]
    )
    assert result.verdict.cv != "test"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": ms.KFold(5), "groups": GROUPS}, "KFold cuts through groups"),
        ({"cv": 4, "test": [0, 1], "groups": GROUPS}, "test cuts through groups"),
        ({"cv": ms.GroupKFold(3)}, "GroupKFold cannot split"),
        ({"cv": ms.KFold(50)}, "KFold cannot split"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "trains on rows that it tests"),
        ({"cv": [([0, 1, 2], [36])]}, "there are 36 rows"),
        ({"cv": [([0, 1, 1], [3])]}, "a row twice"),
        ({"cv": [([0, 1, 2], [3])], "test": [1]}, "final test set"),
        ({"cv": []}, "no split that"),
        ({"cv": ms.LeavePOut(12)}, "past the limit"),
        ({"cv": bcv.Folds(5, repeats=10**9)}, "past the limit"),
        ({"cv": itertools.repeat(([0, 1, 2], [3]))}, "past the limit"),
        ({"cv": bcv.SpatialBlocks(PLACES, 99)}, "smaller block_size"),
        ({"cv": bcv.SpatialBlocks(PLACES[:9], 1)}, "9 coordinates for 36 rows"),
        ({"cv": bcv.LOO(joint=True)}, "Pass groups"),
    ],
)
def test_bad_designs_are_refused(options, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare({"m": Ridge()}, X, Y, **options)


@pytest.mark.parametrize(("n_rare", "cv"), [(3, 5), (1, None), (1, bcv.LOO()), (4, ms.KFold(3))])
def test_a_class_too_rare_for_the_folds_is_refused(n_rare, cv):
    y = np.where(np.arange(36) < n_rare, "scarce", "usual")
    with pytest.raises(bcv.InputError, match=r"class scarce.*too rare"):
        bcv.compare({"m": LogisticRegression()}, X, y, cv=cv)


def test_the_default_adapts_to_a_rare_class_and_few_rows():
    result = bcv.compare({"m": LogisticRegression()}, X[:8], np.arange(8) < 3)
    assert np.isfinite(result.table.elpd).all()


LEARNERS = {
    "ridge": Ridge(),
    "linear": make_pipeline(StandardScaler(), bcv.BayesianLinear()),
    "conjugate": bcv.BayesianLinear(),
    "selected": make_pipeline(SelectKBest(f_regression, k=1), bcv.BayesianLinear()),
    "lasso": LassoCV(alphas=3, cv=2),
    "noise": bcv.WithNoise(KNeighborsRegressor(2), cv=2),
    "pls": bcv.family(PLSRegression(), {"n_components": [1, 2]}),
    "nested": bcv.Select(bcv.family(Ridge(), {"alpha": [90, 9, 0.1]}), cv=2),
}


@pytest.mark.parametrize(
    "options",
    (
        [
            {"cv": 3},
            {"cv": bcv.Folds(3, repeats=2)},
            {"cv": bcv.LOO()},
            {"cv": bcv.LOO(), "groups": GROUPS},
            {"cv": bcv.LFO(24)},
            {"cv": bcv.SpatialBlocks(PLACES, 3.4, 3)},
        ]
    ),
)
def test_a_rows_own_y_never_changes_its_prediction(options):
    def predictions(y):
        return bcv.compare(LEARNERS, X, y, **options).pointwise.prediction.values[:, 0]

    before = predictions(Y)
    for row in (29, 34):
        after = predictions(Y + 50 * (np.arange(36) == row))
        np.testing.assert_allclose(after[:, row], before[:, row], atol=1e-9)
        assert not np.allclose(after, before, equal_nan=True)


def test_nor_does_it_change_a_sampled_prediction():
    def prediction(y):
        models = {"pymc": conjugate_model(X, y), "glm": bcv.BayesianGLM()}
        result = bcv.compare(models, X, y, cv=bcv.Folds(3, refit=False), sampler=QUICK | NUTS)
        return result.pointwise.prediction.sel(obs=0)

    np.testing.assert_array_equal(prediction(Y), prediction(np.r_[50, Y[1:]]))


def test_selection_among_ten_thousand_noise_features_scores_at_chance():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 10_000)), rng.normal(size=60)
    model = make_pipeline(SelectKBest(f_regression, k=10), bcv.BayesianLinear())
    nested = bcv.Select(bcv.family(model, {"selectkbest__k": [2, 10]}), cv=2)
    schemes = {"k": 5, "loo": bcv.LOO(), "lfo": bcv.LFO(20), "waic": bcv.WAIC()}
    result = bcv.compare({"m": model, "nested": nested}, X, y, cv=schemes, metrics="r2")
    assert len(result.table) == 6
    assert (result.table.r2 < 2 * result.table.r2_se).all()
    assert finding(result, "not_computed").cv == "waic"
    leaked = bcv.compare({"m": model[-1]}, model[0].fit_transform(X, y), y, cv=5, metrics="r2")
    assert leaked.table.r2.item() > 0.4


def matrix_draws(**options):
    return bcv.Bayes(stored(np.zeros((100, 12, 3)), X[:12]), refit=lambda *_: None, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": ms.PredefinedSplit(np.arange(12) % 3)},
        {"cv": list(ms.KFold(3).split(X[:12]))},
        {"cv": 3, "test": [10, 11]},
    ],
)
def test_splits_made_for_the_rows_of_a_matrix_do_not_score_its_first_cells(options):
    with pytest.raises(bcv.InputError, match="by='row'"):
        bcv.compare({"m": matrix_draws()}, **options)


def test_a_predefined_split_of_fewer_rows_is_refused():
    with pytest.raises(bcv.InputError, match="made for 12 rows, but 36"):
        bcv.compare(MODELS, X, Y, cv=ms.PredefinedSplit(np.arange(12) % 3))


def test_row_labels_are_never_taken_for_positions():
    features, y = regression(40)
    frame = pd.DataFrame(features, np.random.default_rng(0).permutation(40))
    mask, models = frame[0] > 0, {"m": Ridge()}
    by_mask = bcv.compare(models, frame, y, cv=2, test=mask).table
    by_position = bcv.compare(models, features, y, cv=2, test=np.flatnonzero(mask)).table
    np.testing.assert_allclose(by_mask.mse, by_position.mse)
    for options, words in [
        ({"test": mask.sort_index()}, "different order"),
        ({"test": frame.index[mask]}, "index of row labels"),
        ({"cv": [(frame.index[mask], frame.index[~mask])]}, "index of row labels"),
    ]:
        with pytest.raises(bcv.InputError, match=words):
            bcv.compare(models, frame, y, **options)
