"""The repaired ELPDs as ArviZ's objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescv.results.outcome import Design
from bayescv.results.record import Record
from bayescv.results.tables.weights import with_densities
from bayescv.stats.pointwise import REFIT


def elpd_data(record: Record, cv: str, models: Sequence[str] | None) -> dict[str, Any]:
    """Give one point for each independent unit, since ArviZ takes its points to be independent."""
    from arviz_stats.utils import ELPDDataLFO, ELPDDataLOO, ELPDDataLOOKFold

    ranking, design = with_densities(record, cv, models), record.designs[cv]
    converted: dict[str, Any] = {}
    for model in ranking.scored:
        outcome = ranking.outcomes[model]
        elpd = _points(record, design, outcome.values.filled("elpd"), additive=True)
        fields: dict[str, Any] = {
            "elpd": ranking.scores[model],
            "se": ranking.se(model),
            "p": ranking.sample.total(outcome.values.filled("p_eff")[design.tested]),
            "n_samples": outcome.n_draws or 0,
            "n_data_points": elpd.size,
            "scale": "log",
            "warning": bool(len(outcome.marked("unrepaired"))),
            "good_k": 0.7 if outcome.k_threshold is None else outcome.k_threshold,
            "elpd_i": elpd,
        }
        first_k = outcome.values.pareto_k
        if first_k is not None:
            # ArviZ knows a repaired row by a k of 0.
            repaired = outcome.values.filled("flagged") & ~outcome.values.filled("unrepaired")
            fields["pareto_k"] = _points(record, design, np.where(repaired, 0.0, first_k))
        if design.grows:
            refits = np.flatnonzero(outcome.values.source == REFIT)
            converted[model] = ELPDDataLFO(
                **fields,
                forecast_horizon=design.horizon,
                min_observations=design.train_sizes[0],
                refits=refits,
                n_refits=len(refits),
            )
        elif design.leaves_one_out or design.in_sample:
            kept: Any = None if first_k is None else _points(record, design, first_k)
            converted[model] = ELPDDataLOO(**fields, influence_pareto_k=kept)
        else:
            converted[model] = ELPDDataLOOKFold(**fields, n_folds=design.n_folds)
    return converted


def _points(
    record: Record, design: Design, values: np.ndarray, additive: bool = False
) -> xr.DataArray:
    """Give each group's or block's total at their average size, or else its highest value."""
    sample, values = design.sample(), values[design.tested]
    if additive and sample.weights is not None:
        mean = sample.total(values) / sample.size
        values = mean + sample.weighted(values - mean)
    dimension, units = "group", sample.clusters
    if design.overlap:
        dimension, units = "block", sample.blocks
    if units is None and (sample.trials > 1).any():
        return xr.DataArray(np.repeat(values, sample.trials.astype(int)), dims="trial")
    if units is None:
        return xr.DataArray(values, {"obs": record.labels[record.positions[design.tested]]}, "obs")
    if not additive:
        return xr.DataArray(pd.Series(values).groupby(units).max().to_numpy(), dims=dimension)
    units = np.unique(units, return_inverse=True)[1]
    sums, sizes = np.bincount(units, sample.trials * values), np.bincount(units, sample.trials)
    mean = np.nan_to_num(sums.sum() / sizes.sum(), neginf=0.0)
    return xr.DataArray(sums - (sizes - sizes.mean()) * mean, dims=dimension)
