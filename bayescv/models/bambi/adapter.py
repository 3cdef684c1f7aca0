"""A Bambi model, through the PyMC model that it builds."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import xarray as xr

from bayescv.data.inputs import read_column, read_labels
from bayescv.data.response import same_rows
from bayescv.data.times import clocks_of_columns, clocks_of_index
from bayescv.errors import InputError
from bayescv.models.bambi.interventions import BambiSource
from bayescv.models.bambi.priors import automatic_priors, name_of, scale_name
from bayescv.models.bambi.response import class_labels, read_response
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.wrappers.transformed import with_transform
from bayescv.models.options import Bayes, Context
from bayescv.models.pymc.adapter import PyMCModel
from bayescv.models.pymc.datatrees import NOT_ITS_DRAWS
from bayescv.models.pymc.graphs.batching import opened
from bayescv.models.pymc.scaled_priors import ScaledPriors
from bayescv.models.stored.trees import DRAW_DIMS

BUILD = methodcaller("build")


class BambiModel(PyMCModel):
    """Bambi's graph has centred predictors and standardised group effects; its draws do not."""

    def __init__(
        self, options: Bayes, context: Context, build: Callable[[Any], None] = BUILD
    ) -> None:
        # Building a shallow copy leaves the user's model as it was.
        spec = copy(options.model)
        try:
            with warnings.catch_warnings(action="ignore"):
                build(spec)
        except (TypeError, ValueError) as error:
            remedy = " Its hsgp() needs an older PyMC, such as 6.3." * ("drop_first" in str(error))
            raise InputError(f"Bambi cannot build it: {error}.{remedy}") from error
        term = spec.response_term
        if term.is_censored and term.data.shape[1] > 2:
            raise InputError(
                "Bambi ignores the statuses in censored(lower, upper, status), and fits the lower "
                "bounds as exact values. Use censored(y, status), or for intervals a PyMC "
                "CustomDist with Bayes(model, censored=...)."
            )
        if term.is_weighted:
            self.fit_weights = _take_out_weights(spec)
        self.centring = _centring(spec)
        self.not_exported = tuple(map(name_of, spec.conditional_parameters.values()))
        self.effects = _noncentred_effects(spec)
        self._spec = spec
        super().__init__(replace(options, model=spec.backend.model), context)
        # It holds the caller's namespace, which must not travel to workers.
        del self._spec

        frame = spec.data
        if len(frame) != self.response.n_rows and spec.dropna:
            designs = [component.design for component in spec.conditional_parameters.values()]
            used = {name for design in designs for name in design.model.var_names}
            frame = frame.dropna(subset=sorted(used & set(frame.columns)))
        if len(frame) == self.response.n_rows:
            clocks = (*clocks_of_index(frame.index), *clocks_of_columns(frame))
            self.response = replace(self.response, labels=read_labels(frame.index), clocks=clocks)
        if self.response.n_classes == 2:
            self.response = replace(self.response, class_labels=class_labels(spec))
        elif self.response.n_classes:
            self.response = replace(self.response, code_names=tuple(spec.response_term.levels))
        self.source = BambiSource(spec, frame, partial(_built, build))

    def _scaled_priors(self) -> ScaledPriors:
        rows = None if self.response.trials is None else self.parts[0].selection.index[0]
        return automatic_priors(self._spec, self.variables, rows)

    def _in_graph_terms(self, draws: xr.Dataset) -> xr.Dataset:
        try:
            draws = self._shift_intercepts(draws, +1)
            for name, (effect, sigma) in self.effects.items():
                if name not in draws:
                    draws[name] = (draws[effect] / draws[sigma]).transpose(*draws[effect].dims)
        except (KeyError, ValueError) as error:
            raise InputError(
                f"its idata does not have this model's terms. {NOT_ITS_DRAWS}"
            ) from error
        return draws

    def _shift_intercepts(self, draws: xr.Dataset, sign: int) -> xr.Dataset:
        """Move each intercept to the predictors' means (+1), or back to their zero (-1)."""
        for intercept, terms in self.centring.items():
            outputs = [dim for dim in draws[intercept].dims if dim not in DRAW_DIMS]
            shift = 0.0
            for name, means in terms.items():
                slopes = draws[name].transpose(*DRAW_DIMS, *outputs, ...).values
                shift = shift + slopes.reshape(*draws[intercept].shape, -1) @ means
            draws = draws.assign({intercept: draws[intercept] + sign * shift})
        return draws

    def recentred(self, draws: np.ndarray, sign: int) -> np.ndarray:
        """Shift the intercepts, which Bambi puts at the predictors' means."""
        named = self.variables.draws(Chains(draws[None], len(draws), 0), self.not_exported)
        before = self.variables.tree({"posterior": named})["posterior"].to_dataset()
        after, draws = self._shift_intercepts(before, sign), draws.copy()
        for name in self.centring:
            draws[:, self.entries[name]] += (after[name] - before[name]).values[0]
        return draws

    def to_tree(self, chains: Chains) -> xr.DataTree:
        """Give draws as ``model.fit()`` would."""
        tree = super().to_tree(chains)
        if not self._is_stored(chains):
            draws = self._shift_intercepts(tree["posterior"].to_dataset(), -1)
            tree["posterior"] = draws.drop_vars(self.effects)
        return tree


def on_scale_of_y(model: BambiModel, y: Any) -> BayesianModel:
    """Undo what the formula does to the response, unless the user's `y` has had it done too."""
    source, observed = model.source, model.response.values
    assert isinstance(source, BambiSource)
    if model.response.n_classes or (y is not None and _holds(y, observed)):
        return model
    found = read_response(source.spec, source.frame)
    source.is_off_scale = found.is_opaque
    if found.transform is None:
        return model
    try:
        return with_transform(model, found.transform, found.name)
    except InputError:
        # No density can be taken back to y, as at a 0 under a square root.
        source.is_off_scale = True
        return model


def _holds(y: Any, observed: np.ndarray) -> bool:
    y = read_column(y, "y")
    is_alike = y.shape == observed.shape and y.dtype.kind in "iuf"
    return is_alike and bool(same_rows(observed, y.astype(float)).all())


def _built(build: Callable[[Any], None], spec: Any) -> Any:
    """Give a specification's PyMC model, without any weights on its likelihood."""
    build(spec)
    if spec.response_term.is_weighted:
        _take_out_weights(spec)
    return spec.backend.model


def _centring(spec: Any) -> dict[str, dict[str, np.ndarray]]:
    """Give, for each intercept, the column means of the terms that were centred."""
    return {
        name_of(component.intercept_term): {
            name_of(term): np.atleast_1d(np.mean(term.data, axis=0))
            for term in component.common_terms.values()
        }
        for component in spec.conditional_parameters.values()
        if spec.center_predictors and component.intercept_term and component.common_terms
    }


def _noncentred_effects(spec: Any) -> dict[str, tuple[str, str]]:
    """Give, for each standardised group effect, the names of the effect and of its scale."""
    return {
        f"{name_of(term)}_offset": (name_of(term), scale_name(term))
        for component in spec.conditional_parameters.values()
        for term in component.group_specific_terms.values()
        if f"{name_of(term)}_offset" in spec.backend.model.named_vars
    }


def _take_out_weights(spec: Any) -> np.ndarray:
    """Give the weights of ``weighted(y, w)``, and leave its plain distribution in the model."""
    model = spec.backend.model
    (weighted,) = model.observed_RVs
    model.observed_RVs.clear()
    del model.named_vars[weighted.name]
    y, weights = spec.response_term.data.T
    model.register_rv(opened(weighted), weighted.name, observed=y)
    return weights.astype(float)
