"""Distributions around given predictions, fitted by maximum likelihood. Weights average 1."""

import numpy as np
from scipy import optimize, special

from bayescv.stats.distributions.predictives import Counts, StudentT

# From the last t with no variance to one that cannot be told from a normal.
MIN_DF, MAX_DF = 2.0, 1e4
MIN_ALPHA, MAX_ALPHA = 1e-4, 1e8


def fit_student_t(residuals: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Give the scale and degrees of freedom of a Student t that is centred on 0."""
    # With a larger share of zeros, the likelihood grows without bound as the scale shrinks.
    sizes = np.abs(residuals)
    typical = np.quantile(sizes, MIN_DF / (MIN_DF + 1), method="inverted_cdf", weights=weights)
    if typical <= 1e-12 * sizes.mean():
        return 0.0, MIN_DF

    def loss(point: np.ndarray) -> float:
        noise = StudentT(np.zeros(1), np.exp(point[0]), 1 / point[1])
        return -np.average(noise.logpdf(residuals / typical), weights=weights)

    bounds = [(-30, 30), (1 / MAX_DF, 1 / MIN_DF)]
    found = optimize.minimize(loss, [0, 0.2], jac="3-point", bounds=bounds, tol=1e-12)
    return float(typical * np.exp(found.x[0])), float(1 / found.x[1])


def fit_floor(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    """Give the positive floor that makes counts likeliest as Poisson(max(prediction, floor)).

    One more row, predicted at 0 and with half a count, keeps it above 0 (Jeffreys' prior).
    """
    order = np.argsort(predictions)
    y, means, weights = (weights * y)[order], np.maximum(predictions[order], 0), weights[order]
    # Entry k is about floors that lift the k lowest predictions.
    totals, sizes = 0.5 + np.r_[0, np.cumsum(y)], 1 + np.r_[0, np.cumsum(weights)]
    floors = np.clip(totals / sizes, np.r_[0, means], np.r_[means, np.inf])
    others = np.r_[np.cumsum((special.xlogy(y, means) - weights * means)[::-1])[::-1], 0]
    return float(floors[np.argmax(special.xlogy(totals, floors) - sizes * floors + others)])


def fit_dispersion(y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> float:
    """Give the `alpha` of a negative binomial with these means."""

    def loss(log_alpha: float) -> float:
        return -np.average(Counts(means, np.exp(log_alpha)).logpdf(y), weights=weights)

    # Towards the Poisson the loss is flat, where a search alone can lose its way.
    grid = np.linspace(np.log(MIN_ALPHA), np.log(MAX_ALPHA), 15)
    best = int(np.argmin([loss(point) for point in grid]))
    bounds = grid[np.clip([best - 1, best + 1], 0, len(grid) - 1)]
    return float(np.exp(optimize.minimize_scalar(loss, bounds=bounds).x))
