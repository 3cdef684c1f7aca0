"""How well the held-out predictive distributions hold the responses."""

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.results.decisions.miscalibration import uniformity_of
from bayescv.results.labelled import randomised_pit
from bayescv.results.record import Record
from bayescv.stats.intervals import LEVELS


def calibration_table(record: Record, cv: str) -> pd.DataFrame:
    """Give the coverage and width of central intervals, and a test of uniform PIT values."""
    rows, design = {}, record.designs[cv]
    masses = design.masses[design.tested]
    for model, outcome in record.under(cv).items():
        pit = randomised_pit(record, outcome)[design.tested]
        if not np.isnan(pit).any():
            inside = {f"coverage_{100 * c:.0f}": np.abs(pit - 0.5) <= c / 2 for c in LEVELS}
            rows[model] = {name: np.average(one, weights=masses) for name, one in inside.items()}
            rows[model]["uniformity_p"] = uniformity_of(design.sample(), pit).p_value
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
