"""Read format 2. It is laid out as format 3 is, but left much of a metric's scale to its name."""

from dataclasses import replace

import numpy as np

from bayescv.metrics import BUILT_IN
from bayescv.metrics.base import Scale
from bayescv.results.outcome import Design
from bayescv.results.record import Record
from bayescv.results.storage import format3


def decode(variables: dict[str, np.ndarray]) -> Record:
    """Give the record, with each scale declaring what its name stood for."""
    record = format3.decode(variables)
    metrics = {name: _declared(name, one) for name, one in record.metrics.items()}
    designs = {cv: with_horizon(one) for cv, one in record.designs.items()}
    return replace(record, metrics=metrics, designs=designs)


def with_horizon(design: Design) -> Design:
    """Take the horizon from the overlap, since origins were one row apart."""
    return replace(design, horizon=design.overlap + 1)


def _declared(name: str, stored: Scale) -> Scale:
    built_in = BUILT_IN[name].scale if name in BUILT_IN else None
    stated = ("higher_is_better", "is_total", "is_pooled", "comparable_by", "perfect", "is_signed")
    if built_in is not None and all(getattr(built_in, f) == getattr(stored, f) for f in stated):
        return built_in
    # Scorers were the only other pooled metrics.
    return replace(
        stored,
        is_blind=stored.is_pooled,
        counts_rows=name in ("accuracy", "balanced_accuracy"),
        chance=0.5 if name.startswith("roc_auc") else None,
        is_smooth=name not in ("neg_max_error", "neg_median_absolute_error"),
    )
