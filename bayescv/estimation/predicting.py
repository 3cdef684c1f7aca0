"""Predict new rows from some models' fits to all rows."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import CLASSES
from bayescv.errors import ConvergenceWarning, about_model
from bayescv.estimation.study import Study
from bayescv.models.new_rows import mixed_rows, summarised
from bayescv.models.protocol import Model, leaves, new_rows_of, predicts_classes
from bayescv.running.cores import allowing_cores


def predictions(
    models: Mapping[str, Model], shares: Mapping[str, float], study: Study, X: Any, level: float
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Give the means, the ends of the intervals, and the classes if the means are their chances."""
    data, parts = study.data, []
    with allowing_cores(study.runner.n_jobs):
        for label, fit in study.full_fits({label: models[label] for label in shares}).items():
            for problem in fit.diagnostics.problems:
                message = f"Model {label!r} sampled poorly: {problem}. Take more draws."
                warnings.warn(message, ConvergenceWarning, stacklevel=5)
            with about_model(label, "cannot predict these rows"):
                parts.append(new_rows_of(models[label], fit, data, X))
        means, ends = summarised(mixed_rows(parts, list(shares.values())), level)
    are_classes = all(predicts_classes(models[label], data) for label in shares)
    if not (are_classes and data.kind.holds == CLASSES):
        return means, ends, None
    return means, ends, _class_names({label: models[label] for label in shares}, data)


def _class_names(models: Mapping[str, Model], data: Dataset) -> Any:
    """Give the labels that the user wrote, also where the comparison knows only their codes."""
    for _, leaf in leaves(models):
        if (own := leaf.own_response()) and own.code_names and np.array_equal(own.values, data.y):
            return np.array(own.code_names)[data.kind.classes]
    return data.kind.classes
