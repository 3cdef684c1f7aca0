"""Bridge sampling along a ladder of tempered posteriors (Bennett 1976; Meng and Wong 1996).

A unit's held-out density is the ratio of the normalising constants of the posteriors that give
its likelihood weight 1 and weight 0. Each rung of the ladder is a fit at some weight between.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit

from bayescv.stats.heldout import log_mean_exp, scaled_exp
from bayescv.stats.mcmc.montecarlo import (
    N_BATCHES,
    as_influence,
    log_mean_influence,
    standard_error,
)

TARGET_MCSE = 0.08
MAX_RUNGS = 24
# An error under this share of what independent draws would give is not believed.
LEAST_SHARE = 0.4


def bridge(low: np.ndarray, high: np.ndarray) -> tuple[float, np.ndarray]:
    """Estimate the log ratio of two normalising constants, and its influence.

    `low` and `high` hold log(q_high / q_low) at draws from q_low and from q_high.
    """
    finite = np.concatenate([low[np.isfinite(low)], high[np.isfinite(high)]])
    if not (np.isfinite(low).any() and np.isfinite(high).any()):
        return -np.inf, np.full(N_BATCHES, np.nan)
    balance = np.log(len(high) / len(low))

    def log_terms(log_ratio: float) -> tuple[np.ndarray, np.ndarray]:
        return log_expit(low - log_ratio + balance), log_expit(log_ratio - high - balance)

    def imbalance(log_ratio: float) -> float:
        up, down = log_terms(log_ratio)
        return float(log_mean_exp(up) - log_mean_exp(down)) - balance

    # The root lies above this floor, however far below it the low rung's worst draws reach.
    floor = min(high[np.isfinite(high)].min(), low.max())
    log_ratio = brentq(imbalance, floor - 50, finite.max() + 50, xtol=1e-9, maxiter=2000)
    up, down = (log_mean_influence(scaled_exp(terms)[0]) for terms in log_terms(log_ratio))
    # Draws in two modes can each be tight and share nothing, and then batches show no error. So
    # take what independent draws would give, from how many on one side could pass for the other's.
    n_shared = np.exp(log_terms(log_ratio)[0]).sum()
    least = np.sqrt(max(1 / max(n_shared, 1) - 1 / len(low) - 1 / len(high), 0))
    is_understated = standard_error(up - down) < LEAST_SHARE * least
    return log_ratio, as_influence(least) if is_understated else up - down


def climb(
    without: np.ndarray,
    including: np.ndarray,
    sample_at: Callable[[float], np.ndarray | None] | None,
) -> tuple[float, np.ndarray]:
    """Estimate a held-out log density, adding rungs until it is accurate.

    Parameters
    ----------
    without, including : ndarray of shape (draws,)
        The unit's log-likelihood at draws from the fits with weight 0 and weight 1 on it.
    sample_at : callable or None
        Gives the same for a fit at another weight, or None if no more may be made. It is None
        itself if the model cannot be tempered.

    Returns
    -------
    log_density : float
    influence : ndarray of shape (N_BATCHES,)
    """
    rungs = {0.0: without, 1.0: including}
    while True:
        spans = list(pairwise(sorted(rungs)))
        steps = [bridge((b - a) * rungs[a], (b - a) * rungs[b]) for a, b in spans]
        influence = np.sum([step[1] for step in steps], axis=0)
        noisy = standard_error(influence) > TARGET_MCSE
        a, b = spans[int(np.argmax([standard_error(step[1]) for step in steps]))]
        weight = a + (b - a) * _split_point(rungs[a], rungs[b])
        rung = sample_at(weight) if sample_at and noisy and len(rungs) < MAX_RUNGS else None
        if rung is None:
            return sum(step[0] for step in steps), influence
        rungs[weight] = rung


def _split_point(low: np.ndarray, high: np.ndarray) -> float:
    """Split a span where both halves are about as hard: nearer the more diffuse rung."""
    if not (np.isfinite(low).any() and np.isfinite(high).any()):
        return 0.5
    spread_low, spread_high = (
        np.ptp(np.quantile(values[np.isfinite(values)], [0.1, 0.9])) + 1e-12
        for values in (low, high)
    )
    return float(np.clip(1 / (1 + np.sqrt(spread_low / spread_high)), 0.02, 0.7))
