"""Turn the numbers in a density into inputs, so that models built on other data compile alike."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs

from bayescv.models.pymc.graphs.batching import stabilised

# Shorter arrays of whole numbers may be shapes or axes.
MIN_INDICES = 9
ROUND = (0, 0.5, 1, 2, np.inf)


def lifted(logp: Any) -> tuple[Any, dict[Any, np.ndarray]]:
    """Give the density as a function of further inputs, and the values of those."""
    # Rewrites against overflow must see the numbers first.
    (logp,) = stabilised([logp])
    constants = [v for v in graph_inputs([logp]) if isinstance(v, pt.TensorConstant)]
    inputs = {v: v.type() for v in constants if _may_be_data(v.data)}
    return clone_replace(logp, inputs), {new: old.data for old, new in inputs.items()}


def _may_be_data(values: np.ndarray) -> bool:
    """Leave round numbers, such as the 2 of a square, to the compiler."""
    if values.dtype.kind != "f":
        return values.size >= MIN_INDICES
    return len(np.unique(values)) > 1 or not np.isin(np.abs(values), ROUND).all()
