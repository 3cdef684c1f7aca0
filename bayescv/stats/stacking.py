"""Weights for averaging models (Yao, Vehtari, Simpson and Gelman 2018), and such an average."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls
from scipy.special import logsumexp, softmax

from bayescv.stats.heldout import scaled_exp
from bayescv.stats.pointwise import Merger, Pointwise

N_BOOTSTRAP = 2000
OPTIMALITY_GAP = 1e-11
MAX_STEPS = 500
# Those of a mixture do not follow from those of its parts.
NOT_MIXED = ("crps", "interval_low", "interval_high", "decision", "margin", "is_label", "lppd")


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


def least_squares_weights(errors: np.ndarray) -> np.ndarray:
    """Find the average of predictions with the least squared error. `errors` is (rows, models)."""
    # The squares grow with the weights' scale, so the extra row only sets that scale.
    system = np.vstack([errors / (np.linalg.norm(errors) or 1), np.ones(errors.shape[1])])
    weights = nnls(system, np.r_[np.zeros(len(errors)), 1])[0]
    return weights / weights.sum()


@np.errstate(all="ignore")
def mixture_of(parts: Sequence[Pointwise], weights: np.ndarray, n_joint: float) -> Pointwise:
    """Mix several models' values. Each density is one of `n_joint` equal shares of a joint one."""
    if len(parts) == 1:
        return parts[0]
    size = len(parts[0])
    joined = replace(Pointwise.joined(parts), **dict.fromkeys(NOT_MIXED))
    if joined.simulation_variance is not None:
        joined.simulation_variance = np.nan_to_num(joined.simulation_variance) * weights.repeat(
            size
        )
    merger = Merger(np.tile(np.arange(size), len(parts)), weights.repeat(size), size)
    mixed = joined.merged("repeats", merger)
    kinds = joined.filled("is_mass").reshape(-1, size)
    if any(part.elpd is None for part in parts) or (np.ptp(kinds, axis=0) > 0).any():
        return replace(mixed, elpd=None, elpd_first=None, influence=None, is_mass=None)

    def log_terms(name: str) -> np.ndarray:
        return n_joint * joined.filled(name).reshape(-1, size) + np.log(weights)[:, None]

    mixed.elpd, mixed.is_mass = logsumexp(log_terms("elpd"), axis=0) / n_joint, parts[0].is_mass
    if joined.elpd_first is not None:
        mixed.elpd_first = logsumexp(log_terms("elpd_first"), axis=0) / n_joint
    if joined.influence is not None:
        influence = np.nan_to_num(joined.influence).reshape(len(parts), size, -1)
        mixed.influence = np.einsum("mr,mrb->rb", softmax(log_terms("elpd"), axis=0), influence)
    return mixed
