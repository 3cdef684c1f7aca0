"""Tell from its draws that an average has no value to settle on.

Under a log link, the mean is finite if the linear predictor is normal, however wide that is. It
is infinite if the predictor has heavier tails, as it has when its scale is uncertain. That shows
in the draws, and moves their average, only where the tail is long as well.
"""

import numpy as np
from scipy.special import ndtri

# The tail holds this many times the root of the effective number of draws: 40 of 4,000.
TAIL_SIZE, MAX_TAIL_SHARE = 0.63, 0.05
# How far the tail's logs may lie beyond a normal's, in errors of an average of so many draws.
MAX_EXCESS = 5.0
# A tail counts if it has this Pareto shape, and moves the average by this share of y's range.
MAX_SHAPE, MAX_SHIFT = 0.7, 0.05
# The shape of an exponential's tail keeps growing beyond the draws, so it counts sooner. Unlike a
# Student t's, that tail is several times as long as the one on the other side.
MAX_GROWING_SHAPE, MAX_GROWING_SHIFT, LOPSIDED = 0.4, 0.02, 3.0
# One draw suffices if its log lies so many standard deviations out, and it has this shift.
FAR_DEVIATIONS, FAR_SHIFT = 6.0, 0.25


def has_no_mean(
    values: np.ndarray, weights: np.ndarray, y_range: float, simulated: bool
) -> np.ndarray:
    """Mark the averages, along the last axis, that a few draws set.

    Draws that span no more than `y_range` are not examined. That spares nearly all rows of
    ordinary models, and all probabilities, whose logs may have any tail.
    """
    # Unlike max and min, these pass over the draws in which a mean is undefined.
    span = (np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)) / y_range
    is_wide = span > 1
    if is_wide.any():
        # Sorting is slow, and a tail's shift is at most its share of the span.
        is_wide &= span * _tail_share(weights) > (MAX_SHIFT if simulated else MAX_GROWING_SHIFT)
    marks = np.zeros(is_wide.shape, dtype=bool)
    if is_wide.any():
        values, weights = values[is_wide] / y_range, np.broadcast_to(weights, values.shape)[is_wide]
        order = np.argsort(values, axis=1)
        values, weights = (np.take_along_axis(one, order, axis=1) for one in (values, weights))
        weights = np.where(np.isnan(values), 0.0, weights)
        weights /= weights.sum(axis=1, keepdims=True)
        marks[is_wide] = _is_heavy(values, weights, simulated)
        marks[is_wide] |= _is_heavy(-values[:, ::-1], weights[:, ::-1], simulated)
    return marks


def _tail_share(weights: np.ndarray) -> np.ndarray:
    effective = weights.sum(axis=-1) ** 2 / np.einsum("...s,...s->...", weights, weights)
    return np.minimum(TAIL_SIZE / np.sqrt(effective), MAX_TAIL_SHARE)


def _is_heavy(values: np.ndarray, weights: np.ndarray, simulated: bool) -> np.ndarray:
    """Judge the upper tail of each row of sorted draws, in units of y's range."""
    below, share = weights.cumsum(axis=1), _tail_share(weights)[:, None]
    lowest, origin, median, upper, start = (
        np.take_along_axis(values, (below >= level).argmax(axis=1, keepdims=True), axis=1)
        for level in (share, 0.05, 0.5, 0.9, 1 - share)
    )

    # Distances from a low quantile are the same wherever y has its zero.
    tail = slice((below > 1 - share).argmax(axis=1).min(), None)
    masses = np.clip(below[:, tail] - (1 - share), 0, weights[:, tail])
    distances = np.where(masses > 0, values[:, tail] - origin, 1.0)
    shifts = masses * distances
    shift = shifts.sum(axis=1, keepdims=True)
    shape = (masses * np.log(distances / (start - origin))).sum(axis=1, keepdims=True) / share

    # Under a lognormal, these would be the tail of a standard normal.
    deviation = np.log((upper - origin) / (median - origin)) / ndtri(0.9)
    scores = np.log(distances / (median - origin)) / deviation
    normal_total = np.exp(-(ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi)
    excess = (masses * scores).sum(axis=1, keepdims=True) - normal_total
    is_fat = excess > MAX_EXCESS * np.linalg.norm(masses, axis=1, keepdims=True)

    is_long = (shape > MAX_SHAPE) & (shift > MAX_SHIFT)
    # Replicates may be lopsided by their likelihood alone.
    if not simulated:
        is_lopsided = start - median > LOPSIDED * (median - lowest)
        is_long |= is_lopsided & (shape > MAX_GROWING_SHAPE) & (shift > MAX_GROWING_SHIFT)
    is_set_by_one = (scores > FAR_DEVIATIONS) & (shifts > FAR_SHIFT)
    return (is_fat & is_long)[:, 0] | is_set_by_one.any(axis=1)
