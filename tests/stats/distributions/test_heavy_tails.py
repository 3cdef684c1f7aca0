"""An average is withheld if its distribution has no mean, and kept if it is merely wide."""

import numpy as np
import pymc as pm
import pytest
from scipy import special
from sklearn.model_selection import GroupKFold

import bayescv as bcv
from bayescv.stats.draws import Draws
from bayescv.stats.heldout import summarise
from tests.support import built, codes, conjugate_draws, point, with_outlier

SHAPE = (200, 4000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def withheld(means, log_weights=None, y_range=10.0, simulated=False):
    draws = Draws(np.zeros(means.shape), means[:, None], simulated)
    return np.isnan(summarise(draws, log_weights, y_range).prediction[:, 0])


def uncertain_lognormal(rng):
    return np.exp(5 / rng.chisquare(4, SHAPE) / 2 + rng.normal(0, 0.4, SHAPE))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: np.exp(1.3 * rng.standard_t(4, SHAPE)),
        lambda rng: -np.exp(rng.standard_t(3, SHAPE)),
        lambda rng: np.exp(100 * rng.standard_t(3, SHAPE)),
        lambda rng: 5 * rng.standard_cauchy(SHAPE),
        uncertain_lognormal,
    ],
)
def test_a_mean_that_does_not_exist_is_withheld_in_any_unit(draw, rng):
    with np.errstate(over="ignore"):
        means = draw(rng)
    marks = withheld(means)
    assert marks.mean() > 0.95
    np.testing.assert_array_equal(withheld(means / 1024 + 1, y_range=10 / 1024), marks)


@pytest.mark.parametrize(
    ("draw", "simulated"),
    [
        (lambda rng: np.exp(rng.normal(0, 2, SHAPE)), False),
        (lambda rng: np.exp(rng.normal(0, 5, SHAPE)), False),
        (lambda rng: rng.normal(0, 1e6, SHAPE), False),
        (lambda rng: 10 * special.expit(2 * rng.standard_t(3, SHAPE) - 10), False),
        (lambda rng: 3 * rng.standard_t(2.5, SHAPE), False),
        (lambda rng: rng.standard_t(3, SHAPE), True),
        (lambda rng: rng.negative_binomial(0.2, 0.002, SHAPE) * 1.0, True),
    ],
)
def test_a_wide_or_bounded_mean_is_kept(draw, simulated, rng):
    assert withheld(draw(rng), simulated=simulated).mean() <= 0.01


def test_the_tail_is_that_of_the_weighted_draws(rng):
    light, heavy = np.exp(rng.normal(size=SHAPE)), np.exp(2 * rng.standard_t(3, SHAPE))
    means, is_light = np.hstack([light, heavy]), np.arange(8000)[None] < 4000
    assert withheld(means, np.where(is_light, 0, -np.inf)).mean() <= 0.01
    assert withheld(means, np.where(is_light, -np.inf, 0)).mean() > 0.95


def test_a_repair_settles_a_row_whose_first_estimate_had_no_mean(rng):
    X, y = with_outlier()
    draws = conjugate_draws(X, y)
    draws["posterior_predictive"]["y_rep"][..., -1] = np.exp(
        9 * rng.standard_t(2, (4, 1000)).clip(max=70)
    )
    model = bcv.Bayes(draws, refit=lambda weights, seed: conjugate_draws(X, y, weights, seed))
    with np.errstate(all="ignore"):
        result = bcv.compare({"m": model}, cv=bcv.LOO())
    assert np.isnan(point(result).prediction_first[-1])
    assert np.isfinite(result.table.mse.item())
    assert "no_mean" not in codes(result)


def counts_in_groups(n_groups, spread, rng):
    groups = np.arange(n_groups).repeat(4)
    y = rng.poisson(np.exp(2 + spread * special.ndtri((groups + 0.5) / n_groups)))

    def define():
        effects = pm.HalfNormal("scale", 2.5) * pm.Normal("z", shape=n_groups)
        pm.Poisson("y", pm.math.exp(pm.Normal("a", 0, 2.5) + effects[groups]), observed=y)

    return built(define), groups


@pytest.mark.parametrize(
    ("n_groups", "spread", "has_mean"),
    [(5, 1.3, False), pytest.param(30, 0.8, True, marks=pytest.mark.slow)],
)
@pytest.mark.slow
def test_a_new_group_has_a_mean_if_many_groups_settle_the_scale(n_groups, spread, has_mean, rng):
    model, groups = counts_in_groups(n_groups, spread, rng)
    result = bcv.compare({"m": model}, groups=groups, cv={"loo": bcv.LOO(), "folds": GroupKFold(2)})
    assert np.isfinite(result.table.elpd).all()
    assert (result.table.reindex(columns=["mse"]).mse.notna() == has_mean).all()
    named = {found.cv for found in result.findings if found.code == "no_mean" and found.rows}
    assert named == (set() if has_mean else {"loo", "folds"})


@pytest.mark.slow
def test_a_transformed_response_has_no_mean_after_few_rows_and_has_one_after_many(rng):
    logs = special.ndtri((np.arange(60) * 23 % 60 + 0.5) / 60) * 1.2
    model = built(
        lambda: pm.Normal("y", pm.Normal("mu", 0, 3), pm.HalfNormal("s", 2.5), observed=logs)
    )
    schemes = {"early": bcv.LFO(4), "late": bcv.LFO(45)}
    result = bcv.compare({"m": bcv.Bayes(model, transform="log")}, cv=schemes)
    assert result.table.mse.isna().to_dict() == {("m", "early"): True, ("m", "late"): False}
