"""Check that X, y, the groups and every model's own data describe the same rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import check_same_order, read_column, read_features, read_labels
from bayescv.data.pairing import Rows, check_pairing
from bayescv.data.response import Response, is_rescaled, same_rows
from bayescv.errors import InputError

REMEDY = (
    "All models must score the same response in the same row order. If a model describes log y, "
    "pass it as Bayes(model, transform='log')."
)
LABEL_ROWS = (
    "If some lose their first rows to lags, label the rows, by a data frame's index or by coords "
    "and dims. They are then compared on the rows that all have, if their responses agree there."
)


def align(
    X: Any,
    y: Any,
    groups: Any,
    responses: dict[str, Response],
    classifiers: dict[str, bool],
    scored: np.ndarray | None = None,
) -> Dataset:
    """Build the shared data set.

    Parameters
    ----------
    X, y, groups
        As the user passed them.
    responses : dict
        What each Bayesian model observed.
    classifiers : dict
        For each estimator, whether it is a classifier.
    scored : ndarray, optional
        The rows of y that are scored, if not all of them.
    """
    if classifiers and (X is None or y is None):
        raise InputError(
            f"Model {next(iter(classifiers))!r} is an estimator, so it needs data: "
            "call compare(models, X, y)."
        )
    X = read_features(X)
    given = {"y": y, "X": X, "groups": groups}
    indexes = {name: getattr(value, "index", None) for name, value in given.items()}
    indexes = {name: index for name, index in indexes.items() if isinstance(index, pd.Index)}
    check_same_order(indexes)
    labelled = {name: read_labels(index) for name, index in indexes.items()}

    votes = [r.n_classes > 0 for r in responses.values() if not r.is_open] + [*classifiers.values()]
    as_classes = all(votes) if votes else None
    responses = {label: response.settled(as_classes) for label, response in responses.items()}
    source, values, layout = _reference(y, responses, bool(classifiers), scored)
    matched = {
        label: match_response(label, response, source, values, layout)
        for label, response in responses.items()
    }
    if scored is None:
        _check_labels(labelled, responses, values, bool(classifiers))
    if X is not None and X.shape[0] != layout.n_rows:
        raise InputError(
            f"X has {X.shape[0]} rows but {source} has {layout.n_rows}. Pass the same rows in both."
        )
    if len(values) < 2:
        raise InputError(f"Cross-validation needs at least 2 rows; {source} has {len(values)}.")

    named = [*labelled.values(), *(response.labels for response in responses.values())]
    candidates = (index for index in named if index is not None)
    labels = next((i for i in candidates if len(i) == layout.n_rows), pd.RangeIndex(layout.n_rows))
    data = Dataset(
        X=X,
        y=values,
        target=np.empty(0),
        labels=labels,
        positions=layout.positions,
        trials=np.ones(len(values)) if layout.trials is None else layout.trials.astype(float),
        rows=np.arange(len(values)),
        by_trial=layout.trials is not None,
        as_classes=as_classes,
        n_matrix_rows=layout.n_matrix_rows,
    )
    predicts_classes = classifiers | {
        label: response.n_classes > 0
        for label, response in responses.items()
        if not response.is_open
    }
    predicts_classes = predicts_classes or dict.fromkeys(responses, False)
    return _with_target(_with_groups(data, groups), predicts_classes, matched)


def _check_labels(
    labelled: dict[str, pd.Index | None],
    responses: dict[str, Response],
    y: np.ndarray,
    has_estimators: bool,
) -> None:
    """Refuse models whose row labels contradict each other, or those of the input."""
    models = [
        Rows(f"model {label!r}", r.n_rows, r.labels, r.values if r.known else None)
        for label, r in responses.items()
    ]
    name = next((name for name, labels in labelled.items() if labels is not None), "y")
    given = Rows(name, len(y), labelled.get(name), y) if labelled or has_estimators else None
    check_same_order(labelled | {rows.name: rows.labels for rows in models if rows.is_labelled})
    check_pairing(models, given)


def _reference(
    y: Any, responses: dict[str, Response], has_estimators: bool, scored: np.ndarray | None
) -> tuple[str, np.ndarray, Response]:
    """Choose the response that all others must match: its name, values and layout."""
    known = sorted(responses.items(), key=lambda item: np.isnan(item[1].values).mean())
    if known and known[0][1].trials is not None:
        if has_estimators or y is not None:
            raise InputError(
                "unit='trial' takes its counts from the binomial models, and cannot score "
                "estimators. Leave out X and y, or expand the data to one row for each trial."
            )
    elif y is not None:
        values = read_column(y, "y")
        positions = np.arange(len(values)) if scored is None else scored
        return "y", values[positions], Response(np.empty(0), positions, len(values))
    label, response = known[0]
    values = response.values.astype(int) if response.n_classes else response.values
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


def _with_target(
    data: Dataset, predicts_classes: dict[str, bool], class_names: dict[str, list]
) -> Dataset:
    """Score class indicators if every model predicts classes, and numbers otherwise."""
    y, numeric = data.y, data.y.dtype.kind in "biuf"
    regressors = [label for label, classifies in predicts_classes.items() if not classifies]
    if regressors and not numeric:
        raise InputError(
            f"Model {regressors[0]!r} predicts numbers but y holds labels such as {y.flat[0]!r}. "
            "Convert y to numbers, or compare classifiers only."
        )
    if len(regressors) == len(predicts_classes):
        return replace(data, target=y.astype(float).reshape(len(y), -1))

    if y.ndim > 1 or (y.dtype.kind == "f" and (y != np.round(y)).any()):
        classifier = next(label for label in predicts_classes if label not in regressors)
        raise InputError(
            f"Model {classifier!r} predicts classes, so y must be one column of labels or whole "
            "numbers. Use a regressor for a continuous response."
        )
    seen = y.astype(int) if y.dtype.kind == "b" else y
    names = [name for listed in class_names.values() for name in listed]
    classes = pd.Index(pd.unique(seen)).union(pd.Index(names).unique(), sort=False)
    classes = classes.sort_values() if len(classes) > 1 else classes
    if len(classes) < 2:
        raise InputError(f"y holds the one class {y[0]!r}; a classifier needs at least two.")
    if regressors:
        class_targets = classes.to_numpy(dtype=float)[:, None]
    else:
        class_targets = np.eye(len(classes))[:, 1:] if len(classes) == 2 else np.eye(len(classes))
    codes = classes.get_indexer(seen)
    return replace(
        data,
        target=class_targets[codes],
        classes=classes.to_numpy(),
        codes=codes,
        class_targets=class_targets,
    )
