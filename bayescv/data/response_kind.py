"""Whether y holds numbers or classes. The user and the models declare it, before any fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescv.errors import InputError

NUMBERS, CLASSES, MULTILABEL = "numbers", "classes", "multilabel"
# Text labels that say for themselves that they are the positive class.
POSITIVE = ("yes", "y", "true", "t", "positive", "pos", "1")


@dataclass(frozen=True)
class ResponseKind:
    """What y holds, and so what predictions are compared with.

    Attributes
    ----------
    holds : {"numbers", "classes", "multilabel"} or None
        None if nothing declares it, as with stored draws alone.
    classes : ndarray or None
        The labels in sorted order, if any model predicts classes.
    targets : ndarray of shape (classes, outputs) or None
        What each class is scored as: its indicators, or its value if y holds numbers.
    event : int or None
        The place of the positive class among two, if the labels or the models say which it is.
    """

    holds: str | None = NUMBERS
    classes: np.ndarray | None = None
    targets: np.ndarray | None = None
    event: int | None = None

    @property
    def has_indicators(self) -> bool:
        """Whether a target has one column for each class."""
        return self.targets is not None and self.targets.shape[1] > 1

    @property
    def scored_classes(self) -> list[str] | None:
        """The class whose indicator is in each column of a target; of two, the second alone."""
        if self.holds != CLASSES or self.classes is None or self.targets is None:
            return None
        return [str(name) for name in self.classes[-self.targets.shape[1] :]]

    def codes_of(self, labels: np.ndarray) -> np.ndarray:
        """Give the places of some labels among the classes."""
        return pd.Index(self.classes).get_indexer(_as_labels(np.asarray(labels)))


def of_each_class(chances: np.ndarray) -> np.ndarray:
    """Give a column for each class, where one of two classes stands for both."""
    return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances


def settle_kind(
    y: np.ndarray,
    declared: str | None,
    predicts_classes: Mapping[str, bool],
    model_classes: Sequence[list],
    declaring: Sequence[list],
) -> ResponseKind:
    """Give the kind under which each model scores what it would score alone, or else ask.

    Parameters
    ----------
    y : ndarray
    declared : str or None
        The user's word for it.
    predicts_classes : dict
        For each model that declares what it predicts, whether that is classes.
    model_classes : sequence of list
        The labels of each model's classes, in the order of its own codes.
    declaring : sequence of list
        Those of `model_classes` whose order is the user's word on which class is positive.
    """
    classifiers = [label for label, classifies in predicts_classes.items() if classifies]
    regressors = [label for label in predicts_classes if label not in classifiers]
    if y.dtype.kind not in "biuf" and (regressors or declared == NUMBERS or not classifiers):
        who = f"Model {regressors[0]!r} predicts numbers" if regressors else "Numbers are scored"
        raise InputError(
            f"{who} but y holds labels such as {y.flat[0]!r}. "
            "Convert y to numbers, or compare classifiers only."
        )
    if not classifiers and declared != CLASSES:
        return ResponseKind(NUMBERS if regressors else declared)
    if y.ndim > 1 and is_zero_or_one(y):
        return ResponseKind(MULTILABEL)
    classes = _classes_of(y, model_classes, classifiers)
    event = _event_among(classes, declaring)
    if declared == NUMBERS:
        return ResponseKind(NUMBERS, classes, classes.astype(float)[:, None], event)
    # A prediction of 0 or 1 scores the same as a number and as a probability.
    if regressors and not is_zero_or_one(classes):
        other = f"model {classifiers[0]!r} predicts" if classifiers else "y is said to hold"
        raise InputError(
            f"Model {regressors[0]!r} predicts numbers and {other} classes, which are scored "
            "differently. Pass response='numbers' to score each classifier by its expected "
            "label; or code two classes as 0 and 1."
        )
    indicators = np.eye(len(classes))
    targets = indicators[:, 1:] if len(classes) == 2 else indicators
    return ResponseKind(CLASSES, classes, targets, event)


def is_zero_or_one(values: np.ndarray) -> bool:
    """Tell whether some values are all 0 or 1."""
    return values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())


def _as_labels(values: np.ndarray) -> np.ndarray:
    return values.astype(int) if values.dtype.kind == "b" else values


def _classes_of(y: np.ndarray, model_classes: Sequence[list], classifiers: list[str]) -> np.ndarray:
    if y.ndim > 1 or (y.dtype.kind == "f" and (y != np.round(y)).any()):
        who = f"Model {classifiers[0]!r} predicts classes" if classifiers else "Classes are scored"
        raise InputError(
            f"{who}, so y must be one column of labels or whole numbers, or several of 0 and 1. "
            "Use a regressor for a continuous response."
        )
    named = pd.Index([name for names in model_classes for name in names]).unique()
    classes = pd.Index(pd.unique(_as_labels(y))).union(named, sort=False)
    if len(classes) < 2:
        raise InputError(f"y holds the one class {y[0]!r}; a classifier needs at least two.")
    return classes.sort_values().to_numpy()


def _event_among(classes: np.ndarray, declaring: Sequence[list]) -> int | None:
    labels = classes.tolist()
    if len(labels) != 2:
        return None
    events = {label for label in labels if label == 1 or str(label).lower() in POSITIVE}
    events |= {names[1] for names in declaring if len(names) == 2}
    return labels.index(events.pop()) if len(events) == 1 else None
