"""Posteriors that are reached without the sampler, against closed forms and quadrature."""

from unittest import mock

import numpy as np
import nutpie
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv
from bayescv.estimation import confirming
from bayescv.models.bayesian.exploring.moving import Move
from tests.support import (
    NUTS,
    assert_within_mcse,
    codes,
    conditional,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    finding,
    normal_glm_scores,
    point,
    regression,
    with_outlier,
)

X, Y = with_outlier()
Y[:3] += [9, -9, 6]
COVARIANCE, MODEL = conjugate_covariance(X), conjugate_model(X, Y)
ROWS, TEN, FOUR = each_left_out(20), list(KFold(10).split(X)), list(KFold(4).split(X))
ORIGINS = [(np.arange(t), np.array([t])) for t in range(5, 20)]
BOTH = {"kfold": TEN, "loo": bcv.LOO()}


@pytest.fixture
def sampler():
    with mock.patch.object(nutpie, "sample", wraps=nutpie.sample) as counted:
        yield counted


@pytest.mark.parametrize(
    ("cv", "splits"), [(bcv.LOO(), ROWS), (TEN, TEN), (FOUR, FOUR), (bcv.LFO(5), ORIGINS)]
)
def test_two_fits_give_the_density_the_mean_and_the_pit(cv, splits, sampler):
    with pytest.warns(bcv.ParetoKWarning, match="repaired by moving draws"):
        result = bcv.compare({"m": MODEL}, cv=cv)
    row, values = result.table.iloc[0], point(result)
    elpd, mean, pit = exact_scores(COVARIANCE, Y, splits)
    assert row.n_fits == sampler.call_count == 2
    assert row.n_moves >= 3
    assert_within_mcse(values, elpd)
    # The last row's mean has a posterior deviation of up to 2.5, over 600 effective draws or more.
    np.testing.assert_allclose(values.prediction, mean, atol=4 * 2.5 / np.sqrt(600))
    np.testing.assert_allclose(values.pit, pit, atol=4 * 0.2 / np.sqrt(600))
    assert values.source[-1] == "refit"
    assert (values.source[values.flagged] == "refit").all()
    assert (values.pareto_k[values.flagged] > 0.7).all()


def test_all_schemes_share_one_check_and_compile_nothing_new(compilations, tmp_path):
    result = bcv.compare({"m": MODEL})
    assert (result.table.n_fits.sum(), len(compilations)) == (2, 1)
    assert result.table.n_moves["m", "kfold"] == 10
    assert set(point(result, cv="kfold").source.values) == {"fold", "refit"}
    result.save(tmp_path / "result.nc")
    loaded = bcv.load(tmp_path / "result.nc")
    assert loaded.table.n_moves.equals(result.table.n_moves)
    text = loaded.report(tmp_path / "report.md").read_text()
    assert "| moving draws |" in text
    assert "checked against" in text


@pytest.mark.parametrize(
    ("cv", "settings"),
    [(BOTH, NUTS), ({"k": bcv.Folds(TEN, refit="each"), "loo": bcv.LOO(refit="each")}, None)],
)
def test_moves_can_be_turned_off(cv, settings):
    result = bcv.compare({"m": MODEL}, cv=cv, sampler=settings)
    assert result.table.n_moves.sum() == 0
    assert result.table.n_fits.iloc[0] >= 10
    assert "by refitting" in finding(result, "high_pareto_k").message


def test_an_unknown_method_is_refused():
    with pytest.raises(bcv.InputError, match="'auto' or 'nuts'"):
        bcv.compare({"m": MODEL}, sampler={"method": "laplace"})


def test_the_numbers_depend_on_neither_the_cores_nor_the_other_schemes():
    together = bcv.compare({"m": MODEL}, cv=BOTH, n_jobs=2)
    for name, cv in BOTH.items():
        alone = point(bcv.compare({"m": MODEL}, cv=cv, n_jobs=1))
        np.testing.assert_array_equal(alone.elpd, point(together, cv=name).elpd)


@pytest.mark.parametrize("joint", [False, True])
def test_groups(joint):
    groups = np.arange(20) % 5
    splits = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(5)]
    result = bcv.compare({"m": MODEL}, groups=groups, cv=bcv.LOO(joint=joint))
    values = point(result)
    assert result.table.n_fits.item() == 2
    if joint:
        exact = [conditional(COVARIANCE, Y, *split).logpdf(Y[split[1]]) for split in splits]
        errors = abs(np.bincount(groups, values.elpd) - exact)
        assert (errors < 4.5 * values.elpd_mcse[:5] + 0.01).all()
    else:
        assert_within_mcse(values, exact_scores(COVARIANCE, Y, splits)[0])


def test_weights_a_weight_of_zero_and_a_transform():
    weights = np.random.default_rng(0).uniform(0.3, 2, 20) * (np.arange(20) != 7)
    kept = np.flatnonzero(weights)
    design, y, scaled = X[kept], Y[kept], weights[kept] / weights[kept].mean()
    folds = list(KFold(8).split(design))
    cv = {"kfold": [(kept[train], kept[test]) for train, test in folds], "loo": bcv.LOO()}
    result = bcv.compare({"m": bcv.Bayes(MODEL, transform="log")}, cv=cv, sample_weight=weights)
    assert result.table.n_fits.sum() == 2
    for name, splits in (("kfold", folds), ("loo", each_left_out(19))):
        exact = np.empty(19)
        for train, test in splits:
            weighted = design[train].T * scaled[train]
            spread = np.linalg.inv(weighted @ design[train] + np.eye(2) / 9)
            variance = 1 + ((design[test] @ spread) * design[test]).sum(axis=1)
            mean = design[test] @ spread @ weighted @ y[train]
            exact[test] = stats.norm.logpdf(y[test], mean, np.sqrt(variance)) - y[test]
        assert_within_mcse(point(result, cv=name).sel(obs=kept), exact)


def test_trials():
    successes = np.array([1, 40, 2])
    with pm.Model() as model:
        pm.Binomial("y", 50, pm.Beta("rate", 1, 1, shape=3), observed=successes)
    result = bcv.compare({"m": model}, unit="trial", cv={"loo": bcv.LOO(), "k": 4})
    exact = sum(count * np.log(count / 51) for count in (successes, 50 - successes)).sum()
    row = result.table.loc["m", "loo"]
    assert row.elpd == pytest.approx(exact, abs=4 * row.elpd_mcse + 0.01)
    fitted = bcv.compare({"m": model}, unit="trial", cv=4, sampler=NUTS).table.iloc[0]
    row = result.table.loc["m", "k"]
    assert row.n_moves > 0
    assert row.elpd == pytest.approx(fitted.elpd, abs=4 * np.hypot(row.elpd_mcse, fitted.elpd_mcse))


@pytest.mark.parametrize("n_folds", [4, 10])
def test_an_estimator_whose_priors_follow_each_training_set(n_folds):
    features, y = regression(60, 2)
    features, y = 1e4 + features * [1e-3, 1e3], 100 * (y + 25 * (np.arange(60) == 59))
    folds = list(KFold(n_folds).split(features))
    model = make_pipeline(StandardScaler(), bcv.BayesianGLM())
    result = bcv.compare({"m": model}, features, y, cv={"kfold": folds, "loo": bcv.LOO()})
    assert result.table.n_fits.sum() <= 3
    for cv, splits in (("kfold", folds), ("loo", each_left_out(60))):
        assert_within_mcse(point(result, cv=cv), normal_glm_scores(features, y, splits)[0])


def test_an_inner_loop_moves_too(sampler):
    features, y = regression(60, 2)
    nested = bcv.Select(bcv.family(bcv.BayesianGLM(), {"prior_scale": [0.01, 2.5]}), cv=8)
    result = bcv.compare({"m": nested}, features, y, cv=2)
    assert result.table.n_fits.item() == sampler.call_count <= 8
    assert set(result.choices.choice) == {"prior_scale=2.5"}


@pytest.mark.parametrize("cap", [1, 2, 11, 12])
@pytest.mark.parametrize("agrees", [True, False])
def test_no_cap_is_passed_and_no_far_move_goes_unchecked(cap, agrees, sampler, monkeypatch):
    monkeypatch.setattr(confirming, "have_one_distribution", lambda *_: agrees)
    result = bcv.compare({"m": MODEL}, cv=BOTH, max_fits=cap)
    assert result.table.n_fits.sum() == sampler.call_count <= cap
    if cap == 1 or (cap == 2 and not agrees):
        assert point(result, cv="loo").unrepaired[-1]
    if cap == 2 and agrees:
        assert result.table.n_unrepaired.tolist() == [0, 0]


def test_a_repeated_call_takes_both_fits_from_the_cache(sampler, same_seeds, tmp_path):
    first, again = (bcv.compare({"m": MODEL}, cache=tmp_path) for _ in range(2))
    assert sampler.call_count == 2
    np.testing.assert_array_equal(first.pointwise.elpd, again.pointwise.elpd)


def test_moves_that_the_sampler_contradicts_are_all_given_up(sampler, monkeypatch):
    points = Move.points.func
    monkeypatch.setattr(Move, "points", property(lambda move: points(move) + 0.3))
    models = {"m": MODEL, "other": bcv.BayesianLinear()}
    result = bcv.compare(models, X[:, 1:], Y, cv=BOTH)
    assert result.table.index.get_level_values("model").tolist() == ["m", "m", "other", "other"]
    assert result.table.n_fits["m"].sum() == sampler.call_count
    assert result.table.n_moves.sum() == 0
    assert "moves_failed" in codes(result)
    for cv, splits in (("kfold", TEN), ("loo", ROWS)):
        assert_within_mcse(point(result, cv=cv), exact_scores(COVARIANCE, Y, splits)[0])


def on_a_grid(log_lik, log_prior, splits):
    elpd = np.empty(log_lik.shape[1])
    for train, test in splits:
        weights = special.log_softmax(log_prior + log_lik[:, train].sum(axis=1))
        elpd[test] = special.logsumexp(weights[:, None] + log_lik[:, test], axis=0)
    return elpd


@pytest.mark.slow
def test_a_posterior_that_changes_mode_without_a_fold():
    y, grid = np.r_[np.linspace(-5.5, -4.5, 11), np.linspace(4.5, 5.5, 9)], np.arange(-9, 9, 0.005)
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("centre", 0, 5), 0.5, observed=y)
    folds = list(KFold(7).split(y))
    result = bcv.compare({"m": model}, cv=folds)
    assert result.table.n_moves.item() < 7
    log_lik = stats.cauchy.logpdf(y, grid[:, None], 0.5)
    assert_within_mcse(point(result), on_a_grid(log_lik, stats.norm.logpdf(grid, 0, 5), folds), 0.1)


def test_a_fold_that_leaves_a_sign_open_is_not_moved():
    tells_sign = np.arange(20) == 19
    with pm.Model() as model:
        root = pm.Normal("root", 0, 3, initval=2)
        mean = pm.math.switch(tells_sign, root, root**2)
        pm.Normal("y", mean, 0.5, observed=np.where(tells_sign, 2, 4) + X[:, 1].clip(-1, 1) / 9)
    assert bcv.compare({"m": model}, cv=TEN).table.n_moves.item() == 9


def test_no_draws_are_moved_where_the_data_bound_a_parameter():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.LogNormal("top", 0, 1, initval=6), observed=np.linspace(0.1, 3, 8))
    # With its divergences overlooked, only the bound stands in the way.
    with mock.patch("bayescv.stats.mcmc.convergence.MAX_DIVERGENT_SHARE", 1):
        assert bcv.compare({"m": model}, cv=bcv.Folds(4, refit=False)).table.n_moves.item() == 0


@pytest.mark.slow
def test_the_stated_error_matches_the_spread_over_seeds():
    # Overdispersed counts, of which many are flagged, under a skewed posterior.
    y = np.random.default_rng(0).negative_binomial(0.7, 0.03, 40)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 0.1), observed=y)
    exact = stats.nbinom.logpmf(y, 1 + y.sum() - y, 39.1 / 40.1).sum()
    rows = [bcv.compare({"m": model}, cv=bcv.LOO(), seed=s).table.iloc[0] for s in range(12)]
    assert all(row.n_moves and row.n_fits <= 2 for row in rows)
    ratios = [(row.elpd - exact) / row.elpd_mcse for row in rows]
    # These are the 0.01% points of a root mean square of 12 standard normals.
    assert 0.33 < np.sqrt(np.mean(np.square(ratios))) < 1.85
