"""Predict new rows from some models' fits to all rows."""

import warnings
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from bayescv.data.columns import column_of
from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import CLASSES
from bayescv.errors import ConvergenceWarning, InputError, about_model
from bayescv.estimation.study import Study
from bayescv.models.new_rows import mixed_rows, summarised
from bayescv.models.protocol import Model, first_column, leaves, new_rows_of, predicts_classes
from bayescv.running.cores import allowing_cores


def predictions(
    models: Mapping[str, Model], shares: Mapping[str, float], study: Study, X: Any, level: float
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Give the means, the ends of the intervals, and the classes if the means are their chances."""
    data, parts = study.data, []
    used = leaves({label: models[label] for label in shares})
    reads_features = any(leaf.own_response() is None for _, leaf in used)
    with allowing_cores(study.runner.n_jobs):
        for label, fit in study.full_fits({label: models[label] for label in shares}).items():
            for problem in fit.diagnostics.problems:
                message = f"Model {label!r} sampled poorly: {problem}. Take more draws."
                warnings.warn(message, ConvergenceWarning, stacklevel=5)
            with about_model(label, "cannot predict these rows"):
                _check_one_meaning(models[label], data, X, reads_features)
                parts.append(new_rows_of(models[label], fit, data, X))
        means, ends = summarised(mixed_rows(parts, list(shares.values())), level)
    are_classes = all(predicts_classes(models[label], data) for label in shares)
    if not (are_classes and data.kind.holds == CLASSES):
        return means, ends, None
    return means, ends, _class_names({label: models[label] for label in shares}, data)


def _check_one_meaning(model: Model, data: Dataset, X: Any, reads_features: bool) -> None:
    """Refuse new rows in the terms of X, if a model holds other numbers under a column's name."""
    if isinstance(X, Mapping) and not reads_features:
        return
    carriers = [leaf for _, leaf in leaves({"": model}) if leaf.own_response()]
    for name, leaf in product(getattr(data.X, "columns", ()), carriers):
        own, given = first_column([leaf], name, data), column_of(data.X, name)
        if own is None or given is None or name not in list(getattr(X, "columns", X)):
            continue
        own, given = (one.astype(object).infer_objects() for one in (own, given))
        are_numbers = own.dtype.kind in "biuf" and given.dtype.kind in "biuf"
        if are_numbers and not np.allclose(own, given, atol=0, equal_nan=True):
            raise InputError(
                f"its own {name!r} differs from the column of X with that name, as codes or scaled "
                "values do. Predict with it alone, from a dict of values in its own terms; or pass "
                "it as Rebuild(function)."
            )


def _class_names(models: Mapping[str, Model], data: Dataset) -> Any:
    """Give the labels that the user wrote, also where the comparison knows only their codes."""
    for _, leaf in leaves(models):
        if (own := leaf.own_response()) and own.code_names and np.array_equal(own.values, data.y):
            return np.array(own.code_names)[data.kind.classes]
    return data.kind.classes
