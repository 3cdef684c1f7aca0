"""An autoregression written with ``scan``, as one distribution a row given the observed past."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.scan import get_initval_from_scan_tap_input
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.subtensor import Subtensor


def given_the_past(rv: Any, y: np.ndarray) -> tuple[Any, Any, int | None] | None:
    """Give the distribution of each step, its log-likelihood, and the nearest lag that it reads.

    None unless `rv` is a recursion whose only state is its own earlier values. No loop is then
    left, since those values are all observed.
    """
    source = rv.owner.inputs[0] if isinstance(rv.owner.op, Subtensor) else None
    if source is None or source.owner is None or not isinstance(source.owner.op, Scan):
        return None
    op, outer = source.owner.op, source.owner.inputs
    taps = op.info.tap_array
    if len(taps) != 1 or op.info.n_mit_mot or op.info.as_while or source.index != 0:
        return None

    inner = op.fgraph.unfreeze()
    buffer = (op.outer_mitsot(outer) or op.outer_sitsot(outer))[0]
    series = pt.concatenate([get_initval_from_scan_tap_input(buffer), y.astype(rv.dtype)])
    earlier = [*op.inner_mitsot(inner.inputs), *op.inner_sitsot(inner.inputs)]
    lags, depth = dict(zip(earlier, np.negative(taps[0]).tolist(), strict=True)), -min(taps[0])
    steps = {past: series[depth - lag : depth - lag + len(y)] for past, lag in lags.items()}
    sequences = [values[: len(y)] for values in op.outer_seqs(outer)]
    steps.update(zip(op.inner_seqs(inner.inputs), sequences, strict=True))
    steps.update(zip(op.inner_non_seqs(inner.inputs), op.outer_non_seqs(outer), strict=True))
    carried = op.outer_untraced_sit_sot(outer)
    if not all(isinstance(state.type, RandomType) for state in carried):
        return None
    steps.update(zip(op.inner_untraced_sit_sot(inner.inputs), carried, strict=True))

    step = inner.outputs[0]
    vectorised = _for_all_steps(step, steps, len(y))
    if vectorised is None:
        return None
    try:
        terms = pm.logp(vectorised, y, warn_rvs=False)
    except (NotImplementedError, ValueError, RuntimeError):
        return None
    read = set(ancestors([step]))
    return vectorised, terms, min((lag for past, lag in lags.items() if past in read), default=None)


def _for_all_steps(step: Any, inputs: dict[Any, Any], n_steps: int) -> Any:
    """Give one step's graph a leading axis of steps, along which all its noise is independent."""
    rebuilt = dict(inputs)
    for node in toposort([step]):
        if hasattr(node.op, "ndim_supp") and not isinstance(node.op, RandomVariable):
            return None
        known = {source: rebuilt[source] for source in node.inputs if source in rebuilt}
        results = vectorize_graph(node.outputs, known)
        if isinstance(node.op, RandomVariable) and results[1].ndim == node.outputs[1].ndim:
            results = change_dist_size(results[1], (n_steps,), expand=True).owner.outputs
        rebuilt.update(zip(node.outputs, results, strict=True))
    return rebuilt[step]
