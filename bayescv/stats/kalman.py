"""One step of the Kalman filter for a single series, on NumPy arrays or PyTensor graphs alike."""

from typing import Any, NamedTuple


class System(NamedTuple):
    """The matrices of one time, with any leading axes.

    The response is ``design @ state + offset``, plus an error with the variance `error`. The next
    state is ``transition @ state + drift``, plus an innovation with the covariance `innovation`.
    """

    design: Any
    offset: Any
    error: Any
    transition: Any
    drift: Any
    innovation: Any


# The axes of each matrix at one time.
CORE_AXES = System(1, 0, 0, 2, 1, 2)


def kalman_step(mean: Any, covariance: Any, y: Any, is_seen: Any, system: System) -> list[Any]:
    """Give the next state's mean and covariance, and then the mean and variance of this y.

    Both are given the earlier responses. The state also takes in `y`, if `is_seen` is 1.
    """
    design, transition = system.design, system.transition
    link = _times(covariance, design)
    centre = (design * mean).sum(axis=-1) + system.offset
    variance = (design * link).sum(axis=-1) + system.error
    gain = link * (is_seen / variance)[..., None]
    mean = mean + gain * (y - centre)[..., None]
    # Joseph's form keeps the covariance positive under a very wide prior on the first state.
    covariance = covariance - _outer(gain, link)
    excess = _times(covariance, design) - gain * system.error[..., None]
    covariance = covariance - _outer(excess, gain)
    covariance = transition @ covariance @ transition.mT
    covariance = (covariance + covariance.mT) / 2 + system.innovation
    return [_times(transition, mean) + system.drift, covariance, centre, variance]


def _times(matrix: Any, vector: Any) -> Any:
    return (matrix * vector[..., None, :]).sum(axis=-1)


def _outer(left: Any, right: Any) -> Any:
    return left[..., :, None] * right[..., None, :]
