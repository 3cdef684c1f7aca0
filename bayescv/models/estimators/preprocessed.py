"""A pipeline whose last step is a model of this package's own, such as `Select` or `Rebuild`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import read_features, snapshot, take_rows
from bayescv.data.new_features import like_features
from bayescv.data.stacking import stack_rows
from bayescv.errors import InputError
from bayescv.models.composite.grouping import fit_step, fit_transform
from bayescv.models.composite.walk import steps_of
from bayescv.models.estimators.seeding import seeded_clone
from bayescv.models.means import NO_DRAWS, Means, Setting
from bayescv.models.new_rows import NewRows
from bayescv.models.options import Context, Table
from bayescv.models.protocol import (
    Composite,
    Fit,
    Intervening,
    Model,
    Part,
    Predicting,
    leaves,
    new_rows_of,
)
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise


def _through(ahead: Pipeline, X: Any) -> Any:
    for step in steps_of(ahead):
        # A step may work in place.
        X = step.transform(snapshot(X))
    return read_features(X)


class Preprocessed(Model, Composite, Intervening, Predicting):
    """Fits the steps ahead, and gives the last one a data set of their output for all rows."""

    def __init__(
        self, pipeline: Pipeline, adapt: Callable[[Any, Context], Model], context: Context
    ) -> None:
        self.ahead = seeded_clone(Pipeline([*pipeline.steps[:-1], ("", None)]), context.seed)
        self.last_name, given = pipeline.steps[-1]
        table = context.table and cache(partial(self._passed_on, context.table))
        self.last = last = adapt(given, replace(context, table=table, is_preprocessed=True))
        if any(leaf.own_response() for _, leaf in leaves({"": last})):
            raise InputError(
                "its steps cannot reach candidates that carry their own data. Take them away."
            )
        self.is_classifier, self.has_density = last.is_classifier, last.has_density
        self.takes_weights, self.traits = last.takes_weights, last.traits
        self.candidates = last.candidates

    def _passed_on(self, table: Table) -> tuple[Any, np.ndarray]:
        X, y = table()
        for step in steps_of(clone(self.ahead)):
            X = fit_transform(step, snapshot(X), y)
        return read_features(X), y

    def _features(self, training: Dataset) -> tuple[Pipeline, Any]:
        """Fit the steps on the training rows, and take the other rows through them."""
        ahead, rows, others = clone(self.ahead), training.rows, np.flatnonzero(training.trials == 0)
        X = take_rows(training.X, rows)
        for step in steps_of(ahead):
            X = fit_step(step, X, training.y[rows], training.groups_in_use, training.weights_in_use)
        X = read_features(X)
        if len(others):
            X = stack_rows(X, _through(ahead, take_rows(training.X, others)))
        return ahead, take_rows(X, np.argsort(np.r_[rows, others]))

    def fit(self, training: Dataset, seed: int) -> Fit:
        """Fit each step in turn."""
        ahead, X = self._features(training)
        last = self.last.fit(replace(training, X=X), seed)
        return Fit((ahead, X, last), last.diagnostics)

    def predict(self, fit: Fit, data: Dataset, hold_out: HoldOut, needs: Need) -> Pointwise:
        """Ask the last step."""
        _, X, last = fit.state
        return self.last.predict(last, replace(data, X=X), hold_out, needs)

    def parts(self, fit: Fit, data: Dataset) -> list[Part]:
        """Give the last step."""
        _, X, last = fit.state
        return [Part(1.0, self.last, last, replace(data, X=X))]

    def new_rows(self, fit: Fit, data: Dataset, X: Any) -> NewRows:
        """Take the rows through the fitted steps, and ask the last."""
        ahead, fitted_on, last = fit.state
        features = _through(ahead, like_features(X, data.X))
        return new_rows_of(self.last, last, replace(data, X=fitted_on), features)

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Take the features through the fitted steps, and ask the last."""
        if not isinstance(self.last, Intervening):
            raise InputError(NO_DRAWS)
        ahead, fitted_on, last = fit.state
        features = fitted_on if setting is None else _through(ahead, data.X)
        return self.last.means(last, replace(data, X=features), setting)

    def export(self, fit: Fit) -> Any:
        """Give the fitted pipeline."""
        ahead, _, last = fit.state
        return Pipeline([*ahead.steps[:-1], (self.last_name, self.last.export(last))])

    def check(self, training: Dataset, data: Dataset) -> None:
        """Check the last step on the features that it will get."""
        X = self._features(training)[1]
        self.last.check(replace(training, X=X), replace(data, X=X))

    def response_lag(self, data: Dataset) -> int | None:
        """Ask the last step."""
        return self.last.response_lag(data)

    def uses_threads(self, data: Dataset) -> bool:
        """Ask the last step."""
        return self.last.uses_threads(data)

    def cost(self, data: Dataset) -> int | None:
        """Ask the last step."""
        return self.last.cost(data)
