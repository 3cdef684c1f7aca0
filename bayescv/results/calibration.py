"""How well the held-out predictive distributions hold the responses."""

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.results.labelled import randomised_pit
from bayescv.results.record import Record
from bayescv.stats.intervals import LEVELS


def _evenly_weighted(pit: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Give as many quantiles as the weighted values are worth, for a test that takes no weights."""
    # A heavy row spans several quantiles, so Kish's size would give too many false alarms.
    size = max(2, round(masses.sum() / np.sqrt(np.average(masses**2, weights=masses))))
    order = np.argsort(pit)
    middles = (np.cumsum(masses[order]) - masses[order] / 2) / masses.sum()
    return np.interp((np.arange(size) + 0.5) / size, middles, pit[order])


def calibration_table(record: Record, cv: str) -> pd.DataFrame:
    """Give the coverage and width of central intervals, and a test of uniform PIT values."""
    from arviz_stats.base import array_stats

    rows, design = {}, record.designs[cv]
    masses = design.masses[design.tested]
    for model, outcome in record.under(cv).items():
        pit = randomised_pit(record, outcome)[design.tested]
        if not np.isnan(pit).any():
            inside = {f"coverage_{100 * c:.0f}": np.abs(pit - 0.5) <= c / 2 for c in LEVELS}
            rows[model] = {name: np.average(one, weights=masses) for name, one in inside.items()}
            even = pit if design.weights is None else _evenly_weighted(pit, masses)
            rows[model]["uniformity_p"] = float(array_stats.uniformity_test(even)[0])
            low, high = outcome.values.interval_low, outcome.values.interval_high
            widths = np.full(len(LEVELS), np.nan)
            if low is not None and high is not None:
                widths = np.average((high - low)[design.tested], axis=0, weights=masses)
            rows[model] |= {f"width_{100 * c:.0f}": w for c, w in zip(LEVELS, widths, strict=True)}
    if not rows:
        raise InputError(
            f"No model has a predictive distribution for one number a row under {cv!r}. "
            "For classes, use result.plot.calibration()."
        )
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
