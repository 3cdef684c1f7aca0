"""What a fit predicts of rows that have no response, a block of them at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayescv.data.response import Response
from bayescv.data.response_kind import of_each_class
from bayescv.errors import InputError
from bayescv.running.cores import map_blocks
from bayescv.stats.distributions.mixtures import Distribution, Mixed, Simulated
from bayescv.stats.distributions.predictives import Predictive, StudentT
from bayescv.stats.draws import Draws, Need
from bayescv.stats.heldout import with_predictions
from bayescv.stats.intervals import ends_of
from bayescv.stats.patterns import distinct_rows, row_patterns
from bayescv.stats.pointwise import Pointwise

# Draws are held for the first number of rows at a time, and closed forms for the second.
SAMPLED_ROWS, PLAIN_ROWS = 256, 65_536


@dataclass(frozen=True)
class Prediction:
    """The means of some rows, of shape (rows, outputs) and on the scale that is scored."""

    mean: np.ndarray
    distribution: Distribution | None = None


@dataclass(frozen=True)
class NewRows:
    """Predictions that are made when they are asked for.

    Attributes
    ----------
    at : callable
        Takes some of the rows, in order. Any thread may call it.
    patterns : ndarray of shape (rows,)
        Codes that are equal for rows with the same prediction.
    block : int
        How many rows to ask for at once.
    """

    at: Callable[[np.ndarray], Prediction]
    patterns: np.ndarray
    block: int = PLAIN_ROWS


def as_scored(chances: np.ndarray, class_targets: np.ndarray | None) -> np.ndarray:
    """Take a model's class probabilities to the scale that is scored. Leave other means."""
    return chances if class_targets is None else of_each_class(chances) @ class_targets


def known_rows(mean: np.ndarray, predictive: Predictive | None = None) -> NewRows:
    """Hand out predictions that are already made."""

    def at(rows: np.ndarray) -> Prediction:
        if len(rows) == len(mean):
            return Prediction(mean, predictive)
        return Prediction(
            mean.take(rows, axis=0), None if predictive is None else predictive.take(rows)
        )

    # Only a quantile in closed form needs no room beyond its result.
    is_plain = predictive is None or isinstance(predictive, StudentT)
    return NewRows(at, np.arange(len(mean)), len(mean) if is_plain else PLAIN_ROWS)


def new_rows_of_draws(
    evaluate: Callable[[np.ndarray, Need], Draws],
    patterns: np.ndarray,
    response: Response,
    class_targets: np.ndarray | None,
) -> NewRows:
    """Average the means of all draws, and simulate a response from each."""
    is_number, y_range = not response.n_classes and response.values.ndim == 1, response.range

    def at(rows: np.ndarray) -> Prediction:
        draws = evaluate(rows, Need.MEAN | Need.REPLICATES if is_number else Need.MEAN)
        mean = np.full((len(rows), response.values[0].size), np.nan)
        if draws.mean is not None:
            weights = np.ones((1, draws.mean.shape[-1]))
            found = with_predictions(Pointwise(), draws, weights, y_range).filled("prediction")
            mean = as_scored(found, class_targets)
        if draws.replicates is None:
            return Prediction(mean)
        return Prediction(mean, Simulated(draws.replicates[:, 0]))

    return NewRows(at, patterns, SAMPLED_ROWS)


def mixed_rows(parts: Sequence[NewRows], weights: Sequence[float]) -> NewRows:
    """Mix the distributions. If one part has none, only the means are averaged."""
    if len(parts) == 1:
        return parts[0]
    if len(sizes := {len(part.patterns) for part in parts}) > 1:
        raise InputError(f"The models find {sorted(sizes)} new rows in X. Give all the same rows.")

    def at(rows: np.ndarray) -> Prediction:
        found = [part.at(rows) for part in parts]
        mean = np.tensordot(weights, [one.mean for one in found], axes=1)
        spreads = [one.distribution for one in found if one.distribution is not None]
        return Prediction(mean, Mixed(spreads, weights) if len(spreads) == len(found) else None)

    patterns = row_patterns([part.patterns for part in parts], *sizes)
    return NewRows(at, patterns, min(PLAIN_ROWS, *(part.block for part in parts)))


def summarised(rows: NewRows, level: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Give the means, and the two ends of each interval. Equal rows are predicted once."""
    first, places = distinct_rows(rows.patterns)

    @np.errstate(all="ignore")
    def of_block(start: int) -> tuple[np.ndarray, np.ndarray]:
        found = rows.at(some := first[start : start + rows.block])
        if level is None or found.distribution is None:
            return found.mean, np.full((2, len(some)), np.nan).T
        return found.mean, found.distribution.quantiles(ends_of((level,)))

    means, ends = zip(*map_blocks(of_block, range(0, len(first), rows.block)), strict=True)
    if len(means) == 1 and len(first) == len(places):
        return means[0], ends[0]
    return np.concatenate(means).take(places, axis=0), np.concatenate(ends).take(places, axis=0)
