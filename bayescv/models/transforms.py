"""The map between the user's y and the response that a model observes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)


@dataclass(frozen=True)
class Transform:
    """A monotone change of scale between y and the response that a model observes.

    The Jacobian is found by numerical differentiation.

    Parameters
    ----------
    forward : callable
        Maps an array of y to the model's scale, such as ``numpy.sqrt``.
    inverse : callable
        Maps it back, such as ``numpy.square``.
    """

    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]


LOG = Transform(np.log, np.exp)


def is_affine(transform: Transform) -> bool:
    """Tell whether it only shifts and scales, so that it takes any mean to the mean of y."""
    z = np.array([0, 1e6, -1e6, -30, -1, 0.3, 1, 30])
    with np.errstate(all="ignore"):
        y = transform.inverse(z)
        line = y[0] + (y[1] - y[0]) / z[1] * z
    return bool(np.isfinite(y).all() and np.allclose(y, line, rtol=1e-9, atol=0))


def mean_of_y(transform: Transform, mean: np.ndarray, sigma: np.ndarray | None) -> np.ndarray:
    """Give the mean of y if its transform is normal or, without a `sigma`, affine."""
    if sigma is None:
        return transform.inverse(mean)
    if transform == LOG:
        return np.exp(mean + sigma**2 / 2)
    total = np.zeros(np.broadcast_shapes(mean.shape, sigma.shape))
    for node, weight in zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum(), strict=True):
        total += weight * transform.inverse(mean + node * sigma)
    return total
