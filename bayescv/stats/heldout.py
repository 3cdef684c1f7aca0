"""From draws and log weights to a held-out density, mean and PIT.

A fold has equal weights, PSIS has smoothed ones, and a refit is a fold of one.
"""

from dataclasses import replace

import numpy as np

from bayescv.stats.buffers import unbuffered
from bayescv.stats.distributions.heavy_tails import has_no_mean
from bayescv.stats.draws import Draws
from bayescv.stats.intervals import LEVELS, ends_of, quantiles_of_draws
from bayescv.stats.mcmc.montecarlo import batch_sums
from bayescv.stats.pointwise import Pointwise
from bayescv.stats.psis import smoothed_tails

# A predictive mean exists if the draws that have none carry less weight than this.
UNDEFINED_SHARE = 0.05
# Terms under this are too near underflow to be added up.
MIN_TERM = 1e-250


def scaled_exp(log_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Exponentiate each row after taking off its maximum, and give the maxima too."""
    highest = log_values.max(axis=-1, keepdims=True)
    highest[~np.isfinite(highest)] = 0.0
    with unbuffered():
        scaled = log_values - highest
    return np.exp(scaled, out=scaled), highest[..., 0]


def log_mean_exp(log_values: np.ndarray) -> np.ndarray:
    """Give the log of the mean of the exponentials along the last axis."""
    scaled, highest = scaled_exp(log_values)
    with np.errstate(divide="ignore"):
        return np.log(scaled.mean(axis=-1)) + highest


def summarise(
    draws: Draws, log_weights: np.ndarray | None = None, y_range: float = 1.0
) -> Pointwise:
    """Give the density, mean and PIT of rows, as far as their draws allow.

    `log_weights` has shape (rows, draws) or (1, draws), and is at most 0. By default all draws
    weigh the same. A mean that does not exist is NaN, and `y_range`, the range of the response, is
    the scale on which that is judged.
    """
    n_draws = draws.log_lik.shape[1]
    weights = np.ones((1, n_draws)) if log_weights is None else np.exp(log_weights)
    with np.errstate(all="ignore"):
        values = _density(draws.log_lik, log_weights, weights)
    return with_predictions(values, draws, weights, y_range)


def summarise_left_out(draws: Draws, y_range: float) -> Pointwise | None:
    """Give what `summarise` does under the smoothed inverses of each row's likelihood, with k.

    A raw weight times its likelihood is the same at every draw, so only the smoothed tail needs
    terms of its own. The result is None where a row's likelihoods span too much for that, or
    where replicates are still to be scored by the log weights.
    """
    lowest = draws.log_lik.min(axis=1)
    if draws.replicates is not None or not np.isfinite(lowest).all():
        return None
    with unbuffered():
        weights = np.subtract(lowest[:, None], draws.log_lik, order="C", dtype=float)
    places, tail, k, _ = smoothed_tails(weights)
    with np.errstate(all="ignore"):
        np.exp(weights, out=weights)
        terms = 1 / weights
        likelihood = np.einsum("rs->r", terms)
        if not likelihood.max() < 1 / MIN_TERM:
            return None
        terms.fill(1)
        terms.put(places, tail / weights.take(places))
        weights.put(places, tail)
        lppd = np.log(likelihood / weights.shape[1]) + lowest
        values = _from_sums(batch_sums(terms), batch_sums(weights), lowest, lppd)
    return with_predictions(replace(values, pareto_k=k), draws, weights, y_range)


def with_predictions(
    values: Pointwise, draws: Draws, weights: np.ndarray, y_range: float
) -> Pointwise:
    """Add the mean, the PIT and the intervals under some weights, as far as the draws allow."""
    with np.errstate(all="ignore"):
        if draws.mean is not None:
            prediction = _weighted_mean(draws.mean, weights[:, None, :])
            is_wild = has_no_mean(draws.mean, weights[:, None, :], y_range, draws.simulated)
            prediction[is_wild] = np.nan
            values = replace(values, prediction=prediction)
            if draws.simulated:
                shares = (weights / weights.sum(axis=1, keepdims=True))[:, None, :]
                noise = np.square(shares * (draws.mean - prediction[..., None]))
                values = replace(values, simulation_variance=np.nansum(noise, axis=2).mean(axis=1))
        if draws.cdf is not None and draws.cdf_below is not None:
            kept = weights[:, thinning(weights.shape[1], draws.cdf.shape[1])]
            low, high = _weighted_mean(draws.cdf_below, kept), _weighted_mean(draws.cdf, kept)
            values = replace(values, pit_low=low, pit_high=high)
    if draws.sample is not None:
        kept = weights[:, thinning(weights.shape[1], draws.sample.shape[1])]
        values = values.with_intervals(quantiles_of_draws(draws.sample, kept, ends_of(LEVELS)))
    return values


def _density(log_lik: np.ndarray, log_weights: np.ndarray | None, weights: np.ndarray) -> Pointwise:
    terms, highest = scaled_exp(log_lik)
    lppd = np.log(terms.mean(axis=1)) + highest
    if log_weights is not None:
        terms *= weights
    sums, weight_sums = batch_sums(terms), batch_sums(weights)
    if log_weights is not None and not sums.sum(axis=1).min() > MIN_TERM:
        # The weights lie where the likelihood underflows, so they must be joined as logs.
        terms, highest = scaled_exp(log_lik + log_weights)
        sums = batch_sums(terms)
    return _from_sums(sums, weight_sums, highest, lppd)


def _from_sums(
    sums: np.ndarray, weight_sums: np.ndarray, log_unit: np.ndarray, lppd: np.ndarray
) -> Pointwise:
    """Give densities from each batch's sums of weighted likelihoods, and of weights."""
    total, total_weight = sums.sum(axis=1, keepdims=True), weight_sums.sum(axis=1, keepdims=True)
    return Pointwise(
        elpd=np.log(total / total_weight)[:, 0] + log_unit,
        influence=(sums / total - weight_sums / total_weight).astype("float32"),
        lppd=lppd,
    )


def thinning(n_draws: int, n_kept: int) -> slice:
    """Pick evenly spaced draws."""
    step = n_draws // n_kept
    return slice(0, step * n_kept, step)


def _weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = weights.sum(axis=-1)
    mean = np.einsum("...s,...s->...", values, weights) / total
    if np.isfinite(mean).all():
        return mean
    defined = np.isfinite(values)
    share = (defined * weights).sum(axis=-1) / total
    mean = (np.where(defined, values, 0.0) * weights).sum(axis=-1) / (share * total)
    return np.where(share > 1 - UNDEFINED_SHARE, mean, np.nan)
