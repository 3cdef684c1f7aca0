"""How far apart two models must be before the difference is believed.

The paired standard error leaves out that the training sets are one sample too, and is far too
small for similar models (Sivula, Magnusson, Matamoros and Vehtari 2025). The constants here are
checked by the calibration study in the manual.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayescv.results.outcome import Design, Outcome
from bayescv.results.record import Record

LEVEL = 0.95
# The standard error is widened by a factor of INFLATION + SMALL_SAMPLE_INFLATION / sqrt(units).
INFLATION, SMALL_SAMPLE_INFLATION = 1.1, 2.5
# In ELPD. One random split adds noise of its own, which only repeats average out.
SMALL_GAP = 4.0
SMALL_GAP_OF_ONE_SPLIT = 6.5


@dataclass(frozen=True)
class Gap:
    """One model's score minus another's, with the half-width of its interval."""

    difference: float
    se: float
    margin: float

    @property
    def clear(self) -> bool:
        """Whether the interval excludes 0."""
        return bool(np.isinf(self.difference) or abs(self.difference) > self.margin)


def simulation_bias(outcome: Outcome, design: Design) -> float:
    """Give how much MSE owes to predictive means that were simulated."""
    variance = np.nan_to_num(outcome.values.filled("simulation_variance"))
    return float(np.average(variance, weights=design.trials))


def gap(record: Record, cv: str, metric: str, model: str, reference: str) -> Gap:
    """Weigh the difference between two models."""
    if model == reference:
        return Gap(0.0, 0.0, 0.0)
    ranking, design = record.ranking(cv, metric), record.designs[cv]
    difference, se = ranking.difference(model, reference)
    first, second = record.outcomes[model, cv], record.outcomes[reference, cv]
    size, variance = ranking.sample.size, se**2

    paired, scale = ranking.paired(model, reference), size / ranking.divisor
    fold_se, repeat_sd = scale * np.nan_to_num(paired.spread())
    variance = max(variance, fold_se**2) + repeat_sd**2 / design.n_repeats
    is_one_split = design.repeats is not None and design.n_repeats == 1
    small = SMALL_GAP_OF_ONE_SPLIT if is_one_split else SMALL_GAP
    if metric in ("elpd", "log_score"):
        variance += (first.elpd_mcse**2 + second.elpd_mcse**2) / ranking.divisor**2
        small /= ranking.divisor
    else:
        # Under normal errors, this change in MSE is worth that much ELPD.
        scores = ranking.scores[model], ranking.scores[reference]
        loss = 1 - max(scores) if ranking.scale.higher_is_better else min(scores)
        small = abs(loss) * np.expm1(2 * small / size)
    if metric == "mse":
        small += abs(simulation_bias(first, design) - simulation_bias(second, design))
    n_units = max(ranking.sample.n_independent, 2)
    inflation = INFLATION + SMALL_SAMPLE_INFLATION / np.sqrt(n_units)
    half_width = inflation * stdtrit(n_units - 1, (1 + LEVEL) / 2) * np.sqrt(variance)
    return Gap(difference, se, float(np.hypot(half_width, small)))


def difference_table(record: Record, cv: str, metric: str, reference: str) -> pd.DataFrame:
    """Give each comparable model's gap from a reference, best first."""
    gaps = {m: gap(record, cv, metric, m, reference) for m in record.ranking(cv, metric).ranked}
    rows = [
        (g.difference, g.se, g.difference - g.margin, g.difference + g.margin, g.clear)
        for g in gaps.values()
    ]
    columns = ["diff", "se", "low", "high", "clear"]
    return pd.DataFrame(rows, index=pd.Index(list(gaps), name="model"), columns=columns)
