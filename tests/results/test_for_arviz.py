import arviz as az
import numpy as np
import pytest

import bayescv as bcv
from tests.support import point, refittable, regression, with_outlier

X, Y = regression(600)
MODELS = {"m": bcv.BayesianLinear(), "shrunk": bcv.BayesianLinear(2000)}


def compared(result):
    return az.compare(result.to_arviz(), round_to="none").loc["shrunk"], result.table.iloc[1]


def test_groups_of_unequal_size_keep_their_standard_errors():
    groups = np.searchsorted(np.geomspace(5, 600, 12), np.arange(600))
    theirs, ours = compared(bcv.compare(MODELS, X, Y, groups=groups, cv=bcv.LOO()))
    # ArviZ divides the squares by 12, and not by 11.
    expected = (ours.elpd_diff, ours.elpd_diff_se * np.sqrt(11 / 12), ours.elpd_se)
    assert (theirs.elpd_diff, theirs.dse, theirs.se) == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [1, 4])
def test_forecasts_are_labelled_as_such_and_allow_for_their_overlap(horizon):
    result = bcv.compare(MODELS, X, Y, cv=bcv.LFO(200, horizon))
    converted, (theirs, ours) = result.to_arviz()["m"], compared(result)
    assert (converted.kind, converted.forecast_horizon) == ("lfo_cv", horizon)
    assert theirs.elpd_diff == pytest.approx(ours.elpd_diff)
    # A standard error from 39 blocks is good to 11%.
    assert theirs.dse == pytest.approx(ours.elpd_diff_se, rel=0.01 if horizon == 1 else 0.25)


@pytest.mark.parametrize("refit", [True, False])
def test_only_unrepaired_rows_look_unrepaired(refit):
    models = {"m": refittable(*with_outlier()), "twin": refittable(*with_outlier(), seed=1)}
    result = bcv.compare(models, cv=bcv.LOO(refit=refit, k_threshold=0.55))
    converted = result.to_arviz()
    assert (az.compare(converted).diag_elpd["m"] == "") == refit
    assert converted["m"].good_k == 0.55
    np.testing.assert_array_equal(converted["m"].influence_pareto_k, point(result).pareto_k)
