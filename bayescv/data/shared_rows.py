"""The labelled rows that all models have, where some have lost others, as to lags."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.inputs import count_rows, read_labels
from bayescv.data.response import Response, is_rescaled, same_rows
from bayescv.findings import Finding, counted, label_text, listing


@dataclass(frozen=True)
class SharedRows:
    """Some rows of a table: that of X, y and the groups, or else of the longest model.

    Attributes
    ----------
    labels : pandas.Index
        Of the whole table.
    positions : ndarray
    by_length : dict
        The labels that a model without any takes, by its number of rows.
    has_groups : bool
    """

    labels: pd.Index
    positions: np.ndarray
    by_length: dict[int, pd.Index]
    has_groups: bool

    def places_in(self, response: Response) -> np.ndarray:
        """Give the observations of a model that are in these rows."""
        return _observed_labels(response, self.by_length).get_indexer(self.labels[self.positions])

    @property
    def finding(self) -> Finding:
        """Which rows these are."""
        kept, lost = self.labels[self.positions], self.labels.delete(self.positions)
        message = (
            f"Not all models have the same rows, so they are compared on the "
            f"{counted(len(kept), 'row')} that all have, "
            f"from {label_text(kept[0])} to {label_text(kept[-1])}."
        )
        if len(lost):
            message += f" Left out: {listing(lost.tolist())}."
        return Finding("shared_rows", None, message, tuple(kept.tolist()))


def find_shared_rows(
    responses: Iterable[Response], X: Any, y: Any, groups: Any
) -> SharedRows | None:
    """Match rows by label where lengths differ. None unless the responses bear the match out."""
    responses, given = list(responses), [one for one in (y, X, groups) if one is not None]
    n_given = count_rows(given[0]) if given else None
    if len({n_given, *(r.n_rows for r in responses)} - {None}) < 2:
        return None
    labelled = [read_labels(getattr(one, "index", None)) for one in given]
    labelled += [response.labels for response in responses]
    by_length = {len(labels): labels for labels in reversed(labelled) if labels is not None}
    n_rows = n_given or max(response.n_rows for response in responses)
    table = by_length.get(n_rows, pd.RangeIndex(n_rows))
    if any(isinstance(getattr(one, "index", None), pd.RangeIndex) for one in given[:1]):
        table = given[0].index
    own = [_observed_labels(response, by_length) for response in responses]
    if not (by_length and table.is_unique and all(labels.is_unique for labels in own)):
        return None

    positions = np.flatnonzero(np.all([table.isin(labels) for labels in own], axis=0))
    shared = SharedRows(table, positions, by_length, groups is not None)
    places = [shared.places_in(response) for response in responses]
    if len(positions) < 2 or any((np.diff(at) < 0).any() for at in places):
        return None
    values = [response.values[at] for response, at in zip(responses, places, strict=True)]
    # A rescaled response is refused later, with the transform that it needs.
    agree = all(
        one.shape == values[0].shape
        and (same_rows(one, values[0]).all() or is_rescaled(one, values[0]))
        for one in values
    )
    return shared if agree and all(response.known for response in responses) else None


def _observed_labels(response: Response, by_length: dict[int, pd.Index]) -> pd.Index:
    unlabelled = by_length.get(response.n_rows, pd.RangeIndex(response.n_rows))
    return (unlabelled if response.labels is None else response.labels)[response.positions]
