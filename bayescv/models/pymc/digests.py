"""Digests of PyTensor graphs that ignore names and object identity."""

from collections.abc import Sequence
from typing import Any

from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.scalar import ScalarOp

from bayescv.running.fingerprint import fingerprint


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
    built_in = name.startswith(("pytensor.", "pymc.", "abc.")) and not any(
        callable(getattr(op, attribute, None))
        for attribute in ("_random_fn", "_FromFunctionOp__fn")
    )
    if not built_in:
        return op
    properties = () if isinstance(op, ScalarOp) else getattr(op, "__props__", ())
    return name, [repr(getattr(op, prop)) for prop in properties]
