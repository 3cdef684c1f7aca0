"""Digests of PyTensor graphs that ignore names and object identity."""

from collections.abc import Sequence
from typing import Any

from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort

from bayescv.running.caching.fingerprint import fingerprint


def graph_digest(inputs: Sequence[Any], outputs: Sequence[Any]) -> str:
    """Digest what a graph computes from its inputs."""
    numbers = {variable: number for number, variable in enumerate(inputs)}

    def refer(variable: Any) -> Any:
        if isinstance(variable, Constant):
            return str(variable.type), variable.data
        return str(variable.type), numbers.setdefault(variable, len(numbers))

    steps = [
        (_operation(node.op), [refer(v) for v in node.inputs], [refer(v) for v in node.outputs])
        for node in toposort(outputs, blockers=list(inputs))
    ]
    return fingerprint([[str(v.type) for v in inputs], steps, [refer(v) for v in outputs]])


def _operation(op: Any) -> Any:
    name = f"{type(op).__module__}.{type(op).__qualname__}"
    if getattr(op, "fgraph", None) is not None:
        inner = graph_digest(op.fgraph.inputs, op.fgraph.outputs)
        return name, inner, str(getattr(op, "info", "")), getattr(op, "axis", None)
    if hasattr(op, "scalar_op"):
        return name, _operation(op.scalar_op), getattr(op, "axis", None)
    if hasattr(op, "core_op"):
        return name, _operation(op.core_op), op.signature
    if not name.startswith(("pytensor.", "pymc.")) or hasattr(op, "_random_fn"):
        return name, type(op), vars(op), getattr(op, "_random_fn", None)
    if hasattr(op, "__props__"):
        return name, [getattr(op, prop) for prop in op.__props__]
    # An operation that wraps a Python function holds it here.
    return name, vars(op)
