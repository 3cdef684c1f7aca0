"""Findings about the input, which no fit is needed for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayescv.comparison.levels import unseen_levels
from bayescv.comparison.time_order import leaks_in_time
from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import NUMBERS
from bayescv.data.shared_rows import SharedRows
from bayescv.findings import Finding, counted, listing
from bayescv.models.protocol import Model, leaves
from bayescv.schemes.base import Plan


def absent_rows(
    data: Dataset, shared: SharedRows | None, weights: np.ndarray | None
) -> Iterator[Finding]:
    """Yield the rows of the table that are in no fit and no score."""
    is_weightless = np.zeros(len(data.labels), dtype=bool) if weights is None else weights == 0
    is_missing = ~is_weightless & (shared is None)
    is_missing[data.positions] = False
    if shared is not None:
        yield shared.finding
    for code, lack, marked in (
        ("missing_response", "no response", is_missing),
        ("zero_weight", "a weight of 0", is_weightless),
    ):
        if absent := data.labels[marked].tolist():
            rows = f"{counted(len(absent), 'row')} ({listing(absent)})"
            yield Finding(code, None, f"{rows} have {lack} and are not scored.", tuple(absent))


def input_findings(models: dict[str, Model], plans: list[Plan]) -> Iterator[Finding]:
    """Yield what was noticed about the models and the data before any fit."""
    kind = plans[0].data.kind
    if kind.classes is not None and kind.holds == NUMBERS:
        message = "MSE treats the labels as numbers, as you asked, and is not the Brier score."
        yield Finding("classes_as_numbers", None, message)
    for label, model in leaves(models):
        yield from (replace(finding, model=label) for finding in model.traits.findings)
    yield from leaks_in_time(models, plans)
    yield from unseen_levels(models, plans)
