"""A record as one netCDF file: arrays as variables, and the rest as JSON. Nothing is pickled."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescv.errors import InputError
from bayescv.findings import Finding
from bayescv.results.outcome import Design, Outcome
from bayescv.results.record import Record

FORMAT = "bayescv result"
FORMAT_VERSION = 1


class _Arrays:
    """Packs arrays end to end, one variable for each type, however many models there are."""

    def __init__(self) -> None:
        self.chunks: dict[str, list[np.ndarray]] = {}
        self.lengths: dict[str, int] = {}

    def add(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name, start = value.dtype.name, self.lengths.get(value.dtype.name, 0)
        self.chunks.setdefault(name, []).append(value.ravel())
        self.lengths[name] = start + value.size
        return {"$array": [name, start, value.shape]}


def _plain(instance: Any) -> dict[str, Any]:
    return {f.name: getattr(instance, f.name) for f in fields(instance) if f.name[0] != "_"}


def _encode_labels(labels: pd.Index) -> dict[str, Any]:
    if isinstance(labels, pd.RangeIndex):
        return {"range": [labels.start, labels.stop, labels.step]}
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return {"dtype": str(labels.dtype), "values": labels.asi8}
    if labels.dtype.kind in "iuf":
        return {"dtype": str(labels.dtype), "values": labels.to_numpy()}
    return {"values": [v if isinstance(v, str | int | float) else str(v) for v in labels.tolist()]}


def _decode_labels(stored: dict[str, Any]) -> pd.Index:
    if "range" in stored:
        return pd.RangeIndex(*stored["range"])
    dtype = pd.api.types.pandas_dtype(stored["dtype"]) if "dtype" in stored else None
    if isinstance(dtype, pd.PeriodDtype):
        return pd.PeriodIndex.from_ordinals(stored["values"], freq=dtype.freq)
    return pd.Index(stored["values"], dtype=dtype)


def write(record: Record, path: Path) -> None:
    """Write a record."""
    distinct, arrays = record.labels.unique(), _Arrays()
    content = _plain(record) | {
        "labels": _encode_labels(record.labels),
        "designs": [[cv, _plain(design)] for cv, design in record.designs.items()],
        "outcomes": [[*pair, _plain(outcome)] for pair, outcome in record.outcomes.items()],
        "findings": [
            _plain(finding) | {"rows": distinct.get_indexer(list(finding.rows))}
            for finding in record.findings
        ],
    }
    text = json.dumps(content, default=arrays.add).encode()
    variables = {name: np.concatenate(chunks) for name, chunks in arrays.chunks.items()}
    variables["json"] = np.frombuffer(text, dtype="uint8")
    dataset = xr.Dataset(
        {name: (f"{name}_entry", values) for name, values in variables.items()},
        attrs={"format": FORMAT, "format_version": FORMAT_VERSION},
    )
    checked = {"zlib": True, "complevel": 1, "fletcher32": True, "_FillValue": None}
    encoding = {name: checked for name, values in variables.items() if values.size}
    dataset.to_netcdf(path, engine="h5netcdf", encoding=encoding)


def read(path: Path) -> Record:
    """Read a record, refusing a file that is damaged, foreign or from a later release."""
    with path.open("rb") as file:
        try:
            with xr.open_dataset(
                file, engine="h5netcdf", decode_cf=False, phony_dims="sort"
            ) as stored:
                _check_format(stored.attrs, path)
                variables = {str(name): values.values for name, values in stored.data_vars.items()}
            return _decode(variables)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{path} is truncated, damaged or not a bayescv result ({error}). "
                "Save the result again with result.save."
            ) from error


def _check_format(attrs: dict[Any, Any], path: Path) -> None:
    if str(attrs.get("format")) != FORMAT:
        raise InputError(
            f"{path} is not a bayescv result. Only files from result.save can be loaded."
        )
    if attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {attrs['format_version']}, from a newer bayescv; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade bayescv."
        )


def _decode(variables: dict[str, np.ndarray]) -> Record:
    def unpack(item: dict[str, Any]) -> Any:
        if not isinstance(item.get("$array"), list) or len(item) > 1:
            return item
        name, start, shape = item["$array"]
        return variables[name][start : start + int(np.prod(shape))].reshape(shape)

    content = json.loads(variables["json"].tobytes(), object_hook=unpack)
    labels = _decode_labels(content["labels"])
    distinct = labels.unique()
    return Record(
        **content
        | {
            "models": tuple(content["models"]),
            "metrics": tuple(content["metrics"]),
            "labels": labels,
            "designs": {
                cv: Design(**design | {"train_sizes": tuple(design["train_sizes"])})
                for cv, design in content["designs"]
            },
            "outcomes": {
                (model, cv): Outcome(**outcome | {"choices": tuple(outcome["choices"])})
                for model, cv, outcome in content["outcomes"]
            },
            "findings": tuple(
                Finding(**finding | {"rows": tuple(distinct[finding["rows"]].tolist())})
                for finding in content["findings"]
            ),
        }
    )
