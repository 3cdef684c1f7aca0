import bambi as bmb
import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.options import Context
from tests.support import QUICK, assert_within_mcse, each_left_out, exact_scores, point

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"x": RNG.normal(5, 1, 48), "g": np.repeat(list("abcdefgh"), 6), "kind": list("uvw") * 16},
    index=RNG.permutation(48) + 100,
)
DATA["y"] = 0.5 * DATA.x + RNG.normal(size=8).repeat(6) + RNG.normal(size=48)
DATA["size"] = np.exp(DATA.y)


def normal(sigma):
    return bmb.Prior("Normal", mu=0, sigma=sigma)


def rough_fit(model):
    """A few of Bambi's own draws, and the same with its log-likelihood.

    Two scores of the same draws need no convergence, so nothing is worth compiling.
    """
    shallow = {"max_treedepth": 3, "early_max_treedepth": 3}
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        idata = model.fit(
            20,
            tune=20,
            chains=2,
            cores=1,
            random_seed=0,
            quiet=True,
            inference_method="pymc",
            nuts=shallow,
        )
        return idata, model.compute_log_likelihood(idata, inplace=False)


def test_a_logged_response_equals_the_closed_form_on_the_original_scale():
    model = bmb.Model(
        "log(size) ~ x", DATA, priors={"Intercept": normal(3), "x": normal(2), "sigma": 1.0}
    )
    result = bcv.compare({"m": model}, y=DATA["size"], cv=bcv.LOO())
    x, y = (DATA.x - DATA.x.mean()).to_numpy(), DATA.y.to_numpy()
    elpd = exact_scores(9 + 4 * np.outer(x, x) + np.eye(48), y, each_left_out(48))[0]
    assert_within_mcse(point(result), elpd - y)
    assert not model.built
    posterior = result.fits["m"]["posterior"]
    assert (posterior["Intercept"] + posterior["x"] * DATA.x.mean()).mean() == pytest.approx(
        y.mean(), abs=0.03
    )


@pytest.mark.slow
def test_stored_draws_score_as_bambi_scores_them():
    model = bmb.Model("y ~ x + kind + (x | g)", DATA)
    model.set_alias({"sigma": "spread", "x|g": "slopes"})
    idata = model.fit(500, tune=300, chains=2, random_seed=0, quiet=True)
    result = bcv.compare({"m": bcv.Bayes(model, idata)}, cv=bcv.WAIC())
    theirs = bcv.compare({"m": model.compute_log_likelihood(idata, inplace=False)}, cv=bcv.WAIC())
    np.testing.assert_allclose(point(result).elpd, point(theirs).elpd, rtol=1e-8)
    assert point(result).obs.values.tolist() == list(DATA.index)

    fresh = bcv.compare({"m": model}, cv=bcv.WAIC(), sampler=QUICK)
    noise = np.hypot(fresh.table.elpd_mcse.item(), result.table.elpd_mcse.item())
    assert fresh.table.elpd.item() == pytest.approx(result.table.elpd.item(), abs=4 * noise)
    assert set(fresh.fits["m"]["posterior"].data_vars) == set(idata["posterior"].data_vars)
    bcv.compare({"m": bcv.Bayes(model, fresh.fits["m"])}, cv=bcv.WAIC())
    with pytest.raises(bcv.InputError, match="this very model"):
        bcv.compare({"m": bcv.Bayes(bmb.Model("y ~ x + (1 | g)", DATA), idata)})


def test_a_level_seen_only_in_the_held_out_group_comes_from_its_prior():
    data = DATA.assign(kind=np.where(DATA.g == "h", "rare", "usual"))
    priors = {"kind": normal(2), "sigma": 1.0}
    result = bcv.compare(
        {"m": bmb.Model("y ~ 0 + kind", data, priors=priors)}, groups=data.g, cv=bcv.LOO()
    )
    kind, groups = data.kind.to_numpy(), data.g.to_numpy()
    splits = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in "abcdefgh"]
    covariance = 4 * (kind[:, None] == kind) + np.eye(48)
    assert_within_mcse(point(result), exact_scores(covariance, data.y.to_numpy(), splits)[0])


def test_weights_count_in_the_fit_and_never_in_a_held_out_density():
    weights = np.resize([0.25, 1.0, 3.0, 0.0], 48)
    priors = {"x": normal(2), "sigma": 1.0}
    model = bmb.Model("weighted(y, w) ~ 0 + x", DATA.assign(w=weights), priors=priors)
    train, test = np.arange(36), np.arange(36, 48)
    result = bcv.compare({"m": model}, cv=bcv.Folds([(train, test)], refit=False))
    x, y = DATA.x.to_numpy(), DATA.y.to_numpy()
    variance = 1 / (1 / 4 + (weights * x**2)[train].sum())
    mean = variance * (weights * x * y)[train].sum() * x
    exact = stats.norm.logpdf(y, mean, np.sqrt(1 + variance * x**2))
    assert_within_mcse(point(result), np.r_[np.full(36, np.nan), exact[test]])
    assert (np.abs(point(result).prediction - mean) < 4 * x * np.sqrt(variance / 1000))[test].all()


def test_rows_that_differ_only_in_weight_are_not_merged():
    data = pd.DataFrame({"y": [1, 1, 1, 4], "w": [1.0, 2.0, 1.0, 1.0]})
    model = adapt(bmb.Model("weighted(y, w) ~ 1", data, family="poisson"), Context())
    assert model.fit_weights.tolist() == data.w.tolist()
    assert model.patterns.tolist() == [0, 1, 0, 2]


def test_dropped_rows_keep_the_labels_of_the_others():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 105), unused=np.nan)
    result = bcv.compare({"m": bmb.Model("y ~ x", data, dropna=True)}, cv=bcv.WAIC(), sampler=QUICK)
    assert point(result).obs.values.tolist() == list(DATA.index.drop(105))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("kind ~ x", "categorical"),
        ("kind ~ x", "cumulative"),
        ("high ~ I(x ** 2)", "bernoulli"),
        ("p(wins, 9) ~ x", "binomial"),
        ("wins ~ x + offset(x / 9)", "negativebinomial"),
        ("censored(size, status) ~ x", "weibull"),
        (bmb.Formula("y ~ x", "sigma ~ x"), "gaussian"),
        ("y ~ bs(x, df=4)", "t"),
    ],
)
def test_families_agree_with_bambis_own_log_likelihood(formula, family):
    data = DATA.assign(
        high=np.where(DATA.y > 2.5, "yes", "no"),
        wins=DATA.y.clip(0, 9).astype(int),
        status=np.where(DATA.x > 6, "right", "none"),
    )
    model = bmb.Model(formula, data, family=family)
    result = bcv.compare({"m": model}, cv={"waic": bcv.WAIC(), "k": 3}, unit="row", sampler=QUICK)
    assert np.isfinite(result.table.mse["m", "k"]) == (family != "weibull")
    if family == "weibull":
        # Bambi's own log-likelihood fails on a censored response, so the two fits check each other.
        idata = model.fit(500, tune=300, chains=2, random_seed=0, quiet=True)
        ours = bcv.compare({"m": bcv.Bayes(model, idata)}, cv=bcv.WAIC(), unit="row")
        assert_within_mcse(point(ours), point(result, cv="waic").elpd.values)
        return
    idata, scored = rough_fit(model)
    ours = bcv.compare({"m": bcv.Bayes(model, idata)}, cv=bcv.WAIC(), unit="row")
    theirs = bcv.compare({"m": scored}, cv=bcv.WAIC())
    np.testing.assert_allclose(point(ours).elpd, point(theirs).elpd, rtol=1e-6)
