"""How sample weights reach an estimator."""

import inspect
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from bayescv.data.inputs import read_weights
from bayescv.errors import InputError
from bayescv.models.estimators.pipelines import children


def relative_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Read the weights that a built-in estimator was given, and scale them to average 1."""
    weights = np.ones(n_rows) if sample_weight is None else read_weights(sample_weight)
    if len(weights) != n_rows:
        raise InputError(f"sample_weight has {len(weights)} values for {n_rows} rows.")
    return weights / weights.mean()


def weights_keyword(estimator: Any) -> str:
    """Give the argument of `fit` that takes them. In a pipeline they go to the last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weights_keyword(last)}"
    if isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is not None:
        return weights_keyword(estimator.regressor)
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return weights_keyword(estimator.estimator)
    parameters = inspect.signature(estimator.fit).parameters
    is_named = "sample_weight" in parameters
    if not is_named or getattr(estimator, "takes_groups", False):
        # Without the name, it could only pass them on, to estimators that must all take them.
        inside = [weights_keyword(child) for child in children(estimator)]
        passes_on = any(one.kind == one.VAR_KEYWORD for one in parameters.values())
        is_library = type(estimator).__module__.startswith("sklearn.")
        if not (is_named or (passes_on and is_library and set(inside) <= {"sample_weight"})):
            raise InputError(
                f"{type(estimator).__name__} cannot be fitted with sample_weight. Use an estimator "
                "that can, or leave out the weights."
            )
    return "sample_weight"
