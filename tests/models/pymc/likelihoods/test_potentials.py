"""A potential that holds likelihood is scored as the observed variable that it stands for."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.options import Context
from tests.support import (
    QUICK,
    assert_within_mcse,
    built,
    codes,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    finding,
    point,
    with_outlier,
)

X, Y = with_outlier()
TIME = np.random.default_rng(0).exponential(2, 20)
SEEN, CENSORED = np.minimum(TIME, 2.5), TIME > 2.5


def in_a_potential(finish=lambda terms: terms):
    def define():
        mean = X @ pm.Normal("beta", 0, 3, shape=2)
        pm.Potential("terms", finish(pm.logp(pm.Normal.dist(mean, 1), Y)))

    return bcv.Bayes(built(define), var_name="terms")


def test_a_potential_equals_the_closed_form_with_or_without_a_final_sum():
    models = {"m": in_a_potential(), "sum": in_a_potential(pt.sum), "twin": conjugate_model(X, Y)}
    halves = [(np.arange(10), np.arange(10, 20)), (np.arange(10, 20), np.arange(10))]
    result = bcv.compare(models, cv={"loo": bcv.LOO(), "folds": halves}, sampler=QUICK)
    for scheme, splits in {"loo": each_left_out(20), "folds": halves}.items():
        exact = exact_scores(conjugate_covariance(X), Y, splits)[0]
        for model in ("m", "sum"):
            assert_within_mcse(point(result, model, scheme), exact)
    table = result.table.xs("loo", level="cv")
    assert table.n_refit["m"] >= 1
    assert table.mse.isna().to_dict() == {"m": True, "sum": True, "twin": False}
    assert "a potential gives a density" in finding(result, "no_mean").message
    assert "beta" in result.fits["m"]["posterior"]


def test_a_lag_among_a_potentials_data_is_found():
    series = np.random.default_rng(0).normal(size=61).cumsum()
    for past, lag in [(series[:-1], 1), (np.cos(np.arange(60) ** 2), None)]:
        with pm.Model() as model:
            pm.Potential("terms", pm.logp(pm.Normal.dist(pm.Normal("a") * past), series[1:]))
        assert adapt(bcv.Bayes(model, var_name="terms"), Context()).traits.lag == lag


def events_and_a_potential():
    dist = pm.Exponential.dist(rate := pm.Gamma("rate", 2, 2))
    pm.Exponential("events", rate, observed=SEEN[~CENSORED])
    pm.Potential("survival", pt.log1mexp(pm.logcdf(dist, SEEN[CENSORED])))


def censored():
    pm.Censored("y", pm.Exponential.dist(pm.Gamma("rate", 2, 2)), None, 2.5, observed=SEEN)


def test_events_and_a_potential_for_the_censored_rows_equal_their_censored_twin():
    named = {"var_name": ["events", "survival"], "censored": CENSORED, "normalised": True}
    models = {"m": bcv.Bayes(built(events_and_a_potential), **named), "twin": built(censored)}
    result = bcv.compare(models, cv=bcv.LOO(), sampler=QUICK)
    others = stats.lomax(2 + (~CENSORED).sum() - ~CENSORED, scale=2 + SEEN.sum() - SEEN)
    for model in models:
        exact = np.where(CENSORED, others.logsf(SEEN), others.logpdf(SEEN))
        assert_within_mcse(point(result, model), exact)
    assert not codes(result) & {"mixed_measures", "unknown_measure"}
    assert result.table.elpd_diff.notna().all()


def test_a_potential_may_add_to_the_rows_of_an_observed_variable():
    def truncated_by_hand():
        mu = pm.Normal("mu")
        y = pm.Normal("y", mu, observed=TIME)
        pm.Potential("kept", -pm.logcdf(pm.Normal.dist(-mu), 0 * y))

    model, grid = built(truncated_by_hand), np.linspace(-4, 5, 400)[:, None]
    with pytest.raises(bcv.InputError, match="Score both"):
        bcv.compare({"m": bcv.Bayes(model, var_name="kept")})
    both = bcv.Bayes(model, var_name=["y", "kept"], combine="add")
    result = bcv.compare({"m": both}, y=TIME, cv=bcv.LOO(), sampler=QUICK)
    terms = stats.truncnorm.logpdf(TIME, -grid, np.inf, grid)
    whole = terms.sum(axis=1, keepdims=True) + stats.norm.logpdf(grid)
    assert_within_mcse(
        point(result), special.logsumexp(whole) - special.logsumexp(whole - terms, 0)
    )
    assert np.isnan(point(result).pit).all()


def test_refusals_name_the_remedy(no_sampling):
    model, names = built(events_and_a_potential), ["events", "survival"]
    for models, message in [
        ({"m": model}, r"var_name=\[..., 'survival'\]"),
        ({"m": in_a_potential(lambda terms: terms.sum() / 2)}, "no plain sum of rows"),
        ({"m": bcv.Bayes(model, var_name=names), "twin": built(censored)}, "censored=mask"),
        ({"m": bcv.Bayes(model, var_name=names, censored=~CENSORED)}, "rows of the potential"),
    ]:
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare(models)


def test_an_unchecked_density_is_not_ranked_until_the_user_vouches_for_it(tmp_path):
    y = np.random.default_rng(0).normal(1, 1, 30)
    observed = built(lambda: pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=y))
    lacking = built(lambda: pm.Potential("loglik", -0.5 * (y - pm.Normal("mu", 0, 10)) ** 2))

    def compared(**options):
        models = {"observed": observed, "m": bcv.Bayes(lacking, var_name="loglik", **options)}
        return bcv.compare(models, cv=bcv.LOO(), sampler=QUICK)

    unchecked = compared()
    for result in (unchecked, bcv.load(unchecked.save(tmp_path / "result.nc"))):
        assert result.table.elpd.notna().all()
        assert result.table.elpd_diff.isna().all()
        assert result.verdict.winner is None
        assert "normalised=True" in str(result.verdict)
        with pytest.raises(bcv.InputError, match="unchecked"):
            result.weights()
    assert compared(normalised=True).verdict.winner == "m"
    select = bcv.Select({"a": observed, "b": bcv.Bayes(lacking, var_name="loglik")}, metric="elpd")
    with pytest.raises(bcv.InputError, match="normalised=True"):
        bcv.compare({"m": select}, cv=2)
