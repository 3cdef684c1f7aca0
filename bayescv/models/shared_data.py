"""The one data set that the models of a comparison share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayescv.data.alignment import Inputs, align
from bayescv.data.dataset import Dataset
from bayescv.data.inputs import take_rows
from bayescv.data.lags import lag_among
from bayescv.data.shared_rows import SharedRows, find_shared_rows
from bayescv.models.adapt import adapt_all
from bayescv.models.options import Context
from bayescv.models.protocol import Model, leaves


def adapt_to_shared_rows(
    given: Mapping[str, Any], context: Context, inputs: Inputs
) -> tuple[dict[str, Model], SharedRows | None]:
    """Adapt the models. If their rows differ, keep each to those that all of them have."""
    models = adapt_all(given, context)
    responses = [own for _, leaf in leaves(models) if (own := leaf.own_response())]
    if (shared := find_shared_rows(responses, inputs.X, inputs.y, inputs.groups)) is None:
        return models, None
    return adapt_all(given, replace(context, shared_rows=shared)), shared


def shared_data(
    models: Mapping[str, Model], inputs: Inputs, shared: SharedRows | None = None
) -> Dataset:
    """Check that X, y, the groups and all models describe the same rows."""
    responses, classifiers = {}, {}
    for label, model in leaves(models):
        if (response := model.own_response()) is None:
            classifiers[label] = model.is_classifier
        else:
            responses[label] = response
    data = align(inputs, responses, classifiers, None if shared is None else shared.positions)
    if data.X is None:
        return data
    if len(data.positions) != len(data.labels) or data.by_trial:
        data = replace(data, X=take_rows(data.X, data.positions))
    return replace(data, lag=lag_among(data.X, data))
