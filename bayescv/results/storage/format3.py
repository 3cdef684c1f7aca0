"""Format 3: arrays as named variables over models, schemes and observations; the rest as JSON."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.metrics import get_scorer_names

from bayescv.data.response_kind import ResponseKind
from bayescv.findings import Finding
from bayescv.metrics import BUILT_IN, read_metrics, standard_name
from bayescv.metrics.base import Metric, Scale, Tests
from bayescv.results.outcome import Design, Outcome, Predictions, Scores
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
    "score_by_horizon": ("obs", "ahead"),
    "design_weights_ahead": ("obs", "ahead"),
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
    pool, standard = _Pool(), {}

    def put(holder: Any, prefix: str, place: tuple[int, ...]) -> dict[str, Any]:
        entries = dict(vars(holder))
        for name, values in vars(holder).items():
            if isinstance(values, np.ndarray):
                pieces[prefix + name][place] = values
                entries[name] = {"variable": prefix + name, "at": place, "shape": values.shape}
            elif isinstance(values, Predictions):
                entries[name] = pool.put(values)
        if (metric := entries.get("metric")) is not None:
            if id(metric) not in standard:
                standard[id(metric)] = standard_name(metric)
            entries["metric"] = standard[id(metric)]
        return entries

    outcomes = []
    for (model, cv), outcome in record.outcomes.items():
        at = (names["cv"].index(cv), names["model"].index(model))
        scores = {
            metric: put(one, "score_", (*at, names["metric"].index(metric)))
            for metric, one in outcome.scores.items()
        }
        arrays = {"values": put(outcome.values, "", at), "scores": scores}
        outcomes.append([model, cv, put(outcome, "", at) | arrays])
    kept = [field.name for field in fields(record) if field.repr]
    content = {name: getattr(record, name) for name in kept} | {
        "designs": {c: put(record.designs[c], "design_", (n,)) for n, c in enumerate(names["cv"])},
        "outcomes": outcomes,
        "labels": encode_index(record.labels),
        "settings": _encode_settings(record.settings),
        "metrics": {name: vars(scale) for name, scale in record.metrics.items()},
        "findings": [vars(f) | {"rows": list(map(encode_label, f.rows))} for f in record.findings],
    }
    variables = _padded(pieces, [len(names[axis]) for axis in LEADING]) | pool.variables()
    variables["target"] = (("obs", "output"), content.pop("target"))
    variables["position"] = ("obs", content.pop("positions"))
    text = json.dumps(content, default=lambda number: number.item()).encode()
    variables["json"] = ("json_byte", np.frombuffer(text, dtype="uint8"))
    names |= {"obs": record.labels[record.positions]}
    names |= {"output": record.classes or range(record.n_outputs)}
    return xr.Dataset(variables, {axis: _readable(labels) for axis, labels in names.items()})


class _Pool:
    """Lays the arrays of predictions end to end. Those that models share are stored once."""

    def __init__(self) -> None:
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._sizes: Counter[str] = Counter()
        self._entries: dict[int, dict[str, Any]] = {}

    def put(self, predictions: Predictions) -> dict[str, Any]:
        return {
            part: {name: self._entry(values) for name, values in vars(holder).items()}
            for part, holder in vars(predictions).items()
        }

    def _entry(self, values: np.ndarray | None) -> dict[str, Any] | None:
        if values is not None and id(values) not in self._entries:
            name = f"tests_{values.dtype.name}"
            place = {"variable": name, "start": self._sizes[name], "shape": values.shape}
            self._entries[id(values)] = place
            self._parts[name].append(values.ravel())
            self._sizes[name] += values.size
        return self._entries.get(id(values))

    def variables(self) -> dict[str, Any]:
        return {name: (f"{name}_at", np.concatenate(some)) for name, some in self._parts.items()}


def _encode_settings(settings: dict[str, Any]) -> dict[str, Any]:
    stored = dict(settings)
    if (groups := settings.get("groups")) is not None:
        stored["groups"] = encode_index(groups)
    if (kind := settings.get("kind")) is not None:
        stored["kind"] = dict(vars(kind))
        if kind.classes is not None:
            stored["kind"]["classes"] = encode_index(pd.Index(kind.classes))
            stored["kind"]["targets"] = kind.targets.tolist()
    return stored


def _decode_settings(stored: dict[str, Any]) -> dict[str, Any]:
    settings = dict(stored)
    if (groups := stored.get("groups")) is not None:
        settings["groups"] = decode_index(groups)
    if (kind := stored.get("kind")) is not None:
        if kind["classes"] is not None:
            kind["classes"] = decode_index(kind["classes"]).to_numpy()
            kind["targets"] = np.array(kind["targets"])
        settings["kind"] = ResponseKind(**kind)
    return settings


def _padded(pieces: dict[str, dict[tuple, np.ndarray]], counts: list[int]) -> dict[str, Any]:
    sizes: dict[str, int] = defaultdict(int, zip(LEADING, counts, strict=True))
    for name, placed in pieces.items():
        shape = np.max([values.shape for values in placed.values()], axis=0)
        for axis, size in zip(AXES.get(name, ("obs",)), shape, strict=True):
            sizes[axis] = max(sizes[axis], size)
    variables: dict[str, Any] = {}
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

    @cache
    def pooled(name: str, start: int, *shape: int) -> np.ndarray:
        return variables[name][start : start + math.prod(shape)].reshape(shape)

    @cache
    def metric_named(name: str) -> Metric:
        return read_metrics(name)[name]

    def restored(entries: dict[str, Any]) -> dict[str, Any]:
        if (stored := entries.get("predictions")) is not None:
            values, tests = Pointwise(**stored["values"]), Tests(**stored["tests"])
            entries["predictions"] = Predictions(values, tests)
        if (name := entries.get("metric")) is not None:
            # Another release of scikit-learn may lack the scorer.
            is_known = name in BUILT_IN or name in get_scorer_names()
            entries["metric"] = metric_named(name) if is_known else None
        return entries

    def unpack(item: dict[str, Any]) -> Any:
        if item.keys() == {"variable", "start", "shape"} and isinstance(item["shape"], list):
            return pooled(item["variable"], item["start"], *item["shape"])
        if item.keys() != {"variable", "at", "shape"} or not isinstance(item["at"], list):
            return item
        return variables[item["variable"]][(*item["at"], *map(slice, item["shape"]))]

    def outcome(values: dict, scores: dict, choices: list, **others: Any) -> Outcome:
        by_metric = {metric: Scores(**restored(one)) for metric, one in scores.items()}
        return Outcome(Pointwise(**values), by_metric, choices=tuple(choices), **restored(others))

    content = json.loads(variables["json"].tobytes(), object_hook=unpack)
    content["models"], content["labels"] = tuple(content["models"]), decode_index(content["labels"])
    content["settings"] = _decode_settings(content["settings"])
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
