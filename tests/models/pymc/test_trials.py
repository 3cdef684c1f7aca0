import numpy as np
import pymc as pm
import pytest
from sklearn.model_selection import KFold

import bayescv as bcv
from bayescv.data.alignment import Inputs
from bayescv.models.adapt import adapt_all
from bayescv.models.options import Context
from bayescv.models.shared_data import shared_data
from bayescv.schemes.splits import k_folds
from tests.support import point

WINS, TRIALS = np.array([120, 150]), np.array([1000, 1000])
ARM = np.repeat([0, 1], 1000)
WON = np.r_[np.arange(1000) < 120, np.arange(1000) < 150]


def models(observe):
    built = {}
    for label, n_rates in (("pooled", 1), ("by arm", 2)):
        with pm.Model() as built[label]:
            observe(pm.Beta("p", 1, 1, shape=n_rates)[[0, n_rates - 1]])
    return built


def exact_loo(pooled):
    wins, trials = (WINS.sum(), 2000) if pooled else (WINS[ARM], 1000)
    chance = (wins - WON + 1) / (trials + 1)
    return np.log(np.where(WON, chance, 1 - chance)), (WON - chance) ** 2


def one_variable_an_arm(p):
    pm.Binomial("a", 1000, p[0], observed=120)
    pm.Binomial("b", 1000, p[1], observed=150)


FORMS = {
    "rows": lambda p: pm.Bernoulli("y", p[ARM], observed=WON),
    "counts": lambda p: pm.Binomial("y", TRIALS, p, observed=WINS),
    "variables": one_variable_an_arm,
}


@pytest.mark.parametrize("form", FORMS)
def test_counts_score_as_the_expanded_rows_do(form):
    result = bcv.compare(models(FORMS[form]), unit="trial")
    (pooled, pooled_squares), (by_arm, squares) = exact_loo(True), exact_loo(False)
    for cv in ("loo", "waic", "kfold"):
        row, rival = result.table.loc["by arm", cv], result.table.loc["pooled", cv]
        # The shuffle moves a K-fold score away from the LOO one.
        slack = 1.5 if cv == "kfold" else 4 * row.elpd_mcse + 0.01
        assert row.elpd == pytest.approx(by_arm.sum(), abs=slack + (cv == "kfold"))
        assert row.elpd_se == pytest.approx(np.sqrt(2000) * by_arm.std(ddof=1), rel=0.01)
        paired_se = max(row.elpd_diff_se, rival.elpd_diff_se)
        assert paired_se == pytest.approx(np.sqrt(2000) * (pooled - by_arm).std(ddof=1), rel=0.1)
        assert row.n_scored == 2000
        assert point(result, "by arm", cv).elpd.sum() == pytest.approx(row.elpd)
    row = result.table.loc["by arm", "loo"]
    assert row.mse == pytest.approx(squares.mean(), abs=2e-5)
    assert row.mse_se == pytest.approx(squares.std(ddof=1) / np.sqrt(2000), rel=0.01)
    gap = result.differences("loo", "mse", "by arm").loc["pooled"]
    assert gap.se == pytest.approx((pooled_squares - squares).std(ddof=1) / np.sqrt(2000), rel=0.05)
    assert result.pointwise.sizes["obs"] == (2000 if form == "rows" else 2)


def test_a_billion_trials_are_never_listed():
    with pm.Model() as model:
        pm.Binomial("y", [10**9, 10**9], pm.Beta("p", 1, 1, shape=2), observed=[10**8, 2 * 10**8])
    table = bcv.compare({"m": model}, unit="trial").table
    assert table.mse["m", "kfold"] == pytest.approx((0.09 + 0.16) / 2, rel=1e-6)


def test_a_refit_takes_out_one_trial():
    with pm.Model() as model:
        pm.Binomial("y", [5, 4], pm.Beta("p", 1, 1, shape=2), observed=[1, 0])
    result = bcv.compare({"m": model}, unit="trial", cv=bcv.LOO(k_threshold=-9))
    exact = [np.log(1 / 6) + 4 * np.log(4 / 6), 4 * np.log(4 / 5)]
    assert (abs(point(result).elpd - exact) < 4 * point(result).elpd_mcse).all()
    assert point(result).source.values.tolist() == ["refit", "refit"]


def test_a_splitter_cannot_divide_trials(no_sampling):
    with pytest.raises(bcv.InputError, match="Use an integer K"):
        bcv.compare(models(FORMS["counts"]), unit="trial", cv=KFold(2))


def test_folds_of_trials_penalise_a_rate_for_each_row_as_folds_of_rows_do():
    wins = np.random.default_rng(0).binomial(200, 0.2, 60)
    built = {}
    for label, size in (("same", 1), ("own", 60)):
        with pm.Model() as built[label]:
            pm.Binomial("y", np.full(60, 200), pm.Beta("p", 1, 1, shape=size), observed=wins)
    result = bcv.compare(built, unit="trial", cv=10)

    data = shared_data(adapt_all(built, Context(unit="trial")), Inputs())
    gaps = []
    for fold in k_folds(10, data, 0):
        losses, gains = data.training_trials(fold).reshape(60, 2).T
        own = (gains + 1) / (gains + losses + 2)
        same = (gains.sum() + 1) / (gains.sum() + losses.sum() + 2)
        ratios = np.column_stack([(1 - own) / (1 - same), own / same]).ravel()
        gaps.extend(np.repeat(np.log(ratios[fold.test]), fold.taken.astype(int)))
    row = result.table.loc["own", "kfold"]
    assert row.elpd_diff == pytest.approx(sum(gaps), abs=4 * row.elpd_mcse)
    assert row.elpd_diff_se == pytest.approx(np.sqrt(12_000) * np.std(gaps), rel=0.01)
    # Each of 59 needless parameters costs about a half.
    assert -45 < row.elpd_diff < -15
