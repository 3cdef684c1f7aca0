"""From draws and log weights to a held-out density, mean and PIT.

A fold has equal weights, PSIS has smoothed ones, and a refit is a fold of one.
"""

import numpy as np

from bayescv.stats.montecarlo import batch_sums
from bayescv.stats.scores import crps_of_draws

# Named arrays with one entry a row, along the first axis.
Columns = dict[str, np.ndarray]

# A predictive mean exists if the draws that have none carry less weight than this.
UNDEFINED_SHARE = 0.05


def scaled_exp(log_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Exponentiate each row after taking off its maximum, and give the maxima too."""
    highest = log_values.max(axis=-1, keepdims=True)
    highest[~np.isfinite(highest)] = 0.0
    scaled = log_values - highest
    return np.exp(scaled, out=scaled), highest[..., 0]


def log_mean_exp(log_values: np.ndarray) -> np.ndarray:
    """Give the log of the mean of the exponentials along the last axis."""
    scaled, highest = scaled_exp(log_values)
    with np.errstate(divide="ignore"):
        return np.log(scaled.mean(axis=-1)) + highest


def summarise(draws: Columns, log_weights: np.ndarray | None = None) -> Columns:
    """Score rows from weighted draws.

    Parameters
    ----------
    draws : dict of ndarray
        Any of ``log_lik`` (rows, draws); ``mean`` (rows, outputs, draws); ``cdf`` and
        ``cdf_below`` (rows, thinned draws), the chances of a response up to and under the one
        seen; ``errors`` (rows, draws), replicates minus the response.
    log_weights : ndarray of shape (rows, draws) or (1, draws), optional
        At most 0. Equal by default.

    Returns
    -------
    dict of ndarray
        As far as the draws allow: ``elpd``, its ``influence``, the unweighted density ``lppd``,
        ``prediction``, ``pit_high``, ``pit_low`` and ``crps``. Where the means are ``simulated``,
        also the ``simulation_variance`` that this adds to the squared error.
    """
    n_draws = max(values.shape[-1] for values in draws.values())
    weights = np.ones((1, n_draws)) if log_weights is None else np.exp(log_weights)
    scores: Columns = {}
    with np.errstate(all="ignore"):
        if "log_lik" in draws:
            scores |= _density(draws["log_lik"], log_weights, weights)
        if "mean" in draws:
            scores["prediction"] = _weighted_mean(draws["mean"], weights[:, None, :])
        if "mean" in draws and "simulated" in draws:
            shares = (weights / weights.sum(axis=1, keepdims=True))[:, None, :]
            noise = np.square(shares * (draws["mean"] - scores["prediction"][..., None]))
            scores["simulation_variance"] = np.nansum(noise, axis=2).mean(axis=1)
        for source, name in (("cdf", "pit_high"), ("cdf_below", "pit_low")):
            if source in draws:
                kept = thinning(n_draws, draws[source].shape[1])
                scores[name] = _weighted_mean(draws[source], weights[:, kept])
        if "errors" in draws:
            scores["crps"] = crps_of_draws(draws["errors"], weights)
    return scores


def _density(log_lik: np.ndarray, log_weights: np.ndarray | None, weights: np.ndarray) -> Columns:
    terms, highest = scaled_exp(log_lik)
    lppd = np.log(terms.mean(axis=1)) + highest
    if log_weights is not None:
        terms *= weights
    sums, weight_sums = batch_sums(terms), batch_sums(weights)
    if log_weights is not None and not sums.sum(axis=1).min() > 1e-250:
        # The weights lie where the likelihood underflows, so they must be joined as logs.
        terms, highest = scaled_exp(log_lik + log_weights)
        sums = batch_sums(terms)
    total, total_weight = sums.sum(axis=1, keepdims=True), weight_sums.sum(axis=1, keepdims=True)
    return {
        "elpd": np.log(total / total_weight)[:, 0] + highest,
        "influence": (sums / total - weight_sums / total_weight).astype("float32"),
        "lppd": lppd,
    }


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
