"""Format 3: arrays as named variables over models, schemes and observations; the rest as JSON."""

import json
from collections import defaultdict
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescv.findings import Finding
from bayescv.metrics.base import Scale
from bayescv.results.outcome import Design, Outcome, Scores
from bayescv.results.record import Record
from bayescv.results.storage.labels import decode_index, decode_label, encode_index, encode_label
from bayescv.stats.pointwise import DECLARED, Pointwise

# The last axes of the arrays that are not simply over the observations.
AXES = {
    "prediction": ("obs", "output"),
    "prediction_first": ("obs", "output"),
    "prediction_by_repeat": ("obs", "repeat", "output"),
    "interval_low": ("obs", "level"),
    "interval_high": ("obs", "level"),
    "score_by_fold": ("fold",),
    "score_by_repeat": ("repeat",),
    "score_scatter": ("obs", "fold"),
    "design_repeats": ("fold",),
    "design_fold_sizes": ("fold",),
    "design_layout": ("layout_fold", "layout_obs"),
}
LEADING = ("cv", "model", "metric")


def encode(record: Record) -> xr.Dataset:
    """Put each array in the corner of its place in a variable, and its shape in the JSON."""
    names: dict[str, Any] = {
        "cv": list(record.designs),
        "model": record.models,
        "metric": list(record.metrics),
    }
    pieces: dict[str, dict[tuple, np.ndarray]] = defaultdict(dict)

    def put(holder: Any, prefix: str, place: tuple[int, ...]) -> dict[str, Any]:
        entries = dict(vars(holder))
        for name, values in vars(holder).items():
            if isinstance(values, np.ndarray):
                pieces[prefix + name][place] = values
                entries[name] = {"variable": prefix + name, "at": place, "shape": values.shape}
        return entries

    outcomes = []
    for (model, cv), outcome in record.outcomes.items():
        at = (names["cv"].index(cv), names["model"].index(model))
        scores = {
            metric: put(one, "score_", (*at, names["metric"].index(metric)))
            for metric, one in outcome.scores.items()
        }
        arrays = {"values": put(outcome.values, "", at), "scores": scores}
        outcomes.append([model, cv, vars(outcome) | arrays])
    kept = [field.name for field in fields(record) if field.repr]
    content = {name: getattr(record, name) for name in kept} | {
        "designs": {c: put(record.designs[c], "design_", (n,)) for n, c in enumerate(names["cv"])},
        "outcomes": outcomes,
        "labels": encode_index(record.labels),
        "metrics": {name: vars(scale) for name, scale in record.metrics.items()},
        "findings": [vars(f) | {"rows": list(map(encode_label, f.rows))} for f in record.findings],
    }
    variables = _padded(pieces, [len(names[axis]) for axis in LEADING])
    variables["target"] = (("obs", "output"), content.pop("target"))
    variables["position"] = ("obs", content.pop("positions"))
    text = json.dumps(content, default=lambda number: number.item()).encode()
    variables["json"] = ("json_byte", np.frombuffer(text, dtype="uint8"))
    names |= {"obs": record.labels[record.positions]}
    names |= {"output": record.classes or range(record.n_outputs)}
    return xr.Dataset(variables, {axis: _readable(labels) for axis, labels in names.items()})


def _padded(pieces: dict[str, dict[tuple, np.ndarray]], counts: list[int]) -> dict[str, Any]:
    sizes: dict[str, int] = defaultdict(int, zip(LEADING, counts, strict=True))
    for name, placed in pieces.items():
        shape = np.max([values.shape for values in placed.values()], axis=0)
        for axis, size in zip(AXES.get(name, ("obs",)), shape, strict=True):
            sizes[axis] = max(sizes[axis], size)
    variables = {}
    for name, placed in pieces.items():
        place, example = next(iter(placed.items()))
        dims = (*LEADING[: len(place)], *AXES.get(name, ("obs",)))
        blank = np.nan if example.dtype.kind == "f" else -1
        blank = DECLARED[name]["blank"] if name in DECLARED else blank
        whole = np.full([sizes[axis] for axis in dims], blank, dtype=example.dtype)
        for place, values in placed.items():
            whole[(*place, *map(slice, values.shape))] = values
        variables[name] = dims, whole
        if whole.dtype.kind in "OU":
            variables[name] = dims, _as_bytes(whole), {"_Encoding": "utf-8"}
    return variables


def _as_bytes(texts: np.ndarray) -> np.ndarray:
    """Encode each distinct text once, where xarray would encode every entry."""
    codes, distinct = pd.factorize(texts.ravel())
    return np.array([text.encode() for text in distinct])[codes].reshape(texts.shape)


def _readable(labels: Any) -> np.ndarray:
    """Give labels as netCDF can hold them. The JSON has them exactly."""
    labels = pd.Index(labels, tupleize_cols=False)
    kind = labels.dtype.kind if isinstance(labels.dtype, np.dtype) else "O"
    # xarray reads back only the dates that nanoseconds can hold.
    is_date = kind == "M" and pd.Timestamp.min < labels.min() <= labels.max() < pd.Timestamp.max
    if kind in "iuf" or is_date:
        return labels.to_numpy()
    texts = (str(label).replace("\0", "").encode(errors="replace").decode() for label in labels)
    return np.array(list(texts), dtype=object)


def decode(variables: dict[str, np.ndarray]) -> Record:
    """Undo `encode`."""

    def unpack(item: dict[str, Any]) -> Any:
        if item.keys() != {"variable", "at", "shape"} or not isinstance(item["at"], list):
            return item
        return variables[item["variable"]][(*item["at"], *map(slice, item["shape"]))]

    def outcome(values: dict, scores: dict, choices: list, **others: Any) -> Outcome:
        by_metric = {metric: Scores(**one) for metric, one in scores.items()}
        return Outcome(Pointwise(**values), by_metric, choices=tuple(choices), **others)

    content = json.loads(variables["json"].tobytes(), object_hook=unpack)
    content["models"], content["labels"] = tuple(content["models"]), decode_index(content["labels"])
    content["metrics"] = {name: Scale(**scale) for name, scale in content["metrics"].items()}
    content["outcomes"] = {(model, cv): outcome(**one) for model, cv, one in content["outcomes"]}
    content["designs"] = {
        cv: Design(**design | {"train_sizes": tuple(design["train_sizes"])})
        for cv, design in content["designs"].items()
    }
    content["findings"] = tuple(
        Finding(**finding | {"rows": tuple(map(decode_label, finding["rows"]))})
        for finding in content["findings"]
    )
    return Record(**content, target=variables["target"], positions=variables["position"])
