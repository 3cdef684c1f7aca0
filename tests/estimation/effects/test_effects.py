"""Effects against Beta posteriors, regression algebra, and Bambi's own predictions."""

import html
import re
from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from markdown_it import MarkdownIt
from scipy import special, stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import bayescv as bcv
from bayescv.report.effects import decision
from bayescv.results.tables.effects import LevelDraws, Question, effect_table
from tests.support import QUICK, stored

ARMS = ["control", "A", "B"]
VISITORS, ORDERS = np.array([2000, 1000, 500]), np.array([200, 125, 60])
# About as many independent draws as a quick fit is worth.
N_EFFECTIVE = 400


def compare(models, *data, **options):
    options = {"cv": bcv.LOO(refit=False), "sampler": QUICK, "n_jobs": 1} | options
    return bcv.compare(models, *data, **options)


@cache
def customers(n=240):
    """Arms that differ in x, so that their raw means mislead. The index is shuffled."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"arm": pd.Categorical(rng.choice(ARMS, n), ARMS)}, rng.permutation(n))
    data["x"] = rng.normal(size=n) + (data.arm == "A")
    data["shop"] = rng.choice(list("pqrst"), n)
    data["treated"] = data.arm != "control"
    data["y"] = 3 + data.x + 0.4 * data.treated + 0.5 * rng.normal(size=n)
    data["spend"] = np.exp(data.y / 3) * (rng.random(n) < 0.4 + 0.3 * data.treated)
    return data


def encoded(last, *kept):
    encoder = (OneHotEncoder(drop=["control"]), ["arm"])
    return make_pipeline(make_column_transformer(encoder, ("passthrough", ["x", *kept])), last)


def assert_from_draws(table, draws, n_effective=None):
    """`draws` has the levels first: the fit's own, or exact ones beside so many of the fit's."""
    gaps, spread = draws - draws[0], (draws - draws[0]).std(axis=1).max()
    error = 1e-7 if n_effective is None else 4 / np.sqrt(n_effective)
    expected = {
        "mean": (draws.mean(axis=1), spread),
        "diff": (gaps.mean(axis=1), spread),
        "low": (np.quantile(gaps, 0.025, axis=1), 2.7 * spread),
        "high": (np.quantile(gaps, 0.975, axis=1), 2.7 * spread),
        "lift": (draws.mean(axis=1) / draws[0].mean() - 1, 1.5 * spread / draws[0].mean()),
        "p_best": (np.eye(len(draws))[draws.argmax(axis=0)].mean(axis=0), 0.5),
        "expected_loss": ((draws.max(axis=0) - draws).mean(axis=1), spread),
        "lift_low": (np.quantile(gaps / draws[0], 0.025, axis=1), 4 * spread / draws[0].mean()),
        "lift_high": (np.quantile(gaps / draws[0], 0.975, axis=1), 4 * spread / draws[0].mean()),
    }
    assert list(table.columns) == [*expected, "n", "observed"]
    for name, (values, scale) in expected.items():
        np.testing.assert_allclose(table[name], values, 0, error * scale, err_msg=name)


def beta_draws():
    return stats.beta(1 + ORDERS, 1 + VISITORS - ORDERS).rvs((200_000, 3), random_state=0).T


def regression_draws():
    """Each arm's adjusted mean under flat priors, from least squares."""
    data = customers()
    design = np.column_stack([pd.get_dummies(data.arm), data.x - data.x.mean()]).astype(float)
    coef, squares, *_ = np.linalg.lstsq(design, data.y)
    df = len(data) - 4
    shape = np.linalg.inv(design.T @ design) * squares / df
    return stats.multivariate_t(coef, shape, df).rvs(200_000, random_state=0).T[:3]


def counts_model(arm, visitors, orders):
    with pm.Model() as model:
        rate = pm.Beta("rate", 1, 1, shape=3)
        pm.Binomial("y", visitors, rate[pm.Data("arm", arm)], observed=orders)
    return model


@cache
def linear_result():
    data = customers()
    blind = make_pipeline(make_column_transformer(("passthrough", ["x"])), bcv.BayesianLinear())
    models = {
        "ridge": encoded(Ridge(1e-6)),
        "blind": blind,
        "linear": encoded(bcv.BayesianLinear(1e-6)),
        "copy": encoded(bcv.BayesianLinear(), "treated"),
    }
    return compare(models, data[["arm", "x", "treated"]], data.y, cv=3)


def test_counts_give_the_beta_posteriors_even_after_their_data_change():
    model = counts_model([0, 1, 2], VISITORS, ORDERS)
    result = compare({"m": model}, unit="trial")
    pm.set_data({"arm": [1, 1]}, model)
    assert_from_draws(result.effect("arm"), beta_draws(), N_EFFECTIVE)
    assert result.by("arm").n_scored.tolist() == VISITORS.tolist()
    assert model["arm"].get_value().tolist() == [1, 1]


def test_many_rows_give_the_beta_posteriors_under_the_labels_of_x():
    arm = np.repeat([0, 1, 2], VISITORS)
    y = np.concatenate([np.arange(n) < k for n, k in zip(VISITORS, ORDERS, strict=True)])
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("rate", 1, 1, shape=3)[pm.Data("arm", arm)], observed=y)
    X = pd.DataFrame({"arm": pd.Categorical.from_codes(arm, ARMS)})
    table = compare({"m": model}, X, y).effect("arm")
    assert list(table.index) == ARMS
    assert_from_draws(table, beta_draws(), N_EFFECTIVE)
    numbered = compare({"m": model}, pd.DataFrame({"arm": arm + 1}), y).effect("arm")
    pd.testing.assert_frame_equal(numbered.loc[[1, 2, 3]].set_axis(table.index), table)


def test_a_linear_model_gives_the_adjusted_means():
    assert_from_draws(linear_result().effect("arm", "linear"), regression_draws(), 10_000)


def test_reference_and_direction():
    result, data = linear_result(), customers()[["arm", "x", "treated"]]
    table = result.effect("arm", "linear", "B", higher_is_better=False)
    means = [result.fits["linear"].predict(data.assign(arm=arm)).mean() for arm in ARMS]
    np.testing.assert_allclose(table["mean"], means, atol=0.004)
    np.testing.assert_allclose(table["diff"], table["mean"] - table["mean"]["B"])
    assert table.p_best["control"] > 0.99
    assert table.expected_loss.idxmin() == "control"


@pytest.mark.parametrize("kind", ["bool", "int", "float", "polars", "array", "select"])
def test_kinds_of_column(kind):
    data, name, model = customers(), "treated", bcv.BayesianLinear(1e-6)
    X = data[["treated", "x"]]
    slope = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]).astype(float), data.y)[0][0]
    if kind == "polars":
        X = pl.DataFrame({"treated": np.where(X.treated, "yes", "no"), "x": X.x.to_numpy()})
        steps = (OneHotEncoder(drop="first", sparse_output=False), ["treated"])
        model = make_pipeline(make_column_transformer(steps, remainder="passthrough"), model)
    elif kind == "array":
        X, name = X.to_numpy(float), 0
    elif kind == "select":
        choice = bcv.Select({"tight": bcv.BayesianLinear(1e4), "free": model}, cv=2)
        model = make_pipeline(StandardScaler(), choice)
    else:
        X = X.astype({"treated": kind})
    table = compare({"m": model}, X, data.y, cv=2).effect(name)
    assert table["diff"].tolist() == pytest.approx([0, slope], abs=0.003)
    assert list(table.index) == (["no", "yes"] if kind == "polars" else [0, 1])


def test_a_model_with_no_effect_is_passed_over_or_refused():
    data = customers()
    noise = np.random.default_rng(1).integers(0, 2, len(data))
    X = data[["x"]].assign(arm=noise)
    blind = make_pipeline(make_column_transformer(("passthrough", ["x"])), bcv.BayesianLinear())
    sighted = bcv.BayesianLinear(300)
    chooser = bcv.Select({"blind": blind, "sighted": sighted}, cv=2)
    result = compare({"blind": blind, "chooser": chooser, "sighted": sighted}, X, data.y, cv=2)
    assert result.select() != "sighted"
    table = result.effect("arm")
    assert table.attrs["model"] == "sighted"
    assert "sighted" in str(table)
    for label in ("blind", "chooser"):
        with pytest.raises(bcv.InputError, match="0 by assumption"):
            result.effect("arm", label)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("arm", "ridge"), "no posterior draws"),
        (("arm", "copy"), "copy of 'arm'"),
        (("x", "linear"), "continuous"),
        (("absent",), "No model gives the effect"),
        (("arm", "absent"), "no model 'absent'"),
        (("arm", "linear", "C"), "one of the levels"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(bcv.InputError, match=cause):
        linear_result().effect(*arguments)


def test_refuses_what_has_no_model(tmp_path):
    with pytest.raises(bcv.InputError, match="saved result"):
        bcv.load(linear_result().save(tmp_path / "result.nc")).effect("arm")
    draws = stored(np.random.default_rng(0).normal(-1, 0.1, (1000, 20)))
    with pytest.raises(bcv.InputError, match="stored draws"):
        compare({"m": draws}).effect("arm")


def test_refuses_a_measurement_in_a_small_table():
    data = customers().head(15)
    with pytest.raises(bcv.InputError, match="continuous"):
        compare({"m": bcv.BayesianLinear()}, data[["x"]], data.y, cv=2).effect("x")


def test_refuses_a_step_that_reads_across_rows():
    data = customers()
    model = make_pipeline(FunctionTransformer(lambda X: X - X.mean()), bcv.BayesianLinear())
    result = compare({"m": model}, data[["treated", "x"]].astype(float), data.y, cv=2)
    with pytest.raises(bcv.InputError, match="across rows"):
        result.effect("treated")


def test_pooled_levels_share_their_chance_and_say_so():
    data = customers()
    pooling = FunctionTransformer(lambda X: X.assign(arm=X.arm != "control"))
    model = make_pipeline(pooling, bcv.BayesianLinear())
    with pytest.warns(bcv.BayesCVWarning, match="A, B one mean"):
        table = compare({"m": model}, data[["arm", "x"]], data.y, cv=2).effect("arm")
    assert table.p_best.tolist() == pytest.approx([0, 0.5, 0.5])


def bambi_draws(model, result, data, mean, weights=None):
    """Average what Bambi itself predicts from the same draws."""
    draws = []
    for arm in ARMS:
        given = data.assign(arm=pd.Categorical([arm] * len(data), ARMS))
        predicted = model.predict(result.fits["m"], data=given, inplace=False)["posterior"]
        means = mean(predicted).transpose("chain", "draw", "__obs__").values
        draws.append(np.average(means, axis=2, weights=weights).ravel())
    return np.array(draws)


@pytest.mark.slow
def test_revenue_with_a_hurdle_and_scores_by_a_bambi_column():
    data = customers()
    formula = bmb.Formula("spend ~ arm * scale(x)", "psi ~ arm")
    model = bmb.Model(formula, data, family="hurdle_lognormal")
    result = compare({"m": model})
    exact = bambi_draws(model, result, data, lambda d: d.psi * np.exp(d.mu + d.sigma**2 / 2))
    assert_from_draws(result.effect("arm"), exact)
    elpd = result.pointwise.elpd.sel(model="m").values[0]
    by_shop = pd.Series(elpd).groupby(data.shop.to_numpy()).sum()
    np.testing.assert_allclose(result.by("shop").elpd, by_shop)
    by_x = pd.Series(elpd).groupby(pd.qcut(data.x.to_numpy(), 5)).sum()
    np.testing.assert_allclose(result.by("x").elpd, by_x)


def test_bins():
    result, data = linear_result(), customers()

    def sizes(*arguments, **options):
        return result.by(*arguments, **options).xs("linear", level="model").n_scored.tolist()

    assert sizes("x", bins=2) == [120, 120]
    assert sizes("x", bins=[-9, 0, 9]) == [(data.x <= 0).sum(), (data.x > 0).sum()]
    assert sizes(np.maximum(np.arange(240) - 199, 0)) == [200, 40]
    assert sizes(np.r_[np.full(40, np.nan), np.arange(200)]) == [40] * 6
    with pytest.raises(bcv.InputError, match="column of numbers"):
        result.by("arm", bins=2)


@pytest.mark.parametrize("kind", ["html", "md"])
def test_a_report_leads_with_the_decision_and_keeps_notes_as_text(kind, tmp_path):
    result = linear_result()
    table = result.effect("arm", "linear", higher_is_better=False)
    lines = ["<script>a</script> *b* [c](d)", "- e", "1. f", "===", "# g"]
    notes = "\n".join(lines) + "\n\n    ---"
    text = result.report(tmp_path / f"report.{kind}", table, notes).read_text(encoding="utf-8")
    page = MarkdownIt().enable("table").render(text) if kind == "md" else text
    shown = re.search(r"Notes</h2>(.*?)<h2", page, re.S)[1]
    assert set(re.findall(r"<(\w+)", shown)) == {"p", "br"}
    assert all(line in html.unescape(shown) for line in [*lines, "---"])
    page = html.unescape(page)
    marks = ["Choose “control”", "<table", f"{table.high['A']:+.2f}<", "<img", "Notes</h2>"]
    places = [page.index(mark) for mark in [*marks, result.verdict.headline]]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("means", "headline"),
    [
        ([0, 0, 5], "Choose “B”"),
        ([0, 5, 5.3], "“B” beats “control”"),
        ([0, -9, 1.5], "“B” is probably best"),
        ([0, 0, 0.2], "The data do not show"),
    ],
)
def test_the_headline_claims_no_more_than_the_draws(means, headline):
    draws = np.random.default_rng(0).normal(np.add(means, 50), 1, (4000, 3))
    names, ones = (pd.RangeIndex(1), pd.Index(ARMS)), np.ones((1, 3), int)
    found = LevelDraws(draws[:, None], *names, ones, ones, ones, np.ones(1), False, None, 3, ())
    table = effect_table(found, Question("arm"), "m", {})
    assert decision(table, None)[0].headline.startswith(headline)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "mean"),
    [
        (
            "np.log(y + 2) ~ C(arm, Treatment('B')) + (1 | arm) + (0 + arm | shop)",
            "gaussian",
            lambda d: np.exp(d.mu + d.sigma**2 / 2) - 2,
        ),
        ("p(orders, visitors) ~ arm * shop", "binomial", lambda d: d.p),
        ("bought ~ arm", "bernoulli", lambda d: 1 - d.p),
    ],
)
def test_bambi_agrees_with_its_own_predictions(formula, family, mean):
    data = customers().assign(bought=lambda d: np.where(d.spend > 0, "yes", "no"))
    data["visitors"] = np.where(data.shop == "p", 50, 3)
    data["orders"] = np.random.default_rng(0).binomial(data.visitors, special.expit(data.x))
    data.loc[data.index[::30], "arm"] = np.nan
    model = bmb.Model(formula, data, family=family, dropna=True)
    result, data = compare({"m": model}, unit="row"), data.dropna()
    weights = data.visitors if family == "binomial" else None
    assert_from_draws(result.effect("arm"), bambi_draws(model, result, data, mean, weights))


def build(X, y):
    return bmb.Model("y ~ arm + x", X.assign(y=y), priors=WIDE, center_predictors=False)


def build_from_mask(X, y, train):
    with pm.Model() as model:
        means = pm.Normal("means", y[train].mean(), 10, shape=3)[pd.factorize(X.arm)[0]]
        mu = means + pm.Normal("slope", 0, 10) * (X.x.to_numpy() - X.x[train].mean())
        pm.Normal("y", mu, pm.HalfNormal("sigma", 5), observed=y)
    return model


WIDE = {
    "Intercept": bmb.Prior("Normal", mu=0, sigma=20),
    "common": bmb.Prior("Normal", mu=0, sigma=20),
    "sigma": bmb.Prior("HalfNormal", sigma=5),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        bcv.Select({"stiff": encoded(Ridge(1e5)), "glm": encoded(bcv.BayesianGLM())}, cv=2),
        TransformedTargetRegressor(encoded(bcv.BayesianGLM()), transformer=StandardScaler()),
        bcv.Rebuild(build),
        make_pipeline(FunctionTransformer(), bcv.Rebuild(build_from_mask)),
    ],
    ids=["select", "scaled", "bambi", "pymc"],
)
def test_sampled_estimators_give_the_adjusted_means(model):
    data = customers()
    one_split = [(np.arange(200), np.arange(200, 240))]
    table = compare({"m": model}, data[["arm", "x"]], data.y, cv=one_split).effect("arm")
    assert_from_draws(table, regression_draws(), N_EFFECTIVE)


@pytest.mark.slow
def test_refuses_a_graph_that_the_column_cannot_reach():
    data = customers()
    treated = data.treated.to_numpy(float)
    with pm.Model() as copy:
        slopes = pm.Normal("slopes", shape=2)
        mu = slopes[0] * pm.Data("treated", treated) + slopes[1] * treated * data.x.to_numpy()
        pm.Normal("y", mu, 3, observed=data.y.to_numpy())
    with pm.Model() as latent:
        mu = pm.Normal("own", pm.Normal("slope") * pm.Data("treated", treated))
        pm.Normal("y", mu, 3, observed=data.y.to_numpy())
    result = compare({"copy": copy, "latent": latent})
    with pytest.raises(bcv.InputError, match="copy of 'treated'"):
        result.effect("treated", "copy")
    with pytest.raises(bcv.InputError, match="prior of 'own'"):
        result.effect("treated", "latent")
    with pytest.raises(bcv.InputError, match=r"no pm\.Data called 'x'"):
        result.effect("x", "copy")


def effect_beside(made, n=400, seed=0, **options):
    """Give a linear model an arm, two covariates and a further input."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": np.arange(n) % 2, "segment": rng.integers(4, size=n)})
    X["x"] = rng.normal(size=n)
    X["made"] = made(X)
    y = X.arm + rng.normal(size=n)
    return compare({"m": bcv.BayesianLinear(1e-6)}, X, y, **options).effect("arm")


@pytest.mark.parametrize(
    ("made", "n"),
    [
        (lambda X: X.arm * 4 + X.segment, 400),
        (lambda X: (X.arm - 0.5) * X.x, 400),
        (lambda X: (2 * X.arm - 1) * X.segment, 400),
        (lambda X: (X.arm - 0.5) * (X.x > 0.5), 400),
        (lambda X: (X.arm - 0.5) * np.exp(X.x), 400),
        (lambda X: 1 - X.arm, 10),
        (lambda X: X.arm * X.x, 10),
    ],
    ids=[
        "cells",
        "centred product",
        "signed product",
        "by a class",
        "by a size",
        "small copy",
        "small product",
    ],
)
@pytest.mark.parametrize("is_grouped", [False, True])
def test_refuses_what_was_made_from_the_column(made, n, is_grouped):
    with pytest.raises(bcv.InputError, match="copy of 'arm'"):
        effect_beside(made, n, groups=np.arange(n) // 2 % 5 if is_grouped else None)


@pytest.mark.parametrize("seed", range(10))
def test_an_ordinary_covariate_is_not_taken_for_a_copy(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([16, 40, 400]))
    covariate = rng.poisson(rng.choice([0.3, 3, 3000]), n)
    table = effect_beside(lambda X: covariate, n, seed + 1)
    assert np.isfinite(table.drop(columns=["lift", "lift_low", "lift_high"])).all(axis=None)


def test_exposures_may_differ_between_the_arms():
    arm = np.arange(56) % 2
    visitors = np.where(arm, 100, 900)
    y = np.random.default_rng(0).poisson(visitors * (0.1 + 0.05 * arm))
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 1, shape=2)[pm.Data("arm", arm)]
        pm.Poisson("y", rate * visitors, observed=y)
    rates = stats.gamma(1 + np.bincount(arm, y), scale=1 / (1 + np.bincount(arm, visitors)))
    draws = visitors.mean() * rates.rvs((200_000, 2), random_state=0).T
    assert_from_draws(compare({"m": model}).effect("arm"), draws, N_EFFECTIVE)


def test_arms_that_were_given_to_clusters_need_them_as_groups():
    rng = np.random.default_rng(0)
    shop = np.arange(240) % 12
    arm = shop % 2
    y = arm + rng.normal(size=12)[shop] + rng.normal(size=240)
    with pm.Model() as model:
        b, shops = pm.Normal("b", 0, 100, shape=2), pm.Normal("shops", shape=12)
        pm.Normal("y", b[0] + b[1] * pm.Data("arm", arm) + shops[shop], 1, observed=y)
    with pytest.raises(bcv.InputError, match="groups="):
        compare({"m": model}).effect("arm")
    # Each arm's mean is that of six shops, whose own means have a variance of 1 + 1 / 20.
    exact = stats.norm(y[arm == 1].mean() - y[arm == 0].mean(), np.sqrt(2 * 1.05 / 6))
    found = compare({"m": model}, groups=shop).effect("arm").loc[1]
    tolerance = 2.7 * 4 * exact.std() / np.sqrt(N_EFFECTIVE)
    np.testing.assert_allclose(found[["low", "high"]], exact.interval(0.95), atol=tolerance)


@pytest.mark.parametrize("kind", ["linear", "pymc"])
def test_sample_weights_weigh_the_rows_that_are_averaged(kind):
    data = customers()
    weights = np.where(data.x > 1, 9.0, 1.0)
    X = data[["treated", "x"]].astype(float)
    if kind == "linear":
        model = bcv.BayesianLinear(1e-6)
    else:
        with pm.Model() as model:
            b = pm.Normal("b", 0, 100, shape=3)
            mean = b[0] + b[1] * pm.Data("treated", X.treated) + b[2] * X.x.to_numpy()
            pm.Normal("y", mean, 0.5, observed=data.y)
    table = compare({"m": model}, X, data.y, sample_weight=weights).effect("treated")
    fitted = Ridge(1e-9).fit(X, data.y, weights)
    means = [np.average(fitted.predict(X.assign(treated=t)), weights=weights) for t in (0, 1)]
    # The posterior SD of a mean is under 0.06, and unweighted means are 0.9 lower.
    np.testing.assert_allclose(table["mean"], means, atol=4 * 0.06 / np.sqrt(N_EFFECTIVE))
