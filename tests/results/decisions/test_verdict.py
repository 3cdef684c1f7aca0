"""Which threshold decides, by which metric, and what is recommended."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, QuantileRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import bayescv as bcv
from bayescv.findings import CODES
from bayescv.stats.uncertainty.bootstrap import chance_below_zero
from tests.support import QUICK, ROOT, codes, conjugate_model, finding, regression, stored

X, Y = regression(200)
NOISE = stats.zscore(np.random.default_rng(0).normal(size=200), ddof=1) / np.sqrt(200)


def ahead_by(gaps):
    """Two models whose pointwise ELPDs differ by these values, with no Monte Carlo error."""
    behind = np.full((100, len(gaps)), -2.0)
    return bcv.compare({"b": stored(behind), "a": stored(behind + gaps)}, cv=bcv.LOO())


@pytest.mark.parametrize(
    ("lead", "se", "strength", "words"),
    [
        (30, 5, "clear", "more than noise explains"),
        (5.3, 2.5, "probable", "over 4.9, or about two standard errors, and over the floor of 4.0"),
        (3.5, 0.5, None, "under 4.0"),
        (9, 5, None, "under 9.8, or about two standard errors"),
    ],
)
def test_the_verdict_names_the_threshold_that_decided(lead, se, strength, words):
    result = ahead_by(lead / 200 + se * NOISE)
    verdict, gap = result.verdict, result.differences().loc["b"]
    assert (verdict.winner, verdict.strength) == ("a" if strength else None, strength)
    assert verdict.recommended == result.select() == "a"
    assert words in str(verdict)
    assert ("no evidence against an effect" in str(verdict)) == (strength is None)
    assert (gap.clear, gap.decided) == (strength == "clear", strength is not None)
    assert gap.p_worse == pytest.approx(stats.norm.cdf(lead / se))
    assert gap.diag_diff == ("|elpd_diff| < 4" if lead < 4 else "")


def test_one_huge_value_for_the_leader_neither_hides_a_lead_nor_makes_one():
    huge = np.r_[60, np.zeros(199)]
    result = ahead_by(20 / 200 + 5 * NOISE + huge)
    assert (result.verdict.winner, "bootstrap" in str(result.verdict)) == ("a", True)
    assert ahead_by(5 * NOISE + huge).verdict.winner is None
    heavy = ahead_by(np.random.default_rng(0).standard_cauchy(99))
    assert heavy.differences().diag_diff.iloc[1] == "N < 100, khat_diff > 0.5"


@pytest.mark.parametrize("seed", range(4))
def test_the_saddlepoint_equals_a_simulated_bootstrap(seed):
    rng = np.random.default_rng(seed)
    values, counts = rng.standard_t(2, 30), rng.integers(1, 4, 30)
    values += 0.4 - np.average(values, weights=counts)
    below = np.mean(rng.gamma(counts, size=(40_000, 30)) @ values + rng.normal(0, 3, 40_000) < 0)
    assert chance_below_zero(values, counts, 3) == pytest.approx(
        below, abs=4 * np.sqrt(below / 40_000)
    )


def test_a_rope_tells_equivalent_from_too_little_data():
    for se, reading in [(0.5, "equivalent"), (9, "too little data")]:
        gap = ahead_by(1 / 200 + se * NOISE).differences(rope=4).loc["b"]
        assert (gap.reading, gap.p_equivalent > 0.95) == (reading, reading == "equivalent")
    assert ahead_by(30 / 200 + NOISE).differences(rope=4).reading["b"] == "worse"


def test_the_deciding_metric_goes_by_which_scores_there_are():
    models = {"shrunk": bcv.BayesianLinear(60), "free": bcv.BayesianLinear()}
    assert bcv.compare(models, X, Y).verdict.metric == "elpd"
    assert bcv.compare(models, X, Y, rank_by="mae").verdict.metric == "mae"
    assert bcv.compare(models | {"point": Ridge()}, X, Y).verdict.metric == "mse"


def test_a_pinball_loss_decides_everywhere(tmp_path):
    models = {"ols": LinearRegression(), "q90": QuantileRegressor(quantile=0.9, alpha=0)}
    pinball = {"pinball": lambda y, p: np.maximum(0.9 * (y - p), 0.1 * (p - y))}
    result = bcv.compare(models, X, Y, cv=3, metrics=pinball, rank_by="pinball")
    result = bcv.load(result.save(tmp_path / "r.nc"))
    assert result.verdict.winner == result.select() == result.differences().index[0] == "q90"
    assert result.select(metric="mse") == "ols"
    assert re.search(r"model +pinball +pinball diff.*\nq90", str(result))
    assert "pinball" in result.plot.differences()[0].get_xlabel()
    assert "pinball" in result.plot.contrast().get_ylabel()
    assert "the measures disagree" in str(result.verdict)
    by_default = bcv.compare(models, X, Y, cv=3, metrics=pinball).verdict
    assert by_default.winner == "ols"
    assert "By pinball under kfold, 'q90' leads 'ols', beyond the noise" in str(by_default)
    with pytest.raises(bcv.InputError, match="Unknown metric 'pinbal'"):
        bcv.compare(models, X, Y, metrics=pinball, rank_by="pinbal")


def test_a_lone_model_is_recommended_and_point_regressors_need_no_density():
    assert bcv.compare({"m": Ridge()}, X, Y, cv=3).verdict.recommended == "m"
    result = bcv.compare({"m": Ridge(), "mean": DummyRegressor()}, X[:50], Y[:50])
    assert result.differences().index[0] == "m"
    assert "no_density" not in codes(result)
    assert str(result).endswith("2 routine notes in result.findings: not_computed, small_sample.")


def test_a_column_has_one_format_and_rivals_look_different():
    models = {f"r{alpha}": Ridge(alpha) for alpha in (3, 9, 12, 15)}
    lines = str(bcv.compare(models, X, 70 * Y, cv=5)).splitlines()[2:6]
    scores = [line.split()[1] for line in lines]
    assert len(set(scores)) == 4
    assert all(re.fullmatch(r"\d,\d{3}", score) for score in scores)


def test_every_code_is_explained_as_in_the_manual():
    page = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", (ROOT / "docs" / "findings.md").read_text())
    for code in CODES:
        cells = re.search(rf"\| `{code}` \| (?:`\w+Warning` \| )?(.*) \|", page)[1]
        assert bcv.explain(code) == cells.replace("`", "").replace(" | ", ". ") + "."


def test_a_level_that_only_held_out_rows_have_is_pointed_out():
    frame = pd.DataFrame({"site": ["a", "b"] * 9 + ["a", "rare"]})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["site"]))
    dummies = conjugate_model(pd.get_dummies(frame).to_numpy(float), Y[:20])
    for model in (make_pipeline(encoder, Ridge()), dummies):
        result = bcv.compare({"m": model}, frame, Y[:20], cv=2, sampler=QUICK)
        assert finding(result, "unseen_level").rows == (19,)


def test_labels_hold_no_addresses_and_a_dict_names_its_values():
    def centre(rows):
        return rows - rows.mean(axis=1, keepdims=True)

    base, steps = make_pipeline(FunctionTransformer(), Ridge()), [FunctionTransformer(centre), None]
    assert list(bcv.family(base, {"functiontransformer": steps})) == [
        "functiontransformer=FunctionTransformer(func=centre)",
        "functiontransformer=None",
    ]
    named = bcv.family(base, {"functiontransformer": dict(zip(("snv", "raw"), steps, strict=True))})
    assert named["functiontransformer=snv"][0].func is centre
    assert bcv.compare(named, X, Y, cv=2).curve().index.tolist() == ["snv", "raw"]
    assert (
        list(bcv.family(lambda step: step, {"step": [object(), object()]}))[1] == "step=object #2"
    )


def test_a_terrible_model_does_not_squash_the_others():
    terrible = DummyRegressor(strategy="constant", constant=300)
    models = {"a": Ridge(), "b": Ridge(30), "c": Ridge(60), "terrible": terrible}
    axes = bcv.compare(models, X, Y, cv=3).plot.differences()
    assert axes.get_xlim()[1] < 2
    assert axes.texts[0].get_text() == "90,000 →"

    def shifted(alpha, shift):
        return terrible if (alpha, shift) == (1, 2) else Ridge(alpha + shift)

    grid = bcv.family(shifted, {"alpha": [99, 9, 1], "shift": [1, 2]})
    assert bcv.compare(grid, X, Y, cv=3).plot.heatmap().images[0].get_clim()[1] < 2
