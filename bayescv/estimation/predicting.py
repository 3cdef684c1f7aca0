"""Predict new rows from some models' fits to all rows."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayescv.data.response_kind import CLASSES
from bayescv.errors import ConvergenceWarning, about_model
from bayescv.estimation.study import Study
from bayescv.models.new_rows import mixed_rows, summarised
from bayescv.models.protocol import Model, new_rows_of, predicts_classes
from bayescv.running.cores import using_cores


def predictions(
    models: Mapping[str, Model], shares: Mapping[str, float], study: Study, X: Any, level: float
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Give the means, the ends of the intervals, and the classes if the means are their chances."""
    data, parts = study.data, []
    with using_cores(study.runner.n_jobs):
        for label, fit in study.full_fits({label: models[label] for label in shares}).items():
            for problem in fit.diagnostics.problems:
                message = f"Model {label!r} sampled poorly: {problem}. Take more draws."
                warnings.warn(message, ConvergenceWarning, stacklevel=5)
            with about_model(label, "cannot predict these rows"):
                parts.append(new_rows_of(models[label], fit, data, X))
        means, ends = summarised(mixed_rows(parts, list(shares.values())), level)
    are_classes = all(predicts_classes(models[label], data) for label in shares)
    if are_classes and data.kind.holds == CLASSES:
        return means, ends, data.kind.classes
    return means, ends, None
