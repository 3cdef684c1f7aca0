"""Model weights from pointwise held-out log densities (Yao, Vehtari, Simpson and Gelman 2018)."""

import numpy as np
from scipy.special import softmax

from bayescv.stats.heldout import scaled_exp

N_BOOTSTRAP = 2000
OPTIMALITY_GAP = 1e-11
MAX_STEPS = 500


def stacking(elpd: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Find the mixture with the highest held-out log score. `elpd` is (units, models).

    It minimises ``sum(w) - shares @ log(density @ w)`` over w >= 0, where the weights sum to 1 of
    their own accord. A primal-dual interior point method takes a few dozen steps however alike the
    models are, and gives equal models equal weights.
    """
    possible = np.isfinite(elpd).any(axis=1)
    density = scaled_exp(elpd[possible])[0]
    shares = counts[possible] / counts[possible].sum()
    weights, slack = np.full(elpd.shape[1], 1 / elpd.shape[1]), np.ones(elpd.shape[1])
    for _ in range(MAX_STEPS):
        mixture = density @ weights
        gain = (shares / mixture) @ density
        # The loss is convex, so its steepest slope bounds the distance from the optimum.
        if gain.max() * weights.sum() < 1 + OPTIMALITY_GAP:
            return weights / weights.sum()
        barrier = max(0.1 * np.mean(weights * slack), OPTIMALITY_GAP / 10 / len(weights))
        scaled = density * (np.sqrt(shares) / mixture)[:, None]
        curvature = scaled.T @ scaled + np.diag(slack / weights)
        step = np.linalg.solve(curvature, gain - 1 + barrier / weights)
        slack_step = (barrier - slack * step) / weights - slack
        # Stay positive, and let no unit's density fall by more than half.
        falls = np.r_[step / weights, slack_step / slack, 2 * (density @ step) / mixture]
        length = 1 / max(1.0, -falls.min() / 0.99)
        weights, slack = weights + length * step, slack + length * slack_step
    raise RuntimeError("The stacking weights did not converge. Use method='pseudo-bma+'.")


def pseudo_bma_plus(elpd: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Average Akaike-type weights over a Bayesian bootstrap of the units."""
    possible = np.isfinite(elpd).all(axis=0)
    if not possible.any():
        raise ValueError("Every model gives some row zero density. Use method='stacking'.")
    usable = elpd[:, possible]
    totals = [rng.dirichlet(counts) @ usable * counts.sum() for _ in range(N_BOOTSTRAP)]
    weights = np.zeros(elpd.shape[1])
    weights[possible] = softmax(totals, axis=1).mean(axis=0)
    return weights
