"""Run a ``scan`` step by step, for all draws at once.

PyTensor would compile the step, and then run the whole loop once for each draw.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.scan.op import Scan

# Takes a Scan and, for each input of its step, whether it has an axis of draws. Gives the step.
StepMaker = Callable[[Any, tuple[bool, ...]], Callable[..., list[np.ndarray]]]


def is_plain_loop(node: Any) -> bool:
    """Tell a loop of fixed length that runs forwards and draws no random numbers."""
    op = getattr(node.op, "core_op", node.op)
    if not isinstance(op, Scan) or op.info.n_mit_mot or op.info.as_while:
        return False
    if op.info.n_untraced_sit_sot or not all(hasattr(v.type, "ndim") for v in node.inputs):
        return False
    return node.inputs[0].type.shape in ((), (1,))


def step_graph(op: Any, batched: tuple[bool, ...]) -> tuple[list[Any], list[Any]]:
    """Give a step's inputs, and its outputs with a leading axis of draws."""
    inner = op.fgraph.unfreeze()
    inputs = [
        pt.tensor(dtype=v.type.dtype, shape=(None, *v.type.shape)) if has_draws else v
        for v, has_draws in zip(inner.inputs, batched, strict=True)
    ]
    outputs = vectorize_graph(inner.outputs, dict(zip(inner.inputs, inputs, strict=True)))
    pairs = zip(outputs, inner.outputs, strict=True)
    return inputs, [new if new.ndim > old.ndim else new[None] for new, old in pairs]


def run_loop(node: Any, args: Sequence[np.ndarray], make_step: StepMaker) -> list[np.ndarray]:
    """Compute a loop's outputs: its states with their initial values, then its other results."""
    op = getattr(node.op, "core_op", node.op)
    if node.inputs[0].ndim == 0:
        results = _run(op, [np.asarray(arg)[None] for arg in args], make_step)
        return [result[0] for result in results]
    return _run(op, list(args), make_step)


def _run(op: Any, args: list[np.ndarray], make_step: StepMaker) -> list[np.ndarray]:
    n_draws, n_steps = max(map(len, args)), args[0].item()
    sequences, fixed = op.outer_seqs(args), op.outer_non_seqs(args)
    states = [
        np.array(np.broadcast_to(buffer, (n_draws, *buffer.shape[1:])))
        for buffer in (*op.outer_mitsot(args), *op.outer_sitsot(args))
    ]
    taps = list(zip(states, op.info.tap_array, strict=True))
    # What all draws share, such as an index, stays without an axis of draws.
    stepped = [*sequences, *(state for state, lags in taps for _ in lags), *fixed]
    batched = [len(values) > 1 for values in stepped]
    step = make_step(op, tuple(batched))

    results: list[list[np.ndarray]] = [[] for _ in range(op.info.n_nit_sot)]
    for now in range(n_steps):
        inputs = [values[:, now] for values in sequences]
        inputs += [state[:, now - min(lags) + lag] for state, lags in taps for lag in lags]
        pairs = zip([*inputs, *fixed], batched, strict=True)
        outputs = step(*(values if has_draws else values[0, ...] for values, has_draws in pairs))
        for (state, lags), output in zip(taps, outputs, strict=False):
            state[:, now - min(lags)] = output
        for result, output in zip(results, outputs[len(states) :], strict=True):
            result.append(np.broadcast_to(output, (n_draws, *output.shape[1:])))
    return [*states, *(np.stack(result, axis=1) for result in results)]
