"""Pick the adapter for whatever the user passed."""

import sys
from typing import Any

import xarray as xr

from bayescv.errors import InputError
from bayescv.models.bayesian.transformed import Transformed
from bayescv.models.estimators.adapter import EstimatorModel
from bayescv.models.options import LOG, Bayes, Context, Transform
from bayescv.models.protocol import BayesianModel, Model
from bayescv.models.stored.adapter import StoredDraws


def adapt(model: Any, context: Context) -> Model:
    """Give a model the interface that schemes use, refusing what cannot be scored."""
    options = model if isinstance(model, Bayes) else Bayes(model)
    transform = options.transform
    adapter: BayesianModel
    if isinstance(options.model, xr.DataTree):
        adapter = StoredDraws(options, context)
    elif options.refit is not None:
        raise InputError("refit= is for stored draws; PyMC and Bambi models are refitted for you.")
    elif _is_model_of("pymc", options.model):
        from bayescv.models.pymc.adapter import PyMCModel

        adapter = PyMCModel(options, context)
    elif _is_model_of("bambi", options.model):
        from bayescv.models.pymc.bambi import BambiModel

        adapter = BambiModel(options, context)
        transform = transform or adapter.formula_transform
    elif not isinstance(model, type) and all(hasattr(model, n) for n in ("fit", "get_params")):
        return EstimatorModel(model, context)
    else:
        raise InputError(
            f"{_describe(options.model)} is not supported. Pass a scikit-learn estimator, or a "
            "pymc.Model, a bambi.Model or an ArviZ DataTree, alone or inside Bayes(...)."
        )
    if transform is None:
        return adapter
    return Transformed(adapter, transform if isinstance(transform, Transform) else LOG)


def _is_model_of(package: str, model: Any) -> bool:
    """Recognise a model without importing its package: if it exists, that is imported."""
    return package in sys.modules and isinstance(model, sys.modules[package].Model)


def _describe(model: Any) -> str:
    if isinstance(model, type):
        return f"the class {model.__name__}, which is not an instance,"
    return f"an object of type {type(model).__name__}"
