"""The optimism, the influential units, and the cautions about the recommended model."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import bayescv as bcv
from bayescv.results.decisions.baseline import _errors_of_mean
from bayescv.results.decisions.evidence import gap
from bayescv.stats.uncertainty import selection
from bayescv.stats.uncertainty.differences import Sample
from bayescv.stats.uncertainty.uniformity import uniformity_test
from examples.benchmarks import trust
from tests.support import FILES, codes, finding, regression, stored


class Column(DummyRegressor):
    """Predicts one column of X, whatever it is fitted to."""

    def __init__(self, column=0):
        super().__init__()
        self.column = column

    def predict(self, X):
        return X[:, self.column]


def columns(X, y, cv=None, **options):
    models = {f"c{column}": Column(column) for column in range(X.shape[1])}
    return bcv.compare(models, X, y, cv=cv or KFold(3), **options)


@pytest.mark.parametrize("kind", ["rows", "weights", "groups", "overlap", "trials", "many trials"])
def test_the_correction_takes_equal_models_back_to_their_true_score(kind):
    rng, raw, corrected = np.random.default_rng(0), [], []
    for seed in range(30):
        merits, sample = rng.normal(size=(20, 120)), Sample(np.ones(120))
        if kind == "weights":
            sample = replace(sample, weights=rng.exponential(size=120))
        elif kind == "groups":
            merits, sample = merits[:, :30].repeat(4, 1), Sample(np.ones(120), np.arange(120) // 4)
        elif kind == "overlap":
            merits, sample = merits + np.roll(merits, 1, 1), replace(sample, overlap=1)
        elif "trials" in kind:
            merits = np.random.default_rng(1).normal(size=(20, 30))
            merits -= merits.mean(axis=1, keepdims=True)
            sample = Sample(rng.multinomial(10**8 if "many" in kind else 300, [1 / 30] * 30))
        means = np.array([sample.total(one) / sample.size for one in merits])
        raw.append(means.max())
        corrected.append(means.max() - selection.optimism(merits[np.argsort(-means)], sample, seed))
    error = np.std(corrected) / np.sqrt(30)
    assert np.mean(raw) > 10 * error
    assert abs(np.mean(corrected)) < 4 * error + 0.05 * np.mean(raw)


def test_the_optimism_agrees_over_forms_of_the_mse_and_is_in_the_verdict():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 200)), np.zeros(100) + 0.01 * rng.normal(size=100)
    result = columns(X, y)
    mse = result.optimism()
    assert mse.score == result.table.mse.min() < 0.8
    assert mse.corrected == pytest.approx(1, abs=0.15)
    assert "Being the best of 200 flatters" in str(result.verdict)
    few = columns(X[:, :10], y).optimism().corrected
    for name, expected in {"rmse": few**0.5, "r2": 1 - few / y.var()}.items():
        found = columns(X[:, :10], y, rank_by=name).optimism()
        assert found.corrected == pytest.approx(expected)
    for name in ("bias", "neg_max_error"):
        with pytest.raises(bcv.InputError, match="nested CV"):
            columns(X[:20, :2], y[:20], rank_by=name).optimism()


def test_a_total_has_the_optimism_of_its_mean_times_the_rows():
    X, y = regression(40)
    models = bcv.family(bcv.BayesianLinear(), {"alpha": [10, 3, 1, 0.1]})
    total, mean = (
        bcv.compare(models, X, y, cv=bcv.LOO(), rank_by=name).optimism()
        for name in ("elpd", "log_score")
    )
    assert total.corrected < total.score
    np.testing.assert_allclose(total, 40 * mean)


def test_a_model_far_ahead_owes_nothing_to_luck_even_beside_a_wild_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3)) * [1, 4, 1]
    X[0, 2] = 100
    result = columns(X, 0.1 * rng.normal(size=100))
    assert result.optimism().optimism == 0
    assert "flatters" not in str(result.verdict)


@pytest.mark.parametrize("metric", ["mse", "r2", "sep", "roc_auc", "explained_variance"])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_influence_equals_leaving_units_out(metric, is_grouped, tmp_path):
    rng = np.random.default_rng(0)
    y, weights = np.arange(36) % 2, rng.uniform(0.5, 2, 36)
    X = y[:, None] + rng.normal(size=(36, 2))
    units = np.array([f"<g{row // 3}>" for row in range(36)]) if is_grouped else np.arange(36)
    groups = units if is_grouped else None
    result = columns(X, y, groups=groups, sample_weight=weights, rank_by=metric)
    table = bcv.load(result.save(tmp_path / "a.nc")).influence()

    def merit(guess, kept):
        if metric in ("roc_auc", "explained_variance"):
            function = getattr(metrics, f"{metric}_score")
            parts = [test[kept[test]] for _, test in KFold(3).split(X)]
            parts = [at for at in parts if len(set(y[at])) > (metric == "roc_auc")]
            scores = [function(y[at], guess[at], sample_weight=weights[at]) for at in parts]
            return np.average(scores, weights=[weights[at].sum() for at in parts])
        if metric == "sep":
            variance = np.cov((y - guess)[kept], aweights=weights[kept], ddof=0)
            return -np.sqrt(variance * kept.sum() / (kept.sum() - 1))
        function = {"mse": metrics.mean_squared_error, "r2": metrics.r2_score}[metric]
        score = function(y[kept], guess[kept], sample_weight=weights[kept])
        return -score if metric == "mse" else score

    def lead(left_out):
        leader, rival = (X[:, int(table.attrs[role][1])] for role in ("leader", "rival"))
        return merit(leader, ~np.isin(units, left_out)) - merit(rival, ~np.isin(units, left_out))

    np.testing.assert_allclose(table.lead, [lead([unit]) for unit in table.index], atol=1e-12)
    assert table.joint_lead.iloc[-1] == pytest.approx(lead(table.index[table["shift"] < 0]))
    if metric == "mse":
        shifts = sorted(abs(lead([unit]) - lead([])) for unit in np.unique(units))
        np.testing.assert_allclose(table["shift"].abs(), shifts[::-1][:10])


def test_trials_count_as_the_rows_that_they_stand_for():
    X, y = regression(12, 2)
    trials = np.random.default_rng(0).integers(1, 5, 12)
    spread, record = columns(X.repeat(trials, axis=0), y.repeat(trials)), columns(X, y)._record
    designs = {"kfold": replace(record.designs["kfold"], trials=trials)}
    packed = bcv.Result(replace(record, designs=designs, _rankings={}))
    np.testing.assert_allclose(packed.influence().astype(float), spread.influence().astype(float))
    np.testing.assert_allclose(packed.optimism(), spread.optimism())


def test_a_row_that_the_rival_rules_out_comes_first():
    draws = np.random.default_rng(0).normal(-1, 0.01, (200, 30))
    ruling_out = np.where(np.arange(30) == 4, -np.inf, draws + 0.1)
    models = {"a": stored(draws), "b": stored(ruling_out)}
    result = bcv.compare(models, cv=bcv.LOO(), rank_by="elpd")
    table = result.influence()
    assert (table.index[0], table.survives.tolist()) == (4, [False] + [True] * 9)
    assert result.optimism().optimism == 0


def test_an_order_that_rests_on_one_row_does_not_survive_it():
    X = np.tile([1.1, 1.0], (30, 1))
    X[7, 1] = 9
    index = [f"r{row}" for row in range(30)]
    y = pd.Series(np.linspace(-0.1, 0.1, 30), index)
    table = columns(X, y).influence()
    assert (table.index[0], table.attrs["leader"]) == ("r7", "c0")
    assert table.survives.tolist() == [False] + [True] * 9
    assert not table.joint_survives.any()
    with pytest.raises(bcv.InputError, match="two models"):
        columns(X[:, :1], y).influence()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_file_of_any_format_gives_both(version):
    loaded = bcv.load(FILES / f"format-{version}.nc")
    found, table = loaded.optimism(), loaded.influence()
    metric, cv = found.attrs["metric"], found.attrs["cv"]
    assert found.score == loaded.table.loc[(found.name, cv), metric]
    assert abs(found.corrected - found.score) == pytest.approx(found.optimism)
    assert table.attrs["lead"] == pytest.approx(abs(loaded.differences()["diff"].iloc[1]))


@pytest.mark.parametrize("n", [2, 50, 2000, 20_000])
def test_the_uniformity_test_is_that_of_arviz(n):
    for power in (1, 1 + 3 / np.sqrt(n)):
        values = np.random.default_rng(n).random(n) ** power
        expected = array_stats.uniformity_test(values)[0]
        tolerance = 1e-6 if n <= 2000 else 0.15
        assert uniformity_test(values).p_value == pytest.approx(expected, tolerance, 1e-12)


@pytest.mark.parametrize("kind", ["rows", "groups", "forecasts", "panel", "panel ahead"])
def test_the_baseline_is_what_a_dummy_scores(kind):
    X, y = regression(24)
    options = {
        "rows": {"cv": bcv.LOO(), "test": np.arange(4)},
        "groups": {"cv": bcv.LOO(), "groups": np.arange(24) % 5},
        "forecasts": {"cv": bcv.LFO(8, horizon=3), "test": np.arange(20, 24)},
        "panel": {"cv": bcv.LFO(2), "groups": np.arange(24) // 4},
        "panel ahead": {"cv": bcv.LFO(2, 3, 2), "groups": np.arange(24) ** 2 // 70},
    }[kind]
    weights = np.linspace(0.5, 2, 24)
    record = bcv.compare({"m": DummyRegressor()}, X, y, sample_weight=weights, **options)._record
    cv = record.schemes[0]
    np.testing.assert_allclose(
        _errors_of_mean(record, cv)[0], record.ranking(cv, "mse").values["m"]
    )


def raised(case, seed):
    models, X, y, options = case(np.random.default_rng(seed))
    return codes(bcv.compare(models, X, y, **options)) & set(trust.CAUTIONS)


def test_sound_models_seldom_raise_a_caution():
    found = [raised(case, seed) for case in trust.SOUND.values() for seed in range(3)]
    assert sum(map(bool, found)) <= 4


@pytest.mark.parametrize(
    ("case", "code"),
    [
        ("skew", "miscalibrated"),
        ("overconfident", "miscalibrated"),
        ("noise", "no_skill"),
        ("best of 30 on noise", "no_skill"),
        ("penalties too high", "grid_edge"),
    ],
)
def test_faults_raise_their_caution(case, code):
    assert any(code in raised(trust.FAULTY[case], seed) for seed in range(4))


@pytest.mark.parametrize("metric", [None, "roc_auc", "accuracy"])
def test_the_base_rate_has_no_skill_but_is_calibrated(metric):
    X, y = regression(60)
    result = bcv.compare({"m": DummyClassifier()}, X, y > 0.5, cv=bcv.LOO(), rank_by=metric)
    assert "base rate" in finding(result, "no_skill").message
    assert "miscalibrated" not in codes(result)


def test_a_shifted_classifier_is_told_which_way():
    X, y = regression(400)
    model = LogisticRegression(class_weight={0: 1, 1: 20})
    message = finding(bcv.compare({"m": model}, X, y > 1, cv=3), "miscalibrated").message
    assert "too high" in message


def test_a_limit_is_no_edge_and_the_order_of_a_grid_does_not_matter():
    X, y = regression(100)
    for alphas, expected in [([1e4, 100, 1e3], True), ([1e4, 1e3, 0], False)]:
        result = bcv.compare(bcv.family(Ridge(), {"alpha": alphas}), X, y, cv=3)
        assert ("grid_edge" in codes(result)) == expected


def test_a_monte_carlo_error_is_noted_only_if_it_could_reverse_the_order():
    rng = np.random.default_rng(0)
    draws = rng.normal(-1, 0.4, (200, 400))
    for behind, expected in [(0.0001, True), (0.05, False)]:
        models = {"a": stored(draws), "b": stored(draws - behind)}
        result = bcv.compare(models, cv=bcv.LOO())
        assert ("monte_carlo_error" in codes(result)) == expected


def test_the_plot_gives_the_p_value_of_the_table():
    X, y = regression(200)
    result = bcv.compare({"m": bcv.BayesianLinear()}, X, y, cv=bcv.LOO())
    label = result.plot.calibration().get_legend().get_texts()[0].get_text()
    assert label == f"m (p = {result.calibration().uniformity_p.item():.2g})"


@pytest.mark.parametrize("wrap", [lambda one: one, make_pipeline])
def test_a_penalty_of_1_is_an_edge_but_a_count_of_1_is_not(wrap):
    X, y = regression(100, noise=0.01)
    prefix = "ridge__" if wrap is make_pipeline else ""
    penalties = bcv.family(wrap(Ridge()), {f"{prefix}alpha": [1000, 100, 10, 1]})
    assert "grid_edge" in codes(bcv.compare(penalties, X, y, cv=3))
    counts = bcv.family(KNeighborsRegressor(), {"n_neighbors": [60, 30, 1]})
    assert "grid_edge" not in codes(bcv.compare(counts, X, y, cv=3))


def test_a_wild_model_adds_nothing_to_the_optimism_of_a_scorer():
    y = np.random.default_rng(0).normal(size=60)
    X = np.column_stack([0 * y, np.r_[1e4, y[1:]]])
    assert columns(X, y, rank_by="neg_root_mean_squared_error").optimism().optimism == 0


def test_tables_of_labels_avoid_the_scheme_that_tips_them():
    X, y = regression(60)
    models = bcv.family(RidgeClassifier(), {"alpha": [1e9, 1]})
    schemes = {"kfold": 5, "loo": bcv.LOO()}
    result = bcv.compare(models, X, y > np.median(y), cv=schemes, rank_by="accuracy")
    assert result.table.accuracy[:, "loo"].iloc[0] == 0
    for table in (result.curve(), result.by(np.zeros(60))):
        np.testing.assert_allclose(table.accuracy, result.table.accuracy[:, "kfold"])


def test_no_interval_is_clear_within_the_floor():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 2)), rng.random(1000) < 0.5
    models = {"a": RidgeClassifier(), "b": RidgeClassifier(fit_intercept=False), "c": GaussianNB()}
    record = bcv.compare(models, X, y, cv=5, rank_by="roc_auc")._record
    for pair in itertools.combinations(models, 2):
        found = gap(record, "kfold", "roc_auc", *pair)
        assert found.margin >= found.floor


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("are_tied", [False, True])
@pytest.mark.parametrize(
    ("loss", "is_refused"),
    [
        (lambda y, said: np.median(abs(y - said)), True),
        (lambda y, said: np.quantile(abs(y - said), 0.9), True),
        (lambda y, said: abs(y - said).max(), True),
        (lambda y, said: np.mean(abs(y - said) ** 1.5), False),
        (lambda y, said: np.mean((y - said).clip(0)), False),
        (lambda y, said: -stats.spearmanr(y, said).statistic, False),
    ],
)
def test_the_optimism_of_a_quantile_is_refused_whoever_wrote_it(loss, is_refused, are_tied, seed):
    rng = np.random.default_rng(seed)
    y = rng.poisson(3, 60) * 1.0 if are_tied else 1e6 + rng.normal(size=60)
    own = {"own": metrics.make_scorer(loss, greater_is_better=False)}
    result = columns(y[:, None] + rng.normal(size=(60, 3)), y, metrics=own, rank_by="own")
    if is_refused:
        with pytest.raises(bcv.InputError, match="median or a maximum"):
            result.optimism()
    else:
        assert result.optimism().corrected <= result.table.own.max()
