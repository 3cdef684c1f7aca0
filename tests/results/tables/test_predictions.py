"""Predictions for new rows, against closed forms and by their coverage."""

import bambi as bmb
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from scipy import optimize, stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import bayescv as bcv
from bayescv.data.new_features import like_types
from tests.support import conjugate_model, regression

X, Y = regression(80, 2)
NEW = np.array([[0.0, 0.0], [2.0, -1.0], [-4.0, 3.0], [0.0, 0.0]])
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": np.tile(list("pqrstuvw"), 10)})
GROUP = pd.factorize(FRAME.g)[0]
Y_GROUPED = Y + np.linspace(-3, 3, 8)[GROUP]
# Four errors of a 5% quantile from 4,000 replicates, in standard deviations.
QUANTILE_ERROR = 4 * 0.034


def fitted(model, *data, **options):
    """A result that has cost one fit, whatever the model."""
    cv = bcv.WAIC() if not data else [(np.arange(40), np.arange(40, 80))]
    return bcv.compare({"m": model}, *data, cv=cv, **options)


def conjugate(design, y, new, prior=9.0):
    spread = np.linalg.inv(design.T @ design + np.eye(design.shape[1]) / prior)
    return stats.norm(new @ spread @ design.T @ y, np.sqrt(1 + ((new @ spread) * new).sum(axis=1)))


def assert_matches(table, exact, level=0.9):
    scale = exact.std()
    np.testing.assert_array_less(abs(table["mean"] - exact.mean()), 0.1 * scale)
    for name, end in zip(("low", "high"), exact.interval(level), strict=True):
        np.testing.assert_array_less(abs(table[name] - end), QUANTILE_ERROR * scale)


def assert_holds(table, simulated, level=0.9):
    """Each row's ends are quantiles of its own row of independent replicates."""
    for name, chance in (("low", (1 - level) / 2), ("high", (1 + level) / 2)):
        end, error = table[name].to_numpy()[:, None], 4 * np.sqrt(2 * 0.05 / 4000)
        assert ((simulated <= end).mean(axis=1) > chance - error).all()
        assert ((simulated < end).mean(axis=1) < chance + error).all()
    errors = abs(table["mean"] - simulated.mean(axis=1)) / simulated.std(axis=1)
    assert (errors < 4 * np.sqrt(2 / 4000) + 1e-9).all()


def flat_draws(result):
    posterior = result.fits["m"]["posterior"].to_dataset().stack(sample=("chain", "draw"))
    return {name: values.values for name, values in posterior.items()}


@pytest.fixture(scope="module")
def settable():
    with pm.Model() as model:
        pm.Normal("y", pm.Data("X", X) @ pm.Normal("beta", 0, 3, shape=2), 1, observed=Y)
    return model


def test_least_squares_has_the_textbook_interval():
    table = fitted(bcv.BayesianLinear(1e-9), X, Y).predict(NEW, level=0.8)
    design, new = np.c_[np.ones(80), X], np.c_[np.ones(4), NEW]
    slopes, squares = np.linalg.lstsq(design, Y)[:2]
    leverage = ((new @ np.linalg.inv(design.T @ design)) * new).sum(axis=1)
    exact = stats.t(79, new @ slopes, np.sqrt(squares / 79 * (1 + leverage)))
    np.testing.assert_allclose(table, np.column_stack([exact.mean(), *exact.interval(0.8)]))
    assert table.columns.tolist() == ["mean", "low", "high"]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, dict])
def test_columns_are_found_by_name_and_the_index_is_kept(kind):
    steps = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    model = make_pipeline(steps, Ridge())
    new = FRAME.iloc[[7, 2, 5]].assign(unused=0)[["unused", "g", "b", "a"]]
    given = new if kind is pd.DataFrame else kind(new.to_dict("list"))
    table = fitted(model, FRAME, Y).predict(given)
    np.testing.assert_allclose(table["mean"], model.fit(FRAME, Y).predict(FRAME.iloc[[7, 2, 5]]))
    assert table[["low", "high"]].isna().all(axis=None)
    assert table.index.tolist() == ([7, 2, 5] if kind is pd.DataFrame else [0, 1, 2])


def test_counts_and_a_transformed_target_in_closed_form():
    counts = np.random.default_rng(0).poisson(np.exp(1 + Y / 2))
    result = fitted(PoissonRegressor(), X, counts)
    exact = stats.poisson(result.fits["m"].predict(NEW))
    np.testing.assert_allclose(
        result.predict(NEW), np.transpose([exact.mean(), *exact.interval(0.9)])
    )

    inner = fitted(noisy := bcv.WithNoise(Ridge()), X, Y).predict(NEW)
    logged = TransformedTargetRegressor(noisy, func=np.log, inverse_func=np.exp)
    table, sigma = fitted(logged, X, np.exp(Y)).predict(NEW), (inner.high - inner.low) / 3.289707
    np.testing.assert_allclose(table[["low", "high"]], np.exp(inner[["low", "high"]]))
    np.testing.assert_allclose(table["mean"], np.exp(inner["mean"] + sigma**2 / 2), rtol=1e-5)


def test_classes_get_a_column_each_and_outputs_three():
    labels = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]
    for y in (labels, labels == "top"):
        table, model = fitted(LogisticRegression(), X, y).predict(NEW), LogisticRegression()
        np.testing.assert_allclose(table, model.fit(X, y).predict_proba(NEW))
        assert table.columns.tolist() == model.classes_.tolist()
    outputs = pd.DataFrame({"u": Y, "v": -2 * Y})
    table = fitted(Ridge(), X, outputs).predict(NEW)
    np.testing.assert_allclose(table["v", "mean"], Ridge().fit(X, -2 * Y).predict(NEW))


def test_select_and_a_sampled_estimator_behind_steps():
    nested = bcv.Select({"flat": bcv.BayesianLinear(1e9), "glm": bcv.BayesianGLM()}, bcv.LOO())
    table = fitted(make_pipeline(StandardScaler(), nested), X, Y).predict(NEW)
    exact = fitted(bcv.BayesianLinear(1e-9), X, Y).predict(NEW)
    scale = (exact.high - exact.low) / 3.3
    assert (table.sub(exact).abs().div(scale, axis=0) < QUANTILE_ERROR + 0.05).all(axis=None)


def test_a_pymc_model_reuses_its_fit_and_is_left_as_it_was(settable, request):
    result = fitted(settable)
    request.getfixturevalue("no_sampling")
    table = result.predict({"X": NEW})
    assert_matches(table, conjugate(X, Y, NEW))
    assert table.iloc[0].equals(table.iloc[3])
    np.testing.assert_array_equal(settable["X"].get_value(), X)


def test_a_transformed_pymc_model_predicts_y(settable):
    table, exact = (
        fitted(bcv.Bayes(settable, transform="log")).predict({"X": NEW}),
        conjugate(X, Y, NEW),
    )
    np.testing.assert_allclose(table["mean"], np.exp(exact.mean() + exact.var() / 2), rtol=0.06)
    assert_matches(np.log(table).assign(mean=exact.mean()), exact)


@pytest.mark.slow
def test_rebuild_with_weights_and_a_test_set():
    weights = np.random.default_rng(0).uniform(0.2, 2, 80)
    model, test = bcv.Rebuild(conjugate_model), np.arange(70, 80)
    result = bcv.compare({"m": model}, X, Y, cv=bcv.WAIC(), sample_weight=weights, test=test)
    roots = np.sqrt(weights[:70] / weights[:70].mean())
    assert_matches(result.predict(NEW), conjugate(X[:70] * roots[:, None], Y[:70] * roots, NEW))


def test_weights_mix_the_distributions(settable):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    models = {"line": bcv.BayesianLinear(1e-9), "flat": bcv.BayesianLinear(1e12), "point": Ridge()}
    result, new = bcv.compare(models, frame, Y, cv=2), pd.DataFrame(4 * NEW, columns=["a", "b"])
    parts = [result.predict(new, label) for label in ("line", "flat")]
    spreads = [
        stats.t(79, one["mean"], (one.high - one["mean"]) / stats.t.ppf(0.95, 79)) for one in parts
    ]
    table = result.predict(new, pd.Series({"line": 3, "flat": 1, "point": 0}))
    for name, chance in (("low", 0.05), ("high", 0.95)):
        below = 0.75 * spreads[0].cdf(table[name]) + 0.25 * spreads[1].cdf(table[name])
        np.testing.assert_allclose(below, chance, atol=1e-9)
    np.testing.assert_allclose(table["mean"], 0.75 * parts[0]["mean"] + 0.25 * parts[1]["mean"])
    assert result.predict(new, {"line": 1, "point": 1}).low.isna().all()
    assert result.predict(new, result.weights()).low.notna().all()

    with pm.Model() as shifted:
        pm.Normal("y", 6 + 0 * pm.Normal("unused") * pm.Data("X", X)[:, 0], 1, observed=Y)
    result = bcv.compare({"m": settable, "shifted": shifted}, cv=bcv.WAIC())
    table, exact = (
        result.predict({"X": NEW[:1]}, {"m": 0.5, "shifted": 0.5}),
        conjugate(X, Y, NEW[0:1]),
    )
    high = optimize.brentq(lambda y: (exact.cdf(y)[0] + stats.norm.cdf(y, 6)) / 2 - 0.95, 0, 20)
    assert table.high.item() == pytest.approx(high, abs=QUANTILE_ERROR)


@pytest.mark.parametrize("idiom", ["centred", "scaled first", "scaled last"])
def test_a_new_level_in_pymc_is_drawn_from_its_population(idiom):
    with pm.Model() as model:
        group, tau = pm.Data("group", GROUP), pm.LogNormal("tau", 0.7, 0.2)
        z = pm.Normal("z", 0, tau if idiom == "centred" else 1, shape=8)
        effect = tau * z[group] if idiom == "scaled last" else z[group]
        pm.Normal(
            "y", (tau * z)[group] if idiom == "scaled first" else effect, 1.5, observed=Y_GROUPED
        )
    result = fitted(model)
    draws, noise = flat_draws(result), np.random.default_rng(0).normal(size=(2, 4000))
    known = draws["z"][7] * (1 if idiom == "centred" else draws["tau"])
    simulated = np.array([known, *[draws["tau"] * noise[0]] * 2]) + 1.5 * noise[1]
    assert_holds(result.predict({"group": [7, 8, -1]}), simulated)


@pytest.mark.slow
def test_a_new_level_in_bambi_with_a_formula_that_remembers_its_scale():
    data = FRAME.assign(y=np.exp(Y_GROUPED / 4))
    result = fitted(
        bmb.Model("log(y) ~ scale(a) + (1 + b | g)", data), sampler={"target_accept": 0.95}
    )
    new = pd.DataFrame({"a": [1.0, 3.0], "b": [0.5, 2.0], "g": ["w", "new"]}, index=["i", "j"])
    draws, noise = flat_draws(result), np.random.default_rng(0).normal(size=(3, 4000))
    scaled = (new.a.to_numpy()[:, None] - data.a.mean()) / data.a.std(ddof=0)
    known = draws["1|g"][7] + 0.5 * draws["b|g"][7]
    unknown = draws["1|g_sigma"] * noise[0] + 2 * draws["b|g_sigma"] * noise[1]
    logs = (
        draws["Intercept"]
        + scaled * draws["scale(a)"]
        + [known, unknown]
        + draws["sigma"] * noise[2]
    )
    table = result.predict(new)
    assert table.index.tolist() == ["i", "j"]
    assert_holds(table, np.exp(logs))


@pytest.mark.slow
def test_a_hurdle_keeps_its_zeros():
    rng = np.random.default_rng(0)
    spend = rng.gamma(2, np.exp(X[:, 0] / 2)) * (rng.random(80) < 0.6)
    result = fitted(bmb.Model("y ~ a", FRAME.assign(y=spend), family="hurdle_gamma"))
    draws, new = flat_draws(result), pd.DataFrame({"a": [-1.0, 1.0]})
    mean = np.exp(draws["Intercept"] + new.to_numpy() * draws["a"])
    simulated = rng.gamma(draws["alpha"], mean / draws["alpha"]) * (rng.random(4000) < draws["psi"])
    assert_holds(table := result.predict(new), simulated)
    assert (table.low == 0).all()


@pytest.mark.parametrize("trials", ["n", "first + later"])
def test_binomial_rows_are_counts_and_trials_are_classes(trials):
    rng = np.random.default_rng(0)
    data = FRAME.assign(n=rng.integers(5, 20, 80))
    data = data.assign(y=rng.binomial(data.n, 0.4), first=2, later=data.n - 2)
    model = bmb.Model(f"p(y, {trials}) ~ a", data, family="binomial")
    result, new = fitted(model, unit="row"), pd.DataFrame({"a": [0.0, 2.0], "n": [3, 200]})
    new = new.assign(first=1, later=new.n - 1)
    draws = flat_draws(result)
    rate = stats.logistic.cdf(draws["Intercept"] + new[["a"]].to_numpy() * draws["a"])
    assert_holds(result.predict(new), rng.binomial(new[["n"]], rate))
    table = fitted(model, unit="trial").predict(new[["a"]])
    np.testing.assert_allclose(table[1], rate.mean(axis=1), atol=0.01)


def test_bambi_names_its_classes():
    data = FRAME.assign(answer=np.where(Y > 0, "yes", "no"))
    table = fitted(bmb.Model("answer ~ a", data, family="bernoulli")).predict({"a": [-3.0, 3.0]})
    assert table.columns.tolist() == ["no", "yes"]
    assert table.yes[0] < 0.2 < 0.8 < table.yes[1]


@pytest.mark.slow
def test_ordered_classes_keep_their_names_and_their_order():
    grades = pd.cut(Y, [-np.inf, -1, 1, np.inf], labels=["poor", "fair", "good"])
    model = bmb.Model("grade ~ a", FRAME.assign(grade=grades), family="cumulative")
    table = fitted(model).predict({"a": [-3.0, 3.0]})
    assert table.columns.tolist() == ["poor", "fair", "good"]
    assert table.idxmax(axis=1).tolist() == ["poor", "good"]


@pytest.mark.slow
def test_a_mixture_likelihood():
    with pm.Model() as model:
        centre = pm.Normal("slope") * pm.Data("x", X[:, 0])
        pm.NormalMixture(
            "y", [0.8, 0.2], pm.math.stack([centre, centre + 4], axis=1), 1, observed=Y
        )
    result, rng = fitted(model), np.random.default_rng(0)
    centres = flat_draws(result)["slope"] * np.array([[0.0], [2.0]])
    assert_holds(
        result.predict({"x": [0.0, 2.0]}), rng.normal(centres + 4 * (rng.random(4000) < 0.2))
    )


def test_intervals_cover_new_responses_over_many_data_sets():
    covered = []
    for seed in range(150):
        features, y = regression(22, 3, seed)
        result = bcv.compare({"m": bcv.BayesianLinear(1e-6)}, features[:20], y[:20], cv=bcv.WAIC())
        table = result.predict(features[20:], level=0.5)
        covered += list((table.low < y[20:]) & (y[20:] < table.high))
    # Its prior on the slopes spends no degrees of freedom, which narrows the intervals by 8%.
    assert np.mean(covered) == pytest.approx(0.47, abs=4 * 0.5 / np.sqrt(300))


def test_what_cannot_be_predicted_is_refused_with_its_cause(settable, tmp_path):
    def refuses(result, new, words, **options):
        with pytest.raises(bcv.InputError, match=words):
            result.predict(new, **options)

    steps = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    result = fitted(make_pipeline(steps, Ridge()), FRAME, Y)
    refuses(result, FRAME[["a", "g"]], "lacks 'b'")
    refuses(result, FRAME.assign(g="z"), "unknown categories")
    refuses(result, X, "must be a frame")
    refuses(result, FRAME[:0], "no rows")
    refuses(result, FRAME, "between 0 and 1", level=90)
    refuses(result, FRAME, "no model 'other'", model="other")
    refuses(result, FRAME, "0 or more", model={"m": -1})
    refuses(bcv.load(result.save(tmp_path / "result.nc")), FRAME, "Run compare again")

    result = fitted(settable)
    refuses(result, {"x": NEW}, "lacks 'X'")
    refuses(result, {"X": NEW[:, :1]}, "has the shape")
    refuses(result, {"X": NEW * np.nan}, "missing values")
    refuses(fitted(result.fits["m"]), NEW, "stored draws")
    refuses(fitted(conjugate_model(X, Y)), {"X": X}, "as pm.Data")

    result = fitted(bmb.Model("y ~ a + g", FRAME.assign(y=Y)))
    refuses(result, FRAME.assign(g="z"), "Only a varying effect")
    refuses(result, FRAME[["g"]], "lacks 'a'")


@pytest.mark.parametrize("kind", ["fixed", "shifted", "walk", "predictor"])
def test_a_new_level_with_no_population_is_refused(kind):
    with pm.Model() as model:
        z, tau = pm.Normal("z", shape=8), pm.LogNormal("tau", 0, 0.2)
        effects = {"fixed": 3 * z, "walk": (tau * z).cumsum(), "predictor": tau * z + np.arange(8)}
        effects["shifted"] = tau + 3 * z
        pm.Normal("y", effects[kind][pm.Data("group", GROUP)], tau + 1, observed=Y_GROUPED)
    result = fitted(model, sampler={"draws": 100, "tune": 100, "chains": 2})
    assert len(result.predict({"group": [7]})) == 1
    with pytest.raises(bcv.InputError, match="new level 8"):
        result.predict({"group": [8]})


def test_an_interval_stops_where_a_square_turns_back():
    y = (Y - Y.min()) ** 2
    root = TransformedTargetRegressor(bcv.BayesianLinear(), func=np.sqrt, inverse_func=np.square)
    new = np.linspace(-6, 6, 25)[:, None] * [1, 1]
    on_roots = fitted(bcv.BayesianLinear(), X, np.sqrt(y)).predict(new)[["low", "high"]]
    assert (on_roots < 0).any().all()
    found = fitted(root, X, y).predict(new)[["low", "high"]]
    np.testing.assert_allclose(found, on_roots.clip(0) ** 2)


@pytest.mark.parametrize("groups", [None, np.arange(80) // 4])
def test_a_windowed_scheme_predicts_from_its_last_window(groups):
    schemes = {"recent": bcv.LFO(15, step=9, window=6), "all": bcv.LFO(15, step=9)}
    result = bcv.compare({"m": Ridge()}, X, Y, cv=schemes, groups=groups)
    last = slice(-6 if groups is None else -24, None)
    np.testing.assert_allclose(
        result.predict(NEW)["mean"], Ridge().fit(X[last], Y[last]).predict(NEW)
    )
    np.testing.assert_allclose(
        result.predict(NEW, cv="all")["mean"], Ridge().fit(X, Y).predict(NEW)
    )


def test_a_pymc_model_predicts_from_its_last_window(settable):
    result = bcv.compare({"m": settable}, cv=bcv.LFO(79, window=10))
    assert_matches(result.predict({"X": NEW}), conjugate(X[-10:], Y[-10:], NEW))


def test_new_categories_get_the_codes_of_the_fit_and_text_is_no_number():
    frame = pd.DataFrame({"g": pd.Categorical(FRAME.g, list("wvutsrqp"))})
    coded = FunctionTransformer(lambda table: table.g.cat.codes.to_frame())
    result = fitted(make_pipeline(coded, Ridge()), frame, Y_GROUPED)
    for kind in (str, "category"):
        new = frame[:3].astype(str).astype(kind)
        pd.testing.assert_frame_equal(result.predict(new), result.predict(frame[:3]))
    with pytest.raises(bcv.InputError, match="held text"):
        result.predict({"g": [1]})
    encoded = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())
    with pytest.raises(bcv.InputError, match="held text"):
        fitted(encoded, pl.DataFrame({"g": GROUP.astype(str)}), Y).predict(pl.DataFrame({"g": [1]}))


def test_pm_data_that_could_be_misread():
    with pm.Model(coords={"feature": ["a", "b"]}) as model:
        features = pm.Data("features", FRAME[["a", "b"]], dims=("row", "feature"))
        shops = pm.Normal("z", shape=8) * pm.HalfNormal("spread", 3)
        mean = features @ pm.Normal("beta", shape=2) + shops[pm.Data("shop", GROUP + 1) - 1]
        pm.Normal("y", mean, 1, observed=Y_GROUPED)
    given = FRAME[["a", "b"]].assign(shop=GROUP + 101)
    result = bcv.compare({"m": model, "ridge": Ridge()}, given, Y_GROUPED, cv=bcv.LOO(refit=False))
    rows = pd.DataFrame({"b": [1.0] * 3, "a": 0.0})
    table = result.predict({"features": rows, "shop": [7, -1, 9]}, "m")
    draws = flat_draws(result)
    assert table["mean"][0] == pytest.approx(
        (draws["beta"][1] + draws["z"][6] * draws["spread"]).mean()
    )
    shops = draws["spread"] * np.random.default_rng(0).normal(size=(2, len(draws["spread"])))
    noise = np.random.default_rng(1).normal(size=shops.shape)
    assert_holds(table[1:], draws["beta"][1] + shops + noise)
    for new, chosen in [(given, "m"), (dict(given), {"m": 1, "ridge": 1})]:
        with pytest.raises(bcv.InputError, match="its own 'shop' differs"):
            result.predict(new, chosen)
    with pytest.raises(bcv.InputError, match="codes, not labels"):
        result.predict({"features": rows, "shop": list("pqr")}, "m")


@pytest.mark.parametrize("scaled", [lambda x: x - x.mean(), lambda x: x / x.max()])
def test_what_a_graph_takes_over_the_rows_is_refused(scaled):
    with pm.Model() as model:
        x = pm.Data("x", np.arange(80.0) // 20)
        pm.Normal("y", pm.Normal("slope") * scaled(x), 1, observed=Y)
    with pytest.raises(bcv.InputError, match="across rows"):
        fitted(model).predict({"x": [1.0, 2.0]})


def test_a_trend_runs_on_into_a_new_level():
    with pm.Model() as model:
        year, spread = pm.Data("year", GROUP), pm.LogNormal("spread", -1, 0.2)
        mean = pm.Normal("slope", 0, 3) * year + (spread * pm.Normal("z", shape=8))[year]
        pm.Normal("y", mean, 1, observed=Y + 2 * GROUP)
    result = fitted(model)
    draws, years = flat_draws(result), np.array([8, 11])
    noise = np.random.default_rng(0).normal(size=(2, len(draws["slope"])))
    simulated = years[:, None] * draws["slope"] + np.hypot(1, draws["spread"]) * noise
    assert_holds(result.predict({"year": years}), simulated)


def test_booleans_and_numbers_take_the_types_of_the_fit():
    old = pd.DataFrame({"flag": [True, False], "dose": [0.5, 1.5]})
    pd.testing.assert_frame_equal(like_types(old.astype({"flag": int, "dose": object}), old), old)


def test_a_new_level_of_indicators_made_in_the_graph_is_refused():
    with pm.Model() as model:
        marks = pm.math.eq(pm.Data("group", GROUP)[:, None], np.arange(1, 8))
        pm.Normal("y", marks @ pm.Normal("z", shape=7), 1, observed=Y_GROUPED)
    result = fitted(model, sampler={"draws": 100, "tune": 100, "chains": 2})
    table = result.predict({"group": [0, 7]})
    np.testing.assert_allclose(table["mean"], [0, flat_draws(result)["z"][6].mean()])
    with pytest.raises(bcv.InputError, match="no column"):
        result.predict({"group": [7, 8]})
