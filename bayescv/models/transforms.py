"""How the user says that a model observes a function of y."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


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
