"""What kind of model the user passed, and that model in one line for a report."""

import sys
from typing import Any

import xarray as xr

from bayescv.findings import listing
from bayescv.models.composite.naming import describe_value
from bayescv.models.composite.walk import is_estimator
from bayescv.models.options import Bayes

MAX_LENGTH = 400


def is_model_of(package: str, model: Any) -> bool:
    """Recognise a model without importing its package: if it exists, that is imported."""
    return package in sys.modules and isinstance(model, sys.modules[package].Model)


def is_media_mix(model: Any) -> bool:
    """Recognise pymc-marketing's ``MMM`` likewise."""
    return isinstance(model, getattr(sys.modules.get("pymc_marketing.mmm.mmm"), "MMM", ()))


def carries_data(model: Any) -> bool:
    """Tell a Bayesian model that was built on its rows from one that takes X and y."""
    is_built = is_model_of("pymc", model) or is_model_of("bambi", model)
    is_built = is_built or (is_media_mix(model) and hasattr(model, "model"))
    return is_built or isinstance(model, Bayes | xr.DataTree)


def describe_model(model: Any) -> str:
    """Give a formula, a list of distributions, or an estimator's parameters."""
    if isinstance(model, Bayes):
        transformed = "" if model.transform is None else ", of a transformed response"
        return describe_model(model.model) + transformed
    if isinstance(model, xr.DataTree):
        return "Stored draws"
    if is_model_of("bambi", model):
        formulas = "; ".join([model.formula.main, *model.formula.additionals])
        return f"Bambi model {formulas}, with the family {model.family.name}"
    if is_media_mix(model):
        steps = " and ".join(type(step).__name__ for step in (model.adstock, model.saturation))
        return f"Media-mix model of {listing(model.channel_columns, 12)}, with {steps}"
    if is_model_of("pymc", model):
        variables = [f"{rv.name} ~ {_family(rv)}" for rv in (*model.observed_RVs, *model.free_RVs)]
        return f"PyMC model with {listing(variables, 12)}"
    text = describe_value(model) if is_estimator(model) else type(model).__name__
    return text if len(text) <= MAX_LENGTH else f"{text[:MAX_LENGTH]}…"


def _family(rv: Any) -> str:
    op = getattr(rv.owner.op, "core_op", rv.owner.op)
    return type(op).__name__.removesuffix("RV").lstrip("_")
