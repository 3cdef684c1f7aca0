"""pymc-marketing's MMM, against the same model written out in NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context, table_of
from bayescv.stats.draws import Need
from tests.support import assert_within_mcse, each_left_out, package, point

pytestmark = pytest.mark.slow
marketing, Prior = package("pymc_marketing.mmm"), package("pymc_extras.prior").Prior
RNG, N = np.random.default_rng(0), 20
SPEND = RNG.gamma(3, 100, N + 2)
SPEND[15] = 1200
FUTURE = pd.DataFrame({"week": pd.date_range("2024-01-07", periods=N + 2, freq="W"), "tv": SPEND})
X, Y = FUTURE[:N], 3000 + 3 * SPEND[:N] + RNG.normal(0, 500, N) + 3000 * (np.arange(N) == 17)


def media_mix(**options):
    priors = {
        "intercept": Prior("Normal", mu=0.5, sigma=0.15),
        "likelihood": Prior("Normal", sigma=Prior("LogNormal", mu=-2, sigma=0.3)),
        "saturation_lam": Prior("LogNormal", mu=0.5, sigma=0.2),
        "saturation_beta": Prior("LogNormal", mu=-0.7, sigma=0.3),
        "adstock_alpha": Prior("Beta", alpha=4, beta=6),
    }
    return marketing.MMM(
        date_column="week",
        channel_columns=["tv"],
        adstock=marketing.GeometricAdstock(l_max=3),
        saturation=marketing.LogisticSaturation(),
        **{"model_config": priors} | options,
    )


@pytest.fixture(scope="module")
def by_hand():
    """Weigh draws of the prior, under the scales of a training set."""
    rng, size = np.random.default_rng(1), 100_000
    level, sigma = rng.normal(0.5, 0.15, (size, 1)), rng.lognormal(-2, 0.3, (size, 1))
    lam, beta = rng.lognormal([[[0.5]], [[-0.7]]], [[[0.2]], [[0.3]]], (2, size, 1))
    decay = rng.beta(4, 6, (size, 1)) ** np.arange(3)
    carried = decay / decay.sum(axis=1, keepdims=True) @ linalg.toeplitz([SPEND[0], 0, 0], SPEND)

    def fit(train):
        means = Y[train].max() * (level + beta * np.tanh(lam * carried / SPEND[train].max() / 2))
        terms = stats.norm.logpdf(Y, means[:, :N], Y[train].max() * sigma)
        return special.log_softmax(terms[:, train].sum(axis=1)), terms, means

    return fit


def test_forecasts_folds_and_loo_use_the_scales_of_their_training_rows(by_hand):
    ahead = [(np.arange(t), [t]) for t in range(12, N)]
    folds = [(np.delete(np.arange(N), test), test) for test in ([1, 15], [4, 17], [8, 9])]
    model, schemes = media_mix(), {"lfo": bcv.LFO(12), "folds": folds, "loo": bcv.LOO()}
    result = bcv.compare({"m": model}, X, Y, cv=schemes)
    rows = [each_left_out(N)[row] for row in (3, 15, 17)]
    for scheme, splits in {"lfo": ahead, "folds": folds, "loo": rows}.items():
        elpd, mean = np.full((2, N), np.nan)
        for train, test in splits:
            weights, terms, means = by_hand(train)
            elpd[test] = special.logsumexp(weights[:, None] + terms[:, test], axis=0)
            mean[test] = np.exp(weights) @ means[:, test]
        values = point(result, cv=scheme)
        # The weighted prior has an error of its own, which is largest at the outlier.
        assert_within_mcse(values, elpd, floor=np.where(np.arange(N) == 17, 0.3, 0.03))
        assert not (abs(values.prediction - mean) > 4 * 400 / np.sqrt(1000)).any()
    assert result.table.n_fits["m", "lfo"] < len(ahead) / 2
    assert not hasattr(model, "model")

    weights, _, means = by_hand(np.arange(N))
    found = pickle.loads(pickle.dumps(result)).predict(FUTURE[N:][::-1])["mean"]
    np.testing.assert_allclose(found, np.exp(weights) @ means[:, : N - 1 : -1], atol=40)
    assert {"adstock_alpha", "channel_contribution"} <= set(result.fits["m"]["posterior"])
    with pytest.raises(bcv.InputError, match="with no gap"):
        result.predict(FUTURE[N + 1 :])


def test_each_region_has_its_own_scale_in_any_order_of_rows():
    frame = pd.concat([X.assign(region="b", y=Y), X.assign(region="a", y=Y[::-1] / 50)])
    frame = frame.sample(frac=1, random_state=0)
    scaling = {"target": marketing.scaling.DataDerivedScaling(method="max", dims=())}
    spec = media_mix(dims=("region",), scaling=scaling, model_config=None)
    model = adapt(spec, Context(table=table_of(frame, frame.y)))
    np.testing.assert_array_equal(model.response.values, frame.y)
    is_early = (frame.week < X.week[12]).to_numpy()
    landscape = model.landscape(is_early * 1.0)
    chains = Chains(landscape.to_draws(landscape.start[None, None]), 1, 0)
    draws = model.evaluator(chains)(np.arange(2 * N), Need.MEAN | Need.SIGMA)
    scales = frame.region.map(frame[is_early].groupby("region").y.max())
    assert np.ptp(draws.sigma.ravel() / scales) < 1e-12
    exact = stats.norm.logpdf(frame.y, draws.mean.ravel(), draws.sigma.ravel())
    np.testing.assert_allclose(draws.log_lik.ravel(), exact)


@pytest.mark.parametrize("dates", [X.week.dt.tz_localize("UTC"), X.week.dt.to_period("D")])
def test_whole_numbers_and_other_kinds_of_date_are_read(dates):
    frame, y = X.assign(week=dates, tv=X.tv.astype(int)), Y.astype(int)
    model = adapt(media_mix(), Context(table=table_of(frame, y)))
    np.testing.assert_array_equal(model.response.values, y)


def test_a_built_model_needs_only_its_dates_and_refuses_other_spending():
    model, frame = media_mix(), X.astype({"tv": int})
    model.build_model(frame, Y)
    backwards = adapt(model, Context(table=table_of(frame[["week"]][::-1], Y[::-1])))
    np.testing.assert_array_equal(backwards.response.values, Y[::-1])
    with pytest.raises(bcv.InputError, match="other values of 'tv'"):
        bcv.compare({"m": model}, frame.assign(tv=0), Y)
    with pytest.raises(bcv.InputError, match="Pass it unbuilt"):
        bcv.compare({"m": model}, frame[:15], Y[:15], test=(frame[15:], Y[15:]))


def test_what_learns_from_all_rows_is_refused_and_the_remedies_are_accepted(no_sampling):
    fixed = marketing.scaling.FixedScaling
    scaling = {"target": fixed(dims=(), value=8000), "channel": fixed(dims=(), value=1000)}
    lift = pd.DataFrame({"channel": ["tv"], "x": 300, "delta_x": 100, "delta_y": 300, "sigma": 50})

    def calibrated(**options):
        model = media_mix(**options)
        model.build_model(X, Y)
        return model.add_lift_test_measurements(lift)

    with pytest.raises(bcv.InputError, match=r"lift tests.*FixedScaling"):
        bcv.compare({"m": calibrated()}, cv=bcv.LFO(12))
    np.testing.assert_allclose(adapt(calibrated(scaling=scaling), Context()).response.values, Y)

    drifting = media_mix(time_varying_intercept=True, scaling=scaling)
    with pytest.raises(bcv.InputError, match="time-varying intercept"):
        bcv.compare({"m": drifting}, X, Y, cv=bcv.LFO(12))
    drifting.build_model(X, Y)
    whole = bcv.Bayes(drifting.model, transform=bcv.Transform(lambda y: y / 8e3, lambda z: z * 8e3))
    np.testing.assert_allclose(adapt(whole, Context()).response.values, Y)

    for data, message in [((), "needs data"), ((X.drop(columns="tv"), Y), "lacks 'tv'")]:
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare({"m": media_mix()}, *data, cv=bcv.LFO(12))
