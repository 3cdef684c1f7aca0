"""Model weights from pointwise held-out log densities (Yao, Vehtari, Simpson and Gelman 2018)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from bayescv.stats.heldout import scaled_exp

N_BOOTSTRAP = 2000
OPTIMALITY_GAP = 1e-6


def stacking(elpd: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Find the mixture with the highest held-out log score. `elpd` is (units, models)."""
    possible = np.isfinite(elpd).any(axis=1)
    density = scaled_exp(elpd[possible])[0]
    shares = counts[possible] / counts[possible].sum()
    n_models = elpd.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixture = np.maximum(density @ weights, 1e-150)
        return -shares @ np.log(mixture), -(shares / mixture) @ density

    weights = minimize(
        loss,
        np.full(n_models, 1 / n_models),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * n_models,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x.clip(1e-12)
    # The loss is convex, so its steepest slope bounds the distance from the optimum whatever
    # the optimiser reported. Each pass is an EM step, which closes any gap that is left.
    for _ in range(100_000):
        weights /= weights.sum()
        gain = -loss(weights)[1]
        if gain.max() < 1 + OPTIMALITY_GAP:
            return weights
        weights *= gain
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
