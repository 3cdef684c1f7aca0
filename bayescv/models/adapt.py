"""Pick the adapter for whatever the user passed."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import xarray as xr
from sklearn.pipeline import Pipeline

from bayescv.errors import InputError, about_model
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.wrappers.rearranged import interleaved, on_shared_rows
from bayescv.models.bayesian.wrappers.transformed import with_transform
from bayescv.models.bayesian.wrappers.weighted import with_sample_weight
from bayescv.models.composite.walk import is_estimator, steps_of
from bayescv.models.describing import is_media_mix, is_model_of
from bayescv.models.estimators.adapter import EstimatorModel
from bayescv.models.estimators.preprocessed import Preprocessed
from bayescv.models.options import Bayes, Context
from bayescv.models.protocol import Model
from bayescv.models.stored.adapter import StoredDraws
from bayescv.models.transforms import LOG, Transform


def _own(given: Any, context: Context) -> Model | None:
    """Take a `Model` of the user's, and let an estimator of this package make its own."""
    if isinstance(given, Model):
        return _in_context(given, context) if isinstance(given, BayesianModel) else given
    if type(given) is Pipeline and hasattr(steps_of(given)[-1], "_as_model"):
        return Preprocessed(given, adapt, context)
    return given._as_model(context) if is_estimator(given) and hasattr(given, "_as_model") else None


def adapt_bayesian(given: Any, context: Context) -> BayesianModel | None:
    """Read a model of PyMC, Bambi or pymc-marketing, or stored draws, with any options."""
    options = given if isinstance(given, Bayes) else Bayes(given)
    model: BayesianModel
    if isinstance(options.model, xr.DataTree):
        model = StoredDraws(options, context)
    elif options.refit is not None:
        raise InputError("refit= is for stored draws; PyMC and Bambi models are refitted for you.")
    elif is_model_of("pymc", options.model):
        from bayescv.models.pymc.adapter import PyMCModel

        model = PyMCModel(options, context)
    elif is_model_of("bambi", options.model):
        from bayescv.models.bambi.processes import read_bambi

        model = read_bambi(options, context)
    elif is_media_mix(options.model):
        from bayescv.models.marketing.adapter import read_media_mix

        model = read_media_mix(options, context)
    else:
        return None
    if options.normalised:
        others = tuple(one for one in model.traits.findings if one.code != "unchecked_density")
        model.traits = replace(model.traits, findings=others)
    if (transform := options.transform) is not None:
        model = with_transform(model, transform if isinstance(transform, Transform) else LOG)
    if options.censored is not None and options.interleaves:
        model = interleaved(model, options.censored)
    return _in_context(model, context)


def _in_context(model: BayesianModel, context: Context) -> BayesianModel:
    """Keep a model to the rows that are scored, and give it their weights."""
    if context.shared_rows is not None:
        model = on_shared_rows(model, context.shared_rows)
    weights = context.sample_weight
    # Weights for other rows are refused with the data, or wait for the rows that are shared.
    if weights is not None and len(weights) == model.response.n_rows:
        model = with_sample_weight(model, weights, context.test)
    return model


def _estimator(given: Any, context: Context) -> Model | None:
    return EstimatorModel(given, context) if is_estimator(given) and hasattr(given, "fit") else None


# Each gives a model for what it recognises, and None otherwise. To add one, list it here.
ADAPTERS: list[Callable[[Any, Context], Model | None]] = [_own, adapt_bayesian, _estimator]


def adapt(given: Any, context: Context) -> Model:
    """Give a model the one protocol, refusing what cannot be scored."""
    for adapter in ADAPTERS:
        if (model := adapter(given, context)) is not None:
            return model
    if callable(given) and not isinstance(given, type):
        raise InputError(
            "it is a function. If it builds a PyMC or Bambi model from X and y, pass "
            "Rebuild(function), which builds it afresh for each training set."
        )
    raise InputError(
        f"{_describe(given.model if isinstance(given, Bayes) else given)} is not supported. Pass "
        "a scikit-learn estimator, or a pymc.Model, a bambi.Model, pymc-marketing's MMM or an "
        "ArviZ DataTree, alone or inside Bayes(...)."
    )


def adapt_all(given: Mapping[str, Any], context: Context) -> dict[str, Model]:
    """Adapt each model, with its label in any error."""
    models = {}
    for label, model in given.items():
        with about_model(label):
            models[label] = adapt(model, context)
    return models


def _describe(model: Any) -> str:
    if isinstance(model, type):
        return f"the class {model.__name__}, which is not an instance,"
    return f"an object of type {type(model).__name__}"
