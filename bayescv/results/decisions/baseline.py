"""Whether a model predicts better than the mean, or the base rate, of the other rows."""

import numpy as np

from bayescv.results.decisions.evidence import SMALL_GAP, skill
from bayescv.results.decisions.optimism import winners_luck
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record

# In standard errors. No luck of the pick explains a gain beyond this.
BEYOND_LUCK = 4


def has_no_skill(record: Record, model: str, cv: str, metric: str) -> bool:
    """Tell whether a model is no better than a constant, as the deciding metric sees it."""
    ranking = record.ranking(cv, metric)
    outcome, scale, sample = record.outcomes[model, cv], ranking.scale, ranking.sample

    def is_small(gain: float, small: float, se: float, by: Ranking) -> bool:
        """Tell whether a gain is small, or is so without the luck of having picked the best."""
        if gain <= small or not (gain < BEYOND_LUCK * se and model in by.ranked):
            return gain <= small
        best_gain = gain + by.merit(by.ranked[0]) - by.merit(model)
        return best_gain - winners_luck(record, cv, by.metric) <= small

    if scale.chance is not None:
        gain, se = ranking.merit(model) - ranking.sign * scale.chance, ranking.se(model)
        return is_small(gain, se, se, ranking)
    mse = record.ranking(cv, "mse")
    if not np.isfinite(mse.scores[model]) or sample.n_independent < 2:
        return False

    def correlation() -> float:
        return skill(record, cv, model) * np.sqrt(sample.size / sample.n_independent)

    gives_labels = outcome.values.filled("is_label").any()
    if record.is_blind_to_confidence(metric) or gives_labels:
        code = outcome.of(metric).metric
        reads_margins = gives_labels and code is not None and code.ranks_rows
        return not reads_margins and correlation() < 1

    (squares, n_rows), sample = _errors_of_mean(record, cv), mse.sample
    variance = sample.total(squares) / sample.size
    gain = variance - mse.scores[model]
    se = sample.total_se(squares - mse.values[model]) / sample.size
    # A gain of this size is worth half a unit of ELPD.
    small = min(se, variance / sample.n_independent) + 1e-9 * variance
    if not (variance > 0 and is_small(gain, small, se, mse)):
        return False
    if scale.follows_mse or (scale.is_log_density and record.classes):
        return True
    if scale.is_log_density and not (outcome.values.filled("is_mass") > 0).any():
        # A model of the spread or the tails has its use, even if its mean is constant.
        plain = -(np.log(2 * np.pi * variance) + 1) / 2 * n_rows
        return bool(record.ranking(cv, "elpd").scores[model] - plain < SMALL_GAP)
    # Another loss may rightly draw the predictions away from the mean.
    return correlation() < 2


def _errors_of_mean(record: Record, cv: str) -> tuple[np.ndarray, float]:
    """Give the squared errors of the mean of the other or earlier units, and the rows scored."""
    design, target = record.designs[cv], record.target
    tested, n = design.tested, len(target)
    masses = np.ones(n) if design.weights is None else design.weights
    if design.looks_ahead or record.settings["unit"] == "trial" or n > len(record.labels):
        # The trials of untested observations are not on record.
        counted = design.trials * masses
    else:
        reserved = next((one.tested for one in record.designs.values() if one.is_final), None)
        counted = masses if reserved is None or design.is_final else masses * ~reserved
    centred = target - counted @ target / counted.sum()
    if not design.looks_ahead:
        steps = record.positions
        if design.grows and design.clusters is not None:
            steps = design.clusters
        starts = np.maximum.accumulate(np.arange(n) * (np.diff(steps, prepend=steps[0]) != 0))
        sums = np.cumsum(counted[:, None] * centred, axis=0) - counted[:, None] * centred
        sums, sizes = sums[starts], (np.cumsum(counted) - counted)[starts]
    elif design.clusters is None:
        sums, sizes = -masses[:, None] * centred, counted.sum() - masses
    else:
        own = [np.bincount(design.clusters, counted * column) for column in centred.T]
        sums = -np.column_stack(own)[design.clusters]
        sizes = counted.sum() - np.bincount(design.clusters, counted)[design.clusters]
    means = sums / np.where(sizes > 0, sizes, np.inf)[:, None]
    rows, n_rows = np.flatnonzero(tested), design.trials.sum()
    squares = np.square(centred - means).sum(axis=1)[rows]
    if design.horizon > 1:
        # Each forecast runs from the start of its first time to that of a later one.
        bounds = np.r_[np.unique(starts), n]
        ends = bounds[bounds.searchsorted(starts[rows]) + design.horizon]
        terms = masses[:, None] * np.column_stack([np.ones(n), (centred**2).sum(axis=1), centred])
        running = np.cumsum(np.vstack([0 * terms[0], terms]), axis=0)
        totals = running[ends] - running[starts[rows]]
        inside, mean = totals / totals[:, :1], means[rows]
        squares = inside[:, 1] + (mean * (mean - 2 * inside[:, 2:])).sum(axis=1)
        n_rows = (ends - starts[rows])[starts[rows] == rows].sum()
    return squares if record.classes else squares / record.n_outputs, n_rows
