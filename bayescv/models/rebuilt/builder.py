"""Call the user's function, and read the model that it returns."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.data.alignment import match_response
from bayescv.data.inputs import snapshot
from bayescv.data.response import Response
from bayescv.errors import InputError
from bayescv.models.adapt import adapt_bayesian
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.options import Bayes, Context


class Builder:
    """Gives a model of all the rows that it is passed.

    Attributes
    ----------
    takes_mask : bool
        Whether the function is told which rows are for training, and so may learn from them.
    """

    def __init__(self, build: Callable[..., Any], context: Context) -> None:
        if not callable(build):
            raise InputError("Rebuild takes a function, build(X, y) or build(X, y, train).")
        parameters = list(inspect.signature(build).parameters.values())
        third = parameters[2] if len(parameters) > 2 else None
        is_required = third and third.default is third.empty and third.kind < third.VAR_POSITIONAL
        self.takes_mask = bool(third and (is_required or third.name == "train"))
        self.build = build
        self.context = Context(unit=context.unit, sampler=context.sampler, is_rebuilt=True)

    def __call__(self, X: Any, y: np.ndarray, train: np.ndarray) -> BayesianModel:
        """Build on copies of the data, and check that the model observes y."""
        from bayescv.models.pymc.interpreter import PYTENSOR_LOCK

        arguments = [snapshot(X), y.copy(), train.copy()]
        with PYTENSOR_LOCK:
            built = self.build(*arguments[: 3 if self.takes_mask else 2])
        options = built if isinstance(built, Bayes) else Bayes(built)
        model = adapt_bayesian(options, replace(self.context, n_rows=len(y)))
        if model is None or model.sampler is None or options.idata is not None:
            raise InputError(
                "its function must return a PyMC or Bambi model, alone or inside Bayes(...), and "
                f"no draws. It returned an object of type {type(options.model).__name__}."
            )
        rows = Response(np.empty(0), np.arange(len(y)), len(y))
        match_response("returned by build", model.response, "y", y, rows)
        return model
