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
        parameters = inspect.signature(build).parameters
        required = [
            name
            for name, one in parameters.items()
            if one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD
        ]
        self._by_name = len(required) < 3 and "train" in parameters
        self.takes_mask = len(required) >= 3 or self._by_name
        self.build = build
        self.context = Context(unit=context.unit, sampler=context.sampler, is_rebuilt=True)

    def __call__(self, X: Any, y: np.ndarray, train: np.ndarray) -> BayesianModel:
        """Build on copies of the data, and check that the model observes y."""
        from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK

        masks = [train.copy()] if self.takes_mask and not self._by_name else []
        named = {"train": train.copy()} if self._by_name else {}
        with PYTENSOR_LOCK:
            built = self.build(snapshot(X), y.copy(), *masks, **named)
        options = built if isinstance(built, Bayes) else Bayes(built)
        model = adapt_bayesian(options, replace(self.context, n_rows=len(y)))
        if model is None or model.traits.sampler is None or options.idata is not None:
            raise InputError(
                "its function must return a PyMC or Bambi model, alone or inside Bayes(...), and "
                f"no draws. It returned an object of type {type(options.model).__name__}."
            )
        if (n_rows := len(model.response.values)) != len(y):
            raise InputError(
                f"its function was given {len(y)} rows, but its model scores {n_rows}. It must "
                "keep them all. Make any lags before the call, or fill in their first values."
            )
        rows = Response(np.empty(0), np.arange(len(y)), len(y))
        match_response("returned by build", model.response, "y", y, rows)
        return model
