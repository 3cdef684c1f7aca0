"""Small seeded versions of the two long studies in examples/benchmarks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescv as bcv
from examples.benchmarks import calibration
from tests.support import (
    QUICK,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    with_outlier,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "n", "n_trials"),
    [
        ("equal rivals", 1000, 120),
        ("9 useless predictors", 30, 60),
        ("predictor with z = 4", 100, 60),
        ("20 groups, strong predictor", 100, 40),
    ],
)
def test_the_verdict_is_seldom_wrong_and_as_often_right_as_the_plain_rule(scenario, n, n_trials):
    calibration.check(calibration.study([(scenario, n)], n_trials, n_jobs=1), n_trials)


@pytest.mark.slow
def test_auc_seldom_names_a_winner_among_useless_classifiers():
    shares = calibration.study([("rare class by roc_auc, two useless rivals", 300)], 200, n_jobs=1)
    # Either winner is false here. Two standard errors alone name one in a fifth of all data sets.
    named = shares["verdict right"].item() + shares["verdict wrong"].item()
    assert named <= stats.binom.ppf(0.999, 200, 2 * calibration.MAX_WRONG) / 200


@pytest.mark.slow
def test_the_mcse_of_a_repaired_total_is_its_spread_over_seeds():
    X, y = with_outlier()
    model = conjugate_model(X, y)
    tables = pd.concat(
        bcv.compare({"m": model}, cv=bcv.LOO(), sampler=QUICK, seed=seed).table
        for seed in range(24)
    )
    exact = exact_scores(conjugate_covariance(X), y, each_left_out(20))[0].sum()
    stated = np.sqrt(np.square(tables.elpd_mcse).mean())
    assert tables.n_refit.min() > 0
    # A standard deviation from 24 runs has a relative error of 15%.
    assert tables.elpd.std() == pytest.approx(stated, rel=0.45)
    assert tables.elpd.mean() == pytest.approx(exact, abs=4 * stated / np.sqrt(24))
