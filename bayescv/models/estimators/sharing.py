"""Fit pipelines side by side: steps that they have in common once, and whole paths at once."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import snapshot, take_rows
from bayescv.errors import while_fitting
from bayescv.estimators.linear import BayesianLinear
from bayescv.models.composite.grouping import fit_predictor, fit_step
from bayescv.models.composite.walk import is_estimator
from bayescv.models.estimators.paths import find_path
from bayescv.models.estimators.pipelines import as_matrix
from bayescv.models.estimators.predictions import Fitted
from bayescv.models.protocol import Fit
from bayescv.running.caching.fingerprint import fingerprint


class Recipe:
    """A pipeline's steps, with keys that are equal only where the work is the same."""

    def __init__(self, steps: list[Any]) -> None:
        self.steps, self.path = steps, find_path(steps)
        # The key at position i stands for the first i steps.
        self.prefix_keys = [""]
        for step in steps[:-1]:
            self.prefix_keys.append(fingerprint([self.prefix_keys[-1], _identity(step)]))
        self.path_key = self.path and (
            self.prefix_keys[-self.path.n_steps],
            self.path.solve.__name__,
            self.path.setting,
        )
        shares_prefix = len(steps) > (self.path.n_steps if self.path else 1)
        self.bundle: Hashable = self.prefix_keys[1] if shares_prefix else self.path_key
        if self.bundle is None and type(steps[-1]) is BayesianLinear:
            # Fitted one after another on a fold, they reuse its SVD.
            self.bundle = ("conjugate",)


def _identity(value: Any) -> Any:
    """Know plain values by their content, and all else by its address: no digest sees all code."""
    if value is None or isinstance(value, str | int | float | range | slice | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value
    if type(value) in (list, tuple):
        return type(value).__name__, [_identity(item) for item in value]
    if type(value) is dict:
        return "dict", [_identity(item) for item in value.items()]
    if is_estimator(value) and hasattr(value, "__dict__"):
        return id(type(value)), _identity(vars(value))
    return id(value)


def fit_recipes(
    recipes: Mapping[str, Recipe], where: str, data: Dataset, hold_out: HoldOut
) -> Iterator[tuple[str, Fit]]:
    """Yield each recipe's label and fit, one at a time, so that few are held at once."""
    split, paths = _Split(data, hold_out, recipes), defaultdict(list)
    for label, recipe in recipes.items():
        paths[recipe.path_key].append(label)
    for labels in paths.values():
        solved, path = [], recipes[labels[0]].path
        if path and len(labels) >= path.least and data.y.ndim == 1 and data.weights is None:
            with while_fitting(labels[0], where):
                solved = split.along_path([recipes[label] for label in labels])
        for label, prediction in zip(labels, solved, strict=False):
            yield label, Fit(Fitted(_SOLVED, split.y, features=prediction))
        for label in labels[len(solved) :]:
            *transformers, last = recipes[label].steps
            with while_fitting(label, where):
                X_train, X_test = split.features(recipes[label], len(transformers))
                predictor = fit_predictor(
                    clone(last), X_train, split.y, split.groups, split.weights
                )
            yield label, Fitted(predictor, split.y, features=X_test).as_fit()


class _Solved(BaseEstimator):
    """Stands in for a predictor on a path, whose "features" are already its predictions."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


_SOLVED = _Solved()


class _Split:
    """One hold-out's rows, and their features after each prefix of steps that is shared."""

    def __init__(self, data: Dataset, hold_out: HoldOut, recipes: Mapping[str, Recipe]) -> None:
        training = data.training_set(hold_out)
        self.y, self.groups = data.y[training.rows], training.groups_in_use
        self.weights = training.weights_in_use
        self._users = Counter(key for recipe in recipes.values() for key in recipe.prefix_keys)
        self._shared = {"": (take_rows(data.X, training.rows), take_rows(data.X, hold_out.test))}

    def features(self, recipe: Recipe, n_steps: int) -> tuple[Any, Any]:
        """Give the training and test features after a recipe's first steps."""
        key, features = recipe.prefix_keys[n_steps], self._kept_features(recipe, n_steps)
        if self._users[key] == 1:
            return self._shared.pop(key)
        return snapshot(features[0]), snapshot(features[1])

    def _kept_features(self, recipe: Recipe, n_steps: int) -> tuple[Any, Any]:
        """Give features that others may still need, and that therefore must not be changed."""
        key = recipe.prefix_keys[n_steps]
        if key not in self._shared:
            X_train, X_test = self.features(recipe, n_steps - 1)
            step = clone(recipe.steps[n_steps - 1])
            X_train = fit_step(step, X_train, self.y, self.groups, self.weights)
            self._shared[key] = X_train, step.transform(X_test)
        return self._shared[key]

    def along_path(self, recipes: list[Recipe]) -> list[np.ndarray]:
        """Predict for every point of a path; give nothing if they need separate fits."""
        paths = [recipe.path for recipe in recipes if recipe.path]
        features = self._kept_features(recipes[0], len(recipes[0].steps) - paths[0].n_steps)
        X_train, X_test = map(as_matrix, features)
        if X_train is None or X_test is None:
            return []
        values = [path.value for path in paths]
        found = paths[0].solve(X_train, self.y.astype(float), X_test, values, paths[0].setting)
        return [] if found is None else list(found)
