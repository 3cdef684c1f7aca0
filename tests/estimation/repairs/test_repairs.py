import numpy as np
import pymc as pm
import pytest
from scipy import stats
from sklearn.model_selection import KFold

import bayescv as bcv
from bayescv.stats.distributions.predictives import StudentT
from tests.support import (
    assert_within_mcse,
    codes,
    conditional,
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
COVARIANCE = conjugate_covariance(X)
LABELS = [f"r{i}" for i in range(20)]


@pytest.fixture(scope="module")
def model():
    return conjugate_model(X, Y, coords={"row": LABELS})


@pytest.mark.parametrize(
    ("cv", "splits"), [(bcv.LOO(), each_left_out(20)), (KFold(4), list(KFold(4).split(X)))]
)
def test_refitted_densities_and_means_equal_the_closed_form(model, cv, splits):
    with pytest.warns(bcv.ParetoKWarning, match="m under .*r19"):
        result = bcv.compare({"m": model}, cv=cv, metrics="crps")
    values, (elpd, mean, pit) = point(result), exact_scores(COVARIANCE, Y, splits)
    assert_within_mcse(values, elpd)
    assert values.elpd_mcse.max() <= 0.1
    spread = np.concatenate([np.diag(conditional(COVARIANCE, Y, *split).cov) for split in splits])
    # The posterior standard deviation of each mean, over at least 400 effective draws.
    assert (abs(values.prediction - mean) < 4 * np.sqrt((spread - 1) / 400)).all()
    np.testing.assert_allclose(values.pit, pit, atol=0.03)
    np.testing.assert_allclose(values.crps, StudentT(mean, np.sqrt(spread)).crps(Y), atol=0.2)

    outlier = values.sel(obs="r19")
    assert outlier.source == "refit"
    assert outlier.pareto_k > 0.7
    assert abs(outlier.elpd_first - elpd[-1]) > 1


def test_refit_false_leaves_rows_plainly_unrepaired(model):
    result = bcv.compare(
        {"m": model}, cv={"loo": bcv.LOO(refit=False), "k": bcv.Folds(4, refit=False)}
    )
    assert result.table.n_refit.tolist() == [0, 0]
    assert (result.table.n_unrepaired == result.table.n_flagged).all()
    assert result.pointwise.unrepaired.sel(obs="r19").all()
    assert "r19" in finding(result, "unrepaired").rows


def test_k_threshold_and_max_refits_choose_the_rows(model):
    schemes = {"k": bcv.LOO(k_threshold=0.1), "capped": bcv.LOO(k_threshold=0.1, max_refits=2)}
    result = bcv.compare({"m": model}, cv=schemes)
    k = point(result, cv="k").pareto_k.values
    assert (k > 0.1).sum() > 2
    np.testing.assert_array_equal(point(result, cv="k").source == "refit", k > 0.1)
    np.testing.assert_array_equal(point(result, cv="capped").source == "refit", k >= np.sort(k)[-2])
    assert result.table.n_unrepaired["m", "capped"] == (k > 0.1).sum() - 2


def test_waic_warns(model):
    with pytest.warns(bcv.WAICWarning, match="r19"):
        table = bcv.compare({"m": model}, cv=bcv.WAIC()).table
    assert np.isnan(table.mse.item())


def hierarchy(groups, y, tau):
    with pm.Model() as model:
        effects = tau * pm.Normal("z", shape=int(groups.max()) + 1)
        pm.Normal("y", pm.Normal("mu", 0, 3) + effects[groups], 1, observed=y)
    return model, 9 + tau**2 * (groups[:, None] == groups) + np.eye(len(y))


@pytest.fixture(scope="module")
def grouped():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(8), [1, 1, 2, 4, 5, 6, 8, 12]))
    y = 1.5 * rng.normal(size=8)[groups] + rng.normal(size=len(groups))
    splits = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(8)]
    return groups, y, splits, *hierarchy(groups, y, 1.5)


def test_leave_one_group_out_by_row_and_grouped_folds(grouped):
    groups, y, splits, model, covariance = grouped
    result = bcv.compare({"m": model}, groups=groups)
    elpd, mean, _ = exact_scores(covariance, y, splits)
    for cv in ("loo", "kfold"):
        assert_within_mcse(point(result, cv=cv), elpd)
        np.testing.assert_allclose(point(result, cv=cv).prediction, mean, atol=0.2)
    found = point(result, cv="loo").elpd.values
    centred = np.bincount(groups, found - found.mean())
    assert result.table.elpd_se["m", "loo"] == pytest.approx(np.sqrt(8) * centred.std(ddof=1))
    assert "each row of a new group" in str(result)
    assert finding(result, "not_computed").cv == "waic"


def test_leave_one_group_out_jointly(grouped):
    groups, y, splits, model, covariance = grouped
    result = bcv.compare({"m": model}, groups=groups, cv=bcv.LOO(joint=True))
    exact = [conditional(covariance, y, train, test).logpdf(y[test]) for train, test in splits]
    mcse = np.array([point(result).elpd_mcse[test[0]] for _, test in splits])
    assert (abs(np.bincount(groups, point(result).elpd) - exact) < 4 * mcse).all()
    assert "jointly" in str(result)


def test_rows_with_their_own_parameter_are_audited():
    y = np.random.default_rng(0).normal(0, 2, 30)
    model, covariance = hierarchy(np.arange(30), y, 1.7)
    exact = exact_scores(covariance, y, each_left_out(30))[0].sum()
    result = bcv.compare(
        {"m": model},
        cv={"audited": bcv.LOO(refit="each"), "k alone": bcv.LOO(refit="each", k_threshold=0.7)},
    )
    row = result.table.loc["m", "audited"]
    assert row.n_refit > row.n_flagged
    assert row.elpd == pytest.approx(exact, abs=0.5 + 3 * row.elpd_mcse)
    assert result.table.elpd["m", "k alone"] > row.elpd
    assert finding(result, "unaudited").cv == "k alone"
    assert "flexible" in codes(result)


def test_an_audit_that_finds_no_bias_stops_early():
    y = np.random.default_rng(0).normal(size=150)
    model, covariance = hierarchy(np.arange(150), y, 0.1)
    result = bcv.compare({"m": model}, cv=bcv.LOO(refit="each"))
    row = result.table.iloc[0]
    assert 0 < row.n_refit <= 40
    assert len(finding(result, "audit").rows) == row.n_refit
    exact = exact_scores(covariance, y, each_left_out(150))[0].sum()
    assert row.elpd == pytest.approx(exact, abs=4 * row.elpd_mcse)


def test_identical_rows_share_one_refit():
    y = np.r_[np.ones(20), 80, 80]
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 1), observed=y)
    values = point(bcv.compare({"m": model}, cv=bcv.LOO()))
    assert values.source.values.tolist() == ["psis"] * 20 + ["refit"] * 2
    assert values.elpd[-1] == values.elpd[-2]
    assert_within_mcse(values, stats.nbinom.logpmf(y, 1 + y.sum() - y, 22 / 23))


def test_a_row_that_passes_k_but_is_noisy_is_refitted():
    central, y = np.vstack([X[:-1], [1, 0]]), np.r_[Y[:-1], Y[-1] - 11]
    result = bcv.compare({"m": refittable(central, y)}, cv=bcv.LOO())
    noisy = point(result).sel(obs=list(finding(result, "noisy_rows").rows))
    assert (noisy.source == "refit").all()
    assert not noisy.flagged.any()


def test_the_threshold_in_force_is_drawn():
    result = bcv.compare({"m": refittable(X, Y)}, cv=bcv.LOO(k_threshold=0.45))
    assert [line.get_ydata()[0] for line in result.plot.pareto_k().lines] == [0.45]


def test_a_transformed_model_still_counts_its_parameters():
    y = np.r_[Y[:17] / 9, 9, -9, 12]
    draws = bcv.Bayes(conjugate_draws(X, y), transform="log")
    result = bcv.compare({"m": draws}, cv=bcv.LOO(k_threshold=-1))
    assert "for 2 parameters" in finding(result, "misspecified").message
