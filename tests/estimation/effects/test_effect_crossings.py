"""Effects with transformed responses, segments, sampling weights and counts."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import bayescv as bcv
from tests.support import QUICK, codes, point

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"arm": np.arange(400) % 2, "new": RNG.integers(0, 2, 400)})
DATA["y"] = np.exp(1 + 0.3 * DATA.arm + RNG.normal(0, 0.1, 400))


def compare(models, *data, **options):
    return bcv.compare(models, *data, **{"cv": bcv.WAIC(), "sampler": QUICK, "n_jobs": 1} | options)


def formula(left_side, data=DATA, **options):
    return {"m": bmb.Model(f"{left_side} ~ arm", data, **options)}


@pytest.mark.parametrize(
    "left_side", ["log(y + 1)", "np.log1p(y)", "np.sqrt(y)", "scale(y)", "I(5 - log10(2 * y))"]
)
def test_a_formulas_response_is_taken_back_to_y(left_side):
    result = compare(formula(left_side), None, DATA.y, cv=bcv.LOO())
    means = DATA.groupby("arm").y.mean()
    # The means differ from the plain ones by far less than their standard error, 0.7%.
    np.testing.assert_allclose(result.effect("arm")["mean"], means, rtol=0.003)
    assert result.table.mse.item() == pytest.approx(np.var(DATA.y - DATA.arm.map(means)), rel=0.03)


def test_a_y_that_is_transformed_too_sets_the_scale():
    table = compare(formula("np.sqrt(y)"), None, np.sqrt(DATA.y)).effect("arm")
    np.testing.assert_allclose(table["mean"], np.sqrt(DATA.y).groupby(DATA.arm).mean(), rtol=0.002)


@pytest.mark.parametrize("left_side", ["np.tanh(y)", "np.sqrt(zeros)", "I((y - 3) ** 2)"])
def test_a_response_that_cannot_be_taken_back_has_scores_and_no_effect(left_side):
    result = compare(formula(left_side, DATA.assign(zeros=DATA.y - DATA.y.min())))
    assert np.isfinite(result.table.elpd.item())
    with pytest.raises(bcv.InputError, match="cannot be taken back"):
        result.effect("arm")


def test_labels_that_bambi_codes_keep_their_positive_class():
    is_yes = RNG.random(400) < 0.15 + 0.6 * DATA.arm * DATA.new
    data, halves = (
        DATA.assign(y=np.where(is_yes, "yes", "no")),
        [(DATA.index < 300, DATA.index >= 300)],
    )
    for left_side, events in {"y": is_yes, "y['no']": ~is_yes}.items():
        result = compare(formula(left_side, data, family="bernoulli"), cv=halves, metrics="recall")
        chances = point(result).prediction.values[300:]
        rates = events[:300].groupby(DATA.arm).mean()
        np.testing.assert_allclose(chances, DATA.arm[300:].map(rates), atol=0.02)
        assert result.table.recall.item() == pytest.approx(np.mean(chances[events[300:]] > 0.5))


@pytest.mark.parametrize("estimator", [bcv.BayesianLinear(1e-4), bcv.BayesianGLM("bernoulli")])
def test_a_segment_needs_a_term_of_its_own(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (3000, 3)), columns=["arm", "new", "other"])
    y, is_new = rng.binomial(1, 0.1 + 0.3 * X.new + 0.3 * X.arm * (1 - X.new)), X.new == 1

    def on(columns, *steps):
        return make_pipeline(make_column_transformer(("passthrough", columns)), *steps, estimator)

    crossed = PolynomialFeatures(interaction_only=True, include_bias=False)
    models = {
        "blind": on(["arm"]),
        "added": on(["arm", "new"]),
        "crossed": on(["arm", "new"], crossed),
    }
    result = compare(models, X, y)
    for label, message in {"blind": "reads nothing that tells", "added": "has no term"}.items():
        with pytest.raises(bcv.InputError, match=message):
            result.effect("arm", label, among=is_new)
    with pytest.raises(bcv.InputError, match="reads nothing that tells"):
        result.effect("arm", "crossed", among=is_new & (X.other == 1))
    table = result.effect("arm", among=is_new)
    means = pd.Series(y)[is_new].groupby(X.arm).mean()
    np.testing.assert_allclose(table["mean"], means, atol=0.004)


def test_a_lift_over_a_mean_that_may_be_zero_is_withheld(tmp_path):
    noise = np.tile([1, 1, -1, -1], 100)
    result = compare({"m": bcv.BayesianLinear(1e-4)}, DATA[["arm"]], noise + DATA.arm + 0.01)
    assert result.effect("arm").lift.isna().all()
    assert result.effect("arm", reference=1).lift[0] == pytest.approx(-1 / 1.01, rel=0.01)
    assert "nan" not in result.report(tmp_path / "report.md", effect="arm").read_text().split()


def test_a_step_that_works_in_place_changes_no_effect():
    X = DATA[["arm", "new"]].to_numpy(float)
    models = {
        str(c): make_pipeline(StandardScaler(copy=c), bcv.BayesianLinear()) for c in (True, False)
    }
    result = compare(models, X, DATA.y)
    np.testing.assert_allclose(result.effect(0, "False"), result.effect(0, "True"))


def plain_error(arm, y, weights):
    """The design-based standard error of a difference of weighted means."""
    squares = 0
    for inside in (arm == 0, arm == 1):
        shares = weights[inside] / weights[inside].sum()
        squares += np.sum((shares * (y[inside] - shares @ y[inside]) / (1 - shares)) ** 2)
    return np.sqrt(squares)


@pytest.mark.parametrize("kind", ["linear", "logistic", "pymc"])
@pytest.mark.parametrize("by_arm", [False, True])
def test_weights_give_an_effect_its_sampling_error(kind, by_arm):
    rng, arm = np.random.default_rng(0), np.arange(1200) % 2
    weights = 1 + 8 * arm if by_arm else rng.choice([1, 12], 1200, p=[0.8, 0.2])
    y = rng.binomial(1, 0.4, 1200)
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("rate", 1, 1, shape=2)[pm.Data("arm", arm)], observed=y)
    models = {"linear": bcv.BayesianLinear(1e-4), "logistic": bcv.BayesianGLM("bernoulli")}
    X, model = pd.DataFrame({"arm": arm}), models.get(kind, model)
    row = compare({"m": model}, X, y, cv=2, sample_weight=weights).effect("arm").loc[1]
    # Uncorrected, the ratio would be about 0.6 and 1.7. Quantiles of 500 draws are good to 4%.
    assert (row.high - row.low) / 3.92 == pytest.approx(plain_error(arm, y, weights), rel=0.2)


def test_weighted_intervals_cover_the_truth():
    rng, arm, misses = np.random.default_rng(0), np.arange(120) % 2, 0
    for _ in range(60):
        y, weights = rng.normal(size=120), rng.lognormal(0, 1, 120)
        result = compare(
            {"m": bcv.BayesianLinear(1e-4)}, arm[:, None], y, cv=2, sample_weight=weights
        )
        low, high = result.effect(0).loc[1, ["low", "high"]]
        misses += not low < 0 < high
    # At 5%, ten or more has a chance of 1 in 1,400. Uncorrected, 14 are expected.
    assert misses < 10


def test_a_covariate_of_a_few_rows_of_counts_is_no_copy_of_their_arms():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"arm": np.arange(12) % 2, "day": np.arange(12), "n": 800})
    data["k"] = rng.binomial(data.n, special.expit(-2 + 0.5 * data.arm + 0.1 * data.day))
    result = compare({"m": bmb.Model("p(k, n) ~ arm + day", data, family="binomial")}, unit="trial")
    X, counts = data[["arm", "day"]], np.r_[data.k, data.n - data.k]
    plain = LogisticRegression(C=1e6).fit(pd.concat([X, X]), np.repeat([1, 0], 12), counts)
    rates = [plain.predict_proba(X.assign(arm=arm))[:, 1].mean() for arm in (0, 1)]
    np.testing.assert_allclose(result.effect("arm")["mean"], rates, atol=0.002)
    assert "poor_fit" not in codes(result)
