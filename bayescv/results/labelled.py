"""The pointwise values as an xarray Dataset over the user's rows."""

from typing import Any

import numpy as np
import xarray as xr

from bayescv.results.outcome import Outcome
from bayescv.results.record import Record
from bayescv.stats.intervals import LEVELS, USUAL_LEVEL
from bayescv.stats.pointwise import MEAN, SHOWN, Merger, Pointwise, blanks

ENDS = ("interval_low", "interval_high")


def row_merger(record: Record, cv: str) -> Merger:
    """Give what joins a binomial row's two outcomes, and leaves any other row as it is."""
    rows, places = np.unique(record.positions, return_inverse=True)
    return Merger(places, record.designs[cv].trials, len(rows))


def by_row(record: Record, model: str, cv: str) -> Pointwise:
    """Give an outcome's values with one entry a row, and first estimates for all rows."""
    values = record.outcome(model, cv).values
    unrepaired = {"elpd_first": values.elpd, "prediction_first": values.prediction}
    if values.elpd is not None:
        unrepaired["elpd_mcse"] = np.where(np.isnan(values.elpd), np.nan, 0.0)
    return Pointwise(**unrepaired | dict(values.items())).merged("row", row_merger(record, cv))


def randomised_pit(record: Record, outcome: Outcome) -> np.ndarray:
    """Give PIT values, spread evenly over the jump where the response has an atom."""
    low, high = outcome.values.filled("pit_low"), outcome.values.filled("pit_high")
    uniform = np.random.default_rng(record.settings["seed"]).random(len(low))
    return np.clip(low + uniform * (high - low), 0, 1)


def labelled(record: Record) -> xr.Dataset:
    """Give blanks wherever a model, a scheme or a row was not scored."""
    rows, schemes, n_outputs = _shown_rows(record), list(record.designs), record.n_outputs
    places = np.searchsorted(rows, np.unique(record.positions))
    shape = (len(record.models), len(schemes), len(rows))
    metrics = {name: name for name in record.further_metrics} | {"squared_error": "mse"}
    arrays = {name: np.full(shape, np.nan) for name in (*metrics, "pit", *ENDS)}
    for name in SHOWN:
        arrays[name] = blanks(name, (*shape, n_outputs) if "prediction" in name else shape)
    for (model, cv), outcome in record.outcomes.items():
        at, merge = (record.models.index(model), schemes.index(cv), places), row_merger(record, cv)
        for name, metric in metrics.items():
            arrays[name][at] = merge(outcome.of(metric).pointwise, MEAN)
        for name, values in by_row(record, model, cv).items():
            if name in SHOWN:
                arrays[name][at] = values
            elif name in ENDS:
                arrays[name][at] = values[:, LEVELS.index(USUAL_LEVEL)]
        arrays["pit"][at] = merge(randomised_pit(record, outcome), MEAN)
    dims = ("model", "cv", "obs", "output")
    coords = {"model": list(record.models), "cv": schemes, "obs": record.labels[rows]}
    dataset = xr.Dataset({name: (dims[: a.ndim], a) for name, a in arrays.items()}, coords)
    if each_repeat := _each_repeat(record, len(rows), places):
        dataset = dataset.assign(each_repeat)
    if n_outputs == 1:
        return dataset.squeeze("output")
    return dataset.assign_coords(output=record.classes or np.arange(n_outputs))


def _shown_rows(record: Record) -> np.ndarray:
    """Give the rows that have a response. Those of weight 0 keep their places, with blanks."""
    if any(finding.code == "zero_weight" for finding in record.findings):
        return np.arange(len(record.labels))
    return np.unique(record.positions)


def _each_repeat(record: Record, n_rows: int, places: np.ndarray) -> dict[str, Any]:
    """Give every prediction of the rows that were tested several times, if any was."""
    found = {pair: by_row(record, *pair).prediction_by_repeat for pair in record.outcomes}
    repeated = {pair: values for pair, values in found.items() if values is not None}
    if not repeated:
        return {}
    n_repeats, schemes = max(values.shape[1] for values in repeated.values()), list(record.designs)
    shape = (len(record.models), len(schemes), n_repeats, n_rows, record.n_outputs)
    whole = np.full(shape, np.nan)
    for (model, cv), values in repeated.items():
        own = whole[record.models.index(model), schemes.index(cv)]
        own[: values.shape[1], places] = values.swapaxes(0, 1)
    return {"prediction_by_repeat": (("model", "cv", "repeat", "obs", "output"), whole)}
