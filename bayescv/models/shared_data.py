"""The one data set that the models of a comparison share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayescv.data.alignment import align
from bayescv.data.dataset import Dataset
from bayescv.data.inputs import check_same_order, numeric_head, read_weights, take_rows
from bayescv.data.shared_rows import SharedRows, find_shared_rows
from bayescv.errors import InputError
from bayescv.models.adapt import adapt_all
from bayescv.models.options import Context
from bayescv.models.protocol import Model, leaves
from bayescv.stats.patterns import response_lag


def adapt_to_shared_rows(
    given: Mapping[str, Any], context: Context, X: Any, y: Any, groups: Any
) -> tuple[dict[str, Model], SharedRows | None]:
    """Adapt the models. If their rows differ, keep each to those that all of them have."""
    models = adapt_all(given, context)
    responses = [own for _, leaf in leaves(models) if (own := leaf.own_response())]
    if (shared := find_shared_rows(responses, X, y, groups)) is None:
        return models, None
    return adapt_all(given, replace(context, shared_rows=shared)), shared


def shared_data(
    models: Mapping[str, Model],
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any = None,
    shared: SharedRows | None = None,
) -> Dataset:
    """Check that X, y, the groups and all models describe the same rows."""
    responses, classifiers = {}, {}
    for label, model in leaves(models):
        if (response := model.own_response()) is None:
            classifiers[label] = model.is_classifier
        else:
            responses[label] = response
    data = align(X, y, groups, responses, classifiers, None if shared is None else shared.positions)
    if sample_weight is not None:
        weights = read_weights(sample_weight)
        if len(weights) != len(data.labels):
            raise InputError(
                f"sample_weight has {len(weights)} values for {len(data.labels)} rows."
            )
        if isinstance(sample_weight, pd.Series):
            check_same_order({"y": data.labels, "sample_weight": sample_weight.index})
        data = replace(data, weights=weights[data.positions])
    if data.X is None:
        return data
    if len(data.positions) != len(data.labels) or data.by_trial:
        data = replace(data, X=take_rows(data.X, data.positions))
    if data.by_trial:
        return data
    return replace(data, lag=response_lag(numeric_head(data.X), data.target[:, 0]))
