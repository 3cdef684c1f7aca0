"""Run PyTensor graphs with NumPy, so that only the sampler's density is ever compiled.

Over a block of rows and thousands of draws, NumPy is as fast as compiled code, starts at once
and releases the GIL.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import pytensor
import scipy.special
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, AllocEmpty
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable

from bayescv.models.pymc.graphs.loops import is_plain_loop, run_loop, step_graph

# PyTensor keeps global state while it builds graphs or runs an operation with an inner function.
PYTENSOR_LOCK = threading.RLock()


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _variadic(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *terms: reduce(lambda a, b: ufunc(a, b, order="F"), terms)


# Scalar operations that PyTensor would run one element at a time.
_VECTORISED: dict[str, Callable[..., Any]] = {
    "Add": _variadic(np.add),
    "Mul": _variadic(np.multiply),
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Log1mexp": _log1mexp,
    "Cast": np.asarray,
    "Identity": np.asarray,
    "Second": lambda a, b: np.broadcast_arrays(a, b)[1],
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "Reciprocal": lambda x: 1 / x,
}
# These only pass values on, so they need no copy of their condition as numbers.
_SELECTING = {"Switch", "Second"}


@cache
def _numpy_function(name: str) -> Callable[..., Any]:
    module, _, function = name.rpartition(".")
    found = getattr(scipy.special if module else np, function)
    # Draws come first, so Fortran order gives NumPy a long inner loop.
    return (lambda *args: found(*args, order="F")) if isinstance(found, np.ufunc) else found


def _matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply one design matrix by all draws in one call, and not once for each draw."""
    if left.ndim == right.ndim == 3 and len(left) == 1:
        return np.moveaxis(np.tensordot(left[0], right.T, (1, 1)), 2, 0)
    return left @ right


def _filled(value: np.ndarray, lengths: Sequence[np.ndarray], n_batch: int) -> np.ndarray:
    """Broadcast the values of all draws in one call. The lengths are the same in every draw."""
    batch = np.broadcast_shapes(value.shape[:n_batch], *(length.shape for length in lengths))
    new_axes = tuple(range(n_batch, n_batch + len(lengths) - (value.ndim - n_batch)))
    shape = (*batch, *(length.flat[0] for length in lengths))
    return np.broadcast_to(np.expand_dims(value, new_axes), shape).copy(order="F")


def _widened(args: Sequence[Any], node: Any) -> list[Any]:
    """Bring booleans and integers to the type of a node's result, as compiled code does.

    NumPy would add booleans as "or", wrap small integers around, and compute their functions in
    half precision.
    """
    dtype = np.dtype(node.outputs[0].type.dtype)
    if dtype.kind == "b":
        return list(args)
    return [arg.astype(dtype, copy=False) if arg.dtype.kind in "biu" else arg for arg in args]


def perform(node: Any, args: Sequence[Any]) -> list[Any]:
    """Compute one node's outputs."""
    op = node.op
    if isinstance(op, Elemwise) and len(node.outputs) == 1:
        name = type(op.scalar_op).__name__
        function = _VECTORISED.get(name)
        spec = getattr(op.scalar_op, "nfunc_spec", None)
        if function is None and spec is not None and spec[1] == len(args):
            function = _numpy_function(spec[0])
        if name not in _SELECTING:
            args = _widened(args, node)
        if function is not None:
            return [np.asarray(function(*args), dtype=node.outputs[0].type.dtype)]
    if isinstance(getattr(op, "core_op", op), Dot):
        return [_matmul(*_widened(args, node)).astype(node.outputs[0].type.dtype, copy=False)]
    if isinstance(getattr(op, "core_op", None), Alloc):
        return [_filled(args[0], args[1:], op.batch_ndim(node))]
    if isinstance(op, OpFromGraph):
        return _inner_program(op)(*args)
    if is_plain_loop(node):
        return run_loop(node, args, _step_program)
    if isinstance(op, AllocEmpty):
        # Whatever was in memory would be folded into the graph, and change its digest.
        return [np.zeros(args, dtype=op.dtype)]
    if isinstance(op, RandomVariable):
        rng, size, *parameters = args
        drawn = op.rng_fn(rng, *parameters, None if size is None else tuple(size))
        return [rng, np.asarray(drawn, dtype=node.outputs[1].type.dtype)]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    if hasattr(op, "fgraph") or hasattr(op, "core_op") or isinstance(op, Elemwise):
        # These would otherwise start the C compiler, for one call.
        with PYTENSOR_LOCK, pytensor.config.change_flags(cxx=""):
            op.perform(node, list(args), storage)
    else:
        op.perform(node, list(args), storage)
    return [cell[0] for cell in storage]


class Program:
    """A graph as a function that any thread may call."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.nodes = list(toposort(self.outputs, blockers=self.inputs))
        used = [variable for node in self.nodes for variable in node.inputs] + self.outputs
        self.constants = {v: v.data for v in used if isinstance(v, Constant)}
        last_use = {variable: node for node in self.nodes for variable in node.inputs}
        self.spent: dict[Any, list[Any]] = {node: [] for node in self.nodes}
        for variable in last_use.keys() - set(self.outputs):
            self.spent[last_use[variable]].append(variable)

    def __call__(self, *args: Any) -> list[Any]:
        """Compute the outputs."""
        values = self.constants | dict(zip(self.inputs, args, strict=True))
        with np.errstate(all="ignore"):
            for node in self.nodes:
                results = perform(node, [values[variable] for variable in node.inputs])
                values.update(zip(node.outputs, results, strict=True))
                for variable in self.spent[node]:
                    del values[variable]
        return [values[output] for output in self.outputs]


@cache
def _step_program(op: Any, batched: tuple[bool, ...]) -> Program:
    with PYTENSOR_LOCK:
        return Program(*step_graph(op, batched))


@cache
def _inner_program(op: Any) -> Program:
    return Program(op.inner_inputs, op.inner_outputs)
