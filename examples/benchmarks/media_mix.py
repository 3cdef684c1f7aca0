"""Forecasts of a media-mix model from ten origins, against a loop of pymc-marketing's own fits."""

import numpy as np
import pandas as pd
from harness import IS_SMALL, measure, report, timed
from scipy import signal, special, stats

N_WEEKS, HORIZON = 156, 4
ORIGINS = range(N_WEEKS - (2 if IS_SMALL else 10) * HORIZON, N_WEEKS, HORIZON)


def sales(seed):
    """Three years of weekly sales, which grow, so that the scales change between origins."""
    rng, week = np.random.default_rng(seed), np.arange(N_WEEKS)
    spend = rng.gamma(2, 500, (N_WEEKS, 3))
    X = pd.DataFrame(spend, columns=["tv", "web", "radio"]).assign(
        date=pd.date_range("2021-01-03", periods=N_WEEKS, freq="W"), year=week / 52
    )
    media = np.tanh(signal.lfilter([0.5], [1, -0.5], spend, axis=0) / 1500) @ [3000, 2000, 1000]
    season = 400 * np.sin(2 * np.pi * X.year)
    return X, (5000 + media + 300 * X.year + season + rng.normal(0, 250, N_WEEKS)).rename("y")


def media_mix():
    from pymc_marketing.mmm import MMM, GeometricAdstock, LogisticSaturation

    return MMM(
        date_column="date",
        channel_columns=["tv", "web", "radio"],
        control_columns=["year"],
        adstock=GeometricAdstock(l_max=8),
        saturation=LogisticSaturation(),
        yearly_seasonality=2,
    )


def ours(seed):
    import bayescv as bcv

    model, cv = media_mix(), bcv.LFO(ORIGINS.start, HORIZON, HORIZON)
    with timed():
        row = bcv.compare({"mmm": model}, *sales(seed), cv=cv).table.iloc[0]
    return row.elpd, row.mse, row.n_fits


def peer(seed):
    (X, y), elpd, squares = sales(seed), 0, []
    media_mix()
    with timed():
        for origin in ORIGINS:
            model, ahead = media_mix(), slice(origin, origin + HORIZON)
            model.fit(X[:origin], y[:origin], chains=4, random_seed=origin, progressbar=False)
            options = {"include_last_observations": True, "progressbar": False}
            drawn = model.sample_posterior_predictive(X[ahead], var_names=["mu"], **options)
            scale, truth = model.scalers["_target"].item(), y[ahead].to_numpy()[:, None]
            means = scale * drawn["mu"].transpose("date", ...).values
            sigma = scale * model.idata["posterior"]["y_sigma"].values.ravel()
            joint = stats.norm.logpdf(truth, means, sigma).sum(axis=0)
            elpd += special.logsumexp(joint) - np.log(len(joint))
            squares.append(np.square(means.mean(axis=1) - truth[:, 0]))
    return elpd, np.mean(squares), len(ORIGINS)


if __name__ == "__main__":
    for seed in range(1 if IS_SMALL else 3):
        runs = measure(ours, seed), measure(peer, seed)
        (elpd, mse, n_fits), (peer_elpd, peer_mse, peer_fits) = (run.answer for run in runs)
        print(f"ELPD {elpd:.2f} and {peer_elpd:.2f}; MSE {mse:,.0f} and {peer_mse:,.0f}")
        report(f"{n_fits:.0f} fits against {peer_fits}", *runs)
        np.testing.assert_allclose(elpd, peer_elpd, atol=0.5)
        np.testing.assert_allclose(mse, peer_mse, rtol=0.02)
