"""The one data set that the models of a comparison share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayescv.data.alignment import align
from bayescv.data.dataset import Dataset
from bayescv.data.inputs import numeric_head, take_rows
from bayescv.models.protocol import Model, leaves
from bayescv.stats.patterns import response_lag


def shared_data(models: Mapping[str, Model], X: Any, y: Any, groups: Any) -> Dataset:
    """Check that X, y, the groups and all models describe the same rows."""
    responses, classifiers = {}, {}
    for label, model in leaves(models):
        if (response := model.own_response()) is None:
            classifiers[label] = model.is_classifier
        else:
            responses[label] = response
    data = align(X, y, groups, responses, classifiers)
    if data.X is None:
        return data
    if len(data.positions) != len(data.labels) or data.by_trial:
        return replace(data, X=take_rows(data.X, data.positions))
    return replace(data, lag=response_lag(numeric_head(data.X), data.target[:, 0]))
