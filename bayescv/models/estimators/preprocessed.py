"""A pipeline whose last step is a model of this package's own, such as `Select`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import read_features, take_rows
from bayescv.errors import InputError
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.estimators.grouping import respect_groups
from bayescv.models.estimators.pipelines import fit_transform, seeded_clone, steps_of
from bayescv.models.options import Context
from bayescv.models.protocol import Fit, Model, Reweighting, leaves
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise


class Preprocessed(Model, Reweighting):
    """Fits the steps ahead, and gives the last one a data set of their output."""

    def __init__(self, pipeline: Pipeline, last: Model, context: Context) -> None:
        if any(leaf.own_response() for _, leaf in leaves({"": last})):
            raise InputError(
                "its steps cannot reach candidates that carry their own data. Take them away."
            )
        self.ahead = seeded_clone(Pipeline([*pipeline.steps[:-1], ("", None)]), context.seed)
        self.last, self.last_name = last, pipeline.steps[-1][0]
        self.is_classifier, self.has_density = last.is_classifier, last.has_density
        self.sampler, self.candidates = last.sampler, last.candidates

    def fit(self, training: Dataset, seed: int) -> Fit:
        """Fit each step in turn."""
        ahead, rows = clone(self.ahead), training.rows
        X = take_rows(training.X, rows)
        for step in steps_of(ahead):
            respect_groups(step, training.y[rows], training.groups_in_use)
            X = fit_transform(step, X, training.y[rows])
        last = self.last.fit(training.subset(rows, read_features(X)), seed)
        return Fit((ahead, last), last.diagnostics)

    def _passed_on(
        self, fit: Fit, data: Dataset, hold_out: HoldOut
    ) -> tuple[Fit, Dataset, HoldOut]:
        ahead, last = fit.state
        X = take_rows(data.X, hold_out.test)
        for step in steps_of(ahead):
            X = step.transform(X)
        tested = data.subset(hold_out.test, read_features(X))
        return last, tested, HoldOut(tested.rows, joint=hold_out.joint)

    def predict(self, fit: Fit, data: Dataset, hold_out: HoldOut, needs: Need) -> Pointwise:
        """Ask the last step."""
        return self.last.predict(*self._passed_on(fit, data, hold_out), needs)

    def posterior(self, fit: Fit, data: Dataset, hold_out: HoldOut) -> Posterior | None:
        """Ask the last step."""
        if self.sampler is None or not isinstance(self.last, Reweighting):
            return None
        return self.last.posterior(*self._passed_on(fit, data, hold_out))

    def export(self, fit: Fit) -> Any:
        """Give the fitted pipeline."""
        ahead, last = fit.state
        return Pipeline([*ahead.steps[:-1], (self.last_name, self.last.export(last))])

    def check(self, training: Dataset, data: Dataset) -> None:
        """Check the steps' groups, and the last step as far as it does not turn on the features."""
        for step in steps_of(clone(self.ahead)):
            respect_groups(step, training.y[training.rows], training.groups_in_use)
        unknown = np.zeros(len(data.y))
        self.last.check(replace(training, X=unknown), replace(data, X=unknown))

    def cost(self, data: Dataset) -> int | None:
        """Ask the last step."""
        return self.last.cost(replace(data, X=np.zeros(len(data.y))))
