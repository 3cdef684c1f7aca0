"""Check that X, y, the groups and every model's own data describe the same rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import check_same_order, read_column, read_features, read_labels
from bayescv.data.pairing import Rows, check_pairing
from bayescv.data.response import Response, is_rescaled, same_rows
from bayescv.data.response_kind import CLASSES, NUMBERS, is_zero_or_one, settle_kind
from bayescv.data.times import clocks_of_columns, clocks_of_groups, clocks_of_index
from bayescv.data.weights import check_weight_count, outside_test, read_weights, scaled_weights
from bayescv.errors import InputError

REMEDY = (
    "All models must score the same response in the same row order. If a model describes log y, "
    "pass it as Bayes(model, transform='log')."
)
LABEL_ROWS = (
    "If some lose their first rows to lags, label the rows, by a data frame's index or by coords "
    "and dims. They are then compared on the rows that all have, if their responses agree there."
)


@dataclass(frozen=True)
class Inputs:
    """The data as the user passed them, the user's word for what y holds, and the test rows."""

    X: Any = None
    y: Any = None
    groups: Any = None
    sample_weight: Any = None
    response: str | None = None
    test: np.ndarray | None = None


def align(
    given: Inputs,
    responses: dict[str, Response],
    classifiers: dict[str, bool],
    shared: np.ndarray | None = None,
) -> Dataset:
    """Build the shared data set. Its X still has every row of the table.

    Parameters
    ----------
    given : Inputs
    responses : dict
        What each Bayesian model observed.
    classifiers : dict
        For each estimator, whether it is a classifier.
    shared : ndarray, optional
        The rows of y that all models have, if some lack others.
    """
    if classifiers and (given.X is None or given.y is None):
        raise InputError(
            f"Model {next(iter(classifiers))!r} is an estimator, so it needs data: "
            "call compare(models, X, y)."
        )
    X, weights = read_features(given.X), read_weights(given.sample_weight)
    tables = {"y": given.y, "X": X, "groups": given.groups}
    indexes = {name: getattr(table, "index", None) for name, table in tables.items()}
    indexes = {name: index for name, index in indexes.items() if isinstance(index, pd.Index)}
    check_same_order(indexes)
    labelled = {name: read_labels(index) for name, index in indexes.items()}

    predicts_classes = classifiers | {
        label: one.n_classes > 0 for label, one in responses.items() if one.open_classes is None
    }
    holds = given.response or (CLASSES if any(predicts_classes.values()) else NUMBERS)
    responses = {label: response.settled(holds) for label, response in responses.items()}
    source, values, layout = _reference(given.y, responses, bool(classifiers), shared, weights)
    model_classes = [
        match_response(label, response, source, values, layout)
        for label, response in responses.items()
    ]
    if shared is None:
        _check_labels(labelled, responses, values, layout.n_rows, bool(classifiers))
    if X is not None and X.shape[0] != layout.n_rows:
        raise InputError(
            f"X has {X.shape[0]} rows but {source} has {layout.n_rows}. Pass the same rows in both."
        )
    if len(values) < 2:
        raise InputError(f"Cross-validation needs at least 2 rows; {source} has {len(values)}.")
    named = [*labelled.values(), *(response.labels for response in responses.values())]
    candidates = (index for index in named if index is not None)
    labels = next((i for i in candidates if len(i) == layout.n_rows), pd.RangeIndex(layout.n_rows))
    if isinstance(given.sample_weight, pd.Series):
        check_same_order({"y": labels, "sample_weight": given.sample_weight.index})

    # A library's own coding of labels says nothing of which one the user means.
    coded = [c for c, r in zip(model_classes, responses.values(), strict=True) if r.class_labels]
    declaring = [] if given.y is not None else [c for c in model_classes if c not in coded]
    kind = settle_kind(values, given.response, predicts_classes, model_classes, declaring)
    positions = layout.positions
    trials = np.ones(len(values)) if layout.trials is None else layout.trials.astype(float)
    if weights is not None:
        weights = scaled_weights(weights[positions], trials * outside_test(given.test, positions))
    data = Dataset(
        X=X,
        y=values,
        target=np.empty(0),
        labels=labels,
        positions=positions,
        trials=trials,
        rows=np.arange(len(values)),
        weights=weights,
        kind=kind,
        by_trial=layout.trials is not None,
        n_matrix_rows=layout.n_matrix_rows,
    )
    data = _with_target(_with_groups(data, given.groups))
    return _with_clocks(data, given.groups, [*indexes.values(), labels], responses.values())


def _check_labels(
    labelled: dict[str, pd.Index | None],
    responses: dict[str, Response],
    y: np.ndarray,
    n_rows: int,
    has_estimators: bool,
) -> None:
    """Refuse models whose row labels contradict each other, or those of the input."""
    models = [
        Rows(f"model {label!r}", r.n_rows, r.labels, r.values if r.known else None)
        for label, r in responses.items()
    ]
    name = next((name for name, labels in labelled.items() if labels is not None), "y")
    given = Rows(name, n_rows, labelled.get(name), y) if labelled or has_estimators else None
    check_same_order(labelled | {rows.name: rows.labels for rows in models if rows.is_labelled})
    check_pairing(models, given)


def _reference(
    y: Any,
    responses: dict[str, Response],
    has_estimators: bool,
    shared: np.ndarray | None,
    weights: np.ndarray | None,
) -> tuple[str, np.ndarray, Response]:
    """Choose the response that all others must match: its name, values and layout."""
    known = sorted(
        responses.items(),
        key=lambda item: (np.isnan(item[1].values).mean(), item[1].class_labels is None),
    )
    if known and known[0][1].trials is not None:
        if has_estimators or y is not None:
            raise InputError(
                "unit='trial' takes its counts from the binomial models, and cannot score "
                "estimators. Leave out X and y, or expand the data to one row for each trial."
            )
    elif y is not None:
        values = read_column(y, "y")
        positions = np.arange(len(values)) if shared is None else shared
        if weights is not None:
            check_weight_count(weights, len(values))
            positions = positions[weights[positions] > 0]
        return "y", values[positions], Response(np.empty(0), positions, len(values))
    label, response = known[0]
    if weights is not None:
        check_weight_count(weights, response.n_rows)
    values = response.values.astype(int) if response.n_classes else response.values
    if response.class_labels is not None:
        values = np.array(response.class_labels, dtype=object)[values]
    return f"model {label!r}", values, response


def match_response(
    label: str, response: Response, source: str, values: np.ndarray, layout: Response
) -> list:
    """Refuse a response that differs from the reference; else name the model's classes."""
    own = response.values
    if len(own) != len(values) or (response.known and own.shape != values.shape):
        is_matrix = own.ndim > 1 or values.ndim > 1
        hint = "For a two-dimensional response, see Bayes(by=...)." if is_matrix else LABEL_ROWS
        raise InputError(
            f"Model {label!r} has a response of shape {own.shape} but {source} has "
            f"{values.shape}. {REMEDY} {hint}"
        )
    if not response.known:
        return []
    if not np.array_equal(response.positions, layout.positions) or not np.array_equal(
        np.asarray(response.trials), np.asarray(layout.trials)
    ):
        raise InputError(
            f"Model {label!r} and {source} differ in their missing rows or in their counts of "
            f"trials. {REMEDY}"
        )
    numeric = values.dtype.kind in "biuf"
    differs = ~same_rows(own, values.astype(float)) if numeric else np.ones(len(own), dtype=bool)
    codes = (response.first_class + np.arange(response.n_classes)).tolist()
    if not differs.any():
        return codes

    if response.n_classes and not (numeric and np.isin(values, own).all()):
        pairs = pd.DataFrame({"code": own.astype(int), "name": values}).drop_duplicates()
        if pairs["code"].is_unique and pairs["name"].is_unique:
            names = dict(zip(pairs["code"], pairs["name"], strict=True))
            if not numeric or len(names) == response.n_classes:
                return [names.get(code, f"unseen {code}") for code in codes]
    row = int(np.argmax(differs))
    reordered = (
        numeric and same_rows(np.sort(own, axis=0), np.sort(values, axis=0).astype(float)).all()
    )
    raise InputError(
        f"The response of model {label!r} differs from that of {source} "
        f"{'in order' if reordered else 'in value'}: at position {layout.positions[row]} they are "
        f"{own[row]} and {values[row]}. {_remedy(label, own, source, values)}"
    )


def _remedy(label: str, own: np.ndarray, source: str, values: np.ndarray) -> str:
    """Say how to bring a response in line with the reference."""
    if np.isnan(own).any():
        return (
            "Stacked variables have their rows one after the other. If its potential holds the "
            "censored rows, pass Bayes(..., censored=mask) to put them in their places."
        )
    if not is_rescaled(own, values):
        return REMEDY
    rescaled = f"model {label!r}"
    if source != "y" and abs(values.mean()) / values.std() < abs(own.mean()) / own.std() - 1e-6:
        # Scores should be on the raw scale, and a standardised response is the one nearer to 0.
        rescaled, own, values = source, values, own
    scale, shift = np.polyfit(own, values, 1).tolist()
    return (
        f"They differ only by a shift and a scale, as raw and standardised values do. Pass "
        f"{rescaled} as Bayes(model, transform=Transform(lambda y: (y - {shift!r}) / {scale!r}, "
        f"lambda z: {shift!r} + {scale!r} * z))."
    )


def _with_groups(data: Dataset, groups: Any) -> Dataset:
    if groups is None:
        return data
    values = read_column(groups, "groups")
    if values.shape != (len(data.labels),):
        raise InputError(
            f"groups has shape {values.shape} but there are {len(data.labels)} rows. "
            "Pass one group label for each row."
        )
    codes, names = pd.factorize(values[data.positions], sort=True)
    if len(names) < 2:
        raise InputError("There is only 1 group, so none can be held out. Leave out groups.")
    return replace(data, groups=codes, group_names=np.asarray(names))


def _with_target(data: Dataset) -> Dataset:
    """Add what predictions are compared with, and what shuffled folds share out."""
    y, kind = data.y, data.kind
    codes = None if kind.classes is None else kind.codes_of(y)
    target = y.astype(float).reshape(len(y), -1) if kind.targets is None else kind.targets[codes]
    # The folds depend neither on the classes' names, nor on whether a regressor is alone.
    is_stratified = kind.holds == CLASSES or (y.ndim == 1 and is_zero_or_one(y))
    strata = pd.factorize(y)[0] if is_stratified else None
    return replace(data, target=target, codes=codes, strata=strata)


def _with_clocks(
    data: Dataset, groups: Any, indexes: list[pd.Index], responses: Iterable[Response]
) -> Dataset:
    distinct = {id(index): index for index in indexes}.values()
    clocks = [clock for index in distinct for clock in clocks_of_index(index)]
    clocks += [*clocks_of_columns(data.X), *(clock for one in responses for clock in one.clocks)]
    if groups is not None:
        clocks += clocks_of_groups(groups, read_column(groups, "groups"))
    of_table = [clock for clock in clocks if len(clock.ticks) == len(data.labels)]
    return replace(data, clocks=tuple(replace(c, ticks=c.ticks[data.positions]) for c in of_table))
