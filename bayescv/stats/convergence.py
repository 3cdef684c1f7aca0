"""Whether a set of MCMC draws can be trusted."""

import numpy as np

MAX_RHAT = 1.05
MIN_ESS = 100
MAX_DIVERGENT_SHARE = 0.001
N_SUSPECTS = 3


def sampling_problem(draws: np.ndarray, n_divergent: int) -> str | None:
    """Describe what is wrong with draws of shape (chains, draws, parameters), if anything."""
    from arviz_stats.base import array_stats

    problems = []
    n_draws = draws.shape[0] * draws.shape[1]
    if n_divergent > MAX_DIVERGENT_SHARE * n_draws:
        problems.append(f"{n_divergent} of {n_draws} draws diverged")
    moving = draws[:, :, np.ptp(draws, axis=(0, 1)) > 0]
    if moving.size and draws.shape[1] >= 8:
        suspects = np.moveaxis(moving[:, :, _suspects(moving)], 2, 0)
        if len(suspects[0]) == 1:
            half = draws.shape[1] // 2
            suspects = suspects[:, 0, : 2 * half].reshape(-1, 2, half)
        with np.errstate(all="ignore"):
            rhat = np.fmax.reduce(array_stats.rhat(suspects, chain_axis=1, draw_axis=2))
            ess = np.min(array_stats.ess(suspects, chain_axis=1, draw_axis=2, method="bulk"))
        if rhat > MAX_RHAT:
            problems.append(f"R-hat {rhat:.2f}")
        if ess < MIN_ESS:
            problems.append(f"effective sample size {ess:.0f}")
    return ", ".join(problems) or None


def _suspects(draws: np.ndarray) -> np.ndarray:
    """Pick the parameters that mix worst, since rank statistics cost more than a small refit."""
    length = draws.shape[1] // 8
    runs = draws[:, : 8 * length].reshape(-1, length, draws.shape[2])
    variance = draws.var(axis=(0, 1))
    drift = runs.mean(axis=1).var(axis=0) / variance
    uneven_spread = runs.std(axis=1).var(axis=0) / variance
    return np.union1d(np.argsort(drift)[-N_SUSPECTS:], np.argmax(uneven_spread))
