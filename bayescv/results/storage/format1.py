"""Read format 1: JSON, in which ``{"$array": [variable, start, shape]}`` stands for an array."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.findings import Finding
from bayescv.metrics import BUILT_IN
from bayescv.metrics.base import Scale
from bayescv.results.outcome import Design, Outcome, Scores
from bayescv.results.record import Record
from bayescv.results.storage import format2
from bayescv.results.storage.labels import decode_index
from bayescv.stats.pointwise import DECLARED, Pointwise, blanks
from bayescv.stats.psis import k_threshold

SOURCES = np.array(["", "psis", "fold", "closed_form", "waic", "refit"], dtype=object)
TRAITS = {"loo": "leaves_one_out", "lfo": "grows", "waic": "in_sample", "test": "is_final"}


def decode(variables: dict[str, np.ndarray]) -> Record:
    """Give the record that this release would have made of the same values."""

    def unpack(item: dict[str, Any]) -> Any:
        if not isinstance(item.get("$array"), list) or len(item) > 1:
            return item
        name, start, shape = item["$array"]
        return variables[name][start : start + int(np.prod(shape))].reshape(shape)

    content = json.loads(variables["json"].tobytes(), object_hook=unpack)
    labels, draws = decode_index(content["labels"]), content["settings"].pop("draws")
    designs = {cv: _design(**design) for cv, design in content["designs"]}
    metrics, outcomes = ["elpd", "mse", *content["metrics"]], {}
    for model, cv, stored in content["outcomes"]:
        designs[cv] = replace(designs[cv], fold_sizes=stored["folds"].get("size"))
        n_draws = draws.get(model)
        outcomes[model, cv] = _outcome(designs[cv], metrics, n_draws, **stored)
    content |= {"models": tuple(content["models"]), "labels": labels}
    content |= {"designs": designs, "outcomes": outcomes}
    content["metrics"] = {m: BUILT_IN[m].scale if m in BUILT_IN else Scale() for m in metrics}
    content["findings"] = tuple(
        Finding(**finding | {"rows": tuple(labels.unique()[finding["rows"]].tolist())})
        for finding in content["findings"]
    )
    return Record(**content)


def _design(kind: str, counts: np.ndarray, train_sizes: list, **others: Any) -> Design:
    if kind in TRAITS:
        others |= {TRAITS[kind]: True, "repeats": None}
    if (layout := others["layout"]) is not None:
        after_a_test_row = np.maximum.accumulate(layout == 2, axis=1)
        others["looks_ahead"] = bool((after_a_test_row & (layout == 1)).any())
    design = Design(trials=counts, train_sizes=(train_sizes[0], train_sizes[1]), **others)
    return format2.with_horizon(design)


def _outcome(
    design: Design,
    metrics: list[str],
    n_draws: int | None,
    columns: dict[str, np.ndarray],
    folds: dict[str, np.ndarray],
    elpd_mcse: float,
    choices: list[str],
) -> Outcome:
    columns["source"] = SOURCES[columns["source"]]
    fields = {n: v.astype(blanks(n, ()).dtype) for n, v in columns.items() if n in DECLARED}
    scores = {}
    for metric in metrics:
        name = {"elpd": "elpd", "mse": "squared_error"}.get(metric, f"metric:{metric}")
        if name in columns:
            scores[metric] = Scores(columns[name], scatter=columns.get(f"scatter:{name}"))
        if name in folds and design.repeats is not None:
            sums, sizes = (np.bincount(design.repeats, folds[key]) for key in (name, "size"))
            by_fold = folds[name] / folds["size"]
            scores[metric] = replace(scores[metric], by_fold=by_fold, by_repeat=sums / sizes)
    # The threshold in force was not recorded, so this is the default one.
    threshold = k_threshold(n_draws or 4000) if "pareto_k" in columns else None
    return Outcome(Pointwise(**fields), scores, elpd_mcse, tuple(choices), n_draws, threshold)
