"""Effects by segment, against regression algebra, Beta posteriors and plain differences."""

from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescv as bcv
from bayescv.models.pymc.glm import GLM
from bayescv.results.tables.segment_gaps import clearest_gaps
from tests.support import QUICK, shared

# About as many independent draws as a quick fit is worth.
N_EFFECTIVE = 400


def compare(models, *data, **options):
    return bcv.compare(models, *data, **{"cv": 2, "sampler": QUICK, "n_jobs": 1} | options)


def on(terms, last=None):
    """A model of some columns that are computed inside it."""
    step = FunctionTransformer(lambda X: np.column_stack(terms(X)).astype(float))
    return make_pipeline(step, bcv.BayesianLinear(1e-6) if last is None else last)


def added(X):
    return [X.arm, X.x, X.region == "north", X.region == "south"]


def crossed(X):
    return [*added(X), X.arm * (X.region == "north"), X.arm * (X.region == "south")]


def customers(n=600, seed=0):
    """The arm adds 0.5 in the east and the south, and 1.5 in the north."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": rng.integers(2, size=n), "x": rng.normal(size=n)})
    X["region"] = rng.choice(["east", "north", "south"], n)
    return X, 5 + X.x + X.arm * (0.5 + (X.region == "north")) + rng.normal(size=n)


@cache
def result():
    models = {
        "blind": on(lambda X: [X.arm]),
        "added": on(added),
        "coarse": on(lambda X: crossed(X)[:-1]),
        "trend": on(lambda X: [*added(X), X.arm * X.x]),
        "crossed": on(crossed),
    }
    return compare(models, *customers())


def assert_interval(row, names, exact, n_draws):
    expected = [exact.mean(), *exact.interval(0.95)]
    # A 2.5% point has 2.7 times the error of a mean.
    np.testing.assert_allclose(row[names], expected, atol=4 * 2.7 * exact.std() / np.sqrt(n_draws))


def test_effects_and_their_differences_are_those_of_least_squares():
    X, y = customers()
    design = np.column_stack([*crossed(X), np.ones(len(X))]).astype(float)
    coef, squares, *_ = np.linalg.lstsq(design, y)
    df = len(X) - len(coef)
    shape = np.linalg.inv(design.T @ design) * squares / df

    def exact(contrast):
        return stats.t(df, contrast @ coef, np.sqrt(contrast @ shape @ contrast))

    unit = np.eye(len(coef))
    effects = {"east": unit[0], "north": unit[0] + unit[4], "south": unit[0] + unit[5]}
    table = result().effect("arm", "crossed", by="region", reference_segment="south")
    assert table.index.names == ["region", "arm"]
    for region, effect in effects.items():
        row = table.loc[region, 1]
        assert_interval(row, ["diff", "low", "high"], exact(effect), 10_000)
        if region != "south":
            names = ["segment_diff", "segment_low", "segment_high"]
            assert_interval(row, names, exact(effect - effects["south"]), 10_000)
    raw = y.groupby([X.region, X.arm])
    np.testing.assert_allclose(table[["n", "observed"]], raw.agg(["size", "mean"]))


def test_by_equals_among_and_pools_to_the_overall_effect():
    X, _ = customers()
    table = result().effect("arm", "crossed", by=X.region.to_numpy())
    for region in ("east", "north", "south"):
        alone = result().effect("arm", "crossed", among=X.region == region)
        np.testing.assert_allclose(table.loc[region][alone.columns], alone, atol=1e-9)
    overall = result().effect("arm", "crossed")
    np.testing.assert_allclose(pd.DataFrame(table.attrs["overall"]), overall, atol=1e-9)
    some = result().effect("arm", "crossed", by="region", among=X.region != "south")
    np.testing.assert_allclose(some, table.drop("south"), atol=1e-9)


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        ("blind", "reads nothing that tells the segment 'east'"),
        ("added", "has no term"),
        ("trend", "has no term"),
        ("coarse", "differ between 'east' and 'south'"),
    ],
)
def test_a_model_that_ties_two_segments_is_refused(label, cause):
    with pytest.raises(bcv.InputError, match=cause):
        result().effect("arm", label, by="region")


@pytest.mark.parametrize("n_shops", [2, 30])
def test_segments_that_differ_only_in_their_mix_of_a_covariate_are_refused(n_shops):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": np.arange(1200) % 2, "shop": rng.integers(n_shops, size=1200)})
    X["x"] = rng.normal(size=1200) + 1.2 * X.shop / n_shops

    def terms(X):
        return [X.arm, X.x, X.arm * X.x, *(X.shop == shop for shop in range(1, n_shops))]

    def with_its_own(X):
        return [*terms(X), *(X.arm * (X.shop == shop) for shop in range(1, n_shops))]

    y = X.arm * X.x + rng.normal(size=1200)
    found = compare({"mix": on(terms), "own": on(with_its_own)}, X, y)
    with pytest.raises(bcv.InputError, match="has no term"):
        found.effect("arm", "mix", by="shop", bins=np.arange(-1, n_shops))
    assert found.effect("arm", by=X.shop.astype(str)).attrs["model"] == "own"


def test_such_a_model_is_passed_over_though_it_predicts_best():
    found = compare(
        {"added": on(added), "stiff": on(crossed, bcv.BayesianLinear(500))}, *customers()
    )
    assert found.effect("arm").attrs["model"] == "added"
    assert found.effect("arm", by="region").attrs["model"] == "stiff"


def test_bins_of_a_number_may_lie_close_on_a_trend():
    X, _ = customers()
    table = result().effect("arm", "trend", by="x", bins=20, reference_segment=0.0)
    assert table.index.unique(0).tolist() == result().by("x", bins=20).index.unique(0).tolist()
    centres = X.x.groupby(pd.cut(X.x, table.index.unique(0))).mean()
    slope = result().fits["trend"][-1].coef_[-1]
    gaps = table.xs(1, level="arm")
    np.testing.assert_allclose(gaps.segment_diff, slope * (centres - centres.loc[0.0]), atol=0.01)
    with pytest.raises(bcv.InputError, match="has no term"):
        result().effect("arm", "crossed", by="x")


def test_a_trend_serves_beside_other_interactions():
    X, y = customers()
    model = on(lambda X: [*crossed(X), X.arm * X.x])
    table = compare({"m": model}, X, y).effect("arm", by="x", bins=10)
    assert table.n.groupby("x").sum().tolist() == [60] * 10


def test_missing_values_are_a_segment_and_an_empty_cell_is_said():
    X, _ = customers()
    by = X.region.mask(X.region == "south")
    table, whole = (result().effect("arm", "crossed", by=one) for one in (by, "region"))
    np.testing.assert_allclose(table, whole)
    with pytest.warns(bcv.BayesCVWarning, match="No row has the level 1 in True"):
        table = result().effect("arm", "trend", by=((X.x > 1) & (X.arm == 0)).to_numpy())
    assert table.n[True, 1] == 0
    assert np.isnan(table.observed[True, 1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "arm"}, "another column"),
        ({"by": "absent"}, "no column 'absent'"),
        ({"by": np.arange(600).astype(str)}, "600 segments"),
        ({"by": "region", "reference_segment": "west"}, "one of the segments"),
        ({"bins": 3}, "Pass by="),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(bcv.InputError, match=cause):
        result().effect("arm", "crossed", **options)


def test_a_choice_of_a_transformed_model_leaves_out_the_test_set():
    X, y = customers()
    y, is_test = (y + 5) ** 2, np.arange(600) >= 450
    root = TransformedTargetRegressor(on(crossed), func=np.sqrt, inverse_func=np.square)
    chooser = bcv.Select({"blind": on(lambda X: [X.arm]), "root": root}, cv=2)
    found = compare({"m": chooser}, X, y, test=np.flatnonzero(is_test))
    table, (X, y) = found.effect("arm", by="region"), (X[~is_test], y[~is_test])
    design = np.column_stack([*crossed(X), np.ones(450)]).astype(float)
    coef, squares, *_ = np.linalg.lstsq(design, np.sqrt(y))
    for arm in (0, 1):
        roots = np.column_stack(crossed(X.assign(arm=arm))) @ coef[:-1] + coef[-1]
        means = pd.Series(roots**2 + squares / 443).groupby(X.region).mean()
        np.testing.assert_allclose(table["mean"].xs(arm, level="arm"), means, rtol=0.002)
    raw = y.groupby([X.region, X.arm])
    np.testing.assert_allclose(table[["n", "observed"]], raw.agg(["size", "mean"]))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.slow
def test_intervals_cover_the_truth(is_weighted):
    hits, truth = [], {"": 1.5, "segment_": 1.0}
    for seed in range(40):
        X, y = customers(300, seed)
        # A covariate that differs between the regions makes their errors move together.
        X["x"] += X.region == "north"
        weights = np.random.default_rng([seed, 1]).lognormal(0, 1, 300) if is_weighted else None
        found = compare({"m": on(crossed)}, X, y + (X.region == "north"), sample_weight=weights)
        row = found.effect("arm", by="region").loc["north", 1]
        north = X.region == "north"
        base = 5 + np.average(X.x[north], weights=weights[north] if is_weighted else None)
        truth["lift_"] = 1.5 / base
        hits.append([row[f"{k}low"] < value < row[f"{k}high"] for k, value in truth.items()])
    # At 5%, eight misses or more have a chance of 1 in 1,400.
    assert (40 - np.sum(hits, axis=0)).max() < 8


def test_weights_correct_the_segments_jointly():
    """On one slope, the effects in two bins share most of their error, which their gap lacks."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": np.arange(800) % 2, "x": rng.normal(size=800)})
    weights = np.where((X.x.abs() > 1) & (rng.random(800) < 0.5), 8.0, 1.0)
    y = X.x + X.arm + rng.normal(size=800)

    def terms(X):
        return [X.arm, X.x, X.arm * X.x]

    table = compare({"m": on(terms)}, X, y, sample_weight=weights).effect(
        "arm", by="x", bins=[-9, 0, 0.7, 9], reference_segment=0.5
    )
    design = np.column_stack([*terms(X), np.ones(800)])
    influences = np.linalg.solve(design.T * weights @ design, design.T * weights)
    residuals = (y - design @ influences @ y) / (1 - np.diag(design @ influences))
    middle, top = (np.average(X.x, weights=weights * X.x.between(*e)) for e in [(0, 0.7), (0.7, 9)])
    error = (top - middle) * np.linalg.norm(influences[2] * residuals)
    row = table.iloc[-1]
    assert (row.segment_high - row.segment_low) / 3.92 == pytest.approx(error, rel=0.1)
    assert row.observed == pytest.approx(np.average(y, weights=weights * X.arm * (X.x > 0.7)))
    assert row.n == (X.arm * (X.x > 0.7)).sum()


def test_among_many_segments_a_gap_is_seldom_reported_by_chance():
    rng, n_reported = np.random.default_rng(0), 0
    for _ in range(200):
        means = rng.normal(size=(5, 3)) + rng.normal(size=(500, 5, 3))
        n_reported += bool(clearest_gaps(means - means[..., :1]))
    # Ten are expected. There are twenty comparisons in each.
    assert 1 < n_reported < 24
    means[:, 3, 2] += 20
    gap = clearest_gaps(means - means[..., :1])[-1]
    assert (gap["level"], gap["higher"]) == (2, 3)


@pytest.mark.parametrize("unit", ["trial", "row"])
def test_counts_give_the_beta_posteriors(unit):
    arm, new = np.tile([0, 1], 4), np.repeat([0, 1], 4)
    visitors = np.array([900, 500, 100, 300, 200, 400, 700, 100])
    orders = np.array([80, 60, 12, 35, 40, 130, 150, 28])
    with pm.Model() as model:
        rate = pm.Beta("rate", 1, 1, shape=(2, 2))[pm.Data("new", new), pm.Data("arm", arm)]
        pm.Binomial("y", visitors, rate, observed=orders)
    table = compare({"m": model}, cv=bcv.WAIC(), unit=unit).effect("arm", by="new")
    n, k = (np.bincount(2 * new + arm, counts) for counts in (visitors, orders))
    np.testing.assert_allclose(table[["n", "observed"]], np.c_[n, k / n])
    rates = stats.beta(1 + k, 1 + n - k).rvs((200_000, 4), random_state=0).T
    exact = {"lift": rates[3] / rates[2] - 1, "segment": rates.T @ [1, -1, -1, 1]}
    for name, draws in exact.items():
        found = table.loc[(1, 1), [f"{name}_low", f"{name}_high"]]
        tolerance = 4 * 2.7 * draws.std() / np.sqrt(N_EFFECTIVE)
        np.testing.assert_allclose(found, np.quantile(draws, [0.025, 0.975]), atol=tolerance)


def answers():
    X, y = customers(2000)
    chances = special.expit(-1 + (X.region == "south") + X.arm * (0.5 + (X.region == "north")))
    is_yes = np.random.default_rng(1).random(len(y)) < chances
    return X, pd.Series(np.where(is_yes, "yes", "no"), name="y")


def assert_plain_rates(table, X, events):
    rates = events.groupby([X.region, X.arm])
    np.testing.assert_allclose(table.observed, rates.mean())
    assert ((table["mean"] - table.observed).abs() < 0.5 * rates.sem().to_numpy()).all()


def test_a_link_is_no_interaction_and_each_row_is_evaluated_once(monkeypatch):
    (X, y), glm = answers(), bcv.BayesianGLM("bernoulli")
    found = compare({"added": on(added, glm), "crossed": on(crossed, glm)}, X, y)
    with pytest.raises(bcv.InputError, match="has no term"):
        found.effect("arm", "added", by="region")
    assert_plain_rates(found.effect("arm", by="region"), X, y == "yes")
    sizes, evaluate = [], GLM._distribution

    def counting(self, eta, extras):
        sizes.append(len(eta))
        return evaluate(self, eta, extras)

    monkeypatch.setattr(GLM, "_distribution", counting)
    found.effect("arm", "crossed")
    overall, sizes[:] = sum(sizes), []
    found.effect("arm", "crossed", by="region")
    # A few rows of each segment are evaluated for the checks.
    assert sum(sizes) < 1.2 * overall


@pytest.mark.slow
@pytest.mark.parametrize(
    ("response", "event"), [("y", "yes"), ("y['no']", "no"), ("rebuilt", "yes")]
)
def test_bambi_gives_the_rates_of_its_event(response, event):
    X, y = answers()

    def build(X, y, left_side="y"):
        return bmb.Model(f"{left_side} ~ arm * region", X.assign(y=y), family="bernoulli")

    if response == "rebuilt":
        halves = [(np.arange(1000), np.arange(1000, 2000))]
        found = compare({"m": bcv.Rebuild(build)}, X, (y == "yes").astype(int), cv=halves)
    else:
        found = compare({"m": build(X, y, response)}, cv=bcv.WAIC())
    assert_plain_rates(found.effect("arm", by="region"), X, y == event)


def test_hillstrom_agrees_with_plain_differences_of_means():
    data = shared("hillstrom")

    def terms(X):
        mails = [X.segment == "Mens E-Mail", X.segment == "Womens E-Mail"]
        return [*mails, *(mail * X.mens for mail in mails), X.mens, X.recency, np.log(X.history)]

    X = data[["segment", "mens", "recency", "history"]]
    for outcome in ("visit", "conversion", "spend"):
        found = compare({"m": on(terms)}, X, data[outcome])
        table = found.effect("segment", reference="No E-Mail", by="mens")
        cells = data.groupby(["mens", "segment"])[outcome].agg(["size", "mean", "sem"])
        np.testing.assert_allclose(table[["n", "observed"]], cells[["size", "mean"]])
        control = cells.xs("No E-Mail", level="segment")
        plain = cells["mean"].sub(control["mean"], level="mens")
        errors = np.sqrt((cells["sem"] ** 2).add(control["sem"] ** 2, level="mens"))
        # Covariates explain little, so adjusting for them moves little.
        assert (np.abs(table["diff"].to_numpy() - plain) < 0.3 * errors).all()
