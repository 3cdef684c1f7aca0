"""Read and check the options of `compare` that need no fit."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from bayescv.data.alignment import Inputs
from bayescv.data.appending import append_test_set, is_table
from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import CLASSES, NUMBERS
from bayescv.data.weights import read_weights
from bayescv.errors import InputError
from bayescv.metrics import BUILT_IN, read_metrics
from bayescv.metrics.base import Metric
from bayescv.metrics.classes import scores_classes
from bayescv.models.bayesian.sampling import sampler_settings
from bayescv.models.describing import carries_data, is_media_mix
from bayescv.models.protocol import Model, leaves
from bayescv.schemes.splits import read_positions
from bayescv.tuning.select import choosing_by


def check_options(
    unit: str | None,
    response: str | None,
    seed: int,
    sampler: Mapping[str, Any] | None,
    max_fits: int | None,
) -> None:
    """Refuse options that have no meaning."""
    if max_fits is not None and not (isinstance(max_fits, Integral) and max_fits >= 0):
        raise InputError(f"max_fits must be a whole number, 0 or more, not {max_fits!r}.")
    if unit not in (None, "row", "trial"):
        raise InputError(f"unit must be 'row' or 'trial', not {unit!r}. For groups, pass groups=.")
    if response not in (None, NUMBERS, CLASSES):
        raise InputError(f"response must be 'numbers' or 'classes', not {response!r}.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise InputError(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    sampler_settings(sampler)


def core_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does, but for None, which is all cores."""
    if n_jobs is None:
        return cpu_count()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, cpu_count() + 1 + int(n_jobs))


def ranking_by(models: dict[str, Any], metrics: Any, rank_by: str | None) -> dict[str, Any]:
    """Have each `Select` choose by the metric that decides the comparison."""
    if rank_by is None:
        return models
    if not isinstance(rank_by, str):
        raise InputError(
            "rank_by must be a metric's name. Pass a function in metrics={name: loss}."
        )
    metric = read_metrics(metrics).get(rank_by)
    deciding = rank_by if metric in (None, BUILT_IN.get(rank_by)) else {rank_by: metric}
    return choosing_by(models, deciding)


def with_test_set(inputs: Inputs, test: Any, models: Mapping[str, Any]) -> tuple[Inputs, Any]:
    """Put a test set that comes as tables after the other rows, and give its positions."""
    if is_table(test):
        _check_none_carries_data(models)
        inputs, test = append_test_set(inputs, test)
    if test is not None and (weights := read_weights(inputs.sample_weight)) is not None:
        positions = read_positions(np.asarray(test), pd.RangeIndex(len(weights)), "test")
        inputs = replace(inputs, test=positions)
    return inputs, test


def _check_none_carries_data(models: Mapping[str, Any]) -> None:
    if own := [label for label, model in models.items() if carries_data(model)]:
        form = "unbuilt" if is_media_mix(models[own[0]]) else "as Rebuild(function)"
        raise InputError(
            f"Model {own[0]!r} carries its own data, which lack the test rows. Pass it {form}; "
            "or build it on all rows, and pass the test rows' positions."
        )


def checked_metrics(
    given: Any, rank_by: str | None, models: dict[str, Model], data: Dataset
) -> dict[str, Metric]:
    """Give the metrics that the user asks for, and those that every comparison has."""
    metrics = read_metrics(["elpd", "mse"]) | read_metrics(given)
    if rank_by is not None and rank_by not in metrics:
        metrics |= read_metrics(rank_by)
    has_labels = any(m.is_classifier and not m.has_density for _, m in leaves(models))
    if has_labels and scores_classes(data):
        # Nothing else can rank a classifier that gives only labels against the others.
        metrics |= read_metrics("error_rate")
    for metric in metrics.values():
        metric.check(data)
    return metrics
