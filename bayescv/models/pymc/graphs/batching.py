"""Evaluate graphs at all draws at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import rewrite_graph
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.shape import Shape, Shape_i

from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK, Program

DRAWS_AT_ONCE = 250


def stabilised(outputs: Sequence[Any]) -> list[Any]:
    """Apply, to a copy, the rewrites on which PyMC relies to avoid overflow."""
    return rewrite_graph(clone_replace(list(outputs)), include=("canonicalize", "stabilize"))


def opened(variable: Any) -> Any:
    """Give the output of a composite operation as the graph inside it."""
    op, inputs = variable.owner.op, variable.owner.inputs
    pairs = dict(zip(op.inner_inputs, inputs, strict=True))
    return _rebuilt_on([op.inner_outputs[variable.index]], pairs)[0]


def _inlined(outputs: Sequence[Any]) -> list[Any]:
    """Open up composite operations, which would otherwise be run one draw at a time."""
    rebuilt: dict[Any, Any] = {}
    for node in toposort(outputs):
        inputs = [rebuilt.get(variable, variable) for variable in node.inputs]
        if isinstance(node.op, OpFromGraph):
            pairs = dict(zip(node.op.inner_inputs, inputs, strict=True))
            results = _inlined(_rebuilt_on(node.op.inner_outputs, pairs))
        else:
            results = node.op.make_node(*inputs).outputs
        rebuilt.update(zip(node.outputs, results, strict=True))
    return [rebuilt.get(output, output) for output in outputs]


def _rebuilt_on(outputs: Sequence[Any], inputs: dict[Any, Any]) -> list[Any]:
    rebuilt = dict(inputs)
    for node in toposort(outputs, blockers=list(inputs)):
        sources = [rebuilt.get(variable, variable) for variable in node.inputs]
        rebuilt.update(zip(node.outputs, node.op.make_node(*sources).outputs, strict=True))
    return [rebuilt.get(output, output) for output in outputs]


def _batched(inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Give the same graphs with a leading axis of draws, of length 1 where draws agree."""
    batched = [pt.tensor(dtype=v.type.dtype, shape=(None, *v.type.shape)) for v in inputs]
    results = vectorize_graph(list(outputs), dict(zip(inputs, batched, strict=True)))
    pairs = zip(results, outputs, strict=True)
    return batched, [new if new.ndim > old.ndim else new[None] for new, old in pairs]


class OverDraws:
    """Functions of one draw, such as theta, applied to every draw."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        with PYTENSOR_LOCK:
            self.program = Program(*_batched(inputs, _inlined(outputs)))

    def __call__(self, *draws: np.ndarray) -> list[np.ndarray]:
        """Give each output with the draws on its first axis."""
        chunks = []
        for start in range(0, len(draws[0]), DRAWS_AT_ONCE):
            some = [values[start : start + DRAWS_AT_ONCE] for values in draws]
            results = self.program(*some)
            chunks.append([np.broadcast_to(r, (len(some[0]), *r.shape[1:])) for r in results])
        return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


class OverRows:
    """A row graph in two stages: what depends on the draws alone, then what needs the rows."""

    def __init__(self, theta: Any, leaves: Sequence[Any], outputs: dict[str, Any]) -> None:
        with PYTENSOR_LOCK:
            graphs = _inlined(stabilised(list(outputs.values())))
            boundary = _boundary(theta, leaves, graphs)
            self.of_draws = OverDraws([theta], boundary)
            standins = [variable.type() for variable in boundary]
            graphs = _rebuilt_on(graphs, dict(zip(boundary, standins, strict=True)))
            batched, graphs = _batched(standins, graphs)
        self._inputs = [*batched, *leaves]
        self._outputs = dict(zip(outputs, graphs, strict=True))
        self._programs: dict[tuple[str, ...], Program] = {}

    def prepare(self, draws: np.ndarray) -> list[np.ndarray]:
        """Run the first stage."""
        return [np.asfortranarray(values) for values in self.of_draws(draws)]

    def evaluate(
        self, names: tuple[str, ...], prepared: list[np.ndarray], data: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Give the named outputs as (draws, rows, ...); either of the two may have length 1."""
        if names not in self._programs:
            self._programs[names] = Program(self._inputs, [self._outputs[name] for name in names])
        return self._programs[names](*prepared, *data)


def _boundary(theta: Any, leaves: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """Find the last variables that depend on theta and on no row."""
    of_draws, of_rows = {theta}, set(leaves)
    boundary = []
    for node in toposort(outputs):
        # Shapes and indices are the same for every draw, and must not gain an axis of draws.
        if isinstance(node.op, Shape | Shape_i) or of_rows.intersection(node.inputs):
            of_rows.update(node.outputs)
            boundary += [variable for variable in node.inputs if variable in of_draws]
        elif not all(isinstance(variable, Constant) for variable in node.inputs):
            (of_draws if of_draws.intersection(node.inputs) else of_rows).update(node.outputs)
    boundary += [output for output in outputs if output in of_draws]
    return list(dict.fromkeys(boundary))
