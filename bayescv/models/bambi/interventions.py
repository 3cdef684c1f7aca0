"""The user's Bambi model, kept so that it can be built again with new rows or a column changed."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from bambi.families.univariate import Bernoulli

from bayescv.data.columns import with_value_of
from bayescv.data.new_features import as_frame
from bayescv.errors import InputError
from bayescv.models.bambi.new_rows import extend
from bayescv.models.bambi.priors import name_of
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.means import Means, Setting
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.models.pymc.interventions import Source, means_of
from bayescv.models.pymc.new_rows import NewLevels, evaluator_of, freezer_of, simulation_of

if TYPE_CHECKING:
    from bayescv.models.pymc.adapter import PyMCModel


class BambiSource(Source):
    """A built Bambi model. Its columns are those of `frame`, which has the rows that it kept.

    `build` builds a specification, and gives the PyMC model. `is_off_scale` is set if the formula
    does something to the response that cannot be undone.
    """

    is_off_scale = False

    def __init__(self, spec: Any, frame: pd.DataFrame, build: Callable[[Any], Any]) -> None:
        super().__init__(spec.backend.model)
        self.spec, self.frame, self.build = with_own_terms(spec), frame.copy(deep=False), build

    def columns(self, n_rows: int) -> Mapping[Hashable, Any]:
        """Give all columns, whether the formula reads them or not."""
        return dict(self.frame.items()) if len(self.frame) == n_rows else {}

    def check_column(self, name: Hashable, adapter: "PyMCModel") -> None:
        """Refuse a column that no term reads, or that a Gaussian process does."""
        if name not in self.columns(adapter.response.n_rows):
            raise InputError(f"its data have no column {name!r}.")
        if self.is_off_scale:
            raise InputError(
                f"its means of {self.spec.response_term.name} cannot be taken back to the scale of "
                "y. Pass Bayes(model, transform=Transform(forward, inverse)); or, for an effect on "
                "the formula's scale, make that response a column of its own."
            )
        components = self.spec.conditional_parameters.values()
        if not any(_reading(name, one.terms) for one in components):
            raise InputError(
                f"its formula does not read {name!r}, so its effect is 0 by assumption. Use a "
                "model that has a term for it."
            )
        if any(_reading(name, one.hsgp_terms) for one in components):
            raise InputError(
                f"{name!r} is inside an hsgp term, which cannot be set. Use a spline, as in "
                f"{name} * bs(x, df=5)."
            )

    def means(self, adapter: "PyMCModel", draws: np.ndarray, setting: Setting | None) -> Means:
        """Give the mean responses, with the terms that read a column evaluated afresh."""
        means = (
            super().means(adapter, draws, None)
            if setting is None
            else self._means_with(setting, adapter, draws)
        )
        response = self.spec.response_term
        if not (means.is_rate and response.categorical):
            return means
        if not isinstance(self.spec.family, Bernoulli):
            return replace(means, event=str(response.levels[1]))
        if response.levels is None or response.levels[:-1] != [response.success]:
            return replace(means, event=str(response.success))
        # Bambi models the first of two labels, such as "no". The rate is that of the second.
        return replace(means, mean=lambda rows: 1 - means.mean(rows), event=str(response.levels[1]))

    def evaluator_at(
        self, adapter: "PyMCModel", draws: np.ndarray, seed: int, X: Any
    ) -> tuple[Evaluator, np.ndarray]:
        """Build the model again, with the new rows after its own."""
        spec, new = with_own_terms(self.spec), as_frame(X)
        spec.center_predictors = False
        with PYTENSOR_LOCK, warnings.catch_warnings(action="ignore"):
            simulation_of(self.model, adapter)
            is_new = extend(spec, self.frame, new, needs_trials=not adapter.response.n_classes)
            model = self.build(spec)
            freezer, simulation = freezer_of(model, adapter, {}), simulation_of(model, adapter)
        levels = [
            NewLevels(rows, [name_of(term), f"{name_of(term)}_offset"])
            for term, rows in is_new.items()
            if rows.any()
        ]
        rows, draws = len(self.frame) + np.arange(len(new)), adapter.recentred(draws, -1)
        return evaluator_of(model, simulation, adapter, freezer, rows, draws, seed, levels)

    def _means_with(self, setting: Setting, adapter: "PyMCModel", draws: np.ndarray) -> Means:
        row = adapter.response.positions[setting.like]
        # The rows as they were come first, since C() and binary() insist on seeing every level.
        changed = with_value_of(self.frame, setting.column, row)
        both, new = pd.concat([self.frame, changed], ignore_index=True), slice(len(changed), None)
        spec = with_own_terms(self.spec)
        spec.center_predictors = False
        with PYTENSOR_LOCK, warnings.catch_warnings(action="ignore"):
            for one in spec.conditional_parameters.values():
                for term in _reading(setting.column, one.common_terms | one.offset_terms):
                    term.data = term.term.eval_new_data(both)[new].reshape(term.data.shape)
                for term in _reading(setting.column, one.group_specific_terms):
                    _evaluate_group_term(term, both, new)
            model = self.build(spec)
        return means_of(model, {}, adapter, adapter.recentred(draws, -1))


def with_own_terms(spec: Any) -> Any:
    """Copy a model deeply enough that its terms' data and priors can change apart."""
    spec = copy(spec)
    spec._components = {name: copy(one) for name, one in spec._components.items()}
    for component in spec.conditional_parameters.values():
        component.terms = {name: copy(term) for name, term in component.terms.items()}
    return spec


def _reading(name: Hashable, terms: Mapping[str, Any]) -> list[Any]:
    return [term for term in terms.values() if name in term.term.var_names]


def _evaluate_group_term(term: Any, frame: pd.DataFrame, rows: slice) -> None:
    inner = term.term = copy(term.term)
    term.data = inner.eval_new_data(frame)[rows]
    term.group_index = term.invert_dummies(inner.factor.eval_new_data(frame)[rows])
    inner.expr = copy(inner.expr)
    inner.expr.data = inner.expr.eval_new_data(frame)[rows].reshape(inner.expr.data.shape)
