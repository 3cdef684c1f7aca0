"""Models that have lost different rows are compared on those that all of them have."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import bayescv as bcv
from bayescv import Bayes, Transform
from tests.support import (
    QUICK,
    assert_within_mcse,
    codes,
    conjugate_covariance,
    conjugate_draws,
    conjugate_model,
    each_left_out,
    exact_scores,
    finding,
    point,
    refittable,
    with_outlier,
)

X, Y = with_outlier()
YEARS = pd.Index(np.arange(1990, 2010))


def from_row(first, labels=YEARS):
    return conjugate_model(X[first:], Y[first:], coords={"t": labels[first:]})


def exact_from(first, splits):
    return exact_scores(conjugate_covariance(X[first:]), Y[first:], splits)[0]


@pytest.mark.parametrize("labels", [YEARS, pd.RangeIndex(20)], ids=["years", "row numbers"])
def test_the_scores_are_those_of_models_that_were_cut_to_the_shared_rows(labels):
    models = {"m": from_row(1, labels), "shorter": from_row(2, labels), "ridge": Ridge()}
    features = pd.DataFrame(np.where(np.arange(20)[:, None] < 2, np.nan, X), labels)
    schemes = {"loo": bcv.LOO(), "lfo": bcv.LFO(14)}
    result = bcv.compare(models, features, pd.Series(Y, labels), cv=schemes, sampler=QUICK)
    forecasts = [(np.arange(t), np.array([t])) for t in range(14, 18)]
    for scheme, splits in {"loo": each_left_out(18), "lfo": forecasts}.items():
        for model in ("m", "shorter"):
            values = point(result, model, scheme).sel(obs=labels[2:])
            assert_within_mcse(values, exact_from(2, splits))
    alone = bcv.compare({"ridge": Ridge()}, X[2:], Y[2:], cv=schemes)
    np.testing.assert_allclose(result.table.mse["ridge"], alone.table.mse["ridge"])
    assert finding(result, "shared_rows").rows == tuple(labels[2:])
    assert f"from {labels[2]} to {labels[-1]}" in finding(result, "shared_rows").message
    assert "missing_response" not in codes(result)


def labelled_draws(first):
    draws = conjugate_draws(X[first:-1], Y[first:-1])
    for group in ("log_likelihood", "posterior_predictive", "observed_data"):
        (values,) = draws[group].data_vars.values()
        draws[group] = draws[group].to_dataset().assign_coords({values.dims[-1]: YEARS[first:-1]})
    return draws


def test_stored_draws_keep_their_first_rows_unless_that_could_leak():
    models = {"m": labelled_draws(0), "shorter": labelled_draws(2)}
    values = point(bcv.compare(models, cv=bcv.LOO())).sel(obs=YEARS[2:-1])
    exact = exact_scores(conjugate_covariance(X[:-1]), Y[:-1], each_left_out(19))[0]
    assert_within_mcse(values, exact[2:])
    with pytest.raises(bcv.InputError, match="have seen rows that other models lack"):
        bcv.compare(models, groups=np.arange(19) // 4, cv=bcv.LOO())


def test_rows_are_never_matched_by_a_guess(no_sampling):
    unlabelled = {"m": conjugate_model(X[1:], Y[1:]), "shorter": conjugate_model(X[2:], Y[2:])}
    mislabelled = {"m": from_row(1), "shorter": from_row(2, YEARS - 1)}
    for models in (unlabelled, mislabelled):
        with pytest.raises(bcv.InputError, match="label the rows"):
            bcv.compare(models)


@pytest.mark.parametrize("order", [1, -1])
def test_a_standardised_response_is_refused_with_a_transform_that_works(order):
    z = (Y - Y.mean()) / Y.std()
    models = dict([("raw", refittable(X, Y)), ("z", conjugate_draws(X, z))][::order])
    with pytest.raises(bcv.InputError, match="only by a shift and a scale") as refusal:
        bcv.compare(models)
    remedy = re.search(r"Pass model 'z' as (.*)\.", str(refusal.value))[1]
    models["z"] = eval(remedy, {"Bayes": Bayes, "Transform": Transform, "model": models["z"]})
    values = point(bcv.compare(models, y=Y, cv=bcv.LOO()), "z")
    exact = exact_scores(conjugate_covariance(X), z, each_left_out(20))[0] - np.log(Y.std())
    assert_within_mcse(values, np.where(values.flagged, np.nan, exact))


def test_a_standardised_response_is_recognised_on_the_shared_rows(no_sampling):
    z = (Y - Y.mean()) / Y.std()
    models = {"raw": from_row(1), "z": conjugate_model(X[2:], z[2:], coords={"t": YEARS[2:]})}
    with pytest.raises(bcv.InputError, match="Pass model 'z' as Bayes"):
        bcv.compare(models)
