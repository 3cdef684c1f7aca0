import numpy as np
import pytest

import bayescv as bcv
from tests.support import (
    assert_within_mcse,
    codes,
    conjugate_covariance,
    conjugate_draws,
    each_left_out,
    exact_scores,
    finding,
    point,
    regression,
    stored,
    tree,
    with_outlier,
)


def log_lik():
    return np.random.default_rng(0).normal(-1, 0.1, (1000, 8))


def test_posterior_predictions_give_an_mse():
    X, y = regression(30, 2)
    result = bcv.compare({"m": conjugate_draws(X, y)})
    elpd, mean, pit = exact_scores(conjugate_covariance(X), y, each_left_out(30))
    values = point(result, cv="loo")
    assert_within_mcse(values, elpd)
    np.testing.assert_allclose(values.prediction, mean, atol=0.1)
    np.testing.assert_allclose(values.pit, pit, atol=0.04)
    assert ("m", "kfold") not in result.table.index
    assert finding(result, "not_computed").cv == "kfold"


def test_flagged_rows_stay_flagged():
    with pytest.warns(bcv.ParetoKWarning, match=r"m under loo.*\(19\)"):
        result = bcv.compare({"m": conjugate_draws(*with_outlier())}, cv=bcv.LOO())
    assert result.table.loc["m", "loo"][["n_flagged", "n_refit", "n_unrepaired"]].tolist() == [
        1,
        0,
        1,
    ]
    assert point(result).source[19] == "psis"
    assert "unrepaired" in str(result)


@pytest.mark.parametrize("fractional", [False, True])
def test_a_users_refit_function_repairs_them(fractional):
    X, y = with_outlier()
    asked = []

    def refit(weights, seed):
        asked.extend(weights)
        return conjugate_draws(X, y, weights, seed)

    model = bcv.Bayes(conjugate_draws(X, y), refit=refit, fractional=fractional)
    result = bcv.compare({"m": model}, cv=bcv.LOO())
    assert (set(asked) > {0, 1}) == fractional
    assert ("noisy_refit" in codes(result)) != fractional
    elpd, mean, _ = exact_scores(conjugate_covariance(X), y, each_left_out(20))
    assert point(result).prediction[19] == pytest.approx(mean[19], abs=0.2)
    if fractional:
        assert_within_mcse(point(result), elpd)


def test_a_constant_row_is_harmless():
    matrix = log_lik()
    matrix[:, 3] = -2.5
    result = bcv.compare({"m": stored(matrix)})
    assert result.table.n_flagged.sum() == 0
    np.testing.assert_allclose(result.pointwise.elpd.sel(obs=3, cv=["loo", "waic"]), -2.5)


@pytest.mark.parametrize("n_impossible", [1, 1000])
def test_a_row_at_minus_infinity_is_flagged_and_loses(n_impossible):
    matrix = log_lik()
    matrix[:n_impossible, 3] = -np.inf
    result = bcv.compare({"m": stored(matrix), "fine": stored(log_lik() - 9)})
    assert result.table.elpd_diff["m"].tolist() == [-np.inf, -np.inf]
    assert finding(result, "zero_density").rows == finding(result, "high_pareto_k").rows == (3,)
    assert result.verdict.winner == "fine"


def test_a_nan_names_its_row():
    matrix = log_lik()
    matrix[17, 2] = np.nan
    with pytest.raises(bcv.InputError, match=r"Model 'm'.*NaN.*rows c"):
        bcv.compare({"m": stored(matrix, labels=list("abcdefgh"))})


def test_axis_and_label_order_make_no_difference():
    labels, y = list("abcdefgh"), np.linspace(0.1, 0.9, 8)
    plain = stored(log_lik(), y, labels)
    turned = plain.copy()
    turned["log_likelihood"] = (
        plain["log_likelihood"].to_dataset().transpose("row", "draw", "chain")
    )
    turned["observed_data"] = plain["observed_data"].to_dataset().sel(row=labels[::-1])
    assert (bcv.compare({"plain": plain, "turned": turned}, y=y).table.elpd_diff == 0).all()


def test_replicates_without_a_mean_give_no_mse():
    cauchy = np.random.default_rng(0).standard_cauchy((2, 500, 8))
    groups = {
        "log_likelihood": {"y": log_lik().reshape(2, 500, 8)},
        "observed_data": {"y": cauchy[0, 0]},
    }
    result = bcv.compare({"m": tree(**groups, posterior_predictive={"y": cauchy})})
    assert result.table.mse.isna().all()


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (tree(posterior={"a": np.zeros((2, 50))}), "no log_likelihood group"),
        (stored(log_lik().sum(axis=1), np.zeros(8)), "joint over the rows"),
        (stored(log_lik()[:10]), "too few"),
    ],
)
def test_unusable_draws_are_refused(draws, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare({"m": draws})


def test_chains_that_disagree_are_reported():
    draws = conjugate_draws(*regression(10, 2))
    draws["posterior"]["beta"][0] += 3
    assert "poor_fit" in codes(bcv.compare({"m": draws}))


@pytest.mark.parametrize("slope", [0, 2])
def test_predictions_from_a_redrawn_predictor_give_no_mse(slope):
    x, noise = np.random.default_rng(0).normal(size=(2, 2, 500, 8))
    draws = tree(
        log_likelihood=dict.fromkeys("xy", log_lik().reshape(2, 500, 8)),
        observed_data={"x": x[0, 0], "y": noise[0, 0]},
        posterior_predictive={"x": x, "y": slope * x + noise},
    )
    table = bcv.compare({"m": bcv.Bayes(draws, var_name="y")}, cv=bcv.LOO()).table
    assert np.isnan(table.mse.item()) == bool(slope)


def test_the_noise_of_simulated_means_does_not_decide_the_verdict():
    X, y = regression(40_000, 2)
    models = {"m": conjugate_draws(X, y, n_draws=100), "exact": bcv.BayesianLinear()}
    result = bcv.compare(models, X, y, cv=bcv.LOO())
    gap = result.differences(metric="mse").loc["m"]
    assert gap["diff"] == pytest.approx(1 / 100, abs=3 * gap.se)
    assert gap["diff"] > 3 * gap.se
    assert not gap.clear
    stated = finding(result, "simulated_mean").message.split("about ")[1].split()[0]
    assert float(stated) == pytest.approx(1 / 100, rel=0.03)
