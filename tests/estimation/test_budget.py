"""Counting fits, capping them, and notice of long calls."""

import re
import warnings
from unittest import mock

import numpy as np
import nutpie
import pymc as pm
import pytest
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from bayescv.running import pace
from tests.support import (
    NUTS,
    QUICK,
    codes,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    finding,
    point,
    refittable,
    regression,
    with_outlier,
)

X, Y = with_outlier()
Y[:3] += [9, -9, 6]


@pytest.fixture
def sampler():
    with mock.patch.object(nutpie, "sample", wraps=nutpie.sample) as counted:
        yield counted


def test_the_table_counts_every_run_once(sampler):
    result = bcv.compare({"m": conjugate_model(X, Y), "ridge": Ridge()}, X, Y)
    n_fits = result.table.n_fits
    assert n_fits["m"].sum() == sampler.call_count
    assert (n_fits["m", "waic"], n_fits["ridge", "kfold"]) == (0, 10)
    assert "fits" in str(result)


@pytest.mark.parametrize("cap", [0, 1, 2, 11, 13])
def test_no_cap_is_ever_passed(cap, sampler):
    result = bcv.compare(
        {"m": conjugate_model(X, Y), "ridge": Ridge()}, X, Y, max_fits=cap, sampler=NUTS
    )
    assert result.table.n_fits.drop("ridge").sum() == sampler.call_count <= cap
    assert (("m", "loo") in result.table.index) == (cap >= 1)
    assert (("m", "kfold") in result.table.index) == (cap >= 11)
    assert np.isfinite(result.table.mse["ridge", "kfold"])
    assert any("max_fits" in found.message for found in result.findings)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), bcv.BayesianGLM()),
        GridSearchCV(bcv.BayesianGLM(), {"prior_scale": [1, 2]}, cv=2),
        bcv.Select(bcv.family(bcv.BayesianGLM(), {"prior_scale": [1, 2]}), cv=bcv.LOO()),
    ],
)
@pytest.mark.parametrize("cap", [3, 11])
def test_fits_inside_other_models_count(model, cap, sampler):
    models = {"m": model, "ridge": Ridge()}
    table = bcv.compare(models, X[:, 1:], Y, cv=2, max_fits=cap, sampler=QUICK).table.drop("ridge")
    assert table.n_fits.sum() == sampler.call_count <= cap
    assert cap < 11 or np.isfinite(table.mse.item())


def test_fits_that_cannot_be_counted_are_refused(no_sampling):
    with pytest.raises(bcv.InputError, match="cannot be counted"):
        bcv.compare({"m": BaggingRegressor(bcv.BayesianGLM())}, X, Y, max_fits=50)


@pytest.mark.parametrize("cap", [-1, 2.5, "3"])
def test_a_cap_is_a_whole_number(cap):
    with pytest.raises(bcv.InputError, match="max_fits"):
        bcv.compare({"m": Ridge()}, X, Y, max_fits=cap)


def test_a_small_budget_goes_to_the_worst_row_and_says_what_it_lacks():
    model, exact = refittable(X, Y), exact_scores(conjugate_covariance(X), Y, each_left_out(20))[0]
    result = bcv.compare({"m": model}, cv=bcv.LOO(k_threshold=0.5), max_fits=1)
    values = point(result)
    assert list(np.flatnonzero(values.source == "refit")) == [
        abs(values.elpd_first.values - exact).argmax()
    ]
    assert values.unrepaired.sum() == values.flagged.sum() - 1 > 0
    more = re.search(r"max_fits by about (\d+)", finding(result, "unrepaired").message)
    again = bcv.compare({"m": model}, cv=bcv.LOO(k_threshold=0.5), max_fits=1 + int(more[1]))
    assert "unrepaired" not in codes(again)


def test_one_spare_fit_removes_most_of_the_error():
    exact = exact_scores(conjugate_covariance(X), Y, each_left_out(20))[0]
    values = point(
        bcv.compare({"m": conjugate_model(X, Y)}, cv=bcv.LOO(), max_fits=2, sampler=NUTS)
    )
    is_rough = values.unrepaired & (values.source == "refit")
    assert is_rough.any()
    assert (
        abs(values.elpd - exact)[is_rough].sum()
        < abs(values.elpd_first - exact)[is_rough].sum() / 2
    )


def test_the_users_draws_with_no_budget_sample_nothing(request):
    model = conjugate_model(X, Y)
    draws = bcv.compare({"m": model}, cv=bcv.WAIC()).fits["m"]
    request.getfixturevalue("no_sampling")
    result = bcv.compare({"m": bcv.Bayes(model, draws)}, max_fits=0)
    assert result.table.n_fits.sum() == 0
    assert point(result, cv="loo").unrepaired[-1]
    assert "10 more fits" in finding(result, "not_computed").message


@pytest.mark.parametrize("cv", [bcv.LOO(), bcv.LOO(refit="each"), 2])
def test_a_larger_budget_continues_from_the_cache(cv, sampler, same_seeds, tmp_path):
    models = {"m": conjugate_model(X, Y)}
    bcv.compare(models, cv=cv, max_fits=2, cache=tmp_path, sampler=NUTS)
    resumed = bcv.compare(models, cv=cv, max_fits=60, cache=tmp_path, sampler=NUTS)
    assert sampler.call_count == resumed.table.n_fits.item() > 2
    fresh = bcv.compare(models, cv=cv, max_fits=60, sampler=NUTS)
    np.testing.assert_array_equal(resumed.pointwise.elpd, fresh.pointwise.elpd)


def test_a_long_call_is_announced_after_its_first_fits(monkeypatch):
    monkeypatch.setattr(pace, "LONG_SECONDS", 0)
    monkeypatch.setattr(pace, "SECONDS_TO_JUDGE", 0)
    with (
        pytest.raises(bcv.CostWarning, match=r"450 more fits, which will take about .*K-fold"),
        warnings.catch_warnings(action="error", category=bcv.CostWarning),
    ):
        bcv.compare({"m": KNeighborsRegressor()}, *regression(442))


def test_the_notice_goes_by_time_and_not_by_count():
    slow, quick = pace.Pace(), pace.Pace()
    slow.expect("m", 13, "Use less.")
    quick.expect("m", 5001, "Use less.")
    with mock.patch.object(pace, "SECONDS_TO_JUDGE", 0):
        with pytest.warns(bcv.CostWarning, match="12 more fits.*2 hours.*Use less"):
            slow.record({"m": 1}, 600)
        with warnings.catch_warnings(action="error"):
            slow.record({"m": 1}, 600)
            quick.record({"m": 1}, 5)
            quick.record({"m": 1}, 0.001)


@pytest.mark.slow
def test_refits_inherit_low_rank_adaptation(sampler):
    model = conjugate_model(X, Y)
    draws = nutpie.sample(
        nutpie.compile_pymc_model(model),
        adaptation="low_rank",
        chains=4,
        seed=0,
        progress_bar=False,
    )
    sampler.reset_mock()
    bcv.compare({"m": bcv.Bayes(model, draws)}, cv=bcv.LOO())
    assert {call.kwargs["adaptation"] for call in sampler.call_args_list} == {"low_rank"}


def test_initial_values_choose_the_mode():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("root", 0, 10) ** 2, 1, observed=np.linspace(24, 26, 20))
    models = {"up": model, "down": bcv.Bayes(model, sampler={"initvals": {"root": -5}})}
    result = bcv.compare(models, cv=bcv.WAIC(), sampler={"initvals": {"root": 5, "other": 0}})
    assert (result.fits["up"]["posterior"]["root"] > 4).all()
    assert (result.fits["down"]["posterior"]["root"] < -4).all()
    with pytest.raises(bcv.InputError, match=r"'rot'.*root"):
        bcv.compare({"m": bcv.Bayes(model, sampler={"initvals": {"rot": 5}})})
