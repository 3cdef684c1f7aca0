"""The pointwise values as an xarray Dataset over the user's rows."""

import numpy as np
import xarray as xr

from bayescv.results.outcome import SOURCES, Outcome
from bayescv.results.record import Record
from bayescv.results.table import randomised_pit

SUMS = ("elpd", "elpd_mcse", "p_eff", "elpd_first")
FLAGS = ("flagged", "unrepaired")


def by_row(record: Record, outcome: Outcome, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Give an outcome's columns with one entry a row, joining a binomial row's two outcomes."""
    blank = np.full(record.target.shape, np.nan)
    columns = {name: outcome.column(name) for name in (*SUMS, "squared_error", "pareto_k")}
    exact = np.where(np.isnan(columns["elpd"]), np.nan, 0.0)
    columns["elpd_mcse"] = outcome.columns.get("elpd_mcse", exact)
    columns["elpd_first"] = outcome.columns.get("elpd_first", columns["elpd"])
    columns["prediction"] = outcome.columns.get("prediction", blank)
    columns["prediction_first"] = outcome.columns.get("prediction_first", columns["prediction"])
    columns["pit"] = randomised_pit(record, outcome)
    columns["observed"] = record.target
    columns |= {name: outcome.values(name) for name in record.metrics}
    columns |= {name: outcome.column(name, 0) for name in (*FLAGS, "source")}
    starts = np.flatnonzero(np.diff(record.positions, prepend=-1))
    if len(starts) == len(counts) and (counts <= 1).all():
        return columns

    joined = {}
    for name, values in columns.items():
        if name in (*FLAGS, "source", "pareto_k"):
            joined[name] = np.fmax.reduceat(values, starts)
        else:
            with np.errstate(invalid="ignore"):
                total = np.add.reduceat((counts * values.T).T, starts)
                joined[name] = (
                    total if name in SUMS else (total.T / np.add.reduceat(counts, starts)).T
                )
    return joined


def pointwise(record: Record) -> xr.Dataset:
    """Give NaN, or an empty source, wherever a pair or a row was not scored."""
    rows, schemes = np.unique(record.positions), list(record.designs)
    size = (len(record.models), len(schemes))
    arrays: dict[str, np.ndarray] = {}
    for (model, cv), outcome in record.outcomes.items():
        columns = by_row(record, outcome, record.designs[cv].counts)
        del columns["observed"]
        for name, values in columns.items():
            if name not in arrays:
                is_code = name in (*FLAGS, "source")
                arrays[name] = np.full(
                    (*size, *values.shape), 0 if is_code else np.nan, "int8" if is_code else float
                )
            arrays[name][record.models.index(model), schemes.index(cv)] = values
    arrays["source"] = np.array(SOURCES, dtype=object)[arrays["source"]]
    arrays |= {name: arrays[name] > 0 for name in FLAGS}

    dims = ("model", "cv", "obs", "output")
    coords = {"model": list(record.models), "cv": schemes, "obs": record.labels[rows]}
    dataset = xr.Dataset({name: (dims[: a.ndim], a) for name, a in arrays.items()}, coords)
    if record.target.shape[1] == 1:
        return dataset.squeeze("output")
    return dataset.assign_coords(output=record.classes or np.arange(record.target.shape[1]))
