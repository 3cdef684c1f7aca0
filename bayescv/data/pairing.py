"""Refuse to pair rows by position where their labels say that they are other rows."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from bayescv.errors import InputError

# The labels made for the cells of a matrix, or for stacked variables, say little about the rows.
MADE_UP = r", |\["


@dataclass(frozen=True)
class Rows:
    """The rows of one model or input: their labels, if any, and their responses, if known."""

    name: str
    n_rows: int
    labels: pd.Index | None
    values: np.ndarray | None

    @property
    def is_labelled(self) -> bool:
        """Whether the labels do more than count the rows, from 0 or, as in Stan, from 1."""
        return self.labels is not None and not self.labels.equals(pd.RangeIndex(1, self.n_rows + 1))


def check_pairing(models: list[Rows], given: Rows | None) -> None:
    """Check models against each other, and against the rows of X and y.

    Responses that are known have been found equal by now, position by position.
    """
    if given is not None:
        for model in models:
            if model.is_labelled:
                _check_pair(model, given, counting_is_naming=False)
    for pair in combinations(models, 2):
        first, second = sorted(pair, key=lambda rows: not rows.is_labelled)
        # Labels taken from y put a model in the order of y, which is that of unlabelled models.
        follows_y = (
            given is not None and first.labels is not None and first.labels.equals(given.labels)
        )
        if first.is_labelled and not follows_y:
            _check_pair(first, second, counting_is_naming=True)


def _check_pair(first: Rows, second: Rows, counting_is_naming: bool) -> None:
    own, other = first.labels, second.labels
    assert own is not None
    if other is None or not second.is_labelled:
        if own.dtype.kind not in "iuf":
            return
        start = int(own.min() == 1)
        other = pd.RangeIndex(start, start + second.n_rows)
        if not (counting_is_naming or (own.is_unique and own.isin(other).all())):
            return
    if len(own) != len(other) or own.equals(other) or not _are_comparable(own, other):
        return
    if first.values is not None and second.values is not None:
        if not _could_pair_by_label(own, other, first.values):
            return
        remedy = "Their responses agree either way, so put both in one order, with the same labels."
    else:
        remedy = (
            "Put both in one order, with the same labels. If they are in one order already, an "
            "observed_data group in the stored draws can show it."
        )
    row = int(np.argmax(own != other))
    fault = (
        "the same row labels in a different order"
        if own.isin(other).all()
        else "different row labels"
    )
    raise InputError(
        f"{first.name} and {second.name} hold {fault} (position {row} is {own[row]} in one and "
        f"{other[row]} in the other), but rows are paired by position. {remedy}"
    )


def _are_comparable(own: pd.Index, other: pd.Index) -> bool:
    """Tell whether two sets of labels name rows in the same way."""
    if own.inferred_type == other.inferred_type == "string":
        return not (own.str.contains(MADE_UP).all() or other.str.contains(MADE_UP).all())
    kinds = {own.dtype.kind, other.dtype.kind}
    return kinds <= set("iuf") or (kinds == {"M"} and own.tz == other.tz)


def _could_pair_by_label(own: pd.Index, other: pd.Index, values: np.ndarray) -> bool:
    """Tell whether ties leave the responses equal when rows are paired by label as well."""
    if not other.is_unique or len(values) != len(own):
        return False
    places = other.get_indexer(own)
    shared = places >= 0
    return shared.mean() > 0.5 and np.array_equal(values[shared], values[places[shared]])
